//! Takes a tool call through the gate to its result. Whatever goes wrong becomes a result that the model can read.

use banto_core::text::preview;
use banto_core::{
    Approval, Arguments, Call, Concern, Effect, Event, Halt, NOTHING_TO_SAY, Origin, Step, ToolCall, ToolResult,
    notice, worth_saying,
};

use crate::gate::{self, Situation, Verdict};
use crate::turn::Turn;

pub(crate) const OUTCOME_UNKNOWN: &str = "This call was interrupted and its outcome is unknown: it may or may not have taken effect. Check before repeating it.";

pub(crate) enum Attempt {
    Ran(ToolResult, Origin),
    NotRun(String),
    /// Waiting for approval, until this Unix millisecond at the latest.
    Waiting(i64),
}

impl Turn<'_> {
    /// Returns a time if the run must wait for approval.
    pub(crate) async fn use_tool(&mut self, key: &str, call: &ToolCall) -> Result<Option<i64>, Halt> {
        if self.context.own(key).is_none() {
            let (mut result, origin) = match self.attempt(key, call).await? {
                Attempt::Ran(result, origin) => (result, origin),
                Attempt::NotRun(why) => (ToolResult::failure(call, why), Origin::default()),
                Attempt::Waiting(until) => return Ok(Some(until)),
            };
            if result.failed {
                self.host.emit(Event::ToolFailed(preview(&format!("{}: {}", call.name, result.text), 160)));
            }
            self.repeats.warn_if_seen(call, &mut result);
            self.record(key, Step::ToolResult { result, origin }).await?;
        }
        if let Some(Step::ToolResult { result, .. }) = self.context.own(key) {
            self.repeats.note(call, result);
        }
        Ok(None)
    }

    async fn attempt(&mut self, key: &str, call: &ToolCall) -> Result<Attempt, Halt> {
        let started = format!("{key}/started");
        if self.context.own(&started).is_some() {
            return Ok(Attempt::NotRun(OUTCOME_UNKNOWN.into()));
        }
        let (tool, arguments) = match (self.tools.find(&call.name).await, &call.arguments) {
            (Ok(tool), Arguments::Valid(arguments)) => (tool, arguments),
            (Err(why), _) => return Ok(Attempt::NotRun(why)),
            (_, Arguments::Broken(why)) => return Ok(Attempt::NotRun(format!("The call was not run, because {why}."))),
        };
        let name = tool.spec().name;
        if !gate::may_use(self.run, &name, tool.as_ref()) {
            return self.refuse(key, call, gate::not_theirs(self.run, &name, tool.as_ref())).await;
        }
        let is_silence = |text: &str| !text.trim().is_empty() && worth_saying(text).is_none();
        if self.run.duty().is_some() && arguments.get("text").and_then(|text| text.as_str()).is_some_and(is_silence) {
            return Ok(Attempt::NotRun(format!("Nothing to say needs no call. Reply {NOTHING_TO_SAY}.")));
        }
        let about = Call::new(self.run, key, self.audience.clone(), self.is_marked());
        let concerns = match tool.concerns(arguments, &about).await {
            Ok(concerns) => concerns,
            Err(why) => return Ok(Attempt::NotRun(why)),
        };
        if let Some(stopped) = self.pass_gate(key, call, &concerns).await? {
            return Ok(stopped);
        }

        self.host.emit(Event::ToolStarted(preview(&call.to_string(), 120)));
        if !tool.is_idempotent() {
            self.record(&started, Step::Started { what: call.name.clone() }).await?;
        }
        let has = |effect| tool.effects().contains(&effect);
        let web = has(Effect::ReadsWeb);
        let mut origin = Origin {
            untrusted: web || has(Effect::ReadsUntrusted),
            private: has(Effect::ReadsPrivate),
            remembered: has(Effect::Remembers) || has(Effect::Schedules),
            web,
            ..Origin::default()
        };
        let result = match tool.call(arguments, &about).await {
            Ok(output) => {
                origin.untrusted |= output.untrusted;
                (origin.unlocks, origin.is_last) = (output.unlocks, output.is_last);
                ToolResult { images: output.images, failed: false, ..ToolResult::failure(call, output.text) }
            }
            Err(why) => ToolResult::failure(call, why),
        };
        Ok(Attempt::Ran(result, origin))
    }

    /// `None` if the call may go ahead.
    pub(crate) async fn pass_gate(
        &mut self,
        key: &str,
        call: &ToolCall,
        concerns: &[Concern],
    ) -> Result<Option<Attempt>, Halt> {
        for (index, concern) in concerns.iter().enumerate() {
            let situation = Situation {
                run: self.run,
                audience: &self.audience,
                marked: self.is_marked(),
                // A CLI reads files without saying so, and keeps what was recalled for earlier turns.
                holds_private: self.context.has_private() || self.agent.cli.is_some(),
                link_sources: self.context.link_sources(),
                loaded_unmarked: self.context.unlocked_before_untrusted(),
                skip_permissions: self.agent.config.skip_permissions || self.run.input.skips_approvals,
            };
            let question = match gate::judge(&situation, call, concern) {
                Verdict::Allow => continue,
                Verdict::Refuse(why) => return self.refuse(key, call, why).await.map(Some),
                Verdict::Ask(question) => question,
            };
            // The process that resumes may see another concern, and an answer counts only for what was asked.
            let asked = fingerprint(&question.always_rule);
            let why = match self.host.approval(&format!("{key}/approval/{index}/{asked}"), &question).await? {
                Approval::Granted { by } => {
                    let why = format!("{} was approved by {by}.", call.name);
                    tracing::info!(run = %self.run.id, "gate: {why}");
                    self.record(&format!("{key}/approved/{index}"), Step::Decided { allowed: true, why }).await?;
                    continue;
                }
                Approval::Pending { until } => {
                    tracing::info!(run = %self.run.id, "gate: {} is waiting for approval", call.name);
                    return Ok(Some(Attempt::Waiting(until)));
                }
                Approval::Denied { by } => format!(
                    "Refused: the admin ({by}) denied this call. Do not try to get the same effect another way."
                ),
                Approval::Expired | Approval::Chosen(_) => {
                    let name = &call.name;
                    let expired = notice!(
                        "Nobody answered in time, so {name} was not run.",
                        "時間内に回答がなかったため、{name} は実行されませんでした。"
                    );
                    self.host.notify(&format!("{key}/expired"), expired).await?;
                    "Refused: this call needs approval, and nobody answered in time. Say what you wanted to do.".into()
                }
            };
            return self.refuse(key, call, why).await.map(Some);
        }
        tracing::info!(run = %self.run.id, "gate: {} is allowed", call.name);
        Ok(None)
    }

    /// A call that the asker typed is their own, whatever the model has read.
    pub(crate) fn is_marked(&self) -> bool {
        (self.run.untrusted || self.context.has_untrusted()) && self.typed_commands().is_none()
    }

    pub(crate) async fn refuse(&mut self, key: &str, call: &ToolCall, why: String) -> Result<Attempt, Halt> {
        tracing::warn!(run = %self.run.id, "gate: {}: {why}", call.name);
        self.record(&format!("{key}/refused"), Step::Decided { allowed: false, why: why.clone() }).await?;
        Ok(Attempt::NotRun(why))
    }
}

/// For a step's key, so it must be the same in every release.
pub(crate) fn fingerprint(text: &str) -> String {
    banto_core::crypto::short_sha256(text, 8)
}
