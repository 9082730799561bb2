//! What can go wrong, sorted by what the other end does next.

use std::fmt::Display;

use serde_json::{Value, json};

pub(crate) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub enum Fault {
    /// The files may be whole, but this cannot run them.
    Unsupported(String),
    Damaged(String),
    /// Another request may work. The words are those that servers use, since the wire adjusts to them.
    Refused(String),
    Cancelled,
}

impl Fault {
    pub(crate) fn damaged(why: impl Display) -> Self {
        Self::Damaged(why.to_string())
    }

    pub(crate) fn to_event(&self) -> Value {
        match self {
            Self::Unsupported(why) => json!({"error": {"code": "unsupported_model", "message": why}}),
            Self::Damaged(why) => json!({"error": {"code": "damaged_model", "message": why}}),
            Self::Refused(why) => json!({"error": {"code": 400, "message": why}}),
            Self::Cancelled => json!({"error": "cancelled"}),
        }
    }
}

/// The arithmetic fails only if the weights do not have the shapes that the config promises.
impl From<candle_core::Error> for Fault {
    fn from(error: candle_core::Error) -> Self {
        Self::damaged(error)
    }
}

impl From<tokenizers::Error> for Fault {
    fn from(error: tokenizers::Error) -> Self {
        Self::Damaged(format!("its tokenizer: {error}"))
    }
}
