//! Wires the crates together.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use banto_agent::{Agent, AgentConfig, Prompt, Toolbox};
use banto_chat::{Chat, Parts, Service};
use banto_core::{Embedder, Engine, RunKind, Venue, notice};
use banto_memory::{Evaluator, Memory, Remembering, Tidy};
use banto_models::{Embeddings, ModelSpec, Models};
use banto_net::Client;
use banto_runtime::{Controls, RestartCheck, Runtime, Scope, Setup};
use banto_schedule::{Hushed, Jobs, Task};
use banto_store::Store;
use banto_tools::{Skills, Workspace};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;

use crate::commands::ModelCheck;
use crate::config::Config;
use crate::fault::Fault;
use crate::surroundings::Configured;
use crate::terminal;

/// The models to use, and the client that reaches them.
pub struct ModelChoice {
    pub client: Client,
    /// The main model, then the fallbacks.
    pub specs: Vec<ModelSpec>,
}

impl ModelChoice {
    /// Says which model was picked, if none is set. `None` if there is none to be found.
    pub async fn find(config: &Config) -> Result<Option<Self>, Fault> {
        let client = banto_net::client(&config.net).map_err(Fault::Usage)?;
        let model = match &config.models.model {
            Some(model) => model.clone(),
            None => {
                let Some(found) = banto_models::detect(&config.models, &client).await else { return Ok(None) };
                terminal::note(&config.say(&found.notice));
                found.model
            }
        };
        let specs = config.models.specs(&model).map_err(|why| Fault::Usage(config.say(&why)))?;
        Ok(Some(Self { client, specs }))
    }

    /// These, and the evaluator's and the heartbeat's if those are others.
    pub fn every_spec(&self, config: &Config) -> Vec<ModelSpec> {
        let mut specs = self.specs.clone();
        for helper in [config.models.evaluator_specs(&self.specs), config.models.heartbeat_specs(&self.specs)].concat()
        {
            if specs.iter().all(|spec| !spec.is_same(&helper)) {
                specs.push(helper);
            }
        }
        specs
    }

    pub async fn require(config: &Config) -> Result<Self, Fault> {
        let none = notice!(
            "no model is set, and there is no API key, Ollama or LM Studio to use. Run `banto init`, or set LLM_MODEL.",
            "モデルが未設定で、API キーも Ollama も LM Studio も見つかりません。`banto init` を実行するか、LLM_MODEL を設定してください。",
        );
        Self::find(config).await?.ok_or_else(|| Fault::Usage(config.say(&none)))
    }
}

/// All that needs no model and no worker.
pub struct Services {
    pub controls: Arc<Controls>,
    pub memory: Arc<Memory>,
    pub jobs: Arc<Jobs>,
    chat: Option<Arc<Chat>>,
    tools: Toolbox,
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
        let (tools_so_far, names) = (tools.clone(), OnceLock::new());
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
        let tools = Toolbox { tools, shelves: vec![Arc::new(Skills::new(workspace)), Arc::new(servers)] };
        Self { controls, memory, jobs, chat, tools }
    }
}

/// A runtime with its worker going, and in the daemon the chat platforms too.
pub struct App {
    pub runtime: Arc<Runtime>,
    pub controls: Arc<Controls>,
    pub memory: Arc<Memory>,
    pub jobs: Arc<Jobs>,
    pub chat: Option<Service>,
    scope: Scope,
    stop: oneshot::Sender<()>,
    worker: JoinHandle<()>,
}

impl App {
    pub async fn start(config: &Config, models: ModelChoice, scope: Scope) -> Result<Self, Fault> {
        let (store, is_daemon) = (open_store(config).await?, scope == Scope::Everything);
        let services = Services::new(config, &store, &models.client, is_daemon.then(|| restart_check(config)));
        let engines = engines(config, &models, &services);
        let Services { controls, memory, jobs, chat, .. } = services;
        let main_model = models.specs.first().map(|spec| spec.name.clone());
        let setup = Setup {
            store,
            config: config.runtime.clone(),
            engines,
            scope,
            provides: config.pinning_flags(main_model.as_ref()).map(|(_, flag)| flag).collect(),
            locks: config.home.locks(),
            lang: config.lang,
            zone: config.zone.clone(),
            redactor: config.redactor.clone(),
            model: main_model.map(|name| name.to_string()).unwrap_or_default(),
            skills: Some(Arc::new(Skills::new(workspace(config)))),
            controls: controls.clone(),
            // Someone at a terminal sees their own failures.
            report_to: config.chat.report_place().filter(|_| is_daemon),
        };
        let runtime = Runtime::new(setup).map_err(|error| config.home.unusable(&error))?;
        // Made at once, so that a new user finds the place to put files. If it cannot be, `read` says why.
        let _ = std::fs::create_dir_all(&config.workspace);
        let chat = chat.filter(|_| is_daemon).map(|chat| Service::start(&chat, &runtime));
        let (stop, stopped) = oneshot::channel();
        let worker = tokio::spawn(runtime.clone().work(async { stopped.await.unwrap_or_default() }));
        Ok(Self { runtime, controls, memory, jobs, chat, scope, stop, worker })
    }

