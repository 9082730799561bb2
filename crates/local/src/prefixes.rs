//! Keeps what the model has read, so that the next turn costs only its new tokens. There are several, since the evaluator
//! and other conversations come between one conversation's turns.

use crate::decoder::Past;
use crate::fault::Result;

const MOST_KEPT: usize = 4;

/// The one used longest ago comes first.
#[derive(Default)]
pub(crate) struct Prefixes(Vec<Past>);

impl Prefixes {
    /// The longest known beginning of the prompt, short of its last token. All that is kept stays within `window` tokens.
    pub fn resume(&mut self, prompt: &[u32], window: usize) -> Result<&mut Past> {
        let known = prompt.split_last().map_or(prompt, |(_, before)| before);
        let shared = |past: &Past| past.tokens.iter().zip(known).take_while(|(a, b)| a == b).count();
        let past = match self.0.iter().map(shared).enumerate().max_by_key(|(_, count)| *count) {
            None => Past::default(),
            // Little of it would be left, so it belongs to another conversation.
            Some((index, count)) if count < self.0[index].tokens.len() / 2 => self.0[index].copy(count)?,
            Some((index, count)) => {
                let mut past = self.0.remove(index);
                past.tokens.truncate(count);
                past
            }
        };
        let held = |kept: &[Past]| kept.iter().map(|past| past.tokens.len()).sum::<usize>();
        while self.0.len() >= MOST_KEPT || held(&self.0) > window.saturating_sub(prompt.len()) {
            self.0.remove(0);
        }
        Ok(self.0.push_mut(past))
    }
}
