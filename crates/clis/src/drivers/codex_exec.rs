//! Codex, over `exec --json`: one process for each turn. It cannot ask, and its sandbox would let a command read banto's
//! keys, so it works with banto's tools alone.

use banto_core::json::text;
use banto_core::{Response, Usage};
use serde_json::Value;

use super::codex::{began, ended, is_stale, overrides, thread_of};
use super::{Driver, Launch, Out, Prompt, Relay, Setup, Signal, strings};
use crate::fault::Failure;
use crate::lines::count;

/// Its session is the thread's id, and then the tokens so far, since it reports only their sum.
#[derive(Default)]
pub(super) struct CodexExec {
    resumed: String,
    thread: String,
}

pub(super) fn launch(setup: &Setup, relay: Relay) -> Launch {
    let mut arguments = strings([
        "exec",
        "--json",
        "--skip-git-repo-check",
        "--sandbox",
        "read-only",
        "-c",
        r#"approval_policy="never""#,
    ]);
    arguments.extend(overrides(false, relay));
    arguments.extend(setup.model.iter().map(|model| format!("--model={model}")));
    arguments.extend(setup.resume.iter().flat_map(|session| strings(["resume", thread_of(session)])));
    arguments.push("-".into());
    Launch { driver: Box::<CodexExec>::default(), arguments, environment: Vec::new() }
}

impl Driver for CodexExec {
    fn begin(&mut self, setup: &Setup, prompt: Prompt, out: &mut Out) {
        self.resumed = setup.resume.clone().unwrap_or_default();
        let mut blocks = prompt.blocks(Some(&setup.system));
        blocks.extend(
            (!prompt.images.is_empty())
                .then(|| "[The message has images, which cannot be shown to you. Say so.]".into()),
        );
        (out.writes, out.is_last) = (vec![blocks.join("\n\n").into()], true);
    }

    fn read(&mut self, line: &Value, out: &mut Out) {
        let item = &line["item"];
        match (text(&line["type"]), text(&item["type"])) {
            ("thread.started", _) => {
                self.thread = text(&line["thread_id"]).into();
                out.signal(match thread_of(&self.resumed) {
                    "" => Signal::Session(self.thread.clone()),
                    wanted if wanted == self.thread => Signal::Session(self.resumed.clone()),
                    // It starts a new thread in silence for some ids that it does not know.
                    _ => Signal::Stale,
                });
            }
            ("item.started", _) => out.signals.extend(began(item)),
            ("item.completed", "agent_message") => out.signal(Signal::Message(text(&item["text"]).into())),
            ("item.completed", "reasoning") => out.signal(Signal::Reasoning(text(&item["text"]).into())),
            ("item.completed", _) => out.signals.extend(began(item).into_iter().chain([ended(item)])),
            ("turn.completed", _) => {
                let totals =
                    ["input_tokens", "output_tokens", "cached_input_tokens"].map(|key| count(&line["usage"][key]));
                let mut before = self.resumed.split(' ').skip(1).map(|number| number.parse().unwrap_or(0));
                let [input, output, cache_read] = totals.map(|total| total.saturating_sub(before.next().unwrap_or(0)));
                let session = totals.iter().fold(self.thread.clone(), |session, total| format!("{session} {total}"));
                let spent = Usage { input, output, cache_read, ..Usage::default() };
                out.signals.extend([Signal::Spent(spent), Signal::Session(session), Signal::Done]);
            }
            ("turn.failed", _) => out.signal(Signal::Failed(Failure::new(text(&line["error"]["message"])))),
            _ => {}
        }
    }

    fn respond(&mut self, _: Value, _: Response, _: &mut Out) {}

    fn interrupt(&mut self, _: &mut Out) -> bool {
        false
    }

    fn means_stale(&self, last_words: &str) -> bool {
        is_stale(last_words)
    }
}
