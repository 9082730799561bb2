//! A person's own model, key and prompt: setting them, and making them ready for a run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use banto_core::settings::Value;
use banto_core::{Notice, PersonId, Role, Run, RunKind, Secret, notice};
use banto_models::{ModelSpec, Models, OwnModel};
use banto_net::{BaseUrl, Client};
use banto_store::{Allowance, Preferences, User};

use crate::{Accounts, Denied, Result, lock};

const MAX_PROMPT_CHARS: usize = 20_000;
const MAX_FIELD_BYTES: usize = 2_000;
/// How long a model's address is used before its name is looked up and checked again.
const CONNECTION_LIFE: Duration = Duration::from_secs(600);

/// All of a user's settings. A blank text counts as none.
pub struct OwnSettings {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// With `None` the stored key stays, and a blank one removes it.
    pub api_key: Option<String>,
    pub prompt: Option<String>,
    pub budget: Allowance,
}

/// What takes the place of the operator's settings in one person's runs.
#[derive(Default)]
pub struct Personal {
    pub model: Option<Arc<Models>>,
    pub prompt: Option<String>,
    /// For the asker to know.
    pub warning: Option<Notice>,
}

pub(crate) struct Connected {
    to: (OwnModel, bool),
    at: Instant,
    models: Arc<Models>,
}

impl Accounts {
    pub async fn set_preferences(&self, user: &User, settings: OwnSettings) -> Result<User> {
        let wrong = |why: Notice| Err(Denied::Wrong(why));
        let given = |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let (old, keeps_key, key) = (&user.preferences, settings.api_key.is_none(), given(settings.api_key));
        let new = Preferences {
            provider: given(settings.provider).map(|provider| provider.to_lowercase()),
            model: given(settings.model),
            base_url: given(settings.base_url)
                .map(|url| parsed("base_url", &url).map(|url: BaseUrl| url.to_string()))
                .transpose()?,
            sealed_key: old.sealed_key.clone().filter(|_| keeps_key),
            prompt: given(settings.prompt).map(|prompt| prompt.replace("\r\n", "\n")),
            budget: settings.budget,
        };
        let (has_key, providers) = (key.is_some() || new.sealed_key.is_some(), OwnModel::PROVIDERS.join(", "));
        if new.provider.as_deref().is_some_and(|provider| !OwnModel::PROVIDERS.contains(&provider)) {
            return wrong(notice!("The providers are {providers}.", "プロバイダーは {providers} から選んでください。"));
        } else if new.provider.is_none() && (has_key || new.base_url.is_some()) {
            return wrong(notice!(
                "A key or an address needs its provider. Choose one, or remove them.",
                "キーやアドレスにはプロバイダーが必要です。選ぶか、それらを削除してください。"
            ));
        } else if new.provider.is_some() && new.model.is_none() {
            return wrong(notice!("Name the model too.", "モデル名も入力してください。"));
        } else if new.sealed_key.is_some() && (&new.provider, &new.base_url) != (&old.provider, &old.base_url) {
            // Otherwise whoever got into the account could have the key sent to a server of theirs.
            return wrong(notice!(
                "A stored key goes only where it was entered for. Enter it again, or remove it.",
                "保存済みのキーは、入力時の接続先にしか送りません。入力し直すか、削除してください。"
            ));
        } else if new.prompt.as_ref().is_some_and(|prompt| prompt.chars().count() > MAX_PROMPT_CHARS) {
            return wrong(notice!(
                "The prompt is over the limit of {MAX_PROMPT_CHARS} characters.",
                "プロンプトが上限の {MAX_PROMPT_CHARS} 文字を超えています。"
            ));
        }
        new.model.as_ref().map(|model| parsed::<Secret>("model", model)).transpose()?;
        let key = key.map(|key| parsed::<Secret>("api_key", &key)).transpose()?;
        let changed = User { preferences: new, ..user.clone() };
        if let Some(own) = self.own_model(&changed).map_err(Denied::Wrong)? {
            self.reach(&OwnModel { api_key: key.clone().or(own.api_key), ..own }, user.is_admin)
                .await
                .map_err(Denied::Wrong)?;
        }
        // The key is sealed, or kept as it is now, with other writers held off, so that a rotation cannot pass it by.
        let (mut new, mut sealing) = (changed.preferences, Ok(()));
        let save = |user: &mut User| {
            let old = &user.preferences;
            let is_kept = keeps_key && (&old.provider, &old.base_url) == (&new.provider, &new.base_url);
            sealing = key.map(|key| self.seal(&user.person, &key)).transpose().map(|sealed| {
                new.sealed_key = sealed.or(user.preferences.sealed_key.take().filter(|_| is_kept));
                user.preferences = new;
            });
        };
        let user = self.change(&user.person, save).await?;
        sealing.map(|()| user).map_err(Denied::Unavailable)
    }

