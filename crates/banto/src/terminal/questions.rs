//! Asks the person at the terminal.

use std::io::{self, IsTerminal, Read, Write};

use banto_core::settings::Value;
use banto_core::{Notice, Secret, notice};
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

use crate::config::Config;
use crate::fault::Fault;
use crate::terminal;

const CTRL_C: u8 = 3;

pub fn confirm(config: &Config, question: &Notice, is_usual: bool) -> Result<bool, Fault> {
    ask(config, question, Some(if is_usual { "yes" } else { "no" }), |text| match text.to_lowercase().as_str() {
        "y" | "はい" => Ok(true),
        "n" | "いいえ" => Ok(false),
        other => bool::parse(other).map_err(|_| "answer yes or no".into()),
    })
}

/// `None` if the answer is left empty.
pub fn ask_secret(config: &Config, question: &Notice) -> Result<Option<Secret>, Fault> {
    let stdin = io::stdin();
    let visible = tcgetattr(&stdin).ok();
    if let Some(mut hidden) = visible.clone() {
        // As a signal, Ctrl-C would leave the terminal without its echo. So here it ends the line, and `ask` sees it.
        hidden.special_codes[SpecialCodeIndex::VEOL] = CTRL_C;
        hidden.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
        hidden.local_modes.insert(LocalModes::ECHONL);
        tcsetattr(&stdin, OptionalActions::Now, &hidden).map_err(io::Error::from)?;
    }
    let key = ask(config, question, None, |text| (!text.is_empty()).then(|| Secret::parse(text)).transpose());
    if let Some(visible) = visible {
        tcsetattr(&stdin, OptionalActions::Now, &visible).map_err(io::Error::from)?;
    }
    key
}

/// Asks until the answer parses.
pub fn ask<T>(
    config: &Config,
    question: &Notice,
    default: Option<&str>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, Fault> {
    loop {
        let hint = default.map(|default| format!(" [{default}]")).unwrap_or_default();
        write!(io::stdout(), "{}{hint}: ", config.say(question))?;
        io::stdout().flush()?;
        let mut line = Vec::new();
        for byte in io::stdin().lock().bytes() {
            line.push(byte?);
            if line.ends_with(b"\n") || line.ends_with(&[CTRL_C]) {
                break;
            }
        }
        if line.is_empty() || line.contains(&CTRL_C) {
            return Err(Fault::Usage(
                config.say(&notice!("stopped; nothing was saved.", "中止しました。何も保存していません。")),
            ));
        }
        if !io::stdin().is_terminal() {
            terminal::print("")?;
        }
        let line = String::from_utf8_lossy(&line);
        match parse(Some(line.trim()).filter(|answer| !answer.is_empty()).or(default).unwrap_or_default()) {
            Ok(answer) => return Ok(answer),
            Err(why) => terminal::warn(&why),
        }
    }
}
