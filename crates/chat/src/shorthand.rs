//! Commands that are written as lines of text: `!discord …`, `!schedule …`, `SYSTEM_COMMAND:…` and `MEDIA:…`.

use banto_core::code_block::Fence;
use banto_core::{Arguments, ToolCall, unique_id};
use serde_json::{Value, json};

use crate::tools::Action;

const MEDIA: &str = "MEDIA:";
const PREFIXES: [&str; 2] = ["!discord", "!slack"];
const USAGE: &str = "it is not one of: send <#CHANNEL> TEXT, channels, history [N] [offset:M] [<#CHANNEL>], search WORDS, \
edit ID|LINK|last TEXT, delete ID|LINK|last";

#[derive(Debug, PartialEq)]
pub(crate) struct Line {
    tool: &'static str,
    /// It is done for the sake of its result.
    pub feeds_back: bool,
    /// Null if the line is not understood.
    arguments: Value,
}

impl Line {
    pub fn call(self) -> ToolCall {
        let arguments = match self.arguments {
            Value::Object(map) => Arguments::Valid(map),
            _ => Arguments::Broken(USAGE.into()),
        };
        // Some servers take only an id of nine letters and digits.
        let id = unique_id().chars().rev().take(9).collect();
        ToolCall { id, name: self.tool.into(), arguments, opaque: None }
    }
}

pub(crate) fn is_typed(text: &str) -> bool {
    after_prefix(text.trim_start()).is_some()
}

/// The text without its commands, and those. Nothing in a code block is one.
pub(crate) fn read(text: &str) -> (String, Vec<Line>) {
    let (mut rest, mut commands, mut fence) = (String::new(), Vec::<Line>::new(), None);
    // `send` and `edit` take the lines that follow them, up to the next command.
    let mut takes_more = false;
    for line in text.split_inclusive('\n') {
        let is_code = fence.is_some();
        fence = Fence::after(fence, line);
        let last_text = commands.last_mut().filter(|_| takes_more).map(|command| &mut command.arguments["text"]);
        match (command(line.trim_start()).filter(|_| !is_code), last_text) {
            (Some(command), _) => {
                takes_more = command.arguments["text"].is_string();
                commands.push(command);
            }
            (None, Some(Value::String(text))) => text.push_str(line),
            (None, _) if is_code => rest.push_str(line),
            (None, _) => rest.push_str(&without_media(line, &mut commands)),
        }
    }
    (rest.trim().into(), commands)
}

/// A marker in backticks, or with no file's name after it, is only talked about.
fn without_media(mut line: &str, commands: &mut Vec<Line>) -> String {
    let mut kept = String::new();
    while let Some((before, after)) = line.split_once(MEDIA) {
        let start = after.strip_prefix(' ').filter(|rest| rest.starts_with('/')).unwrap_or(after);
        let path = leading_path(start);
        kept += before;
        if path.contains('.')
            && kept.matches('`').count().is_multiple_of(2)
            && !kept.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        {
            commands.extend(command(&format!("{MEDIA}{path}")));
            line = start.split_at(path.len()).1;
        } else {
            kept += MEDIA;
            line = after;
        }
    }
    kept + line
}

/// It ends at a space, a Japanese stop, or a bracket that it has not opened itself.
fn leading_path(text: &str) -> &str {
    let mut depth = 0;
    let is_end = |c: char| {
        depth += i32::from("(（「".contains(c)) - i32::from(")）」".contains(c));
        depth < 0 || c.is_whitespace() || "。、*".contains(c)
    };
    text.split(is_end).next().unwrap_or_default().trim_end_matches(['.', ','])
}

fn after_prefix(line: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| line.strip_prefix(prefix)?.strip_prefix([' ', '　']))
}

