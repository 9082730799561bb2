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

pub use approvals::Approvals;
use banto_store::Store;
use clap::CommandFactory;
pub use db::DbCommand;
pub use memory::MemoryCommand;
pub use people::People;
pub use runs::Runs;
pub use schedule::ScheduleCommand;
pub use service::ServiceCommand;
pub use skills::SkillsCommand;
pub use social::SocialCommand;
pub use tasks::TasksCommand;
pub use users::UsersCommand;

use crate::cli::{Chat, Cli, Command, Configured};
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::retention::Pruner;
use crate::services::{self, Services};
use crate::{storage, terminal};

pub async fn run(cli: Cli) -> Result<(), Fault> {
    let flags = cli.settings();
    match cli.command.unwrap_or(Command::Configured(Configured::Chat(Chat::default()))) {
        Command::Configured(command) => run_with(Config::load(&flags)?, command).await,
        Command::Restore { file } => backup::restore(&flags, &file).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "banto", &mut script);
            Ok(terminal::print(&String::from_utf8_lossy(&script))?)
        }
    }
}

async fn run_with(config: Config, command: Configured) -> Result<(), Fault> {
    for warning in &config.warnings {
        terminal::warn(&format!("warning: {}", config.redactor.redact(warning)));
    }
    let logging = crate::logs::start(&config, matches!(command, Configured::Serve(_)) && config.logs.stderr);
    match command {
        Configured::Chat(chat) => chat::run(config, chat).await,
        Configured::Ask(ask) => ask::run(&config, ask).await,
        Configured::Serve(_) => serve::run(config, &logging).await,
        Configured::Init(init) => init::run(&config, &init).await,
        Configured::Download { name } => download::run(&config, name).await,
        Configured::Import(import) => crate::import::run(&config, &import).await,
        Configured::Export => {
            backup::require_data(&config).await?;
            with_files(&config, async |services| export::run(&config, &services.memory.store).await).await
        }
        Configured::Backup(options) => {
            backup::require_data(&config).await?;
            with_files(&config, async |services| backup::back_up(&config, &services.memory.store, options).await).await
        }
        Configured::Prune => with_services(&config, async |services| prune(&config, services).await).await,
        Configured::Service(command) => service::run(&config, command),
        Configured::Health => health::run(&config).await,
        Configured::Db(command) => db::run(&config, command).await,
        Configured::Doctor => doctor::run(&config).await,
        Configured::Config(format) => config::run(&config, format),
        Configured::Runs(runs) => with_store(&config, async |store| runs::run(&config, store, runs).await).await,
        Configured::Logs(options) => with_store(&config, async |store| logs::run(&config, store, &options).await).await,
        Configured::Mcp => mcp::run(&config).await,
        Configured::Approvals(command) => with_store(&config, async |store| approvals::run(store, command).await).await,
        Configured::Pair(pair) => with_store(&config, async |store| pair::run(store, pair).await).await,
        Configured::Memory(command) => {
            with_files(&config, async |services| memory::run(&config, &services.memory, command).await).await
        }
        Configured::People(people) => {
            with_files(&config, async |services| people::run(&config, &services.memory, people).await).await
        }
        Configured::Schedule(command) => schedule::run(&config, command).await,
        Configured::Social(command) => social::run(&config, command).await,
        Configured::Tasks(command) => tasks::run(&config, command).await,
        Configured::Skills(command) => skills::run(&config, command),
        Configured::Users(command) => {
            with_store(&config, async |store| users::run(&config, store, command).await).await
        }
        Configured::Usage(usage) => with_store(&config, async |store| usage::run(&config, store, &usage).await).await,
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
            && services::accounts(config, store, &ModelChoice::none(config)?).check_shared_key().await.is_ok()
        {
            store.sync_files().await?;
        }
        command(services).await
    })
    .await
}
