//! Wires the crates together.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use banto_accounts::{Accounts, Denied};
use banto_agent::{Prompt, Toolbox};
use banto_chat::{Chat, Parts, Service};
use banto_clis::{Clis, Places};
use banto_core::{Embedder, RunKind, Secret};
use banto_forge::Tasks;
use banto_memory::Memory;
use banto_models::Embeddings;
use banto_net::Client;
use banto_runtime::{Controls, RestartCheck, Runtime, Scope, Setup};
use banto_schedule::{Jobs, Task};
use banto_social::Social;
use banto_store::{Share, Store, persist};
use banto_tools::{Attachments, Skills, Workspace};
use banto_web::Web;
use tokio::sync::{Notify, oneshot};
use tokio::task::{JoinHandle, JoinSet};

use crate::config::{Backend, Config};
use crate::engines::{self, ModelChoice};
use crate::fault::Fault;
use crate::storage;
use crate::surroundings::Configured;

/// All that needs no model and no worker.
pub struct Services {
    pub controls: Arc<Controls>,
    pub memory: Arc<Memory>,
    pub jobs: Arc<Jobs>,
    pub tasks: Arc<Tasks>,
    pub chat: Option<Arc<Chat>>,
    pub social: Option<Arc<Social>>,
    pub tools: Toolbox,
}

impl Services {
    /// Only the daemon has a `restart` check.
    pub fn new(config: &Config, store: &Store, client: &Client, restart: Option<RestartCheck>) -> Self {
        let (workspace, controls) = (workspace(config), Arc::new(Controls::new(store.clone(), restart)));
        let parts = Parts {
            client: client.clone(),
            store: store.clone(),
            controls: controls.clone(),
            workspace: workspace.clone(),
            lang: config.lang,
            zone: config.zone.clone(),
        };
        let (chat, memory) = (Chat::new(&config.chat, parts), memory(config, store, client));
        let of_chat = chat.as_ref().map(Chat::tools).unwrap_or_default();
        let mut tools = [config.tools.tools(&workspace, client), memory.tools(), of_chat].concat();
        let servers = config.tools.mcp_servers(&workspace, client);
        let tasks = Tasks::new(
            &config.tasks,
            banto_forge::Parts {
                store: store.clone(),
                client: client.clone(),
                folder: config.home.tasks(),
                tools: config.tools.clone(),
                servers: servers.clone(),
                workspace: workspace.clone(),
                redactor: config.redactor.clone(),
                lang: config.lang,
                zone: config.zone.clone(),
            },
        );
        tools.extend(tasks.tool());
        let social = social(config, store, client);
        let behind_skills = social.as_ref().map(Social::tools).unwrap_or_default();
        let (tools_so_far, names) = ([&tools[..], &behind_skills].concat(), OnceLock::new());
        let surroundings =
            Configured { chat: config.chat.clone(), tools: tools_so_far, names, servers: servers.clone() };
        let jobs = Arc::new(Jobs {
            config: config.schedule.clone(),
            store: store.clone(),
            home: config.home.0.clone(),
            zone: config.zone.clone(),
            lang: config.lang,
            redactor: config.redactor.clone(),
            surroundings: Arc::new(surroundings),
            changed: Notify::new(),
        });
        tools.push(jobs.tool());
        let tools =
            Toolbox { tools, shelves: vec![Arc::new(skills(config).unlocking(behind_skills)), Arc::new(servers)] };
        Self { controls, memory, jobs, tasks, chat, social, tools }
    }
}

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

pub fn accounts(config: &Config, store: &Store, choice: &ModelChoice) -> Arc<Accounts> {
    let mut models = config.models.clone();
    // The main model may have been found, and not set.
    if choice.backend == Backend::Native {
        models.model = models.model.or(choice.specs.first().map(|main| main.name.clone()));
    }
    let (store, client, net, key_file) =
        (store.clone(), choice.client.clone(), config.net.clone(), config.home.key_file());
    let budgets = config.runtime.budgets.clone();
    let has_price = Box::new(move |model: &str| budgets.has_price(model));
    Accounts::new(config.accounts.clone(), banto_accounts::Parts { store, client, net, models, has_price, key_file })
}

pub fn memory(config: &Config, store: &Store, client: &Client) -> Arc<Memory> {
    let embeddings = config.models.embedding_spec().map(|spec| Embeddings { spec, client: client.clone() });
    Arc::new(Memory {
        config: config.memory.clone(),
        store: store.clone(),
        core_file: config.home.core_memory(),
        embedder: embeddings.map(|embeddings| Arc::new(embeddings) as Arc<dyn Embedder>),
        daily_tokens: config.runtime.budgets.day.tokens.0,
        zone: config.zone.clone(),
        redactor: config.redactor.clone(),
        grown: Notify::new(),
    })
}

fn social(config: &Config, store: &Store, client: &Client) -> Option<Arc<Social>> {
    let report_place = config.chat.report_place();
    let parts = banto_social::Parts {
        store: store.clone(),
        client: client.clone(),
        net: config.net.clone(),
        redactor: config.redactor.clone(),
        lang: config.lang,
        zone: config.zone.clone(),
        may_report: report_place.as_ref().is_some_and(|place| config.chat.lets_post(Some(place))),
        report_place,
    };
    Social::new(&config.social, parts)
}

pub fn skills(config: &Config) -> Skills {
    Skills::new(workspace(config), config.social.skills())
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

pub fn workspace(config: &Config) -> Workspace {
    let (root, home) = (config.workspace.clone(), config.home.0.clone());
    let private = vec![config.home.env_file(), std::path::absolute(&config.file).unwrap_or_default()];
    Workspace {
        root,
        home,
        private,
        user_home: config.user_home.clone(),
        redactor: config.redactor.clone(),
        is_checkout: false,
    }
}

pub fn prompt(config: &Config) -> Prompt {
    Prompt {
        home: config.home.0.clone(),
        role: None,
        extra: Vec::new(),
        personal: None,
        zone: config.zone.clone(),
        redactor: config.redactor.clone(),
    }
}

pub fn attachments(config: &Config, store: &Store) -> Attachments {
    Attachments { workspace: workspace(config), store: store.clone(), also_from: Vec::new() }
}

/// The kinds of run that have limits of their own.
fn apart(config: &Config) -> Vec<Share> {
    let jobs = [Task::Job, Task::Heartbeat, Task::Maintenance, Task::Social].map(Task::kind);
    let jobs = config.runtime.max_concurrent_jobs.map(|room| Share { kinds: jobs.into(), room });
    jobs.into_iter().chain([Share { kinds: vec![RunKind::task()], room: config.tasks.concurrency }]).collect()
}
