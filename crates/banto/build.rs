//! Keeps a release build's idle memory low, most of which is the binary itself. The linker puts the functions that banto runs
//! every day side by side, since the kernel maps a program in large pieces. `cargo xtask order` writes the list.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const LIST: &str = "hot-functions.txt";
const PACK: &str = "-Wl,-z,pack-relative-relocs";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" {
        return Ok(());
    }
    let list = fs::read_to_string(LIST)?;
    // A name ends in `17h`, a hash and `E`. The hash changes with the compiler and the dependencies, so after the very functions
    // come all that have their names. Those are several times as large, since each use of a generic one has the same.
    let stem = |name: &str| Some(format!("{}17h*", name.rsplit_once("17h").filter(|(_, hash)| hash.len() == 17)?.0));
    let names = list.lines().map(String::from).chain(BTreeSet::from_iter(list.lines().filter_map(stem)));
    let sections = String::from_iter(names.map(|name| format!("*(.text.{name} .text.unlikely.{name})\n")));
    let folder = PathBuf::from(variable("OUT_DIR"));
    let script = folder.join("order.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
    // GNU ld and lld know `INSERT`, but mold and gold do not, and any of them may be behind `cc`.
    let order = format!("-T{}", script.display());
    if can_link_with(&order, &folder)? {
        println!("cargo::rustc-link-arg-bins={order}");
    }
    // Unpacked, the relocations are a megabyte that each start reads. Only running a program shows whether the C library knows them.
    let is_native = variable("HOST") == variable("TARGET");
    if is_native
        && can_link_with(PACK, &folder)?
        && Command::new(folder.join("probe")).output().is_ok_and(|ran| ran.status.success())
    {
        println!("cargo::rustc-link-arg-bins={PACK}");
    }
    Ok(())
}

fn can_link_with(argument: &str, folder: &Path) -> io::Result<bool> {
    fs::write(folder.join("probe.rs"), "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(folder.join("probe.rs")).arg("--out-dir").arg(folder).args(["--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg={argument}")).output()?.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
