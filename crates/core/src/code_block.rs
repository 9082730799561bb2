//! Follows Markdown's fenced code blocks, line by line.

/// A longer label is not repeated, and a longer row of marks is not taken for a fence.
pub const MAX_LABEL: usize = 20;
const MAX_MARKS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence<'a> {
    pub marks: &'a str,
    pub label: &'a str,
}

impl<'a> Fence<'a> {
    /// The block that is open after `line`, given the one that was open before it.
    pub fn after(open: Option<Self>, line: &'a str) -> Option<Self> {
        let line = line.trim();
        let Some(mark) = line.chars().next().filter(|mark| matches!(mark, '`' | '~')) else { return open };
        let (marks, label) = line.split_at(line.len() - line.trim_start_matches(mark).len());
        match open {
            Some(open) => (!marks.starts_with(open.marks) || !label.is_empty()).then_some(open),
            None if !(3..=MAX_MARKS).contains(&marks.len()) || label.contains(mark) => None,
            None => Some(Self { marks, label: if label.len() <= MAX_LABEL { label } else { "" } }),
        }
    }
}
