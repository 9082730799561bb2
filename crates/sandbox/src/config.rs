//! Sandbox settings, and the environment that commands get.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use banto_core::Secret;
use banto_core::settings::{Seconds, Settings, Value, key};

#[derive(Clone, Debug)]
pub struct SandboxConfig {
    pub backend: Backend,
    /// A command that asks for the network gets it without approval, unless its run is marked.
    pub network: bool,
    pub timeout: Duration,
    pub image: String,
    pub(crate) readable: Vec<PathBuf>,
    /// The proxy and CA settings, for commands that have the network.
    pub network_environment: Vec<(String, String)>,
    /// The name of banto's time zone, if it has one.
    pub zone: Option<String>,
    pub tenancy: Option<Tenancy>,
}

/// What all the commands of one coding task share.
#[derive(Clone, Debug)]
pub struct Tenancy {
    /// Its containers carry this, so that those left by a crash can be found.
    pub label: String,
    /// `HOME`, which lasts from one command to the next.
    pub home: PathBuf,
    /// Runs before each command.
    pub prelude: &'static str,
    pub environment: Vec<(String, Secret)>,
    /// Only containers are held to these.
    pub cpus: f64,
    pub memory: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Auto,
    Bubblewrap,
    Seatbelt,
    Docker,
    Podman,
    None,
}

impl SandboxConfig {
    pub fn read(settings: &mut Settings) -> Self {
        Self {
            backend: settings.get(key("sandbox.backend", &["SANDBOX"]), Backend::Auto),
            network: settings.get(key("sandbox.network", &["SANDBOX_NETWORK"]), false),
            timeout: settings.get(key("sandbox.timeout", &["EXEC_TIMEOUT"]), Seconds(Duration::from_secs(600))).0,
            image: settings.get(key("sandbox.image", &["SANDBOX_IMAGE"]), "debian:stable-slim".into()),
            readable: settings.paths(key("sandbox.readable", &["SANDBOX_READABLE"])),
            network_environment: Vec::new(),
            zone: None,
            tenancy: None,
        }
    }

    /// All that a child process gets of banto's environment.
    pub fn environment(&self, with_network: bool) -> Vec<(String, String)> {
        let kept = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ"];
        let kept = kept.into_iter().filter_map(|name| Some((name.into(), std::env::var(name).ok()?)));
        let zone = self.zone.clone().map(|zone| ("TZ".into(), zone));
        kept.chain(zone).chain(self.network_environment.iter().filter(|_| with_network).cloned()).collect()
    }
}

impl Backend {
    pub fn is_container(self) -> bool {
        matches!(self, Self::Docker | Self::Podman)
    }

    const NAMES: [(Self, &str); 6] = [
        (Self::Auto, "auto"),
        (Self::Bubblewrap, "bubblewrap"),
        (Self::Seatbelt, "seatbelt"),
        (Self::Docker, "docker"),
        (Self::Podman, "podman"),
        (Self::None, "none"),
    ];
}

impl Value for Backend {
    fn parse(text: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        found
            .map(|(backend, _)| *backend)
            .ok_or_else(|| format!("`{text}` is not one of auto, bubblewrap, seatbelt, docker, podman and none"))
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

impl Tenancy {
    pub(crate) fn variables(&self, backend: Backend) -> Vec<(String, String)> {
        let own = self.environment.iter().map(|(name, value)| (name.clone(), value.expose().into()));
        // Version managers look for their toolchains below HOME, unless they are told otherwise.
        let managers = [
            ("RUSTUP_HOME", ".rustup"),
            ("VOLTA_HOME", ".volta"),
            ("ASDF_DATA_DIR", ".asdf"),
            ("MISE_DATA_DIR", ".local/share/mise"),
        ];
        let found = managers.into_iter().filter_map(|(name, folder)| Some((name, std::env::home_dir()?.join(folder))));
        let paths = found
            .filter(|(_, path)| path.exists())
            .chain([("HOME", self.home.clone())])
            .filter(|_| !backend.is_container());
        paths.map(|(name, path)| (name.into(), path.display().to_string())).chain(own).collect()
    }
}
