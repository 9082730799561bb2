//! `CRON.md` and `HEARTBEAT.md`: reading them, and changing the lines that a request is about.

use std::io::{ErrorKind, Read};
use std::path::Path;

use banto_core::front_matter::{Document, normal, unquoted};
use banto_core::text;

use crate::Surroundings;
use crate::terms::{KEYS, Terms};

const MAX_FILE_BYTES: u64 = 100_000;

/// `None` if there is no such file. Errors here name the file.
pub(crate) fn read(path: &Path) -> Result<Option<String>, String> {
    let (mut bytes, name) = (Vec::new(), path.display());
    // Opening a pipe would wait for a writer.
    let read = path.metadata().and_then(|metadata| match metadata.is_file() {
        true => std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes),
        false => Err(std::io::Error::other("it is not a file")),
    });
    match read {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(format!("{name}: it cannot be read: {error}.")),
        Ok(length) if length as u64 > MAX_FILE_BYTES => {
            Err(format!("{name}: it is over the limit of {MAX_FILE_BYTES} bytes; shorten it."))
        }
        Ok(_) => text::decode(&bytes).map(Some).ok_or_else(|| format!("{name}: it is not text; save it as UTF-8.")),
    }
}

/// Puts the body and the front matter into `terms`, and returns the line that sets the schedule.
pub(crate) fn parse(
    text: &str,
    path: &Path,
    keys: &[&str],
    terms: &mut Terms,
    surroundings: &dyn Surroundings,
) -> Result<Option<usize>, String> {
    let fault = |line: usize, why: &str| format!("{}:{line}: {why}", path.display());
    let document = Document::split(text).map_err(|(line, why)| fault(line, why))?;
    let fields = document.fields().map_err(|(line, why)| fault(line, why))?;
    for field in &fields {
        if KEYS.contains(&&*field.key) && !keys.contains(&&*field.key) {
            return Err(fault(field.line, &format!("only {} can be set in this file.", keys.join(" and "))));
        }
        // `5#2` has no space before its `#`.
        let value = field.value.split_once(" #").map_or(&*field.value, |(value, _)| unquoted(value.trim()));
        terms.set(&field.key, value, surroundings).map_err(|why| fault(field.line, &why.english))?;
    }
    terms.text = document.body.trim().into();
    Ok(fields.iter().find(|field| field.key == "schedule").map(|field| field.line))
}

/// Whether a checklist has more than headings, comments, rules and empty items.
pub(crate) fn asks_something(text: &str) -> bool {
    let mut parts = text.split("<!--");
    let outside = parts.next().into_iter().chain(parts.filter_map(|part| Some(part.split_once("-->")?.1)));
    let is_heading = |line: &str| {
        line.starts_with('#') && line.trim_start_matches('#').chars().next().is_none_or(char::is_whitespace)
    };
    let says = |line: &str| {
        !is_heading(line) && !line.starts_with("```") && line.replace("[x]", "").contains(char::is_alphabetic)
    };
    let outside: String = outside.collect();
    let is_underline = |line: &str| line.len() > 2 && line.trim().chars().all(|c| c == '=');
    outside
        .lines()
        .zip(outside.lines().skip(1).chain([""]))
        .any(|(line, next)| says(line.trim()) && !is_underline(next))
}

/// The text with these keys set, and with `body` if there is one. Every other line stays.
pub(crate) fn edited(text: &str, changes: &[(String, String)], body: Option<&str>) -> Option<String> {
    let document = Document::split(text).ok()?;
    let line_for = |(key, value): &(String, String)| match key.as_str() {
        "schedule" => format!("{key}: \"{}\"", text::preview(value, usize::MAX)),
        _ => format!("{key}: {}", text::preview(value, usize::MAX)),
    };
    let (mut lines, mut left, mut is_replaced) = (Vec::new(), Vec::from_iter(changes), false);
    for line in document.front {
        let key = line.split_once([':', '：']).map(|(key, _)| normal(key));
        match left.iter().position(|(changed, _)| key.as_ref() == Some(changed)) {
            Some(index) => {
                lines.push(line_for(left.remove(index)));
                is_replaced = true;
            }
            None if is_replaced && line.starts_with([' ', '\t', '-']) => {}
            None => {
                lines.push(line.into());
                is_replaced = false;
            }
        }
    }
    lines.extend(left.into_iter().map(line_for));
    Some(format!("---\n{}\n---\n{}\n", lines.join("\n"), body.unwrap_or(&document.body)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headings_and_comments_ask_nothing() {
        for text in [
            "",
            "Heartbeat\n=====\n\n---",
            "# Heartbeat\n\n## Tasks\n- [ ]\n- \n1.\n---\n<!-- Add\nchecks here -->",
            "```md\n# x\n```\n<!-- open",
        ] {
            assert!(!asks_something(text), "{text}");
        }
        for text in ["# Tasks\n- [ ] 天気を見る", "<!-- a --> Check mail <!-- b -->", "#general needs a greeting"]
        {
            assert!(asks_something(text), "{text}");
        }
    }
}
