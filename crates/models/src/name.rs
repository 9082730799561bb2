//! Model names such as `openai/chat/gpt-5.4`, whose prefix picks the provider and the wire.

use std::fmt;

use banto_core::settings::Value;
use banto_hub::Source;

use crate::wire::Wire;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    OpenAi,
    Anthropic,
    Gemini,
    Ollama,
    LmStudio,
    /// Built in.
    Local,
}

/// A provider's own settings, which serve wherever the `LLM_` ones are not given.
pub(crate) struct Facts {
    pub section: &'static str,
    pub url_key: &'static str,
    pub url_variables: &'static [&'static str],
    pub key_variables: &'static [&'static str],
    pub model_variables: &'static [&'static str],
    pub default_url: &'static str,
    /// Hosted providers have one; a local server is asked what it has.
    pub default_model: Option<&'static str>,
}

impl Provider {
    /// Those with a server, in the order in which they are looked for when no model is set.
    pub const ALL: [Self; 5] = [Self::OpenAi, Self::Anthropic, Self::Gemini, Self::Ollama, Self::LmStudio];

    pub(crate) fn facts(self) -> Facts {
        match self {
            Self::OpenAi => Facts {
                section: "openai",
                url_key: "base_url",
                url_variables: &["OPENAI_BASE_URL"],
                key_variables: &["OPENAI_API_KEY"],
                model_variables: &["OPENAI_MODEL"],
                default_url: "https://api.openai.com/v1",
                default_model: Some("gpt-5.4"),
            },
            Self::Anthropic => Facts {
                section: "anthropic",
                url_key: "base_url",
                url_variables: &["ANTHROPIC_BASE_URL"],
                key_variables: &["ANTHROPIC_API_KEY"],
                model_variables: &[],
                default_url: "https://api.anthropic.com",
                default_model: Some("claude-sonnet-5-6"),
            },
            Self::Gemini => Facts {
                section: "gemini",
                url_key: "base_url",
                url_variables: &["GEMINI_BASE_URL"],
                key_variables: &["GEMINI_API_KEY"],
                model_variables: &[],
                default_url: "https://generativelanguage.googleapis.com/v1beta/openai",
                default_model: Some("gemini-flash-latest"),
            },
            Self::Ollama => Facts {
                section: "ollama",
                url_key: "endpoint",
                url_variables: &["OLLAMA_ENDPOINT"],
                key_variables: &["OLLAMA_API_KEY"],
                model_variables: &["OLLAMA_MODEL"],
                default_url: "http://127.0.0.1:11434",
                default_model: None,
            },
            Self::LmStudio => Facts {
                section: "lmstudio",
                url_key: "base_url",
                url_variables: &["LMSTUDIO_BASE_URL"],
                key_variables: &["LMSTUDIO_API_KEY"],
                model_variables: &["LMSTUDIO_MODEL"],
                default_url: "http://127.0.0.1:1234/v1",
                default_model: None,
            },
            Self::Local => Facts {
                section: "local",
                url_key: "base_url",
                url_variables: &[],
                key_variables: &[],
                model_variables: &[],
                default_url: "built-in",
                default_model: None,
            },
        }
    }

    pub(crate) fn key_variable(self) -> &'static str {
        self.facts().key_variables.first().unwrap_or(&"LLM_API_KEY")
    }

    pub fn default_url(self) -> &'static str {
        self.facts().default_url
    }

    pub fn default_model(self) -> Option<ModelName> {
        Some(ModelName::new(self, self.facts().default_model?))
    }
}

impl Value for Provider {
    fn parse(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|provider| text.eq_ignore_ascii_case(provider.facts().section));
        found.ok_or_else(|| format!("`{text}` is not one of openai, anthropic, gemini, ollama and lmstudio"))
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.facts().section)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelName {
    pub provider: Provider,
    pub(crate) wire: Wire,
    /// What the server calls the model.
    pub id: String,
}

impl ModelName {
    pub(crate) fn new(provider: Provider, id: &str) -> Self {
        let wire = match provider {
            Provider::OpenAi => Wire::Responses,
            Provider::Anthropic => Wire::Anthropic,
            Provider::Gemini | Provider::LmStudio => Wire::Chat,
            Provider::Ollama | Provider::Local => Wire::Ollama,
        };
        Self { provider, wire, id: id.into() }
    }

    pub(crate) fn openai_chat(id: &str) -> Self {
        Self { provider: Provider::OpenAi, wire: Wire::Chat, id: id.into() }
    }

    /// Where its files come from, if it is built in.
    pub fn source(&self) -> Option<Source> {
        Source::parse(&self.id).ok().filter(|_| self.provider == Provider::Local)
    }
}

impl Value for ModelName {
    fn parse(text: &str) -> Result<Self, String> {
        const FORMS: &str =
            "use openai/ID, openai/chat/ID, anthropic/ID, gemini/ID, ollama/ID, lmstudio/ID or local/REPO-OR-FOLDER";
        if let Some((_, id)) = text.split_once('/').filter(|(prefix, _)| prefix.eq_ignore_ascii_case("local")) {
            return Source::parse(id).map(|_| Self::new(Provider::Local, id));
        }
        if text.split('/').any(str::is_empty) || text.contains(char::is_control) {
            return Err(format!("`{text}` is not a model name; {FORMS}"));
        }
        let Some((prefix, id)) = text.split_once('/') else { return Ok(Self::new(Provider::OpenAi, text)) };
        match (Provider::parse(prefix), id.strip_prefix("chat/")) {
            (Ok(Provider::OpenAi), Some(id)) => Ok(Self::openai_chat(id)),
            (Ok(provider), _) => Ok(Self::new(provider, id)),
            (Err(_), _) => Err(format!(
                "`{prefix}/` is not a prefix that banto knows; {FORMS}. On an OpenAI-compatible server, this model is openai/chat/{text}"
            )),
        }
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let chat = if self.provider == Provider::OpenAi && self.wire == Wire::Chat { "chat/" } else { "" };
        write!(f, "{}/{chat}{}", self.provider, self.id)
    }
}
