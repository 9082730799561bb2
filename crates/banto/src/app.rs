//! Starts and stops a runtime, with all that works beside it.

use std::path::PathBuf;
use std::sync::Arc;

use banto_accounts::{Accounts, Denied};
use banto_chat::Service;
use banto_clis::{Clis, Places};
use banto_core::{RunKind, Secret};
use banto_forge::Tasks;
use banto_memory::Memory;
use banto_runtime::{Controls, RestartCheck, Runtime, Scope, Setup};
use banto_schedule::{Jobs, Task};
use banto_store::{Share, Store, persist};
use banto_web::Web;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};

use crate::config::Config;
use crate::engines::{self, ModelChoice};
use crate::fault::Fault;
use crate::services::{Services, accounts, attachments, skills};
use crate::storage;

/// A runtime with its worker going, and in the daemon the chat platforms too.
pub struct App {
    pub runtime: Arc<Runtime>,
    pub accounts: Arc<Accounts>,
    pub controls: Arc<Controls>,
    pub memory: Arc<Memory>,
    pub jobs: Arc<Jobs>,
    pub tasks: Arc<Tasks>,
    pub chat: Option<Service>,
    clis: Arc<Clis>,
    scope: Scope,
    stop: oneshot::Sender<()>,
    worker: JoinHandle<()>,
    helpers: JoinSet<()>,
}

impl App {
    pub async fn start(config: &Config, models: ModelChoice, scope: Scope) -> Result<Self, Fault> {
        Self::start_on(storage::open(config).await?, config, models, scope).await
    }

    pub async fn start_on(store: Store, config: &Config, models: ModelChoice, scope: Scope) -> Result<Self, Fault> {
        let is_daemon = matches!(scope, Scope::Everything | Scope::Intake | Scope::Work);
        let services = Services::new(config, &store, &models.client, is_daemon.then(|| restart_check(config)));
        let clis = Clis::new(
            config.clis.clone(),
            Places {
                banto: program(),
                home: config.home.0.clone(),
                user_home: config.user_home.clone(),
                workspace: config.workspace.clone(),
                empty: config.home.empty(),
            },
        );
        let accounts = accounts(config, &store, &models);
        accounts.check_shared_key().await.map_err(|denied| match denied {
            Denied::Storage(error) => error.into(),
            other => Fault::Usage(config.say(&other.notice())),
        })?;
        // Not before: a home that is refused must not change the others' files.
        if is_daemon { persist(|| store.sync_files()).await } else { store.sync_files().await }?;
        let engines = engines::all(config, &models, &services, &clis, &accounts);
        let Services { controls, memory, jobs, tasks, chat, .. } = services;
        let setup = Setup {
            store,
            config: config.runtime.clone(),
            engines,
            scope,
            apart: apart(config),
            provides: config
                .pinning_flags(config.backend.model.clone().or(Some(models.to_string())))
                .map(|(_, flag)| flag)
                .collect(),
            locks: config.home.locks(),
            lang: config.lang,
            zone: config.zone.clone(),
            redactor: config.redactor.clone(),
            model: models.to_string(),
            skills: Some(Arc::new(skills(config))),
            controls: controls.clone(),
            // Someone at a terminal sees their own failures.
            report_to: config.chat.report_place().filter(|_| is_daemon),
            transcripts: config.logs.transcripts.then(|| config.home.logs().join("transcripts")),
        };
        let runtime = Runtime::new(setup).map_err(|error| config.home.unusable(&error))?;
        // Made at once, so that a new user finds the place to put files. If it cannot be, `read` says why.
        let _ = std::fs::create_dir_all(&config.workspace);
        let chat =
            chat.filter(|_| is_daemon && config.daemon.role.produces()).map(|chat| Service::start(&chat, &runtime));
        let mut helpers = JoinSet::new();
        if runtime.store().is_shared() {
            helpers.spawn(storage::keep_files_in_step(runtime.clone()));
        }
        if is_daemon || scope == Scope::OwnAndUpkeep {
            let (memory, runtime) = (memory.clone(), runtime.clone());
            helpers.spawn(async move { memory.keep_indexed(|run| async { drop(runtime.accept(run).await) }).await });
        }
        let (stop, stopped) = oneshot::channel();
        let worker = tokio::spawn(runtime.clone().work(async { stopped.await.unwrap_or_default() }));
        Ok(Self { runtime, accounts, controls, memory, jobs, tasks, chat, clis, scope, stop, worker, helpers })
    }

    pub fn web(&self, config: &Config, token: Secret) -> Web {
        Web {
            config: config.web.clone(),
            token,
            runtime: self.runtime.clone(),
            accounts: self.accounts.clone(),
            memory: self.memory.clone(),
            jobs: self.jobs.clone(),
            tasks: self.tasks.clone(),
            skills: skills(config),
            attachments: attachments(config, self.runtime.store()),
            home: config.home.0.clone(),
            zone: config.zone.clone(),
            redactor: config.redactor.clone(),
        }
    }

    /// Gives runs and then their messages a moment to finish, hands the rest back, and closes the database.
    pub async fn stop(self) {
        self.chat.iter().for_each(Service::stop_listening);
        drop(self.stop);
        let _ = self.worker.await;
        if let Some(chat) = self.chat {
            chat.finish().await;
        }
        self.clis.close().await;
        self.runtime.leave().await;
        drop(self.helpers);
        match self.scope {
            Scope::Everything | Scope::Intake | Scope::Work | Scope::Tasks => self.runtime.store().close().await,
            Scope::Own | Scope::OwnAndUpkeep => self.runtime.store().close_quickly().await,
        }
    }
}

/// Nobody may be there to repair a daemon that does not come back.
fn restart_check(config: &Config) -> RestartCheck {
    let flags = config.flags.clone();
    Box::new(move || {
        let config = Config::load(&flags).map_err(Fault::into_text)?;
        banto_net::client(&config.net)?;
        ModelChoice::configured_specs(&config).map(drop).map_err(Fault::into_text)
    })
}

/// Ask early: later, the system would name the file that an upgrade has replaced.
pub fn program() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "banto".into())
}

/// The kinds of run that have limits of their own.
fn apart(config: &Config) -> Vec<Share> {
    let jobs = [Task::Job, Task::Heartbeat, Task::Maintenance, Task::Social].map(Task::kind);
    let jobs = config.runtime.max_concurrent_jobs.map(|room| Share { kinds: jobs.into(), room });
    jobs.into_iter().chain([Share { kinds: vec![RunKind::task()], room: config.tasks.concurrency }]).collect()
}
