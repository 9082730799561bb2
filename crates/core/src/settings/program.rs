//! Settings that describe another program: its command, and the values that it is given.

use std::fmt;

use super::{Key, Settings, Value, is_secret_name, key};
use crate::Secret;

impl Settings {
    /// A section's `command` and then its `args`. Each is a list, or one text that is split at its spaces.
    pub fn command(&mut self, section: &Key) -> Vec<String> {
        [self.words(section.child("command")), self.words(section.child("args"))].concat()
    }

    /// For items that have commas in them, such as shell commands: a list, or one text, which is never split.
    pub fn unsplit_list(&mut self, key: Key) -> Vec<String> {
        let items = self.children(&key);
        let listed = Vec::from_iter(items.iter().filter_map(|index| self.optional(key.child(index))));
        let key = if items.is_empty() { key } else { Key { path: Vec::new(), ..key } };
        let has_name = !key.path.is_empty() || !key.variables.is_empty();
        has_name.then(|| self.optional(key)).flatten().map_or(listed, |script| vec![script])
    }

    /// With `from_variables`, a variable of the same name beats the file, which lets a key stay out of it. Blanks are dropped.
    pub fn pairs(&mut self, map: &Key, from_variables: bool) -> Vec<(String, Secret)> {
        let names = self.children(map);
        let read = |name: String| {
            let key = if from_variables { map.child(&name).or_variable(&name) } else { map.child(&name) };
            self.pair(name, key)
        };
        names.into_iter().filter_map(read).collect()
    }

    /// A variable from the environment or `.env`, to pass on as it is.
    pub fn passed_on(&mut self, name: &str) -> Option<(String, Secret)> {
        self.pair(name.into(), key("", &[name]))
    }

    fn pair(&mut self, name: String, key: Key) -> Option<(String, Secret)> {
        let is_secret =
            is_secret_name(&name.to_uppercase().replace('-', "_")) || name.eq_ignore_ascii_case("authorization");
        let value = if is_secret { self.optional(key) } else { self.optional(key).map(|Unlisted(value)| value) };
        Some((name, value?))
    }

    fn words(&mut self, key: Key) -> Vec<String> {
        let items = self.children(&key);
        if items.is_empty() {
            return self.optional::<String>(key).unwrap_or_default().split_whitespace().map(String::from).collect();
        }
        items.iter().filter_map(|index| self.optional(key.child(index))).collect()
    }
}

/// Left out of `banto config`, but not hidden in other text, since it may be an ordinary path or address.
struct Unlisted(Secret);

impl Value for Unlisted {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(Secret::new(text)))
    }
}

impl fmt::Display for Unlisted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
