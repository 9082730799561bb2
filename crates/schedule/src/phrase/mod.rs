//! Reads when something is to happen: a cron expression, a time, or words in English or Japanese.

mod calendar;
mod cursor;
mod grammar;
#[cfg(test)]
mod tests;

use banto_core::text::{first_word, narrow, preview};
use banto_core::{Notice, notice};
use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;

use crate::when::{When, cron, for_people, local};
use cursor::Cursor;

/// Each stands for several zones, or for only half of a zone's year.
const VAGUE_ZONES: &str = "pst|pdt|pt|mst|mdt|cst|cdt|est|edt|et|bst|cet|cest|ist|kst|sgt|hkt|aest|aedt|nzst|nzdt";
/// What a zone's name begins with.
const REGIONS: &str = "africa|america|antarctica|arctic|asia|atlantic|australia|europe|indian|pacific|etc|us|canada";
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”')];
/// How far from the end of `remind me to …` the time may begin.
const MAX_TRAILING_WORDS: usize = 12;

#[derive(Clone, Debug)]
pub struct Timing {
    pub when: When,
    /// The one that the text names, or else the one that it was read in.
    pub zone: TimeZone,
}

/// A text that begins with when, and goes on with what.
#[derive(Debug, PartialEq, Eq)]
pub struct Sentence<'a> {
    pub when: &'a str,
    pub what: &'a str,
    /// It began with "remind me".
    pub asks_for_reminder: bool,
}

enum Form {
    Cron(String),
    Instant(Timestamp),
    Words(grammar::Phrase, Option<TimeZone>),
}

impl Timing {
    /// Refuses what is not understood, never comes, or is past at the Unix millisecond `now`.
    pub fn read(text: &str, now: i64, zone: &TimeZone) -> Result<Self, Notice> {
        let shown = preview(text, 80).replace('`', "'");
        let (when, zone) = match whole(text).ok_or_else(|| not_understood(text))? {
            Form::Cron(pattern) => (When::Cron(pattern), zone.clone()),
            Form::Instant(time) => (When::Once(time.as_millisecond()), zone.clone()),
            Form::Words(phrase, named) => {
                let zone = named.unwrap_or_else(|| zone.clone());
                let no_such = || {
                    notice!(
                        "`{shown}` names no real date, time or interval.",
                        "`{shown}` という日時や間隔はありません。"
                    )
                    .then(&examples())
                };
                (calendar::resolve(&phrase, &local(now, &zone)).ok_or_else(no_such)?, zone)
            }
        };
        let fault = match &when {
            When::Cron(pattern) if let Err(error) = cron(pattern) => notice!(
                "`{shown}` is not a valid schedule: {error} A cron expression is minute, hour, day, month and weekday.",
                "`{shown}` は正しい予定ではありません: {error} cron 式は「分 時 日 月 曜日」の順です。",
            ),
            When::Cron(pattern) if has_long_step(pattern) => notice!(
                "`{shown}` would start again each hour or day. For a longer gap, write it like `every 90 minutes`.",
                "`{shown}` は毎時または毎日数え直されます。長い間隔は `90分ごと` のように書いてください。",
            ),
            _ if when == When::Startup || when.after(now, &zone).is_some() => return Ok(Self { when, zone }),
            When::Once(_) => {
                let (now, zone) = (for_people(now, &zone), zone_name(&zone));
                notice!(
                    "`{shown}` is in the past: it is now {now} ({zone}).",
                    "`{shown}` は過去の日時です。現在は {now}（{zone}）です。"
                )
            }
            _ => notice!("`{shown}` never comes.", "`{shown}` に当たる日時はありません。"),
        };
        Err(fault.then(&examples()))
    }

    pub fn times_after(&self, now: i64) -> impl Iterator<Item = i64> {
        std::iter::successors(self.when.after(now, &self.zone), |time| self.when.after(*time, &self.zone))
    }
}

impl<'a> Sentence<'a> {
    pub fn read(text: &'a str) -> Result<Self, Notice> {
        let mut cursor = Cursor(text);
        let asks_for_reminder = cursor.has("remind me|remind");
        let text = cursor.0.trim();
        if asks_for_reminder && cursor.has("to|about|that|of") {
            let (what, when) = trailing_time(cursor.0.trim()).ok_or_else(|| not_understood(text))?;
            return Ok(Self { when, what, asks_for_reminder });
        }
        let quoted = QUOTES.iter().find_map(|(open, close)| text.strip_prefix(*open)?.split_once(*close));
        let (when, rest) = match quoted {
            Some(parts) => parts,
            None => text.split_at(text.len() - form(text).ok_or_else(|| not_understood(text))?.1.len()),
        };
        let mut rest = Cursor(rest);
        if !rest.is_at_space() {
            rest.has("に、|に|から|、|,|:");
        }
        let asks_for_reminder = rest.has("remind me") || asks_for_reminder;
        if asks_for_reminder {
            rest.has("to|about|that|of");
        }
        let what = rest.0.trim();
        let inside = QUOTES.iter().find_map(|(open, close)| {
            what.strip_prefix(*open)?.strip_suffix(*close).filter(|inside| !inside.contains(*close))
        });
        let asks_for_reminder = asks_for_reminder || what.contains("リマインドして");
        Ok(Self { when: when.trim(), what: inside.filter(|_| quoted.is_some()).unwrap_or(what), asks_for_reminder })
    }
}

pub(crate) fn is_timing(text: &str) -> bool {
    whole(text).is_some()
}

