//! A small process between banto and a child, which ends all that the child started once banto lets go or dies.
//!
//! Its stderr is one end of a socket. The child's stderr goes out through it, and the other end's closing is the sign.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};
use tokio::signal::unix::{SignalKind, signal};

/// The first argument that makes banto's binary a keeper.
pub const ARGUMENT: &str = "--keep";
/// What the name of a folder that a keeper may remove begins with.
pub const SCRATCH_PREFIX: &str = "banto-cli-";
/// How long the child has to save its state.
const GRACE: Duration = Duration::from_secs(1);

/// Runs `words` under a keeper, which removes `scratch` at the end. Dropping the socket ends it.
pub fn command(
    banto: &Path,
    scratch: &Path,
    words: &[OsString],
) -> io::Result<(tokio::process::Command, tokio::net::UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let mut command = tokio::process::Command::new(banto);
    // In a group of its own, so that Ctrl-C in a terminal reaches only banto.
    command.arg(ARGUMENT).arg(scratch).args(words).stderr(OwnedFd::from(theirs)).process_group(0);
    Ok((command, tokio::net::UnixStream::from_std(ours)?))
}

/// The keeper itself. Returns the child's exit status, as a shell reports it.
pub fn keep(scratch: &Path, program: &OsString, arguments: &[OsString]) -> io::Result<i32> {
    // `killall banto` must leave it to do its work.
    let _ = fs::write("/proc/self/comm", "cli-keeper");
    // A CLI starts its commands in groups of their own. This way, they are left to the keeper when their parent dies.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;
    let status = watch(Command::new(program).args(arguments));
    if scratch.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH_PREFIX)) {
        let _ = fs::remove_dir_all(scratch);
    }
    status
}

fn watch(command: &mut Command) -> io::Result<i32> {
    let mut lifeline = UnixStream::from(io::stderr().as_fd().try_clone_to_owned()?);
    // With a handler, a signal to all of banto's processes does not end this one before its child.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _entered = runtime.enter();
    let _handlers = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
    let mut child = command.stderr(Stdio::piped()).process_group(0).spawn()?;
    let (id, stderr) = (Pid::from_child(&child), child.stderr.take());
    let (copied, until_copied) = std::sync::mpsc::channel();
    thread::spawn(move || copied.send(stderr.map(|mut stderr| io::copy(&mut stderr, &mut io::stderr()).is_ok())));
    thread::spawn(move || {
        let _ = io::copy(&mut lifeline, &mut io::sink());
        let _ = kill_process_group(id, Signal::TERM);
        thread::sleep(GRACE);
        let _ = kill_process_group(id, Signal::KILL);
    });
    let status = loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((ended, status))) if ended == id => break status,
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    };
    let _ = kill_process_group(id, Signal::KILL);
    // Each one that dies may leave children of its own.
    while children().map(|orphan| kill_process(orphan, Signal::KILL)).filter(Result::is_ok).count() > 0 {
        let _ = wait(WaitOptions::empty());
    }
    let _ = until_copied.recv_timeout(GRACE);
    Ok(status.exit_status().unwrap_or(128 + status.terminating_signal().unwrap_or(0)))
}

/// None where there is no `/proc`.
fn children() -> impl Iterator<Item = Pid> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The fields after the name, which may hold anything, are the state and the parent.
        let parent = String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        (Pid::from_raw(parent) == Some(getpid())).then_some(id)
    })
}
