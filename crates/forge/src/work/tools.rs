//! A task's tools, besides the usual ones for files and commands. None of them writes to the forge.

use std::sync::Arc;

use async_trait::async_trait;
use banto_agent::Toolbox;
use banto_core::arguments::{Args, spec};
use banto_core::text::clip_middle;
use banto_core::{Call, Effect, Shelf, Step, Tool, ToolOutput, ToolSpec};
use serde_json::{Map, Value, json};

use super::planning::texts_in;
use super::publishing::ci_report;
use super::setup::Installer;
use super::{Work, prompts};
use crate::checkout::Checkout;
use crate::config::Network;
use crate::forges::Spot;
use crate::site::Site;
use crate::task::Progress;
use crate::workshop::Workshop;

const READ_TOKENS: u64 = 8000;
const ASK: &str = "askOnIssue";
const GIVE_UP: &str = "giveUp";
const REPLY: &str = "replyToComment";
const NAME_CHECKS: &str = "nameChecks";

impl Work<'_> {
    /// With the names that the task declares to the gate.
    pub(super) fn toolbox(&self, workshop: &Arc<Workshop>) -> (Toolbox, Vec<String>) {
        let (parts, config) = (&self.tasks.parts, &self.tasks.config);
        let mut usual = parts.tools.clone();
        usual.sandbox = workshop.sandbox.config.clone();
        let mut tools = usual.tools(&workshop.workspace, &parts.client);
        tools.retain(|tool| match tool.spec().name.as_str() {
            "text_editor" => config.workshop.has_editor,
            _ => config.workshop.network != Network::Never || !tool.effects().contains(&Effect::ReadsWeb),
        });
        let (site, at, checkout) = (self.site.clone(), self.task.main_spot().clone(), self.checkout.clone());
        tools.push(Arc::new(ReadIssue { site: site.clone(), repo: at.repo.clone() }));
        tools.push(Arc::new(ReadCi { site, at, checkout: checkout.clone() }));
        tools.push(Arc::new(Install { installer: self.installer(), workshop: workshop.clone(), checkout }));
        let may_ask = self.task.progress.counts.questions < config.planning.max_questions;
        let signals = [ASK, GIVE_UP, REPLY, NAME_CHECKS].into_iter().filter(|name| may_ask || *name != ASK);
        tools.extend(signals.map(|name| Arc::new(Signal(name)) as Arc<dyn Tool>));

        let servers = parts.servers.for_tasks();
        let names = tools
            .iter()
            .map(|tool| tool.spec().name)
            .chain(servers.servers.iter().map(|server| format!("{}_*", server.name())));
        let names = names.collect();
        (Toolbox { tools, shelves: vec![Arc::new(servers) as Arc<dyn Shelf>] }, names)
    }
}

/// What the model has asked of banto during a turn. It is read from the journal, so a crash loses none of it.
#[derive(Default)]
pub(super) struct Signals {
    pub question: Option<String>,
    pub gave_up: Option<String>,
}

impl Signals {
    pub fn read(steps: &[Step], progress: &mut Progress, max_questions: u64) -> Self {
        let mut signals = Self::default();
        for call in steps.iter().flat_map(|step| if let Step::Replied(reply) = step { &reply.calls[..] } else { &[] }) {
            let arguments = call.arguments.to_json();
            let text = |name: &str| arguments[name].as_str().filter(|text| !text.trim().is_empty()).map(String::from);
            match call.name.as_str() {
                ASK if progress.counts.questions < max_questions => signals.question = text("question"),
                GIVE_UP => signals.gave_up = text("reason").or(Some("No reason was given.".into())),
                NAME_CHECKS => {
                    // One that has been run cannot be taken back.
                    let ran =
                        progress.proof.iter().filter(|proof| proof.are_models_choice).flat_map(|proof| &proof.checks);
                    let mut checks = Vec::from_iter(ran.map(|ran| ran.command.clone()));
                    checks.extend(Vec::from_iter(
                        texts_in(&arguments["commands"]).into_iter().filter(|new| !checks.contains(new)),
                    ));
                    progress.checks = checks;
                }
                REPLY => {
                    let thread =
                        progress.threads.iter_mut().find(|thread| Some(&thread.comment) == text("comment").as_ref());
                    thread.into_iter().for_each(|thread| thread.reply = text("reply"));
                }
                _ => {}
            }
        }
        signals
    }
}

