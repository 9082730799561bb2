//! One module for each command.

mod approvals;
mod ask;
mod backup;
mod chat;
mod config;
mod db;
mod doctor;
mod download;
mod export;
mod health;
mod init;
mod logs;
mod mcp;
mod memory;
mod pair;
mod people;
mod runs;
mod schedule;
mod serve;
mod service;
mod skills;
mod social;
mod tasks;
mod usage;
mod users;

use banto_store::Store;
use clap::CommandFactory;
pub use db::DbCommand;
pub use memory::MemoryCommand;
pub use people::People;
pub use schedule::ScheduleCommand;
pub use service::ServiceCommand;
pub use social::SocialCommand;
pub use tasks::TasksCommand;
pub use users::UsersCommand;

use crate::app::{self, Services};
use crate::cli::{Chat, Cli, Command};
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::retention::Pruner;
use crate::{storage, terminal};

pub async fn run(cli: Cli) -> Result<(), Fault> {
    // A shell asks for these at each start, and must not be stopped by a wrong setting.
    if let Some(Command::Completions { shell }) = cli.command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "banto", &mut script);
        return Ok(terminal::print(&String::from_utf8_lossy(&script))?);
    }
    if let Some(Command::Restore { file }) = &cli.command {
        return backup::restore(&cli.settings(), file).await;
    }
    let config = Config::load(&cli.settings())?;
    for warning in &config.warnings {
        terminal::warn(&format!("warning: {}", config.redactor.redact(warning)));
    }
    let command = cli.command.unwrap_or(Command::Chat(Chat::default()));
    let _logging = crate::logs::start(&config, matches!(command, Command::Serve(_)) && config.logs.stderr);
    match command {
        Command::Chat(chat) => chat::run(config, chat).await,
        Command::Ask(ask) => ask::run(&config, ask).await,
        Command::Serve(_) => serve::run(config).await,
        Command::Init(init) => init::run(&config, &init).await,
        Command::Download { name } => download::run(&config, name).await,
        Command::Import(import) => crate::import::run(&config, &import).await,
        Command::Export => {
            with_files(&config, async |services| export::run(&config, &services.memory.store).await).await
        }
        Command::Backup(options) => {
            with_files(&config, async |services| backup::back_up(&config, &services.memory.store, options).await).await
        }
        Command::Prune => with_services(&config, async |services| prune(&config, services).await).await,
        Command::Service(command) => service::run(&config, command),
        Command::Completions { .. } | Command::Restore { .. } => Ok(()),
        Command::Health => health::run(&config).await,
        Command::Db(command) => db::run(&config, command).await,
        Command::Doctor => doctor::run(&config).await,
        Command::Config(format) => config::run(&config, format),
        Command::Runs(runs) => with_store(&config, async |store| runs::run(&config, store, runs).await).await,
        Command::Logs(options) => with_store(&config, async |store| logs::run(&config, store, &options).await).await,
        Command::Mcp => mcp::run(&config).await,
        Command::Approvals(command) => with_store(&config, async |store| approvals::run(store, command).await).await,
        Command::Pair(pair) => with_store(&config, async |store| pair::run(store, pair).await).await,
        Command::Memory(command) => {
            with_files(&config, async |services| memory::run(&config, &services.memory, command).await).await
        }
        Command::People(people) => {
            with_files(&config, async |services| people::run(&config, &services.memory, people).await).await
        }
        Command::Schedule(command) => schedule::run(&config, command).await,
        Command::Social(command) => social::run(&config, command).await,
        Command::Tasks(command) => tasks::run(&config, command).await,
        Command::Skills(command) => skills::run(&config, command),
        Command::Users(command) => with_store(&config, async |store| users::run(&config, store, command).await).await,
        Command::Usage(usage) => with_store(&config, async |store| usage::run(&config, store, &usage).await).await,
    }
}

async fn prune(config: &Config, services: &Services) -> Result<(), Fault> {
    let deleted = Pruner::new(config, &services.memory.store, &services.tasks).prune().await?;
    Ok(terminal::print(&format!("Deleted {}.", deleted.map(|(what, count)| format!("{count} {what}")).join(", ")))?)
}

async fn with_store<T>(config: &Config, command: impl AsyncFnOnce(&Store) -> Result<T, Fault>) -> Result<T, Fault> {
    let store = storage::open(config).await?;
    let result = command(&store).await;
    store.close().await;
    result
}

async fn with_services<T>(
    config: &Config,
    command: impl AsyncFnOnce(&Services) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let client = config.client()?;
    with_store(config, async |store| command(&Services::new(config, store, &client, None)).await).await
}

/// For a command that reads or changes the files which workers share.
async fn with_files<T>(config: &Config, command: impl AsyncFnOnce(&Services) -> Result<T, Fault>) -> Result<T, Fault> {
    with_services(config, async |services| {
        let store = &services.memory.store;
        // A home that would be refused as a worker must not change the others' files.
        if store.is_shared()
            && app::accounts(config, store, &ModelChoice::none(config)?).check_shared_key().await.is_ok()
        {
            store.sync_files().await?;
        }
        command(services).await
    })
    .await
}
