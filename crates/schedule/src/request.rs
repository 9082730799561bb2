//! What someone asks of the scheduler, and how that is read from `/schedule …`.

use banto_core::Notice;
use banto_core::text::first_word;

use crate::phrase::{Sentence, is_timing};

/// Where a job is named, its number in the asker's list will do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Add(Draft),
    /// Changes the fields that the draft has, and its text unless that is empty.
    Edit(String, Draft),
    List,
    Remove(Vec<String>),
    /// To on or off, or else to whichever it is not.
    Toggle(String, Option<bool>),
    Run(String),
    History(Option<String>),
    Next(Draft),
    Help,
}

/// A job as it is asked for. Nothing in it has been checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Draft {
    pub name: Option<String>,
    pub text: String,
    /// Unless it is said, a one-off is a reminder, and so is whatever a member asks for.
    pub is_reminder: Option<bool>,
    /// With the keys of a `CRON.md`.
    pub fields: Vec<(String, String)>,
}

const FLAGS: [(&str, &str); 6] = [
    ("--tz", "timezone"),
    ("--timezone", "timezone"),
    ("--channel", "channel"),
    ("--tools", "tools"),
    ("--budget", "budget"),
    ("--session-mode", "session-mode"),
];

impl Request {
    /// Takes what follows `/schedule`.
    pub fn read(text: &str) -> Result<Self, Notice> {
        let (verb, rest) = first_word(text);
        let names = Vec::from_iter(
            rest.split([' ', '　', ',']).filter(|name| !name.is_empty()).map(|name| name.trim_matches('`').to_owned()),
        );
        Ok(match (verb.to_lowercase().as_str(), &names[..]) {
            ("" | "list" | "ls" | "一覧", []) => Self::List,
            ("remove" | "delete" | "rm" | "削除", [_, ..]) => Self::Remove(names),
            ("toggle", [name]) => Self::Toggle(name.clone(), None),
            ("run", [name]) => Self::Run(name.clone()),
            ("history", [] | [_]) => Self::History(names.first().cloned()),
            ("add" | "追加", [_, ..]) => Self::Add(Draft::read(rest)?),
            // `next monday at 9 call Mum` is a job.
            ("next", [_, ..]) => match Draft::without_flags(rest) {
                (mut draft, when) if is_timing(&when) || Sentence::read(text).is_err() => {
                    draft.set("schedule", when);
                    Self::Next(draft)
                }
                _ => Self::Add(Draft::read(text)?),
            },
            ("help" | "add" | "list" | "remove" | "delete" | "rm" | "toggle" | "run" | "history" | "next", _) => {
                Self::Help
            }
            _ => Self::Add(Draft::read(text)?),
        })
    }
}

impl Draft {
    /// As the job would be stored.
    pub fn job_name(&self) -> Option<String> {
        self.name.as_deref().map(|name| name.trim().to_lowercase().replace([' ', '_'], "-"))
    }

    /// Takes the time and the text from words such as `tomorrow at 9 call Mum`.
    pub fn say(&mut self, words: &str) -> Result<(), Notice> {
        let sentence = Sentence::read(words)?;
        self.set("schedule", sentence.when);
        self.text = sentence.what.into();
        self.is_reminder = self.is_reminder.or(sentence.asks_for_reminder.then_some(true));
        Ok(())
    }

    /// The same for a command's arguments, of which the first may say all of when.
    pub fn say_in_parts(&mut self, parts: &[String]) -> Result<(), Notice> {
        match (parts, self.say(&parts.join(" "))) {
            ([when, text], _) if is_timing(when) && !is_timing(&parts.join(" ")) => {
                self.set("schedule", when);
                self.text.clone_from(text);
                Ok(())
            }
            (_, result) => result,
        }
    }

    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.fields.retain(|(earlier, _)| earlier != key);
        self.fields.push((key.into(), value.into()));
    }

    fn read(text: &str) -> Result<Self, Notice> {
        let (mut draft, words) = Self::without_flags(text);
        draft.say(&words).map(|()| draft)
    }

    /// Flags may stand anywhere on the first line. The rest keeps its spacing.
    fn without_flags(text: &str) -> (Self, String) {
        let (mut draft, mut kept) = (Self::default(), String::new());
        let (line, more) = text.split_at(text.find('\n').unwrap_or(text.len()));
        let mut words = line.split_inclusive(char::is_whitespace).peekable();
        while let Some(word) = words.next() {
            // Phones turn two hyphens into a dash.
            let flag = word.trim().replacen('—', "--", 1);
            let is_mention = |word: &&str| word.starts_with("<#") && word.trim_end().ends_with('>');
            let key = FLAGS.iter().find(|(name, _)| *name == flag).map(|(_, key)| *key);
            let key = key.or((flag == "-c" && words.peek().is_some_and(is_mention)).then_some("channel"));
            let mut value = || words.find(|word| !word.trim().is_empty()).unwrap_or_default().trim();
            match (flag.as_str(), key) {
                (_, Some(key)) => draft.set(key, value()),
                ("--name", _) => draft.name = Some(value().into()),
                ("--remind" | "--task", _) => draft.is_reminder = Some(flag == "--remind"),
                _ if kept.trim().is_empty() && is_mention(&word) => draft.set("channel", word.trim()),
                _ => kept.push_str(word),
            }
        }
        (draft, kept.trim().to_owned() + more)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_stand_anywhere_and_leave_the_message_alone() {
        let expected = Request::Add(Draft {
            text: "run python -c  x\n--task".into(),
            fields: vec![("channel".into(), "<#7>".into()), ("schedule".into(), "毎日 9:00".into())],
            ..Draft::default()
        });
        for start in ["add <#7> 毎日 9:00 run", "-c <#7>　毎日 9:00 run", "毎日 9:00 run --channel <#7>"] {
            assert_eq!(Request::read(&format!("{start} python -c  x\n--task")).as_ref(), Ok(&expected), "{start}");
        }
        assert!(matches!(Request::read("next monday at 9 call"), Ok(Request::Add(_))));
        assert!(matches!(Request::read("next monday at 9 --tz UTC"), Ok(Request::Next(_))));
    }
}
