//! The kinds of value that a setting can have, read as people type them.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::time::Duration;

use crate::text::narrow;

pub trait Value: Display + Sized {
    /// The error says what is wrong and what would be right.
    fn parse(text: &str) -> Result<Self, String>;

    /// The parts of the value to keep out of prompts, logs and replies. `Display` must hide them.
    fn secrets(&self) -> Vec<&str> {
        Vec::new()
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(format!("`{text}` is not true or false")),
        }
    }
}

impl Value for f64 {
    fn parse(text: &str) -> Result<Self, String> {
        let number = plain_digits(text).parse().ok().filter(|number: &f64| (0.0..1e12).contains(number));
        number.ok_or_else(|| format!("`{text}` is not a number from 0 up, such as 0.5"))
    }
}

impl Value for u64 {
    fn parse(text: &str) -> Result<Self, String> {
        // The bound leaves room to add and multiply without overflow.
        let number = plain_digits(text).parse().ok().filter(|number| *number < 1 << 56);
        number.ok_or_else(|| format!("`{text}` is not a whole number from 0 up, such as 10"))
    }
}

impl Value for u16 {
    fn parse(text: &str) -> Result<Self, String> {
        plain_digits(text).parse().map_err(|_| format!("`{text}` is not a number from 0 to 65535"))
    }
}

impl Value for IpAddr {
    fn parse(text: &str) -> Result<Self, String> {
        let text = if text.eq_ignore_ascii_case("localhost") { "127.0.0.1" } else { text.trim_matches(['[', ']']) };
        text.parse().map_err(|_| format!("`{text}` is not an IP address without a port, such as 127.0.0.1 or 0.0.0.0"))
    }
}

/// Turns `８０，０００`, `80,000` and `80_000` into `80000`. Any other comma stays, so that `1,5` is refused.
fn plain_digits(text: &str) -> String {
    let text: String = text.chars().map(narrow).filter(|&c| c != '_').collect();
    let whole = text.split('.').next().unwrap_or_default();
    let is_grouped = !whole.starts_with('0') && whole.split(',').skip(1).all(|group| group.len() == 3);
    if is_grouped { text.replacen(',', "", whole.matches(',').count()) } else { text }
}

/// A whole number from 1 up.
#[derive(Clone, Copy, Debug)]
pub struct Count(pub u64);

impl Count {
    /// At most a year. A longer limit means the same, and would overflow a timer.
    pub fn as_milliseconds(self) -> Duration {
        Duration::from_millis(self.0).min(Duration::from_hours(365 * 24))
    }
}

impl Value for Count {
    fn parse(text: &str) -> Result<Self, String> {
        let count = u64::parse(text).ok().filter(|count| *count > 0);
        count.map(Self).ok_or_else(|| format!("`{text}` is not a whole number from 1 up, such as 10"))
    }
}

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Seconds(pub Duration);

impl Value for Seconds {
    fn parse(text: &str) -> Result<Self, String> {
        let seconds = f64::parse(text).ok().filter(|seconds| *seconds > 0.0 && *seconds <= 86_400.0);
        let duration = seconds.map(Duration::from_secs_f64);
        duration.map(Self).ok_or_else(|| format!("`{text}` is not a number of seconds above 0 and up to 86400"))
    }
}

impl Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.as_secs_f64().fmt(f)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Minutes(pub Duration);

impl Value for Minutes {
    fn parse(text: &str) -> Result<Self, String> {
        let minutes = f64::parse(text).ok().filter(|minutes| (0.001..=1e7).contains(minutes));
        let duration = minutes.map(|minutes| Duration::from_secs_f64(minutes * 60.0));
        duration
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a number of minutes from 0.001 up, such as 30 or 0.5"))
    }
}

impl Display for Minutes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (self.0.as_millis() as f64 / 60_000.0).fmt(f)
    }
}

/// US dollars.
#[derive(Clone, Copy, Debug, Default)]
pub struct Money {
    pub micros: i64,
}

impl Value for Money {
    fn parse(text: &str) -> Result<Self, String> {
        let dollars = f64::parse(text.trim_start_matches('$'));
        let dollars = dollars.map_err(|_| format!("`{text}` is not an amount of US dollars, such as 2.50"))?;
        Ok(Self { micros: (dollars * 1e6).round() as i64 })
    }
}

impl Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let fraction = format!("{:06}", self.micros % 1_000_000);
        write!(f, "${}.{:0<2}", self.micros / 1_000_000, fraction.trim_end_matches('0'))
    }
}

/// A bound that can be turned `off`. Zero is a bound like any other.
#[derive(Clone, Copy, Debug)]
pub struct Limit<T>(pub Option<T>);

impl<T: Value> Value for Limit<T> {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "off" | "none" | "unlimited" | "false" => Ok(Self(None)),
            _ => T::parse(text).map(|bound| Self(Some(bound))).map_err(|why| format!("{why}, or off")),
        }
    }
}

impl<T: Display> Display for Limit<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Some(bound) => bound.fmt(f),
            None => f.write_str("off"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_typed_and_never_guessed() {
        for text in ["80000", "80,000", "80_000", "８０，０００"] {
            assert_eq!(u64::parse(text), Ok(80_000), "{text}");
        }
        for text in ["1,5", "0,500", "1.000,50", "-1", "NaN", "inf"] {
            assert!(f64::parse(text).is_err(), "{text}");
        }
        assert_eq!(Money::parse("$1,200.5").unwrap().to_string(), "$1200.50");
        assert_eq!(Money::parse("0.000125").unwrap().to_string(), "$0.000125");
    }
}
