//! The near end of the `local/` wire. A model runs in a child process, which speaks Ollama's API over its pipes.

mod process;

use std::path::PathBuf;
use std::time::Duration;

use banto_core::settings::{Count, Seconds, Settings, key};
use banto_core::{Notice, Purpose, notice};
use banto_hub::{Hub, HubError, Source};
use banto_net::Client;
use serde_json::{Value, json};

pub(crate) use process::Answer;
use process::Cores;

use crate::ModelName;
use crate::failure::{Failure, Kind};

/// With this and a path, the binary runs that model.
pub const RUN_ARGUMENT: &str = "--run-model";

#[derive(Debug)]
pub struct BuiltIn {
    pub hub: Hub,
    program: PathBuf,
    threads: Option<u64>,
    idle_timeout: Duration,
}

/// What a chat model's files say of it.
#[derive(Clone, Copy)]
pub(crate) struct Abilities {
    pub calls_tools: bool,
    pub window: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Trouble {
    Files(HubError),
    Unsupported,
    Damaged,
    Ended,
}

impl BuiltIn {
    pub(crate) fn read(settings: &mut Settings) -> Self {
        let usual = Seconds(Duration::from_secs(300));
        Self {
            hub: Hub::read(settings),
            // Later, the system would name the file that an upgrade has replaced.
            program: std::env::current_exe().unwrap_or_else(|_| "banto".into()),
            threads: settings.optional(key("llm.built_in.threads", &["BUILT_IN_THREADS"])).map(|Count(count)| count),
            idle_timeout: settings.get(key("llm.built_in.idle_timeout", &["BUILT_IN_IDLE_TIMEOUT"]), usual).0,
        }
    }

    pub(crate) async fn chat(&self, name: &ModelName, request: Vec<u8>) -> Result<Answer, Failure> {
        Answer::to(request, self, self.find(name)?, Cores::Alone).await
    }

    /// This loads no weights.
    pub(crate) async fn abilities(&self, name: &ModelName) -> Result<Abilities, Failure> {
        let said = self.ask(name, json!({"describe": true}), Cores::Shared).await?;
        Ok(Abilities { calls_tools: said["tools"] == true, window: said["window"].as_u64() })
    }

    /// One text at a time, so that a query or a reply waits for one passage at most.
    pub(crate) async fn embed(&self, name: &ModelName, text: &str, purpose: Purpose) -> Result<Vec<f32>, Failure> {
        let is_query = purpose == Purpose::Query;
        let cores = if is_query { Cores::Shared } else { Cores::Alone };
        let mut said = self.ask(name, json!({"embed": text, "is_query": is_query}), cores).await?;
        serde_json::from_value(said["vector"].take()).map_err(|error| Trouble::Damaged.because(error))
    }

    /// Does nothing unless the model is missing and nobody needs to be asked.
    pub(crate) async fn download_if_allowed(&self, name: &ModelName, client: &Client) -> Result<(), Failure> {
        let (hub, is_allowed) = (&self.hub, self.hub.allows_download == Some(true));
        let missing = name.source().filter(|source| is_allowed && hub.find(source).is_err());
        let Some(Source::Repo(repo)) = missing else { return Ok(()) };
        let plan = hub.plan(client, &repo).await?;
        tracing::info!("downloading {name}, {}", banto_hub::size(plan.bytes()));
        Ok(hub.download(client, &plan, &mut |_, _| {}).await?)
    }

    async fn ask(&self, name: &ModelName, request: Value, cores: Cores) -> Result<Value, Failure> {
        let mut answer = Answer::to(request.to_string().into(), self, self.find(name)?, cores).await?;
        let said: Value = serde_json::from_str(&answer.next().await?.unwrap_or_default()).unwrap_or_default();
        answer.next().await?;
        said.get("error").map_or(Ok(()), |error| Err(Failure::from_event(error))).map(|()| said)
    }

    fn find(&self, name: &ModelName) -> Result<PathBuf, HubError> {
        self.hub.find(&name.source().ok_or(HubError::NotDownloaded)?)
    }
}

impl Trouble {
    fn because(self, why: impl ToString) -> Failure {
        Failure::new(Kind::BuiltIn(self), why.to_string())
    }

    pub fn notice(&self, name: &ModelName, detail: &str) -> Notice {
        match self {
            Self::Files(error) => error.notice(&name.to_string()),
            Self::Unsupported => unrunnable(&name.to_string(), detail),
            Self::Damaged if matches!(name.source(), Some(Source::Repo(_))) => notice!(
                "{name} is damaged: {detail}. `banto download {name}` checks its files and fetches the bad ones again.",
                "{name} が壊れています: {detail}。`banto download {name}` でファイルを検査し、壊れたものを取得し直せます。",
            ),
            Self::Damaged => notice!(
                "{name} is damaged: {detail}. Copy or download its files again.",
                "{name} が壊れています: {detail}。ファイルをコピーまたはダウンロードし直してください。",
            ),
            Self::Ended => notice!(
                "The process that runs {name} ended ({detail}), most likely for lack of memory. Lower LLM_CONTEXT_LENGTH, or choose a smaller model.",
                "{name} を実行するプロセスが終了しました ({detail})。メモリー不足の可能性があります。LLM_CONTEXT_LENGTH を減らすか、小さいモデルを選んでください。",
            ),
        }
    }
}

pub fn unrunnable(name: &str, why: &str) -> Notice {
    notice!(
        "{name} cannot be run inside banto: {why}. Choose another model, or serve this one with Ollama or LM Studio.",
        "{name} は banto の内部では実行できません: {why}。別のモデルを選ぶか、Ollama や LM Studio で動かしてください。",
    )
}

impl From<HubError> for Failure {
    fn from(error: HubError) -> Self {
        Trouble::Files(error).because("")
    }
}
