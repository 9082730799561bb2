//! A task's sandbox, and the commands that banto itself runs in it.

use std::path::Path;
use std::time::Instant;

use banto_core::text::clip_middle;
use banto_core::{Notice, Secret, notice};
use banto_sandbox::{Backend, Confinement, Ended, Finished, Job, Sandbox, SandboxConfig, Tenancy};
use banto_tools::Workspace;

use crate::Tasks;
use crate::config::Network;
use crate::environments::{Build, builds_for};
use crate::markup::without_escapes;
use crate::task::Ran;

/// Everything is installed below `HOME`, since all else outside the checkout is read-only. Python would take a cached module
/// for its source if both were written within a second.
const PRELUDE: &str = r#"export PATH="$HOME/venv/bin:$HOME/conda/bin:$HOME/.local/bin:$PATH" CARGO_HOME="$HOME/.cargo" GOPATH="$HOME/go" BUNDLE_PATH="$HOME/gems" PYTHONDONTWRITEBYTECODE=1 CI=true
"#;
const OUTPUT_TOKENS: u64 = 2000;

pub(crate) struct Workshop {
    pub sandbox: Sandbox,
    pub workspace: Workspace,
    network: Network,
}

impl Workshop {
    pub fn new(tasks: &Tasks, folder: &Path, environment: Option<&str>) -> Self {
        let (config, usual) = (&tasks.config.workshop, &tasks.parts.tools.sandbox);
        let tenancy = Tenancy {
            label: folder.file_name().unwrap_or_default().to_string_lossy().into(),
            home: folder.join("home"),
            prelude: PRELUDE,
            environment: config.variables.iter().cloned().chain(certificates(usual, folder)).collect(),
            cpus: config.cpus,
            memory: config.memory.clone(),
        };
        let image = environment.and_then(|name| config.image(name)).or(config.image(&config.default_environment));
        let mut sandbox = usual.clone();
        (sandbox.backend, sandbox.image, sandbox.tenancy) = (tasks.backend(), image.unwrap_or_default(), Some(tenancy));
        (sandbox.network, sandbox.timeout) = (config.network == Network::Always, config.timeout);
        let workspace = tasks.parts.workspace.of_task(folder, folder.join("work"));
        Self { sandbox: Sandbox::new(sandbox), workspace, network: config.network }
    }

    /// Nothing of a repository's runs unconfined, unless the operator has turned the sandbox off.
    pub async fn prepare(&self) -> Result<(), Notice> {
        let ready = async {
            let (bounds, image) = (self.workspace.bounds(true)?, &self.sandbox.config.image);
            match self.sandbox.confinement(&bounds).await {
                Confinement::Unavailable(why) => Err(why.trim_end_matches('.').into()),
                Confinement::Off => Ok(()),
                Confinement::By(backend) => {
                    self.sandbox.sweep().await;
                    for Build { image, dockerfile } in builds_for(image).iter().filter(|_| backend.is_container()) {
                        self.sandbox.build_image(image, dockerfile).await?;
                    }
                    self.sandbox.try_out(*backend, &bounds).await
                }
            }
        };
        ready.await.map_err(|why: String| {
            notice!(
                "The task has no sandbox to run commands in: {why}.",
                "コマンドを実行するサンドボックスがありません: {why}。"
            )
        })
    }

    /// Stops at the first command that fails, and returns it.
    pub async fn install(&self, commands: &[String]) -> Option<Ran> {
        for command in commands {
            let ran = self.run(command, self.network != Network::Never).await;
            if !ran.has_passed() {
                return Some(ran);
            }
        }
        None
    }

    pub async fn check(&self, commands: &[String]) -> Vec<Ran> {
        let mut all = Vec::new();
        for command in commands {
            all.push(self.run(command, self.network == Network::Always).await);
        }
        all
    }

    async fn run(&self, script: &str, network: bool) -> Ran {
        let (started, deadline) = (Instant::now(), self.sandbox.config.timeout);
        let run = async {
            let bounds = &self.workspace.bounds(true)?;
            self.sandbox.run(&Job { script, bounds, network, environment: &[], deadline }).await
        };
        let (status, output) = match run.await {
            Ok(Finished { ended, output }) => (
                if let Ended::Exited(status) = ended { Some(status) } else { None },
                String::from_utf8_lossy(&output).into(),
            ),
            Err(why) => (None, why),
        };
        let output = clip_middle(without_escapes(&self.workspace.redactor.redact(output)).trim(), OUTPUT_TOKENS);
        Ran { command: script.into(), status, seconds: started.elapsed().as_secs(), output }
    }
}

/// A private registry may need the private CA. It is copied to where a container can read it, and each tool has its own variable.
fn certificates(config: &SandboxConfig, folder: &Path) -> Vec<(String, Secret)> {
    let copy = folder.join("outputs/ca.pem");
    let file = config.network_environment.iter().find(|(name, _)| name == "SSL_CERT_FILE").filter(|_| folder.is_dir());
    let is_copied = file.is_some_and(|(_, file)| {
        std::fs::create_dir_all(folder.join("outputs")).and_then(|()| std::fs::copy(file, &copy)).is_ok()
    });
    let names = ["SSL_CERT_FILE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "CONDA_SSL_VERIFY"];
    names.into_iter().filter(|_| is_copied).map(|name| (name.into(), Secret::new(copy.to_string_lossy()))).collect()
}

impl Tasks {
    pub(crate) fn backend(&self) -> Backend {
        match (self.config.workshop.uses_containers, self.parts.tools.sandbox.backend) {
            (Some(true), usual) if !usual.is_container() => Backend::Docker,
            (Some(false), usual) if usual.is_container() => Backend::Auto,
            (_, usual) => usual,
        }
    }
}
