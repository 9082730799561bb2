//! Keeps other people's and the model's words from acting when banto posts them: as a command, a mention, a closing
//! reference, an image that is fetched, or one of banto's own marks. A zero-width space breaks each, and leaves it readable.

use std::sync::LazyLock;

use banto_core::text::preview;
use pulldown_cmark::{Event, Parser, Tag};
use regex::{Captures, Regex};

/// How banto knows its own comments again.
pub(crate) const MARK: &str = "<!-- banto:";
const BREAK: char = '\u{200b}';

/// Forges act on these in code too.
static ANYWHERE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let closing = r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?):?\s+(?:issues?\s+)?(?:[\w./-]*[#!]\d|[A-Z][A-Z0-9_]+-\d|https?://)";
    Regex::new(&format!(r"(?im){closing}|<!--\s*/?banto|^/[a-z_]+(?:\s|$)")).ok()
});
static IN_PROSE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\B@\w|!\[|<[A-Za-z/!?]").ok());
static ESCAPES: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f]").ok());

pub(crate) fn mark(key: &str) -> String {
    format!("{MARK}{key} -->")
}

/// A quotation of at most `limit` characters. Whatever it leaves open ends with it.
pub(crate) fn quoted(text: &str, limit: usize) -> String {
    let lines = Vec::from_iter(inert(text.trim()).lines().map(|line| format!("> {line}"))).join("\n");
    lines.char_indices().nth(limit).map_or(lines.clone(), |(end, _)| format!("{}…", lines.split_at(end).0))
}

/// For part of a line.
pub(crate) fn inline(text: &str, limit: usize) -> String {
    // A backtick that is left open could make code of what was checked as prose, or the other way round.
    let text = preview(text, limit);
    inert(&if text.matches('`').count().is_multiple_of(2) { text } else { text.replace('`', "'") })
}

pub(crate) fn code(text: &str) -> String {
    format!("`{}`", harmless(&preview(text, 300).replace('`', "'")))
}

/// The last `limit` characters, as a block of code.
pub(crate) fn block(text: &str, limit: usize) -> String {
    let tail = text.char_indices().nth_back(limit).map_or(text, |(start, _)| text.split_at(start).1);
    format!("```text\n{}\n```", harmless(&tail.replace("```", "'''")))
}

pub(crate) fn inert(text: &str) -> String {
    let text = harmless(text);
    let is_code = |event: &Event| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let code = Vec::from_iter(
        Parser::new(&text).into_offset_iter().filter(|(event, _)| is_code(event)).map(|(_, range)| range),
    );
    replace(&IN_PROSE, &text, |found| {
        if code.iter().any(|range| range.contains(&found.start())) {
            found.as_str().into()
        } else {
            broken(found.as_str())
        }
    })
}

/// All that a commit message or a block of code needs.
pub(crate) fn harmless(text: &str) -> String {
    let text = without_escapes(text);
    replace(&ANYWHERE, &text, |found| broken(found.as_str()))
}

/// Without a terminal's colours and other control characters.
pub(crate) fn without_escapes(text: &str) -> String {
    replace(&ESCAPES, text, |_| String::new())
}

fn broken(text: &str) -> String {
    let (first, rest) = text.split_at(text.ceil_char_boundary(1));
    format!("{first}{BREAK}{rest}")
}

fn replace(pattern: &Option<Regex>, text: &str, with: impl Fn(regex::Match) -> String) -> String {
    pattern
        .as_ref()
        .map(|pattern| pattern.replace_all(text, |found: &Captures| with(found.get_match())).into())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_is_posted_acts() {
        let cases = [
            ("/close\r\n/usr/bin is a path", "/_close\n/usr/bin is a path"),
            ("Fixes #3, resolved: a/b#4, and fix it", "F_ixes #3, r_esolved: a/b#4, and fix it"),
            ("Closes GL-7. Fixes ABC-1, #7", "C_loses GL-7. F_ixes ABC-1, #7"),
            ("ask @team or a@b.test, not `@home`", "ask @_team or a@b.test, not `@home`"),
            ("![x](https://a.test) <img src=x> `Vec<u8>`", "!_[x](https://a.test) <_img src=x> `Vec<u8>`"),
            ("```\n<!-- banto:end -->\n@x\n/merge\n```", "```\n<_!-- banto:end -->\n@x\n/_merge\n```"),
            ("\x1b[31m赤\x1b[0m", "赤"),
        ];
        for (text, expected) in cases {
            assert_eq!(inert(text).replace(BREAK, "_"), expected);
        }
        assert_eq!(quoted("```\nopen 猫猫", 14), "> ```\n> open 猫…");
        assert_eq!(block("a\n```\nb", 5), "```text\n\n'''\nb\n```");
    }
}
