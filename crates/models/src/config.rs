//! Which models to use, where they are, and how to call them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use banto_core::settings::{Count, Key, Seconds, Settings, Value, key};
use banto_core::{Notice, Redactor, Secret, notice};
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
    providers: [Access; 5],
    pub(crate) fallbacks: Vec<(ModelName, Access)>,
    tuning: Tuning,
    evaluator: (Option<ModelName>, Access),
    heartbeat: (Option<ModelName>, Access),
    embedding: (Option<ModelName>, Access),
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

/// One model, with everything needed to call it.
#[derive(Clone, Debug)]
pub struct ModelSpec {
    pub name: ModelName,
    pub base_url: BaseUrl,
    pub(crate) api_key: Option<Secret>,
    pub(crate) context_length: Option<u64>,
    pub(crate) tuning: Tuning,
    /// A user chose it, so the operator's settings are not what would mend it.
    pub(crate) is_personal: bool,
    /// It is at a user's own address, so what it says that a call used is not to be believed.
    pub is_elsewhere: bool,
    /// With this, it has no address and no key.
    pub(crate) built_in: Option<Arc<BuiltIn>>,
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

    /// The models that keep memory. Whatever is not set for them is as in `main_specs`.
    pub fn evaluator_specs(&self, main_specs: &[ModelSpec]) -> Vec<ModelSpec> {
        self.helper_specs(&self.evaluator, main_specs)
    }

    /// The same, for the heartbeat.
    pub fn heartbeat_specs(&self, main_specs: &[ModelSpec]) -> Vec<ModelSpec> {
        self.helper_specs(&self.heartbeat, main_specs)
    }

    fn helper_specs(&self, helper: &(Option<ModelName>, Access), main_specs: &[ModelSpec]) -> Vec<ModelSpec> {
        let ((name, own), main) = (helper, main_specs.first());
        let is_set = name.is_some() || own.base_url.is_some() || own.api_key.is_some();
        match name.as_ref().or(main.map(|main| &main.name)).filter(|_| is_set) {
            Some(name) => vec![self.helper_spec(name, own, main)],
            None => main_specs.to_vec(),
        }
    }

    /// A model that one conversation has picked. It has no fallbacks.
    pub fn picked_specs(&self, name: &ModelName) -> Result<Vec<ModelSpec>, Notice> {
        let main = self.main_spec(self.model.as_ref().unwrap_or(name));
        with_keys(vec![self.helper_spec(name, &Access::default(), Some(&main))])
    }

    pub fn embedding_spec(&self) -> Option<ModelSpec> {
        let (name, own) = &self.embedding;
        // Another server never gets the keys of the others.
        let (is_elsewhere, main) = (own.base_url.is_some(), self.model.as_ref().map(|main| self.main_spec(main)));
        name.as_ref().map(|name| {
            if is_elsewhere { self.spec(name, own.clone()) } else { self.helper_spec(name, own, main.as_ref()) }
        })
    }

    /// The main model's address and key are of use only with the main model's provider.
    pub(crate) fn helper_spec(&self, name: &ModelName, own: &Access, main: Option<&ModelSpec>) -> ModelSpec {
        let main = main.filter(|main| main.name.provider == name.provider).cloned();
        let inherited = main.map(|main| Access {
            base_url: Some(main.base_url),
            api_key: main.api_key,
            context_length: if main.name.id == name.id {
                main.context_length
            } else {
                self.access(name.provider).context_length
            },
        });
        self.spec(name, own.or(inherited.as_ref().unwrap_or(self.access(name.provider))))
    }

    /// The main model, then the fallbacks. The error names the setting that is missing.
    pub fn specs(&self, main: &ModelName) -> Result<Vec<ModelSpec>, Notice> {
        self.with_fallbacks(self.main_spec(main), &self.main)
    }

    /// The same for `local-llm`, whose address and key are its own.
    pub fn local_specs(&self, id: &str) -> Result<Vec<ModelSpec>, Notice> {
        self.with_fallbacks(self.local.spec(id), &Access::default())
    }

    /// A fallback of the same provider and wire as `main` gets what is `shared`.
    fn with_fallbacks(&self, main: ModelSpec, shared: &Access) -> Result<Vec<ModelSpec>, Notice> {
        let kind = (main.name.provider, main.name.wire);
        let mut specs = vec![main];
        for (name, own) in &self.fallbacks {
            let access = if own.base_url.is_some() {
                // Another server never gets the keys of the others.
                own.clone()
            } else if (name.provider, name.wire) == kind {
                own.or(shared).or(self.access(name.provider))
            } else {
                own.or(self.access(name.provider))
            };
            specs.push(self.spec(name, access));
        }
        with_keys(specs)
    }

