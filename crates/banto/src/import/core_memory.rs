//! Merges the old program's core memory into the home's.

use std::fs;
use std::path::Path;

use banto_store::files::replace_private;

use super::files::unwritten;
use super::haul::Report;
use super::ledger::{Ledger, mark};
use crate::config;
use crate::fault::Fault;

/// In the ledger: every line that has come over, each with its paragraph, and the bare lines of the last version.
const EVER: &str = "core memory's lines";
const LAST: &str = "core memory's last version";

/// It gains the lines that it lacks, but none that came over before: those may have been changed or removed since.
pub async fn merge(from: &Path, to: &Path, ledger: &mut Ledger<'_>, report: &mut Report) -> Result<(), Fault> {
    let (old, own) = match [from, to].map(config::read) {
        [Ok(old), Ok(own)] => (old.unwrap_or_default(), own.unwrap_or_default()),
        [Err(fault), _] | [_, Err(fault)] => {
            report.skipped.push(format!("Core memory: {}", fault.into_text()));
            return Ok(());
        }
    };
    let (ever, last) =
        (ledger.version(EVER).await?.unwrap_or_default(), ledger.version(LAST).await?.unwrap_or_default());
    let paragraphs = Vec::from_iter(old.split("\n\n").map(|paragraph| paragraph.trim_matches('\n')));
    let now = String::from_iter(paragraphs.iter().flat_map(|paragraph| paragraph.lines().map(mark)));
    if now == last {
        return Ok(());
    }
    // Without the count, every line would seem new once the first of its paragraph had changed.
    let is_new = |paragraph: &str, line: &str| {
        !ever.contains(&mark_in(paragraph, line))
            && now.matches(&mark(line)).count() > last.matches(&mark(line)).count()
    };
    let write = || {
        fs::create_dir_all(to.with_file_name(""))?;
        if own.trim().is_empty() && ever.is_empty() {
            return replace_private(to, fs::read(from)?);
        }
        let Some(merged) = merged(&own, &paragraphs, is_new) else { return Ok(()) };
        let has_crlf = fs::read(to).is_ok_and(|bytes| bytes.contains(&b'\r'));
        replace_private(to, merged.replace('\n', if has_crlf { "\r\n" } else { "\n" }))
    };
    write().map_err(|error| unwritten(to, &error))?;
    let marks = paragraphs.iter().flat_map(|paragraph| paragraph.lines().map(|line| mark_in(paragraph, line)));
    let unseen = String::from_iter(marks.filter(|mark| !ever.contains(mark)));
    ledger.note(EVER, &(ever + &unseen)).await?;
    ledger.note(LAST, &now).await
}

/// A paragraph goes by its first line, since the same line may say something else in another.
fn mark_in(paragraph: &str, line: &str) -> String {
    mark(&format!("{}\n{line}", first_line(paragraph)))
}

fn first_line(paragraph: &str) -> &str {
    paragraph.lines().find(|line| !line.is_empty()).unwrap_or_default()
}

/// `None` if it gains nothing. New lines go into the paragraph that is most like theirs, or else into one at the end.
fn merged(own: &str, paragraphs: &[&str], is_new: impl Fn(&str, &str) -> bool) -> Option<String> {
    let own = Vec::from_iter(own.trim_end().split_terminator("\n\n").map(String::from));
    let mut merged = own.clone();
    for paragraph in paragraphs {
        let (lines, is_new) = (Vec::from_iter(paragraph.lines()), |line: &str| is_new(paragraph, line));
        let holds_it = |own: &String| Vec::from_iter(own.lines()).windows(lines.len()).any(|some| some == lines);
        if !lines.iter().any(|line| is_new(line)) || own.iter().any(holds_it) {
            continue;
        }
        let likeness = |own: &str| {
            let shared = own.lines().filter(|line| lines.contains(line) && !is_new(line)).count();
            let is_same = first_line(own) == first_line(paragraph);
            let is_another = paragraphs.iter().any(|other| first_line(other) == first_line(own));
            (is_same || (shared > 0 && !is_another)).then_some((is_same, shared))
        };
        match own.iter().enumerate().filter_map(|(at, own)| Some((likeness(own)?, at))).max() {
            Some((_, at)) => merged[at] = extended(&merged[at], &lines, is_new),
            None => merged.push(extended("", &lines, is_new)),
        }
    }
    (merged != own).then(|| merged.join("\n\n") + "\n")
}

/// A new line goes after the nearest one before it that `own` has, or else before the first that it has.
fn extended(own: &str, lines: &[&str], is_new: impl Fn(&str) -> bool) -> String {
    let mut extended = Vec::from_iter(own.lines());
    let mut next = extended.iter().position(|own| lines.contains(own)).unwrap_or(0);
    for line in lines {
        if is_new(line) && !own.lines().any(|own| own == *line) {
            extended.insert(next, line);
            next += 1;
        } else if let Some(further) = extended[next..].iter().position(|own| own == line) {
            next += further + 1;
        }
    }
    extended.join("\n")
}
