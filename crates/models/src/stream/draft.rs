//! A reply as it grows. Every wire feeds one of these, so the rules for a finished reply stand once.

use banto_core::text::{json_in, tokens};
use banto_core::{Event, Reply, Request, Usage};
use serde_json::{Map, Value};

use super::calls::{Calls, Fragment};
use super::text_calls;
use super::think::{Part, ThinkFilter};
use crate::failure::{Failure, Kind};

pub(crate) struct Draft<'a> {
    request: Request<'a>,
    /// For the wire to keep what it must send back later: signed blocks of reasoning, and anything else by name.
    pub signed: Vec<Value>,
    pub opaque: Map<String, Value>,
    text: String,
    /// How much of `text` has gone out as events.
    shown: usize,
    reasoning: String,
    filter: ThinkFilter,
    /// Text is held back until a closing think tag, because this model is known to leave out the opening one.
    expects_thought: bool,
    opened_in_thought: bool,
    calls: Calls,
    usage: Usage,
    stop: Option<Stop>,
    progress: Progress,
    written_bytes: u64,
    events: Vec<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    Nothing,
    Writing,
    /// A finish reason has come, though usage may follow.
    Finished,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stop {
    Complete,
    OutputLimit,
    Filtered,
    ServerError,
}

impl<'a> Draft<'a> {
    pub fn new(request: Request<'a>, expects_thought: bool) -> Self {
        Self {
            request,
            signed: Vec::new(),
            opaque: Map::new(),
            text: String::new(),
            shown: 0,
            reasoning: String::new(),
            filter: ThinkFilter::default(),
            expects_thought,
            opened_in_thought: false,
            calls: Calls::default(),
            usage: Usage::default(),
            stop: None,
            progress: Progress::Nothing,
            written_bytes: 0,
            events: Vec::new(),
        }
    }

    pub fn text(&mut self, delta: &str) {
        if delta.is_empty() {
            return;
        }
        self.grow(delta.len());
        for part in self.filter.push(delta) {
            self.take(part);
        }
        let may_be_thought = self.expects_thought && !self.filter.has_seen_tag();
        let may_be_call = self.shown == 0 && !self.request.tools.is_empty() && text_calls::may_begin(&self.text);
        if !may_be_thought && !may_be_call {
            self.show();
        }
    }

    /// Separates a further message in the same reply from the one before.
    pub fn paragraph(&mut self) {
        if !self.text.is_empty() {
            self.text("\n\n");
        }
    }

    pub fn reasoning(&mut self, delta: &str) {
        self.grow(delta.len());
        self.think(delta);
    }

    pub fn call(&mut self, fragment: Fragment) {
        let added = self.calls.push(fragment);
        self.grow(added);
    }

    /// The final form of a call, which replaces whatever was streamed for it.
    pub fn whole_call(&mut self, fragment: Fragment) {
        self.grow(fragment.name.len());
        self.calls.replace(fragment);
    }

    /// Counts only grow during a stream, and many events carry zeros.
    pub fn report(&mut self, usage: Usage) {
        let so_far = &mut self.usage;
        so_far.input = so_far.input.max(usage.input);
        so_far.output = so_far.output.max(usage.output);
        so_far.cache_read = so_far.cache_read.max(usage.cache_read);
        so_far.cache_write = so_far.cache_write.max(usage.cache_write);
    }

    /// An unfamiliar reason is a normal finish. Whether there are tool calls never depends on it.
    pub fn stop(&mut self, reason: &str) {
        self.stop = Some(match reason.to_lowercase().as_str() {
            "" | "null" => return,
            "length" | "max_tokens" | "max_output_tokens" | "model_length" | "model_context_window_exceeded" => {
                Stop::OutputLimit
            }
            "refusal" | "safety" | "recitation" => Stop::Filtered,
            reason if reason.starts_with("content_filter") => Stop::Filtered,
            "error" | "abort" | "insufficient_system_resource" => Stop::ServerError,
            _ => Stop::Complete,
        });
        self.advance(Progress::Finished);
    }