/// A time of day and nothing else. A bare number is an hour.
pub(crate) fn time(text: &str) -> Option<Time> {
    let led = format!("at {text}");
    let mut cursor = Cursor(&led);
    let clock = grammar::clock(&mut cursor).filter(|_| cursor.0.trim().is_empty())?;
    Some(calendar::time_of_day(Some(clock), None)?.0)
}

pub fn zone(name: &str) -> Result<TimeZone, Notice> {
    let is_vague = is_among(VAGUE_ZONES, name);
    let zone = TimeZone::get(if name.eq_ignore_ascii_case("JST") { "Asia/Tokyo" } else { name });
    zone.ok().filter(|_| !is_vague).ok_or_else(|| {
        let name = preview(name, 40);
        notice!(
            "`{name}` is not a time zone's name. Use one such as Asia/Tokyo or America/New_York.",
            "`{name}` はタイムゾーン名ではありません。Asia/Tokyo のように指定してください。",
        )
    })
}

pub fn zone_name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("local time")
}

fn whole(text: &str) -> Option<Form> {
    form(text.trim()).filter(|(_, rest)| ["", "に", "."].contains(&rest.trim())).map(|(form, _)| form)
}

/// The form that the text begins with, and what follows it.
fn form(text: &str) -> Option<(Form, &str)> {
    let (first, rest) = first_word(text);
    if let Ok(time) = first.parse() {
        return Some((Form::Instant(time), rest));
    } else if let Some((pattern, rest)) = cron_fields(text) {
        return Some((Form::Cron(pattern), rest));
    }
    let mut cursor = Cursor(text);
    let phrase = grammar::phrase(&mut cursor)?;
    let (word, after) = first_word(cursor.0);
    let name = word.trim_end_matches([',', ':']);
    let upper = name.to_uppercase();
    let is_offset =
        ["UTC", "GMT"].iter().any(|base| upper.strip_prefix(base).is_some_and(|rest| rest.starts_with(['+', '-'])));
    let is_in_region = name.split_once('/').is_some_and(|(region, _)| is_among(REGIONS, region));
    // `pt` and `et` may be the message's first word.
    let is_vague = is_among(VAGUE_ZONES, name) && (name.len() > 2 || name == upper);
    let (named, rest) = match is_in_region || is_offset || is_vague || is_among("utc|gmt|jst", name) {
        true => (Some(zone(name).ok().filter(|_| !is_offset)?), after),
        false => (None, cursor.0),
    };
    (!grammar::goes_on(Cursor(rest)) && !grammar::is_amended(&phrase, rest))
        .then_some((Form::Words(phrase, named), rest))
}

fn is_among(words: &str, word: &str) -> bool {
    words.split('|').any(|each| each.eq_ignore_ascii_case(word))
}

/// Five fields, or six if the last cannot be the start of a message.
fn cron_fields(text: &str) -> Option<(String, &str)> {
    let (first, after) = first_word(text);
    if first.starts_with('@') && cron(first).is_ok() {
        return Some((first.into(), after));
    }
    let has_keyword = first.eq_ignore_ascii_case("cron");
    let (mut fields, mut rest) = (Vec::new(), if has_keyword { after } else { text });
    for _ in 0..6 {
        let (field, after) = first_word(rest);
        let field: String = field.chars().map(narrow).collect();
        let is_numeric = field.chars().all(|c| c.is_ascii_digit() || "*,-/?".contains(c));
        let is_field = match fields.len() {
            _ if field.is_empty() => false,
            0 | 1 => is_numeric || has_keyword,
            2..=4 => field.is_ascii(),
            _ => {
                let could_be_text = field.chars().all(char::is_alphanumeric) && (has_keyword || !after.is_empty());
                !could_be_text && cron(&format!("{} {field}", fields.join(" "))).is_ok()
            }
        };
        if !is_field {
            break;
        }
        fields.push(field);
        rest = after;
    }
    (fields.len() >= 5).then(|| (fields.join(" "), rest))
}

fn has_long_step(pattern: &str) -> bool {
    let steps = pattern
        .split(' ')
        .rev()
        .skip(3)
        .map(|field| field.split_once('/').and_then(|(_, step)| step.parse::<u64>().ok()));
    steps.zip([24, 60, 60]).any(|(step, most)| step > Some(most))
}

/// Splits `call mum tomorrow at 9` before the longest ending that says when.
fn trailing_time(text: &str) -> Option<(&str, &str)> {
    let spaces = Vec::from_iter(text.rmatch_indices(' ').take(MAX_TRAILING_WORDS));
    let (what, when) = spaces.into_iter().rev().map(|(at, _)| text.split_at(at)).find(|(_, when)| is_timing(when))?;
    let is_cut_short =
        ["every", "other", "next", "last", "first"].iter().any(|word| what.rsplit(' ').next() == Some(word));
    (!is_cut_short).then(|| (what.trim_end_matches([',', ' ']), when.trim()))
}

fn not_understood(text: &str) -> Notice {
    let shown = preview(text, 80).replace('`', "'");
    notice!("`{shown}` does not say when in a way that banto reads. Put all of when first, and name a zone like Europe/Paris. If the message itself has a time in it, put quotes around when.", "`{shown}` から日時を読み取れません。日時は先頭にまとめて書いてください。本文にも時刻がある場合は、日時を引用符で囲みます。")
        .then(&examples())
}

fn examples() -> Notice {
    notice!(
        "For example: `in 20 minutes`, `tomorrow at 9am`, `every weekday at 9am`, `at 18:00 Europe/Paris`, `every 30 minutes`, `0 9 * * 1-5`, `毎日 9:00`.",
        "例: `30分後`、`明日 9時`、`毎日 9:00`、`毎週月曜 10:00`、`30分ごと`、`起動時`、`0 9 * * 1-5`",
    )
}
