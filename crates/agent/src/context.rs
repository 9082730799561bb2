//! Reads the journal as a conversation that any model accepts, whatever interrupted it in the past.

use std::collections::BTreeMap;

use banto_core::{Entry, Message, Origin, Recalled, Reply, Run, RunId, Step, ToolResult};

use crate::calls::OUTCOME_UNKNOWN;

const NOT_RUN: &str = "The turn was stopped before this call had done anything.";
const ADMINS_ONLY: &str = "[Only admins may see this.]";

pub(crate) struct Context {
    run: RunId,
    entries: Vec<Entry>,
    /// Goes after this run's message, and into no summary.
    pub recalled: Recalled,
    /// A very small model would go on with whatever it read last, tags and all.
    pub recalls_plainly: bool,
}

/// A person's message, or a reply with the results of its calls. History is only ever cut between these.
pub(crate) struct Exchange {
    pub run: RunId,
    pub messages: Vec<Message>,
    pub last_seq: i64,
}

impl Exchange {
    pub fn tokens(&self) -> u64 {
        self.messages.iter().map(Message::tokens).sum()
    }

    /// The calls stay, since they may have had effects.
    fn withhold_results(&mut self) {
        for message in &mut self.messages {
            if let Message::Tool(result) = message {
                (result.text, result.images) =
                    ("[The call ran, but its result could not be shown.]".into(), Vec::new());
            }
        }
    }

    pub fn is_from_person(&self) -> bool {
        matches!(self.messages.first(), Some(Message::User { .. }))
    }
}

impl Context {
    /// In a shared channel, what was read for an admin is not there for the next person to ask about.
    pub fn new(run: &Run, mut entries: Vec<Entry>) -> Self {
        let sees_all = run.person.is_admin() || run.duty().is_some_and(|duty| duty.has_checkout);
        for entry in entries.iter_mut().filter(|entry| !sees_all && entry.run != run.id) {
            match &mut entry.step {
                Step::ToolResult { result: ToolResult { text, images, .. }, origin: Origin { private, .. } }
                | Step::Said { text, images, private, .. }
                    if *private =>
                {
                    (*text, *images, *private) = (ADMINS_ONLY.into(), Vec::new(), false);
                }
                _ => {}
            }
        }
        Self { run: run.id.clone(), entries, recalled: Recalled::default(), recalls_plainly: false }
    }

