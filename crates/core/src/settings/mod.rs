//! Layered settings. Each crate reads its own from a [`Settings`], which notes every read. Those notes are what
//! `banto config` prints, and whatever a file holds beyond them is reported as unknown. So read every key every time.

mod program;
mod unknown;
mod value;
pub mod yaml;

use std::fmt;
use std::path::PathBuf;

pub use value::{Count, Limit, Minutes, Money, Seconds, Value};

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Flag(&'static str),
    Environment,
    File { path: PathBuf, line: usize },
    Default,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Flag(flag) => f.write_str(flag),
            Self::Environment => f.write_str("environment"),
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Default => f.write_str("default"),
        }
    }
}

/// A flag, an environment variable or a line of `.env`.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub text: String,
    pub source: Source,
}

/// One value in `config.yaml`. An item of a list has its index in the path.
#[derive(Clone, Debug)]
pub struct Leaf {
    pub path: Vec<String>,
    /// Where each name in the path stands.
    pub path_sources: Vec<Source>,
    pub text: String,
    pub source: Source,
}

/// The names of one setting.
#[derive(Clone, Debug)]
pub struct Key {
    path: Vec<String>,
    variables: Vec<String>,
}

/// `path` is the dotted key in `config.yaml`, or empty if there is none. Earlier `variables` beat later ones.
pub fn key(path: &str, variables: &[&str]) -> Key {
    let variables = variables.iter().map(|name| (*name).into()).collect();
    Key { path: path.split('.').filter(|part| !part.is_empty()).map(String::from).collect(), variables }
}

impl Key {
    pub fn child(&self, name: &str) -> Self {
        Self { path: self.path.iter().cloned().chain([name.into()]).collect(), variables: Vec::new() }
    }

    pub fn or_variable(mut self, name: &str) -> Self {
        self.variables.push(name.into());
        self
    }

    fn name(&self) -> String {
        self.variables.first().cloned().unwrap_or_else(|| self.path.join("."))
    }
}

/// A setting as it takes effect.
#[derive(Clone, Debug)]
pub struct Effective {
    pub name: String,
    /// Its key in `config.yaml`, or empty.
    pub key: String,
    pub value: Option<String>,
    pub source: Source,
}

#[derive(Debug, Default)]
pub struct Report {
    pub effective: Vec<Effective>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    /// The variables, and the starts of paths in `config.yaml`, that are set and have no effect.
    pub ignored: Vec<String>,
    pub secrets: Vec<String>,
}

#[derive(Default)]
pub struct Settings {
    /// Strongest layer first.
    layers: Vec<Vec<Variable>>,
    leaves: Vec<Leaf>,
    /// What a relative path in a file starts from.
    home: PathBuf,
    /// What `~` stands for.
    user_home: Option<PathBuf>,
    single_keys: Vec<Key>,
    collection_keys: Vec<Key>,
    report: Report,
}

impl Settings {
    pub fn new(user_home: Option<PathBuf>) -> Self {
        Self { user_home, ..Self::default() }
    }

    /// Adds variables that are weaker than those added before.
    pub fn add_layer(&mut self, variables: Vec<Variable>) {
        self.layers.push(variables);
    }

    pub fn set_yaml(&mut self, leaves: Vec<Leaf>) {
        self.leaves = leaves;
    }

    pub fn set_home(&mut self, home: PathBuf) {
        self.home = home;
    }

    /// A bad value is noted as an error and read as unset, so that all errors are reported together.
    pub fn optional<T: Value>(&mut self, key: Key) -> Option<T> {
        self.read(key, None, |text, _| T::parse(text))
    }

    pub fn get<T: Value + Clone>(&mut self, key: Key, default: T) -> T {
        self.read(key, Some(default.clone()), |text, _| T::parse(text)).unwrap_or(default)
    }

    pub fn path(&mut self, key: Key, default: Option<PathBuf>) -> Option<PathBuf> {
        let resolve = self.path_resolver();
        let resolve = |text: &str, source: &Source| Ok(resolve(text, source).display().to_string());
        self.read(key, default.map(|path| path.display().to_string()), resolve).map(PathBuf::from)
    }

    pub fn paths(&mut self, key: Key) -> Vec<PathBuf> {
        let (resolve, source) = (self.path_resolver(), self.find(&key).map(|(_, _, source)| source.clone()));
        let source = source.unwrap_or(Source::Default);
        let paths =
            self.list_with(key, |settings, key| settings.path(key, None), |text: String| resolve(&text, &source));
        paths.into_iter().filter_map(|path| std::path::absolute(path).ok()).collect()
    }

    fn path_resolver(&self) -> impl Fn(&str, &Source) -> PathBuf + use<> {
        let (home, user_home) = (self.home.clone(), self.user_home.clone());
        move |text, source| {
            let path = PathBuf::from(text);
            match (path.strip_prefix("~"), &user_home, source) {
                (Ok(rest), Some(user_home), _) => user_home.join(rest),
                (_, _, Source::File { .. }) => home.join(path),
                _ => path,
            }
        }
    }

    /// The names under a map in `config.yaml`, or the indices of a list.
    pub fn children(&mut self, key: &Key) -> Vec<String> {
        self.collection_keys.push(key.clone());
        let below = self.leaves.iter().filter(|leaf| starts_with(&leaf.path, &key.path));
        let mut names: Vec<String> = below.filter_map(|leaf| leaf.path.get(key.path.len()).cloned()).collect();
        names.dedup();
        names
    }

    /// A list in `config.yaml`, or one text with commas between the items.
    pub fn list<T: Value>(&mut self, key: Key) -> Vec<T> {
        self.list_with(key, Self::optional, |value| value)
    }

