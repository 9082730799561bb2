//! A task as scripts see it.

use banto_core::{Lang, RunId};
use banto_store::UsageRow;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Tasks;
use crate::inherited::origin_of;
use crate::task::{PlanStep, Proof, Status, Task};

#[derive(Debug, Serialize, JsonSchema)]
pub struct TaskView {
    pub id: RunId,
    /// The run that works on it now.
    pub run: RunId,
    pub status: Status,
    /// Until it has ended.
    pub phase: Option<String>,
    pub forge: String,
    /// `OWNER/REPO#N` for an issue, and `OWNER/REPO!N` for a pull request.
    pub item: String,
    pub title: String,
    pub url: String,
    pub started_by: String,
    pub branch: Option<String>,
    pub pull_request: Option<String>,
    pub plan: Vec<PlanStep>,
    pub proof: Option<Proof>,
    pub error: Option<String>,
    pub usage: UsageRow,
    #[schemars(with = "Option<String>")]
    pub created_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
    #[schemars(with = "Vec<(Option<String>, String)>")]
    pub timeline: Vec<(Option<Timestamp>, String)>,
}

impl Tasks {
    pub async fn view(&self, task: &Task, lang: Lang) -> TaskView {
        let time = |millisecond| Timestamp::from_millisecond(millisecond).ok();
        let Task { id, run, status, request, starter, progress, .. } = task.clone();
        TaskView {
            id,
            run,
            status,
            phase: task.ended_at.is_none().then(|| task.phase.name().text(lang).into()),
            item: request.at.to_string(),
            forge: request.forge,
            title: request.title,
            url: request.url,
            started_by: starter.login,
            branch: task.branch.as_ref().map(|branch| branch.name.clone()),
            pull_request: task.pull.as_ref().map(|pull| pull.url.clone()),
            plan: progress.plan,
            proof: progress.proof,
            error: task.error().map(String::from),
            usage: self.usage_of(task).await,
            created_at: time(task.created_at),
            ended_at: task.ended_at.and_then(time),
            timeline: progress.timeline.into_iter().map(|(at, text)| (time(at), text)).collect(),
        }
    }

    /// The latest task with this id, this end of an id, this id of coding_agent's, or this `OWNER/REPO#N`.
    pub async fn find(&self, name: &str) -> Result<Option<Task>, banto_store::StoreError> {
        use banto_store::TaskFilter::{About, Latest, OfRun};
        let mut found = self.load(OfRun(&RunId::new(name))).await?;
        for site in &self.sites {
            let key = format!("{}:{name}", site.config.name).to_lowercase();
            found.extend(self.load(About(&key)).await?);
            // Only GitLab numbers the two apart.
            found.extend(self.load(About(&key.replace('#', "!"))).await?);
        }
        if found.is_empty() && name.len() >= 8 {
            let was_named =
                |task: &Task| task.progress.timeline.first().is_some_and(|(_, first)| *first == origin_of(name));
            found = self.load(Latest(1000)).await?;
            found.retain(|task| task.id.as_str().ends_with(name) || was_named(task));
        }
        Ok(found.into_iter().next())
    }

    pub(crate) async fn usage_of(&self, task: &Task) -> UsageRow {
        UsageRow::total(&self.parts.store.run_usage(&task.id).await.unwrap_or_default())
    }
}
