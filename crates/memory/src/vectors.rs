//! Search by meaning, if there is a model for embeddings. When that fails, search by words goes on alone.

use std::collections::BTreeMap;
use std::time::Duration;

use banto_core::text::tokens;
use banto_core::{EmbedError, Embedder, Purpose};
use banto_store::{Reader, StoreError};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use tokio::time::timeout;

use crate::Memory;
use crate::passages::pieces;
use crate::search::{Effort, Search};

const RECORDS_AT_ONCE: u32 = 32;
const PIECES_AT_ONCE: usize = 64;
/// A search compares only the newest pieces that its reader can see.
const PAGE: u32 = 1000;
const PAGES: usize = 20;
const RECALL_PAGES: usize = 5;
const NEAREST: usize = 20;
/// Below this, most models' vectors have nothing to do with each other.
const LEAST_SIMILARITY: f32 = 0.3;
/// A reply is waiting.
const RECALL_PATIENCE: Duration = Duration::from_secs(3);

/// A record whose meaning is near a query's.
pub(crate) struct Near {
    pub id: i64,
    /// The number of its nearest piece.
    pub piece: usize,
    /// By how much its similarity passes that of records which are only somewhat near. That differs from model to model.
    pub nearness: f32,
}

impl Memory {
    /// Embeds up to `batches` lots of records. The error says why it stopped.
    pub async fn embed_new(&self, batches: usize) -> Result<(), String> {
        let Some(embedder) = &self.embedder else { return Ok(()) };
        let (model, unstored) = (embedder.name(), |error: StoreError| error.to_string());
        for _ in 0..batches {
            let records = self.store.unembedded(&model, RECORDS_AT_ONCE).await.map_err(unstored)?;
            let numbered = records.iter().flat_map(|record| {
                pieces(&record.text).into_iter().map(str::trim).enumerate().map(|each| (record.id, each))
            });
            let (all, mut vectors) = (Vec::from_iter(numbered), Vec::new());
            for some in all.chunks(PIECES_AT_ONCE) {
                let texts = Vec::from_iter(some.iter().map(|(_, (_, text))| if text.is_empty() { "." } else { *text }));
                let made = self.embed_all_it_takes(embedder.as_ref(), &texts).await.map_err(|error| error.why)?;
                vectors.extend(some.iter().zip(made).map(|((id, (number, _)), vector)| (*id, *number, pack(&vector))));
            }
            if vectors.is_empty() {
                break;
            }
            self.store.add_vectors(&model, &vectors).await.map_err(unstored)?;
        }
        Ok(())
    }

    /// Nearest first.
    pub(crate) async fn by_meaning(
        &self,
        reader: &Reader,
        search: &Search<'_>,
        effort: Effort,
    ) -> Result<Vec<Near>, StoreError> {
        let Some(embedder) = self.embedder.as_ref().filter(|_| !search.query.trim().is_empty()) else {
            return Ok(Vec::new());
        };
        let (patience, pages) =
            if effort == Effort::Asked { (Duration::MAX, PAGES) } else { (RECALL_PATIENCE, RECALL_PAGES) };
        let wanted = match timeout(patience, self.embed(embedder.as_ref(), &[search.query], Purpose::Query)).await {
            Ok(Ok(vectors)) => vectors.concat(),
            failed => {
                tracing::warn!(
                    "searching by words alone: {}",
                    failed.ok().and_then(Result::err).map_or("no embedding came in time".into(), |error| error.why)
                );
                return Ok(Vec::new());
            }
        };
        let (mut similarities, mut before) = (BTreeMap::new(), i64::MAX);
        for _ in 0..pages {
            let page = self.store.vectors(reader, &embedder.name(), search.days, before, PAGE).await?;
            similarities.extend(page.iter().map(|(id, piece, vector)| ((*id, *piece), similarity(&wanted, vector))));
            // The page may end in the middle of a record, so the next begins with that record.
            match page.last() {
                Some((id, ..)) if page.len() == PAGE as usize => before = (id + 1).min(before - 1),
                _ => break,
            }
        }
        Ok(nearest(&Vec::from_iter(similarities), NEAREST.max(search.limit)))
    }

