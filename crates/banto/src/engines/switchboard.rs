//! Gives each run the agent that its conversation has picked, or else its asker's own, or else the one from the settings.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use banto_accounts::{Accounts, Denied, Personal};
use banto_agent::{Agent, AgentFor};
use banto_clis::{Clis, ClisConfig};
use banto_core::settings::Value;
use banto_core::text::tokens;
use banto_core::{Engine, Halt, Host, Model, Notice, Outcome, Person, Picks, Run, lock, notice};
use banto_models::{ModelName, ModelSpec, Models, ModelsConfig};
use banto_tools::Workspace;

use super::ModelChoice;
use crate::config::{Backend, Config};
use crate::services;

/// For each of the workspace's instruction files.
const MAX_INSTRUCTION_TOKENS: u64 = 64_000;

pub struct Switchboard {
    pub choice: ModelChoice,
    pub programs: ClisConfig,
    pub workspace: Workspace,
    /// On the main model, or on the CLI as a plain model if there is none.
    main: Agent,
    models: ModelsConfig,
    clis: Arc<Clis>,
    accounts: Arc<Accounts>,
    /// Kept, because each learns its server's ways.
    connected: Mutex<HashMap<String, Arc<Models>>>,
}

impl Switchboard {
    pub fn new(config: &Config, choice: &ModelChoice, main: Agent, clis: &Arc<Clis>, accounts: &Arc<Accounts>) -> Self {
        let (choice, programs, models) = (choice.clone(), config.clis.clone(), config.models.clone());
        Self {
            choice,
            programs,
            workspace: services::workspace(config),
            main,
            models,
            clis: clis.clone(),
            accounts: accounts.clone(),
            connected: Mutex::default(),
        }
    }

    /// The engine, and its model unless that is the engine's own to choose.
    pub fn resolve(&self, picks: &Picks) -> Result<(Backend, Option<String>), Notice> {
        let named = |name: &String| {
            Backend::named(name, &self.programs).map_err(|names| {
                let name = banto_core::text::preview(name, 40).replace('`', "'");
                notice!(
                    "There is no engine `{name}`. /backend takes {names}.",
                    "`{name}` というエンジンはありません。/backend には {names} を指定できます。"
                )
            })
        };
        let backend = picks.backend.as_ref().map_or(Ok(self.choice.backend.clone()), named)?;
        let usual = match &backend {
            Backend::Native if self.choice.backend != Backend::LocalLlm => {
                self.choice.specs.first().map(|spec| spec.name.to_string())
            }
            Backend::Native => self.models.model.as_ref().map(ToString::to_string),
            _ if backend == self.choice.backend && self.choice.cli_model.is_some() => self.choice.cli_model.clone(),
            Backend::LocalLlm => self.models.local.model.clone(),
            Backend::Cli(_) => None,
        };
        Ok((backend, picks.model.clone().or(usual)))
    }

    /// The error says what is missing for these picks to work.
    pub fn agent(&self, picks: &Picks, person: &Person) -> Result<Agent, Halt> {
        let (backend, model) = self.resolve(picks).map_err(Halt::Failed)?;
        let mut agent = self.main.clone();
        match (&backend, model) {
            (Backend::Cli(name), model) if self.programs.admits(person) => {
                self.check_folder(name, picks).map_err(Halt::Failed)?;
                agent.cli = self.clis.engine(name, model);
                if let Some(cli) = agent.cli.clone().filter(|_| self.choice.specs.is_empty()) {
                    agent.model = cli;
                }
            }
            (Backend::Cli(name), _) if self.choice.specs.is_empty() => {
                return Err(Halt::Limit(notice!(
                    "{name} is only for admins and those in CLI_USER_IDS. The operator can list you there, or set LLM_MODEL for everyone else.",
                    "{name} を使えるのは、管理者と CLI_USER_IDS にある人だけです。運用者に追加してもらうか、他の人向けに LLM_MODEL を設定してもらってください。",
                )));
            }
            (Backend::Cli(_), _) => {}
            (_, None) => {
                return Err(Halt::Failed(notice!(
                    "{backend} has no model. Name one, as in `/backend {backend} MODEL`.",
                    "{backend} のモデルが未設定です。`/backend {backend} モデル名` のように指定してください。",
                )));
            }
            (Backend::LocalLlm, Some(id)) => {
                // The one that the settings name has its fallbacks with it.
                if backend != self.choice.backend || picks.model.is_some() {
                    agent.model = self.connect(&backend, vec![self.models.local.spec(&id)]);
                }
                agent.prompt.extra =
                    self.instructions(picks, person).map_err(|why| Halt::Failed(Notice::plain(why)))?;
            }
            (Backend::Native, Some(name)) => {
                let name = ModelName::parse(&name).map_err(|why| Halt::Failed(Notice::plain(format!("{why}."))))?;
                if self.choice.backend == Backend::LocalLlm
                    || self.choice.specs.first().is_none_or(|main| main.name != name)
                {
                    agent.model = self.connect(&backend, self.models.picked_specs(&name).map_err(Halt::Failed)?);
                }
            }
        }
        Ok(agent)
    }

