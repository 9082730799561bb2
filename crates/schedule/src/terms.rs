//! What a job is to do, when, for whom and within what bounds.

use banto_core::front_matter::tool_names;
use banto_core::settings::{Money, Value};
use banto_core::{Audience, ConversationId, Duty, Notice, Person, Place, RunKind, notice};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Surroundings;
use crate::phrase::{self, Timing, zone_name};
use crate::when::{Hours, When};

/// What a `CRON.md` may set, and a request too.
pub(crate) const KEYS: [&str; 9] =
    ["schedule", "session-mode", "enabled", "oneshot", "stagger-ms", "tools", "channel", "timezone", "budget"];
const MAX_STAGGER_MS: u64 = 24 * 60 * 60 * 1000;
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub source: Source,
    pub owner: Person,
    /// Where the owner is told that something is wrong.
    pub owner_at: Option<Destination>,
    pub made_by: Option<Maker>,
    pub task: Task,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// What an imported reminder has always posted, in place of its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub posts: Option<String>,
    /// As it was written.
    pub schedule: String,
    pub when: When,
    pub zone: String,
    pub hours: Option<Hours>,
    /// With none, the reply is only recorded.
    pub to: Option<Destination>,
    pub audience: Audience,
    pub untrusted: bool,
    pub tools: Vec<String>,
    pub budget: Budget,
    pub keeps_history: bool,
    pub is_oneshot: bool,
    pub is_enabled: bool,
    pub stagger_ms: u64,
}

/// The job that made another. Its budget is for both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Maker {
    pub name: String,
    pub budget: Budget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    File,
    Settings,
    /// From a chat, a tool call or the command line.
    Request,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "JobKind")]
pub enum Task {
    /// The text is delivered as it is.
    Reminder,
    /// The model follows the text.
    Job,
    Heartbeat,
    Maintenance,
    /// Looks at the forges.
    Poll,
    /// A round of a social account's loop. The text is the provider's name.
    Social,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Destination {
    Place(Place),
    /// One that is read over HTTP.
    Conversation(ConversationId),
}

/// For each day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub micros: Option<i64>,
}

impl Terms {
    /// The operator's, with every default.
    pub fn new(source: Source, task: Task, text: String, zone: &TimeZone) -> Self {
        Self {
            source,
            owner: Person::system(),
            owner_at: None,
            made_by: None,
            task,
            text,
            label: None,
            posts: None,
            schedule: String::new(),
            when: When::Startup,
            zone: zone_name(zone).into(),
            hours: None,
            to: None,
            audience: Audience::Everyone,
            untrusted: false,
            tools: vec![Duty::DEFAULT_TOOLS.into()],
            budget: Budget::default(),
            keeps_history: false,
            is_oneshot: false,
            is_enabled: true,
            stagger_ms: 0,
        }
    }

    /// Takes one of [`KEYS`]. Call [`Terms::read_schedule`] after the last.
    pub fn set(&mut self, key: &str, value: &str, surroundings: &dyn Surroundings) -> Result<(), Notice> {
        let wrong = |why: String| Notice::plain(format!("`{key}`: {why}."));
        match key {
            _ if !KEYS.contains(&key) => {
                return Err(wrong(format!("there is no such key. The keys are {}", KEYS.join(", "))));
            }
            _ if value.trim().is_empty() => {
                return Err(wrong("it has no value; give one, or leave the key out".into()));
            }
            "schedule" => self.schedule = value.trim().into(),
            "session-mode" if ["isolated", "shared"].contains(&&*value.to_lowercase()) => {
                self.keeps_history = value.eq_ignore_ascii_case("shared");
            }
            "session-mode" => return Err(wrong(format!("`{value}` is not isolated or shared"))),
            "enabled" => self.is_enabled = bool::parse(value).map_err(wrong)?,
            "oneshot" => self.is_oneshot = bool::parse(value).map_err(wrong)?,
            "stagger-ms" => match u64::parse(value).map_err(wrong)? {
                delay @ ..=MAX_STAGGER_MS => self.stagger_ms = delay,
                _ => return Err(wrong(format!("it can be {MAX_STAGGER_MS} at most, which is a day"))),
            },
            "tools" => self.tools = tool_names(value).into_iter().filter(|name| name != "none").collect(),
            "timezone" => self.zone = zone_name(&phrase::zone(value)?).into(),
            "budget" => self.budget = Budget::parse(value).map_err(wrong)?,
            _ if value.eq_ignore_ascii_case("terminal") => self.send_to(Place::terminal(&ConversationId::terminal())),
            _ => self.send_to(surroundings.channel(value).map_err(wrong)?),
        }
        Ok(())
    }

