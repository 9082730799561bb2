//! What is around every page.

use axum::response::{Html, IntoResponse};
use maud::{DOCTYPE, Markup, html};

use super::ASSETS_VERSION;
use crate::shapes::Other;
use crate::visit::Visit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Overview,
    Chat,
    Runs,
    Tasks,
    Schedules,
    Memory,
    People,
    Skills,
    Prompts,
    Usage,
    Users,
    Settings,
}

/// Each with its path, its names, and the strokes of its icon.
#[rustfmt::skip]
const SECTIONS: [(Section, &str, &str, &str, &str); 12] = [
    (Section::Overview, "/", "Overview", "概要", "M3 3h6v8H3zM12 3h5v4h-5zM12 10h5v7h-5zM3 14h6v3H3z"),
    (Section::Chat, "/chat", "Chat", "チャット", "M3 4h14v10H9l-4 3v-3H3z"),
    (Section::Runs, "/runs", "Runs", "実行履歴", "M2 10h4l2-6 4 12 2-6h4"),
    (Section::Tasks, "/tasks", "Coding tasks", "タスク", "M7 5l-5 5 5 5M13 5l5 5-5 5"),
    (Section::Schedules, "/schedules", "Schedules", "予定", "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6v4l3 2"),
    (Section::Memory, "/memory", "Memory", "記憶", "M5 3h10v14l-5-4-5 4z"),
    (Section::People, "/people", "People", "人物", "M7 4a2.5 2.5 0 100 5 2.5 2.5 0 000-5zM2 16c0-5 10-5 10 0M13 4c3 0 3 5 0 5M15 12c2 .5 3 2 3 4"),
    (Section::Skills, "/skills", "Skills", "スキル", "M11 2L4 11h5l-1 7 8-10h-5z"),
    (Section::Prompts, "/prompts", "Prompts", "プロンプト", "M5 2h7l3 3v13H5zM8 9h4M8 13h4"),
    (Section::Usage, "/usage", "Usage", "使用量", "M4 17v-6M10 17V3M16 17V8"),
    (Section::Users, "/users", "Users", "ユーザー", "M10 2l7 3v4c0 5-4 8-7 9-3-1-7-4-7-9V5z"),
    (Section::Settings, "/settings", "Settings", "設定", "M3 6h14M3 14h14M7 3v6M13 11v6"),
];

/// With no `title`, the section's name is the title.
pub fn page(visit: &Visit, current: Section, title: Option<&str>, main: Markup) -> Other {
    let is_offered = |section| match section {
        Section::Prompts | Section::Users => visit.is_admin(),
        Section::Settings => visit.signed.is_some(),
        _ => true,
    };
    let own = SECTIONS.iter().find(|(section, ..)| *section == current);
    let title = title.or(own.map(|(_, _, english, japanese, _)| visit.t(english, japanese))).unwrap_or_default();
    let body = html! {
        a.skip href="#main" { (visit.t("Skip to the content", "本文へ移動")) }
        header.side {
            a.brand href="/" { (brand()) }
            nav aria-label=(visit.t("Sections", "メニュー")) {
                @for (section, path, english, japanese, icon) in SECTIONS.iter().filter(|(section, ..)| is_offered(*section)) {
                    a href=(path) aria-current=[(*section == current).then_some("page")] {
                        svg viewBox="0 0 20 20" aria-hidden="true" { path d=(icon) {} }
                        (visit.t(english, japanese))
                    }
                }
            }
            div.account {
                @if let Some(user) = visit.user() { span.who { (user.display_name) } }
                (switches(visit))
                @if visit.signed.is_some() {
                    form data-api="DELETE /api/v1/me/session" data-then="/login" {
                        button.quiet { (visit.t("Sign out", "サインアウト")) }
                    }
                }
            }
        }
        main #main .chat[current == Section::Chat] tabindex="-1" { (main) }
        dialog #secret aria-labelledby="secret-title" {
            h2 #secret-title { (visit.t("Copy this now", "今すぐコピーしてください")) }
            p { (visit.t("It is shown only this once.", "表示されるのはこの 1 回だけです。")) }
            textarea.code readonly rows="3" aria-labelledby="secret-title" {}
            form method="dialog" { button.primary { (visit.t("Done", "閉じる")) } }
        }
    };
    document(visit, title, body)
}

/// A page with one card and no menu.
pub fn sheet(visit: &Visit, title: &str, card: Markup) -> Other {
    let body = html! {
        main #main .sheet {
            div.brand { (brand()) }
            div.card { (card) }
            div.account { (switches(visit)) }
        }
    };
    document(visit, title, body)
}

fn document(visit: &Visit, title: &str, body: Markup) -> Other {
    let document = html! {
        (DOCTYPE)
        html lang=(visit.lang) data-theme=[visit.theme] {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if let Some(token) = &visit.csrf { meta name="csrf-token" content=(token); }
                title { (title) " · banto" }
                link rel="icon" href=(asset("icon.svg"));
                link rel="stylesheet" href=(asset("console.css"));
                script type="module" src=(asset("console.js")) {}
            }
            body {
                (body)
                div #toast role="status" data-offline=(visit.t("banto cannot be reached. Try again.", "banto に接続できません。もう一度お試しください。")) {}
            }
        }
    };
    Other(Html(document.into_string()).into_response())
}

fn asset(name: &str) -> String {
    format!("/assets/{name}?v={}", *ASSETS_VERSION)
}

fn brand() -> Markup {
    html! { img src=(asset("icon.svg")) alt="" width="28" height="28"; "banto" }
}

fn switches(visit: &Visit) -> Markup {
    html! {
        button.quiet type="button" data-lang=(visit.t("ja", "en")) lang=(visit.t("ja", "en")) { (visit.t("日本語", "English")) }
        button.quiet #theme type="button" aria-label=(visit.t("Light or dark", "ライトとダークを切り替える")) {
            svg viewBox="0 0 20 20" aria-hidden="true" { path d="M17 12A7.5 7.5 0 018 3a7.5 7.5 0 109 9z" {} }
        }
    }
}
