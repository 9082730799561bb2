//! What the model is told at its first turn: the request, the files, the repository's rules, and what earlier tasks learnt.

use banto_core::now_ms;
use banto_core::text::clip_middle;
use banto_store::TaskFilter;

use super::{Outcomes, Work, prompts};
use crate::checkout::BASE;
use crate::task::{StepState, Task};

const REQUEST_TOKENS: u64 = 16_000;
const LISTED_FILES: usize = 300;
const EARLIER_TASKS: usize = 3;

impl Work<'_> {
    pub(super) async fn brief(&self) -> Outcomes<String> {
        let (request, briefing) = (&self.task.request, &self.tasks.config.briefing);
        let is_by_writer = self.site.is_me(&request.author).await?
            || self.site.forge.can_write(&request.at.repo, &request.author).await?;
        let mut parts = vec![prompts::request(&self.task, &clip_middle(&request.body, REQUEST_TOKENS), is_by_writer)];
        let tree = self.checkout.tree("HEAD").await?;
        parts.extend(
            (!tree.submodules.is_empty())
                .then(|| prompts::tagged("submodules-not-fetched", &tree.submodules.join("\n"))),
        );
        if briefing.lists_files {
            let mut files = Vec::from_iter(tree.files.into_keys());
            files.sort_by_key(|name| name.matches('/').count());
            let more = files.len().saturating_sub(LISTED_FILES);
            files.truncate(LISTED_FILES);
            files.sort();
            files.extend((more > 0).then(|| format!("[and {more} more, deeper down]")));
            parts.push(prompts::tagged("files", &files.join("\n")));
        }
        let changed = self.checkout.changed_files(true).await?;
        parts.extend(
            (!changed.is_empty())
                .then(|| prompts::tagged("changed-on-this-branch", &clip_middle(&changed.join("\n"), 1000))),
        );
        if let Some((age, tokens)) = briefing.inherits {
            let all = self.tasks.load(TaskFilter::About(&self.task.subject())).await?;
            let recent =
                all.iter().filter(|task| task.ended_at.is_some_and(|end| now_ms() - end <= age.as_millis() as i64));
            let lessons = Vec::from_iter(recent.take(EARLIER_TASKS).map(lessons)).join("\n\n");
            parts.extend(
                (!lessons.is_empty()).then(|| prompts::tagged("earlier-tasks", &clip_middle(&lessons, tokens))),
            );
        }
        Ok(parts.join("\n\n"))
    }

    /// The rules come from the base branch, so that a pull request cannot rewrite them for itself.
    pub(super) async fn rules(&self) -> Outcomes<Vec<String>> {
        let Some((most, mut room)) = self.tasks.config.briefing.rules else { return Ok(Vec::new()) };
        let mut all = Vec::new();
        for name in ["AGENTS.md", "CLAUDE.md", "AGENT.md"] {
            let Some(text) = self.checkout.file(BASE, name).await?.filter(|text| !text.trim().is_empty()) else {
                continue;
            };
            let fits = text.len() <= most.min(room);
            room -= if fits { text.len() } else { 0 };
            all.push(prompts::rules(name, fits.then_some(&text)));
        }
        Ok(all)
    }
}

fn lessons(task: &Task) -> String {
    let progress = &task.progress;
    let mut lines = vec![
        format!("A task ended as {}. {}", task.status.name(), task.error().unwrap_or_default()),
        progress.summary.clone(),
        progress.answer.clone(),
    ];
    lines.dedup();
    let state = |state| match state {
        StepState::Open => "not reached",
        StepState::Done => "done",
        StepState::Failed => "failed",
    };
    lines.extend(progress.plan.iter().map(|step| format!("- {} ({})", step.text, state(step.state))));
    lines.extend(progress.findings.clone());
    lines.extend(progress.proof.iter().filter_map(|proof| proof.failure()).map(prompts::ran));
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}
