//! An installation's variables and `config.yaml`, less whatever would stop banto or would do nothing.

use std::fmt::Write as _;
use std::path::Path;

use banto_core::settings::{Variable, yaml};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde_json::{Map, Value};

use super::folder::Folder;
use super::haul::Haul;
use crate::config::{Config, dotenv};
use crate::fault::Fault;

#[derive(Default)]
pub struct Settings {
    /// None is blank.
    pub variables: Vec<(String, String)>,
    /// Each value of `config.yaml`, with its path. In a list, a name is a number.
    pub leaves: Vec<(Vec<String>, String)>,
    /// These stay, as comments.
    pub idle_variables: Vec<(String, String)>,
    idle_leaves: Vec<(Vec<String>, String)>,
}

impl Settings {
    pub fn read(folder: &Folder) -> Self {
        let (path, mut settings) = (folder.root.join(".env"), Self::default());
        if !path.exists() {
            folder.skip(&path, "there is none, so no variable came over. Put them into the home's .env");
        }
        for entry in dotenv::entries(&folder.text(&path).unwrap_or_default(), Path::new(".env")) {
            match entry {
                Ok(Variable { name, text, .. }) => settings.set(&name, text.trim()),
                Err(why) => folder.skip(&path, why.replacen(".env:", "line ", 1)),
            }
        }
        settings
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// A blank value unsets it.
    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.retain(|(known, _)| known != name);
        self.variables.extend((!value.is_empty()).then(|| (name.into(), value.into())));
    }

    /// For what the old program did when nothing was set.
    pub fn assume(&mut self, defaults: &[(&str, &str)]) {
        for (name, value) in defaults {
            if self.get(name).is_none() {
                self.set(name, value);
            }
        }
    }

    pub fn leaf(&self, path: &str) -> Option<&str> {
        self.leaves
            .iter()
            .find(|(known, text)| known.join(".") == path && !text.is_empty())
            .map(|(_, text)| text.as_str())
    }

    /// Makes comments of the variables with these names, and of the values at or below these paths. Returns those that there were.
    pub fn put_aside(&mut self, names: &[impl AsRef<str>]) -> Vec<String> {
        let mut found = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            let before = self.idle_variables.len() + self.idle_leaves.len();
            self.idle_variables.extend(self.variables.extract_if(.., |(known, _)| known == name));
            self.idle_leaves.extend(
                self.leaves.extract_if(.., |(path, _)| (path.join(".") + ".").starts_with(&format!("{name}."))),
            );
            found.extend((self.idle_variables.len() + self.idle_leaves.len() > before).then(|| name.to_owned()));
        }
        found
    }

    /// The day of a Unix millisecond, as banto will count it.
    pub fn day_of(&self, millisecond: i64) -> Date {
        let zone = self.get("TIMEZONE").or(self.get("TZ")).and_then(|name| TimeZone::get(name).ok());
        zone.unwrap_or_else(TimeZone::system)
            .to_datetime(Timestamp::from_millisecond(millisecond).unwrap_or_default())
            .date()
    }

    /// `None` if there is nothing to put in it.
    pub fn yaml(&self) -> Option<String> {
        let (mut tree, mut text) = (Value::from(Map::new()), String::new());
        for (path, value) in &self.leaves {
            // Only a leaf is text, so each name on the way is that of a map.
            *path.iter().fold(&mut tree, |node, name| &mut node[name]) = value.as_str().into();
        }
        write_yaml(&tree, "", &mut text);
        text += if self.idle_leaves.is_empty() { "" } else { "\n# The import put these aside.\n" };
        text.extend(
            self.idle_leaves
                .iter()
                .map(|(path, value)| format!("# {}: {}\n", path.join("."), Value::from(value.as_str()))),
        );
        (!text.is_empty()).then_some(text)
    }
}

fn write_yaml(node: &Value, indent: &str, text: &mut String) {
    let scalar = |text: &str| {
        let is_plain =
            text.starts_with(char::is_alphanumeric) && text.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c));
        if is_plain && !text.eq_ignore_ascii_case("null") { text.into() } else { Value::from(text).to_string() }
    };
    let entries = || node.as_object().into_iter().flatten();
    let is_list = entries().all(|(name, _)| name.parse::<usize>().is_ok());
    for (name, inner) in entries() {
        let start = if is_list { format!("{indent}-") } else { format!("{indent}{}:", scalar(name)) };
        let _ =
            writeln!(text, "{start}{}", inner.as_str().map(|value| format!(" {}", scalar(value))).unwrap_or_default());
        write_yaml(inner, &format!("{indent}  "), text);
    }
}

/// Loads them in an empty home, again and again, each time without those that were refused or ignored. Returns the last config.
pub fn try_out(Haul { settings, report, .. }: &mut Haul, flags: &[Variable], home: &Path) -> Result<Config, Fault> {
    let (env_file, yaml_file, mut ignored) = (home.join(".env"), home.join("config.yaml"), Vec::new());
    loop {
        let env =
            settings.variables.iter().fold(String::new(), |text, (name, value)| dotenv::set(&text, name, Some(value)));
        let yaml = settings.yaml().unwrap_or_default();
        std::fs::write(&env_file, &env).and(std::fs::write(&yaml_file, &yaml))?;
        let (config, errors) = Config::with_errors(flags)?;
        let plain = |message: &str| {
            let without_place = message.split_once(": ").filter(|(place, _)| Path::new(place).starts_with(home));
            config.redactor.redact(without_place.map_or(message, |(_, rest)| rest))
        };

        let variables =
            dotenv::entries(&env, &env_file).flatten().map(|variable| (vec![variable.source], vec![variable.name]));
        let leaves =
            yaml::parse(&yaml, &yaml_file).unwrap_or_default().into_iter().map(|leaf| (leaf.path_sources, leaf.path));
        let places = Vec::from_iter(variables.chain(leaves));
        let culprit = |error: &String| {
            places.iter().find_map(|(sources, path)| {
                let depth = sources.iter().position(|source| error.starts_with(&format!("{source}: ")))?;
                Some((path.get(..=depth)?.join("."), plain(error)))
            })
        };
        if let Some((name, why)) = errors.iter().find_map(culprit) {
            report.skipped.push(format!("{why}. It is kept as a comment."));
            settings.put_aside(&[name]);
            continue;
        } else if !errors.is_empty() {
            let errors = Vec::from_iter(errors.iter().map(|error| plain(error))).join("\n");
            return Err(Fault::Usage(format!("nothing was imported, because of these settings:\n{errors}")));
        }
        match settings.put_aside(&config.ignored) {
            found if !found.is_empty() => ignored.extend(found),
            _ => {
                let named = (!ignored.is_empty()).then(|| {
                    format!("These have no effect in banto, and are kept as comments: {}.", ignored.join(", "))
                });
                report.skipped.extend(named);
                report.differences.extend(config.warnings.iter().map(|warning| format!("{}.", plain(warning))));
                report.count("settings", settings.variables.len() + settings.leaves.len());
                return Ok(config);
            }
        }
    }
}
