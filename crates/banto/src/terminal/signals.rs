//! Ctrl-C and SIGTERM. Once tokio has listened for a signal, that no longer ends the process by itself.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Mode;

/// The signals that cancel a run. For a one-shot command, being told to terminate is one of them.
pub struct Stops {
    interrupt: Signal,
    terminate: Option<Signal>,
}

impl Stops {
    pub fn listen(mode: Mode) -> io::Result<Self> {
        let terminate = (mode != Mode::Chat).then(|| signal(SignalKind::terminate())).transpose()?;
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate })
    }

    pub async fn next(&mut self) {
        let terminated = async { self.terminate.as_mut()?.recv().await };
        tokio::select! {
            Some(()) = terminated => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Has these end the process again. It takes a thread, since waiting for an answer blocks the usual one.
pub fn exit_on(kinds: &[SignalKind]) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    for kind in kinds {
        let mut signal = signal(*kind)?;
        runtime.spawn(async move {
            signal.recv().await;
            std::process::exit(1);
        });
    }
    drop(entered);
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    Ok(())
}
