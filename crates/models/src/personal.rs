//! A model that a user has chosen for themselves.

use banto_core::settings::Value as _;
use banto_core::{Notice, Secret, notice};
use banto_net::BaseUrl;
use serde_json::{Value, json};

use crate::config::Access;
use crate::{ModelName, ModelSpec, ModelsConfig, Provider};

/// Whatever is `None` is as the operator has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnModel {
    /// One of [`OwnModel::PROVIDERS`].
    pub provider: Option<String>,
    pub id: String,
    pub base_url: Option<BaseUrl>,
    pub api_key: Option<Secret>,
}

impl OwnModel {
    pub const PROVIDERS: [&str; 6] = ["openai", "openai/chat", "anthropic", "gemini", "ollama", "lmstudio"];

    /// Reads coding_agent's `llm` section. `None` if that names no model.
    pub fn from_section(llm: &Value) -> Result<Option<Self>, String> {
        let provider = Provider::parse(llm["provider"].as_str().unwrap_or("openai"))?;
        let facts = provider.facts();
        let text = |name: &str| llm[facts.section][name].as_str().map(str::trim).filter(|text| !text.is_empty());
        let Some(id) = text("model") else { return Ok(None) };
        Ok(Some(Self {
            provider: Some(if provider == Provider::OpenAi { "openai/chat" } else { facts.section }.into()),
            id: id.into(),
            base_url: text(facts.url_key).map(BaseUrl::parse).transpose()?,
            api_key: text("api_key").map(Secret::parse).transpose()?,
        }))
    }
}

impl ModelsConfig {
    /// An address that the operator did not set never gets the operator's key.
    pub fn personal_spec(&self, own: &OwnModel) -> Result<ModelSpec, Notice> {
        let name = match (&own.provider, &self.model) {
            (Some(provider), _) => ModelName::parse(&format!("{provider}/{}", own.id)).map_err(Notice::plain)?,
            (None, Some(usual)) => ModelName { id: own.id.clone(), ..usual.clone() },
            (None, None) => return Err(notice!("Choose a provider too.", "プロバイダーも選んでください。")),
        };
        // Any other would be a folder of this machine's, or take its memory.
        if name.provider == Provider::Local && !self.is_offered(&name) {
            return Err(notice!(
                "Only the operator chooses built-in models. Choose a provider, or leave the model empty.",
                "内蔵モデルを選べるのは運用者だけです。プロバイダーを選ぶか、モデル名を空にしてください。"
            ));
        }
        let main = self.usual_spec();
        let usual =
            self.helper_spec(&name, &Access { api_key: own.api_key.clone(), ..Access::default() }, main.as_ref());
        let access = Access { base_url: own.base_url.clone(), api_key: own.api_key.clone(), context_length: None };
        let apart = self.spec(&name, access);
        let is_elsewhere = own.base_url.is_some() && apart.base_url != usual.base_url;
        let spec = ModelSpec { is_personal: true, is_elsewhere, ..if is_elsewhere { apart } else { usual } };
        match spec.lacks_key() {
            true => Err(notice!(
                "{name} needs an API key. Enter yours under Settings in the console.",
                "{name} には API キーが必要です。コンソールの「設定」で入力してください。"
            )),
            false => Ok(spec),
        }
    }

    /// Whether it is the main model or a fallback.
    pub fn is_offered(&self, name: &ModelName) -> bool {
        let mut offered = self.model.iter().chain(self.fallbacks.iter().map(|(name, _)| name));
        offered.any(|offered| (offered.provider, &offered.id) == (name.provider, &name.id))
    }

    /// The main model, if there is one.
    pub fn usual_spec(&self) -> Option<ModelSpec> {
        self.model.as_ref().map(|main| self.main_spec(main))
    }
}

impl ModelSpec {
    pub fn has_key(&self) -> bool {
        self.api_key.is_some()
    }

    /// As coding_agent's `llm` section, with no key but the one given.
    pub fn to_section(&self, api_key: Option<&Secret>) -> Value {
        let facts = self.name.provider.facts();
        let mut section = json!({facts.url_key: self.base_url.as_str(), "model": self.name.id});
        if let Some(length) = self.context_length {
            section["context_length"] = length.into();
        }
        if let Some(key) = api_key {
            section["api_key"] = key.expose().into();
        }
        json!({"provider": facts.section, facts.section: section})
    }
}
