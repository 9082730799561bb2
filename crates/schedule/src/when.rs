//! When a job is due. Times are Unix milliseconds.

use std::fmt;

use banto_core::settings::Value;
use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use crate::phrase;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    Cron(String),
    Once(i64),
    /// This many milliseconds apart, whatever the clocks do.
    Every(i64),
    Startup,
}

impl When {
    /// The first time after `time`. An interval counts from it.
    pub fn after(&self, time: i64, zone: &TimeZone) -> Option<i64> {
        match self {
            Self::Cron(pattern) => {
                let next = cron(pattern).ok()?.find_next_occurrence(&local(time - time.rem_euclid(1000), zone), false);
                Some(next.ok()?.timestamp().as_millisecond())
            }
            Self::Once(at) => (*at > time).then_some(*at),
            Self::Every(gap) => Timestamp::from_millisecond(time + gap).ok().map(Timestamp::as_millisecond),
            Self::Startup => None,
        }
    }

    /// The last time from `first`, which is one of them, up to `now`.
    pub(crate) fn latest(&self, first: i64, now: i64, zone: &TimeZone) -> i64 {
        match self {
            Self::Cron(pattern) => {
                let now = local(now - now.rem_euclid(1000), zone);
                let previous = cron(pattern).and_then(|cron| cron.find_previous_occurrence(&now, true));
                previous.map_or(first, |previous| previous.timestamp().as_millisecond().max(first))
            }
            Self::Every(gap) => now - (now - first) % gap,
            Self::Once(_) | Self::Startup => first,
        }
    }
}

/// As crontab reads it. A time of day that the clocks skip or repeat comes once, and a `*` in the hour follows the clocks.
pub(crate) fn cron(pattern: &str) -> Result<Cron, CronError> {
    let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true);
    parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(pattern)
}

pub fn local(time: i64, zone: &TimeZone) -> ZonedDateTime {
    Timestamp::from_millisecond(time).unwrap_or_default().to_zoned_datetime(zone.clone())
}

/// Such as `Mon 2027-01-04 09:00`, with the seconds if it has any.
pub fn for_people(time: i64, zone: &TimeZone) -> String {
    let time = local(time, zone);
    time.strftime(if time.second() == 0 { "%a %F %H:%M" } else { "%a %F %T" }).to_string()
}

pub fn rfc3339(time: i64, zone: &TimeZone) -> String {
    local(time, zone).strftime("%FT%T%:z").to_string()
}

/// A part of each day, which may go past midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hours {
    from: Time,
    until: Time,
}

impl Hours {
    pub(crate) fn contain(self, time: i64, zone: &TimeZone) -> bool {
        let (time, Self { from, until }) = (local(time, zone).time(), self);
        if from < until { from <= time && time < until } else { from <= time || time < until }
    }

    /// `time` if it is within them, and otherwise when they next begin.
    pub(crate) fn first_from(self, time: i64, zone: &TimeZone) -> Option<i64> {
        match self.contain(time, zone) {
            true => Some(time),
            false => When::Cron(format!("{} {} * * *", self.from.minute(), self.from.hour())).after(time, zone),
        }
    }
}

impl Value for Hours {
    fn parse(text: &str) -> Result<Self, String> {
        let ends = text.split_once(['-', '~', '–', '〜', '～', '－']);
        let hours =
            ends.and_then(|(from, until)| Some(Self { from: phrase::time(from)?, until: phrase::time(until)? }));
        hours.ok_or_else(|| format!("`{text}` is not a part of the day, such as 08:00-22:00"))
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.from.strftime("%H:%M"), self.until.strftime("%H:%M"))
    }
}
