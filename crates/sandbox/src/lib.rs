//! Runs a shell command where it can write only to the workspace and see none of banto's secrets.

mod bubblewrap;
mod config;
mod container;
pub mod keeper;
mod mounts;
mod process;
mod programs;
mod seatbelt;

use std::time::Duration;

use tokio::process::Command;
use tokio::sync::OnceCell;

pub use config::{Backend, SandboxConfig, Tenancy};
pub use mounts::Bounds;
pub use process::{Ended, Finished, Group, MAX_OUTPUT_BYTES, keep_tail, output};
pub use programs::{find, trusted_path};

use crate::mounts::Mount;

pub struct Sandbox {
    pub config: SandboxConfig,
    /// Found out at the first command, because trying a sandbox takes longer than start-up.
    confinement: OnceCell<Confinement>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Confinement {
    By(Backend),
    /// The operator chose `none`.
    Off,
    /// The default does not work here, for this reason. Commands can run only unconfined.
    Unavailable(String),
}

pub struct Job<'a> {
    pub script: &'a str,
    pub bounds: &'a Bounds,
    pub network: bool,
    /// Variables besides the usual few. None may be a secret.
    pub environment: &'a [(String, String)],
    pub deadline: Duration,
}

impl Sandbox {
    pub fn new(config: SandboxConfig) -> Self {
        Self { config, confinement: OnceCell::new() }
    }

    /// A back end that the operator named is never replaced: if it does not work, commands fail.
    pub async fn confinement(&self, bounds: &Bounds) -> &Confinement {
        let find = async || match self.config.backend {
            Backend::None => Confinement::Off,
            Backend::Auto => {
                let (backend, fix) = match cfg!(target_os = "macos") {
                    true => (Backend::Seatbelt, "Set SANDBOX=docker"),
                    false => {
                        (Backend::Bubblewrap, "Install bubblewrap and allow it user namespaces, or set SANDBOX=docker")
                    }
                };
                match self.try_out(backend, bounds).await {
                    Ok(()) => Confinement::By(backend),
                    Err(why) => Confinement::Unavailable(format!("{why}. {fix}.")),
                }
            }
            backend => Confinement::By(backend),
        };
        self.confinement.get_or_init(find).await
    }

    pub async fn try_out(&self, backend: Backend, bounds: &Bounds) -> Result<(), String> {
        let job = Job { script: "true", bounds, network: false, environment: &[], deadline: self.config.timeout };
        match self.run_in(backend, &job).await? {
            Finished { ended: Ended::Exited(0), .. } => Ok(()),
            Finished { output, .. } => {
                Err(format!("{backend} does not work: {}", String::from_utf8_lossy(&output).trim()))
            }
        }
    }

    /// The caller must have looked at [`Sandbox::confinement`]: without one, this runs the command all the same.
    /// Dropping the future ends the command and all that it started.
    pub async fn run(&self, job: &Job<'_>) -> Result<Finished, String> {
        match self.confinement(job.bounds).await {
            Confinement::By(backend) => self.run_in(*backend, job).await,
            Confinement::Off | Confinement::Unavailable(_) => self.run_in(Backend::None, job).await,
        }
    }

    async fn run_in(&self, backend: Backend, job: &Job<'_>) -> Result<Finished, String> {
        let (workspace, tenancy) = (&job.bounds.workspace, self.config.tenancy.as_ref());
        let script = &format!("{}{}", tenancy.map_or("", |tenancy| tenancy.prelude), job.script);
        let environment =
            &[job.environment, &tenancy.map(|tenancy| tenancy.variables(backend)).unwrap_or_default()].concat();
        let job = &Job { script, environment, ..*job };
        let mounts = |system: bool| -> Result<Vec<Mount>, String> {
            mounts::plan(job, &self.config, system).map_err(|error| format!("the sandbox cannot be set up: {error}"))
        };
        let environment = self.config.environment(job.network || backend == Backend::None);
        let mut _container = None;
        let mut command = match backend {
            Backend::Bubblewrap => bubblewrap::command(programs::find("bwrap", &[workspace])?, job, &mounts(true)?),
            Backend::Seatbelt => seatbelt::command(job, &mounts(true)?),
            Backend::Docker | Backend::Podman => {
                let (command, container) = container::command(backend, &self.config, job, &mounts(false)?);
                _container = Some(container);
                command
            }
            Backend::Auto | Backend::None => {
                let mut command = Command::new("/bin/sh");
                command.args(["-c", job.script]);
                command
            }
        };
        command.env_clear().envs(environment).envs(job.environment.to_vec()).current_dir(workspace);
        if backend.is_container() {
            command.envs(container::client_environment(workspace));
        }
        let program = command.as_std().get_program().to_string_lossy().into_owned();
        process::run(command, job.deadline).await.map_err(|error| format!("{program} cannot be started: {error}"))
    }
}
