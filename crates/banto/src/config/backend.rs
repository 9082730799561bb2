//! Which engine does the thinking.

use std::fmt;

use banto_clis::ClisConfig;
use banto_core::settings::{Settings, key};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backend {
    Native,
    LocalLlm,
    Cli(String),
}

#[derive(Clone, Debug)]
pub struct BackendConfig {
    /// With none, it is native if there is a model to be found, or else a CLI that is installed.
    pub chosen: Option<Backend>,
    /// `AGENT_MODEL`, unless the engine is native.
    pub model: Option<String>,
}

impl Backend {
    /// The error lists the names that there are.
    pub fn named(name: &str, clis: &ClisConfig) -> Result<Self, String> {
        let own = [Self::Native, Self::LocalLlm]
            .into_iter()
            .find(|own| name.replace('_', "-").eq_ignore_ascii_case(&own.to_string()));
        own.or_else(|| clis.program(name).map(|program| Self::Cli(program.name.clone())))
            .ok_or_else(|| Self::names(clis))
    }

    pub fn names(clis: &ClisConfig) -> String {
        clis.programs.iter().fold("native, local-llm".into(), |all, program| format!("{all}, {}", program.name))
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Native => "native",
            Self::LocalLlm => "local-llm",
            Self::Cli(name) => name,
        })
    }
}

impl BackendConfig {
    pub fn read(settings: &mut Settings, clis: &ClisConfig) -> Self {
        let backend = key("agent.backend", &["AGENT_BACKEND"]);
        let chosen = settings.optional::<String>(backend.clone()).and_then(|name| {
            let wrong = |names| {
                settings.reject(
                    &backend,
                    &format!("`{name}` is not one of {names}; an ACP agent needs a section with its `command` in `clis.agents`"),
                )
            };
            Backend::named(&name, clis).map_err(wrong).ok()
        });
        let model = match chosen {
            None | Some(Backend::Native) => None,
            Some(Backend::LocalLlm) => settings.optional(key("agent.model", &["LOCAL_LLM_MODEL", "AGENT_MODEL"])),
            Some(Backend::Cli(_)) => settings.optional(key("agent.model", &["AGENT_MODEL"])),
        };
        Self { chosen, model }
    }

    pub fn is_native(&self) -> bool {
        matches!(self.chosen, None | Some(Backend::Native))
    }
}
