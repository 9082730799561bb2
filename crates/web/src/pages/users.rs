//! Managing users.

use super::prelude::*;
use super::settings::settings_form;
use crate::api::users::UserView;

pub async fn list(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let (Json(all), config) = (api::users::list(visit.clone(), ()).await?, &visit.web.accounts.config);
    let main = html! {
        (heading(visit.t("Users", "ユーザー"), html! {}))
        section.card {
            @if all.users.is_empty() { (empty(visit.t("There are no users.", "ユーザーはいません。"))) }
            ul.rows {
                @for user in &all.users {
                    li {
                        div.grow {
                            a.title href={ "/users/" (encoded(&user.username)) } { (user.display_name) }
                            small.title { (user.username) @for account in &user.accounts { " · " (account) } }
                        }
                        (badges(&visit, user))
                    }
                }
            }
        }
        section.card {
            h2 { (visit.t("Add a user", "ユーザーを追加")) }
            form.fields data-api="POST /api/v1/users" data-reveal="link" autocomplete="off" {
                div.columns {
                    (field(visit.t("Name", "ユーザー名"), visit.t("What they sign in with", "サインインに使う名前"), html! { input name="username" required autocapitalize="none"; }))
                    @if config.passwords.is_enabled {
                        (password(&visit, visit.t("Leave it blank to get a one-time link for them", "空欄にすると、1 回限りのリンクを発行します")))
                    }
                }
                (checkbox("admin", visit.t("Admin", "管理者"), false))
                @if config.has_directory() {
                    (checkbox("directory", visit.t("Signs in with the directory's password", "ディレクトリのパスワードでサインインする"), !config.passwords.is_enabled))
                }
                (submit(visit.t("Add", "追加")))
            }
        }
    };
    Ok(page(&visit, Section::Users, None, main))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let Json(user) = api::users::show(visit.clone(), ()).await?;
    let (path, is_other) = (format!("/api/v1/users/{}", encoded(&user.username)), user.person != visit.person.id);
    let question = visit.t(
        "Delete this user and their settings? Their runs and memory stay.",
        "このユーザーと設定を削除しますか? 実行履歴と記憶は残ります。",
    );
    let ties = visit.t(
        "Such as github:alice, discord:123456 or slack:U012AB. Their work gets this user's settings and budget.",
        "例: github:alice、discord:123456、slack:U012AB。これらからの依頼に、このユーザーの設定と予算を適用します。",
    );
    let main = html! {
        (heading(&user.display_name, html! {
            (badges(&visit, &user))
            @if !user.directory && user.active {
                form data-api={ "POST " (path) "/link" } data-reveal="link" { button { (visit.t("Password link", "パスワード設定リンク")) } }
            }
            @if is_other { (risky_action(&format!("DELETE {path}"), visit.t("Delete", "削除"), question, Some("/users"))) }
        }))
        section.card {
            h2 { (visit.t("Account", "アカウント")) }
            form.fields data-api={ "PATCH " (path) } data-changes data-done=(visit.t("Saved.", "保存しました。")) autocomplete="off" {
                @if !user.directory {
                    div.columns {
                        (field(visit.t("Display name", "表示名"), "", html! { input name="display_name" value=(user.display_name) required; }))
                        @if is_other { (password(&visit, visit.t("They have to change it when they sign in", "次回のサインイン時に変更が必要になります"))) }
                    }
                }
                (field(visit.t("Forge and chat accounts", "紐付けるアカウント"), ties, html! { input name="accounts" value=(user.accounts.join(", ")) data-list; }))
                div.columns { (budget_fields(&visit, user.daily_tokens, user.daily_cost_usd)) }
                @if is_other {
                    (checkbox("admin", visit.t("Admin", "管理者"), user.admin))
                    (checkbox("active", visit.t("Can sign in", "サインインを許可する"), user.active))
                }
                (submit(visit.t("Save", "保存")))
            }
        }
        section.card {
            h2 { (visit.t("Their own settings", "本人の設定")) }
            (settings_form(&visit, &format!("{path}/settings"), &user.settings))
        }
    };
    Ok(page(&visit, Section::Users, Some(&user.display_name), main))
}

fn password(visit: &Visit, hint: &str) -> Markup {
    field(
        visit.t("Temporary password", "仮パスワード"),
        hint,
        html! { input name="password" type="password" autocomplete="new-password" data-optional; },
    )
}

fn badges(visit: &Visit, user: &UserView) -> Markup {
    html! {
        @if user.directory { (badge(Tone::Plain, visit.t("directory", "ディレクトリ"))) }
        @if user.admin { (badge(Tone::Busy, visit.t("admin", "管理者"))) }
        @if !user.active { (badge(Tone::Bad, visit.t("deactivated", "無効"))) }
    }
}
