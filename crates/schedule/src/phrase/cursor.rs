//! Reads a text from the front, whatever its letter case, width and spacing. What is left stays as it was written.

use banto_core::text::narrow;

const KANJI_DIGITS: &str = "〇一二三四五六七八九";
const NUMBER_WORDS: [&str; 13] =
    ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];
/// Enough for any date, and too few to overflow.
const MAX_DIGITS: usize = 9;

/// Every method that finds nothing leaves the cursor where it was.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a str);

impl Cursor<'_> {
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    /// One of `words`, which have `|` between them. The first that fits wins, and an English one must end there.
    pub fn word(&mut self, words: &str) -> Option<()> {
        words.split('|').find_map(|word| {
            self.attempt(|cursor| {
                for part in word.split(' ') {
                    cursor.0 = cursor.0.trim_start();
                    part.chars().try_for_each(|wanted| cursor.next_if(|c| c == wanted).map(drop))?;
                }
                let is_letter = |c: char| c.is_ascii_alphabetic();
                let goes_on = cursor.peek().is_some_and(|c| is_letter(c) || c == '\'');
                (!(word.ends_with(is_letter) && goes_on)).then_some(())
            })
        })
    }

    pub fn has(&mut self, words: &str) -> bool {
        self.word(words).is_some()
    }

    /// The value that goes with the first words that fit.
    pub fn pick<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find_map(|(words, value)| self.word(words).map(|()| *value))
    }

    /// In digits, in kanji up to 99, or as an English word up to twelve.
    pub fn number(&mut self) -> Option<i64> {
        self.attempt(|cursor| {
            cursor.0 = cursor.0.trim_start();
            let word = |cursor: &mut Self| NUMBER_WORDS.iter().position(|word| cursor.has(word)).map(|at| at as i64);
            cursor.digits().or_else(|| cursor.kanji()).or_else(|| word(cursor))
        })
    }

    /// With no space before them.
    pub fn digits(&mut self) -> Option<i64> {
        self.attempt(|cursor| {
            let digits: String = std::iter::from_fn(|| cursor.next_if(|c| c.is_ascii_digit())).collect();
            digits.parse().ok().filter(|_| digits.len() <= MAX_DIGITS)
        })
    }

    /// A sign with digits straight after it, as in `:30`.
    pub fn then_digits(&mut self, signs: &str) -> Option<i64> {
        self.attempt(|cursor| cursor.next_if(|c| signs.contains(c)).and_then(|_| cursor.digits()))
    }

    /// A number with one of `units` after it, as in `30分`.
    pub fn counted(&mut self, units: &str) -> Option<i64> {
        self.attempt(|cursor| cursor.number().filter(|_| cursor.has(units)))
    }

    pub fn is_at_space(&self) -> bool {
        self.peek().is_none_or(char::is_whitespace)
    }

    pub fn next_if(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<char> {
        let next = self.peek().filter(|c| is_wanted(*c))?;
        let mut chars = self.0.chars();
        chars.next();
        self.0 = chars.as_str();
        Some(next)
    }

    fn peek(&self) -> Option<char> {
        self.0.chars().next().map(|c| narrow(c).to_ascii_lowercase())
    }

    fn kanji(&mut self) -> Option<i64> {
        let digit = |cursor: &mut Self| {
            let digit = cursor.next_if(|c| KANJI_DIGITS.contains(c))?;
            KANJI_DIGITS.chars().position(|c| c == digit).map(|at| at as i64)
        };
        let first = digit(self);
        match self.next_if(|c| c == '十') {
            Some(_) => Some(first.unwrap_or(1) * 10 + digit(self).unwrap_or(0)),
            None => first,
        }
    }
}
