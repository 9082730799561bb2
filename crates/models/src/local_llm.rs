//! `LOCAL_LLM_*`: one server, Ollama or an OpenAI-compatible one, with settings of its own.

use banto_core::Secret;
use banto_core::settings::{Count, Settings, key};
use banto_net::BaseUrl;

use crate::config::Tuning;
use crate::{ModelName, ModelSpec, Provider};

#[derive(Clone, Debug)]
pub struct LocalLlm {
    pub model: Option<String>,
    base_url: BaseUrl,
    api_key: Option<Secret>,
    context_length: Option<u64>,
    tuning: Tuning,
}

impl LocalLlm {
    pub(crate) fn read(settings: &mut Settings, shared: Tuning) -> Self {
        let own = |name: &str| key(&format!("local_llm.{name}"), &[&format!("LOCAL_LLM_{}", name.to_uppercase())]);
        // Asking for thinking is an error with a model that has none, so only turning it off is sent.
        let thinking = Some(settings.get(own("thinking"), true)).filter(|is_on| !is_on);
        let max_tokens = Some(settings.get(own("max_tokens"), Count(8192)).0);
        let silence = settings.optional(own("timeout_ms").or_variable("TIMEOUT_MS")).map(Count::as_milliseconds);
        let (first_byte_timeout, idle_timeout) =
            (shared.first_byte_timeout.or(silence), shared.idle_timeout.or(silence));
        Self {
            model: settings.optional(own("model")),
            base_url: settings.get(own("base_url"), BaseUrl::built_in("http://localhost:11434")),
            api_key: settings.optional(own("api_key")),
            context_length: settings.optional(own("num_ctx")).map(|Count(count)| count),
            tuning: Tuning { thinking, max_tokens, first_byte_timeout, idle_timeout, ..shared },
        }
    }

    /// Only Ollama's own API can set the context's length, so that is used if the address looks like Ollama's.
    pub fn spec(&self, id: &str) -> ModelSpec {
        let root = self.base_url.as_str().trim_end_matches("/v1");
        let (name, base_url) = match ["11434", "ollama"].iter().any(|sign| root.contains(sign)) {
            true => (ModelName::new(Provider::Ollama, id), BaseUrl::built_in(root)),
            false => (ModelName::openai_chat(id), BaseUrl::built_in(&format!("{root}/v1"))),
        };
        ModelSpec {
            name,
            base_url,
            api_key: self.api_key.clone(),
            context_length: self.context_length,
            is_personal: false,
            is_elsewhere: false,
            built_in: None,
            tuning: self.tuning,
        }
    }
}
