//! The printing that all commands share.

use std::io::{self, IsTerminal, Write};

/// Drops control characters, with which a model or a file could otherwise drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    stream.is_terminal() && !is_dumb && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// A line on stdout. A pipe gets the text exactly.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() { writeln!(stdout, "{}", printable(text)) } else { writeln!(stdout, "{text}") }
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(&serde_json::to_string_pretty(value)?)
}

/// A dim line on stderr.
pub fn note(text: &str) {
    to_stderr("2", text);
}

/// A yellow line on stderr.
pub fn warn(text: &str) {
    to_stderr("33", text);
}

fn to_stderr(style: &str, text: &str) {
    let (mut stderr, text) = (io::stderr().lock(), printable(text));
    let line = if wants_colour(&stderr) { format!("\x1b[{style}m{text}\x1b[0m\n") } else { text + "\n" };
    let _ = stderr.write_all(line.as_bytes());
}
