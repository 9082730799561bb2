//! The ways of saying when, in English and Japanese. Nothing here knows what day it is.

use super::cursor::Cursor;

#[derive(Debug)]
pub(super) enum Phrase {
    Startup,
    Every(Length),
    Hourly { minute: i64 },
    In(Length),
    At { days: Option<Days>, clock: Option<Clock>, part: Option<Part> },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Length {
    pub months: i64,
    pub days: i64,
    pub seconds: i64,
}

/// Weekdays count from Sunday, which is 0.
#[derive(Debug)]
pub(super) enum Days {
    Daily,
    Weekly(Vec<i64>),
    /// With `None`, on the last day.
    Monthly(Option<i64>),
    Yearly {
        month: i64,
        day: i64,
    },
    Ahead(Length),
    Weekday(i64, Week),
    Date {
        year: Option<i64>,
        month: i64,
        day: i64,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Week {
    /// The first such day on which the time is still to come.
    Coming,
    AfterToday,
    /// Weeks begin on Monday, and this one is 0.
    Ahead(i64),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clock {
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub part: Option<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    Am,
    Pm,
    Morning,
    Afternoon,
    Evening,
    Night,
}

const WEEKDAYS: [(&str, i64); 7] = [
    ("sundays|sunday|sun", 0),
    ("mondays|monday|mon", 1),
    ("tuesdays|tuesday|tues|tue", 2),
    ("wednesdays|wednesday|wed", 3),
    ("thursdays|thursday|thurs|thu", 4),
    ("fridays|friday|fri", 5),
    ("saturdays|saturday|sat", 6),
];
const PLURAL_WEEKDAYS: &str = "sundays|mondays|tuesdays|wednesdays|thursdays|fridays|saturdays";
const KANJI_WEEKDAYS: [(&str, i64); 7] = [("日", 0), ("月", 1), ("火", 2), ("水", 3), ("木", 4), ("金", 5), ("土", 6)];
const MONTHS: [&str; 12] = [
    "january|jan",
    "february|feb",
    "march|mar",
    "april|apr",
    "may",
    "june|jun",
    "july|jul",
    "august|aug",
    "september|sept|sep",
    "october|oct",
    "november|nov",
    "december|dec",
];
const PARTS: [(&str, Part); 4] =
    [("morning", Part::Morning), ("afternoon", Part::Afternoon), ("evening", Part::Evening), ("night", Part::Night)];
const KANJI_PARTS: [(&str, Part); 6] = [
    ("午前", Part::Am),
    ("午後", Part::Pm),
    ("朝", Part::Morning),
    ("昼", Part::Afternoon),
    ("夕方", Part::Evening),
    ("深夜|夜|晩", Part::Night),
];
const ORDINAL: &str = "st|nd|rd|th";
const HOUR: i64 = 3600;
const UNITS: [(&str, Length); 7] = [
    ("seconds|second|secs|sec|s|秒", Length { months: 0, days: 0, seconds: 1 }),
    ("minutes|minute|mins|min|m|分", Length { months: 0, days: 0, seconds: 60 }),
    ("hours|hour|hrs|hr|h|時間", Length { months: 0, days: 0, seconds: HOUR }),
    ("days|day|d|日", Length { months: 0, days: 1, seconds: 0 }),
    ("weeks|week|w|週間|週", Length { months: 0, days: 7, seconds: 0 }),
    ("months|month|か月|ヶ月|ヵ月|カ月|ケ月", Length { months: 1, days: 0, seconds: 0 }),
    ("years|year|年", Length { months: 12, days: 0, seconds: 0 }),
];

pub(super) fn phrase(cursor: &mut Cursor) -> Option<Phrase> {
    let startup = |cursor: &mut Cursor| {
        cursor.has("at|on");
        cursor.word("起動時|startup|start-up|boot|@reboot").map(|()| Phrase::Startup)
    };
    [startup, hourly, repeated, days_first, delay, clock_first].into_iter().find_map(|read| cursor.attempt(read))
}

/// Whether the text says more about when, which must not be taken for the start of the message.
pub(super) fn goes_on(mut rest: Cursor) -> bool {
    let is_attached = !rest.is_at_space();
    let mut ahead = rest;
    if { rest }.has("and a half")
        || (is_attached && rest.attempt(|rest| rest.word("の").and_then(|()| rest.pick(&KANJI_PARTS))).is_some())
    {
        return true;
    }
    if ahead.has("at|on|and|around|about|by|before|after|from|between|until|except|starting|for the next") {
        return ahead.number().is_some() || ahead.attempt(days).is_some() || ahead.attempt(clock).is_some();
    }
    is_attached && rest.has("と|、|,|-|~|〜|から") && rest.attempt(clock).is_some()
}

/// Whether the message has a part of when that the phrase lacks, or a limit that no schedule has.
pub(super) fn is_amended(phrase: &Phrase, message: &str) -> bool {
    let starts = || {
        let is_start =
            |(at, _): &(usize, char)| !message.split_at(*at).0.ends_with(|c: char| c.is_ascii_alphanumeric());
        message.char_indices().filter(is_start).map(|(at, _)| Cursor(message.split_at(at).1))
    };
    let is_clock = |mut rest: Cursor| {
        rest.has("half past|quarter past|quarter to") || (!is_decimal(rest) && clock(&mut rest).is_some())
    };
    let is_last_day =
        |mut rest: Cursor| rest.0.is_ascii() && near(&mut rest).is_some() && rest.0.trim_matches(['.', ' ']).is_empty();
    let is_exception = |mut rest: Cursor| {
        kanji_weekday(&mut rest).is_some_and(|(_, is_spelt_out)| is_spelt_out) && rest.has("を除|以外|は除")
    };
    let mut first = Cursor(message);
    let is_limit = first.attempt(|rest| rest.word("but not|but|not").and_then(|()| days(rest))).is_some()
        || first
            .attempt(|rest| rest.word("for").and_then(|()| length(rest)).filter(|length| length.seconds == 0))
            .is_some()
        || first.attempt(|rest| rest.word(",").and_then(|()| rest.number()).and_then(|_| rest.word(",|and"))).is_some();
    let names_city = matches!(message.split_whitespace().take(2).collect::<Vec<_>>()[..], [city, "time"] if city.starts_with(char::is_uppercase));
    match phrase {
        Phrase::At { days: Some(_), clock: None, .. } if starts().any(is_clock) => true,
        Phrase::At { days: None, .. } => names_city || starts().any(is_last_day),
        Phrase::At { days: Some(Days::Daily | Days::Weekly(_)), .. } => {
            names_city || is_limit || starts().any(is_exception)
        }
        Phrase::At { .. } => names_city,
        Phrase::Every(_) | Phrase::Hourly { .. } => is_limit,
        Phrase::Startup | Phrase::In(_) => false,
    }
}

/// `9.30` is a time where one is expected, and a price or a version elsewhere.
fn is_decimal(mut rest: Cursor) -> bool {
    rest.number().is_some() && rest.then_digits(".").is_some()
}

fn hourly(cursor: &mut Cursor) -> Option<Phrase> {
    cursor.word("毎時|hourly|every hour|each hour")?;
    // In `毎時 10分間休憩`, the minutes are the message's.
    let in_japanese = cursor.attempt(|cursor| cursor.counted("分").filter(|_| cursor.next_if(|c| c == '間').is_none()));
    let in_english = |cursor: &mut Cursor| cursor.word("at minute|at :").and_then(|()| cursor.number());
    Some(Phrase::Hourly { minute: in_japanese.or_else(|| cursor.attempt(in_english)).unwrap_or(0) })
}

fn repeated(cursor: &mut Cursor) -> Option<Phrase> {
    if cursor.has("every minute|毎分") {
        return Some(Phrase::Every(UNITS[1].1));
    }
    let is_english = cursor.has("every");
    let length = length(cursor)?;
    (is_english || cursor.has("ごと|おき|毎")).then_some(Phrase::Every(length))
}

fn delay(cursor: &mut Cursor) -> Option<Phrase> {
    let is_led = cursor.has("in|after");
    let length = length(cursor)?;
    // `30分 お茶` is a delay, but `15日` may be a date.
    let is_clear = cursor.has("後|later|from now") || is_led || (length.months, length.days) == (0, 0);
    let clock = if length.seconds == 0 { cursor.attempt(clock_after_days) } else { None };
    is_clear.then_some(match clock {
        Some(clock) => Phrase::At { days: Some(Days::Ahead(length)), clock: Some(clock), part: None },
        None => Phrase::In(length),
    })
}

/// Such as `1 hour and 30 minutes`, `1.5h` or `1時間半`.
fn length(cursor: &mut Cursor) -> Option<Length> {
    if cursor.has("half an hour") {
        return Some(Length { seconds: HOUR / 2, ..Length::default() });
    }
    let (mut total, mut last_unit) = cursor.attempt(|cursor| amount(cursor, UNITS.len()))?;
    // In `1時間 10分休憩`, the message begins at the space.
    let may_go_on =
        |cursor: &Cursor| !cursor.is_at_space() || cursor.0.split_whitespace().next().is_some_and(str::is_ascii);
    while may_go_on(cursor) {
        let Some((more, unit)) = cursor.attempt(|cursor| {
            cursor.has("and");
            amount(cursor, last_unit)
        }) else {
            break;
        };
        (total.months, total.days, total.seconds) =
            (total.months + more.months, total.days + more.days, total.seconds + more.seconds);
        last_unit = unit;
    }
    Some(total)
}

/// A number of one of the first `units` units, and which that is.
fn amount(cursor: &mut Cursor, units: usize) -> Option<(Length, usize)> {
    let whole = cursor.number().or_else(|| cursor.word("an|a").map(|()| 1))?;
    let is_half = cursor.has(".5");
    let index = UNITS.iter().take(units).position(|(names, _)| cursor.has(names))?;
    let Length { months, days, seconds } = UNITS[index].1;
    let is_half = is_half || cursor.next_if(|c| c == '半').is_some() || cursor.has("and a half");
    let half = if is_half { (seconds + days * 24 * HOUR) / 2 } else { 0 };
    (!is_half || months == 0)
        .then_some((Length { months: months * whole, days: days * whole, seconds: seconds * whole + half }, index))
}

fn days_first(cursor: &mut Cursor) -> Option<Phrase> {
    let (days, part) = days(cursor)?;
    let clock = cursor.attempt(clock_after_days);
    let part_alone = |cursor: &mut Cursor| {
        cursor.has("の");
        cursor.pick(&KANJI_PARTS).filter(|_| cursor.is_at_space() || cursor.has("に"))
    };
    let part = part.or_else(|| if clock.is_none() { cursor.attempt(part_alone) } else { None });
    Some(Phrase::At { days: Some(days), clock, part })
}

/// Only English puts the day second. In `9:00 明日の準備`, it is the message's.
fn clock_first(cursor: &mut Cursor) -> Option<Phrase> {
    let clock = clock(cursor)?;
    let is_english = cursor.0.trim_start().starts_with(|c: char| c.is_ascii_alphabetic());
    let (days, part) = if is_english { cursor.attempt(days) } else { None }.unzip();
    Some(Phrase::At { days, clock: Some(clock), part: part.flatten() })
}

fn clock_after_days(cursor: &mut Cursor) -> Option<Clock> {
    cursor.has("の|,|、");
    cursor.attempt(|cursor| cursor.next_if(|c| c == 't'));
    clock(cursor)
}

pub(super) fn clock(cursor: &mut Cursor) -> Option<Clock> {
    let is_led = cursor.has("at|@");
    if let Some(hour) = cursor.pick(&[("noon|midday|正午", 12), ("midnight", 24)]) {
        return Some(Clock { hour, ..Clock::default() });
    }
    let before = cursor.pick(&KANJI_PARTS).inspect(|_| _ = cursor.has("の"));
    let is_in_kanji = cursor.0.trim_start().starts_with('一');
    let hour = cursor.number()?;
    if cursor.next_if(|c| c == '時').is_some() {
        // `一時保育` is a word.
        if is_in_kanji && !cursor.is_at_space() && !{ *cursor }.has("に|半|から|の|、") && { *cursor }
            .number()
            .is_none()
        {
            return None;
        }
        // In `9時 10分休憩`, the message begins at the space.
        let minute = cursor.attempt(|cursor| {
            let is_attached = !cursor.is_at_space();
            let minute = cursor.word("半").map(|()| 30).or_else(|| cursor.counted("分"))?;
            (is_attached || cursor.is_at_space()).then_some(minute)
        });
        let clock = Clock { hour, minute: minute.unwrap_or(0), second: 0, part: before };
        return cursor.next_if(|c| c == '間').is_none().then_some(clock);
    }
    let minute = cursor.then_digits(":.");
    let second = minute.and_then(|_| cursor.then_digits(":")).unwrap_or(0);
    let after = cursor.pick(&[("am|a.m.", Part::Am), ("pm|p.m.", Part::Pm)]);
    let is_clock = cursor.has("o'clock") || is_led || minute.is_some() || after.is_some();
    let in_words = |cursor: &mut Cursor| cursor.word("in the|at").and_then(|()| cursor.pick(&PARTS));
    let part = before.or(after).or_else(|| cursor.attempt(in_words));
    is_clock.then_some(Clock { hour, minute: minute.unwrap_or(0), second, part })
}

fn days(cursor: &mut Cursor) -> Option<(Days, Option<Part>)> {
    let today = || Days::Ahead(Length::default());
    let every_part = |cursor: &mut Cursor| {
        cursor.word("every|each|毎")?;
        Some((Days::Daily, cursor.pick(&PARTS).or_else(|| cursor.pick(&KANJI_PARTS))))
            .filter(|(_, part)| part.is_some())
    };
    let this_part = |cursor: &mut Cursor| {
        let part = cursor.pick(&[("tonight|今夜|今晩", Part::Night), ("今朝", Part::Morning)]);
        Some((today(), Some(part.or_else(|| cursor.word("this").and_then(|()| cursor.pick(&PARTS)))?)))
    };
    cursor.attempt(every_part).or_else(|| cursor.attempt(this_part)).or_else(|| {
        let days = [recurring, monthly, yearly, near, date].into_iter().find_map(|read| cursor.attempt(read))?;
        let in_words = |cursor: &mut Cursor| cursor.word("in the|at").and_then(|()| cursor.pick(&PARTS));
        Some((days, cursor.pick(&PARTS).or_else(|| cursor.attempt(in_words))))
    })
}

fn recurring(cursor: &mut Cursor) -> Option<Days> {
    if cursor.has("every day|each day|everyday|daily|毎日") {
        return Some(Days::Daily);
    } else if { *cursor }.has("毎月") && !{ *cursor }.has("毎月曜") {
        return None;
    }
    let is_repeated = cursor.has("every week|each week|weekly|every|each|毎週|毎");
    cursor.has("on|の");
    if cursor.has("weekdays|平日") || (is_repeated && cursor.has("weekday|workday")) {
        return Some(Days::Weekly((1..=5).collect()));
    } else if cursor.has("weekends") || (is_repeated && cursor.has("weekend|週末|末")) {
        return Some(Days::Weekly(vec![0, 6]));
    }
    let is_plural = { *cursor }.has(PLURAL_WEEKDAYS);
    // In `毎週 水やり` and `毎週月曜、水やり`, 水 is the message's.
    let in_kanji = |cursor: &mut Cursor| {
        let (day, is_spelt_out) = kanji_weekday(cursor)?;
        let ends = cursor.is_at_space() || { *cursor }.has("・|、|と|の|-|~|〜|から") || { *cursor }.number().is_some();
        (is_spelt_out || ends || kanji_weekday(&mut { *cursor }).is_some()).then_some(day)
    };
    let one = |cursor: &mut Cursor| cursor.pick(&WEEKDAYS).or_else(|| cursor.attempt(in_kanji));
    let mut weekdays = vec![one(cursor).filter(|_| is_repeated || is_plural)?];
    loop {
        let range_end = cursor.attempt(|cursor| cursor.word("-|~|〜|to|through|から").and_then(|()| one(cursor)));
        if let (Some(end), Some(&start)) = (range_end, weekdays.last()) {
            weekdays.extend((1..=(end - start).rem_euclid(7)).map(|step| (start + step) % 7));
        }
        let more = cursor.attempt(|cursor| {
            let is_apart = cursor.is_at_space();
            let is_listed = cursor.has(", and|,|and|&|・|、|と");
            // In `every monday sun salutation`, so is `sun`.
            let is_in_list = |rest: Cursor| {
                is_listed
                    || rest.0.trim().is_empty()
                    || { rest }.pick(&WEEKDAYS).is_some()
                    || clock(&mut { rest }).is_some()
            };
            let in_english = cursor.attempt(|cursor| cursor.pick(&WEEKDAYS).filter(|_| is_in_list(*cursor)));
            in_english.or_else(|| in_kanji(cursor).filter(|_| !is_apart))
        });
        match more {
            Some(day) => weekdays.push(day),
            None => return Some(Days::Weekly(weekdays)),
        }
    }
}

/// Also returns whether 曜 follows it.
fn kanji_weekday(cursor: &mut Cursor) -> Option<(i64, bool)> {
    Some((cursor.pick(&KANJI_WEEKDAYS)?, cursor.has("曜日|曜")))
}

fn monthly(cursor: &mut Cursor) -> Option<Days> {
    let day = |cursor: &mut Cursor| {
        cursor.has("on");
        cursor.has("the|の");
        match cursor.has("last day|末日|末") {
            true => Some(None),
            false => cursor.counted(ORDINAL).or_else(|| cursor.counted("日")).map(Some),
        }
    };
    if cursor.has("every month|each month|monthly|毎月") {
        return day(cursor).map(Days::Monthly);
    }
    day(cursor).filter(|_| cursor.has("of every month|of each month")).map(Days::Monthly)
}

fn yearly(cursor: &mut Cursor) -> Option<Days> {
    cursor.word("every year|each year|yearly|every|毎年")?;
    match date(cursor)? {
        Days::Date { year: None, month, day } => Some(Days::Yearly { month, day }),
        _ => None,
    }
}

fn near(cursor: &mut Cursor) -> Option<Days> {
    let named = [
        ("the day after tomorrow|day after tomorrow|明後日|あさって", 2),
        ("tomorrow|明日|あした|あす", 1),
        ("today|今日|本日|きょう", 0),
    ];
    if let Some(days) = cursor.pick(&named) {
        return Some(Days::Ahead(Length { days, ..Length::default() }));
    }
    let weeks = [
        ("next week on|next week|来週", Week::Ahead(1)),
        ("再来週", Week::Ahead(2)),
        ("今週", Week::Ahead(0)),
        ("next|次|今度", Week::AfterToday),
        ("this|on", Week::Coming),
    ];
    let week = cursor.pick(&weeks).unwrap_or(Week::Coming);
    cursor.has("の");
    let in_kanji =
        |cursor: &mut Cursor| kanji_weekday(cursor).filter(|(_, is_spelt_out)| *is_spelt_out).map(|(day, _)| day);
    Some(Days::Weekday(cursor.pick(&WEEKDAYS).or_else(|| in_kanji(cursor))?, week))
}

fn date(cursor: &mut Cursor) -> Option<Days> {
    cursor.has("on");
    let month_name = |cursor: &mut Cursor| MONTHS.iter().position(|names| cursor.has(names)).map(|at| at as i64 + 1);
    let day_number = |cursor: &mut Cursor| {
        cursor.has("the");
        cursor.number().inspect(|_| _ = cursor.has(ORDINAL))
    };
    let in_kanji = |cursor: &mut Cursor| Some((cursor.counted("年"), cursor.counted("月")?, cursor.counted("日")?));
    // Without the year first, people disagree on whether the month or the day comes first.
    let in_digits = |cursor: &mut Cursor| {
        let year = cursor.number().filter(|year| *year >= 1000)?;
        Some((Some(year), cursor.then_digits("-/")?, cursor.then_digits("-/")?))
    };
    let in_words = |cursor: &mut Cursor| {
        let month_first = cursor.attempt(|cursor| Some((month_name(cursor)?, day_number(cursor)?)));
        let (month, day) = month_first.or_else(|| {
            let day = day_number(cursor)?;
            cursor.has("of");
            Some((month_name(cursor)?, day))
        })?;
        let year = cursor.attempt(|cursor| {
            cursor.has(",");
            cursor.number().filter(|year| *year >= 1000)
        });
        Some((year, month, day))
    };
    let (year, month, day) =
        cursor.attempt(in_kanji).or_else(|| cursor.attempt(in_digits)).or_else(|| cursor.attempt(in_words))?;
    Some(Days::Date { year, month, day })
}
