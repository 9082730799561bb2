//! The engine and the models that a process uses, where a conversation has not picked others.

use std::fmt;

use banto_core::{Notice, notice};
use banto_models::{ModelName, ModelSpec};
use banto_net::Client;

use crate::built_in::Downloads;
use crate::config::{Backend, Config};
use crate::fault::Fault;
use crate::terminal;

#[derive(Clone)]
pub struct ModelChoice {
    pub client: Client,
    pub backend: Backend,
    pub cli_model: Option<String>,
    /// The main model, then the fallbacks. Beside a CLI there may be none.
    pub specs: Vec<ModelSpec>,
}

impl ModelChoice {
    /// For work that calls no model.
    pub fn none(config: &Config) -> Result<Self, Fault> {
        let client = config.client()?;
        Ok(Self { client, backend: Backend::Native, cli_model: None, specs: Vec::new() })
    }

    /// Says what was picked, if nothing is set. `None` if there is nothing to be found.
    pub async fn find(config: &Config) -> Result<Option<Self>, Fault> {
        let (backend, specs) =
            (config.backend.chosen.clone().unwrap_or(Backend::Native), Self::configured_specs(config)?);
        let choice = Self { backend, specs, cli_model: config.backend.model.clone(), ..Self::none(config)? };
        if choice.cli().is_some() || !choice.specs.is_empty() {
            return Ok(Some(choice));
        }
        if let Some(found) = banto_models::detect(&config.models, &choice.client).await {
            terminal::note(&config.say(&found.notice));
            return choice.on(config, &found.model).map(Some);
        }
        let is_open = config.backend.chosen.is_none() && config.models.is_unset();
        if let Some(name) = is_open.then(|| config.clis.installed(&config.workspace)).flatten().map(|cli| &cli.name) {
            terminal::note(&config.say(&notice!(
                "Using {name}, because it is installed. AGENT_BACKEND or LLM_MODEL picks another.",
                "インストールされている {name} を使います。AGENT_BACKEND か LLM_MODEL で変更できます。",
            )));
            return Ok(Some(Self { backend: Backend::Cli(name.clone()), ..choice }));
        }
        let found = config.models.is_unset().then(|| Downloads::new(config, &choice.client).found()).flatten();
        let Some((name, notice)) = found else { return Ok(None) };
        terminal::note(&config.say(&notice));
        choice.on(config, &name).map(Some)
    }

    /// The same, but it offers to download what is built in and not here yet.
    pub async fn obtain(config: &Config) -> Result<Option<Self>, Fault> {
        let Some(choice) = Self::find(config).await? else {
            let none = Self::none(config)?;
            let offered =
                if config.models.is_unset() { Downloads::new(config, &none.client).offer().await? } else { None };
            return offered.map(|name| none.on(config, &name)).transpose();
        };
        let downloads = Downloads::new(config, &choice.client);
        for (index, spec) in choice.every_spec(config).iter().enumerate() {
            match downloads.provide(&spec.name).await {
                Err(fault) if index > 0 || choice.cli().is_some() => {
                    terminal::warn(&format!("warning: {}", fault.into_text()))
                }
                provided => provided?,
            }
        }
        Ok(Some(choice))
    }

    pub async fn require(config: &Config) -> Result<Self, Fault> {
        if let Some(choice) = Self::obtain(config).await? {
            return Ok(choice);
        }
        let none = notice!(
            "no model is set, and there is no API key, Ollama, LM Studio or AI CLI to use. Run `banto init`, or set LLM_MODEL.",
            "モデルが未設定で、API キーも Ollama も LM Studio も AI CLI も見つかりません。`banto init` を実行するか、LLM_MODEL を設定してください。",
        );
        let hint = Downloads::new(config, &Self::none(config)?.client).hint().filter(|_| config.models.is_unset());
        Err(Fault::Usage(config.say(&hint.iter().fold(none, Notice::then))))
    }

    fn on(self, config: &Config, model: &ModelName) -> Result<Self, Fault> {
        Ok(Self { specs: config.models.specs(model).map_err(|why| Fault::Usage(config.say(&why)))?, ..self })
    }

    /// Those that the settings name. Beside a CLI none is looked for, since a key that happens to be set would be billed.
    pub fn configured_specs(config: &Config) -> Result<Vec<ModelSpec>, Fault> {
        let (models, lacks_model) = (&config.models, || {
            notice!(
                "AGENT_BACKEND=local-llm needs LOCAL_LLM_MODEL, such as qwen3.5:9b.",
                "AGENT_BACKEND=local-llm には LOCAL_LLM_MODEL（例: qwen3.5:9b）が必要です。",
            )
        });
        let specs = match &config.backend.chosen {
            Some(Backend::LocalLlm) => {
                let id = config.backend.model.as_ref().or(models.local.model.as_ref());
                id.ok_or_else(lacks_model).and_then(|id| models.local_specs(id))
            }
            _ => models.model.as_ref().map_or(Ok(Vec::new()), |model| models.specs(model)),
        };
        specs.map_err(|why| Fault::Usage(config.say(&why)))
    }

    pub fn cli(&self) -> Option<&str> {
        if let Backend::Cli(name) = &self.backend { Some(name) } else { None }
    }

    /// The models, and the evaluator's and the heartbeat's if those are others.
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
}

/// The CLI, or else the main model.
impl fmt::Display for ModelChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.cli(), &self.cli_model) {
            (Some(cli), Some(model)) => write!(f, "{cli} {model}"),
            (Some(cli), None) => f.write_str(cli),
            (None, _) => self.specs.iter().take(1).try_for_each(|spec| spec.name.fmt(f)),
        }
    }
}
