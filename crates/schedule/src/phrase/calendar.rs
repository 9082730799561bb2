//! Finds what a phrase means on a given day.

use jiff::civil::{Date, Time};
use jiff::{Span, ZonedDateTime};

use super::grammar::{Clock, Days, Length, Part, Phrase, Week};
use crate::When;

const DAY_SECONDS: i64 = 24 * 3600;

/// `None` if there is no such date or time.
pub(super) fn resolve(phrase: &Phrase, now: &ZonedDateTime) -> Option<When> {
    let (days, clock, part) = match phrase {
        Phrase::Startup => return Some(When::Startup),
        Phrase::Hourly { minute } => return Some(When::Cron(format!("{minute} * * * *"))),
        Phrase::Every(Length { months, days, seconds }) => {
            let gap = (days * DAY_SECONDS + seconds) * 1000;
            return (*months == 0 && gap > 0).then_some(When::Every(gap));
        }
        Phrase::In(length) => return Some(once(&now.checked_add(span(*length)?).ok()?)),
        Phrase::At { days, clock, part } => (days, *clock, *part),
    };
    let (time, days_on) = time_of_day(clock, part)?;
    let cron = |days: String| {
        let second = if time.second() == 0 { String::new() } else { format!("{} ", time.second()) };
        Some(When::Cron(format!("{second}{} {} {days}", time.minute(), time.hour())))
    };
    let on = |date: Date| {
        let date = date.checked_add(Span::new().days(days_on)).ok()?;
        date.to_datetime(time).to_zoned_datetime(now.time_zone().clone()).ok()
    };
    let ahead = |days: i64| on(now.date().checked_add(Span::new().days(days)).ok()?);
    let is_to_come = |time: &ZonedDateTime| time > now;
    let date = |year: i64, month: i64, day: i64| {
        Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()
    };
    let (today, this_year) = (i64::from(now.weekday().to_sunday_zero_offset()), i64::from(now.year()));
    let time = match days {
        Some(Days::Daily) => return cron("* * *".into()),
        Some(Days::Weekly(weekdays)) => {
            let numbers = Vec::from_iter(weekdays.iter().map(|day| ((day + days_on) % 7).to_string()));
            return cron(format!("* * {}", numbers.join(",")));
        }
        Some(Days::Monthly(_) | Days::Yearly { .. }) if days_on > 0 => return None,
        Some(Days::Monthly(day)) => return cron(format!("{} * *", day.map_or("L".into(), |day| day.to_string()))),
        Some(Days::Yearly { month, day }) => return cron(format!("{day} {month} *")),
        None => (-1..=1).filter_map(ahead).find(is_to_come),
        Some(Days::Ahead(length)) => on(now.date().checked_add(span(*length)?).ok()?),
        Some(Days::Weekday(day, week)) => {
            let until = (day - today).rem_euclid(7);
            match week {
                Week::Coming => [until, until + 7].into_iter().filter_map(ahead).find(is_to_come),
                Week::AfterToday => ahead(if until == 0 { 7 } else { until }),
                Week::Ahead(weeks) => ahead(7 * weeks + (day + 6) % 7 - (today + 6) % 7),
            }
        }
        Some(Days::Date { year: Some(year), month, day }) => on(date(*year, *month, *day)?),
        // Leap days can be eight years apart.
        Some(Days::Date { year: None, month, day }) => {
            (this_year..=this_year + 8).filter_map(|year| on(date(year, *month, *day)?)).find(is_to_come)
        }
    };
    time.as_ref().map(once)
}

/// Also returns 1 for a time such as `25:00`, which is on the day after.
pub(super) fn time_of_day(clock: Option<Clock>, part: Option<Part>) -> Option<(Time, i64)> {
    let usual = match part {
        None | Some(Part::Am | Part::Morning) => 9,
        Some(Part::Pm | Part::Afternoon) => 13,
        Some(Part::Evening) => 18,
        Some(Part::Night) => 20,
    };
    let Clock { hour, minute, second, part: own_part } = clock.unwrap_or(Clock { hour: usual, ..Clock::default() });
    let hour = match (own_part.or(part), hour) {
        (Some(Part::Am), 13..) | (_, 30..) => return None,
        (Some(Part::Am), 12) => 0,
        (Some(Part::Night), 0..=4) => hour + 24,
        (Some(Part::Pm | Part::Evening), 0..=11) | (Some(Part::Afternoon), 1..=6) | (Some(Part::Night), 5..=12) => {
            hour + 12
        }
        _ => hour,
    };
    let time = Time::new((hour % 24) as i8, minute.try_into().ok()?, second.try_into().ok()?, 0).ok()?;
    Some((time, hour / 24))
}

fn span(Length { months, days, seconds }: Length) -> Option<Span> {
    let span = Span::new().try_months(months).ok()?.try_days(days).ok()?;
    if seconds == 0 { Some(span) } else { span.try_seconds(seconds).ok() }
}

fn once(time: &ZonedDateTime) -> When {
    When::Once(time.timestamp().as_millisecond())
}
