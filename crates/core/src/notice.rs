//! banto's own words to people, in English and Japanese.

use std::fmt;

use crate::settings::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lang {
    #[default]
    English,
    Japanese,
}

impl Value for Lang {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_lowercase().split(['_', '-', '.']).next() {
            Some("en" | "english") => Ok(Self::English),
            Some("ja" | "jp" | "japanese" | "日本語") => Ok(Self::Japanese),
            _ => Err(format!("`{text}` is not a language that banto has; use en or ja")),
        }
    }
}

impl fmt::Display for Lang {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::English => "en",
            Self::Japanese => "ja",
        })
    }
}

/// One message in both languages. Write it with [`notice!`], so that neither can be forgotten.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub english: String,
    pub japanese: String,
}

impl Notice {
    /// For a reason that has only one wording, such as a library's.
    pub fn plain(text: impl fmt::Display) -> Self {
        Self { english: text.to_string(), japanese: text.to_string() }
    }

    pub fn text(&self, lang: Lang) -> &str {
        match lang {
            Lang::English => &self.english,
            Lang::Japanese => &self.japanese,
        }
    }

    /// Each on a line of its own. `None` if there are none.
    pub fn joined(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        all.into_iter().reduce(|all, next| all.then(&next))
    }

    /// This notice, and `next` on a line of its own.
    pub fn then(self, next: &Notice) -> Self {
        Self {
            english: format!("{}\n{}", self.english, next.english),
            japanese: format!("{}\n{}", self.japanese, next.japanese),
        }
    }
}

/// What a check of one configured part found. A fault comes with its fix.
#[derive(Debug)]
pub enum Finding {
    Good(String),
    Doubt(String),
    Bad(String),
}

/// A [`Notice`] from an English and a Japanese format string, which capture variables by name.
#[macro_export]
macro_rules! notice {
    ($english:literal, $japanese:literal $(,)?) => {
        $crate::Notice { english: format!($english), japanese: format!($japanese) }
    };
}