    /// For a list whose items in `config.yaml` may be sections: `read_item` reads one, and `from_text` wraps a plain value.
    pub fn list_with<V: Value, T>(
        &mut self,
        key: Key,
        read_item: impl Fn(&mut Self, Key) -> Option<T>,
        from_text: impl Fn(V) -> T,
    ) -> Vec<T> {
        let items = self.children(&key);
        let listed = items.iter().filter_map(|index| read_item(self, key.child(index))).collect();
        let key = if items.is_empty() { key } else { Key { path: Vec::new(), ..key } };
        if key.path.is_empty() && key.variables.is_empty() {
            return listed;
        }
        let Some(text) = self.optional::<String>(key.clone()) else { return listed };
        let items = text.split([',', '、']).map(str::trim).filter(|item| !item.is_empty());
        items.filter_map(|item| V::parse(item).map_err(|why| self.reject(&key, &why)).ok()).map(from_text).collect()
    }

    /// Whether the key holds a single value anywhere. This does not count as reading it.
    pub fn is_set(&self, key: &Key) -> bool {
        self.find(key).is_some()
    }

    /// Notes an error in a value that parsed, naming the place where it was set.
    pub fn reject(&mut self, key: &Key, why: &str) {
        let message = self.about(key, why);
        self.report.errors.push(message);
    }

    pub fn warn(&mut self, key: &Key, why: &str) {
        self.add_warning(self.about(key, why));
    }

    /// Warns if a setting that has been replaced is still set.
    pub fn retire(&mut self, key: Key, instead: &str) {
        if self.is_set(&key) {
            self.warn(&key, &format!("is no longer read; set {instead}"));
            self.report.ignored.push(key.name());
            self.single_keys.push(key);
        }
    }

    pub fn add_warning(&mut self, warning: String) {
        self.report.warnings.push(warning);
    }

    pub fn finish(mut self) -> Report {
        self.report_unknown();
        // Keys meant for other programs are secrets all the same.
        let variables = self.layers.into_iter().flatten().filter(|variable| is_secret_name(&variable.name));
        let variables = variables.filter(|variable| !is_plain_word(&variable.text));
        self.report.secrets.extend(variables.map(|variable| variable.text.trim().into()));
        self.report
    }

    fn read<T: Value>(
        &mut self,
        key: Key,
        default: Option<T>,
        parse: impl Fn(&str, &Source) -> Result<T, String>,
    ) -> Option<T> {
        let (value, source) = match self.find(&key).map(|(_, text, source)| (parse(text, source), source.clone())) {
            Some((Ok(value), source)) => (Some(value), source),
            Some((Err(why), source)) => {
                self.reject(&key, &why);
                (None, source)
            }
            None => (default, Source::Default),
        };
        if value.iter().flat_map(T::secrets).any(names_a_variable) {
            self.warn(&key, "variables are not expanded, so this is the secret as it stands; give the value itself");
        }
        self.report.secrets.extend(value.iter().flat_map(T::secrets).map(String::from));
        let shown = value.as_ref().map(T::to_string);
        self.report.effective.push(Effective { name: key.name(), key: key.path.join("."), value: shown, source });
        self.single_keys.push(key);
        value
    }

    /// The name under which the key is set, its text and its source. A blank value counts as unset.
    fn find(&self, key: &Key) -> Option<(String, &str, &Source)> {
        let variables = self.layers.iter().flat_map(|layer| {
            // Within a file, the last line wins.
            key.variables.iter().filter_map(|name| layer.iter().rfind(|variable| variable.is_named(name)))
        });
        let variables = variables.map(|variable| (variable.name.clone(), variable.text.trim(), &variable.source));
        let leaves = self.leaves.iter().filter(|leaf| same_path(&leaf.path, &key.path));
        let leaves = leaves.map(|leaf| (leaf.path.join("."), leaf.text.trim(), &leaf.source));
        variables.chain(leaves).find(|(_, text, _)| !text.is_empty())
    }

    fn about(&self, key: &Key, why: &str) -> String {
        let first_below = || self.leaves.iter().find(|leaf| !key.path.is_empty() && starts_with(&leaf.path, &key.path));
        match (self.find(key), first_below()) {
            (Some((name, _, source)), _) => format!("{source}: {name}: {why}"),
            (None, Some(leaf)) => format!("{}: {}: {why}", leaf.path_sources[key.path.len() - 1], key.path.join(".")),
            (None, None) => format!("{}: {why}", key.name()),
        }
    }
}

impl Variable {
    /// Letter case matters only in the environment, which belongs to other programs too.
    fn is_named(&self, name: &str) -> bool {
        self.name == name || (self.source != Source::Environment && self.name.eq_ignore_ascii_case(name))
    }
}

/// As `$MY_KEY` and `${MY_KEY}` do.
fn names_a_variable(text: &str) -> bool {
    let name = text.strip_prefix('$').unwrap_or_default().trim_matches(['{', '}']);
    !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

pub fn is_secret_name(name: &str) -> bool {
    ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD"].iter().any(|end| name.ends_with(end))
}

/// Hiding a password such as `postgres` would take an ordinary word out of people's messages.
pub fn is_plain_word(password: &str) -> bool {
    password.len() <= 12 && password.chars().all(|c| c.is_ascii_alphabetic())
}

fn normal(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

fn starts_with(path: &[String], prefix: &[String]) -> bool {
    path.len() >= prefix.len() && path.iter().zip(prefix).all(|(a, b)| normal(a) == normal(b))
}

fn same_path(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && starts_with(a, b)
}
