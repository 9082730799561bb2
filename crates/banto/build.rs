//! Has the linker put the functions that banto runs every day side by side. The kernel maps a program in large pieces, so
//! scattered ones would keep most of the binary resident. `cargo xtask order` writes the list.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const LIST: &str = "hot-functions.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" {
        return Ok(());
    }
    let list = fs::read_to_string(LIST)?;
    let sections = String::from_iter(list.lines().map(|name| format!("*(.text.{name} .text.unlikely.{name})\n")));
    let folder = PathBuf::from(variable("OUT_DIR"));
    let script = folder.join("order.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
    if can_link_with(&script, &folder)? {
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}

/// GNU ld and lld know `INSERT`, but mold and gold do not, and any of them may be behind `cc`.
fn can_link_with(script: &Path, folder: &Path) -> io::Result<bool> {
    fs::write(folder.join("probe.rs"), "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(folder.join("probe.rs")).arg("--out-dir").arg(folder).args(["--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg=-T{}", script.display())).output()?.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
