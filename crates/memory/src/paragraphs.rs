//! Which paragraphs of a Markdown text can be notes of their own.

use banto_core::code_block::Fence;

/// The paragraphs that mean the same wherever they stand: those before any section, and those that are a whole outermost one.
pub(crate) fn self_contained(text: &str) -> Vec<&str> {
    let paragraphs = paragraphs_of(text);
    let top_headings = paragraphs.iter().flat_map(|paragraph| &paragraph.headings).filter(|level| **level == 1);
    let has_title = heading_level(text.trim_start()) == Some(1) && top_headings.count() == 1;
    let (mut outermost, mut goes_on) = (None, Vec::new());
    for Paragraph { text, headings, starts_in_code } in &paragraphs {
        let is_in_section = outermost.is_some_and(|open| heading_level(text).is_none_or(|level| level > open));
        goes_on.push(is_in_section || *starts_in_code);
        outermost = headings.iter().copied().filter(|level| !has_title || *level > 1).chain(outermost).min();
    }
    let stands_alone = |(index, paragraph): &(usize, &Paragraph)| {
        let has_text = paragraph.text.lines().count() > paragraph.headings.len();
        has_text && !goes_on.iter().skip(*index).take(2).any(|goes_on| *goes_on)
    };
    paragraphs.iter().enumerate().filter(stands_alone).map(|(_, paragraph)| paragraph.text).collect()
}

struct Paragraph<'a> {
    text: &'a str,
    /// Their levels. A comment in a code block is none.
    headings: Vec<usize>,
    starts_in_code: bool,
}

fn paragraphs_of(text: &str) -> Vec<Paragraph<'_>> {
    let (mut paragraphs, mut fence) = (Vec::new(), None);
    for text in text.split("\n\n").map(str::trim).filter(|text| !text.is_empty()) {
        let mut paragraph = Paragraph { text, headings: Vec::new(), starts_in_code: fence.is_some() };
        for line in text.lines() {
            fence = Fence::after(fence, line);
            paragraph.headings.extend(heading_level(line).filter(|_| fence.is_none()));
        }
        paragraphs.push(paragraph);
    }
    paragraphs
}

/// People leave the space out of `##Ann`, but `#general` is a channel.
pub fn heading_level(line: &str) -> Option<usize> {
    let rest = line.trim_start_matches('#');
    let level = line.len() - rest.len();
    (level > 1 || (level == 1 && rest.starts_with(char::is_whitespace))).then_some(level)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_paragraph_is_parted_from_its_heading() {
        assert_eq!(self_contained("# Shop\n\nOpens at 9.\n\nTea is free."), ["Opens at 9.", "Tea is free."]);
        let people = "## Ann\n\nBorn in May\n\n## Bob\nBorn in June\n\n## Cy\nTall\n\nBorn in July";
        assert_eq!(self_contained(people), ["## Bob\nBorn in June"]);
        let nested = "## Ann\nTall\n\n### Birthday\nMay\n\n## Bob\n\n### Birthday\nJune";
        assert_eq!(self_contained(nested), [""; 0]);
        assert_eq!(self_contained("# Ann\n\nBorn in May\n\n# Bob\n\nBorn in June"), [""; 0]);
        assert_eq!(self_contained("##田中\n\n5月生まれ\n\n##佐藤\n\n6月生まれ"), [""; 0]);
    }

    #[test]
    fn a_code_block_has_no_headings_and_is_not_parted() {
        let sections = ["## Deploy\n~~~sh\n# build\nmake\n~~~", "## Staff\nAnn"];
        assert_eq!(self_contained(&sections.join("\n\n")), sections);
        assert_eq!(self_contained("```\nmake\n\nmake install\n```\n\nTea is free."), ["Tea is free."]);
        assert_eq!(self_contained("Run\n```make```\n\nTea is free."), ["Run\n```make```", "Tea is free."]);
    }

    #[test]
    fn a_paragraph_that_is_under_no_heading_stands_alone() {
        let notes = ["Opens at 9.", "#general is for orders.", "Tea is free.", "## Staff\nAnn"];
        assert_eq!(self_contained(&notes.join("\n\n")), notes);
        assert_eq!(self_contained(&format!("# Shop\n\n{}", notes.join("\n\n"))), notes);
    }
}