fn command(line: &str) -> Option<Line> {
    if let Some(words) =
        line.strip_prefix("!schedule").filter(|rest| rest.chars().next().is_none_or(char::is_whitespace))
    {
        return Some(Line { tool: "manageCron", feeds_back: true, arguments: json!({"command": words.trim()}) });
    }
    let (action, arguments) = if let Some(path) = line.strip_prefix(MEDIA) {
        (Action::SendFile, json!({"path": path.trim().trim_matches(['`', '"', '\''])}))
    } else if let Some(command) = line.strip_prefix("SYSTEM_COMMAND:") {
        (Action::System, json!({"command": command.trim()}))
    } else {
        let (verb, rest) = first_word(after_prefix(line)?);
        let (target, text) = first_word(rest);
        match verb {
            "send" => (Action::Post, json!({"channelId": target, "text": text})),
            "edit" => (Action::Edit, json!({"messageId": target, "text": text})),
            "delete" => (Action::Delete, json!({"messageId": target})),
            "search" => (Action::Search, json!({"query": rest.trim()})),
            "channels" => (Action::Channels, json!({})),
            "history" => (Action::History, rest.split_whitespace().map(history_option).collect()),
            _ => (Action::Channels, Value::Null),
        }
    };
    Some(Line { tool: action.name(), feeds_back: action.is_a_look(), arguments })
}

fn history_option(word: &str) -> (&'static str, &str) {
    match word.strip_prefix("offset:") {
        Some(offset) => ("offset", offset),
        None if word.parse::<u16>().is_ok() => ("limit", word),
        None => ("channelId", word),
    }
}

/// The rest keeps the line break at its end.
fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches([' ', '　']);
    let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    (word, rest.trim_start_matches([' ', '　']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_can_be_named_within_a_line() {
        let (rest, lines) = read(
            "どうぞ。MEDIA:/w/a.png、MEDIA: /b.pdf。見て **MEDIA:c.gif** MEDIA:d.txt. Not `MEDIA:c.png`, MEDIA: or MULTIMEDIA:d.png",
        );
        assert_eq!(rest, "どうぞ。、。見て **** . Not `MEDIA:c.png`, MEDIA: or MULTIMEDIA:d.png");
        assert_eq!(
            Vec::from_iter(lines.iter().map(|line| &line.arguments["path"])),
            ["/w/a.png", "/b.pdf", "c.gif", "d.txt"]
        );
    }

    #[test]
    fn a_name_keeps_its_own_brackets_and_no_others() {
        let names = [
            "報告書（最終）.pdf",
            "/h/.banto/「案」.txt",
            "notes(Node.js).pdf",
            "0.5s,1.0s.png",
            "/h/.banto/Makefile",
            "a.7z.001",
        ];
        for name in names {
            for (open, close) in [("", ""), ("（", "）をどうぞ"), ("「", "」を送ります"), ("(", ")."), ("", "、次")]
            {
                let (rest, lines) = read(&format!("どうぞ{open}MEDIA:{name}{close}"));
                assert_eq!((rest, &lines[0].arguments["path"]), (format!("どうぞ{open}{close}"), &json!(name)));
            }
        }
        let talk = "「MEDIA:」の後にa.pngと書きます";
        assert_eq!(read(talk), (talk.into(), Vec::new()));
    }

    #[test]
    fn commands_are_taken_out_unless_they_are_code() {
        let text = "Here.\n```\n!discord delete 1\nMEDIA:x\n```\n !discord history 5 offset:2 <#9>\nMEDIA: my chart.png\n\
                    !discord send <#7> One\n```\n!discord channels\n```\nTwo\nSYSTEM_COMMAND:restart\nBye, !discord channels";
        let (rest, lines) = read(text);
        assert_eq!(rest, "Here.\n```\n!discord delete 1\nMEDIA:x\n```\nBye, !discord channels");
        assert_eq!(
            Vec::from_iter(lines.into_iter().map(|line| line.call().to_string())),
            [
                r#"readHistory {"limit":"5","offset":"2","channelId":"<#9>"}"#,
                r#"sendFile {"path":"my chart.png"}"#,
                r#"postMessage {"channelId":"<#7>","text":"One\n```\n!discord channels\n```\nTwo\n"}"#,
                r#"systemCommand {"command":"restart"}"#,
            ]
        );
    }
}
