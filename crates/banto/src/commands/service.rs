//! `banto service`: has systemd or launchd keep `banto serve` running for this user.

use std::path::PathBuf;
use std::process::Command;

use clap::{Subcommand, ValueEnum};

use crate::config::Config;
use crate::fault::Fault;
use crate::terminal::print;

const LABEL: &str = "dev.banto.serve";

#[derive(Subcommand)]
pub enum ServiceCommand {
    /// Start `banto serve` now, and whenever you log in or it fails
    Install,
    /// Stop it, and remove the service; the home stays
    Uninstall,
    /// Print the file that `install` writes
    Show {
        /// [default: this system's]
        manager: Option<Manager>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

pub fn run(config: &Config, command: ServiceCommand) -> Result<(), Fault> {
    let own = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };
    let (path, domain) = (own.file(config)?, format!("gui/{}", rustix::process::getuid().as_raw()));
    let (file, target) = (path.display().to_string(), format!("{domain}/{LABEL}"));
    let stop = || match own {
        Manager::Systemd => call(&["systemctl", "--user", "disable", "--now", "banto"]),
        Manager::Launchd => call(&["launchctl", "bootout", &target]),
    };
    match command {
        ServiceCommand::Show { manager } => Ok(print(manager.unwrap_or(own).text(config)?.trim_end())?),
        ServiceCommand::Uninstall if !path.exists() => Ok(print(&format!("There is no {file}."))?),
        ServiceCommand::Uninstall => {
            // It may not be running.
            let _ = stop();
            std::fs::remove_file(&path)?;
            Ok(print(&format!("Removed {file}."))?)
        }
        ServiceCommand::Install => {
            config.home.create()?;
            std::fs::create_dir_all(config.home.logs()).and(std::fs::create_dir_all(path.with_file_name("")))?;
            std::fs::write(&path, own.text(config)?)?;
            print(&format!(
                "Wrote {file}. The service reads its settings from the home, and not from this shell's variables."
            ))?;
            if own == Manager::Launchd {
                let _ = stop();
                call(&["launchctl", "bootstrap", &domain, &file])?;
                return Ok(print("It is started. `banto health` says whether it is ready.")?);
            }
            for words in [&["daemon-reload"][..], &["enable", "banto"], &["restart", "banto"]] {
                call(&[&["systemctl", "--user"], words].concat())?;
            }
            Ok(print(
                "It is started. `banto health` says whether it is ready, and `loginctl enable-linger` keeps it running after you log out.",
            )?)
        }
    }
}

impl Manager {
    fn file(self, config: &Config) -> Result<PathBuf, Fault> {
        let home =
            config.user_home.as_ref().ok_or_else(|| Fault::Usage("a service belongs to a user; set HOME".into()))?;
        let configs = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        Ok(match self {
            Self::Systemd => configs.unwrap_or_else(|| home.join(".config")).join("systemd/user/banto.service"),
            Self::Launchd => home.join(format!("Library/LaunchAgents/{LABEL}.plist")),
        })
    }

    /// It gets this shell's `PATH`, to find git and the AI CLIs by.
    fn text(self, config: &Config) -> Result<String, Fault> {
        let (program, home) = (crate::app::program().display().to_string(), config.home.0.display().to_string());
        let mut variables = vec![("DATA_DIR", home), ("PATH", std::env::var("PATH").unwrap_or_default())];
        if config.file != config.home.0.join("config.yaml") {
            variables.push(("CONFIG_FILE", std::path::absolute(&config.file)?.display().to_string()));
        }
        Ok(match self {
            Self::Systemd => systemd_unit(&program, &variables),
            Self::Launchd => {
                launchd_agent(&program, &variables, &config.home.logs().join("launchd.log").display().to_string())
            }
        })
    }
}

/// Status 2 is a wrong setting, which another start does not mend. banto ends its own children.
fn systemd_unit(program: &str, variables: &[(&str, String)]) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
    };
    let environment = String::from_iter(
        variables.iter().map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}")))),
    );
    format!(
        "[Unit]\nDescription=banto\n\n[Service]\nExecStart={} serve\n{environment}Restart=on-failure\nRestartSec=5\nRestartPreventExitStatus=2\n\
         KillMode=mixed\n\n[Install]\nWantedBy=default.target\n",
        quoted(program)
    )
}

fn launchd_agent(program: &str, variables: &[(&str, String)], log: &str) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let variables = variables.iter().map(|(name, value)| (*name, value.as_str())).chain([("LOG_STDERR", "false")]);
    let environment =
        String::from_iter(variables.map(|(name, value)| format!("    <key>{name}</key>{}\n", string(value))));
    let (program, log) = (string(program), string(log));
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key><array>{program}<string>serve</string></array>
  <key>EnvironmentVariables</key>
  <dict>
{environment}  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>StandardErrorPath</key>{log}
</dict>
</plist>
"#
    )
}

fn call(words: &[&str]) -> Result<(), Fault> {
    let why = match Command::new(words[0]).args(&words[1..]).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => format!("this machine has no {}", words[0]),
        Err(error) => error.to_string(),
    };
    Err(Fault::Failed(format!(
        "`{}` failed: {why}. Run it from a login of your own, or have another supervisor run `banto serve`.",
        words.join(" ")
    )))
}
