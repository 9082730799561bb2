//! A running `banto serve`, and its HTTP API.

use reqwest::{Method, RequestBuilder};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{Banto, Running, TOKEN, http_client, until};

pub struct Daemon {
    pub process: Running,
    pub origin: String,
    /// The one that makes the first admin, if it printed one.
    pub link: Option<String>,
    pub(crate) client: reqwest::Client,
}

impl Banto {
    /// Returns once the daemon says where it listens. It logs to stderr only if the test sets `LOG_STDERR`.
    pub async fn serve(&self) -> Daemon {
        self.serve_as("all").await
    }

    pub async fn serve_as(&self, role: &str) -> Daemon {
        let client = http_client();
        let mut command = self.command(&["serve", "--role", role]);
        if !command.as_std().get_envs().any(|(name, _)| name == "LOG_STDERR") {
            command.env("LOG_STDERR", "false");
        }
        let mut process = Running(command.spawn().unwrap());
        let (mut stdout, mut line) = (BufReader::new(process.0.stdout.as_mut().unwrap()), String::new());
        stdout.read_line(&mut line).await.unwrap();
        // All that it says at the start comes in one write.
        let link =
            String::from_utf8_lossy(stdout.buffer()).lines().find(|line| line.contains("/setup#")).map(String::from);
        let Some(origin) = line.split_whitespace().find(|word| word.starts_with("http://")) else {
            panic!("the daemon did not start: {:#?}", process.finish().await);
        };
        Daemon { process, origin: origin.into(), link, client }
    }
}

impl Daemon {
    /// A request without the token.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(Method::from_bytes(method.as_bytes()).unwrap(), format!("{}{path}", self.origin))
    }

    /// The status and the JSON body.
    pub async fn call(&self, method: &str, path: &str, body: impl Into<String>) -> (u16, Value) {
        let response = self.request(method, path).bearer_auth(TOKEN).body(body.into()).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    pub async fn post(&self, conversation: &str, body: Value) -> (u16, Value) {
        self.call("POST", &format!("/api/v1/conversations/{conversation}/messages"), body.to_string()).await
    }

    /// Sends a message and returns its run's id.
    pub async fn send(&self, conversation: &str, text: &str) -> String {
        let (status, body) = self.post(conversation, json!({"text": text})).await;
        assert_eq!(status, 202, "{body}");
        body["run"].as_str().unwrap().into()
    }

    pub async fn try_ask(&self, conversation: &str, text: &str) -> (u16, Value) {
        let path = format!("/api/v1/conversations/{conversation}/messages?wait=true");
        self.call("POST", &path, json!({"text": text}).to_string()).await
    }

    /// Sends a message and returns its reply.
    pub async fn ask(&self, conversation: &str, text: &str) -> String {
        let (status, body) = self.try_ask(conversation, text).await;
        assert_eq!(status, 200, "{body}");
        body["reply"].as_str().unwrap().into()
    }

    pub async fn run(&self, run: &str) -> Value {
        self.call("GET", &format!("/api/v1/runs/{run}"), "").await.1
    }

    pub async fn ended(&self, run: &str) -> Value {
        until("the run has ended", async || self.run(run).await["finished_at"].is_string()).await;
        self.run(run).await
    }

    /// Each message as `role: text`.
    pub async fn messages(&self, conversation: &str) -> Vec<String> {
        let (_, body) = self.call("GET", &format!("/api/v1/conversations/{conversation}/messages"), "").await;
        let line =
            |message: &Value| format!("{}: {}", message["role"].as_str().unwrap(), message["text"].as_str().unwrap());
        body["messages"].as_array().unwrap().iter().map(line).collect()
    }

    /// Waits until every chat platform is connected.
    pub async fn ready(self) -> Self {
        until("the daemon is ready", async || self.health().await == 200).await;
        self
    }

    pub async fn stop(self) {
        self.process.signal(Signal::TERM);
        self.process.finish().await.ok();
    }

    pub async fn health(&self) -> u16 {
        self.request("GET", "/healthz").send().await.unwrap().status().as_u16()
    }
}
