//! banto beside other agents, each measured by the same code, one at a time, with no network but loopback. It needs Linux.

mod agents;
mod model;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::bench::{median_ms, process_mib};
use agents::{Agent, Make, PEERS, TOKEN};
use model::{HELD, Model, REPLY};

/// Few, because one peer takes many seconds for each.
const STARTS: usize = 3;
const CONTEXT_TURNS: usize = 10;
const TURNS: usize = 15;
const QUIET: Duration = Duration::from_secs(10);
const TIME_TO_RESUME: Duration = Duration::from_secs(90);
const PATIENCE: Duration = Duration::from_secs(180);
const MEASURES: [&str; 6] = [
    "One turn, start to exit",
    "Daemon, start to ready",
    "Idle memory",
    "A turn with history",
    "First request",
    "A turn that `kill -9` cuts off",
];

struct Subject {
    agent: Agent,
    model: Model,
    home: TempDir,
    client: reqwest::Client,
}

fn installed(variable: &str) -> Result<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).context("run scripts/compare, which installs the peers")
}

/// Runs this program again, where only the binary's folder can be written to. Whatever is left running ends with it.
pub fn without_network(binary: &str) -> Result<()> {
    let mut bwrap = std::process::Command::new(installed("BANTO_TEST_BWRAP")?.join("bwrap"));
    let folder = Path::new(binary).with_file_name("");
    bwrap.args(
        "--unshare-net --unshare-pid --die-with-parent --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp".split(' '),
    );
    bwrap.arg("--bind").args([&folder, &folder]).arg(std::env::current_exe()?).args(["compare", "inside", binary]);
    ensure!(bwrap.status()?.success(), "the comparison failed");
    Ok(())
}

pub async fn run(binary: &Path) -> Result<()> {
    let interfaces = fs::read_to_string("/proc/net/route")?;
    ensure!(interfaces.lines().count() <= 1, "there is a network here; run scripts/compare");
    let (peers, mut subjects, mut columns) = (installed("BANTO_PEERS")?, Vec::new(), Vec::new());
    for (program, make) in
        [(binary.into(), agents::banto as Make)].into_iter().chain(PEERS.map(|(path, make)| (peers.join(path), make)))
    {
        let (model, home) = (Model::start().await?, tempfile::tempdir_in(binary.with_file_name(""))?);
        let subject = Subject { agent: make(&program, &model.url), model, home, client: banto_testkit::http_client() };
        let figures = subject.measure().await.with_context(|| subject.last_words())?;
        eprintln!("{}: {figures:?}", subject.agent.name);
        columns.push(figures);
        subjects.push(subject);
    }
    // This is mostly waiting, and is not timed.
    let crash = async |subject: &Subject| subject.crash().await.with_context(|| subject.last_words());
    for (column, outcome) in columns.iter_mut().zip(try_join_all(subjects.iter().map(crash)).await?) {
        column.push(outcome.into());
    }

    let names = Vec::from_iter(subjects.iter().map(|subject| subject.agent.name));
    println!("| | {} |\n|---|{}", names.join(" | "), "---|".repeat(names.len()));
    for (row, measure) in MEASURES.iter().enumerate() {
        println!("| {measure} | {} |", Vec::from_iter(columns.iter().map(|column| column[row].as_str())).join(" | "));
    }
    Ok(())
}

impl Subject {
    async fn measure(&self) -> Result<Vec<String>> {
        for (name, text) in &self.agent.files {
            let path = self.home.path().join(name);
            fs::create_dir_all(path.with_file_name("")).and(fs::write(path, text))?;
        }
        if let Some(arguments) = &self.agent.set_up {
            self.finish(self.command(arguments)?).await?;
        }
        // The first start of each kind fills the home and the caches, and does not count.
        let (mut one_shots, mut starts, mut turns) = (Vec::new(), Vec::new(), Vec::new());
        for sample in 0..=STARTS {
            let (mut command, started) = (self.command(self.agent.one_shot)?, Instant::now());
            command.arg(format!("Hello {sample}"));
            self.finish(command).await?;
            one_shots.extend((sample > 0).then(|| started.elapsed()));
            ensure!(!self.model.turns_with(&format!("Hello {sample}")).is_empty(), "the model was not called");
        }
        for sample in 0..=STARTS {
            self.kill_all().await;
            let started = Instant::now();
            self.serve().await?;
            starts.extend((sample > 0).then(|| started.elapsed()));
        }
        sleep(QUIET).await;
        let idle: f64 = self.processes().into_iter().flat_map(|id| process_mib(id, "VmRSS")).sum();
        for turn in 0..CONTEXT_TURNS + TURNS {
            let started = Instant::now();
            self.ask("long", &format!("This is short message number {turn}.")).await?;
            turns.extend((turn >= CONTEXT_TURNS).then(|| started.elapsed()));
        }
        let last = self.model.turns_with(&format!("number {}.", CONTEXT_TURNS + TURNS - 1)).concat();
        ensure!(last.contains(&format!("number {TURNS}.")), "it keeps no history");
        self.kill_all().await;

        let [one_shot, start, turn] = [one_shots, starts, turns].map(|times| format!("{:.1} ms", median_ms(times)));
        let first = self.model.turns_with("Hello 0").first().map_or(0, String::len);
        Ok(vec![one_shot, start, format!("{idle:.1} MiB"), turn, format!("{first} bytes")])
    }

