//! Ranks records by BM25 over the index, then reads the best of them for their best passage.

use std::collections::HashMap;

use banto_core::text::{CUT, clip_middle};
use banto_store::{Posting, Reader, Record, Section, StoreError};
use schemars::JsonSchema;
use serde::Serialize;

use crate::passages::{passages, pieces};
use crate::terms::{self, Term};
use crate::vectors::Near;
use crate::{ALL_DAYS, Memory, dates};

const MAX_RESULTS: usize = 1000;
const MAX_ECHOES: usize = 20;
const MAX_QUERY_TOKENS: u64 = 500;
/// How many postings one search reads. The rarest terms get all of theirs, and a common one its newest.
const POSTINGS: usize = 40_000;
const RECALL_POSTINGS: usize = 6_000;
/// The first look at each term, which shows how common it is.
const GLANCE: usize = 250;
/// How many records, and how much text, are read for their passages.
const CANDIDATES: usize = 30;
const CANDIDATE_BYTES: usize = 128 * 1024;
/// How many of the ranked may turn out to be forgotten or unwanted, before the search gives up.
const MAX_SKIPPED: usize = 500;
const RECALL_SKIPPED: usize = 100;
/// BM25's usual constants.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// A date counts as much as a word does in both the record and its passage.
const DATE_WEIGHT: f32 = 2.0;
/// All of a query's words in one passage score about 2, and so does a close paraphrase.
const MEANING_WEIGHT: f32 = 6.0;

pub struct Search<'a> {
    pub query: &'a str,
    /// The first and the last day.
    pub days: [&'a str; 2],
    pub limit: usize,
}

impl<'a> Search<'a> {
    pub const USUAL_LIMIT: usize = 10;

    pub fn new(query: &'a str, [from, to]: &'a [String; 2], limit: usize) -> Self {
        Self { query, days: [from, to], limit }
    }
}

/// A record, with its best passage in place of its text.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Hit {
    #[serde(flatten)]
    pub record: Record,
    pub score: f32,
}

/// A search that nobody asked for comes before every reply, so it does less.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    Asked,
    Automatic,
}

struct Weighed {
    term: Term,
    postings: Vec<Vec<Posting>>,
    /// How many records have it.
    records: f32,
}

impl Memory {
    /// Best first.
    pub async fn search(&self, reader: &Reader, search: &Search<'_>) -> Result<Vec<Hit>, StoreError> {
        self.catch_up().await;
        let mut hits = self.find(reader, search, Effort::Asked, &|record| self.is_unedited(record)).await?;
        hits.truncate(search.limit.min(MAX_RESULTS));
        Ok(hits)
    }

    /// What may still say the same as records that were removed, such as the turn that a fact was learnt from.
    pub async fn echoes(&self, reader: &Reader, removed: &[Record]) -> Result<Vec<Record>, StoreError> {
        let mut echoes: Vec<Record> = Vec::new();
        for record in removed.iter().take(MAX_ECHOES) {
            let search = Search { query: &record.text, days: ALL_DAYS, limit: Search::USUAL_LIMIT };
            for Hit { record: other, .. } in self.search(reader, &search).await? {
                if terms::overlap(&record.text, &other.text) && echoes.iter().all(|known| known.id != other.id) {
                    echoes.push(other);
                }
            }
        }
        echoes.truncate(MAX_ECHOES);
        Ok(echoes)
    }

    /// Best first. There may be more than the limit.
    pub(crate) async fn find(
        &self,
        reader: &Reader,
        search: &Search<'_>,
        effort: Effort,
        is_wanted: &(dyn Fn(&Record) -> bool + Sync),
    ) -> Result<Vec<Hit>, StoreError> {
        let query = clip_middle(search.query, MAX_QUERY_TOKENS).replace(CUT, "");
        let search = Search { query: &query, days: search.days, limit: search.limit.min(MAX_RESULTS) };
        let mut hits = self.by_words(reader, &search, effort, is_wanted).await?;
        for Near { id, piece, nearness } in self.by_meaning(reader, &search, effort).await? {
            let score = MEANING_WEIGHT * nearness;
            if let Some(hit) = hits.iter_mut().find(|hit| hit.record.id == id) {
                hit.score += score;
            } else if let Some(record) = self.store.record(reader, id).await?.filter(is_wanted) {
                let text = passages(&record.text).into_iter().take(piece + 1).next_back().unwrap_or_default();
                hits.push(Hit { record: Record { text, ..record }, score });
            }
        }
        hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(hits)
    }

