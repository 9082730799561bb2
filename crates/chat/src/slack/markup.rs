//! Between Markdown and Slack's own markup.

use banto_core::code_block::Fence;
use pulldown_cmark::{Event, Options, Parser, Tag, TextMergeWithOffset};
use unicode_width::UnicodeWidthStr;

/// Slack sees `*` and `_` as markup only at the edge of a word, and Japanese has no spaces to make one.
const EDGE: char = '\u{200b}';
/// Stand between a table's cells and rows until all of it has been read.
const CELL_END: char = '\u{1f}';
const ROW_END: char = '\u{1e}';

/// Nothing in the result is a mention of a person or a group.
pub(super) fn from_markdown(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    // The tags that are open, each with the text that came before it.
    let (mut open, mut text) = (Vec::<(Tag, String)>::new(), String::new());
    let mut needs_edge = false;
    let source = prepared(markdown);
    for (event, range) in TextMergeWithOffset::new(Parser::new_ext(&source, options).into_offset_iter()) {
        let in_table = open.iter().any(|(tag, _)| matches!(tag, Tag::Table(_)));
        let follows_mark = std::mem::take(&mut needs_edge);
        match event {
            Event::Start(tag) => open.push((tag, std::mem::take(&mut text))),
            Event::End(_) => {
                let Some((tag, before)) = open.pop() else { continue };
                let inside = std::mem::replace(&mut text, before);
                match (&tag, open.last_mut()) {
                    (Tag::Strong | Tag::Emphasis, _) if is_inside_a_name(&source, &range) => {
                        let marks = source.get(range.start..).unwrap_or_default().chars().take(if tag == Tag::Strong {
                            2
                        } else {
                            1
                        });
                        let marks = String::from_iter(marks);
                        text.push_str(&format!("{marks}{inside}{marks}"));
                    }
                    (Tag::Strong | Tag::Emphasis | Tag::Strikethrough, _) if in_table => text.push_str(&inside),
                    (Tag::Strong | Tag::Emphasis | Tag::Strikethrough, _) => {
                        let mark = if tag == Tag::Strong {
                            '*'
                        } else if tag == Tag::Emphasis {
                            '_'
                        } else {
                            '~'
                        };
                        add_marked(&mut text, mark, &inside);
                        needs_edge = true;
                    }
                    (Tag::Item, Some((Tag::List(number), _))) => {
                        let bullet = number.map_or("•".into(), |number| format!("{number}."));
                        *number = number.map(|number| number + 1);
                        text.push_str(&format!("{bullet} {}\n", indented(inside.trim_end())));
                    }
                    _ => add_closed(&mut text, &tag, &inside),
                }
            }
            Event::Code(code) if !in_table => {
                add_marked(&mut text, '`', &escape(&code));
                needs_edge = true;
            }
            Event::Text(words) | Event::Code(words) | Event::Html(words) | Event::InlineHtml(words) => {
                text.extend((follows_mark && words.starts_with(is_wordy)).then_some(EDGE));
                let is_prose = !in_table && !matches!(open.last(), Some((Tag::CodeBlock(_) | Tag::Link { .. }, _)));
                text.push_str(&if is_prose { with_bold(&with_channels(&escape(&words))) } else { escape(&words) });
            }
            Event::SoftBreak | Event::HardBreak => text.push('\n'),
            Event::Rule => text.push_str("────────\n\n"),
            Event::TaskListMarker(is_done) => text.push_str(if is_done { "☑ " } else { "☐ " }),
            _ => {}
        }
    }
    // Some Markdown shows as nothing, such as a lone `#`, and Slack refuses an empty message.
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).unwrap_or_else(|| escape(markdown))
}

/// Keeps the parser from two things that a reader would not expect: markup inside a bare address, and a table's cell
/// ending inside code. Slack is told to link nothing by itself, so this is also what makes addresses links.
fn prepared(markdown: &str) -> String {
    let (mut fence, mut all) = (None, String::new());
    for line in markdown.split_inclusive('\n') {
        let was_code = fence.is_some();
        fence = Fence::after(fence, line);
        let spans = line.split('`').enumerate().map(|(index, span)| match index % 2 {
            _ if was_code || fence.is_some() => span.into(),
            _ if line.trim_start().starts_with('|') && index % 2 == 1 => span.replace("\\|", "|").replace('|', "\\|"),
            0 if !line.trim_start().starts_with('|') => with_autolinks(span),
            _ => span.into(),
        });
        all.push_str(&Vec::from_iter(spans).join("`"));
    }
    all
}

