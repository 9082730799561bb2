//! The real binary, with a cleared environment, an empty home and made-up keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::database::Database;
use crate::{ClosedPort, FakeModel, PATIENCE, Wire};

pub const KEY: &str = "sk-made-up-0123456789";
pub const TOKEN: &str = "made-up-api-token";

pub struct Banto {
    binary: PathBuf,
    /// Stands in for the user's home.
    folder: TempDir,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) database: Option<Arc<Database>>,
    nobody: Arc<ClosedPort>,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub struct Running(pub(crate) Child);

impl Banto {
    /// With `BANTO_TEST_DATABASE=postgres`, it gets a PostgreSQL database of its own.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let banto = Self::on_sqlite(binary);
        if std::env::var("BANTO_TEST_DATABASE").is_ok_and(|name| name == "postgres") {
            banto.on_postgres().env("ENCRYPTION_KEY", "made-up-shared-key")
        } else {
            banto
        }
    }

    /// Another machine: the same settings, and a home of its own.
    pub fn colleague(&self) -> Self {
        let new = Self::on_sqlite(&self.binary);
        let (home, own) = (self.user_home().to_str().unwrap(), new.user_home().to_str().unwrap());
        let env = self.env.iter().map(|(name, value)| (name.clone(), value.replace(home, own))).collect();
        Self { env, database: self.database.clone(), nobody: self.nobody.clone(), ..new }
    }

    pub fn on_sqlite(binary: impl Into<PathBuf>) -> Self {
        // Below the binary, because the system's temporary folder may be in memory, where syncing costs nothing.
        let binary: PathBuf = binary.into();
        let folder = tempfile::Builder::new().prefix("home-").tempdir_in(binary.parent().unwrap()).unwrap();
        let (home, nobody) = (folder.path().display().to_string(), ClosedPort::hold());
        let closed = format!("http://{}", nobody.address());
        let banto = Self { binary, folder, env: BTreeMap::new(), database: None, nobody: Arc::new(nobody) };
        // No default address may lead to a server that this test did not start.
        let banto = banto.env("OLLAMA_HOST", &closed).env("LMSTUDIO_BASE_URL", &closed).env("HTTPS_PROXY", &closed);
        banto
            .env("HOME", &home)
            .env("PATH", &format!("{home}/bin"))
            .env("PORT", "0")
            .env("BANTO_API_TOKEN", TOKEN)
            .env("TZ", "UTC")
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    pub fn on(mut self, model: &FakeModel, wire: Wire) -> Self {
        self.switch_to(model, wire);
        self
    }

    pub fn switch_to(&mut self, model: &FakeModel, wire: Wire) {
        let (name, url) = (format!("{}/fake", wire.prefix()), wire.base_url(&model.origin));
        self.env.extend(
            [("LLM_MODEL", name), ("LLM_BASE_URL", url), ("LLM_API_KEY", KEY.into())]
                .map(|(name, value)| (name.into(), value)),
        );
    }

    pub fn user_home(&self) -> &Path {
        self.folder.path()
    }

    /// A path in banto's home.
    pub fn path(&self, name: &str) -> PathBuf {
        self.user_home().join(".banto").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// All that is in the uncompressed logs.
    pub fn logs(&self) -> String {
        let files = std::fs::read_dir(self.path("logs")).into_iter().flatten();
        files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).collect()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.command_for(&self.binary, args)
    }

    fn command_for(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(&self.env).current_dir(self.user_home()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running(self.command(args).spawn().unwrap())
    }

    pub async fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).finish().await
    }

    /// Under a limit such as `-f 8`, as `ulimit` takes it.
    pub async fn run_limited(&self, limit: &str, args: &[&str]) -> Output {
        let mut shell = self.command_for("/bin/sh".as_ref(), &["-c", &format!("ulimit {limit} && exec \"$0\" \"$@\"")]);
        Running(shell.arg(&self.binary).args(args).spawn().unwrap()).finish().await
    }

    pub async fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Output {
        let mut running = self.spawn(args);
        // banto may refuse the input before it has read all of it.
        let _ = running.0.stdin.take().unwrap().write_all(input.as_ref()).await;
        running.finish().await
    }

    /// One turn in the conversation `c`.
    pub async fn ask(&self, text: &str) -> Output {
        self.run(&["ask", "--conversation", "c", text]).await
    }

    pub async fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(self.run(&[args, &["--json"]].concat()).await.ok()).unwrap()
    }
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().unwrap() as i32).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub async fn kill(mut self) {
        self.0.kill().await.unwrap();
    }

    pub async fn finish(self) -> Output {
        let output =
            tokio::time::timeout(PATIENCE, self.0.wait_with_output()).await.expect("banto did not exit").unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Output {
    /// The trimmed stdout of a command that succeeded.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout.trim_end()
    }

    /// The stderr of a command that exited with `code` and printed nothing on stdout.
    #[track_caller]
    pub fn failed(&self, code: i32) -> &str {
        assert_eq!((self.code, self.stdout.as_str()), (Some(code), ""), "{self:#?}");
        &self.stderr
    }
}
