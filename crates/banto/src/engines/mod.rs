//! The engine for each kind of run.

mod check;
mod choice;
mod picks;
mod shared;
mod switchboard;

use std::collections::HashMap;
use std::sync::Arc;

use banto_accounts::Accounts;
use banto_agent::{Agent, AgentConfig, Errands};
use banto_chat::Chat;
use banto_clis::Clis;
use banto_core::{Engine, Model, RunKind, Venue};
use banto_memory::{Evaluator, Indexer, Remembering, Tidy};
use banto_models::{ModelSpec, Models};
use banto_schedule::{Hushed, Task};
use banto_social::Heard;

pub use check::ModelCheck;
pub use choice::ModelChoice;
use picks::PicksCommands;
use shared::WithSharedFiles;
use switchboard::Switchboard;

use crate::config::Config;
use crate::services::{self, Services};

pub fn all(
    config: &Config,
    models: &ModelChoice,
    services: &Services,
    clis: &Arc<Clis>,
    accounts: &Arc<Accounts>,
) -> HashMap<RunKind, Arc<dyn Engine>> {
    let cli = models.cli().and_then(|name| clis.engine(name, models.cli_model.clone()));
    // With only a CLI, what needs a plain model goes through that.
    let connect = |specs: Vec<ModelSpec>| match cli.clone().filter(|_| specs.is_empty()) {
        Some(cli) => cli as Arc<dyn Model>,
        None => Arc::new(Models::new(specs, &models.client)),
    };
    let (memory, keepers) = (&services.memory, config.models.evaluator_specs(&models.specs));
    let unthinking = keepers.iter().cloned().map(ModelSpec::without_thinking).collect();
    let main = agent(config, connect(models.specs.clone()), services);
    let board = Arc::new(Switchboard::new(config, models, main.clone(), clis, accounts));
    let heartbeat: Arc<dyn Engine> = match cli.is_some() && config.models.heartbeat_specs(&[]).is_empty() {
        true => board.clone(),
        false => Arc::new(Agent { model: connect(config.models.heartbeat_specs(&models.specs)), ..main.clone() }),
    };
    let tasks = services.tasks.engines(board.clone());
    let remembering = |engine| Arc::new(Remembering { engine, memory: memory.clone() }) as Arc<dyn Engine>;
    let social = services.social.as_ref().map(|social| social.engines(board.clone(), remembering));
    let engines: [(RunKind, Arc<dyn Engine>); 10] = [
        (RunKind::heard(), remembering(Arc::new(Heard))),
        (RunKind::chat(), remembering(board.clone())),
        (RunKind::picks(), Arc::new(PicksCommands::new(config, board.clone(), memory.store.clone()))),
        (Task::Job.kind(), Arc::new(Hushed(board))),
        (Task::Heartbeat.kind(), Arc::new(Hushed(heartbeat))),
        (Errands::kind(), Arc::new(Errands(main))),
        (RunKind::evaluate(), Arc::new(Evaluator { memory: memory.clone(), model: connect(keepers) })),
        (RunKind::index(), Arc::new(Indexer(memory.clone()))),
        (RunKind::tidy(), Arc::new(Tidy { memory: memory.clone(), model: connect(unthinking), lang: config.lang })),
        (
            ModelCheck::kind(),
            Arc::new(ModelCheck { client: models.client.clone(), specs: models.every_spec(config), cli }),
        ),
    ];
    let with_files = |(kind, engine)| match memory.store.is_shared() {
        true => {
            (kind, Arc::new(WithSharedFiles { engine, attachments: services::attachments(config, &memory.store) }) as _)
        }
        false => (kind, engine),
    };
    engines
        .into_iter()
        .chain(services.jobs.engines())
        .chain(tasks)
        .chain(social.into_iter().flatten())
        .chain(services.chat.as_ref().map(Chat::engine))
        .map(with_files)
        .collect()
}

fn agent(config: &Config, model: Arc<dyn Model>, services: &Services) -> Agent {
    // A history that one run's budget cannot pay for would fail every turn, so it is compacted before that.
    let affordable = config.runtime.budgets.run.tokens.0.map_or(u64::MAX, |tokens| tokens / 2);
    Agent {
        config: AgentConfig { token_budget: config.agent.token_budget.min(affordable), ..config.agent.clone() },
        model,
        cli: None,
        prompt: services::prompt(config),
        tools: services.tools.clone(),
        memory: Some(services.memory.clone()),
        venue: services.chat.clone().map(|chat| chat as Arc<dyn Venue>),
    }
}
