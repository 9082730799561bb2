//! `banto runs`: list, show and cancel.

use banto_core::settings::Money;
use banto_core::text::preview;
use banto_core::{ConversationId, Entry, Run, RunId, Step};
use banto_runtime::RunReport;
use banto_store::{RunFilter, Store};
use clap::Subcommand;
use jiff::Timestamp;

use crate::cli::Format;
use crate::config::Config;
use crate::fault::Fault;
use crate::terminal::{print, print_json, table};

#[derive(Subcommand)]
pub enum Runs {
    /// List the latest runs
    List {
        /// Only this conversation's
        #[arg(long, value_name = "ID")]
        conversation: Option<String>,
        /// Only those with this status
        #[arg(long, value_parser = ["queued", "running", "waiting", "paused", "done", "failed", "cancelled"])]
        status: Option<String>,
        /// How many
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: u32,
        /// Also those that keep memory up to date, reports and polls
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show one run, step by step
    Show {
        run: String,
        #[command(flatten)]
        format: Format,
    },
    /// Stop a run, in whichever process it is
    Cancel { run: String },
}

pub async fn run(config: &Config, store: &Store, command: Runs) -> Result<(), Fault> {
    match command {
        Runs::List { conversation, status, limit, all, format } => {
            let with_upkeep = all || conversation.is_some();
            let status = status.and_then(|name| serde_json::from_value(name.into()).ok());
            let mut reports = Vec::new();
            for run in store
                .runs(&RunFilter {
                    conversation: conversation.map(ConversationId::new),
                    status,
                    with_upkeep,
                    limit,
                    ..RunFilter::default()
                })
                .await?
            {
                reports.push(RunReport::load(store, run).await?);
            }
            Ok(if format.json { print_json(&reports) } else { print(&list(config, &reports)) }?)
        }
        Runs::Show { run, format } => {
            let report = RunReport::load(store, find(store, run).await?).await?;
            if !format.json {
                return Ok(print(&show(config, &report))?);
            }
            let mut json = serde_json::json!(report);
            json["steps"] = serde_json::json!(report.steps);
            Ok(print_json(&json)?)
        }
        Runs::Cancel { run } => match store.request_cancel(&find(store, run).await?.id).await? {
            true => Ok(print("Asked the run to stop. It will do no more work.")?),
            false => Err(Fault::Failed("the run has already ended".into())),
        },
    }
}

async fn find(store: &Store, id: String) -> Result<Run, Fault> {
    let run = store.run(&RunId::new(&id)).await?;
    run.ok_or_else(|| Fault::Failed(format!("there is no run {id}; `banto runs list` shows the latest")))
}

fn list(config: &Config, reports: &[RunReport]) -> String {
    let row = |report: &RunReport| {
        let (conversation, text) = (preview(report.conversation.as_str(), 14), preview(&report.text, 40));
        [report.run.to_string(), local(config, report.created_at), report.status.name().into(), conversation, text]
    };
    table(["RUN", "ACCEPTED", "STATUS", "CONVERSATION", "MESSAGE"], reports.iter().map(row))
}

fn show(config: &Config, report: &RunReport) -> String {
    let usage = &report.usage;
    let cost = if usage.micros > 0 { format!(", {}", Money { micros: usage.micros }) } else { String::new() };
    let mut lines = vec![
        ("run", format!("{} ({})", report.run, report.kind.0)),
        ("status", report.status.name().into()),
        ("from", format!("{} in {}", report.person, report.conversation)),
        ("accepted", local(config, report.created_at)),
        ("ended", local(config, report.finished_at)),
        (
            "usage",
            format!(
                "{} tokens in, {} out{cost}; model calls: {}",
                usage.input_tokens, usage.output_tokens, usage.calls
            ),
        ),
        ("message", report.text.clone()),
    ];
    lines.extend(report.steps.iter().flat_map(step_lines));
    lines.extend(report.approval.iter().map(|asked| ("asks", format!("{}\n{}", asked.id, asked.question))));
    lines.extend(report.error.clone().map(|error| ("error", error)));
    lines.extend(
        report
            .deliveries
            .iter()
            .map(|each| ("delivery", format!("{} ({:?} for {})", each.status.name(), each.kind, each.place))),
    );
    lines.iter().map(labelled).collect::<Vec<_>>().join("\n")
}

pub(super) fn step_lines(entry: &Entry) -> Vec<(&'static str, String)> {
    let line = match &entry.step {
        Step::Replied(reply) => {
            let thought = (!reply.reasoning.is_empty()).then(|| ("thought", preview(&reply.reasoning, 300)));
            let said = (!reply.text.is_empty()).then(|| ("model", format!("[{}] {}", reply.model, reply.text)));
            let calls = reply.calls.iter().map(|call| ("call", preview(&call.to_string(), 300)));
            return thought.into_iter().chain(said).chain(calls).collect();
        }
        Step::ToolResult { result, .. } => {
            (if result.failed { "failed" } else { "result" }, preview(&result.text, 300))
        }
        Step::Decided { why, .. } => ("gate", why.clone()),
        // An AI CLI announces its own call before it asks whether it may make it.
        Step::Started { .. } if entry.key.starts_with("own/") => return Vec::new(),
        Step::Started { what } => ("started", what.clone()),
        Step::Effect { result }
            if let Some((cli, session)) = result["cli"].as_str().zip(result["session"].as_str()) =>
        {
            ("session", format!("{cli} {session}"))
        }
        Step::Effect { result } => ("effect", format!("{}: {result}", entry.key)),
        Step::Summary { text, .. } => ("summary", preview(text, 300)),
        Step::Notice { text } => ("notice", text.clone()),
        Step::Said { .. } | Step::Withdrawn | Step::Reset => return Vec::new(),
    };
    vec![line]
}

pub(super) fn labelled((label, text): &(&str, String)) -> String {
    format!("{label:10}{}", text.trim_end().replace('\n', "\n          "))
}

pub(super) fn local(config: &Config, time: Option<Timestamp>) -> String {
    time.map_or_else(|| "-".into(), |time| config.zone.to_datetime(time).strftime("%F %T").to_string())
}
