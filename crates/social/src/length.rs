//! How long a post is, as each platform counts.

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// Both count any link as this many characters.
const LINK: &str = "xxxxxxxxxxxxxxxxxxxxxxx";
/// X makes a link of a bare name under any top-level domain. These are the usual ones.
const DOMAINS: [&str; 12] = ["com", "org", "net", "jp", "io", "dev", "app", "ai", "co", "me", "info", "social"];

/// Each character as people see it counts once, and a mention counts without its server.
pub(crate) fn on_mastodon(text: &str) -> usize {
    let shorten = |word: &str| match word.strip_prefix('@').and_then(|rest| rest.split_once('@')) {
        Some((user, _)) => format!("@{user}"),
        None => shorten_link(word),
    };
    rewrite(text, shorten).graphemes(true).count()
}

/// Latin and similar letters count once. Anything else counts twice, and so does a whole emoji.
pub(crate) fn on_x(text: &str) -> usize {
    let is_light = |c: char| matches!(c as u32, 0..=4351 | 8192..=8205 | 8208..=8223 | 8242..=8247);
    let is_pictorial = |c: char| matches!(c as u32, 0xFE0F | 0x20E3 | 0x1F000..=0x1FAFF);
    let weight = |grapheme: &str| match grapheme.contains(is_pictorial) {
        true => 2,
        false => grapheme.chars().map(|c| if is_light(c) { 1 } else { 2 }).sum(),
    };
    let shorten = |word: &str| if is_bare_link(word) { LINK.into() } else { shorten_link(word) };
    rewrite(&String::from_iter(text.nfc()), shorten).graphemes(true).map(weight).sum()
}

/// What is left of a text whatever a platform does to its links, mentions and spacing.
pub(crate) fn gist(text: &str) -> String {
    let is_kept = |word: &str| !word.contains(['@', '.']);
    let kept = rewrite(&String::from_iter(text.nfc()), |word| if is_kept(word) { word.into() } else { String::new() });
    kept.split_whitespace().collect()
}

/// Changes each stretch of ASCII, without the punctuation around it. Japanese has no spaces around a link.
fn rewrite(text: &str, change: impl Fn(&str) -> String) -> String {
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric() && !"/=#".contains(c));
        let word = word.trim_start_matches(['(', '[', '"', '\'']);
        if word.is_empty() { piece.into() } else { piece.replacen(word, &change(word), 1) }
    };
    text.split_inclusive(|c: char| !c.is_ascii_graphic()).map(piece).collect()
}

fn shorten_link(word: &str) -> String {
    let before = ["https://", "http://"].into_iter().find_map(|scheme| Some(word.split_once(scheme)?.0));
    before.map_or_else(|| word.into(), |before| format!("{before}{LINK}"))
}

fn is_bare_link(word: &str) -> bool {
    let host = word.split('/').next().unwrap_or_default().to_ascii_lowercase();
    host.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        && host.rsplit_once('.').is_some_and(|(name, domain)| !name.is_empty() && DOMAINS.contains(&domain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_platform_counts_in_its_own_way() {
        for (text, mastodon, x) in [
            ("Hello, world.", 13, 13),
            ("こんにちは", 5, 10),
            ("cafe\u{301}", 4, 4),
            ("👨‍👩‍👧‍👦🇯🇵1️⃣", 3, 6),
            ("“a” — b…", 8, 9),
            ("(https://example.test/a/very/long/path?with=a&query).", 26, 26),
            ("これhttp://a.jpを見て", 28, 33),
            ("example.com, main.rs", 20, 32),
            ("@ann@mastodon.example hi", 7, 24),
        ] {
            assert_eq!((on_mastodon(text), on_x(text)), (mastodon, x), "{text}");
        }
    }

    #[test]
    fn a_post_is_known_again_after_its_links_were_rewritten() {
        assert_eq!(gist("見て https://example.test/a\n\nTea & cake."), gist("@ann 見て https://t.co/Ab1 Tea & cake."));
        assert_ne!(gist("Tea at 3."), gist("Tea at 4."));
    }
}