    /// A CLI reads its folder without asking.
    fn check_folder(&self, name: &str, picks: &Picks) -> Result<(), Notice> {
        let folder = self.workspace.at(picks.project.as_deref()).map_err(Notice::plain)?;
        match folder.contains_home() {
            true => Err(notice!(
                "The workspace contains banto's home, which cannot be hidden from {name}. Set WORKSPACE_PATH or DATA_DIR to another folder.",
                "ワークスペースに banto のホームが含まれており、{name} から隠せません。WORKSPACE_PATH か DATA_DIR を別のフォルダーにしてください。",
            )),
            false => Ok(()),
        }
    }

    /// `MEMORY.md` has no audience, so it is for admins and their jobs.
    fn instructions(&self, picks: &Picks, person: &Person) -> Result<Vec<String>, String> {
        let (folder, mut texts) = (self.workspace.at(picks.project.as_deref())?, Vec::new());
        for name in ["AGENTS.md"].into_iter().chain(person.is_trusted().then_some("MEMORY.md")) {
            let Some(text) = folder.instructions(name)? else { continue };
            if tokens(&text) > MAX_INSTRUCTION_TOKENS {
                return Err(format!("{name} is over the limit of {MAX_INSTRUCTION_TOKENS} tokens. Shorten it."));
            }
            texts.push(format!("# {name}\n{text}"));
        }
        Ok(texts)
    }

    fn connect(&self, backend: &Backend, specs: Vec<ModelSpec>) -> Arc<dyn Model> {
        let key = specs.iter().fold(backend.to_string(), |key, spec| format!("{key} {}", spec.name));
        lock(&self.connected).entry(key).or_insert_with(|| Arc::new(Models::new(specs, &self.choice.client))).clone()
    }
}

#[async_trait]
impl AgentFor for Switchboard {
    async fn agent_for(&self, run: &Run, host: &dyn Host) -> Result<Agent, Halt> {
        let has_flag = run.input.insists_on.iter().any(|flag| flag.starts_with("--model "));
        let picks =
            if has_flag { &Picks { project: run.picks.project.clone(), ..Picks::default() } } else { &run.picks };
        let is_picked = has_flag || picks.backend.is_some() || picks.model.is_some();
        let Personal { model, prompt, warning } = match self.accounts.personal(run, !is_picked).await {
            Ok(personal) => personal,
            Err(Denied::Unavailable(why)) => return Err(Halt::Outage(why)),
            Err(Denied::Storage(error)) => return Err(error.into()),
            Err(denied) => return Err(Halt::Failed(denied.notice())),
        };
        if let Some(warning) = warning {
            host.notify("personal-settings", warning).await?;
        }
        let mut agent = match model {
            Some(model) => Agent { model, ..self.main.clone() },
            None => self.agent(picks, &run.person)?,
        };
        agent.prompt.personal = prompt;
        Ok(agent)
    }
}

#[async_trait]
impl Engine for Switchboard {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        self.agent_for(run, host).await?.run(run, host).await
    }

    fn abandon(&self, run: &Run) {
        self.clis.abandon(run);
    }
}
