//! Counting, cutting and decoding text in any script.

use encoding_rs::{Encoding, SHIFT_JIS, UTF_8};

/// Stands where [`clip_middle`] has left something out.
pub const CUT: &str = "[… cut …]";

/// Estimates tokens. Four ASCII characters make about one, but a kana or kanji is about one by itself.
pub fn tokens(text: &str) -> u64 {
    text.chars().map(quarter_tokens).sum::<u64>().div_ceil(4)
}

fn quarter_tokens(c: char) -> u64 {
    match c.len_utf8() {
        1 => 1,
        2 => 2,
        3 => 4,
        _ => 8,
    }
}

/// Keeps about `limit` tokens from the two ends of `text`, and marks the cut.
pub fn clip_middle(text: &str, limit: u64) -> String {
    if tokens(text) <= limit {
        return text.into();
    }
    let fitting = |chars: &mut dyn Iterator<Item = char>| {
        let mut used = 0;
        let kept = chars.take_while(|&c| {
            used += quarter_tokens(c);
            used <= limit * 2
        });
        kept.map(char::len_utf8).sum::<usize>()
    };
    let (head, _) = text.split_at(fitting(&mut text.chars()));
    let (_, tail) = text.split_at(text.len() - fitting(&mut text.chars().rev()));
    format!("{head}\n{CUT}\n{tail}")
}

/// Between tags in a prompt, no text can then end its own section.
pub fn closed_off(text: &str) -> String {
    text.replace("</", "</ ")
}

/// One line of at most `limit` characters.
pub fn preview(text: &str, limit: usize) -> String {
    let mut chars = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// A name that its owner chose, without what would let it pass for more than a name in a prompt.
pub fn plain_name(name: &str) -> String {
    preview(&name.replace(['[', ']', '<', '>', '"', '`'], ""), 60)
}

/// The ASCII form of a full-width letter, digit, sign or space.
pub fn narrow(c: char) -> char {
    match c {
        '！'..='～' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        '　' => ' ',
        _ => c,
    }
}

/// The first word, and the rest without the space around it.
pub fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(char::is_whitespace).map_or((text.trim(), ""), |(word, rest)| (word, rest.trim()))
}

/// Reads a text file as editors save it: UTF-8, UTF-16 with a byte-order mark, or Shift_JIS, with any line ending.
/// Returns `None` for anything else.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let read = |encoding: &'static Encoding, bytes| encoding.decode_without_bom_handling_and_without_replacement(bytes);
    let text = match Encoding::for_bom(bytes) {
        Some((encoding, mark)) => read(encoding, bytes.get(mark..)?)?,
        // Latin-1 text is often valid Shift_JIS too, but it does not come out as kana.
        None => read(UTF_8, bytes)
            .or_else(|| read(SHIFT_JIS, bytes).filter(|text| text.contains(|c| ('ぁ'..='ヶ').contains(&c))))?,
    };
    (!text.contains('\0')).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// An AI CLI takes `@path` at the start of a word as an order to attach that file, unasked.
pub fn defused(text: &str) -> String {
    let before = [' '].into_iter().chain(text.chars());
    let defuse =
        |(before, c): (char, char)| (c == '@' && !before.is_ascii_graphic()).then_some('\\').into_iter().chain([c]);
    before.zip(text.chars()).flat_map(defuse).collect()
}

/// A model without structured output may put its JSON in a code block, or chatter around it. The object has to reach the
/// last brace, or a part of a broken one could pass for the whole.
pub fn json_in(text: &str) -> Option<serde_json::Value> {
    serde_json::from_str(unfenced(text)).ok().or_else(|| {
        let end = text.rfind('}')?;
        let mut starts = text.match_indices('{').take(8).map(|(start, _)| start);
        let is_nested = |start: usize| text.split_at(start).0.contains("{\"");
        starts.find_map(|start| serde_json::from_str(text.get(start..=end).filter(|_| !is_nested(start))?).ok())
    })
}

/// For a model that cannot be held to a schema in any other way.
pub fn ask_for_json(schema: &serde_json::Value) -> String {
    format!("Reply with nothing but JSON that follows this schema: {schema}")
}

/// The inside of a text that is one fenced block, or else the text.
pub fn unfenced(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |inside| inside.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_')).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn japanese_counts_by_the_character() {
        assert_eq!(tokens("twelve chars"), 3);
        assert_eq!(tokens("東京で会議があります"), 10);
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(clip_middle("あいうえおかきくけこ", 4), "あい\n[… cut …]\nけこ");
        assert_eq!(clip_middle("short", 4), "short");
        assert_eq!(preview("日本語の\n  長い文", 6), "日本語の …");
        assert_eq!(preview(" a\nb ", 3), "a b");
    }

    #[test]
    fn files_decode_as_editors_save_them() {
        let utf16: Vec<u8> = "\u{feff}猫です\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [&utf16[..], "\u{feff}猫です\r".as_bytes(), &SHIFT_JIS.encode("猫です\n").0] {
            assert_eq!(decode(bytes).as_deref(), Some("猫です\n"));
        }
        assert_eq!(decode(b"caf\xe9s"), None);
        assert_eq!(decode(b"a\0b"), None);
    }
}
