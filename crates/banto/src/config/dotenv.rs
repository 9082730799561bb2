//! Reads and edits `.env`. Values are taken literally: `$` expands nothing, so a key that holds one survives.

use std::path::Path;

use banto_core::settings::{Source, Variable};

/// Straight quotes, and the curly ones that word processors put in their place.
const QUOTES: [(char, char); 5] = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];

/// The errors never repeat a line, which may hold a key.
pub fn parse(text: &str, path: &Path) -> Result<Vec<Variable>, String> {
    entries(text, path).collect()
}

/// Goes on after an error.
pub fn entries(text: &str, path: &Path) -> impl Iterator<Item = Result<Variable, String>> {
    let mut lines = (1..).zip(text.lines());
    std::iter::from_fn(move || {
        let (number, line) = lines.find(|(_, line)| !line.trim().is_empty() && !line.trim_start().starts_with('#'))?;
        let (source, mut later) = (Source::File { path: path.into(), line: number }, lines.clone());
        let variable = entry(line, &mut later.by_ref().map(|(_, line)| line), source);
        if variable.is_ok() {
            lines = later;
        }
        Some(variable)
    })
}

/// A value in quotes may go on in the `later` lines.
fn entry<'a>(line: &str, later: &mut impl Iterator<Item = &'a str>, source: Source) -> Result<Variable, String> {
    let (name, value) =
        assignment(line).ok_or_else(|| format!("{source}: write NAME=value, or begin a comment with #"))?;
    let Some((rest, close)) =
        QUOTES.iter().find_map(|&(open, close)| Some((value.trim_start().strip_prefix(open)?, close)))
    else {
        return Ok(Variable { name: name.into(), text: without_comment(value).into(), source });
    };
    let mut rest = rest.to_owned();
    loop {
        match unquote(&rest, close) {
            Some((text, after)) if without_comment(after).is_empty() || after.starts_with('#') => {
                return Ok(Variable { name: name.into(), text, source });
            }
            Some(_) => return Err(format!("{source}: {name}: there is text after the closing quote")),
            None => {
                let more = later.next().ok_or_else(|| format!("{source}: {name}: the quote is never closed"))?;
                rest = format!("{rest}\n{more}");
            }
        }
    }
}

/// The text with `name` set to `value`, or unset. Earlier lines for it become comments, so nothing is lost.
pub fn set(text: &str, name: &str, value: Option<&str>) -> String {
    let new_line = value.map(|value| match value.contains([' ', '\n', '#', '"', '\'', '`']) {
        true => format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"")),
        false => format!("{name}={value}"),
    });
    let (mut lines, mut kept, mut last_old) = (text.lines(), Vec::new(), None);
    while let Some(line) = lines.next() {
        // The lines of a value in quotes go with its first, and none of them is an entry of its own.
        let (mut later, mut own) = (lines.clone(), vec![line]);
        match entry(line, &mut later.by_ref().inspect(|more| own.push(more)), Source::Default) {
            Ok(_) => lines = later,
            Err(_) => own.truncate(1),
        }
        let is_old = assignment(line).is_some_and(|(other, _)| other.eq_ignore_ascii_case(name));
        last_old = is_old.then(|| own.join("\n")).or(last_old);
        kept.extend(own.into_iter().map(|line| if is_old { format!("# {line}") } else { line.into() }));
    }
    if last_old == new_line { text.into() } else { kept.into_iter().chain(new_line).map(|line| line + "\n").collect() }
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once(['=', '＝'])?;
    let name = name.trim();
    let name = name.strip_prefix("export ").unwrap_or(name).trim();
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    is_name.then_some((name, value))
}

/// A `#` begins a comment only after a space.
fn without_comment(value: &str) -> &str {
    let comment = value
        .match_indices('#')
        .map(|(at, _)| value.split_at(at).0)
        .find(|before| before.ends_with(char::is_whitespace));
    comment.unwrap_or(value).trim()
}

/// What comes before the closing quote, and what comes after it.
fn unquote(text: &str, close: char) -> Option<(String, &str)> {
    let mut inside = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '\\' if close == '"' && chars.as_str().starts_with(['"', '\\']) => inside.extend(chars.next()),
            c if c == close => return Some((inside, chars.as_str())),
            c => inside.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(line: &str) -> Result<String, String> {
        Ok(parse(line, Path::new(".env"))?.pop().unwrap().text)
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        let cases = [
            ("A=plain", "plain"),
            ("  export A = two words  # why", "two words"),
            ("A=p#ss$HOME", "p#ss$HOME"),
            ("A= # nothing", ""),
            (r#"A="a # \"b\"" # why"#, r#"a # "b""#),
            (r"A='C:\new'", r"C:\new"),
            ("A=“curly”", "curly"),
            ("A＝　全角　", "全角"),
            ("A=\"one\ntwo\"", "one\ntwo"),
        ];
        for (line, expected) in cases {
            assert_eq!(value(line).as_deref(), Ok(expected), "{line}");
        }
    }

    #[test]
    fn errors_name_the_line_and_not_its_text() {
        assert_eq!(value("A=1\nsk-secret").unwrap_err(), ".env:2: write NAME=value, or begin a comment with #");
        assert_eq!(value("A=\"sk-secret\nB=2").unwrap_err(), ".env:1: A: the quote is never closed");
    }

    #[test]
    fn what_is_set_reads_back_and_the_rest_stays() {
        let awkward = r#"a "b" \ #c"#;
        let text = set("# mine\nA=old\nB=kept", "A", Some(awkward));
        assert!(text.starts_with("# mine\n# A=old\nB=kept\n"));
        assert_eq!(value(&text).unwrap(), awkward);
        assert_eq!(set(&text, "A", Some(awkward)), text);

        let long = "A=\"one\ntwo\"\nB='three\nA=four'\n";
        assert_eq!(set(long, "A", Some("one\ntwo")), long);
        assert_eq!(set(long, "A", Some("new")), "# A=\"one\n# two\"\nB='three\nA=four'\nA=new\n");
    }
}
