//! Finds the programs that run outside the sandbox, where a sandboxed command cannot have put them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// `PATH`, less its relative entries and those in folders that commands can write to, such as an activated `.venv/bin`.
pub fn trusted_path(writable: &[&Path]) -> OsString {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let trusted: Vec<_> = std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute() && !writable.iter().any(|each| passes_through(folder, each)))
        .collect();
    // An empty `PATH` would mean the current folder.
    std::env::join_paths(trusted).ok().filter(|path| !path.is_empty()).unwrap_or_else(|| "/nonexistent".into())
}

pub fn find(name: &str, writable: &[&Path]) -> Result<PathBuf, String> {
    let found =
        std::env::split_paths(&trusted_path(writable)).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.ok_or_else(|| format!("{name} cannot be started: it is not on PATH, outside the workspace"))
}

/// Whether any step of the path is in the workspace, where a command could have made it or turned it into a link.
pub(crate) fn passes_through(path: &Path, workspace: &Path) -> bool {
    let workspace = workspace.canonicalize().unwrap_or_else(|_| workspace.into());
    path.ancestors().any(|step| step.canonicalize().is_ok_and(|step| step.starts_with(&workspace)))
}
