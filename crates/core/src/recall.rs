//! The seams around memory: how any engine gets it, and how it gets vectors.

use async_trait::async_trait;

use crate::{Audience, Run, RunId};

#[async_trait]
pub trait Recall: Send + Sync {
    /// What to put after the run's message. It is never journalled, so only what a reply repeats of it is stored again.
    async fn recall(&self, occasion: &Occasion<'_>) -> Recalled;
}

pub struct Occasion<'a> {
    pub run: &'a Run,
    pub audience: &'a Audience,
    /// The model can read these runs anyway.
    pub in_context: Vec<&'a RunId>,
    /// Whether records that the asker cannot trust may be among it.
    pub takes_untrusted: bool,
    pub most_tokens: u64,
}

#[derive(Debug, Default)]
pub struct Recalled {
    pub text: String,
    pub untrusted: bool,
    /// Some of it is not for everyone.
    pub private: bool,
}

#[async_trait]
pub trait Embedder: Send + Sync {
    /// Vectors under different names cannot be compared.
    fn name(&self) -> String;

    /// Whether its tokens count towards the day's budget.
    fn is_metered(&self) -> bool;

    /// One vector for each text.
    async fn embed(&self, texts: &[&str], purpose: Purpose) -> Result<Vec<Vec<f32>>, EmbedError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Someone is waiting for it.
    Query,
    Passage,
}

#[derive(Debug)]
pub struct EmbedError {
    pub why: String,
    /// The server may object to one of the texts, and take the others.
    pub is_refusal: bool,
}
