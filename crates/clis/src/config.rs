//! Which CLIs there are, who may use them, and the pool's limits.

use std::path::{Path, PathBuf};
use std::time::Duration;

use banto_core::settings::{Count, Settings, key};
use banto_core::{Person, Secret};

/// Where a CLI finds its own login and settings, and what its commands need. None of these is a key.
const KEPT: [&str; 15] = [
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "XDG_RUNTIME_DIR",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
];

#[derive(Clone, Debug)]
pub struct ClisConfig {
    pub programs: Vec<Program>,
    pub(crate) is_persistent: bool,
    pub(crate) max_processes: usize,
    pub(crate) idle_timeout: Duration,
    pub(crate) silence: Duration,
    pub(crate) deadline: Duration,
    users: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub name: String,
    pub(crate) kind: Kind,
    /// Never empty. banto's own arguments follow it.
    pub(crate) command: Vec<String>,
    pub(crate) environment: Vec<(String, Secret)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Claude,
    Codex,
    Gemini,
    Acp,
}

/// What banto knows of a CLI that it has a driver for.
pub(crate) struct Facts {
    pub name: &'static str,
    pub binary: &'static str,
    pub package: &'static str,
    pub tested: &'static str,
    pub login: &'static str,
    pub key: &'static str,
}

impl Kind {
    const KNOWN: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    pub fn facts(self) -> Option<Facts> {
        let (name, binary, package, tested, login, key) = match self {
            Self::Claude => (
                "claude-code",
                "claude",
                "@anthropic-ai/claude-code",
                "2.1.358",
                "claude auth login",
                "ANTHROPIC_API_KEY",
            ),
            Self::Codex => ("codex", "codex", "@openai/codex", "0.177.3", "codex login", "CODEX_API_KEY"),
            Self::Gemini => ("gemini", "gemini", "@google/gemini-cli", "0.72.0", "gemini", "GEMINI_API_KEY"),
            Self::Acp => return None,
        };
        Some(Facts { name, binary, package, tested, login, key })
    }
}

impl ClisConfig {
    /// `network` has the proxy and CA settings.
    pub fn read(settings: &mut Settings, network: Vec<(String, String)>, zone: Option<&str>) -> Self {
        let mut milliseconds = |name: &str, variable, default| {
            settings.get(key(&format!("clis.{name}"), &[variable]), Count(default)).as_milliseconds()
        };
        let idle_timeout = milliseconds("idle_timeout_ms", "IDLE_TIMEOUT_MS", 1_800_000);
        let silence = milliseconds("timeout_ms", "TIMEOUT_MS", 300_000);
        let deadline = milliseconds("deadline_ms", "CLI_DEADLINE_MS", 21_600_000);
        let mut shared = environment(settings, network);
        shared.extend(zone.map(|zone| ("TZ".into(), Secret::new(zone))));
        Self {
            programs: read_programs(settings, &shared),
            is_persistent: settings.get(key("clis.persistent", &["PERSISTENT_MODE"]), true),
            max_processes: settings.get(key("clis.max_processes", &["MAX_PROCESSES"]), Count(10)).0 as usize,
            idle_timeout,
            silence,
            deadline,
            users: settings.list(key("clis.users", &["CLI_USER_IDS"])),
        }
    }

    /// Whether banto comes with a driver of exactly this name.
    pub fn has_driver(name: &str) -> bool {
        Kind::KNOWN.into_iter().filter_map(Kind::facts).any(|facts| facts.name == name)
    }

    /// `claude` serves for `claude-code`, and `gemini-cli` for `gemini`.
    pub fn program(&self, name: &str) -> Option<&Program> {
        let name = name.to_lowercase().replace(['_', ' '], "-");
        let is_short_for = |program: &&Program| {
            program.kind.facts().is_some_and(|facts| facts.binary == name.trim_end_matches("-cli"))
        };
        self.programs.iter().find(|program| program.name == name).or_else(|| self.programs.iter().find(is_short_for))
    }

    /// Admins, their jobs, and the accounts that are listed, with or without their platform's name.
    pub fn admits(&self, person: &Person) -> bool {
        let id = person.id.as_str();
        person.is_trusted()
            || self.users.iter().any(|user| user == id || id.split_once(':').is_some_and(|(_, bare)| bare == user))
    }

    /// The first of the three that is installed.
    pub fn installed(&self, workspace: &Path) -> Option<&Program> {
        self.programs.iter().find(|program| program.kind != Kind::Acp && program.find(&[workspace]).is_some())
    }
}

impl Program {
    /// Never in one of these folders, where a command could have put it.
    pub(crate) fn find(&self, writable: &[&Path]) -> Option<PathBuf> {
        banto_sandbox::find(self.command.first()?, writable).ok()
    }
}

/// A key that banto has for its own use would move a subscription to metered billing, so only what is named is passed on.
fn environment(settings: &mut Settings, network: Vec<(String, String)>) -> Vec<(String, Secret)> {
    let kept = KEPT.into_iter().filter_map(|name| Some((name.into(), std::env::var(name).ok()?)));
    // Node does not read SSL_CERT_FILE.
    let roots = network
        .iter()
        .find(|(name, _)| name == "SSL_CERT_FILE")
        .map(|(_, file)| ("NODE_EXTRA_CA_CERTS".into(), file.clone()));
    let mut all = Vec::from_iter(kept.chain(network).chain(roots).map(|(name, value)| (name, Secret::new(value))));
    all.extend(settings.passed_on("GH_TOKEN"));
    let list = key("clis.pass_env", &["CLI_PASS_ENV"]);
    for name in settings.list::<String>(list.clone()) {
        match settings.passed_on(&name) {
            Some(pair) => all.push(pair),
            None if name.contains('=') => {
                settings.reject(&list, "give only names, and set each as a variable of its own")
            }
            None => settings.warn(&list, &format!("{name} is not set, so it is not passed on")),
        }
    }
    all
}

/// The three that banto knows, as `clis.agents` may change them, and then the ACP agents that it names.
fn read_programs(settings: &mut Settings, shared: &[(String, Secret)]) -> Vec<Program> {
    let section = key("clis.agents", &[]);
    let known = Kind::KNOWN.into_iter().filter_map(|kind| Some((kind.facts()?.name.to_owned(), kind)));
    let mut names = Vec::from_iter(known);
    for name in settings.children(&section).iter().map(|name| name.to_lowercase().replace('_', "-")) {
        if names.iter().all(|(other, _)| *other != name) {
            names.push((name, Kind::Acp));
        }
    }
    let read = |(name, kind): (String, Kind)| {
        let item = section.child(&name);
        let (mut command, own) = (settings.command(&item), settings.pairs(&item.child("env"), true));
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if command.first().is_none_or(|first| first.starts_with('-')) {
            match kind.facts() {
                Some(facts) => command.insert(0, facts.binary.into()),
                None => settings.reject(&item, "give this agent the `command` that starts it in ACP mode"),
            }
        } else if !is_plain || ["native", "local-llm", "default"].contains(&&*name) {
            settings.reject(&item, "put the agent under a name of its own, made of letters, digits and -");
        }
        Program { name, kind, command, environment: [shared, &own].concat() }
    };
    names.into_iter().map(read).collect()
}
