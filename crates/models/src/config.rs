//! The settings of models.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use banto_core::Secret;
use banto_core::settings::{Count, Key, Seconds, Settings, Value, key};
use banto_net::BaseUrl;

use crate::{BuiltIn, LocalLlm, ModelName, Provider};

/// As a key, this sends none, and keeps the provider's own from being sent in its place.
pub const NO_KEY: &str = "none";

#[derive(Clone, Debug)]
pub struct ModelsConfig {
    /// With none, [`crate::detect`] looks for one.
    pub model: Option<ModelName>,
    /// `llm.provider`, which narrows that search.
    pub(crate) provider: Option<Provider>,
    /// The `LLM_` settings, which belong to the main model.
    pub(crate) main: Access,
    pub(crate) providers: [Access; 5],
    pub(crate) fallbacks: Vec<(ModelName, Access)>,
    pub(crate) tuning: Tuning,
    pub(crate) evaluator: (Option<ModelName>, Access),
    pub(crate) heartbeat: (Option<ModelName>, Access),
    pub(crate) embedding: (Option<ModelName>, Access),
    pub local: LocalLlm,
    pub built_in: Arc<BuiltIn>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Access {
    pub base_url: Option<BaseUrl>,
    pub api_key: Option<Secret>,
    pub context_length: Option<u64>,
}

/// Whatever is `None` is left out of requests, so the server's default applies.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tuning {
    pub thinking: Option<bool>,
    pub max_tokens: Option<u64>,
    pub temperature: Option<f64>,
    pub first_byte_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
}

impl ModelsConfig {
    /// `AGENT_MODEL` names the model of whichever engine is set, which is one of these only if it `is_native`.
    pub fn read(settings: &mut Settings, is_native: bool) -> Self {
        let model =
            settings.optional(key("llm.model", if is_native { &["LLM_MODEL", "AGENT_MODEL"] } else { &["LLM_MODEL"] }));
        let main = Access {
            base_url: settings.optional(key("llm.base_url", &["LLM_BASE_URL"])),
            api_key: settings.optional(key("llm.api_key", &["LLM_API_KEY"])),
            context_length: count(settings, key("llm.context_length", &["LLM_CONTEXT_LENGTH"])),
        };
        let seconds = |Seconds(duration)| duration;
        let tuning = Tuning {
            thinking: settings.optional(key("llm.enable_thinking", &["LLM_ENABLE_THINKING"])),
            max_tokens: count(settings, key("llm.max_tokens", &["LLM_MAX_TOKENS"])),
            temperature: settings.optional(key("llm.temperature", &["LLM_TEMPERATURE"])),
            first_byte_timeout: settings
                .optional(key("llm.first_byte_timeout", &["LLM_FIRST_BYTE_TIMEOUT"]))
                .map(seconds),
            idle_timeout: settings.optional(key("llm.idle_timeout", &["LLM_IDLE_TIMEOUT"])).map(seconds),
        };
        let fallbacks = read_fallbacks(settings);
        let provider = settings.optional(key("llm.provider", &["LLM_PROVIDER"]));

        let mut provider_model = None;
        let providers = Provider::ALL.map(|each| {
            let (access, model) = read_provider(settings, each, provider);
            provider_model = provider_model.take().or(model);
            access
        });
        let evaluator = read_helper(settings, "memory.evaluator", "POST_RESPONSE_LLM");
        let heartbeat = read_helper(settings, "heartbeat", "HEARTBEAT_LLM");
        let embedding = read_helper(settings, "memory.embedding", "EMBEDDING");
        if embedding.0.as_ref().is_some_and(|name| name.provider == Provider::Anthropic) {
            let key = key("memory.embedding.model", &["EMBEDDING_MODEL"]);
            settings
                .reject(&key, "Anthropic has no embeddings; name another provider's, such as ollama/embeddinggemma");
        }
        Self {
            model: model.or(provider_model),
            provider,
            main,
            providers,
            fallbacks,
            tuning,
            evaluator,
            heartbeat,
            embedding,
            local: LocalLlm::read(settings, tuning),
            built_in: Arc::new(BuiltIn::read(settings)),
        }
    }

    /// Whether nothing says where a model is to come from.
    pub fn is_unset(&self) -> bool {
        self.model.is_none() && self.provider.is_none() && self.main.base_url.is_none()
    }
}

