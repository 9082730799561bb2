//! `banto db`: moving a home to PostgreSQL, and the key that its workers share.

use banto_forge::Tasks;
use banto_store::{Copied, Server, Store};
use clap::Subcommand;

use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::services::{self, Services};
use crate::storage;
use crate::terminal::{print, warn};

#[derive(Subcommand)]
pub enum DbCommand {
    /// Copy all of this home's data to an empty PostgreSQL database; banto.db keeps what it has
    MigrateTo {
        /// postgresql://USER:PASSWORD@HOST/DATABASE [default: DATABASE_URL]
        url: Option<String>,
    },
    /// Make this worker's encryption key the one that all must have, after the old one was lost
    AdoptKey,
}

pub async fn run(config: &Config, command: DbCommand) -> Result<(), Fault> {
    match command {
        DbCommand::MigrateTo { .. } => match &config.database {
            Some(server) => migrate(config, server).await,
            None => Err(Fault::Usage("give the database's URL, or set DATABASE_URL".into())),
        },
        DbCommand::AdoptKey if config.database.is_none() => {
            Err(Fault::Usage("only workers on PostgreSQL share a key; set DATABASE_URL".into()))
        }
        DbCommand::AdoptKey => {
            super::with_store(config, async |store| adopt_key(config, store).await).await?;
            Ok(print(
                "Every worker now needs this one's key. `banto doctor` names the users who must enter their model key again.",
            )?)
        }
    }
}

async fn migrate(config: &Config, server: &Server) -> Result<(), Fault> {
    let home = &config.home;
    if !home.database().exists() {
        return Err(Fault::Usage(format!(
            "{} does not exist; point DATA_DIR at the home to move",
            home.database().display()
        )));
    }
    home.require_idle("so that nothing is written after the copy")?;
    let source = storage::open_file(config).await?;
    let target = storage::connect(config, server).await.map_err(|error| storage::unusable(server, &error))?;
    let copied = source.copy_to(&target).await;
    source.close().await;
    let Copied::Yes(tables) = copied.map_err(|error| Fault::Failed(format!("nothing was copied: {error}.")))? else {
        return Err(Fault::Failed(format!(
            "{server} is in use or has banto's data in it already, so nothing was copied. Use an empty database, or give that data up with `DROP SCHEMA banto CASCADE`."
        )));
    };

    std::fs::write(home.moved_mark(), format!("{server}\n"))?;
    adopt_key(config, &target).await?;
    let has_own_key = home.key_file().exists();
    if has_own_key && config.accounts.has_encryption_key() {
        // The other workers will not have the key file.
        if let Err(denied) = services::accounts(config, &target, &ModelChoice::none(config)?).rotate_key().await {
            warn(&format!("warning: {} Then run `banto users rotate-key`.", config.say(&denied.notice())));
        }
    }
    if let Some(pause_file) = config.tasks.signal_file.as_ref().filter(|file| file.exists()) {
        target.set_state(Tasks::PAUSED, "true").await?;
        std::fs::remove_file(pause_file)?;
    }
    target.sync_files().await?;
    let attachments = services::attachments(config, &target).share_earlier().await?;
    let client = config.client()?;
    let checkouts = Services::new(config, &target, &client, None).tasks.share_checkouts().await?;
    target.close().await;

    for (table, rows) in tables.iter().filter(|(_, rows)| *rows > 0) {
        print(&format!("{rows:>9} {table}"))?;
    }
    print(&format!(
        "Copied to {server}, with the prompt files, skills, jobs and core memory, {attachments} attachments and {checkouts} checkouts.\n\
         See that DATABASE_URL is in .env before you start banto again. Without it, banto would go on with the old data in banto.db."
    ))?;
    if has_own_key && !config.accounts.has_encryption_key() {
        print(&format!("Other workers need ENCRYPTION_KEY set to the first line of {}.", home.key_file().display()))?;
    }
    Ok(())
}

async fn adopt_key(config: &Config, store: &Store) -> Result<(), Fault> {
    let adopted = services::accounts(config, store, &ModelChoice::none(config)?).adopt_key().await;
    adopted.map_err(|denied| Fault::Failed(config.say(&denied.notice())))
}
