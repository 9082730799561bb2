//! Merges the old program's core memory into the home's.

use std::fs;
use std::path::Path;

use banto_store::files::replace_private;

use super::files::unwritten;
use super::haul::Report;
use super::ledger::{Ledger, mark};
use crate::config;
use crate::fault::Fault;

const WHAT: &str = "core memory's lines";

/// It gains the lines that it lacks, but none that came over before: those may have been changed or removed since.
pub async fn merge(from: &Path, to: &Path, ledger: &mut Ledger<'_>, report: &mut Report) -> Result<(), Fault> {
    let (old, own) = match [from, to].map(config::read) {
        [Ok(old), Ok(own)] => (old.unwrap_or_default(), own.unwrap_or_default()),
        [Err(fault), _] | [_, Err(fault)] => {
            report.skipped.push(format!("Core memory: {}", fault.into_text()));
            return Ok(());
        }
    };
    let known = ledger.version(WHAT).await?.unwrap_or_default();
    let paragraphs = Vec::from_iter(old.split("\n\n").map(|paragraph| paragraph.trim_matches('\n')));
    let marks = paragraphs.iter().flat_map(|paragraph| paragraph.lines().map(|line| mark_in(paragraph, line)));
    let new = String::from_iter(marks.filter(|mark| !known.contains(mark)));
    if new.is_empty() {
        return Ok(());
    }
    let write = || {
        fs::create_dir_all(to.with_file_name(""))?;
        if own.trim().is_empty() && known.is_empty() {
            return replace_private(to, fs::read(from)?);
        }
        let has_crlf = fs::read(to).is_ok_and(|bytes| bytes.contains(&b'\r'));
        let merged = paragraphs.iter().fold(own.clone(), |own, paragraph| extended(&own, paragraph, &known));
        replace_private(to, merged.replace('\n', if has_crlf { "\r\n" } else { "\n" }))
    };
    write().map_err(|error| unwritten(to, &error))?;
    ledger.note(WHAT, &(known + &new)).await
}

/// A paragraph goes by its first line, since the same line may say something else in another.
fn mark_in(paragraph: &str, line: &str) -> String {
    mark(&format!("{}\n{line}", paragraph.lines().next().unwrap_or_default()))
}

/// A new line goes after the nearest one before it that `own` has, or else into a paragraph at the end.
fn extended(own: &str, paragraph: &str, known: &str) -> String {
    let is_new = |line: &str| !known.contains(&mark_in(paragraph, line));
    if own.contains(paragraph.trim()) || !paragraph.lines().any(is_new) {
        return own.into();
    }
    let (mut lines, mut next) = (Vec::from_iter(own.trim_end().lines()), None);
    for line in paragraph.lines() {
        if is_new(line) {
            lines.extend((next.is_none() && !lines.is_empty()).then_some(""));
            let at = next.unwrap_or(lines.len());
            lines.insert(at, line);
            next = Some(at + 1);
        } else {
            let later = lines.iter().enumerate().skip(next.unwrap_or(0));
            next = later.filter(|(_, own)| **own == line).map(|(at, _)| at + 1).next().or(next);
        }
    }
    lines.join("\n") + "\n"
}