    /// A text that the server refuses gets an empty vector, so that it does not hold up all later ones.
    async fn embed_all_it_takes(&self, embedder: &dyn Embedder, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        match self.embed(embedder, texts, Purpose::Passage).await {
            Err(error) if error.is_refusal => tracing::warn!("{}", error.why),
            result => return result,
        }
        // A server that refuses this refuses everything.
        self.embed(embedder, &["OK"], Purpose::Passage).await?;
        let mut vectors = Vec::new();
        for text in texts {
            vectors.push(match self.embed(embedder, &[text], Purpose::Passage).await {
                Err(error) if error.is_refusal => Vec::new(),
                result => result?.concat(),
            });
        }
        Ok(vectors)
    }

    /// A call that fails is not charged.
    async fn embed(
        &self,
        embedder: &dyn Embedder,
        texts: &[&str],
        purpose: Purpose,
    ) -> Result<Vec<Vec<f32>>, EmbedError> {
        if !embedder.is_metered() {
            return embedder.embed(texts, purpose).await;
        }
        let (day, cost) = (self.today().to_string(), texts.iter().map(|text| tokens(text)).sum::<u64>() as i64);
        let limit = self.daily_tokens.map_or(i64::MAX, |limit| limit as i64);
        let fault = |why: String| EmbedError { why, is_refusal: false };
        if !self.store.spend_tokens(&day, cost, limit).await.map_err(|error| fault(error.to_string()))? {
            return Err(fault(
                "today's budget is used up. It starts again at midnight, or raise DAILY_TOKEN_BUDGET.".into(),
            ));
        }
        let vectors = embedder.embed(texts, purpose).await;
        if vectors.is_err() {
            self.store.spend_tokens(&day, -cost, i64::MAX).await.map_err(|error| fault(error.to_string()))?;
        }
        vectors
    }
}

/// Takes each piece's similarity, by record and number. A record counts by its nearest piece, and a little by all of them.
fn nearest(similarities: &[((i64, usize), f32)], limit: usize) -> Vec<Near> {
    let of_record = |pieces: &[((i64, usize), f32)]| {
        let ((id, piece), best) = *pieces.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let mean = pieces.iter().map(|(_, similarity)| similarity).sum::<f32>() / pieces.len() as f32;
        (best >= LEAST_SIMILARITY).then_some(Near { id, piece, nearness: (2.0 * best + mean) / 3.0 })
    };
    let mut near = Vec::from_iter(similarities.chunk_by(|(a, _), (b, _)| a.0 == b.0).rev().filter_map(of_record));
    near.sort_by(|a, b| b.nearness.total_cmp(&a.nearness));
    let floor = near.get(NEAREST).map_or(0.0, |first_left_out| first_left_out.nearness).max(LEAST_SIMILARITY);
    near.into_iter().take(limit).map(|near| Near { nearness: (near.nearness - floor).max(0.0), ..near }).collect()
}

/// Only the direction matters, so the largest value is made to fill a byte.
fn pack(vector: &[f32]) -> String {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, value| value.abs().max(largest));
    BASE64_STANDARD.encode(Vec::from_iter(vector.iter().map(|value| (value / largest * 127.0).round() as i8 as u8)))
}

/// The cosine, or zero for a vector of another length.
fn similarity(wanted: &[f32], packed: &str) -> f32 {
    let bytes = BASE64_STANDARD.decode(packed).ok().filter(|bytes| bytes.len() == wanted.len()).unwrap_or_default();
    let pairs = wanted.iter().zip(bytes).map(|(a, byte)| (*a, f32::from(byte as i8)));
    let (both, first, second) =
        pairs.fold((0.0, 0.0, 0.0), |(both, first, second), (a, b)| (both + a * b, first + a * a, second + b * b));
    both / f32::sqrt(first * second).max(f32::MIN_POSITIVE)
}
