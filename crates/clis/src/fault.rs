//! What went wrong with a CLI, sorted by what happens next and worded with the fix.

use std::time::Duration;

use banto_core::text::preview;
use banto_core::{Halt, Notice, notice};

use crate::Program;

const LOGGED_OUT: [&str; 10] = [
    "not logged in",
    "/login",
    "log in",
    "sign in",
    "unauthorized",
    "authentication",
    "authenticate",
    "api key",
    "auth method",
    "missing environment variable",
];
const PASSING: [&str; 8] =
    ["overloaded", "rate limit", "usage limit", "quota", "connect", "timed out", "fetch failed", "high demand"];

/// An error as a CLI reported it.
#[derive(Debug)]
pub(crate) struct Failure {
    /// Of the model's server, if the CLI gave it.
    pub status: Option<u64>,
    pub text: String,
}

impl Failure {
    pub fn new(text: impl Into<String>) -> Self {
        Self { status: None, text: text.into() }
    }

    fn says(&self, phrases: &[&str]) -> bool {
        let text = self.text.to_lowercase();
        phrases.iter().any(|phrase| text.contains(phrase))
    }
}

impl Program {
    /// None of these is a reason to give up the session.
    pub(crate) fn failed(&self, failure: &Failure) -> Halt {
        let (name, text) = (&self.name, quote(&failure.text));
        let said = notice!("{name} failed: {text}", "{name} でエラーが起きました: {text}");
        match failure.status {
            Some(408 | 429 | 500..) => Halt::Outage(said),
            status if status == Some(401) || failure.says(&LOGGED_OUT) => {
                Halt::Failed(said.then(&self.how_to_log_in()))
            }
            _ if failure.says(&["method not found", "unknown variant"]) => {
                Halt::Failed(said.then(&self.how_to_update()))
            }
            None if failure.says(&PASSING) => Halt::Outage(said),
            _ => Halt::Failed(said),
        }
    }

    pub(crate) fn missing(&self) -> Notice {
        let (name, binary) = (&self.name, self.command.first().map_or("", String::as_str));
        let lack = notice!(
            "`{binary}` is not on PATH, outside the workspace. Install it, or give its path as `clis.agents.{name}.command` in config.yaml.",
            "`{binary}` が PATH（ワークスペースの外）にありません。インストールするか、config.yaml の `clis.agents.{name}.command` にパスを指定してください。",
        );
        let package = self.kind.facts().map(|facts| facts.package);
        let install = package.map(|package| notice!("`npm install -g {package}`", "`npm install -g {package}`"));
        install.iter().fold(lack, Notice::then)
    }

    /// A CLI that ends before it has a session has most likely met a flag that it does not know.
    pub(crate) fn did_not_start(&self, last_words: String) -> Notice {
        let (name, text) = (&self.name, quote(&last_words));
        let fix = if Failure::new(last_words).says(&LOGGED_OUT) { self.how_to_log_in() } else { self.how_to_update() };
        notice!("{name} did not start: {text}", "{name} が起動しませんでした: {text}").then(&fix)
    }

    pub(crate) fn died(&self, last_words: &str) -> Notice {
        let (name, text) = (&self.name, quote(last_words));
        notice!("{name} ended in the middle of its work: {text}", "{name} が処理の途中で終了しました: {text}")
    }

    pub(crate) fn hung(&self, silence: Duration) -> Notice {
        let (name, seconds) = (&self.name, silence.as_secs_f64());
        notice!(
            "{name} was ended after {seconds} s of silence. Say \"continue\" to go on, or raise TIMEOUT_MS.",
            "{name} から {seconds} 秒間応答がないため、終了しました。「続けて」と送るか、TIMEOUT_MS を増やしてください。",
        )
    }

    pub(crate) fn overran(&self, deadline: Duration) -> Notice {
        let (name, seconds) = (&self.name, deadline.as_secs_f64());
        notice!(
            "{name} was ended after {seconds} s of work. Say \"continue\" to go on, or raise CLI_DEADLINE_MS.",
            "{name} の処理が {seconds} 秒を超えたため、終了しました。「続けて」と送るか、CLI_DEADLINE_MS を増やしてください。",
        )
    }

    fn how_to_log_in(&self) -> Notice {
        let name = &self.name;
        let (login, key) = self.kind.facts().map_or((name.as_str(), "KEY"), |facts| (facts.login, facts.key));
        notice!(
            "{name} is not logged in. Run `{login}` and log in, as the user who runs banto. It gets a key only on request: CLI_PASS_ENV={key}.",
            "{name} にログインしていません。banto を動かすユーザーで `{login}` を実行してログインしてください。キーを渡すには CLI_PASS_ENV={key} と設定します。",
        )
    }

    pub(crate) fn how_to_update(&self) -> Notice {
        let name = &self.name;
        match self.kind.facts().map(|facts| (facts.package, facts.tested)) {
            Some((package, tested)) => notice!(
                "It may be too old: banto is tested with {name} {tested}. Update it with `npm install -g {package}@latest`.",
                "バージョンが古い可能性があります（動作確認は {name} {tested}）。`npm install -g {package}@latest` で更新してください。",
            ),
            None => notice!(
                "Check that `clis.agents.{name}.command` starts it in ACP mode, and that it is up to date.",
                "`clis.agents.{name}.command` が ACP モードで起動するものか、バージョンが新しいかを確認してください。",
            ),
        }
    }
}

fn quote(text: &str) -> String {
    format!("`{}`", preview(text, 600).replace('`', "'"))
}
