//! All that was found in an installation, in banto's own terms, and what there is to say about it.

use std::fmt;
use std::path::PathBuf;

use banto_core::crypto::sha256;
use banto_core::settings::is_secret_name;
use banto_core::{Audience, ConversationId, Input, NewRun, Person, PersonId, Place, Redactor, RunKind, Secret, Status};
use banto_forge::InheritedTask;
use banto_schedule::InheritedJob;
use banto_store::{Kind, PastDeed, PastRun, User};
use jiff::civil::Date;

use super::settings::Settings;

#[derive(Default)]
pub struct Haul {
    pub settings: Settings,
    /// Each with its path in the home, where `workspace` stands for the workspace.
    pub files: Vec<(PathBuf, Content)>,
    pub people: Vec<(PersonId, String)>,
    /// The alias, the primary and the note.
    pub links: Vec<(PersonId, PersonId, Option<String>)>,
    pub records: Vec<Record>,
    /// Core memory that a model wrote and kept tidy, with the day of its last change.
    pub kept_notes: Option<(String, Date)>,
    /// In order, within each conversation.
    pub runs: Vec<PastRun>,
    /// The CLI of each channel's session, or `None` for the usual one.
    pub engines: Vec<(ConversationId, Option<String>)>,
    pub followed: Vec<Place>,
    pub states: Vec<(String, String)>,
    pub deeds: Vec<PastDeed>,
    pub jobs: Vec<InheritedJob>,
    pub tasks: Vec<FoundTask>,
    pub users: Vec<(User, Option<ModelKey>)>,
    /// The service that the users' models and keys are for.
    pub provider: &'static str,
    pub report: Report,
}

impl Haul {
    /// Also hides the secrets that banto's settings will not name.
    pub fn redactor(&self, of_settings: &Redactor) -> Redactor {
        let idle = self.settings.idle_variables.iter().filter(|(name, _)| is_secret_name(name));
        let keys = self.users.iter().filter_map(|(_, key)| match key {
            Some(ModelKey::Opened(key)) => Some(key.clone()),
            _ => None,
        });
        idle.map(|(_, value)| Secret::new(value)).chain(keys).fold(of_settings.clone(), |all, secret| all.with(&secret))
    }
}

pub enum Content {
    Copy(PathBuf),
    Text(String),
    Link(PathBuf),
    /// git needs its own, even if they are empty.
    EmptyFolder,
}

pub struct Record {
    /// Whom a fact or a name is about.
    pub about: Option<PersonId>,
    pub kind: Kind,
    pub day: Date,
    pub text: String,
}

pub struct FoundTask {
    pub task: InheritedTask,
    /// What it was read from, each with how many records it gave.
    pub sources: Vec<(&'static str, usize)>,
    /// Of all that was read.
    pub fingerprint: String,
}

pub enum ModelKey {
    Opened(Secret),
    Unreadable { ciphertext: String },
}

#[derive(Default)]
pub struct Report {
    counts: Vec<(&'static str, usize)>,
    pub skipped: Vec<String>,
    pub differences: Vec<String>,
}

impl Report {
    pub fn count(&mut self, what: &'static str, more: usize) {
        match self.counts.iter_mut().find(|(known, _)| *known == what) {
            Some((_, count)) => *count += more,
            None => self.counts.push((what, more)),
        }
    }

    pub fn differs(&mut self, how: impl Into<String>) {
        self.differences.push(how.into());
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.counts.iter().try_for_each(|(what, count)| writeln!(f, "{count:>7} {what}"))?;
        for (title, lines) in [("Not brought over", &self.skipped), ("What behaves differently now", &self.differences)]
        {
            if !lines.is_empty() {
                writeln!(f, "\n{title}:")?;
                lines.iter().try_for_each(|line| writeln!(f, "- {line}"))?;
            }
        }
        Ok(())
    }
}

/// One that is done and has no steps yet. `identity` is what the same turn would have in a later import, and no other has.
pub fn past_run(kind: RunKind, conversation: &str, person: Person, text: &str, identity: &str, at: i64) -> PastRun {
    let new = NewRun {
        kind,
        source_id: Some(format!("{}{}", PastRun::SOURCE, sha256(identity.as_bytes()))),
        // Nothing says who can read a channel, so it is taken to be a private one.
        audience: Audience::Channel { id: conversation.into(), group: None },
        ..NewRun::message(ConversationId::new(conversation), person, Input::text(text))
    };
    PastRun { new, began_at: at, ended_at: at, status: Status::Done, result: None, steps: Vec::new(), usage: None }
}