    /// Gives runs and then their messages a moment to finish, hands the rest back, and closes the database.
    pub async fn stop(self) {
        self.chat.iter().for_each(Service::stop_listening);
        drop(self.stop);
        let _ = self.worker.await;
        if let Some(chat) = self.chat {
            chat.finish().await;
        }
        self.runtime.leave().await;
        match self.scope {
            Scope::Everything => self.runtime.store().close().await,
            Scope::Own | Scope::OwnAndUpkeep => self.runtime.store().close_quickly().await,
        }
    }
}

fn engines(config: &Config, models: &ModelChoice, services: &Services) -> HashMap<RunKind, Arc<dyn Engine>> {
    let (memory, keepers) = (&services.memory, config.models.evaluator_specs(&models.specs));
    let unthinking = keepers.iter().cloned().map(ModelSpec::without_thinking).collect();
    let connect = |specs| Arc::new(Models::new(specs, &models.client));
    let main = Arc::new(agent(config, connect(models.specs.clone()), services));
    let heartbeat = Arc::new(agent(config, connect(config.models.heartbeat_specs(&models.specs)), services));
    let engines: [(RunKind, Arc<dyn Engine>); 6] = [
        (RunKind::chat(), Arc::new(Remembering { engine: main.clone(), memory: memory.clone() })),
        (Task::Job.kind(), Arc::new(Hushed(main))),
        (Task::Heartbeat.kind(), Arc::new(Hushed(heartbeat))),
        (RunKind::evaluate(), Arc::new(Evaluator { memory: memory.clone(), model: connect(keepers) })),
        (RunKind::tidy(), Arc::new(Tidy { memory: memory.clone(), model: connect(unthinking), lang: config.lang })),
        (
            ModelCheck::kind(),
            Arc::new(ModelCheck(ModelChoice { client: models.client.clone(), specs: models.every_spec(config) })),
        ),
    ];
    engines.into_iter().chain(services.jobs.engines()).chain(services.chat.as_ref().map(Chat::engine)).collect()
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
    })
}

fn agent(config: &Config, model: Arc<Models>, services: &Services) -> Agent {
    // A history that one run's budget cannot pay for would fail every turn, so it is compacted before that.
    let affordable = config.runtime.budgets.run.tokens.0.map_or(u64::MAX, |tokens| tokens / 2);
    Agent {
        config: AgentConfig { token_budget: config.agent.token_budget.min(affordable), ..config.agent.clone() },
        model,
        prompt: prompt(config),
        tools: services.tools.clone(),
        memory: Some(services.memory.clone()),
        venue: services.chat.clone().map(|chat| chat as Arc<dyn Venue>),
    }
}

/// Nobody may be there to repair a daemon that does not come back.
fn restart_check(config: &Config) -> RestartCheck {
    let flags = config.flags.clone();
    Box::new(move || {
        let config = Config::load(&flags).map_err(Fault::into_text)?;
        banto_net::client(&config.net)?;
        config
            .models
            .model
            .iter()
            .try_for_each(|model| config.models.specs(model).map(drop).map_err(|why| config.say(&why)))
    })
}

pub fn workspace(config: &Config) -> Workspace {
    let (root, home) = (config.workspace.clone(), config.home.0.clone());
    let private = vec![config.home.env_file(), std::path::absolute(&config.file).unwrap_or_default()];
    Workspace { root, home, private, user_home: config.user_home.clone(), redactor: config.redactor.clone() }
}

pub fn prompt(config: &Config) -> Prompt {
    Prompt { home: config.home.0.clone(), zone: config.zone.clone(), redactor: config.redactor.clone() }
}

pub async fn open_store(config: &Config) -> Result<Store, Fault> {
    config.home.create()?;
    let path = config.home.database();
    Store::open(&path).await.map_err(|error| Fault::Failed(format!("cannot open {}: {error}.", path.display())))
}