    pub(crate) fn main_spec(&self, name: &ModelName) -> ModelSpec {
        let own = self.access(name.provider);
        let mut main = self.main.clone();
        // After a change of model, `LLM_API_KEY` may still hold another vendor's key, which this one must not see.
        let is_foreign = self.key_issuer().is_some_and(|issuer| issuer != name.provider);
        if is_foreign && main.base_url.is_none() && (own.base_url.is_none() || own.api_key.is_some()) {
            main.api_key = None;
        }
        self.spec(name, main.or(own))
    }

    /// Whose key `LLM_API_KEY` is, if its form shows that.
    pub(crate) fn key_issuer(&self) -> Option<Provider> {
        let forms = [
            ("sk-ant-", Provider::Anthropic),
            ("sk-lm-", Provider::LmStudio),
            ("sk-", Provider::OpenAi),
            ("AIza", Provider::Gemini),
        ];
        let key = self.main.api_key.as_ref()?.expose();
        forms.into_iter().find(|(start, _)| key.starts_with(start)).map(|(_, issuer)| issuer)
    }

    pub(crate) fn access(&self, provider: Provider) -> &Access {
        const NONE: &Access = &Access { base_url: None, api_key: None, context_length: None };
        self.providers.get(provider as usize).unwrap_or(NONE)
    }

    pub(crate) fn spec(&self, name: &ModelName, access: Access) -> ModelSpec {
        let Access { base_url, api_key, context_length } = access;
        let built_in = (name.provider == Provider::Local).then(|| self.built_in.clone());
        let (base_url, api_key) = if built_in.is_some() { (None, None) } else { (base_url, api_key) };
        let mut base_url = base_url.unwrap_or_else(|| BaseUrl::built_in(name.provider.facts().default_url));
        if name.provider == Provider::LmStudio && !base_url.has_path() {
            base_url = BaseUrl::built_in(&format!("{base_url}/v1"));
        }
        let api_key = api_key.filter(|key| key.expose() != NO_KEY);
        ModelSpec {
            name: name.clone(),
            base_url,
            api_key,
            context_length,
            tuning: self.tuning,
            is_personal: false,
            is_elsewhere: false,
            built_in,
        }
    }
}

impl ModelSpec {
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.name, &self.base_url, &self.api_key) == (&other.name, &other.base_url, &other.api_key)
    }

    /// It is built in, or on this machine or a private network.
    pub fn is_nearby(&self) -> bool {
        self.built_in.is_some() || self.base_url.is_local()
    }

    /// A server may repeat the key in an error, and a user's is not among the secrets that are hidden everywhere.
    pub(crate) fn hide_key(&self, text: &str) -> String {
        Redactor::new(self.api_key.iter().map(|key| key.expose().into())).redact(text)
    }

    pub(crate) fn lacks_key(&self) -> bool {
        let facts = self.name.provider.facts();
        facts.default_model.is_some() && self.base_url.as_str() == facts.default_url && self.api_key.is_none()
    }

    pub fn without_thinking(self) -> Self {
        Self { tuning: Tuning { thinking: Some(false), ..self.tuning }, ..self }
    }
}

impl Access {
    fn or(&self, other: &Self) -> Self {
        Self {
            base_url: self.base_url.clone().or_else(|| other.base_url.clone()),
            api_key: self.api_key.clone().or_else(|| other.api_key.clone()),
            context_length: self.context_length.or(other.context_length),
        }
    }
}

/// The error names the key that a hosted model lacks.
fn with_keys(specs: Vec<ModelSpec>) -> Result<Vec<ModelSpec>, Notice> {
    match specs.iter().find(|spec| spec.lacks_key()) {
        None => Ok(specs),
        Some(ModelSpec { name, base_url, .. }) => {
            let variable = name.provider.key_variable();
            Err(notice!(
                "{name} at {base_url} needs a key. Set {variable}, or LLM_API_KEY for the main model, or set LLM_BASE_URL if the model is elsewhere. `banto init` can help.",
                "{base_url} の {name} には API キーが必要です。{variable}（メインのモデルなら LLM_API_KEY でも可）を設定するか、別のサーバーなら LLM_BASE_URL を設定してください。`banto init` でも設定できます。",
            ))
        }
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
