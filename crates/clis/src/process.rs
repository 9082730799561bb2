//! One running CLI: its pipes, the socket on which it is served banto's tools, and the driver that speaks to it.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use banto_core::{Halt, RunId, ToolCall, ToolResult, ToolSpec, notice, unique_id};
use banto_sandbox::{keep_tail, keeper, trusted_path};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixListener;
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::drivers::{Driver, Launch, Out, Setup, Signal};
use crate::lines::Lines;
use crate::state::TurnState;
use crate::{Places, Program, mcp};

/// How long a CLI has to end a turn that is interrupted, and so leave its session tidy.
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Process {
    pub setup: Setup,
    pub driver: Box<dyn Driver>,
    pub out: Out,
    /// The session that it has open, and the run that it served last.
    pub served: Option<(String, RunId)>,
    /// The turn under way.
    pub state: Option<TurnState>,
    heard: mpsc::Receiver<Heard>,
    /// `None` once stdin is closed.
    input: Option<mpsc::UnboundedSender<Vec<u8>>>,
    stderr: watch::Receiver<String>,
    keeper: Child,
    /// One of them holds the keeper's socket, so dropping them ends the CLI.
    tasks: JoinSet<()>,
}

pub(crate) enum Heard {
    Line(Value),
    Call(ToolCall, oneshot::Sender<ToolResult>),
    Closed,
}

/// A folder that only banto's user can enter, for the socket and for what is too long for an argument.
pub(crate) struct Scratch(pub PathBuf);

impl Scratch {
    fn create() -> io::Result<Self> {
        // Not in the home, because a socket's path may have only about 100 bytes.
        let path = std::env::temp_dir()
            .join(keeper::SCRATCH_PREFIX.to_owned() + unique_id().rsplit('-').next().unwrap_or_default());
        DirBuilder::new().mode(0o700).create(&path).map(|()| Self(path))
    }

    /// Returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<String> {
        let path = self.0.join(name);
        fs::write(&path, content).map(|()| path.display().to_string())
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("mcp")
    }
}

impl Process {
    pub fn start(
        program: &Program,
        places: &Places,
        setup: Setup,
        launch: impl FnOnce(&Setup, &Scratch) -> io::Result<Launch>,
    ) -> Result<Box<Self>, Halt> {
        let path = trusted_path(&[&places.workspace, &setup.folder]);
        let binary =
            program.find(&[&places.workspace, &setup.folder]).ok_or_else(|| Halt::Failed(program.missing()))?;
        let started = Scratch::create().and_then(|scratch| {
            let launched = fs::create_dir_all(&setup.folder).and_then(|()| launch(&setup, &scratch));
            let started = launched
                .and_then(|launch| Self::spawn(program, &places.banto, (binary, path), setup, launch, &scratch));
            started.inspect_err(|_| drop(fs::remove_dir_all(&scratch.0)))
        });
        let name = &program.name;
        started.map_err(|error| {
            Halt::Failed(notice!("{name} cannot be started: {error}.", "{name} を起動できません: {error}。"))
        })
    }