    pub fn close(&mut self) {
        self.advance(Progress::Closed);
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    pub fn written_bytes(&self) -> u64 {
        self.written_bytes
    }

    pub fn has_text(&self) -> bool {
        self.filter.has_seen_text()
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn has_cost(&self) -> bool {
        self.progress != Progress::Nothing || self.usage != Usage::default()
    }

    pub fn opened_in_thought(&self) -> bool {
        self.opened_in_thought
    }

    pub fn was_cut_short(&self) -> bool {
        matches!(self.stop, Some(Stop::OutputLimit | Stop::Filtered))
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        let events = std::mem::take(&mut self.events);
        if self.request.hidden { Vec::new() } else { events }
    }

    /// What the server reported, with an estimate for whatever it left out or gave as zero.
    pub fn usage(&self, estimated_input: u64) -> Usage {
        let written = tokens(&self.text) + tokens(&self.reasoning) + self.calls.tokens();
        let mut usage = self.usage;
        if usage.input == 0 {
            (usage.input, usage.estimated) = (estimated_input, true);
        }
        // A stream that broke off has reported its output only as far as the start.
        if usage.output == 0 || self.progress < Progress::Finished {
            usage.estimated |= written > usage.output;
            usage.output = usage.output.max(written);
        }
        usage
    }

    /// Call once, after the body has ended properly.
    pub fn finish(&mut self, model: String) -> Result<Reply, Failure> {
        if self.stop == Some(Stop::ServerError) {
            return Err(Failure::new(Kind::CutOff, "the server broke its answer off"));
        }
        if let Some(part) = self.filter.end() {
            self.take(part);
        }
        if self.calls.is_empty()
            && self.request.schema.is_none()
            && let Some((calls, prose)) = text_calls::find(&self.text, self.request.tools)
        {
            calls.into_iter().for_each(|(name, arguments)| self.calls.add(name, arguments));
            self.discard();
            self.text = prose;
        }
        let calls = std::mem::take(&mut self.calls).finish(self.request.messages, self.was_cut_short());
        if calls.is_empty() {
            self.check_answer()?;
        }
        self.show();
        // Only a reply with calls is ever continued, so only its reasoning has to go back.
        if !calls.is_empty() && !self.signed.is_empty() {
            self.opaque.insert("signed".into(), std::mem::take(&mut self.signed).into());
        }
        let (text, reasoning) = (self.text.trim_end().into(), std::mem::take(&mut self.reasoning));
        Ok(Reply { model, text, reasoning, calls, opaque: std::mem::take(&mut self.opaque), pending_answer: None })
    }

    fn check_answer(&mut self) -> Result<(), Failure> {
        let fault = if self.text.trim().is_empty() {
            if self.request.may_be_empty && !self.was_cut_short() {
                return Ok(());
            }
            "the reply was empty"
        } else if self.request.schema.is_none() {
            return Ok(());
        } else if let Some(json) = json_in(&self.text) {
            self.discard();
            self.text = json.to_string();
            return Ok(());
        } else {
            "the reply was not the JSON that was asked for"
        };
        Err(match self.stop {
            Some(Stop::OutputLimit) => {
                Failure::new(Kind::NoRoomToAnswer, "it reached its output limit before it had answered")
            }
            Some(Stop::Filtered) => Failure::new(Kind::Declined, "the model or its content filter declined to answer"),
            _ => Failure::new(Kind::Empty, fault),
        })
    }

    fn take(&mut self, part: Part) {
        match part {
            Part::Text(text) => self.text.push_str(if self.text.is_empty() { text.trim_start() } else { &text }),
            Part::Thought(thought) => self.think(&thought),
            Part::AllWasThought => {
                let thought = self.discard();
                self.opened_in_thought = !thought.is_empty();
                self.think(&thought);
            }
        }
    }

    fn show(&mut self) {
        if let Some(new) = self.text.get(self.shown..).filter(|new| !new.is_empty()) {
            self.events.push(Event::Text(new.into()));
            self.shown = self.text.len();
        }
    }

    fn discard(&mut self) -> String {
        if std::mem::take(&mut self.shown) > 0 {
            self.events.push(Event::Discard);
        }
        std::mem::take(&mut self.text)
    }

    fn think(&mut self, thought: &str) {
        if !thought.is_empty() {
            self.reasoning.push_str(thought);
            self.events.push(Event::Reasoning(thought.into()));
        }
    }

    fn grow(&mut self, bytes: usize) {
        if bytes > 0 {
            self.written_bytes += bytes as u64;
            self.advance(Progress::Writing);
        }
    }

    fn advance(&mut self, progress: Progress) {
        self.progress = self.progress.max(progress);
    }
}