    /// What the user has set beats what the outside service has. If their own model cannot be used, no other is.
    pub async fn personal(&self, run: &Run, with_model: bool) -> Result<Personal> {
        let (account, user) = (&run.person.id, self.parts.store.user_for(&run.person.id).await?);
        // Whoever chooses the model and the prompt steers the run, so a member must not choose for one with an admin's tools.
        let needs = if run.person.is_trusted() && run.kind != RunKind::task() {
            &[Role::Admin][..]
        } else {
            &[Role::Admin, Role::Member]
        };
        if user.as_ref().is_some_and(|user| !needs.contains(&user.role())) {
            return Ok(Personal::default());
        }
        let (outside, warning) = self.ask_outside(account, user.as_ref()).await;
        let own = match &user {
            Some(user) if with_model => self.own_model(user).map_err(Denied::Wrong)?.map(|own| (own, user.is_admin)),
            _ => None,
        };
        let model = match own.or(outside.model.filter(|_| with_model).map(|model| (model, true))) {
            Some(chosen) => Some(self.connect(account, chosen).await.map_err(Denied::Wrong)?),
            None => None,
        };
        Ok(Personal { model, prompt: user.and_then(|user| user.preferences.prompt).or(outside.prompt), warning })
    }

    /// The model that a user's work goes to, if there is one.
    pub fn spec_for(&self, user: Option<&User>) -> std::result::Result<Option<ModelSpec>, Notice> {
        match user.map(|user| self.own_model(user)).transpose()?.flatten() {
            Some(own) => self.parts.models.personal_spec(&own).map(Some),
            None => Ok(self.parts.models.usual_spec()),
        }
    }

    fn own_model(&self, user: &User) -> std::result::Result<Option<OwnModel>, Notice> {
        let Preferences { provider, model: Some(id), base_url, .. } = user.preferences.clone() else { return Ok(None) };
        let base_url = base_url.map(|url| BaseUrl::parse(&url)).transpose().map_err(Notice::plain)?;
        Ok(Some(OwnModel { provider, id, base_url, api_key: self.key_of(user)? }))
    }

    async fn connect(&self, account: &PersonId, to: (OwnModel, bool)) -> std::result::Result<Arc<Models>, Notice> {
        if let Some(known) =
            lock(&self.connected).get(account).filter(|known| known.to == to && known.at.elapsed() < CONNECTION_LIFE)
        {
            return Ok(known.models.clone());
        }
        let (spec, client) = self.reach(&to.0, to.1).await?;
        let (models, mut connected) = (Arc::new(Models::new(vec![spec], &client)), lock(&self.connected));
        connected.retain(|_, known| known.at.elapsed() < CONNECTION_LIFE);
        connected.insert(account.clone(), Connected { to, at: Instant::now(), models: models.clone() });
        Ok(models)
    }

    /// Unless whoever chose it `is_trusted`, an address has to pass the guard that `webFetch` has.
    async fn reach(&self, own: &OwnModel, is_trusted: bool) -> std::result::Result<(ModelSpec, Client), Notice> {
        let spec = self.parts.models.personal_spec(own)?;
        let (name, is_operators_key) = (&spec.name, own.api_key.is_none() && spec.has_key());
        // A model with no price costs nothing in the budgets, however dear it is.
        if is_operators_key
            && !is_trusted
            && !self.parts.models.is_offered(name)
            && !(self.parts.has_price)(&name.to_string())
        {
            return Err(notice!(
                "{name} needs a key of your own. On the operator's key, you can use only the models that they have set up or given a price.",
                "{name} には自分の API キーが必要です。運用者のキーで使えるのは、運用者が設定したか価格を登録したモデルだけです。"
            ));
        }
        let client = match spec.is_elsewhere && !is_trusted {
            true => self.fetcher.client_for(&spec.base_url).await.map_err(Notice::plain)?,
            false => self.parts.client.clone(),
        };
        Ok((spec, client))
    }
}

fn parsed<T: Value>(field: &str, text: &str) -> Result<T> {
    let parsed =
        if text.len() > MAX_FIELD_BYTES { Err(format!("it is over {MAX_FIELD_BYTES} bytes")) } else { T::parse(text) };
    parsed.map_err(|why| Denied::Wrong(Notice::plain(format!("{field}: {why}."))))
}
