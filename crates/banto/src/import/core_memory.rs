//! Merges the old program's core memory into the home's.

use std::fs;
use std::path::Path;

use banto_store::files::replace_private;

use super::files::unwritten;
use super::haul::Report;
use super::ledger::{Ledger, mark};
use crate::config;
use crate::fault::Fault;

const WHAT: &str = "core memory's paragraphs";

/// It gains the paragraphs that it lacks, but none that came over before: those may have been changed or removed since.
pub async fn merge(from: &Path, to: &Path, ledger: &mut Ledger<'_>, report: &mut Report) -> Result<(), Fault> {
    let (old, own) = match [from, to].map(config::read) {
        [Ok(old), Ok(own)] => (old.unwrap_or_default(), own.unwrap_or_default()),
        [Err(fault), _] | [_, Err(fault)] => {
            report.skipped.push(format!("Core memory: {}", fault.into_text()));
            return Ok(());
        }
    };
    let known = ledger.version(WHAT).await?.unwrap_or_default();
    let is_new = |paragraph: &&str| !paragraph.trim().is_empty() && !known.contains(&mark(paragraph));
    let new = Vec::from_iter(old.split("\n\n").filter(is_new));
    if new.is_empty() {
        return Ok(());
    }
    let write = || {
        fs::create_dir_all(to.with_file_name(""))?;
        if own.trim().is_empty() && known.is_empty() {
            return replace_private(to, fs::read(from)?);
        }
        let has_crlf = fs::read(to).is_ok_and(|bytes| bytes.contains(&b'\r'));
        replace_private(to, extended(&own, &new).replace('\n', if has_crlf { "\r\n" } else { "\n" }))
    };
    write().map_err(|error| unwritten(to, &error))?;
    ledger.note(WHAT, &(known + &String::from_iter(new.into_iter().map(mark)))).await
}

fn extended(own: &str, new: &[&str]) -> String {
    let lacking = new.iter().copied().filter(|paragraph| !own.contains(paragraph.trim()));
    let paragraphs = [own].into_iter().chain(lacking).map(|text| text.trim_matches('\n'));
    Vec::from_iter(paragraphs.filter(|text| !text.is_empty())).join("\n\n") + "\n"
}