fn with_autolinks(mut prose: &str) -> String {
    let mut all = String::new();
    while let Some(start) = ["https://", "http://"].iter().filter_map(|scheme| prose.find(scheme)).min() {
        let (before, rest) = prose.split_at(start);
        let (word, _) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_graphic() || "<>\"".contains(c)).unwrap_or(rest.len()));
        let url = word.trim_end_matches(|c| ".,;:!?*'".contains(c) || (c == ')' && !word.contains('(')));
        let is_linked = before.ends_with("](") || before.ends_with(['<', '[']) || word.contains("](");
        all.push_str(before);
        all.push_str(&if is_linked { url.into() } else { format!("<{url}>") });
        prose = rest.split_at(url.len()).1;
    }
    all + prose
}

/// As in `__init__.py` and `w*h*d`.
fn is_inside_a_name(source: &str, range: &std::ops::Range<usize>) -> bool {
    let (before, after) = (source.get(..range.start).unwrap_or_default(), source.get(range.end..).unwrap_or_default());
    let is_underscored = source.get(range.clone()).is_some_and(|marked| marked.starts_with('_'));
    let goes_on = |text: &str| text.starts_with(|c: char| c.is_ascii_alphanumeric());
    (before.ends_with(|c: char| c.is_ascii_alphanumeric()) && goes_on(after))
        || (is_underscored && after.strip_prefix('.').is_some_and(goes_on))
}

/// Markdown's own rules miss bold next to Japanese brackets and stops, as in `**「注意」**です`.
fn with_bold(prose: &str) -> String {
    let parts: Vec<_> = prose.split("**").collect();
    let is_bold = |part: &&str| !part.is_ascii() && part.trim() == *part;
    if parts.len() % 2 == 1 && parts.iter().skip(1).step_by(2).all(is_bold) {
        let marked = |(index, part): (usize, &&str)| {
            if index % 2 == 1 { format!("{EDGE}*{part}*{EDGE}") } else { (*part).into() }
        };
        parts.iter().enumerate().map(marked).collect()
    } else {
        prose.into()
    }
}

fn is_wordy(c: char) -> bool {
    c.is_alphanumeric() || !(c.is_ascii() || c.is_whitespace())
}

fn add_marked(text: &mut String, mark: char, inside: &str) {
    text.extend(text.ends_with(is_wordy).then_some(EDGE));
    text.push_str(&format!("{mark}{inside}{mark}"));
}

fn add_closed(text: &mut String, tag: &Tag, inside: &str) {
    let block = match tag {
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => return text.push_str(&link(dest_url, inside)),
        Tag::TableCell => return text.extend([inside, &CELL_END.to_string()]),
        Tag::TableHead | Tag::TableRow => return text.extend([inside, &ROW_END.to_string()]),
        Tag::Heading { .. } if inside.is_empty() => return,
        Tag::Heading { .. } => format!("*{}*", inside.trim_matches('*')),
        Tag::CodeBlock(_) => format!("```\n{}\n```", inside.trim_end_matches('\n').replace("```", "`\u{200b}``")),
        Tag::Table(_) => format!("```\n{}\n```", table(inside)),
        Tag::BlockQuote(_) => format!("> {}", inside.trim_end().replace('\n', "\n> ")),
        _ => inside.trim_end().into(),
    };
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend([&block, "\n\n"]);
}

/// Code keeps its own indentation.
fn indented(item: &str) -> String {
    if item.contains("```") { item.into() } else { item.replace("\n\n", "\n").replace('\n', "\n    ") }
}

/// Any other address could be Slack's own syntax, such as `!channel`.
fn link(url: &str, label: &str) -> String {
    let is_web = ["http://", "https://", "mailto:"].iter().any(|scheme| url.starts_with(scheme));
    match (escape(url).replace('|', "%7C"), label) {
        (url, label) if label.is_empty() || label == url => {
            if is_web {
                format!("<{url}>")
            } else {
                url
            }
        }
        (url, label) if is_web && !label.contains('<') => format!("<{url}|{}>", label.replace('\n', " ")),
        (url, label) => format!("{label} ({url})"),
    }
}

