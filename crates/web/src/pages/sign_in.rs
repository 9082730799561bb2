//! The ways in. These forms are sent by the browser itself, since their answer is a cookie.

use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect};
use banto_accounts::SESSION_LIFE;
use banto_core::Secret;
use schemars::JsonSchema;
use serde::Deserialize;

use super::layout::sheet;
use super::prelude::*;
use super::settings::password_form;
use crate::error::Error;
use crate::shapes::Form;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Entered {
    username: String,
    password: String,
    /// A one-time link's secret.
    token: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Arrival {
    /// The page to go on to.
    next: Option<String>,
    /// Whom a one-time link is for.
    user: Option<String>,
}

pub async fn form(visit: Arc<Visit>, _: Query<Arrival>) -> Result<Other> {
    login_page(&visit, "", None).await
}

pub async fn submit(
    visit: Arc<Visit>,
    (Query(arrival), Form(entered)): (Query<Arrival>, Form<Entered>),
) -> Result<Other> {
    match visit.web.accounts.sign_in(&entered.username, &entered.password, visit.from).await {
        Ok(session) => Ok(enter(&visit, &session, arrival.next.as_deref())),
        Err(denied) => {
            let Error(status, why) = denied.into();
            Ok(Other((status, login_page(&visit, &entered.username, Some(&visit.say(why))).await?).into_response()))
        }
    }
}

pub async fn link_form(visit: Arc<Visit>, Query(arrival): Query<Arrival>) -> Result<Other> {
    Ok(link_page(&visit, &arrival, &Entered::default(), None))
}

pub async fn use_link(
    visit: Arc<Visit>,
    (Query(arrival), Form(entered)): (Query<Arrival>, Form<Entered>),
) -> Result<Other> {
    match visit.web.accounts.use_link(entered.token.trim(), &entered.username, &entered.password).await {
        Ok(session) => Ok(enter(&visit, &session, None)),
        Err(denied) => {
            let Error(status, why) = denied.into();
            Ok(Other((status, link_page(&visit, &arrival, &entered, Some(&visit.say(why)))).into_response()))
        }
    }
}

pub async fn new_password(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let title = visit.t("Choose your own password", "パスワードを変更してください");
    Ok(sheet(&visit, title, html! { h1 { (title) } (password_form(&visit, Some("/"))) }))
}

fn enter(visit: &Visit, session: &Secret, next: Option<&str>) -> Other {
    // A browser reads `//host` and `/\host` as another site.
    let is_here = |next: &&str| {
        next.starts_with('/') && !next.starts_with("//") && next.chars().all(|c| c.is_ascii_graphic() && c != '\\')
    };
    let (name, life, secure) =
        (visit.cookie_name(), SESSION_LIFE.as_secs(), if visit.web.config.is_secure() { "; Secure" } else { "" });
    let cookie = format!("{name}={}; Path=/; Max-Age={life}; HttpOnly; SameSite=Lax{secure}", session.expose());
    Other(([(SET_COOKIE, cookie)], Redirect::to(next.filter(is_here).unwrap_or("/"))).into_response())
}

async fn login_page(visit: &Visit, username: &str, refusal: Option<&str>) -> Result<Other> {
    let title = visit.t("Sign in", "サインイン");
    let is_new = !visit.web.accounts.config.has_directory() && !visit.store().has_admin().await?;
    let card = html! {
        h1 { (title) }
        @if let Some(why) = refusal { p.alert role="alert" { (why) } }
        form.fields method="post" {
            (field(visit.t("Name", "ユーザー名"), "", html! {
                input name="username" value=(username) required autocomplete="username" autocapitalize="none" autofocus[username.is_empty()];
            }))
            (field(visit.t("Password", "パスワード"), "", html! {
                input name="password" type="password" required autocomplete="current-password" autofocus[!username.is_empty()];
            }))
            button.primary { (title) }
        }
        @if is_new {
            small.prose { (markdown::render(visit.t(
                "There is no admin yet. Open the link that `banto serve` printed, or run `banto users link` for another.",
                "まだ管理者がいません。`banto serve` が表示したリンクを開くか、`banto users link` で作り直してください。",
            ))) }
        }
    };
    Ok(sheet(visit, title, card))
}

fn link_page(visit: &Visit, arrival: &Arrival, entered: &Entered, refusal: Option<&str>) -> Other {
    let title = match arrival.user {
        Some(_) => visit.t("Choose your password", "パスワードを設定"),
        None => visit.t("Make the first admin", "最初の管理者を作成"),
    };
    let card = html! {
        h1 { (title) }
        @if let Some(why) = refusal { p.alert role="alert" { (why) } }
        form.fields method="post" {
            input #link-token type="hidden" name="token" value=(entered.token);
            (field(visit.t("Name", "ユーザー名"), "", html! {
                input name="username" value=(arrival.user.as_ref().unwrap_or(&entered.username)) required autocomplete="username"
                    autocapitalize="none" readonly[arrival.user.is_some()] autofocus[arrival.user.is_none()];
            }))
            (field(visit.t("Password", "パスワード"), &visit.say(visit.web.accounts.config.passwords.describe()), html! {
                input name="password" type="password" required autocomplete="new-password" autofocus[arrival.user.is_some()];
            }))
            button.primary { (visit.t("Continue", "続ける")) }
        }
    };
    sheet(visit, title, card)
}
