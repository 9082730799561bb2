//! One child process for each model. It starts at the first request, takes one at a time, and is ended when it has been idle.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use banto_core::lock;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::{BuiltIn, RUN_ARGUMENT, Trouble};
use crate::failure::Failure;

/// It looks for a cancel between tokens, but not while it loads.
const CANCEL_PATIENCE: Duration = Duration::from_secs(60);

// Memory and cores belong to the machine, so everything in this process that uses a model shares these.
static PROCESSES: std::sync::Mutex<BTreeMap<PathBuf, Arc<Mutex<Option<Process>>>>> =
    std::sync::Mutex::new(BTreeMap::new());
static CORES: Mutex<()> = Mutex::const_new(());

/// Two models that each spread over all cores take far longer together than one after the other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cores {
    Alone,
    /// For a moment's work that should not wait for a whole reply.
    Shared,
}

struct Process {
    child: Child,
    requests: ChildStdin,
    events: Lines<BufReader<ChildStdout>>,
    is_answering: bool,
    unloading: Option<AbortHandle>,
}

/// Dropping it stops the model.
pub(crate) struct Answer(Option<Held>);

struct Held {
    process: OwnedMutexGuard<Option<Process>>,
    cores: Option<MutexGuard<'static, ()>>,
    idle_timeout: Duration,
}

impl Answer {
    pub(super) async fn to(
        mut request: Vec<u8>,
        config: &BuiltIn,
        path: PathBuf,
        cores: Cores,
    ) -> Result<Self, Failure> {
        let cores = if cores == Cores::Alone { Some(CORES.lock().await) } else { None };
        let place = lock(&PROCESSES).entry(path.clone()).or_default().clone();
        let mut place = place.lock_owned().await;
        // It is put back only with the whole request, so that one which is dropped halfway takes the process along.
        let living =
            place.take().and_then(|mut process| matches!(process.child.try_wait(), Ok(None)).then_some(process));
        let mut process =
            living.map_or_else(|| Process::start(config, &path), Ok).map_err(|error| Trouble::Ended.because(error))?;
        process.unloading.take().inspect(AbortHandle::abort);
        request.push(b'\n');
        if process.requests.write_all(&request).await.is_err() {
            return Err(process.end().await);
        }
        *place = Some(Process { is_answering: true, ..process });
        Ok(Self(Some(Held { process: place, cores, idle_timeout: config.idle_timeout })))
    }

    /// The next event, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<String>, Failure> {
        let process = self.0.as_mut().and_then(|held| held.process.as_mut());
        let Some(process) = process.filter(|process| process.is_answering) else { return Ok(None) };
        let Ok(Some(line)) = process.events.next_line().await else { return Err(process.end().await) };
        process.is_answering = !line.is_empty();
        let event: Value = if line.starts_with(r#"{"error""#) { line.parse().unwrap_or_default() } else { Value::Null };
        let why = event["error"]["message"].as_str().unwrap_or_default();
        let trouble = match event["error"]["code"].as_str() {
            Some("unsupported_model") => Trouble::Unsupported,
            Some("damaged_model") => Trouble::Damaged,
            _ => return Ok(process.is_answering.then(|| line + "\n")),
        };
        // Its files may be mended before the next request, and it would go on with the old ones.
        process.end().await;
        Err(trouble.because(why))
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        if let Some((held, runtime)) = self.0.take().zip(Handle::try_current().ok()) {
            runtime.spawn(held.put_back());
        }
    }
}

impl Held {
    async fn put_back(mut self) {
        let Some(mut process) = self.process.take() else { return };
        if process.is_answering && timeout(CANCEL_PATIENCE, process.cancel()).await != Ok(true) {
            return;
        }
        drop(self.cores);
        let (place, idle_timeout) = (OwnedMutexGuard::mutex(&self.process).clone(), self.idle_timeout);
        let unloading = tokio::spawn(async move {
            sleep(idle_timeout).await;
            if let Some(mut process) = place.lock().await.take() {
                process.end().await;
            }
        });
        *self.process = Some(Process { is_answering: false, unloading: Some(unloading.abort_handle()), ..process });
    }
}

impl Process {
    /// It gets no keys, and a group of its own, so that Ctrl-C stops the turn and not the model.
    fn start(config: &BuiltIn, path: &Path) -> io::Result<Self> {
        // Unless it is told, candle counts Linux's cores anew for each product, and takes no notice of a container's share.
        let usable =
            || std::thread::available_parallelism().map_or(1, usize::from).min(num_cpus::get_physical()) as u64;
        let threads = config.threads.or_else(|| cfg!(target_os = "linux").then(usable));
        let mut command = Command::new(&config.program);
        command
            .arg(RUN_ARGUMENT)
            .arg(path)
            .env_clear()
            .envs(threads.map(|count| ("RAYON_NUM_THREADS", count.to_string())));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0).kill_on_drop(true);
        let mut child = command.spawn()?;
        let (requests, events) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { child, requests, events: BufReader::new(events).lines(), is_answering: false, unloading: None })
    }

    /// Returns whether it is ready for another request.
    async fn cancel(&mut self) -> bool {
        let _ = self.requests.write_all(b"cancel\n").await;
        while let Ok(Some(line)) = self.events.next_line().await {
            if line.is_empty() {
                return true;
            }
        }
        false
    }

    async fn end(&mut self) -> Failure {
        let _ = self.child.start_kill();
        Trouble::Ended
            .because(self.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string()))
    }
}