    async fn crash(&self) -> Result<&'static str> {
        let seen = async |count| {
            while self.model.turns_with(HELD).len() < count {
                sleep(Duration::from_millis(100)).await;
            }
        };
        self.serve().await?;
        self.ask("crash", "Hello").await?;
        tokio::select! {
            answered = self.ask("crash", HELD) => bail!("it did not wait for the model: {answered:?}"),
            () = async { seen(1).await; sleep(Duration::from_secs(1)).await } => self.kill_all().await,
        }
        self.serve().await?;
        let mut outcome = "finished unprompted";
        if timeout(TIME_TO_RESUME, seen(2)).await.is_err() {
            self.ask("crash", "Are you there?").await?;
            let is_kept = self.model.turns_with("Are you there?").concat().contains(HELD);
            outcome = if is_kept { "kept, not finished" } else { "lost" };
        }
        self.kill_all().await;
        Ok(outcome)
    }

    fn command(&self, arguments: &str) -> Result<Command> {
        let (mut command, log) = (Command::new(&self.agent.program), File::create(self.home.path().join("output"))?);
        let path = format!("{}:/usr/bin:/bin", self.agent.program.with_file_name("").display());
        command.args(arguments.split(' ')).env_clear().env("HOME", self.home.path()).env("PATH", path);
        command.envs([("DO_NOT_TRACK", "1"), ("AWS_EC2_METADATA_DISABLED", "true")]).envs(self.agent.variables.clone());
        command.current_dir(self.home.path()).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    async fn finish(&self, mut command: Command) -> Result<()> {
        ensure!(timeout(PATIENCE, command.status()).await??.success(), "it failed");
        Ok(())
    }

    async fn serve(&self) -> Result<Child> {
        let (mut daemon, started) = (self.command(self.agent.daemon)?.spawn()?, Instant::now());
        let health = format!("http://127.0.0.1:{}{}", self.agent.port, self.agent.health);
        while !self.client.get(&health).send().await.is_ok_and(|response| response.status() == 200) {
            ensure!(daemon.try_wait()?.is_none() && started.elapsed() < PATIENCE, "its daemon did not start");
            // Asking more often would take a core from one that is slow.
            sleep(started.elapsed() / 50).await;
        }
        Ok(daemon)
    }

    async fn ask(&self, conversation: &str, text: &str) -> Result<()> {
        let (path, body) = (self.agent.message)(conversation, text);
        let request = self.client.post(format!("http://127.0.0.1:{}{path}", self.agent.port)).bearer_auth(TOKEN);
        let answer = request.header("X-Hermes-Session-Id", conversation).json(&body).send().await?.text().await?;
        ensure!(answer.contains(REPLY), "it answered {answer}");
        Ok(())
    }

    /// All in this namespace that have its `HOME`, since a daemon may start itself anew.
    fn processes(&self) -> Vec<Pid> {
        let own = format!("HOME={}", self.home.path().display());
        let is_own = |id: &i32| {
            let variables = fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
            // One that has renamed itself may have overwritten those.
            variables.split(|byte| *byte == 0).any(|variable| variable == own.as_bytes())
                || fs::read_link(format!("/proc/{id}/cwd")).is_ok_and(|folder| folder.starts_with(self.home.path()))
        };
        let ids = fs::read_dir("/proc").into_iter().flatten().flatten();
        ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(is_own)
            .filter_map(Pid::from_raw)
            .collect()
    }

    async fn kill_all(&self) {
        while let processes @ [_, ..] = &self.processes()[..] {
            processes.iter().for_each(|id| _ = kill_process(*id, Signal::KILL));
            sleep(Duration::from_millis(200)).await;
        }
    }

    fn last_words(&self) -> String {
        format!(
            "{} said:\n{}",
            self.agent.name,
            fs::read_to_string(self.home.path().join("output")).unwrap_or_default()
        )
    }
}
