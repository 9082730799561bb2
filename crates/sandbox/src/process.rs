//! One process and everything that it starts, with a deadline and a bound on output.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::timeout;

/// A command that prints more than this is ended.
pub const MAX_OUTPUT_BYTES: usize = 15 << 20;

#[derive(Debug)]
pub struct Finished {
    pub ended: Ended,
    /// stdout and stderr, in the order in which they were written.
    pub output: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ended {
    /// As a shell reports it: 128 and up for a signal.
    Exited(i32),
    TimedOut,
    TooMuchOutput,
}

/// A child that leads a process group of its own. Dropping this ends the whole group.
pub struct Group {
    pub child: Child,
    id: Option<Pid>,
}

impl Group {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let child = command.process_group(0).spawn()?;
        Ok(Self { id: child.id().and_then(|id| Pid::from_raw(id as i32)), child })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.id.map(|id| kill_process_group(id, Signal::KILL));
    }
}

pub(crate) async fn run(mut command: Command, deadline: Duration) -> io::Result<Finished> {
    let (reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut group = Group::spawn(command)?;
    let mut reader = Receiver::from_owned_fd(reader.into())?.take(MAX_OUTPUT_BYTES as u64);
    let mut output = Vec::new();

    let watch = async {
        let mut is_open = true;
        loop {
            tokio::select! {
                read = reader.read_buf(&mut output), if is_open => is_open = read? > 0,
                status = group.child.wait() => {
                    let status = status?;
                    return io::Result::Ok(Ended::Exited(status.code().unwrap_or(128 + status.signal().unwrap_or(0))));
                }
            }
            if output.len() >= MAX_OUTPUT_BYTES {
                return Ok(Ended::TooMuchOutput);
            }
        }
    };
    let ended = timeout(deadline, watch).await.unwrap_or(Ok(Ended::TimedOut))?;
    drop(group);
    // A process that has left the group can hold the pipe open for ever.
    let _ = timeout(Duration::from_secs(1), reader.read_to_end(&mut output)).await;
    Ok(Finished { ended, output })
}

/// For a program that banto trusts, and whose output it reads.
pub async fn output(mut command: Command, input: &[u8], deadline: Duration) -> io::Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let Group { child, .. } = &mut Group::spawn(command)?;
    let ((mut to, mut from), mut complaints) =
        child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    // Whether it read all of its input is for its status to say.
    let write = async move { to.write_all(input).await.or(Ok(())) };
    let all = async {
        tokio::try_join!(write, from.read_to_end(&mut stdout), complaints.read_to_end(&mut stderr), child.wait())
    };
    let (.., status) = timeout(deadline, all).await??;
    Ok(Output { status, stdout, stderr })
}

/// Keeps the end of a child's stderr, which also keeps the child from blocking on a full pipe.
pub async fn keep_tail(mut stderr: impl AsyncRead + Unpin, tail: watch::Sender<String>) {
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        tail.send_modify(|tail| {
            tail.push_str(&String::from_utf8_lossy(&buffer[..length]));
            tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(800)));
        });
    }
}
