//! The files in banto's home.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use banto_core::{Secret, text};
use ring::rand::SystemRandom;

use crate::fault::Fault;

#[derive(Clone, Debug)]
pub struct Home(pub PathBuf);

impl Home {
    pub fn env_file(&self) -> PathBuf {
        self.0.join(".env")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("banto.db")
    }

    pub fn core_memory(&self) -> PathBuf {
        self.0.join("memory/core/memory.md")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    /// Where an AI CLI works when it is to see no files.
    pub fn empty(&self) -> PathBuf {
        self.0.join("empty")
    }

    /// Each coding task's checkout lies in it.
    pub fn tasks(&self) -> PathBuf {
        self.0.join("tasks")
    }

    pub fn locks(&self) -> PathBuf {
        self.0.join("workers")
    }

    pub fn chat_history(&self) -> PathBuf {
        self.0.join("chat-history")
    }

    pub fn token_file(&self) -> PathBuf {
        self.0.join("api-token")
    }

    /// A new home and a new database are for their owner's eyes only.
    pub fn create(&self) -> Result<(), Fault> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        let made = made.and_then(|()| match private_file().create_new(true).open(self.database()) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        });
        made.map_err(|error| self.unusable(&error))
    }

    pub fn unusable(&self, error: &io::Error) -> Fault {
        let home = self.0.display();
        Fault::Failed(format!(
            "cannot write to {home}: {error}. Free some space, or point DATA_DIR at a folder of yours."
        ))
    }

    pub fn stored_token(&self) -> Option<Secret> {
        let token = text::decode(&fs::read(self.token_file()).ok()?)?;
        (!token.trim().is_empty()).then(|| Secret::new(token.trim()))
    }

    pub fn generate_token(&self) -> Result<Secret, Fault> {
        let random = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
        let bytes = random.map_err(|_| Fault::Failed("the system gave no random numbers".into()))?.expose();
        let token: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        replace_private(&self.token_file(), &format!("{token}\n")).map_err(|error| self.unusable(&error))?;
        Ok(Secret::new(token))
    }
}

pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.write(true).mode(0o600);
    options
}

/// Leaves either the old file or the whole new one, whatever happens. A link is followed, not replaced.
pub fn replace_private(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let written = private_file().create(true).truncate(true).open(&draft).and_then(|mut file| {
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)
    });
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}
