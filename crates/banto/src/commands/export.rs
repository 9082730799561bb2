//! `banto export`: all stored data as JSON Lines, without secrets.

use std::io::{self, BufWriter, Write};

use banto_core::text::decode;
use banto_store::Store;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::config::Config;
use crate::fault::Fault;
use crate::home::Home;

pub async fn run(config: &Config, store: &Store) -> Result<(), Fault> {
    let (scratch, mut out) = (config.home.scratch()?, BufWriter::new(io::stdout().lock()));
    let snapshot = scratch.path().join("banto.db");
    store.snapshot(&snapshot).await?;
    let mut write = |line: &Value| writeln!(out, "{}", config.redactor.redact(line.to_string()));
    banto_store::export(&snapshot, &mut write)??;

    let entries =
        Home::WRITTEN.iter().flat_map(|name| WalkDir::new(config.home.0.join(name)).sort_by_file_name()).flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let (path, bytes) =
            (entry.path().strip_prefix(&config.home.0).unwrap_or(entry.path()), std::fs::read(entry.path())?);
        // A skill may keep a key of its own in such a file.
        let text = decode(&bytes).filter(|_| !entry.file_name().to_string_lossy().starts_with(".env"));
        write(&json!({"table": "files", "path": path.to_string_lossy(), "bytes": bytes.len(), "text": text}))?;
    }
    Ok(out.flush()?)
}
