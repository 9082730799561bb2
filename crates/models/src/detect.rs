//! Finds a model when none is set: first by an API key, then on a local server.

use std::time::Duration;

use banto_core::json::{items, text};
use banto_core::{Notice, notice};
use banto_net::{BaseUrl, Client};
use serde_json::Value;

use crate::config::Access;
use crate::wire::{self, Wire};
use crate::{ModelName, ModelSpec, ModelsConfig, NO_KEY, Provider};

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Detected {
    pub model: ModelName,
    /// Says which model was picked, and why.
    pub notice: Notice,
}

pub async fn detect(config: &ModelsConfig, client: &Client) -> Option<Detected> {
    let candidates = || Provider::ALL.into_iter().filter(|each| config.provider.is_none_or(|chosen| chosen == *each));
    for provider in candidates() {
        if let Some((model, variable)) = provider.default_model().zip(key_variable(config, provider)) {
            let notice = notice!(
                "Using {model}, because {variable} is set. LLM_MODEL picks another.",
                "{variable} が設定されているため {model} を使います。LLM_MODEL で変更できます。",
            );
            return Some(Detected { model, notice });
        }
    }
    for provider in candidates() {
        let has_address = config.main.base_url.is_some() || config.access(provider).base_url.is_some();
        let mut model = match provider {
            Provider::OpenAi if has_address => ModelName::openai_chat(""),
            Provider::Ollama | Provider::LmStudio => ModelName::new(provider, ""),
            _ => continue,
        };
        let spec = config.main_spec(&model);
        let Some(id) = first_listed(&spec, client).await else { continue };
        model.id = id;
        let server = spec.base_url;
        let notice = notice!(
            "Using {model}, found at {server}. LLM_MODEL picks another.",
            "{server} で見つかった {model} を使います。LLM_MODEL で変更できます。",
        );
        return Some(Detected { model, notice });
    }
    None
}

/// For an OpenAI-compatible server that needs no key: its address, with `/v1` if that was left out, and its first model.
pub async fn look_at(url: &BaseUrl, config: &ModelsConfig, client: &Client) -> Option<(BaseUrl, String)> {
    for url in [url.clone(), BaseUrl::built_in(&format!("{url}/v1"))] {
        let access = Access { base_url: Some(url.clone()), ..Access::default() };
        if let Some(id) = first_listed(&config.spec(&ModelName::openai_chat(""), access), client).await {
            return Some((url, id));
        }
    }
    None
}

async fn first_listed(spec: &ModelSpec, client: &Client) -> Option<String> {
    let response = wire::authorise(client.get(wire::models_url(spec)), spec).timeout(PATIENCE).send().await.ok()?;
    first_chat_model(spec.name.wire, &response.json().await.ok()?)
}

/// The variable that holds a key for this provider. A bare `LLM_API_KEY` shows by its form whose it is.
fn key_variable(config: &ModelsConfig, provider: Provider) -> Option<&'static str> {
    if let Some(key) = &config.main.api_key {
        let issuer = config.provider.or(config.key_issuer()).unwrap_or(Provider::OpenAi);
        return (issuer == provider && key.expose() != NO_KEY).then_some("LLM_API_KEY");
    }
    // `OPENAI_API_KEY` is an older name of `LLM_API_KEY`. Other vendors' keys were not set for `LLM_BASE_URL`.
    let goes_with_address = config.main.base_url.is_none() || provider == Provider::OpenAi;
    (goes_with_address && config.access(provider).api_key.is_some()).then(|| provider.key_variable())
}

fn first_chat_model(wire: Wire, list: &Value) -> Option<String> {
    let (field, name) = if wire == Wire::Ollama { ("models", "name") } else { ("data", "id") };
    let can_chat = |model: &&Value| {
        let described = format!("{} {}", text(&model[name]), text(&model["details"]["family"])).to_lowercase();
        !text(&model[name]).is_empty() && !["embed", "bert", "rerank"].iter().any(|word| described.contains(word))
    };
    items(&list[field]).iter().find(can_chat).map(|model| text(&model[name]).into())
}