    async fn by_words(
        &self,
        reader: &Reader,
        search: &Search<'_>,
        effort: Effort,
        is_wanted: &(dyn Fn(&Record) -> bool + Sync),
    ) -> Result<Vec<Hit>, StoreError> {
        let (mut terms, dates) =
            (terms::of_query(search.query, effort == Effort::Asked), dates::named_in(search.query, self.today()));
        // These would match any other date as well.
        terms.retain(|term| {
            dates.is_empty() || !["年", "月", "日", "日は", "日に", "日の"].contains(&term.text.as_str())
        });
        terms.extend(dates.into_iter().map(|text| Term { text, weight: DATE_WEIGHT }));
        let sections = if terms.is_empty() { Vec::new() } else { self.store.sections(reader).await? };
        let total = sections.iter().map(|section| section.records).sum::<i64>().max(1) as f32;
        let length = sections.iter().map(|section| section.terms).sum::<i64>().max(1) as f32 / total;
        let (budget, spare) =
            if effort == Effort::Asked { (POSTINGS, MAX_SKIPPED) } else { (RECALL_POSTINGS, RECALL_SKIPPED) };
        let weighed = self.weigh(terms, &sections, search.days, budget).await?;

        let mut scores: HashMap<i64, f32> = HashMap::new();
        for Weighed { term, postings, records } in &weighed {
            let worth = term.weight * rarity(*records, total);
            for posting in postings.iter().flatten() {
                let count = if is_date(term) {
                    1.0
                } else {
                    saturated(posting.count.into(), f32::from(posting.length) / length)
                };
                *scores.entry(posting.record).or_default() += worth * count;
            }
        }
        let mut ranked = Vec::from_iter(scores);
        let (wanted, best_first) =
            (CANDIDATES.max(search.limit), |a: &(i64, f32), b: &(i64, f32)| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
        if ranked.len() > wanted + spare {
            ranked.select_nth_unstable_by(wanted + spare, best_first);
            ranked.truncate(wanted + spare);
        }
        ranked.sort_by(best_first);

        let (mut hits, mut bytes) = (Vec::new(), 0);
        for (id, score) in ranked {
            if hits.len() >= wanted || (bytes > CANDIDATE_BYTES && hits.len() >= search.limit) {
                break;
            }
            let Some(record) = self.store.record(reader, id).await?.filter(is_wanted) else { continue };
            bytes += record.text.len();
            hits.push(Hit { record, score });
        }
        add_best_passages(&mut hits, &weighed, total, length);
        // As a share of all that the query's terms are worth, so that a match of one minor word counts for little.
        let whole: f32 = weighed.iter().map(|each| each.term.weight * rarity(each.records, total)).sum();
        hits.iter_mut().for_each(|hit| hit.score /= whole.max(f32::MIN_POSITIVE));
        hits.sort_by(|a, b| b.score.total_cmp(&a.score).then(b.record.day.cmp(&a.record.day)));
        Ok(hits)
    }

    async fn weigh(
        &self,
        terms: Vec<Term>,
        sections: &[Section],
        days: [&str; 2],
        budget: usize,
    ) -> Result<Vec<Weighed>, StoreError> {
        let glance = GLANCE.min(budget / terms.len().max(1) / 2).max(20);
        let (mut weighed, mut unfinished) = (Vec::new(), Vec::new());
        for term in terms {
            let (mut postings, mut records) = (Vec::new(), 0.0);
            for (place, section) in sections.iter().enumerate() {
                let newest = self.store.postings(section, &term.text, days, glance).await?;
                let likely = likely_count(&newest, glance, section);
                unfinished.extend((newest.len() == glance).then_some((weighed.len(), place, likely)));
                records += likely;
                postings.push(newest);
            }
            weighed.push(Weighed { term, postings, records });
        }
        unfinished.sort_by(|a, b| a.2.total_cmp(&b.2));
        let mut left = budget;
        for (done, (index, place, likely)) in unfinished.iter().enumerate() {
            let (each, section) = (&mut weighed[*index], &sections[*place]);
            // Each may take twice its share of what is left, since the rarer ones come first.
            let share = (2 * left / (unfinished.len() - done + 1)).max(glance);
            each.postings[*place] = self.store.postings(section, &each.term.text, days, share).await?;
            each.records += likely_count(&each.postings[*place], share, section) - likely;
            left = left.saturating_sub(each.postings[*place].len());
        }
        Ok(weighed)
    }
}

/// If the list was cut at `limit`, the term is taken to be as dense in older records as in these.
fn likely_count(postings: &[Posting], limit: usize, section: &Section) -> f32 {
    let ids = || postings.iter().map(|posting| posting.record);
    match ids().min().zip(ids().max()) {
        Some((oldest, newest)) if postings.len() == limit => {
            (limit as f32 * newest as f32 / (newest - oldest + 1) as f32).min(section.records as f32)
        }
        _ => postings.len() as f32,
    }
}

/// Words that stand together say more than the same words far apart. This also counts the common terms in older records.
fn add_best_passages(hits: &mut [Hit], weighed: &[Weighed], records: f32, record_length: f32) {
    let words: Vec<_> = weighed.iter().filter(|each| !is_date(&each.term)).collect();
    // For each passage, how often it has each word, and last its length.
    let tally = |piece: &str| {
        let counts = terms::counted(piece);
        let own = words.iter().map(|word| counts.get(&word.term.text).copied().unwrap_or(0));
        Vec::from_iter(own.chain([counts.values().sum()]))
    };
    let tallies = |hit: &Hit| {
        let pieces = Vec::from_iter(pieces(&hit.record.text).into_iter().map(tally));
        let together = |pair: &[Vec<u32>]| {
            Vec::from_iter((0..=words.len()).map(|at| pair.iter().map(|piece| piece[at]).sum::<u32>() as f32))
        };
        Vec::from_iter(pieces.windows(2.min(pieces.len())).map(together))
    };
    let all: Vec<Vec<Vec<f32>>> = hits.iter().map(tallies).collect();
    let seen = || all.iter().flatten();
    let length = (seen().map(|passage| passage[words.len()]).sum::<f32>() / seen().count().max(1) as f32).max(1.0);
    let total = (records * record_length / length).max(records).max(seen().count() as f32);
    let worth = |(at, word): (usize, &&Weighed)| {
        word.term.weight * rarity(word.records.max(seen().filter(|passage| passage[at] > 0.0).count() as f32), total)
    };
    let worths: Vec<f32> = words.iter().enumerate().map(worth).collect();
    for (hit, tallies) in hits.iter_mut().zip(&all) {
        let score = |passage: &Vec<f32>| -> f32 {
            worths
                .iter()
                .zip(passage)
                .map(|(worth, count)| worth * saturated(*count, passage[words.len()] / length))
                .sum()
        };
        let (best, score) =
            tallies.iter().map(score).enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        hit.score += score;
        hit.record.text = passages(&hit.record.text).swap_remove(best);
    }
}

fn is_date(term: &Term) -> bool {
    term.text.starts_with('@')
}

fn rarity(with: f32, total: f32) -> f32 {
    (1.0 + ((total - with).max(0.0) + 0.5) / (with + 0.5)).ln()
}

fn saturated(count: f32, relative_length: f32) -> f32 {
    count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * relative_length))
}
