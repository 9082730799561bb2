//! Asking an admin: before a tool call, or which way to go on.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Notice, Redactor};

#[derive(Clone, Debug)]
pub struct Question {
    /// What would be done, why it needs approval, and what each answer covers.
    pub text: Notice,
    /// What approving for the conversation covers. A later question with the same text here is already answered.
    pub conversation_rule: String,
    /// The same for approving always, which is narrower.
    pub always_rule: String,
    /// With any, the answer is one of these or other words, and leaves no rule.
    pub choices: Vec<Notice>,
    /// How long it stays open, if not for the usual time.
    pub patience: Option<Duration>,
}

impl Question {
    /// It may quote a command that an AI CLI has put a secret in.
    pub fn without_secrets(mut self, redactor: &Redactor) -> Self {
        let notices = self.choices.iter_mut().chain([&mut self.text]);
        let texts = notices.flat_map(|notice| [&mut notice.english, &mut notice.japanese]);
        texts
            .chain([&mut self.conversation_rule, &mut self.always_rule])
            .for_each(|text| redactor.redact_in_place(text));
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Once,
    Conversation,
    Always,
    Deny,
}

impl Answer {
    /// Only a message that is nothing but an answer counts as one.
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().trim_end_matches(['.', '!', '。', '！']).to_lowercase().as_str() {
            "y" | "yes" | "once" | "はい" => Some(Self::Once),
            "conversation" | "この会話" => Some(Self::Conversation),
            "always" | "常に" => Some(Self::Always),
            "n" | "no" | "deny" | "いいえ" => Some(Self::Deny),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Approval {
    Granted {
        by: String,
    },
    Denied {
        by: String,
    },
    /// One of the question's choices, or other words.
    Chosen(String),
    Expired,
    /// The run should wait until this Unix millisecond. An answer wakes it sooner.
    Pending {
        until: i64,
    },
}
