//! A user's own settings.

use super::prelude::*;
use crate::api::users::SettingsView;

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let (Json(me), Json(tokens)) = (api::me::show(visit.clone(), ()).await?, api::me::tokens(visit.clone(), ()).await?);
    let allowed =
        Vec::from_iter(me.daily_tokens.map(number).into_iter().chain(me.daily_cost_usd.map(money))).join(", ");
    let (origin, accounts) = (&visit.origin, me.accounts.join(", "));
    let main = html! {
        (heading(visit.t("Settings", "設定"), html! { small { (me.username) } }))
        section.card {
            h2 { (visit.t("Your model, prompt and budget", "モデル、プロンプト、予算")) }
            small {
                (visit.t("They apply to your chats, jobs and coding tasks. ", "あなたのチャット、ジョブ、コーディングタスクに適用されます。"))
                @if !accounts.is_empty() { (visit.say(notice!("Your accounts are {accounts}. ", "あなたのアカウント: {accounts}。"))) }
                @if !allowed.is_empty() { (visit.say(notice!("An admin has limited you to {allowed} a day.", "管理者が設定した 1 日の上限: {allowed}。"))) }
            }
            (settings_form(&visit, "/api/v1/me/settings", &me.settings))
        }
        section.card {
            h2 { (visit.t("API tokens", "API トークン")) }
            small { (visit.say(notice!(
                "A token can do all that you can. In an OpenAI client, use it as the key, with {origin}/v1 as the address.",
                "トークンでは、あなたと同じ操作ができます。OpenAI クライアントでは、アドレスを {origin}/v1、キーをトークンにします。"
            ))) }
            ul.rows {
                @for token in &tokens.tokens {
                    li {
                        div.grow { (token.name) small { (time(&visit, token.created_at.0)) } }
                        (risky_action(&format!("DELETE /api/v1/me/tokens/{}", token.id), visit.t("Revoke", "失効"), visit.t("Revoke this token?", "このトークンを失効させますか?"), None))
                    }
                }
            }
            form.fields data-api="POST /api/v1/me/tokens" data-reveal="token" {
                (field(visit.t("What it is for", "用途"), "", html! { input name="name" required; }))
                (submit(visit.t("Make a token", "トークンを作成")))
            }
        }
        @if !me.directory { section.card { h2 { (visit.t("Password", "パスワード")) } (password_form(&visit, None)) } }
    };
    Ok(page(&visit, Section::Settings, None, main))
}

pub(super) fn settings_form(visit: &Visit, path: &str, own: &SettingsView) -> Markup {
    let providers = [
        ("openai", "OpenAI"),
        ("openai/chat", visit.t("OpenAI-compatible", "OpenAI 互換")),
        ("anthropic", "Anthropic"),
        ("gemini", "Gemini"),
        ("ollama", "Ollama"),
        ("lmstudio", "LM Studio"),
    ];
    let usual = visit.t("As the operator has it", "運用者の設定のまま");
    let key = if own.has_api_key { visit.t("One is stored", "保存済み") } else { usual };
    html! {
        form.fields data-api={ "PUT " (path) } data-done=(visit.t("Saved.", "保存しました。")) autocomplete="off" {
            div.columns.pairs {
                (field(visit.t("Provider", "プロバイダー"), "", html! {
                    select name="provider" {
                        option value="" selected[own.provider.is_none()] { (usual) }
                        @for (value, name) in providers { option value=(value) selected[own.provider.as_deref() == Some(value)] { (name) } }
                    }
                }))
                (field(visit.t("Model", "モデル"), "", html! { input name="model" value=[&own.model] placeholder=(usual); }))
                (field(visit.t("Base URL", "ベース URL"), visit.t("Only for a server of your own", "独自のサーバーを使う場合のみ"), html! {
                    input name="base_url" value=[&own.base_url] placeholder=(usual) inputmode="url";
                }))
                (field(visit.t("API key", "API キー"), visit.t("It is encrypted, and never shown again", "暗号化して保存し、再表示しません"), html! {
                    input name="api_key" type="password" placeholder=(key) autocomplete="new-password";
                }))
            }
            @if own.has_api_key { (checkbox("remove_api_key", visit.t("Remove the stored key", "保存済みのキーを削除する"), false)) }
            (field(visit.t("Extra system prompt", "追加のシステムプロンプト"), "", text_area("prompt", 4, own.prompt.as_deref().unwrap_or_default())))
            div.columns { (budget_fields(visit, own.daily_tokens, own.daily_cost_usd)) }
            (submit(visit.t("Save", "保存")))
        }
    }
}

pub(super) fn password_form(visit: &Visit, then: Option<&str>) -> Markup {
    let done = visit.t(
        "Changed. Your other sessions and your tokens have ended.",
        "変更しました。他のセッションとトークンは無効になりました。",
    );
    html! {
        form.fields data-api="PUT /api/v1/me/password" data-then=[then] data-done=(done) {
            div.columns {
                (field(visit.t("Current password", "現在のパスワード"), "", html! { input name="current" type="password" required autocomplete="current-password"; }))
                (field(visit.t("New password", "新しいパスワード"), &visit.say(visit.web.accounts.config.passwords.describe()), html! {
                    input name="password" type="password" required autocomplete="new-password";
                }))
            }
            (submit(visit.t("Change the password", "パスワードを変更")))
        }
    }
}
