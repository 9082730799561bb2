//! The seam between the outbox and a place where people read.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Place, Run};

#[async_trait]
pub trait Surface: Send + Sync {
    /// The messages that a piece takes. It must give the same ones each time, since delivery resumes by counting them.
    fn divide(&self, piece: &Piece) -> Vec<String> {
        vec![piece.text.clone()]
    }

    /// Shows one message, and returns the platform's id for it, if it has one.
    async fn send(&self, part: &Part<'_>) -> Result<Option<String>, SendError>;

    /// Asked before a message is sent again after an attempt whose outcome was never recorded.
    async fn find_earlier(&self, part: &Part<'_>) -> Earlier;

    /// Nothing more will be tried for this piece.
    fn settled(&self, _piece: &Piece, _has_arrived: bool) {}
}

/// One row of the outbox.
#[derive(Clone, Debug)]
pub struct Piece {
    /// `RUN/KEY`.
    pub id: String,
    pub run: Run,
    pub place: Place,
    pub kind: PieceKind,
    pub text: String,
    /// Unix milliseconds.
    pub created_at: i64,
    /// The platform's id for the run's draft, which this piece takes the place of.
    pub draft: Option<String>,
}

/// One message of a piece.
#[derive(Debug)]
pub struct Part<'a> {
    pub piece: &'a Piece,
    pub index: usize,
    pub is_last: bool,
    pub text: &'a str,
    /// The platform's id for the message that went to the place before this one.
    pub follows: Option<&'a str>,
}

impl Part<'_> {
    /// Stable across attempts, so it serves as an idempotency key.
    pub fn key(&self) -> String {
        format!("{}#{}", self.piece.id, self.index)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PieceKind {
    /// A message that is edited as the run goes on, until the run's next piece takes its place.
    Draft,
    Notice,
    /// A request for approval.
    Question,
    /// A message that is no answer to the run's asker.
    Post,
    /// The text is the file's path.
    File,
    /// Empty if the run is deliberately quiet.
    Reply,
    /// Why a person or a limit ended the run. Anyone may read it.
    Stopped,
    /// What went wrong, in words for the operator.
    Failure,
}

impl PieceKind {
    /// Every run with a place has exactly one such piece, as its last.
    pub fn is_result(self) -> bool {
        matches!(self, Self::Reply | Self::Stopped | Self::Failure)
    }
}

#[derive(Debug)]
pub enum SendError {
    /// It was not sent, and may be later: after the platform's own delay, if it named one.
    Later(Option<Duration>),
    /// The request went out and no answer came back.
    Unsure,
    Never(String),
}

#[derive(Debug)]
pub enum Earlier {
    Found(Option<String>),
    /// It is not there, or the platform drops repeats of its key.
    SafeToSend,
    AskLater(Option<Duration>),
    CannotTell,
}