    fn spawn(
        program: &Program,
        banto: &Path,
        (binary, path): (PathBuf, OsString),
        setup: Setup,
        launch: Launch,
        scratch: &Scratch,
    ) -> io::Result<Box<Self>> {
        let listener = UnixListener::bind(scratch.socket())?;
        let arguments = program.command.iter().skip(1).chain(&launch.arguments).map(OsString::from);
        let (mut command, lifeline) =
            keeper::command(banto, &scratch.0, &Vec::from_iter([binary.into()].into_iter().chain(arguments)))?;
        command.env_clear().env("PATH", path).envs(launch.environment);
        // It is there for the CLI's own commands.
        let environment = program.environment.iter().filter(|(name, _)| setup.has_own_tools || name != "GH_TOKEN");
        command.envs(environment.map(|(name, value)| (name, value.expose())));
        let mut keeper = command.current_dir(&setup.folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (stdin, stdout) = keeper.stdin.take().zip(keeper.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;

        let (hear, heard) = mpsc::channel(64);
        let (input, to_write) = mpsc::unbounded_channel();
        let (tail, stderr) = watch::channel(String::new());
        let mut tasks = JoinSet::new();
        tasks.spawn(keep_tail(lifeline, tail));
        tasks.spawn(write(stdin, to_write));
        tasks.spawn(read(stdout, hear.clone()));
        tasks.spawn(serve(listener, setup.tools.clone().into(), hear));
        let (driver, out, input) = (launch.driver, Out::default(), Some(input));
        Ok(Box::new(Self { setup, driver, out, served: None, state: None, heard, input, stderr, keeper, tasks }))
    }

    pub fn begin(&mut self, state: TurnState) {
        self.out.signals.clear();
        self.driver.begin(&self.setup, state.prompt.clone(), &mut self.out);
        self.state = Some(state);
    }

    /// Sends what the driver has written.
    pub fn flush(&mut self) {
        for bytes in self.out.writes.drain(..) {
            let _ = self.input.as_ref().map(|input| input.send(bytes));
        }
        self.input.take_if(|_| self.out.is_last);
    }

    pub async fn hear(&mut self) -> Heard {
        self.flush();
        self.heard.recv().await.unwrap_or(Heard::Closed)
    }

    /// Drops what it has said while no turn was under way. False if it cannot take another.
    pub fn is_ready(&mut self) -> bool {
        while self.heard.try_recv().is_ok() {}
        self.state.is_none() && self.input.is_some() && matches!(self.keeper.try_wait(), Ok(None))
    }

    /// Its exit status and the end of its stderr, once its output has closed.
    pub async fn last_words(&mut self) -> String {
        let status = timeout(INTERRUPT_PATIENCE, async {
            while self.stderr.changed().await.is_ok() {}
            self.keeper.wait().await.ok()?.code()
        });
        let status = status.await.ok().flatten().map(|code| format!("[exit status {code}] ")).unwrap_or_default();
        format!("{status}{}", self.stderr.borrow().trim())
    }

    /// Returns once it is gone, with all that it started.
    pub async fn close(mut self: Box<Self>) {
        if self.state.take().is_some() && self.driver.interrupt(&mut self.out) {
            let _ = timeout(INTERRUPT_PATIENCE, self.until_turn_ends()).await;
        }
        self.tasks.shutdown().await;
        let _ = self.keeper.wait().await;
    }

    async fn until_turn_ends(&mut self) {
        while let Heard::Line(line) = self.hear().await {
            self.driver.read(&line, &mut self.out);
            if self.out.signals.drain(..).any(|signal| matches!(signal, Signal::Done | Signal::Failed(_))) {
                return;
            }
        }
    }
}

async fn write(mut stdin: ChildStdin, mut to_write: mpsc::UnboundedReceiver<Vec<u8>>) {
    while let Some(bytes) = to_write.recv().await {
        // A CLI that has died is noticed by its output.
        let _ = stdin.write_all(&bytes).await;
    }
}

async fn read(stdout: ChildStdout, hear: mpsc::Sender<Heard>) {
    let mut lines = Lines::new(stdout);
    while let Ok(Some(line)) = lines.next().await {
        let _ = hear.send(Heard::Line(line)).await;
    }
    let _ = hear.send(Heard::Closed).await;
}

/// A call goes to whichever run has the process, so a CLI never has more than that run's authority.
async fn serve(listener: UnixListener, tools: Arc<[ToolSpec]>, hear: mpsc::Sender<Heard>) {
    let mut clients = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (tools, hear) = (tools.clone(), hear.clone());
        while clients.try_join_next().is_some() {}
        clients.spawn(async move {
            let call = async |call: ToolCall| {
                let (answer, answered) = oneshot::channel();
                let _ = hear.send(Heard::Call(call.clone(), answer)).await;
                answered
                    .await
                    .unwrap_or_else(|_| ToolResult::failure(&call, "The turn is over, so this call was not run."))
            };
            let (input, output) = stream.into_split();
            mcp::Server { tools: &tools, instructions: "", call: |each| call(each) }.serve(input, output).await
        });
    }
}
