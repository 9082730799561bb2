//! The files in banto's home.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use banto_core::{Secret, text};
use banto_store::files::{CORE_MEMORY, private_file, replace_private};

use crate::fault::Fault;

#[derive(Clone, Debug)]
pub struct Home(pub PathBuf);

impl Home {
    /// How the name of a [`Home::scratch`] begins.
    pub const SCRATCH: &str = ".scratch-";

    /// What people write themselves, besides settings.
    pub const WRITTEN: [&str; 7] =
        ["AGENT.md", "RULES.md", "HEARTBEAT.md", "memory", "skills", "system-skills", "cron"];

    pub fn env_file(&self) -> PathBuf {
        self.0.join(".env")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("banto.db")
    }

    /// It is there once the database has been copied to PostgreSQL.
    pub fn moved_mark(&self) -> PathBuf {
        self.0.join("moved-to-postgresql")
    }

    pub fn core_memory(&self) -> PathBuf {
        self.0.join(CORE_MEMORY)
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

    pub fn key_file(&self) -> PathBuf {
        self.0.join("encryption-key")
    }

    /// For what changes the home under a running banto's feet.
    pub fn require_idle(&self, why: &str) -> Result<(), Fault> {
        match banto_runtime::has_live_worker(&self.locks()) {
            true => Err(Fault::Failed(format!("banto is running in this home. Stop it first, {why}."))),
            false => Ok(()),
        }
    }

    /// A private folder on the home's own disk, which goes when it is dropped.
    pub fn scratch(&self) -> Result<tempfile::TempDir, Fault> {
        self.create()?;
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(Self::SCRATCH)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(&self.0)
            .map_err(|error| self.unusable(&error))
    }

    /// A new home is for its owner's eyes only.
    pub fn create(&self) -> Result<(), Fault> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(|error| self.unusable(&error))
    }

    /// So is a new database.
    pub fn create_database(&self) -> Result<(), Fault> {
        self.create()?;
        match private_file().create_new(true).open(self.database()) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(self.unusable(&error)),
            _ => Ok(()),
        }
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
        let token = banto_accounts::random_secret().map_err(|why| Fault::Failed(why.english))?;
        replace_private(&self.token_file(), format!("{}\n", token.expose())).map_err(|error| self.unusable(&error))?;
        Ok(token)
    }
}
