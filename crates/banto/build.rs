//! Has the linker put the functions that banto runs every day side by side. The kernel maps a program in large pieces, so
//! scattered ones would keep most of the binary resident. `cargo xtask order` writes the list.

use std::path::Path;
use std::{env, fs, io};

const LIST: &str = "hot-functions.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    let variable = |name: &str| env::var(name).unwrap_or_default();
    // The default linkers know `INSERT`, but mold and gold do not.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let has_own_linker = env::var_os("RUSTC_LINKER").is_some() || flags.contains("link");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" || has_own_linker {
        return Ok(());
    }
    let list = fs::read_to_string(LIST)?;
    let sections = String::from_iter(list.lines().map(|name| format!("*(.text.{name} .text.unlikely.{name})\n")));
    let script = Path::new(&variable("OUT_DIR")).join("order.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
