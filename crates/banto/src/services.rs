//! Puts together the parts that need no model and no worker.

use std::sync::{Arc, OnceLock};

use banto_accounts::Accounts;
use banto_agent::{Prompt, Toolbox};
use banto_chat::{Chat, Parts};
use banto_core::Embedder;
use banto_forge::Tasks;
use banto_memory::Memory;
use banto_models::Embeddings;
use banto_net::Client;
use banto_runtime::{Controls, RestartCheck};
use banto_schedule::Jobs;
use banto_social::Social;
use banto_store::Store;
use banto_tools::{Attachments, Skills, Workspace};
use tokio::sync::Notify;

use crate::config::{Backend, Config};
use crate::engines::ModelChoice;
use crate::surroundings::Configured;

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