fn read_helper(settings: &mut Settings, section: &str, prefix: &str) -> (Option<ModelName>, Access) {
    let own = |name: &str| key(&format!("{section}.{name}"), &[&format!("{prefix}_{}", name.to_uppercase())]);
    let (base_url, api_key) = (settings.optional(own("base_url")), settings.optional(own("api_key")));
    (settings.optional(own("model")), Access { base_url, api_key, context_length: None })
}

fn count(settings: &mut Settings, key: Key) -> Option<u64> {
    settings.optional(key).map(|Count(count)| count)
}

/// Also returns the section's model, if it is the one to use.
fn read_provider(settings: &mut Settings, provider: Provider, chosen: Option<Provider>) -> (Access, Option<ModelName>) {
    let facts = provider.facts();
    let key_of = |name: &str, variables| key(&format!("llm.{}.{name}", facts.section), variables);
    let url_key = key_of(facts.url_key, facts.url_variables);
    let mut access = Access {
        base_url: match provider {
            Provider::LmStudio => settings.optional(url_key).map(|LmStudioUrl(url)| url),
            _ => settings.optional(url_key),
        },
        api_key: settings.optional(key_of("api_key", facts.key_variables)),
        context_length: count(settings, key_of("context_length", &[])),
    };
    if provider == Provider::Ollama {
        let host = settings.optional::<String>(key("", &["OLLAMA_HOST"]));
        access.base_url = access.base_url.or(host.and_then(|host| ollama_host(&host)));
    }

    let model_key = key_of("model", facts.model_variables);
    let model = settings.optional::<String>(model_key.clone()).and_then(|id| match (provider, chosen) {
        (Provider::OpenAi, Some(Provider::OpenAi)) => Some(ModelName::openai_chat(&id)),
        // Without a provider, OPENAI_MODEL is an older name of LLM_MODEL.
        (Provider::OpenAi, None) => ModelName::parse(&id).map_err(|why| settings.reject(&model_key, &why)).ok(),
        _ => chosen.is_none_or(|chosen| chosen == provider).then(|| ModelName::new(provider, &id)),
    });
    (access, model)
}

/// LM Studio serves only plain HTTP, so a bare `host:port` can mean nothing else, wherever the host is.
struct LmStudioUrl(BaseUrl);

impl Value for LmStudioUrl {
    fn parse(text: &str) -> Result<Self, String> {
        let port = text.split('/').next().and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
        match port {
            Some(port) if port != 443 => BaseUrl::parse(&format!("http://{text}")).map(Self),
            _ => BaseUrl::parse(text).map(Self),
        }
    }
}

impl fmt::Display for LmStudioUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Ollama's own variable may leave out the host or the port.
fn ollama_host(text: &str) -> Option<BaseUrl> {
    let url = match text {
        _ if text.contains("://") => text.into(),
        _ if text.starts_with(':') => format!("http://127.0.0.1{text}"),
        _ if text.contains(':') && !text.ends_with(']') => format!("http://{text}"),
        _ => format!("http://{text}:11434"),
    };
    BaseUrl::parse(&url).ok()
}

/// Either a comma-separated list of names, or a list in `config.yaml` of names and of sections.
fn read_fallbacks(settings: &mut Settings) -> Vec<(ModelName, Access)> {
    let by_name = |name| (name, Access::default());
    let read_item = |settings: &mut Settings, item: Key| {
        if settings.is_set(&item) {
            return settings.optional(item).map(by_name);
        }
        let name = settings.optional(item.child("model"));
        let access = Access {
            base_url: settings.optional(item.child("base_url")),
            api_key: settings.optional(item.child("api_key")),
            context_length: count(settings, item.child("context_length")),
        };
        if !settings.is_set(&item.child("model")) {
            settings.reject(&item, "give this fallback a `model`");
        }
        Some((name?, access))
    };
    settings.list_with(key("llm.fallback_models", &["LLM_FALLBACK_MODELS"]), read_item, by_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_port_shows_that_a_public_lm_studio_is_plain_http() {
        let read = |text| LmStudioUrl::parse(text).ok().map(|url| url.to_string());
        assert_eq!(read("studio.example.test:1234").unwrap(), "http://studio.example.test:1234");
        assert_eq!(read("studio.example.test:1234/v1").unwrap(), "http://studio.example.test:1234/v1");
        assert_eq!(read("https://studio.example.test:8443").unwrap(), "https://studio.example.test:8443");
        assert_eq!((read("studio.example.test"), read("studio.example.test:443")), (None, None));
    }
}
