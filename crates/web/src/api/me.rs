//! A user's own account: their settings, password, session and tokens.

use banto_accounts::{OwnSettings, Signed};
use banto_store::{CredentialKind, User};

use super::prelude::*;
use super::users::{UserView, allowance};

/// Whatever is left out or blank is as the operator has it, but for the key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSettings {
    /// `openai`, `openai/chat`, `anthropic`, `gemini`, `ollama` or `lmstudio`.
    provider: Option<String>,
    model: Option<String>,
    /// A member's has to be public, or listed in `WEB_FETCH_ALLOW`.
    base_url: Option<String>,
    /// Left out or blank, the stored one stays. It is never shown again.
    api_key: Option<String>,
    #[serde(default)]
    remove_api_key: bool,
    /// Added to the system prompt.
    prompt: Option<String>,
    daily_tokens: Option<u64>,
    daily_cost_usd: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPassword {
    current: String,
    password: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// What it is for.
    name: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Token {
    token: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Tokens {
    pub tokens: Vec<TokenView>,
}

#[derive(Serialize, JsonSchema)]
pub struct TokenView {
    pub id: String,
    pub name: String,
    pub created_at: Time,
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Json<UserView>> {
    Ok(Json(UserView::of(&signed(&visit)?.user)))
}

pub async fn save(visit: Arc<Visit>, Body(new): Body<NewSettings>) -> Result<Json<UserView>> {
    new.apply(&visit, &signed(&visit)?.user).await
}

pub async fn change_password(visit: Arc<Visit>, Body(new): Body<NewPassword>) -> Result<NoContent> {
    visit.web.accounts.change_password(signed(&visit)?, &new.current, &new.password, visit.from).await?;
    Ok(NoContent)
}

pub async fn sign_out(visit: Arc<Visit>, (): ()) -> Result<NoContent> {
    visit.store().remove_credential(&visit.person.id, &signed(&visit)?.credential.id).await?;
    Ok(NoContent)
}

pub async fn tokens(visit: Arc<Visit>, (): ()) -> Result<Json<Tokens>> {
    let tokens = visit.store().credentials(&visit.person.id, CredentialKind::Token).await?.into_iter();
    let tokens =
        tokens.map(|token| TokenView { id: token.id, name: token.label, created_at: Time::at(token.created_at) });
    Ok(Json(Tokens { tokens: tokens.collect() }))
}

pub async fn new_token(visit: Arc<Visit>, Body(new): Body<NewToken>) -> Result<Json<Token>> {
    Ok(Json(Token { token: visit.web.accounts.new_token(&signed(&visit)?.user, &new.name).await?.expose().into() }))
}

pub async fn revoke_token(visit: Arc<Visit>, (): ()) -> Result<NoContent> {
    let was_there = visit.store().remove_credential(&visit.person.id, visit.id()).await?;
    was_there
        .then_some(NoContent)
        .ok_or_else(|| Error::missing(notice!("You have no such token.", "そのトークンはありません。")))
}

fn signed(visit: &Visit) -> Result<&Signed> {
    visit.signed.as_deref().ok_or_else(|| {
        Error::missing(notice!(
            "BANTO_API_TOKEN has no account. Sign in as a user, or use /api/v1/users.",
            "BANTO_API_TOKEN にはアカウントがありません。ユーザーとしてサインインするか、/api/v1/users を使ってください。"
        ))
    })
}

impl NewSettings {
    pub async fn apply(self, visit: &Visit, user: &User) -> Result<Json<UserView>> {
        let Self { provider, model, base_url, api_key, remove_api_key, prompt, daily_tokens, daily_cost_usd } = self;
        let api_key = api_key.filter(|key| !key.trim().is_empty()).or(remove_api_key.then(String::new));
        let settings = OwnSettings {
            provider,
            model,
            base_url,
            api_key,
            prompt,
            budget: allowance(daily_tokens, daily_cost_usd)?,
        };
        Ok(Json(UserView::of(&visit.web.accounts.set_preferences(user, settings).await?)))
    }
}
