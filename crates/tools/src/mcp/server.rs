//! One MCP server: started at its first use, kept alive, and started again after it dies. rmcp's types stay in this file.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use banto_core::text::preview;
use banto_net::header::{HeaderName, HeaderValue};
use banto_net::{Backoff, Client};
use banto_sandbox::{Group, keep_tail, trusted_path};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransport, StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::{RoleClient, ServiceError, ServiceExt};
use serde_json::{Map, Value, json};
use tokio::process::Command;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use super::config::{ServerConfig, Transport};
use crate::Workspace;

const RETRY_WAIT: Backoff = Backoff { first: Duration::from_millis(300), longest: Duration::from_secs(5) };
/// A server that failed to start is left alone for this long, so that every step of a run does not wait for it.
const REST: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 100;

pub struct McpServer {
    pub(super) config: ServerConfig,
    environment: Vec<(String, String)>,
    workspace: Workspace,
    client: Client,
    state: Mutex<State>,
}

enum State {
    Idle,
    Up(Arc<Connection>),
    Failed { at: Instant, why: String },
}

struct Connection {
    service: RunningService<RoleClient, ()>,
    /// As `tools/list` gave them.
    tools: Arc<[Value]>,
    stderr: watch::Receiver<String>,
    _process: Option<Group>,
}

impl McpServer {
    pub(super) fn new(
        config: ServerConfig,
        environment: Vec<(String, String)>,
        workspace: Workspace,
        client: Client,
    ) -> Self {
        Self { config, environment, workspace, client, state: Mutex::new(State::Idle) }
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub async fn tools(&self) -> Result<Arc<[Value]>, String> {
        Ok(self.connection().await?.tools.clone())
    }

    /// Returns the result as the server sent it. Only a call that is `safe_to_repeat` is ever sent twice.
    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
        safe_to_repeat: bool,
    ) -> Result<Value, String> {
        let mut retries = 0;
        loop {
            let connection = self.connection().await?;
            let request = serde_json::from_value(json!({"name": tool, "arguments": arguments}))
                .map_err(|error| error.to_string())?;
            let why = match timeout(self.config.timeout, connection.service.call_tool(request)).await {
                Ok(Ok(result)) => return Ok(json!(result)),
                // Any code but "internal error" blames the request.
                Ok(Err(ServiceError::McpError(error))) if error.code.0 != -32603 => return Err(error.message.into()),
                Ok(Err(ServiceError::McpError(error))) => error.message.into(),
                Ok(Err(error)) => self.drop_connection(&connection, error.to_string()).await,
                Err(_) => self.drop_connection(&connection, self.too_slow()).await,
            };
            if !safe_to_repeat || retries >= self.config.retries {
                let doubt = if safe_to_repeat { "" } else { " The call may or may not have taken effect." };
                return Err(format!("{}{doubt}", self.fault(&why, &connection.stderr)));
            }
            tokio::time::sleep(RETRY_WAIT.delay(retries as u32)).await;
            retries += 1;
        }
    }

    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Up(connection) if !connection.service.is_transport_closed() => return Ok(connection.clone()),
            State::Failed { at, why } if at.elapsed() < REST => return Err(why.clone()),
            _ => {}
        }
        let (tail, stderr) = watch::channel(String::new());
        let connected = timeout(self.config.timeout, self.connect(tail, stderr.clone())).await;
        match connected.unwrap_or_else(|_| Err(self.too_slow())).map(Arc::new) {
            Ok(connection) => {
                *state = State::Up(connection.clone());
                Ok(connection)
            }
            Err(why) => {
                // Its last words may still be on their way.
                let mut closing = stderr.clone();
                let _ = timeout(Duration::from_secs(1), async { while closing.changed().await.is_ok() {} }).await;
                let why = self.fault(&why, &stderr);
                *state = State::Failed { at: Instant::now(), why: why.clone() };
                Err(why)
            }
        }
    }

    async fn connect(
        &self,
        tail: watch::Sender<String>,
        stderr: watch::Receiver<String>,
    ) -> Result<Connection, String> {
        let (service, process) = match &self.config.transport {
            Transport::Stdio { command: words, env } => {
                let mut command = Command::new(&words[0]);
                command.args(&words[1..]).env_clear().envs(self.environment.clone());
                // A server runs unconfined, so neither its program nor its folder may be one that a command can write to.
                command.env("PATH", trusted_path(&[&self.workspace.root])).current_dir(&self.workspace.home);
                command.envs(env.iter().map(|(name, value)| (name, value.expose())));
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
                let mut group =
                    Group::spawn(command).map_err(|error| format!("{} cannot be started: {error}", words[0]))?;
                let pipes = group.child.stdout.take().zip(group.child.stdin.take()).ok_or("it has no pipes")?;
                group.child.stderr.take().map(|stderr| tokio::spawn(keep_tail(stderr, tail)));
                (().serve(pipes).await, Some(group))
            }
            Transport::Http { url, headers } => {
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                for (name, value) in headers {
                    let header = name.parse::<HeaderName>().ok().zip(value.expose().parse::<HeaderValue>().ok());
                    config.custom_headers.extend([header.ok_or_else(|| format!("its header {name} is not valid"))?]);
                }
                (().serve(StreamableHttpClientTransport::with_client(self.client.clone(), config)).await, None)
            }
        };
        let service = service.map_err(why_not_started)?;
        let tools = service.list_all_tools_with_max_pages(MAX_PAGES).await.map_err(|error| error.to_string())?;
        Ok(Connection {
            tools: tools.items.iter().map(|tool| json!(tool)).collect(),
            service,
            stderr,
            _process: process,
        })
    }

    async fn drop_connection(&self, broken: &Arc<Connection>, why: String) -> String {
        let mut state = self.state.lock().await;
        if matches!(&*state, State::Up(current) if Arc::ptr_eq(current, broken)) {
            *state = State::Idle;
        }
        why
    }

    fn too_slow(&self) -> String {
        format!("it did not answer within its `timeout` of {} s", self.config.timeout.as_secs_f64())
    }

    fn fault(&self, why: &str, stderr: &watch::Receiver<String>) -> String {
        let said = preview(&stderr.borrow(), 1000);
        let said = if said.is_empty() { said } else { format!(" Its last output: {said}") };
        let fault = format!("The MCP server {} failed: {why}.{said}", self.name());
        tracing::warn!("{fault}");
        fault
    }
}

/// The library's own words for a transport's error are the names of its types.
fn why_not_started(error: ClientInitializeError) -> String {
    let ClientInitializeError::TransportError { error, .. } = error else { return error.to_string() };
    match error.error.downcast::<StreamableHttpError<banto_net::Error>>().map(|error| *error) {
        Ok(StreamableHttpError::Client(error)) => format!("{}; check its `url`", banto_net::describe(error)),
        Ok(other) => format!("{other}; check its `url` and `headers`"),
        Err(other) => other.to_string(),
    }
}
