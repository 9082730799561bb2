//! How far a download has got, on stderr.

use std::io::{self, IsTerminal, Write};

use banto_hub::size;

const WIDTH: usize = 25;

/// A terminal gets a bar, and a log gets a line for each quarter.
#[derive(Default)]
pub struct Bar {
    shown: Option<u64>,
}

impl Bar {
    pub fn show(&mut self, done: u64, total: u64) {
        let (percent, is_terminal) = ((done as f64 / total.max(1) as f64 * 100.0) as u64, io::stderr().is_terminal());
        let step = if is_terminal { percent } else { percent / 25 };
        if self.shown.replace(step) == Some(step) {
            return;
        }
        let line = format!("[{:WIDTH$}] {percent:3}% of {}", "#".repeat(percent as usize * WIDTH / 100), size(total));
        let _ = if is_terminal { write!(io::stderr(), "\r{line}") } else { writeln!(io::stderr(), "{line}") };
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.shown.is_some() && io::stderr().is_terminal() {
            let _ = writeln!(io::stderr());
        }
    }
}
