//! Cuts a text into messages. A code block that has to be cut is closed, and opened again in the next message.

use banto_core::code_block::{Fence, MAX_LABEL};
use unicode_segmentation::UnicodeSegmentation;

/// Leaves room for a fence at each end, and something between them.
const LEAST_ROOM: usize = 80;

/// Each message is within `limit` by `length`, the platform's own measure. Only blank space at a cut is dropped.
pub(crate) fn split(text: &str, limit: usize, length: &dyn Fn(&str) -> usize) -> Vec<String> {
    split_within(text, limit, limit, length)
}

/// Markup can make a text longer, and only the whole of a message shows by how much.
fn split_within(text: &str, room: usize, limit: usize, length: &dyn Fn(&str) -> usize) -> Vec<String> {
    let again = |message: String| match length(&message) {
        too_long if too_long > limit && room > LEAST_ROOM => {
            let smaller = units(&message).min(room) * limit / too_long * 9 / 10;
            split_within(&message, smaller.max(LEAST_ROOM), limit, length)
        }
        _ => vec![message],
    };
    Cutter { room, messages: Vec::new(), current: String::new(), used: 0, fence: None, is_blank: true }
        .cut(text)
        .into_iter()
        .flat_map(again)
        .collect()
}

/// UTF-16 code units, which is the most that any platform counts a character as.
pub(crate) fn units(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}

fn closing_units(fence: Option<Fence>) -> usize {
    fence.map_or(0, |fence| fence.marks.len() + 1)
}

struct Cutter<'a> {
    room: usize,
    messages: Vec<String>,
    current: String,
    used: usize,
    fence: Option<Fence<'a>>,
    /// `current` holds nothing but blank space and a repeated fence.
    is_blank: bool,
}

impl<'a> Cutter<'a> {
    fn cut(mut self, text: &'a str) -> Vec<String> {
        let mut lines = text.split_inclusive('\n');
        while let Some(line) = lines.next() {
            let after = Fence::after(self.fence, line);
            // A block starts a message of its own, unless all of it fits in this one.
            if let (None, Some(_)) = (self.fence, after) {
                let inside: usize =
                    lines.clone().take_while(|line| Fence::after(after, line).is_some()).map(units).sum();
                if self.used + units(line) + inside + closing_units(after) > self.room {
                    self.finish();
                }
            }
            match (self.fence, after) {
                (Some(_), None) => self.close(line),
                _ => self.add_line(line, after),
            }
        }
        self.finish();
        self.messages
    }

    fn add_line(&mut self, mut line: &'a str, after: Option<Fence<'a>>) {
        let closing = closing_units(after);
        let reopening = after.map_or(0, |fence| closing + units(fence.label));
        let mut left = units(line);
        // A line is cut only if no message could hold it.
        if self.used + left + closing > self.room
            && (reopening + left + closing <= self.room || self.used > self.room / 2)
        {
            self.finish();
        }
        self.fence = after;
        while self.used + left + closing > self.room {
            let (head, rest) = line.split_at(cut_point(line, self.room - self.used - closing));
            self.push(head);
            self.finish();
            (line, left) = (rest, left - units(head));
        }
        self.push(line);
    }

    /// There is always room for the bare marks, if not for the line as it was written.
    fn close(&mut self, line: &str) {
        if !self.is_blank && self.used + units(line) <= self.room {
            self.push(line);
        } else {
            self.finish();
            (self.current, self.used) = (String::new(), 0);
        }
        self.fence = None;
    }

    fn push(&mut self, text: &str) {
        self.current.push_str(text);
        self.used += units(text);
        self.is_blank &= text.trim().is_empty();
    }

    fn finish(&mut self) {
        let body = self.current.trim_start_matches(['\n', '\r']).trim_end();
        if !self.is_blank {
            self.messages.push(self.fence.map_or(body.into(), |fence| format!("{body}\n{}", fence.marks)));
        }
        self.current = self.fence.map_or_else(String::new, |Fence { marks, label }| format!("{marks}{label}\n"));
        (self.used, self.is_blank) = (units(&self.current), true);
    }
}

