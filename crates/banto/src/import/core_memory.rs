//! Brings the old program's core memory into the home's.
//!
//! Two edited texts are never merged line by line: a wrong guess would put a fact under another person's name.

use std::fs;
use std::path::Path;

use banto_core::crypto::sha256;
use banto_memory::heading_level;
use banto_store::files::replace_private;

use super::files::{aside_of, unwritten};
use super::haul::Report;
use super::ledger::Ledger;
use crate::config;
use crate::fault::Fault;

const WHAT: &str = "core memory";

enum Plan<'a> {
    Nothing,
    /// The home's is empty, or unchanged since it came over.
    Replace,
    Append(&'a str),
    /// Only a person can tell where the changes belong.
    PutBeside,
}

pub async fn merge(from: &Path, to: &Path, ledger: &mut Ledger<'_>, report: &mut Report) -> Result<(), Fault> {
    let (old, own) = match [from, to].map(config::read) {
        [Ok(old), Ok(own)] => (old.unwrap_or_default(), own.unwrap_or_default()),
        [Err(fault), _] | [_, Err(fault)] => {
            report.skipped.push(format!("Core memory: {}", fault.into_text()));
            return Ok(());
        }
    };
    let (old, own, last) = (old.trim(), own.trim(), ledger.version(WHAT).await?);
    if old.is_empty() || last == Some(version(old)) {
        return Ok(());
    }
    let mut write = || {
        fs::create_dir_all(to.with_file_name(""))?;
        match plan(old, own, last.as_deref()) {
            Plan::Nothing => Ok(()),
            Plan::Replace => {
                if !old.starts_with(own) {
                    let aside = aside_of(to);
                    fs::copy(to, &aside)?;
                    report.differs(format!("Core memory has changed there. The earlier one is {}.", aside.display()));
                }
                replace_private(to, fs::read(from)?)
            }
            Plan::Append(added) => {
                let has_crlf = fs::read(to).is_ok_and(|bytes| bytes.contains(&b'\r'));
                let text = format!("{own}\n\n{added}\n");
                replace_private(to, text.trim_start_matches('\n').replace('\n', if has_crlf { "\r\n" } else { "\n" }))
            }
            Plan::PutBeside => {
                let beside = to.with_added_extension(format!("from-{}", ledger.program));
                report.skipped.push(format!(
                    "Core memory has changed there, and the home's is not the same as before. The home's stays in use; copy into it what you want from {}.",
                    beside.display()
                ));
                if beside.exists() {
                    fs::rename(&beside, aside_of(&beside))?;
                }
                replace_private(&beside, fs::read(from)?)
            }
        }
    };
    write().map_err(|error| unwritten(to, &error))?;
    ledger.note(WHAT, &version(old)).await
}

/// With the length, it shows whether a later text starts with this one.
fn version(text: &str) -> String {
    format!("{} {}", text.len(), sha256(text))
}

fn plan<'a>(old: &'a str, own: &str, last: Option<&str>) -> Plan<'a> {
    let is_untouched = match last {
        Some(last) => last == version(own),
        None => own.is_empty() || old.starts_with(&format!("{own}\n")),
    };
    if old == own {
        return Plan::Nothing;
    } else if is_untouched {
        return Plan::Replace;
    }
    let Some((start, added)) = last.map_or(Some(("", old)), |last| split_after(last, old)) else {
        return Plan::PutBeside;
    };
    let ((heading, section), (heading_there, _)) = (last_section(own, added), last_section(start, added));
    if last.is_some() && !own.is_empty() && heading != heading_there {
        Plan::PutBeside
    } else if format!("\n{section}\n").contains(&format!("\n{added}\n")) {
        Plan::Nothing
    } else {
        Plan::Append(added)
    }
}

/// That version's text and the paragraphs after it. `None` if the text has changed in any other way.
fn split_after<'a>(last: &str, text: &'a str) -> Option<(&'a str, &'a str)> {
    let (start, rest) = text.split_at_checked(last.split_once(' ')?.0.parse().ok()?)?;
    let (gap, added) = rest.split_once("\n\n")?;
    (gap.trim().is_empty() && version(start) == last).then_some((start, added.trim_start_matches('\n')))
}

/// The heading that `added` would stand under at the end of the text, and all that follows that heading.
fn last_section<'a>(text: &'a str, added: &str) -> (Option<&'a str>, &'a str) {
    let level = heading_level(added).unwrap_or(usize::MAX);
    let heading = text.lines().rfind(|line| heading_level(line).is_some_and(|own| own < level));
    (heading, heading.and_then(|heading| text.rsplit_once(heading)).map_or(text, |(_, section)| section))
}
