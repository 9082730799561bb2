//! `exec`: a shell command, in the sandbox.

use std::fs;

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::settings::Seconds;
use banto_core::{Call, Concern, Effect, Tool, ToolOutput, ToolSpec, Unconfined};
use banto_sandbox::{Backend, Confinement, Ended, Finished, Job, MAX_OUTPUT_BYTES, Sandbox};
use serde_json::{Map, Value, json};

use crate::planted::Watch;
use crate::{Workspace, blocking, overflow};

/// Linux takes no longer argument than 128 KiB.
const MAX_COMMAND_BYTES: usize = 100_000;

const READ_ONLY_HINT: &str = "\n[The sandbox keeps all but the workspace read-only, so point package caches into it, as in \
CARGO_HOME=$PWD/.cache/cargo. Skills, AGENTS.md and the like, and after outside text git's config and hooks, are read-only \
too: change them with text_editor.]";

pub(crate) struct Exec {
    pub workspace: Workspace,
    pub sandbox: Sandbox,
}

#[async_trait]
impl Tool for Exec {
    fn spec(&self) -> ToolSpec {
        let limits = match self.sandbox.config.backend {
            Backend::None => "",
            _ => " It is sandboxed: it can write only in the workspace, and has no network unless you ask for it.",
        };
        let properties = json!({
            "command": {"type": "string"},
            "cwd": {"type": "string", "description": "A folder in the workspace"},
            "network": {"type": "boolean", "description": "May need the person's approval"},
            "timeout": {"type": "number", "description": format!("Seconds, up to {}", self.sandbox.config.timeout.as_secs_f64())},
        });
        let description =
            format!("Run a command with /bin/sh in the workspace. Whatever it starts ends with it.{limits}");
        spec("exec", &description, &["command"], properties)
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["command-executor_execute_command"]
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::ReadsPrivate, Effect::Writes, Effect::Executes]
    }

    async fn concerns(&self, arguments: &Map<String, Value>, call: &Call) -> Result<Vec<Concern>, String> {
        let here = self.workspace.of(call)?;
        let ((command, network), bounds) = (script(&here, &Args(arguments))?, here.bounds(false)?);
        let workspace = bounds.workspace.display().to_string();
        match self.sandbox.confinement(&bounds).await {
            Confinement::By(_) if network => Ok(vec![Concern::Network { command, workspace, granted: self.sandbox.config.network }]),
            Confinement::By(_) => Ok(Vec::new()),
            _ if here.contains_home() => {
                Err("Refused: the workspace contains banto's home, and there is no sandbox to hide it. Set WORKSPACE_PATH to another folder.".into())
            }
            Confinement::Off => Ok(vec![Concern::Unsandboxed { command, workspace, why: Unconfined::Chosen }]),
            Confinement::Unavailable(_) => Ok(vec![Concern::Unsandboxed { command, workspace, why: Unconfined::NoSandbox }]),
        }
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        let (args, workspace) = (Args(arguments), self.workspace.of(call)?);
        let ((script, network), longest) = (script(&workspace, &args)?, self.sandbox.config.timeout);
        // A longer one is often meant in milliseconds.
        let deadline = args.optional(&["timeout"]).ok().flatten().map_or(longest, |Seconds(asked)| asked.min(longest));
        let environment = Vec::from_iter(self.git_identity().filter(|_| self.sandbox.config.backend != Backend::None));
        let bounds = workspace.bounds(call.marked)?;
        let mut watch = call.marked.then(|| workspace.watch());
        let Finished { ended, output } = self
            .sandbox
            .run(&Job { script: &script, bounds: &bounds, network, environment: &environment, deadline })
            .await?;
        let undone = watch.as_mut().map(Watch::restore).unwrap_or_default();

        let how = match ended {
            Ended::Exited(status) => format!("[Exit status {status}]"),
            Ended::TimedOut => {
                format!("[Ended at its deadline of {} s (EXEC_TIMEOUT is the longest)]", deadline.as_secs_f64())
            }
            Ended::TooMuchOutput => format!("[Ended after printing {MAX_OUTPUT_BYTES} bytes]"),
        };
        let has_guards = !workspace.is_checkout;
        let shown = blocking(move || {
            Ok(overflow::ends(&workspace, String::from_utf8_lossy(&output).trim_end().into(), network))
        })
        .await?;
        let hit_the_sandbox = ["Read-only file system", "resource busy"].iter().any(|error| shown.contains(error));
        let hint = if hit_the_sandbox && has_guards { READ_ONLY_HINT } else { "" };
        Ok(ToolOutput {
            untrusted: network,
            ..format!("{shown}\n{how}{hint}{undone}").trim_start_matches('\n').to_owned().into()
        })
    }
}

impl Exec {
    /// Lets git commit under the user's name. The rest of their git config may hold tokens, so it stays outside.
    fn git_identity(&self) -> Option<(String, String)> {
        let user_home = self.workspace.user_home.as_ref()?;
        let files = [".config/git/config", ".gitconfig"]
            .iter()
            .filter_map(|name| fs::read_to_string(user_home.join(name)).ok());
        let config = format!("\n{}", files.collect::<Vec<_>>().join("\n"));
        let lines =
            config.split("\n[").filter(|section| section.to_lowercase().starts_with("user]")).flat_map(str::lines);
        let is_identity =
            |line: &&str| line.split_once('=').is_some_and(|(key, _)| ["name", "email"].contains(&key.trim()));
        let identity = format!(
            "[user]\n{}\n",
            lines.filter(is_identity).map(String::from).reduce(|all, line| all + "\n" + &line)?
        );

        let folder = self.workspace.home.join("outputs");
        let path = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize()).ok()?.join("gitconfig");
        if fs::read_to_string(&path).ok().as_ref() != Some(&identity) {
            fs::write(&path, identity).ok()?;
        }
        Some(("GIT_CONFIG_GLOBAL".into(), path.display().to_string()))
    }
}

/// What will really run, which is also what a person is asked about, and whether it wants the network.
fn script(workspace: &Workspace, args: &Args) -> Result<(String, bool), String> {
    let mut script = args.text(&["command", "cmd"])?;
    if script.len() > MAX_COMMAND_BYTES || script.contains('\0') {
        return Err(format!(
            "A command may hold {MAX_COMMAND_BYTES} bytes and no NUL. Write a script with text_editor, and run that."
        ));
    }
    if let Some(folder) = args.optional::<String>(&["cwd", "working_directory"])? {
        let folder = workspace.fence()?.locate(&folder)?;
        script = format!("cd '{}' || exit\n{script}", folder.to_string_lossy().replace('\'', r"'\''"));
    }
    Ok((script, args.optional(&["network"])?.unwrap_or(false)))
}
