//! Gets built-in models onto this machine. Nothing is downloaded without a yes.

mod defaults;

use std::io::{self, IsTerminal};

use banto_core::settings::Value;
use banto_core::{Notice, notice};
use banto_hub::{Hub, HubError, Plan, Repo, Source, size};
use banto_models::ModelName;
use banto_net::Client;

pub use defaults::EMBEDDINGS;
use defaults::{CHOICES, Choice};

use crate::config::Config;
use crate::fault::Fault;
use crate::terminal::{self, Bar};

pub const IS_BUILT: bool = cfg!(feature = "local");

pub struct Downloads<'a> {
    config: &'a Config,
    hub: &'a Hub,
    client: Client,
    /// With `None`, the person at the terminal is asked.
    is_allowed: Option<bool>,
}

impl<'a> Downloads<'a> {
    pub fn new(config: &'a Config, client: &Client) -> Self {
        let (hub, can_ask) = (&config.models.built_in.hub, io::stdin().is_terminal() && io::stdout().is_terminal());
        Self { config, hub, client: client.clone(), is_allowed: hub.allows_download.or((!can_ask).then_some(false)) }
    }

    /// For a command that is itself the yes.
    pub fn allowed(config: &'a Config) -> Result<Self, Fault> {
        let client = config.client()?;
        Ok(Self { is_allowed: Some(true), ..Self::new(config, &client) })
    }

    /// The best of the default models that is here already, and what to say of it.
    pub fn found(&self) -> Option<(ModelName, Notice)> {
        let is_here = |name: &ModelName| name.source().is_some_and(|source| self.hub.find(&source).is_ok());
        // Memory may be short only because another banto has that very model loaded.
        let mut here = Vec::from_iter(choices().filter(|(_, name)| is_here(name)));
        let smallest = here.pop()?;
        let (_, name) = here.into_iter().find(|(choice, _)| choice.fits()).unwrap_or(smallest);
        let using = notice!(
            "Using the built-in {name}, which is small and gets things wrong. `banto init` or LLM_MODEL picks a better one.",
            "内蔵の {name} を使います。小さなモデルなので間違えることがあります。`banto init` か LLM_MODEL で変更できます。",
        );
        Some((name, using))
    }

    /// Downloads the best default model that fits and can be had. `None` without a yes.
    pub async fn offer(&self) -> Result<Option<ModelName>, Fault> {
        let mut choices = choices().filter(|_| self.is_allowed != Some(false)).peekable();
        while let Some((choice, name)) = choices.next() {
            let Some(Source::Repo(repo)) = name.source() else { continue };
            if !choice.fits() {
                self.note(&notice!(
                    "{name} does not fit in the memory that is free.",
                    "{name} は空きメモリーに収まりません。"
                ));
                continue;
            }
            let downloaded = match self.hub.plan(&self.client, &repo).await {
                Ok(plan) => {
                    self.note(
                        &notice!("banto can run {name} by itself.", "banto だけで {name} を動かせます。")
                            .then(&choice.limits()),
                    );
                    if !self.agrees(&plan)? {
                        return Ok(None);
                    }
                    self.download(&plan).await
                }
                Err(error) => Err(error),
            };
            let Err(error) = downloaded else { return Ok(Some(name)) };
            match error {
                _ if !error.is_about_this_model() || choices.peek().is_none() => return Err(self.fault(&error, &repo)),
                HubError::NoRoom { .. } => self.note(&error.notice(choice.name)),
                _ => self.note(&notice!("{name} is not to be had here.", "{name} はここでは入手できません。")),
            }
        }
        Ok(None)
    }

    /// How a script takes the offer.
    pub fn hint(&self) -> Option<Notice> {
        let (Choice { megabytes, .. }, name) = choices().find(|(choice, _)| choice.fits())?;
        let size = size(megabytes * 1_000_000);
        Some(notice!(
            "With --yes or BANTO_ALLOW_DOWNLOAD=1, banto downloads {name} ({size}) and runs it by itself.",
            "--yes か BANTO_ALLOW_DOWNLOAD=1 を付けると、{name} ({size}) をダウンロードして banto だけで動かします。",
        ))
    }

    /// Sees to it that a model from the settings is here, if it is a built-in one.
    pub async fn provide(&self, name: &ModelName) -> Result<(), Fault> {
        let Some(source) = name.source() else { return Ok(()) };
        match (self.hub.find(&source), source) {
            _ if !IS_BUILT => Err(self.unrunnable(name, "this one was built without the feature `local`")),
            (Ok(_), _) => Ok(()),
            (Err(_), Source::Repo(repo)) if self.is_allowed != Some(false) => self.fetch(&repo).await,
            (Err(error), _) => Err(Fault::Usage(self.config.say(&error.notice(&name.to_string())))),
        }
    }

    /// Also mends a model that is here, and brings it up to date.
    pub async fn fetch(&self, repo: &Repo) -> Result<(), Fault> {
        let plan = self.hub.plan(&self.client, repo).await.map_err(|error| self.fault(&error, repo))?;
        #[cfg(feature = "local")]
        if let Some(why) = plan.architecture.as_deref().and_then(banto_local::why_not) {
            return Err(self.unrunnable(repo, &why));
        }
        match self.agrees(&plan)? {
            true => self.download(&plan).await.map_err(|error| self.fault(&error, repo)),
            false => Err(Fault::Usage(self.config.say(&HubError::NotDownloaded.notice(&repo.to_string())))),
        }
    }

    fn agrees(&self, plan: &Plan) -> Result<bool, Fault> {
        let (name, size) = (&plan.repo, size(plan.bytes()));
        let question = notice!("Download {name} ({size})?", "{name} ({size}) をダウンロードしますか?");
        self.is_allowed.map_or_else(|| terminal::confirm(self.config, &question, true), Ok)
    }

    async fn download(&self, plan: &Plan) -> Result<(), HubError> {
        let (name, size, mut bar) = (&plan.repo, size(plan.bytes()), Bar::default());
        self.note(&notice!("Downloading {name} ({size}).", "{name} ({size}) をダウンロードします。"));
        self.hub.download(&self.client, plan, &mut |done, total| bar.show(done, total)).await
    }

    fn note(&self, notice: &Notice) {
        terminal::note(&self.config.say(notice));
    }

    fn fault(&self, error: &HubError, repo: &Repo) -> Fault {
        Fault::Failed(self.config.say(&error.notice(&repo.to_string())))
    }

    fn unrunnable(&self, name: &impl ToString, why: &str) -> Fault {
        Fault::Usage(self.config.say(&banto_models::unrunnable(&name.to_string(), why)))
    }
}

pub async fn provide_embeddings(config: &Config) -> Result<(), Fault> {
    let Some(spec) = config.models.embedding_spec() else { return Ok(()) };
    Downloads::new(config, &config.client()?).provide(&spec.name).await
}

fn choices() -> impl Iterator<Item = (&'static Choice, ModelName)> {
    CHOICES.iter().filter(|_| IS_BUILT).filter_map(|choice| Some((choice, ModelName::parse(choice.name).ok()?)))
}