/// Where to cut a line to keep `room` units: after a space or a full stop if one is near, and else between two
/// characters as a reader sees them. Only a character that is longer than the room is cut up.
fn cut_point(line: &str, room: usize) -> usize {
    let (mut used, mut between, mut at_pause) = (0, 0, 0);
    for (start, grapheme) in line.grapheme_indices(true) {
        used += units(grapheme);
        if used > room {
            break;
        }
        let end = start + grapheme.len();
        // What comes next begins a line, where it must not read as a fence.
        let next = line.split_at(end).1;
        if !next.chars().take(MAX_LABEL).find(|c| *c != ' ').is_some_and(|c| matches!(c, '`' | '~')) {
            between = end;
            if used * 2 > room && grapheme.ends_with([' ', '\t', '　', '。', '、', '！', '？']) {
                at_pause = end;
            }
        }
    }
    match (at_pause, between) {
        (0, 0) => line.floor_char_boundary(room),
        (0, cut) | (cut, _) => cut,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FAMILY: &str = "👨‍👩‍👧‍👦";

    fn line() -> impl Strategy<Value = String> {
        let words = ["word ", "x", "日本語の文章。", "か\u{3099}", FAMILY, "🇯🇵", "𠮷", "`code` ", "a&b<c> ", "  "];
        let prose =
            |most| prop::collection::vec(prop::sample::select(words.to_vec()), 0..most).prop_map(|all| all.concat());
        let fences = ["```", "```rust", "````md", "````", "~~~", "  ```", "```  \r"].map(String::from);
        prop_oneof![
            10 => prose(12),
            1 => prose(400),
            3 => prop::sample::select(fences.to_vec()),
            1 => (21..300usize).prop_map(|length| format!("```{}", "l".repeat(length))),
        ]
    }

    /// What a reader sees, each character with whether it is in a code block. Fences and their labels are left out.
    fn seen(text: &str) -> (Vec<(String, bool)>, bool) {
        let (mut open, mut all) = (None, Vec::new());
        for line in text.lines() {
            let after = Fence::after(open, line);
            if open.is_some() == after.is_some() {
                let visible = line.graphemes(true).filter(|each| !each.trim().is_empty() && *each != "l");
                all.extend(visible.map(|each| (each.to_owned(), open.is_some())));
            }
            open = after;
        }
        (all, open.is_some())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn nothing_is_lost_and_every_message_fits(
            lines in prop::collection::vec(line(), 0..40),
            limit in prop_oneof![Just(2000usize), 120..500usize],
            is_in_bytes in any::<bool>(),
        ) {
            let text = lines.join("\n");
            let (limit, length): (_, fn(&str) -> usize) = match is_in_bytes {
                true => (limit + 400, |text| text.replace('&', "&amp;").len()),
                false => (limit, units),
            };
            let mut together = Vec::new();
            for message in split(&text, limit, &length) {
                prop_assert!(length(&message) <= limit && !message.trim().is_empty(), "{message:?}");
                let (characters, ends_open) = seen(&message);
                prop_assert!(!ends_open, "{message:?}");
                together.extend(characters);
            }
            prop_assert_eq!(together, seen(&text).0);
        }

        #[test]
        fn any_text_at_all_fits(text in "[`~ \n\ra\u{300}猫]{0,600}", limit in 80..200usize) {
            let messages = split(&text, limit, &units);
            prop_assert!(messages.iter().all(|message| units(message) <= limit));
            prop_assert!(messages.concat().matches('猫').count() >= text.matches('猫').count());
        }
    }

    #[test]
    fn a_text_that_fits_is_left_alone() {
        for text in ["One.\n\n  Two.", "```\n```", "```sh\n  ls\n\n```\nDone.", &"x".repeat(2000)] {
            assert_eq!(split(text, 2000, &units), [text]);
        }
    }

    #[test]
    fn a_block_stays_whole_if_it_can_and_keeps_its_label_if_not() {
        let (prose, code) = ("p".repeat(60), "c".repeat(60));
        assert_eq!(split(&format!("{prose}\n```sh\n{code}\n```"), 100, &units), [prose, format!("```sh\n{code}\n```")]);
        assert_eq!(split(&format!("```sh\n{code}\n{code}\n```"), 100, &units), vec![format!("```sh\n{code}\n```"); 2]);
    }
}
