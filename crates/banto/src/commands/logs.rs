//! `banto logs`: the journal as a transcript, whichever engine wrote it.

use std::collections::HashSet;
use std::time::Duration;

use banto_core::{ConversationId, Entry, Run, Status, Step};
use banto_store::{RunFilter, Store};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::runs::{labelled, local, step_lines};
use crate::cli::Logs;
use crate::config::Config;
use crate::fault::Fault;
use crate::terminal::print;

const POLL: Duration = Duration::from_millis(300);
/// How many new runs are looked for at first. If all are new, twice as many are.
const WINDOW: u32 = 20;

struct Printer<'a> {
    config: &'a Config,
    is_json: bool,
    /// The run whose heading was printed last.
    under: Option<String>,
}

pub async fn run(config: &Config, store: &Store, options: &Logs) -> Result<(), Fault> {
    let conversation = options.conversation.clone().map(ConversationId::new);
    let latest = async |limit| {
        store
            .runs(&RunFilter {
                conversation: conversation.clone(),
                with_upkeep: options.all,
                limit,
                ..RunFilter::default()
            })
            .await
    };
    let first = latest(options.limit.saturating_add(WINDOW)).await?;
    let mut known: HashSet<_> = first.iter().map(|run| run.id.clone()).collect();
    // Each with the position of the last step that was shown.
    let mut open = Vec::from_iter(first.into_iter().take(options.limit as usize).rev().map(|run| (run.id, None)));
    let mut printer = Printer { config, is_json: options.json, under: None };
    loop {
        for (id, shown) in std::mem::take(&mut open) {
            // The run comes first: once it has ended, it gets no more steps.
            let Some(run) = store.run(&id).await? else { continue };
            let steps = store.steps(&id).await?;
            printer.show(&run, &steps, shown)?;
            open.extend((!run.status.is_final()).then(|| (id, Some(steps.last().map_or(0, |last| last.seq)))));
        }
        if !options.follow {
            return Ok(());
        }
        tokio::select! {
            () = tokio::time::sleep(POLL) => {}
            _ = tokio::signal::ctrl_c() => return Ok(()),
        }
        let (mut limit, mut runs) = (WINDOW, latest(WINDOW).await?);
        while runs.len() == limit as usize && runs.last().is_some_and(|oldest| !known.contains(&oldest.id)) {
            limit = limit.saturating_mul(2);
            runs = latest(limit).await?;
        }
        let news = runs.iter().rposition(|run| known.contains(&run.id)).unwrap_or(runs.len());
        open.extend(
            runs.into_iter().take(news).rev().filter(|run| known.insert(run.id.clone())).map(|run| (run.id, None)),
        );
    }
}

impl Printer<'_> {
    fn show(&mut self, run: &Run, steps: &[Entry], shown: Option<i64>) -> Result<(), Fault> {
        let time = |millisecond| Timestamp::from_millisecond(millisecond).ok();
        if shown.is_none() {
            let json =
                json!({"type": "message", "at": time(run.created_at), "person": run.person.id, "text": run.input.text});
            self.print(run, json, vec![("message", run.input.text.clone())])?;
        }
        for entry in steps.iter().filter(|entry| Some(entry.seq) > shown) {
            self.print(run, json!(entry), step_lines(entry))?;
        }
        if run.status.is_final() {
            let text = run.result.clone().unwrap_or_default();
            let was_shown = run.status == Status::Done
                && steps.last().is_some_and(|last| matches!(&last.step, Step::Replied(reply) if reply.text == text));
            let json =
                json!({"type": "end", "at": run.finished_at.and_then(time), "status": run.status, "text": run.result});
            self.print(run, json, Vec::from_iter((!was_shown).then(|| (run.status.name(), text))))?;
        }
        Ok(())
    }

    fn print(&mut self, run: &Run, mut json: Value, lines: Vec<(&str, String)>) -> Result<(), Fault> {
        if self.is_json {
            (json["run"], json["conversation"]) = (json!(run.id), json!(run.conversation));
            return Ok(print(&json.to_string())?);
        }
        let time = local(self.config, Timestamp::from_millisecond(run.created_at).ok());
        let heading = format!("── {time}  {} in {}  {}", run.person.id, run.conversation, run.id);
        if !lines.is_empty() && self.under.replace(heading.clone()).as_ref() != Some(&heading) {
            print(&heading)?;
        }
        Ok(lines.iter().try_for_each(|line| print(&labelled(line)))?)
    }
}