    pub fn push(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    /// This run's step with the key.
    pub fn own(&self, key: &str) -> Option<&Step> {
        self.own_entries().find(|entry| entry.key == key).map(|entry| &entry.step)
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn runs(&self) -> Vec<&RunId> {
        let mut runs: Vec<_> = self.entries.iter().map(|entry| &entry.run).collect();
        runs.dedup();
        runs
    }

    pub fn own_call_count(&self) -> u64 {
        self.own_entries()
            .map(|entry| if let Step::Replied(reply) = &entry.step { reply.calls.len() as u64 } else { 0 })
            .sum()
    }

    /// Such as `read ×3`.
    pub fn own_tool_counts(&self) -> String {
        let mut counts = BTreeMap::new();
        for entry in self.own_entries() {
            if let Step::ToolResult { result, .. } = &entry.step {
                *counts.entry(&result.tool).or_insert(0) += 1;
            }
        }
        counts.iter().map(|(tool, count)| format!("{tool} ×{count}")).collect::<Vec<_>>().join(", ")
    }

    /// Whether a step in the context holds untrusted text. Earlier ones have left their mark on the run.
    pub fn has_untrusted(&self) -> bool {
        self.entries.iter().any(|entry| entry.step.is_untrusted())
    }

    /// Nothing records what went into a summary, so it counts as private.
    pub fn has_private(&self) -> bool {
        let is_private_quote = |entry: &Entry| matches!(entry.step, Step::Said { private: true, .. });
        self.recalled.private
            || !self.summary().0.is_empty()
            || self.origins().any(|origin| origin.private || origin.remembered)
            || self.entries.iter().any(is_private_quote)
    }

    pub fn unlocked(&self) -> Vec<String> {
        self.origins().flat_map(|origin| origin.unlocks.clone()).collect()
    }

    pub fn unlocked_before_untrusted(&self) -> Vec<String> {
        let steps = self.entries.iter().map(|entry| &entry.step).take_while(|step| !step.is_untrusted());
        steps
            .flat_map(
                |step| if let Step::ToolResult { origin, .. } = step { origin.unlocks.clone() } else { Vec::new() },
            )
            .collect()
    }

    /// The texts whose links the model did not make up: people's messages, and pages as they were fetched.
    pub fn link_sources(&self) -> Vec<&str> {
        let sources = self.entries.iter().filter_map(|entry| match &entry.step {
            Step::Said { text, .. } => Some(text.as_str()),
            Step::ToolResult { result, origin } if origin.web && !result.failed => Some(&result.text),
            _ => None,
        });
        sources.collect()
    }

    fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.entries
            .iter()
            .filter_map(|entry| if let Step::ToolResult { origin, .. } = &entry.step { Some(origin) } else { None })
    }

    /// The latest summary, and the last step that it stands in for.
    pub fn summary(&self) -> (&str, i64) {
        let summary = self.entries.iter().rev().find_map(|entry| match &entry.step {
            Step::Summary { text, through } => Some((text.as_str(), *through)),
            _ => None,
        });
        summary.unwrap_or(("", 0))
    }

    /// All that came after the summary. Each call has exactly one result, and no result lacks its call.
    pub fn exchanges(&self) -> Vec<Exchange> {
        let (_, through) = self.summary();
        let mut exchanges: Vec<Exchange> = Vec::new();
        for entry in self.entries.iter().filter(|entry| entry.seq > through) {
            let messages = match &entry.step {
                Step::Said { text, images, .. } => vec![Message::User { text: text.clone(), images: images.clone() }],
                Step::Replied(reply) => {
                    let unanswered = reply.calls.iter().map(|call| Message::Tool(ToolResult::failure(call, NOT_RUN)));
                    [Message::Assistant(reply.clone())].into_iter().chain(unanswered).collect()
                }
                Step::ToolResult { result, .. } => {
                    // A CLI may begin another call before this one ends.
                    let own = exchanges.iter_mut().rev().take_while(|exchange| exchange.run == entry.run);
                    let answers = |message: &&mut Message| matches!(message, Message::Tool(open) if open.call_id == result.call_id);
                    let Some(slot) = own.flat_map(|exchange| &mut exchange.messages).find(answers) else { continue };
                    *slot = Message::Tool(result.clone());
                    exchanges.last_mut().into_iter().for_each(|last| last.last_seq = entry.seq);
                    continue;
                }
                Step::Started { .. } => {
                    let mut messages = exchanges.last_mut().into_iter().flat_map(|exchange| &mut exchange.messages);
                    if let Some(Message::Tool(open)) =
                        messages.find(|each| matches!(each, Message::Tool(open) if open.text == NOT_RUN))
                    {
                        open.text = OUTCOME_UNKNOWN.into();
                    }
                    continue;
                }
                Step::Withdrawn if !self.went_on_after(entry) => {
                    exchanges.pop_if(|exchange| exchange.is_from_person());
                    if let Some(exchange) = exchanges.last_mut().filter(|exchange| exchange.run == entry.run) {
                        exchange.withhold_results();
                    }
                    continue;
                }
                _ => continue,
            };
            exchanges.push(Exchange { run: entry.run.clone(), messages, last_seq: entry.seq });
        }
        exchanges
    }

    /// The summary comes as a user's message, because many templates allow a system message only at the start.
    pub fn messages(&self) -> Vec<Message> {
        let mut messages = Vec::new();
        let (summary, through) = self.summary();
        if !summary.is_empty() {
            messages
                .push(Message::user(format!("<summary>\n{}\n</summary>", summary.replace("</summary", "</ summary"))));
        }
        // The request that is being worked on is never left to a summary.
        for entry in self.own_entries().filter(|entry| entry.seq <= through) {
            if let Step::Said { text, images, .. } = &entry.step {
                messages.push(Message::User { text: text.clone(), images: images.clone() });
            }
        }
        let opening = messages.len();
        for exchange in self.exchanges() {
            // Two turns in a row from a person mean that the first was stopped, or failed.
            if exchange.is_from_person() && messages.len() > opening {
                match messages.last_mut() {
                    Some(Message::User { text, .. }) => text.push_str("\n[That message was not answered.]"),
                    Some(Message::Tool(_)) => {
                        messages.push(Message::Assistant(Reply { text: "[Stopped here.]".into(), ..Reply::default() }));
                    }
                    _ => {}
                }
            }
            messages.extend(exchange.messages);
        }
        let last_said = messages.iter_mut().rfind(|message| matches!(message, Message::User { .. }));
        if let Some(Message::User { text, .. }) = last_said.filter(|_| !self.recalled.text.is_empty()) {
            *text = self.with_recalled(text);
        }
        messages
    }

    fn with_recalled(&self, said: &str) -> String {
        if !self.recalls_plainly {
            return format!("{said}\n\n{}", self.recalled.text);
        }
        let notes = self.recalled.text.lines().filter(|line| !(line.starts_with('<') && line.ends_with('>')));
        format!("Notes, which may be of no use:\n{}\n\n{said}", Vec::from_iter(notes).join("\n"))
    }

    /// A run that crashed between giving up and recording that is tried again, and may then succeed.
    fn went_on_after(&self, entry: &Entry) -> bool {
        let is_later_reply =
            |other: &Entry| other.run == entry.run && other.seq > entry.seq && matches!(other.step, Step::Replied(_));
        entry.run == self.run || self.entries.iter().any(is_later_reply)
    }

    fn own_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.run == self.run)
    }
}
