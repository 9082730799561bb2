//! How far a turn has got. It stays with the process, so that it lasts while the turn is parked.

use std::collections::HashMap;

use banto_core::{Ask, Event, Happening, Host, Run, RunId, ToolCall, ToolResult, Usage};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::drivers::{Prompt, Signal};

pub(crate) struct TurnState {
    pub prompt: Prompt,
    pub run: Option<RunId>,
    /// Another turn may follow soon.
    pub is_worth_keeping: bool,
    pub may_be_empty: bool,
    is_shown: bool,
    pub has_session: bool,
    /// Since the last tool call, and before that.
    pub said: String,
    said_before: String,
    /// `said` is a whole message, so more text begins another.
    is_whole: bool,
    /// The CLI's own calls, by its ids, and whether each brings outside text.
    open_calls: HashMap<String, (ToolCall, bool)>,
    pub waiting: Option<Waiting>,
    pub spent: Usage,
    pub is_counted: bool,
}

pub(crate) enum Waiting {
    Driver(Ask, Value),
    Mcp(ToolCall, oneshot::Sender<ToolResult>),
}

impl TurnState {
    pub fn new(prompt: Prompt, run: Option<&Run>, is_shown: bool) -> Self {
        let is_job = run.is_some_and(|run| run.duty().is_some());
        Self {
            prompt,
            run: run.map(|run| run.id.clone()),
            is_worth_keeping: run.is_some() && !is_job,
            may_be_empty: is_job,
            is_shown,
            has_session: false,
            said: String::new(),
            said_before: String::new(),
            is_whole: false,
            open_calls: HashMap::new(),
            waiting: None,
            spent: Usage::default(),
            is_counted: false,
        }
    }

    /// Its last message.
    pub fn answer(&self) -> &str {
        if self.said.trim().is_empty() { &self.said_before } else { &self.said }.trim()
    }

    pub fn has_begun(&self, call: &str) -> bool {
        self.open_calls.contains_key(call)
    }

    pub fn is_using_a_tool(&self) -> bool {
        !self.open_calls.is_empty()
    }

    fn take_said(&mut self) -> String {
        let said = std::mem::take(&mut self.said);
        if !said.trim().is_empty() {
            self.said_before.clone_from(&said);
        }
        self.is_whole = false;
        said
    }

    fn show(&self, host: &dyn Host, event: Event) {
        if self.is_shown {
            host.emit(event);
        }
    }

    fn say(&mut self, host: &dyn Host, text: String) {
        if self.is_whole {
            self.take_said();
            self.show(host, Event::Discard);
        }
        self.said.push_str(&text);
        self.show(host, Event::Text(text));
    }

    pub fn request(&mut self) -> Option<Happening> {
        Some(match self.waiting.as_ref()? {
            // Without a plan file, the plan is what it has just said.
            Waiting::Driver(Ask::Plan(plan), _) if plan.is_empty() => {
                Happening::Asks(Ask::Plan(self.said_before.clone()))
            }
            Waiting::Driver(ask, _) => Happening::Asks(ask.clone()),
            Waiting::Mcp(call, _) => Happening::Calls { call: call.clone(), said: self.take_said() },
        })
    }

    /// Deals with a signal that does not end the turn.
    pub fn note(&mut self, signal: Signal, host: &dyn Host) -> Option<Happening> {
        match signal {
            Signal::Text(text) => self.say(host, text),
            Signal::Message(text) => {
                if self.said.is_empty() || self.is_whole {
                    self.say(host, text.clone());
                }
                (self.said, self.is_whole) = (text, true);
            }
            Signal::Reasoning(text) => self.show(host, Event::Reasoning(text)),
            Signal::Spent(usage) => {
                self.spent = self.spent + usage;
                self.is_counted = true;
            }
            Signal::Began { id, call, is_from_outside } if !self.open_calls.contains_key(&id) => {
                self.open_calls.insert(id, (call.clone(), is_from_outside));
                return Some(Happening::Began { said: self.take_said(), call });
            }
            Signal::Ended { id, text, failed } => {
                let (call, is_from_outside) = self.open_calls.remove(&id)?;
                return Some(Happening::Ended {
                    result: ToolResult { failed, ..ToolResult::failure(&call, text) },
                    is_from_outside,
                });
            }
            Signal::Asks(ask, request) => self.waiting = Some(Waiting::Driver(ask, request)),
            _ => {}
        }
        None
    }
}