fn table(cells: &str) -> String {
    let rows: Vec<Vec<&str>> =
        cells.split_terminator(ROW_END).map(|row| row.split_terminator(CELL_END).collect()).collect();
    let width = |cell: &str| unescape(cell).width();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest =
        |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &&str| width(cell)).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns).map(widest).collect();
    let line = |row: &Vec<&str>| {
        let padded =
            row.iter().zip(&widths).map(|(cell, widest)| format!("{cell}{}", " ".repeat(widest - width(cell))));
        Vec::from_iter(padded).join(" | ").trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// A link to a channel notifies nobody, so it may stay one.
fn with_channels(escaped: &str) -> String {
    let mut parts = escaped.split("&lt;#");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, part| match part.split_once("&gt;").filter(|(id, _)| super::is_id(id)) {
        Some((id, rest)) => format!("{all}<#{id}>{rest}"),
        None => format!("{all}&lt;#{part}"),
    })
}

/// The text as its author saw it, without mentions of `me`, and whether there were any.
pub(super) fn to_plain(raw: &str, me: &str) -> (String, bool) {
    let mut parts = raw.split('<');
    let (mut plain, mut mentions_me) = (parts.next().unwrap_or_default().to_owned(), false);
    for part in parts {
        let Some((inside, rest)) = part.split_once('>') else {
            plain.extend(["<", part]);
            continue;
        };
        match inside.split_once('|').unwrap_or((inside, "")) {
            (target, _) if target.strip_prefix('@') == Some(me) => mentions_me = true,
            (target, _) if target.starts_with(['@', '#', '!']) => plain.push_str(&format!("<{target}>")),
            (target, label) if label.is_empty() || label == target => plain.push_str(target),
            // Slack makes a link of a bare `notes.md` too.
            (target, label)
                if target.split_once(':').is_some_and(|(_, bare)| bare.trim_start_matches('/') == label) =>
            {
                plain.push_str(label);
            }
            (target, label) => plain.push_str(&format!("[{label}]({target})")),
        }
        plain.push_str(rest);
    }
    (unescape(plain.trim()), mentions_me)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn markdown_becomes_slacks_markup() {
        for (markdown, expected) in [
            ("# Title\n**b**, *i*, ~~s~~ and `a<b`", "*Title*\n\n*b*, _i_, ~s~ and `a&lt;b`"),
            ("これは**大事**です", "これは\u{200b}*大事*\u{200b}です"),
            ("[docs](https://example.test/?a=1&b=2) in <#C12>", "<https://example.test/?a=1&amp;b=2|docs> in <#C12>"),
            ("3. a\n   - b\n4. c\n\n> q\n> r", "3. a\n    • b\n4. c\n\n> q\n> r"),
            ("```rust\nlet a = **b && c;\n```", "```\nlet a = **b &amp;&amp; c;\n```"),
            ("| 名前 | n |\n|---|---|\n| **a** | 10 |", "```\n名前 | n\na    | 10\n```"),
            ("[x](!here) <!channel> <@U1>", "x (!here) &lt;!channel&gt; &lt;@U1&gt;"),
            ("#", "#"),
            (
                "(see https://a.test/__init__.py). `https://b.test`",
                "(see <https://a.test/__init__.py>). `https://b.test`",
            ),
            ("Edit __init__.py for w*h*d", "Edit __init__.py for w*h*d"),
            ("| a | b |\n|-|-|\n| `ls | wc` | count |", "```\na       | b\nls | wc | count\n```"),
            ("これは**「重要」**です", "これは\u{200b}*「重要」*\u{200b}です"),
            ("````\n```\n````", "```\n`\u{200b}``\n```"),
        ] {
            assert_eq!(from_markdown(markdown), expected);
        }
    }

    #[test]
    fn a_message_reads_as_it_was_typed() {
        let raw =
            "<@UME> is a &lt; b &amp;&amp; c in <http://notes.md|notes.md>, <https://a.test|here>, <#C1|general>?";
        assert_eq!(to_plain(raw, "UME"), ("is a < b && c in notes.md, [here](https://a.test), <#C1>?".into(), true));
        assert_eq!(to_plain("<@UMEGA> hi", "UME"), ("<@UMEGA> hi".into(), false));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 2000, ..Default::default() })]

        #[test]
        fn no_markdown_makes_a_mention(parts in prop::collection::vec(prop::sample::select(vec![
            "<", ">", "!channel", "@U1", "[", "](", ")", "|", "&lt;", "\\", "`", "*", "\n", "https://a.test", "![", "#C1", "- ", "|-|\n",
        ]), 1..16)) {
            let shown = from_markdown(&parts.concat());
            prop_assert!(!shown.contains("<!") && !shown.contains("<@"), "{shown}");
        }
    }
}
