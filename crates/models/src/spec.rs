//! Which address and key go with which model.

use std::sync::Arc;

use banto_core::{Notice, Redactor, Secret, notice};
use banto_net::BaseUrl;

use crate::config::{Access, ModelsConfig, NO_KEY, Tuning};
use crate::{BuiltIn, ModelName, Provider};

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
