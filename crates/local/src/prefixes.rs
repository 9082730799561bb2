//! Keeps what the model has read, so that the next turn costs only its new tokens. There are several, since the evaluator
//! and other conversations come between one conversation's turns.

use crate::decoder::Past;
use crate::fault::Result;

const MOST_KEPT: usize = 4;

/// The one used longest ago comes first.
#[derive(Default)]
pub(crate) struct Prefixes(Vec<Kept>);

struct Kept {
    past: Past,
    /// Where its last turn begins. A prompt that parts from it earlier belongs to another conversation.
    last_turn: usize,
}

impl Prefixes {
    /// The longest known beginning of the prompt, short of its last token. What else is kept fills the window at most.
    pub fn resume(&mut self, prompt: &[u32], last_turn: usize, window: usize) -> Result<&mut Past> {
        let known = prompt.split_last().map_or(prompt, |(_, before)| before);
        let counts = self.0.iter().map(|kept| shared(&kept.past.tokens, known));
        let past = match counts.enumerate().max_by_key(|(_, count)| *count) {
            None => Past::default(),
            Some((index, count)) if count < self.0[index].last_turn => self.0[index].past.copy(count)?,
            Some((index, count)) => {
                let mut past = self.0.remove(index).past;
                past.tokens.truncate(count);
                past
            }
        };
        self.0.drain(..self.0.len().saturating_sub(MOST_KEPT - 1));
        // The oldest lose their ends first.
        let mut room = window.saturating_sub(prompt.len());
        for Kept { past, .. } in self.0.iter_mut().rev() {
            if past.tokens.len() > room {
                *past = past.copy(room)?;
            }
            room -= past.tokens.len();
        }
        self.0.retain(|kept| !kept.past.tokens.is_empty());
        Ok(&mut self.0.push_mut(Kept { past, last_turn }).past)
    }
}

/// How many tokens they begin with alike.
pub(crate) fn shared(one: &[u32], other: &[u32]) -> usize {
    one.iter().zip(other).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many tokens were known. Each turn is ten of its number, and the last is followed by some that do not come again.
    fn read(prefixes: &mut Prefixes, system: usize, turns: &[u32]) -> usize {
        let said = turns.iter().flat_map(|turn| [*turn; 10]);
        let prompt = Vec::from_iter(vec![0; system].into_iter().chain(said).chain([99; 5]));
        let past = prefixes.resume(&prompt, prompt.len() - 15, 1000).unwrap();
        std::mem::replace(&mut past.tokens, prompt).len()
    }

    #[test]
    fn conversations_with_one_long_system_prompt_keep_their_own_pasts() {
        let prefixes = &mut Prefixes::default();
        let turns: [&[u32]; 6] = [&[1, 2], &[5, 6], &[1, 2, 3], &[5, 6, 7], &[1, 2, 3, 4], &[9]];
        assert_eq!(turns.map(|turns| read(prefixes, 200, turns)), [0, 200, 220, 220, 230, 200]);
        assert_eq!(prefixes.0.len(), 3);
    }

    #[test]
    fn only_as_much_is_given_up_as_has_to_be() {
        let prefixes = &mut Prefixes::default();
        read(prefixes, 900, &[1]);
        read(prefixes, 0, &[7; 20]);
        assert_eq!(read(prefixes, 900, &[1, 2]), 1000 - 205);
    }
}
