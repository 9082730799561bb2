//! The top-level commands and their flags. A group of subcommands is declared in its own module.

use std::path::PathBuf;

use banto_core::settings::{Source, Variable};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::commands::{
    Approvals, DbCommand, MemoryCommand, People, Runs, ScheduleCommand, ServiceCommand, SkillsCommand, SocialCommand,
    TasksCommand, UsersCommand,
};
use crate::import::Program;

/// One self-hosted AI agent. With no command, it opens a chat.
#[derive(Parser)]
#[command(name = "banto", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
struct Globals {
    /// banto's home [DATA_DIR, default ~/.banto]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<String>,
    /// The config file [CONFIG_FILE, default config.yaml in the home]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<String>,
    /// The model, such as ollama/qwen3, or an AI CLI's own name for one [LLM_MODEL, AGENT_MODEL]
    #[arg(long, global = true, value_name = "NAME")]
    model: Option<String>,
    /// The folder in which tools work [WORKSPACE_PATH]
    #[arg(long, global = true, value_name = "DIR")]
    workspace: Option<String>,
    /// Download built-in models without asking [BANTO_ALLOW_DOWNLOAD]; `init` then asks nothing at all
    #[arg(long, short, global = true)]
    yes: bool,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one in a process")]
pub enum Command {
    #[command(flatten)]
    Configured(Configured),
    // A wrong setting must stop neither of these.
    /// Put a backup in place; what it replaces is kept
    Restore { file: PathBuf },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

// The commands that need the settings. Only the one that is used has its flags built, which saves a part of each start.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Configured {
    /// Talk to banto in this terminal
    Chat(Chat),
    /// Ask one thing; only the reply goes to stdout
    Ask(Ask),
    /// Run the daemon: Discord, Slack, the scheduler, coding tasks, the console and the HTTP API
    Serve(Serve),
    /// Set up a model, Discord or Slack, and save that in the home
    Init(Init),
    /// Download a built-in model, or check and mend one that is here
    Download {
        /// Such as local/Qwen/Qwen3-0.6B-GGUF [default: those in the settings, or else the best that fits]
        name: Option<String>,
    },
    /// Check every configured part, and say how to fix each fault
    Doctor,
    /// Ask the daemon on this machine whether it is ready; the exit status says so too
    Health,
    /// Bring an installation of Karakuri-Agent, xangi or coding_agent over
    Import(Import),
    /// Print all stored data as JSON Lines, without secrets
    Export,
    /// Save the home and its database in one archive, also while the daemon runs
    Backup(Backup),
    /// Delete what is past its retention now, as the daemon does each day
    Prune,
    /// Have systemd or launchd keep the daemon running
    #[command(subcommand)]
    Service(ServiceCommand),
    /// Move the home to PostgreSQL
    #[command(subcommand)]
    Db(DbCommand),
    /// Show each setting's effective value and where it comes from
    Config(Format),
    /// Look at accepted work, or cancel it
    #[command(subcommand)]
    Runs(Runs),
    /// Show what was said and done, with any engine, and follow it
    Logs(Logs),
    /// Serve banto's tools to an editor, as an MCP server on stdio
    Mcp,
    /// Answer a run's question, or list and revoke standing approvals
    #[command(subcommand)]
    Approvals(Approvals),
    /// Let someone talk to banto in a DM, or list who may
    Pair(Pair),
    /// Add to, search, show, tidy and undo what banto remembers
    #[command(subcommand)]
    Memory(MemoryCommand),
    /// List the people whom banto knows, link their accounts, or forget one
    People(People),
    /// Add, list and run reminders and jobs, and see what happened each time
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Run a round of a social account's loop now, or see what it has done
    #[command(subcommand)]
    Social(SocialCommand),
    /// Turn labelled issues into pull requests, and look after those tasks
    #[command(subcommand)]
    Tasks(TasksCommand),
    /// List, show and check skills
    #[command(subcommand)]
    Skills(SkillsCommand),
    /// Show tokens and cost against the budgets
    Usage(Usage),
    /// Add users of the console, make one-time links, and rotate the encryption key
    #[command(subcommand)]
    Users(UsersCommand),
}

#[derive(Args, Default)]
pub struct Chat {
    /// The conversation to go on with [default: terminal]
    #[arg(long, short, value_name = "ID")]
    pub conversation: Option<String>,
}

#[derive(Args)]
pub struct Ask {
    /// The message. A last - stands for stdin
    #[arg(required = true)]
    pub text: Vec<String>,
    /// The conversation to go on with [default: a new one]
    #[arg(long, short, value_name = "ID")]
    pub conversation: Option<String>,
    /// Attach a PNG, JPEG, GIF or WebP image; may be repeated
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// Ask for a reply in JSON that follows this JSON Schema
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Serve {
    /// The port, or 0 for any free one [PORT, default 3000]
    #[arg(long)]
    port: Option<String>,
    /// all, producer (takes work in) or consumer (does it) [BANTO_ROLE, default all]
    #[arg(long, alias = "mode")]
    role: Option<String>,
}

#[derive(Args)]
pub struct Init {
    #[arg(from_global)]
    pub yes: bool,
    /// Set up only this
    pub part: Option<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Part {
    Discord,
    Slack,
    /// Search memory by meaning, with a built-in model
    Embeddings,
}

#[derive(Args)]
pub struct Import {
    pub program: Program,
    /// The installation's folder, with its .env; nothing in it is changed
    pub dir: PathBuf,
    /// Print the report, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Backup {
    /// [default: banto-DATE-TIME.tar.gz here]
    pub file: Option<PathBuf>,
    /// Leave out the workspace and the checkouts of coding tasks
    #[arg(long)]
    pub without_workspace: bool,
}

#[derive(Args)]
pub struct Pair {
    /// The code that banto gave them. Without one, lists who is waiting and who is paired
    #[arg(conflicts_with = "revoke")]
    pub code: Option<String>,
    /// End a pairing
    #[arg(long, value_name = "PERSON")]
    pub revoke: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Logs {
    /// Only this conversation's
    #[arg(long, short, value_name = "ID")]
    pub conversation: Option<String>,
    /// How many of the latest runs to begin with
    #[arg(long, short = 'n', default_value_t = 10, value_name = "N")]
    pub limit: u32,
    /// Go on showing steps as they happen
    #[arg(long, short)]
    pub follow: bool,
    /// Also the runs that keep memory up to date, reports and polls
    #[arg(long)]
    pub all: bool,
    /// Print one JSON object a line, with nothing shortened
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Usage {
    /// What each row stands for
    #[arg(long, value_enum, default_value = "model")]
    pub by: By,
    /// How many days, ending today
    #[arg(long, default_value_t = 30, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub days: u16,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum By {
    Day,
    Model,
    Person,
    Job,
    Run,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Cli {
    /// The flags that are settings, under the names of their variables.
    pub fn settings(&self) -> Vec<Variable> {
        let Globals { data_dir, config, model, workspace, yes } = &self.globals;
        let yes = &yes.then(|| "true".into());
        let command = if let Some(Command::Configured(command)) = &self.command { Some(command) } else { None };
        let (port, role) =
            if let Some(Configured::Serve(serve)) = command { (&serve.port, &serve.role) } else { (&None, &None) };
        let url = if let Some(Configured::Db(DbCommand::MigrateTo { url })) = command { url } else { &None };
        let flags = [
            ("--data-dir", "DATA_DIR", data_dir),
            ("--config", "CONFIG_FILE", config),
            ("--model", "AGENT_MODEL", model),
            ("--workspace", "WORKSPACE_PATH", workspace),
            ("--yes", "BANTO_ALLOW_DOWNLOAD", yes),
            ("--port", "PORT", port),
            ("--role", "BANTO_ROLE", role),
            ("migrate-to", "DATABASE_URL", url),
        ];
        let variable = |(flag, name, text): (_, &str, &Option<String>)| {
            Some(Variable { name: name.into(), text: text.clone()?, source: Source::Flag(flag) })
        };
        flags.into_iter().filter_map(variable).collect()
    }
}
