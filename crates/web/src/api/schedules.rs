//! Jobs and reminders. The scheduler decides who may do what, as it does for `/schedule`.

use banto_schedule::{Asker, Draft, JobView, OccurrenceView, Refused, Request};

use super::prelude::*;
use super::runs::Queued;

const LISTED: usize = 200;
const HISTORY: u32 = 30;

#[derive(Serialize, JsonSchema)]
pub struct Schedules {
    /// Up to 200.
    pub schedules: Vec<JobView>,
    /// What is wrong in job files.
    pub faults: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Schedule {
    #[serde(flatten)]
    pub job: JobView,
    /// Newest first.
    pub history: Vec<OccurrenceView>,
}

/// A new one needs `schedule` and `text`. Members can set only reminders.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fields {
    /// Only for a new one. Without it, one is made up.
    name: Option<String>,
    /// Only for a new one. A reminder's text is sent as it is, with no model call.
    reminder: Option<bool>,
    /// Cron, or words such as `every weekday at 9`.
    schedule: Option<String>,
    text: Option<String>,
    timezone: Option<String>,
    /// A Discord or Slack channel's id. Without it, a new one reports to your conversation `scheduled`.
    channel: Option<String>,
    /// Names with commas between, `default` or `none`.
    tools: Option<String>,
    /// For a day, as in `50000` or `$0.50`.
    budget: Option<String>,
    /// `isolated` or `shared`.
    session_mode: Option<String>,
    enabled: Option<bool>,
}

pub fn asker(visit: &Visit) -> Asker {
    Asker::at_console(visit.person.clone(), visit.own_conversation(super::chat::SCHEDULED))
}

pub async fn list(visit: Arc<Visit>, (): ()) -> Result<Json<Schedules>> {
    let (schedules, faults) = visit.web.jobs.list_for(&asker(&visit), LISTED).await?;
    Ok(Json(Schedules {
        schedules,
        faults: faults.into_iter().map(|fault| visit.web.redactor.redact(fault)).collect(),
    }))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Json<Schedule>> {
    let job = named(&visit, visit.id()).await?;
    let history = visit.web.jobs.history(Some(&job.name), &asker(&visit), HISTORY).await?;
    Ok(Json(Schedule { job, history }))
}

pub async fn add(visit: Arc<Visit>, Body(fields): Body<Fields>) -> Result<Json<JobView>> {
    let mut draft = fields.draft();
    fields.enabled.inspect(|is_on| draft.set("enabled", is_on.to_string()));
    // In a chat the answer says that a job was replaced. A form would do it unseen.
    if let Some(name) = draft.job_name()
        && named(&visit, &name).await.is_ok()
    {
        return Err(Error::conflict(notice!(
            "That name is taken. Choose another.",
            "その名前は使われています。別の名前にしてください。"
        )));
    }
    let done = visit.web.jobs.perform(&Request::Add(draft), &asker(&visit)).await?;
    named(&visit, &done.job.unwrap_or_default()).await.map(Json)
}

pub async fn edit(visit: Arc<Visit>, Body(fields): Body<Fields>) -> Result<Json<JobView>> {
    let (name, draft) = (named(&visit, visit.id()).await?.name, fields.draft());
    if draft.name.is_some() || draft.is_reminder.is_some() {
        return Err(Error::bad(notice!(
            "The name and the kind cannot be changed. Add another, and remove this one.",
            "名前と種類は変更できません。新しく追加して、これを削除してください。"
        )));
    } else if fields.text.is_some_and(|text| text.trim().is_empty()) {
        return Err(Error::bad(notice!("The text is empty.", "本文が空です。")));
    }
    let edit = (draft != Draft::default()).then(|| Request::Edit(name.clone(), draft));
    for request in edit.into_iter().chain(fields.enabled.map(|is_on| Request::Toggle(name.clone(), Some(is_on)))) {
        visit.web.jobs.perform(&request, &asker(&visit)).await?;
    }
    named(&visit, &name).await.map(Json)
}

pub async fn remove(visit: Arc<Visit>, (): ()) -> Result<NoContent> {
    let name = named(&visit, visit.id()).await?.name;
    visit.web.jobs.perform(&Request::Remove(vec![name]), &asker(&visit)).await?;
    Ok(NoContent)
}

pub async fn run(visit: Arc<Visit>, (): ()) -> Result<Accepted<Queued>> {
    start(&visit, visit.id()).await
}

pub async fn start(visit: &Visit, name: &str) -> Result<Accepted<Queued>> {
    let run = visit.web.jobs.run_by_hand(&named(visit, name).await?.name, &asker(visit), None).await?;
    visit.web.runtime.look_for_work();
    Ok(Accepted(Queued { run: run.id }))
}

/// In a chat, a job's number in the list will do. Here a repeated request must not reach the next job.
async fn named(visit: &Visit, name: &str) -> Result<JobView> {
    match visit.web.jobs.job(name, &asker(visit)).await {
        Ok(job) if job.name == name => Ok(job),
        Err(Refused::Storage(error)) => Err(error.into()),
        _ => Err(Error::missing(notice!("There is no job with that name.", "その名前のジョブはありません。"))),
    }
}

impl Fields {
    fn draft(&self) -> Draft {
        let mut draft = Draft {
            name: self.name.clone(),
            text: self.text.clone().unwrap_or_default(),
            is_reminder: self.reminder,
            ..Draft::default()
        };
        let fields = [
            ("timezone", &self.timezone),
            ("schedule", &self.schedule),
            ("channel", &self.channel),
            ("tools", &self.tools),
            ("budget", &self.budget),
            ("session-mode", &self.session_mode),
        ];
        fields.into_iter().for_each(|(key, value)| value.iter().for_each(|value| draft.set(key, value.clone())));
        draft
    }
}
