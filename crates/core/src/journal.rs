//! The journal: a run's steps, appended as they happen. A conversation's history is its runs' steps, in order.

use serde::{Deserialize, Serialize};

use crate::{Arguments, Image, Redactor, Reply, RunId, ToolResult};

/// Stored with every step. Raise it when a stored step would be misread by the code before the change.
pub const STEP_VERSION: i64 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// The position in the conversation, counted across its runs.
    pub seq: i64,
    pub run: RunId,
    /// Unique within the run. A resumed run looks here for what it has already done.
    pub key: String,
    #[serde(flatten)]
    pub step: Step,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Step {
    /// The asker's message, as the model reads it.
    Said {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
        /// It quotes or carries something that no admin wrote.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        untrusted: bool,
        /// It quotes something that only an admin may have.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        private: bool,
    },
    /// The model could not take the message or the tool results just before this, so later requests leave them out.
    Withdrawn,
    Replied(Reply),
    /// Something that must not happen twice is about to happen. With no result after it, its outcome is unknown.
    Started {
        what: String,
    },
    ToolResult {
        #[serde(flatten)]
        result: ToolResult,
        #[serde(flatten)]
        origin: Origin,
    },
    /// What the gate made of a call that was more than ordinary work.
    Decided {
        allowed: bool,
        why: String,
    },
    /// The result of an effect other than a model or tool call, such as a push.
    Effect {
        result: serde_json::Value,
    },
    /// Stands in for every step up to and including `through`.
    Summary {
        text: String,
        through: i64,
    },
    /// The context starts afresh after this step.
    Reset,
    /// Something that banto told the asker. The model never sees it.
    Notice {
        text: String,
    },
}

impl Step {
    pub fn is_untrusted(&self) -> bool {
        match self {
            Self::Said { untrusted, .. } => *untrusted,
            Self::ToolResult { origin, .. } => origin.untrusted,
            _ => false,
        }
    }
}

/// What a tool result brought into the context.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// Text that the asker did not write.
    pub untrusted: bool,
    pub private: bool,
    /// Memory, which this conversation's people may see and the world may not.
    pub remembered: bool,
    /// A public page, whose links may be followed.
    pub web: bool,
    /// Tools to offer from now on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unlocks: Vec<String>,
    /// The turn ends with it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_last: bool,
}

impl Step {
    /// The journal is what later prompts and all transcripts are made from, so secrets stop here. An AI CLI can come across
    /// one that banto never showed it. What is signed cannot be changed.
    pub fn hide_secrets(&mut self, redactor: &Redactor) {
        match self {
            Self::Said { text, .. }
            | Self::Summary { text, .. }
            | Self::Notice { text }
            | Self::Started { what: text }
            | Self::Decided { why: text, .. }
            | Self::ToolResult { result: ToolResult { text, .. }, .. } => redactor.redact_in_place(text),
            Self::Replied(Reply { text, reasoning, calls, pending_answer, .. }) => {
                [text, reasoning].into_iter().chain(pending_answer).for_each(|text| redactor.redact_in_place(text));
                for call in calls {
                    if let Arguments::Valid(arguments) = &mut call.arguments {
                        arguments.values_mut().for_each(|value| redactor.redact_json(value));
                    }
                }
            }
            Self::Effect { result } => redactor.redact_json(result),
            Self::Withdrawn | Self::Reset => {}
        }
    }
}
