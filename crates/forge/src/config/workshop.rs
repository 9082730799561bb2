//! Where a task's commands run, and what they can reach.

use std::fmt;
use std::time::Duration;

use banto_core::Secret;
use banto_core::settings::{Count, Seconds, Settings, Value, key};

use super::ForgeConfig;
use crate::environments::{ENVIRONMENTS, image_of};

#[derive(Clone, Debug)]
pub(crate) struct WorkshopConfig {
    /// `None` leaves it to `SANDBOX`.
    pub uses_containers: Option<bool>,
    /// Names and their images.
    pub environments: Vec<(String, String)>,
    pub default_environment: String,
    pub cpus: f64,
    pub memory: String,
    pub timeout: Duration,
    pub network: Network,
    pub installs: bool,
    /// How many commits to fetch. `None` for all.
    pub depth: Option<u64>,
    pub has_editor: bool,
    pub variables: Vec<(String, Secret)>,
    /// For repositories that name none of their own.
    pub checks: Vec<String>,
    pub setup: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Network {
    Never,
    /// Only the commands that install dependencies have it.
    Install,
    Always,
}

impl WorkshopConfig {
    pub(super) fn read(settings: &mut Settings, forges: &[ForgeConfig]) -> Self {
        let at = |path: &str, variables| key(&format!("command_executor.{path}"), variables);
        let (environments, default_environment) = environments(settings);
        let (cpus, memory) = (
            at("docker.resources.cpu_limit", &["EXECUTOR_CPU_LIMIT"]),
            at("docker.resources.memory_limit", &["EXECUTOR_MEMORY_LIMIT"]),
        );
        let (external, listed) = (at("docker.network.external_access", &[]), at("docker.network.whitelist_mode", &[]));
        let network = match (settings.optional(external), settings.get(listed.clone(), false)) {
            (_, true) => {
                settings.warn(&listed, "banto cannot hold commands to a list of hosts, so tasks have no network unless TASK_NETWORK gives it");
                Network::Never
            }
            (Some(true), _) => Network::Always,
            (Some(false), _) => Network::Never,
            (None, _) => Network::Install,
        };
        let depth = settings.get(at("clone.depth", &[]), Count(1)).0;
        let config = Self {
            uses_containers: settings.optional(at("enabled", &["COMMAND_EXECUTOR_ENABLED"])),
            environments,
            default_environment,
            cpus: settings.get(cpus.clone(), 2.0),
            memory: settings.get(memory.clone(), "4g".to_owned()).to_lowercase(),
            timeout: settings
                .get(at("execution.timeout_seconds", &["EXECUTOR_TIMEOUT"]), Seconds(Duration::from_secs(1800)))
                .0,
            network: settings.get(key("tasks.network", &["TASK_NETWORK"]), network),
            installs: settings.get(at("clone.auto_install_deps", &[]), true),
            depth: settings.get(at("clone.shallow", &[]), true).then_some(depth),
            has_editor: settings.get(key("text_editor_mcp.enabled", &["TEXT_EDITOR_MCP_ENABLED"]), true),
            variables: variables(settings, forges),
            checks: settings.unsplit_list(key("tasks.checks", &["TASK_CHECKS"])),
            setup: settings.unsplit_list(key("tasks.setup", &["TASK_SETUP"])),
        };
        if config.cpus <= 0.0 {
            settings.reject(&cpus, "give a number of cores above 0, such as 2");
        }
        let amount =
            config.memory.trim_end_matches('b').strip_suffix(['m', 'g']).and_then(|amount| amount.parse::<f64>().ok());
        if amount.is_none_or(|amount| amount <= 0.0) {
            settings.reject(&memory, "give a size such as 512m or 4g");
        }
        config
    }

    pub fn image(&self, environment: &str) -> Option<String> {
        let listed = self.environments.iter().find(|(name, _)| name == environment).map(|(_, image)| image.clone());
        listed.or_else(|| environment.split('+').all(|name| self.is_shipped(name)).then(|| image_of(environment)))
    }

    /// For a project that wants all of these. Only banto's own images can be put together.
    pub fn environment_for(&self, wanted: &[&str]) -> Option<String> {
        let alone = wanted.iter().map(|name| (*name).to_owned());
        [wanted.join("+")].into_iter().chain(alone).find(|name| self.image(name).is_some())
    }

    fn is_shipped(&self, environment: &str) -> bool {
        self.environments.iter().any(|(name, image)| name == environment && *image == image_of(name))
    }
}

/// Those in the config replace the ones that come with banto.
fn environments(settings: &mut Settings) -> (Vec<(String, String)>, String) {
    let (map, default) = (
        key("command_executor.environments", &[]),
        key("command_executor.default_environment", &["EXECUTOR_DEFAULT_ENVIRONMENT"]),
    );
    let names = settings.children(&map);
    let mut all =
        Vec::from_iter(names.into_iter().filter_map(|name| Some((name.clone(), settings.optional(map.child(&name))?))));
    let base = settings.optional::<String>(key("command_executor.docker.base_image", &["EXECUTOR_BASE_IMAGE"]));
    if all.is_empty() && base.is_none() {
        all.extend(ENVIRONMENTS.iter().map(|environment| (environment.name.into(), image_of(environment.name))));
    }
    all.extend(base.map(|image| ("base".into(), image)));
    let usual = all.iter().find(|(name, _)| name == "python").or(all.first()).map(|(name, _)| name.clone());
    let name = settings.get(default.clone(), usual.unwrap_or_default());
    if all.iter().all(|(known, _)| *known != name) {
        let names = Vec::from_iter(all.iter().map(|(name, _)| name.as_str())).join(", ");
        settings.reject(&default, &format!("`{name}` is not one of the environments, which are {names}"));
    }
    (all, name)
}

/// Such as the address of a private registry.
fn variables(settings: &mut Settings, forges: &[ForgeConfig]) -> Vec<(String, Secret)> {
    let (map, list) = (key("tasks.env", &[]), key("tasks.pass_env", &["TASK_PASS_ENV"]));
    let mut all = settings.pairs(&map, true);
    for name in settings.list::<String>(list.clone()) {
        match settings.passed_on(&name) {
            Some(pair) => all.push(pair),
            None => settings.warn(
                &list,
                &format!("{} is not set, so it is not passed on", name.split('=').next().unwrap_or_default()),
            ),
        }
    }
    for (name, value) in &all {
        if forges.iter().any(|forge| value.expose().contains(forge.token.expose())) {
            let key = if settings.is_set(&list) { &list } else { &map };
            settings.reject(key, &format!("{name} holds a forge's token, which must stay out of the sandbox; use one that can only read packages"));
        }
    }
    all
}

impl Value for Network {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "never" | "false" => Ok(Self::Never),
            "install" => Ok(Self::Install),
            "always" | "true" => Ok(Self::Always),
            _ => Err(format!("`{text}` is not never, install or always")),
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["never", "install", "always"][*self as usize])
    }
}