/// A tool whose call is all that there is to it.
struct Signal(&'static str);

#[async_trait]
impl Tool for Signal {
    fn spec(&self) -> ToolSpec {
        let text = json!({"type": "string"});
        match self.0 {
            ASK => spec(
                ASK,
                "Ask what only a person can decide. The task waits for the answer.",
                &["question"],
                json!({"question": text}),
            ),
            GIVE_UP => spec(
                GIVE_UP,
                "Say that what you were asked to do cannot be done.",
                &["reason"],
                json!({"reason": text}),
            ),
            REPLY => {
                let properties =
                    json!({"comment": {"type": "string", "description": "Such as remark/12"}, "reply": text});
                spec(
                    REPLY,
                    "Answer a comment in its thread, once the work has passed.",
                    &["comment", "reply"],
                    properties,
                )
            }
            _ => {
                let description =
                    "Name the project's checks, as its documents give them. banto runs these if it finds none itself.";
                spec(NAME_CHECKS, description, &["commands"], json!({"commands": {"type": "array", "items": text}}))
            }
        }
    }

    fn effects(&self) -> &'static [Effect] {
        &[]
    }

    async fn call(&self, arguments: &Map<String, Value>, _: &Call) -> Result<ToolOutput, String> {
        for name in texts_in(&self.spec().parameters["required"]) {
            arguments.get(&name).ok_or_else(|| format!("`{name}` is missing. Give it, and call again."))?;
        }
        Ok(String::from(if [ASK, GIVE_UP].contains(&self.0) { "Noted. End your turn now." } else { "Noted." }).into())
    }
}

struct Install {
    installer: Installer,
    workshop: Arc<Workshop>,
    checkout: Arc<Checkout>,
}

#[async_trait]
impl Tool for Install {
    fn spec(&self) -> ToolSpec {
        spec(
            "installDependencies",
            "Have banto install again, after you have changed what the project depends on.",
            &[],
            json!({}),
        )
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::ReadsUntrusted, Effect::Writes, Effect::Executes]
    }

    fn is_idempotent(&self) -> bool {
        true
    }

    async fn call(&self, _: &Map<String, Value>, _: &Call) -> Result<ToolOutput, String> {
        let tree =
            async { self.checkout.tree(&self.checkout.stage().await?).await }.await.map_err(|error| error.why)?;
        let commands = self.installer.commands(&tree);
        self.workshop
            .install(&commands)
            .await
            .map_or_else(|| Ok(format!("These ran: {commands:?}").into()), |ran| Err(prompts::ran(&ran)))
    }
}

struct ReadIssue {
    site: Arc<Site>,
    repo: String,
}

#[async_trait]
impl Tool for ReadIssue {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"number": {"type": "integer"}, "pull_request": {"type": "boolean"}});
        spec(
            "readIssue",
            "Read one of this repository's issues or pull requests, with its comments.",
            &["number"],
            properties,
        )
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::ReadsUntrusted]
    }

    async fn call(&self, arguments: &Map<String, Value>, _: &Call) -> Result<ToolOutput, String> {
        let (args, forge) = (Args(arguments), &self.site.forge);
        let number = args.optional(&["number"])?.ok_or("`number` is missing. Give it, and call again.")?;
        let at = Spot { repo: self.repo.clone(), is_pull: args.optional(&["pull_request"])?.unwrap_or(false), number };
        let item = forge.item(&at).await.map_err(|error| error.to_string())?;
        let comments = forge.comments(&item.at).await.map_err(|error| error.to_string())?;
        let start = format!(
            "{} by {} ({}): {}\n{}",
            item.at,
            item.author.login,
            if item.is_open { "open" } else { "closed" },
            item.title,
            item.body
        );
        let others = comments.iter().filter(|comment| !comment.text.contains(crate::markup::MARK));
        let text =
            others.fold(start, |all, comment| format!("{all}\n\n{} wrote:\n{}", comment.author.login, comment.text));
        Ok(prompts::tagged("issue", &clip_middle(&text, READ_TOKENS)).into())
    }
}

struct ReadCi {
    site: Arc<Site>,
    at: Spot,
    checkout: Arc<Checkout>,
}

#[async_trait]
impl Tool for ReadCi {
    fn spec(&self) -> ToolSpec {
        spec(
            "readCi",
            "Read what CI says of the branch's last pushed commit, with the logs of failed jobs.",
            &[],
            json!({}),
        )
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::ReadsUntrusted]
    }

    async fn call(&self, _: &Map<String, Value>, _: &Call) -> Result<ToolOutput, String> {
        let commit = self.checkout.pushed().await.map_err(|error| error.why)?;
        let report =
            async { ci_report(&self.site, &self.at, &commit, &self.site.forge.checks(&self.at, &commit).await?).await };
        Ok(prompts::tagged("ci", &report.await.map_err(|error| error.to_string())?).into())
    }
}
