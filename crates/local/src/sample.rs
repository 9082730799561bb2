//! Picks the next token.

use serde::Deserialize;

/// How many of the reply's latest tokens are made less likely.
const RECENT: usize = 64;

/// As in `generation_config.json`.
#[derive(Clone, Copy, Deserialize)]
#[serde(default)]
pub(crate) struct Sampling {
    pub temperature: f32,
    top_k: usize,
    top_p: f32,
    repetition_penalty: f32,
}

/// Cautious, since small models wander off and repeat themselves.
impl Default for Sampling {
    fn default() -> Self {
        Self { temperature: 0.5, top_k: 20, top_p: 0.9, repetition_penalty: 1.1 }
    }
}

impl Sampling {
    /// At temperature 0 it is always the likeliest. `chance` is from 0 to 1.
    pub fn pick(&self, logits: Vec<f32>, written: &[u32], chance: f32) -> u32 {
        let (is_greedy, mut ranked) = (self.temperature <= 0.0, Vec::from_iter((0..).zip(logits)));
        let mut recent = Vec::from_iter(written.iter().rev().take(if is_greedy { 0 } else { RECENT }));
        recent.sort();
        recent.dedup();
        for token in recent {
            let (_, logit) = &mut ranked[*token as usize];
            *logit = f32::min(*logit / self.repetition_penalty, *logit * self.repetition_penalty);
        }
        let best_first = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1);
        let count = if is_greedy { 1 } else { self.top_k };
        if (1..ranked.len()).contains(&count) {
            ranked.select_nth_unstable_by(count, best_first);
            ranked.truncate(count);
        }
        ranked.sort_unstable_by(best_first);
        let (best, top) = ranked[0];
        let odds = Vec::from_iter(ranked.iter().map(|(_, logit)| ((logit - top) / self.temperature).exp()));
        let mut left = chance * self.top_p * odds.iter().sum::<f32>();
        let picked = ranked.iter().zip(odds).find(|(_, odds)| {
            left -= odds;
            left < 0.0
        });
        picked.map_or(best, |((token, _), _)| *token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_picked_by_their_odds_within_the_likeliest() {
        let logits = [0.05_f32, 0.6, 0.1, 0.25].map(|odds| odds.ln() + 10.0);
        let picks = |sampling: Sampling, written: &[u32]| {
            [0.0, 0.7, 0.9, 0.99].map(|chance| sampling.pick(logits.into(), written, chance))
        };
        let plain = Sampling { temperature: 1.0, top_k: 0, top_p: 1.0, repetition_penalty: 2.0 };
        assert_eq!(picks(plain, &[]), [1, 3, 2, 0]);
        assert_eq!(picks(Sampling { top_k: 2, ..plain }, &[]), [1, 1, 3, 3]);
        assert_eq!(picks(Sampling { top_p: 0.5, ..plain }, &[]), [1; 4]);
        assert_eq!(picks(plain, &[1, 1])[0], 3);
        assert_eq!(picks(Sampling { temperature: 0.0, ..plain }, &[1]), [1; 4]);
    }
}
