//! Docker and Podman, through their command lines: one container for each command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::process::{getgid, getuid};
use tokio::process::Command;

use crate::mounts::{Access, Mount};
use crate::{Backend, Job, Sandbox, SandboxConfig, Tenancy, trusted_path};

const LABEL: &str = "banto.task";

/// Removes the container when it is dropped, because ending the client does not end it.
pub struct Container {
    engine: String,
    name: String,
    workspace: PathBuf,
}

/// What the client needs to find its engine. None of it enters the container.
pub fn client_environment(workspace: &Path) -> Vec<(&'static str, OsString)> {
    let names = ["HOME", "DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST", "XDG_RUNTIME_DIR"];
    let kept = names.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    kept.chain([("PATH", trusted_path(&[workspace]))]).collect()
}

pub fn command(backend: Backend, config: &SandboxConfig, job: &Job, mounts: &[Mount]) -> (Command, Container) {
    let container = Container {
        engine: backend.to_string(),
        name: format!("banto-{:016x}", fastrand::u64(..)),
        workspace: job.bounds.workspace.clone(),
    };
    let mut command = Command::new(&container.engine);
    command.args(["run", "--rm", "--name", &container.name, "--read-only", "--tmpfs", "/tmp:exec"]);
    match &config.tenancy {
        None => command.arg("--env=HOME=/tmp"),
        Some(Tenancy { label, home, cpus, memory, .. }) => {
            // Docker refuses more cores than there are.
            let cpus = cpus.min(std::thread::available_parallelism().map_or(1.0, |cores| cores.get() as f64));
            command.args([format!("--env=HOME={}", home.display()), format!("--label={LABEL}={label}")]);
            command.args([format!("--cpus={cpus}"), format!("--memory={memory}"), format!("--memory-swap={memory}")])
        }
    };
    command.args(["--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--pids-limit", "2048"]);
    match backend {
        Backend::Podman => command.arg("--userns=keep-id"),
        _ => command.arg(format!("--user={}:{}", getuid().as_raw(), getgid().as_raw())),
    };
    command.args(config.zone.iter().map(|zone| format!("--env=TZ={zone}")));
    command.args(job.environment.iter().flat_map(|(name, _)| ["--env", name]));
    if job.network {
        // By name alone, so that no value shows in the list of processes.
        command.args(config.network_environment.iter().flat_map(|(name, _)| ["--env", name]));
    } else {
        command.args(["--network", "none"]);
    }
    for Mount { path, access } in mounts {
        // The option is a line of CSV.
        let field = |name: &str| format!("\"{name}={}\"", path.to_string_lossy().replace('"', "\"\""));
        let (source, target) = (field("source"), field("target"));
        command.arg("--mount").arg(match access {
            Access::Write => format!("type=bind,{source},{target}"),
            Access::Read => format!("type=bind,{source},{target},readonly"),
            Access::Hide if path.is_dir() => format!("type=tmpfs,{target}"),
            Access::Hide => format!("type=bind,source=/dev/null,{target},readonly"),
        });
    }
    command.arg("--workdir").arg(&job.bounds.workspace);
    command.args(["--entrypoint", "/bin/sh", "--", &config.image, "-c", job.script]);
    (command, container)
}

impl Drop for Container {
    fn drop(&mut self) {
        let mut remove = Command::new(&self.engine);
        remove.args(["rm", "--force", &self.name]).env_clear().envs(client_environment(&self.workspace));
        let _ = remove.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}

impl Sandbox {
    /// Removes the tenancy's containers, which outlive a banto that is killed.
    pub async fn sweep(&self) {
        let Some(Tenancy { label, .. }) = self.config.tenancy.as_ref().filter(|_| self.config.backend.is_container())
        else {
            return;
        };
        let found = self.engine(&["ps", "--all", "--quiet", &format!("--filter=label={LABEL}={label}")], "").await;
        for id in found.unwrap_or_default().split_whitespace() {
            let _ = self.engine(&["rm", "--force", id], "").await;
        }
    }

    /// Builds the image unless it is there already.
    pub async fn build_image(&self, image: &str, dockerfile: &str) -> Result<(), String> {
        match self.engine(&["image", "inspect", "--format={{.Id}}", image], "").await {
            Ok(_) => Ok(()),
            Err(_) => self.engine(&["build", "--quiet", "--tag", image, "-"], dockerfile).await.map(drop),
        }
    }

    async fn engine(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let (engine, mut command) = (self.config.backend, Command::new(self.config.backend.to_string()));
        let home = self.config.tenancy.as_ref().map_or(Path::new("/nonexistent"), |tenancy| &tenancy.home);
        command
            .args(arguments)
            .env_clear()
            .envs(client_environment(home))
            .envs(self.config.network_environment.clone());
        match crate::output(command, input.as_bytes(), self.config.timeout).await {
            Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
            Ok(output) => {
                Err(format!("{engine} {} failed: {}", arguments[0], String::from_utf8_lossy(&output.stderr).trim()))
            }
            Err(error) => Err(format!("{engine} cannot be run: {error}")),
        }
    }
}
