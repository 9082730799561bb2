//! The command line, the config, and the wiring between all the other crates.

mod app;
mod built_in;
mod cli;
mod commands;
mod config;
mod engines;
mod fault;
mod home;
mod import;
mod logs;
mod retention;
mod services;
mod storage;
mod surroundings;
mod terminal;
mod vitals;

use std::process::ExitCode;

use banto_clis::mcp;
use banto_sandbox::keeper;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::fault::Fault;

fn main() -> ExitCode {
    if let Some(status) = as_helper() {
        return status;
    }
    let cli = cli::Cli::parse();
    // One thread is enough for work that mostly waits, and it keeps start-up and memory small.
    let result =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Fault::from).and_then(|tokio| {
            let result = tokio.block_on(async {
                // With a handler, passing a limit on file size is a write error like a full disk, and not the end.
                let _handler = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
                commands::run(cli).await
            });
            // A thread may still be waiting for a line of input.
            tokio.shutdown_background();
            result
        });
    result.map_or_else(Fault::report, |()| ExitCode::SUCCESS)
}

/// The two small processes that go with each AI CLI are this binary too, and so is a built-in model's. They read no settings.
fn as_helper() -> Option<ExitCode> {
    let status = match &Vec::from_iter(std::env::args_os().skip(1))[..] {
        [first, scratch, program, arguments @ ..] if first == keeper::ARGUMENT => {
            keeper::keep(scratch.as_ref(), program, arguments)
        }
        [first, socket] if first == mcp::RELAY_ARGUMENT => mcp::relay(socket.as_ref()).map(|()| 0),
        #[cfg(feature = "local")]
        [first, path] if first == banto_models::RUN_ARGUMENT => banto_local::serve(path.as_ref()).map(|()| 0),
        _ => return None,
    };
    Some(status.map_or_else(|error| Fault::from(error).report(), |status| ExitCode::from(status as u8)))
}