    /// Until a run has asked the platform who can read there, the audience is the narrowest.
    pub fn send_to(&mut self, place: Place) {
        if self.place() != Some(&place) {
            self.audience = match place.split() {
                ("terminal", _) => Audience::Person(self.owner.id.clone()),
                _ => Audience::Channel { id: place.to_string(), group: None },
            };
            self.to = Some(Destination::Place(place));
        }
    }

    /// Words such as `in an hour` keep the meaning that they had in `earlier`, for as long as they stay the same.
    pub fn read_schedule(&mut self, now: i64, earlier: Option<&Self>) -> Result<(), Notice> {
        let was_once =
            earlier.filter(|earlier| earlier.schedule == self.schedule && matches!(earlier.when, When::Once(_)));
        let timing = Timing::read(&self.schedule, now, &self.zone());
        let zone = timing.as_ref().map_or(&*self.zone, |timing| zone_name(&timing.zone)).to_owned();
        (self.when, self.zone) = match was_once.filter(|earlier| timing.is_err() || earlier.zone == zone) {
            Some(earlier) => (earlier.when.clone(), earlier.zone.clone()),
            None => (timing?.when, zone),
        };
        Ok(())
    }

    /// What will not work as the terms say, with the settings as they are.
    pub fn doubts(&self, surroundings: &dyn Surroundings) -> Vec<Notice> {
        let unknown = self.tools.iter().filter(|tool| *tool != Duty::DEFAULT_TOOLS && !surroundings.has_tool(tool));
        let unknown = unknown.map(|tool| {
            notice!(
                "There is no tool `{tool}` here. Name ones such as `default`, `read` or `exec`, or `none`.",
                "`{tool}` というツールはありません。`default`、`read`、`exec`、`none` などを指定してください。",
            )
        });
        let far = self.place().filter(|place| surroundings.is_out_of_reach(place)).map(|place| {
            let (platform, _) = place.split();
            notice!(
                "Nothing reaches {place} until `banto init {platform}` has set that platform up.",
                "`banto init {platform}` で設定するまで、{place} には届きません。",
            )
        });
        unknown.chain(far).collect()
    }

    /// A system's own zone may have no name.
    pub fn zone(&self) -> TimeZone {
        TimeZone::get(&self.zone).or_else(|_| TimeZone::try_system()).unwrap_or(TimeZone::UTC)
    }

    pub fn place(&self) -> Option<&Place> {
        if let Some(Destination::Place(place)) = &self.to { Some(place) } else { None }
    }

    pub fn is_one_off(&self) -> bool {
        self.is_oneshot || matches!(self.when, When::Once(_))
    }

    /// Whether it differs from `given` in what only a model needs.
    pub fn is_about_model(&self, given: &Self) -> bool {
        (&self.tools, self.budget, self.keeps_history) != (&given.tools, given.budget, given.keeps_history)
    }

    /// A reminder in the place where it was asked for, which is all that a member may have.
    pub fn is_own_reminder(&self) -> bool {
        self.task == Task::Reminder && self.to == self.owner_at
    }

    pub fn after(&self, time: i64) -> Option<i64> {
        let zone = self.zone();
        let next = self.when.after(time, &zone)?;
        self.hours.map_or(Some(next), |hours| hours.first_from(next, &zone))
    }

    pub fn has_timing_of(&self, other: &Self) -> bool {
        (&self.when, &self.zone, self.hours, self.is_oneshot)
            == (&other.when, &other.zone, other.hours, other.is_oneshot)
    }
}

impl Task {
    pub fn kind(self) -> RunKind {
        match self {
            Self::Reminder => RunKind("reminder".into()),
            Self::Job => RunKind("job".into()),
            Self::Heartbeat => RunKind("heartbeat".into()),
            Self::Maintenance => RunKind::tidy(),
            Self::Poll => RunKind::poll(),
            Self::Social => RunKind::social(),
        }
    }
}

impl Budget {
    /// Tokens, US dollars, or both.
    fn parse(text: &str) -> Result<Self, String> {
        let mut budget = Self::default();
        let words = text.split_whitespace().map(|word| word.trim_end_matches(',').to_lowercase());
        for word in words.filter(|word| word != "tokens") {
            let thousands =
                word.strip_suffix('k').map(|number| u64::parse(number).map(|number| number.min(1 << 40) * 1000));
            let read = match word.starts_with('$') {
                true => Money::parse(&word).map(|money| budget.micros.replace(money.micros).is_none()),
                false => {
                    thousands.unwrap_or_else(|| u64::parse(&word)).map(|tokens| budget.tokens.replace(tokens).is_none())
                }
            };
            if read != Ok(true) {
                return Err(format!("`{text}` is not a day's tokens or US dollars, such as 50000 or $0.50"));
            }
        }
        Ok(budget)
    }
}

/// Lower-case letters, digits and hyphens, so that it is safe in a path, a command and a message.
pub(crate) fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= MAX_NAME_BYTES && name.starts_with(is_plain) && name.chars().all(|c| is_plain(c) || c == '-')
}
