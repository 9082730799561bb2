//! The users of the console, for admins.

use banto_accounts::{NewUser, UserChange};
use banto_core::PersonId;
use banto_store::{Allowance, Login, User};
use serde::Deserializer;

use super::me::NewSettings;
use super::prelude::*;
use crate::WebConfig;

#[derive(Serialize, JsonSchema)]
pub struct UserView {
    pub username: String,
    pub person: PersonId,
    pub display_name: String,
    pub email: Option<String>,
    pub admin: bool,
    pub active: bool,
    /// They sign in with the directory's password.
    pub directory: bool,
    /// Their accounts on forges and chat platforms, whose runs get their settings and count to their budget.
    pub accounts: Vec<String>,
    /// What an admin allows them.
    pub daily_tokens: Option<i64>,
    pub daily_cost_usd: Option<f64>,
    pub settings: SettingsView,
}

#[derive(Serialize, JsonSchema)]
pub struct SettingsView {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub has_api_key: bool,
    pub prompt: Option<String>,
    pub daily_tokens: Option<i64>,
    pub daily_cost_usd: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Users {
    pub users: Vec<UserView>,
}

#[derive(Serialize, JsonSchema)]
pub struct Added {
    #[serde(flatten)]
    user: UserView,
    /// For a local user who was given no password.
    link: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Link {
    /// It works once, within 24 hours.
    link: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fields {
    /// Only for a new user, who needs one.
    username: Option<String>,
    /// Only for a new user.
    directory: Option<bool>,
    display_name: Option<String>,
    admin: Option<bool>,
    active: Option<bool>,
    /// Such as `github:alice`, `discord:123` and `slack:U123`.
    accounts: Option<Vec<String>>,
    /// They have to change it when they next sign in.
    password: Option<String>,
    /// `null` removes the limit.
    #[serde(default, deserialize_with = "given")]
    daily_tokens: Option<Option<u64>>,
    #[serde(default, deserialize_with = "given")]
    daily_cost_usd: Option<Option<f64>>,
}

pub async fn list(visit: Arc<Visit>, (): ()) -> Result<Json<Users>> {
    Ok(Json(Users { users: visit.store().users().await?.iter().map(UserView::of).collect() }))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Json<UserView>> {
    Ok(Json(UserView::of(&named(&visit).await?)))
}

pub async fn add(visit: Arc<Visit>, Body(mut fields): Body<Fields>) -> Result<Json<Added>> {
    let (username, is_from_directory) = (fields.username.take().unwrap_or_default(), fields.directory.unwrap_or(false));
    let user = visit
        .web
        .accounts
        .add_user(NewUser { username, is_from_directory, details: fields.change(Allowance::default())? })
        .await?;
    tracing::info!("{} added the user {}", visit.person.id, user.person);
    let needs_link = user.is_active && matches!(user.login, Login::Password { hash: None, .. });
    Ok(Json(Added {
        user: UserView::of(&user),
        link: if needs_link { Some(link_for(&visit, &user).await?) } else { None },
    }))
}

pub async fn edit(visit: Arc<Visit>, Body(fields): Body<Fields>) -> Result<Json<UserView>> {
    let old = named(&visit).await?;
    if fields.username.is_some() || fields.directory.is_some() {
        return Err(Error::bad(notice!(
            "A user's name and way of signing in cannot be changed. Add another user.",
            "ユーザー名とサインイン方法は変更できません。別のユーザーを追加してください。"
        )));
    }
    let user = visit.web.accounts.edit_user(&old, fields.change(old.allowance)?, &visit.person.id).await?;
    Ok(Json(UserView::of(&user)))
}

pub async fn remove(visit: Arc<Visit>, (): ()) -> Result<NoContent> {
    let user = named(&visit).await?;
    visit.web.accounts.remove_user(&user, &visit.person.id).await?;
    Ok(NoContent)
}

pub async fn save_settings(visit: Arc<Visit>, Body(new): Body<NewSettings>) -> Result<Json<UserView>> {
    new.apply(&visit, &named(&visit).await?).await
}

pub async fn link(visit: Arc<Visit>, (): ()) -> Result<Json<Link>> {
    Ok(Json(Link { link: link_for(&visit, &named(&visit).await?).await? }))
}

async fn link_for(visit: &Visit, user: &User) -> Result<String> {
    Ok(WebConfig::link(&visit.origin, &visit.web.accounts.new_link(user).await?, Some(&user.username)))
}

async fn named(visit: &Visit) -> Result<User> {
    let user = visit.store().user_named(visit.id()).await?;
    user.ok_or_else(|| Error::missing(notice!("There is no user with that name.", "その名前のユーザーはいません。")))
}

pub fn allowance(tokens: Option<u64>, dollars: Option<f64>) -> Result<Allowance> {
    match tokens.is_none_or(|tokens| tokens < 1 << 50) && dollars.is_none_or(|dollars| (0.0..1e9).contains(&dollars)) {
        true => Ok(Allowance {
            tokens: tokens.map(|tokens| tokens as i64),
            micros: dollars.map(|dollars| (dollars * 1e6).round() as i64),
        }),
        false => Err(Error::bad(notice!(
            "A budget cannot be negative, or that large. Leave it out for no limit.",
            "予算が負の値か、大きすぎます。制限しない場合は空欄にしてください。"
        ))),
    }
}

/// Tells `null` from a field that is left out.
fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(field: D) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

impl Fields {
    fn change(self, old: Allowance) -> Result<UserChange> {
        let new = allowance(self.daily_tokens.flatten(), self.daily_cost_usd.flatten())?;
        let tokens = if self.daily_tokens.is_some() { new.tokens } else { old.tokens };
        let micros = if self.daily_cost_usd.is_some() { new.micros } else { old.micros };
        Ok(UserChange {
            display_name: self.display_name,
            is_admin: self.admin,
            is_active: self.active,
            ties: self.accounts,
            allowance: Some(Allowance { tokens, micros }),
            password: self.password,
        })
    }
}

impl UserView {
    pub fn of(user: &User) -> Self {
        let User {
            person,
            username,
            display_name,
            email,
            is_admin,
            is_active,
            login,
            ties,
            allowance,
            preferences: own,
        } = user.clone();
        Self {
            username,
            person,
            display_name,
            email,
            admin: is_admin,
            active: is_active,
            directory: matches!(login, Login::Directory { .. }),
            accounts: ties,
            daily_tokens: allowance.tokens,
            daily_cost_usd: allowance.micros.map(dollars),
            settings: SettingsView {
                provider: own.provider,
                model: own.model,
                base_url: own.base_url,
                has_api_key: own.sealed_key.is_some(),
                prompt: own.prompt,
                daily_tokens: own.budget.tokens,
                daily_cost_usd: own.budget.micros.map(dollars),
            },
        }
    }
}
