//! Listing, cancelling and retrying runs.

use banto_core::settings::Count;
use banto_core::text::preview;
use banto_core::{ConversationId, Input, NewRun, Person, PersonId, Role, Run, RunId, RunKind, Status};
use banto_runtime::RunReport;
use banto_store::{RunFilter, TaskFilter};

use super::prelude::*;
use super::{schedules, tasks};

const USUAL_LIMIT: u64 = 50;
const MAX_LIMIT: u64 = 500;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Filter {
    /// `queued`, `running`, `waiting`, `paused`, `done`, `failed` or `cancelled`.
    pub status: Option<String>,
    pub conversation: Option<String>,
    /// An account, such as `discord:123`.
    pub person: Option<String>,
    /// With `true`, also memory's own runs, reports and polls.
    pub all: Option<String>,
    /// The `next` of the page before.
    pub before: Option<String>,
    /// Up to 500. The default is 50.
    pub limit: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Runs {
    pub runs: Vec<RunSummary>,
    /// If there are more, the `before` that gives them.
    pub next: Option<RunId>,
}

#[derive(Serialize, JsonSchema)]
pub struct RunSummary {
    pub run: RunId,
    pub status: Status,
    pub kind: RunKind,
    pub job: Option<String>,
    pub conversation: ConversationId,
    pub person: PersonId,
    /// Its start.
    pub text: String,
    /// The start of why it failed or was cancelled.
    pub error: Option<String>,
    pub created_at: Time,
    pub finished_at: Option<Time>,
}

#[derive(Serialize, JsonSchema)]
pub struct Queued {
    pub run: RunId,
}

pub async fn list(visit: Arc<Visit>, Query(asked): Query<Filter>) -> Result<Json<Runs>> {
    let unknown = |_| {
        let all = "queued, running, waiting, paused, done, failed, cancelled";
        Error::bad(notice!("status: give one of {all}.", "status: {all} のいずれかを指定してください。"))
    };
    let text = |text: &Option<String>| parse::<String>("", text.as_deref());
    let limit =
        parse("limit", asked.limit.as_deref())?.map_or(USUAL_LIMIT, |Count(limit)| limit.min(MAX_LIMIT)) as usize;
    let accounts = match text(&asked.person)?.map(PersonId::new) {
        Some(person) => Some(Vec::from_iter(visit.may_see(&person).then(|| person.as_str().to_lowercase()))),
        None => visit.scope(),
    };
    let filter = RunFilter {
        conversation: text(&asked.conversation)?.map(ConversationId::new),
        status: text(&asked.status)?.map(|name| serde_json::from_value(name.into())).transpose().map_err(unknown)?,
        accounts,
        before: text(&asked.before)?.map(RunId::new),
        with_upkeep: parse("all", asked.all.as_deref())?.unwrap_or(false),
        limit: limit as u32 + 1,
    };
    let runs = visit.store().runs(&filter).await?;
    let next = runs.get(limit).and(runs.get(limit - 1)).map(|last| last.id.clone());
    Ok(Json(Runs { runs: runs.into_iter().take(limit).map(RunSummary::of).collect(), next }))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Json<RunReport>> {
    Ok(Json(RunReport::load(visit.store(), named(&visit).await?).await?))
}

pub async fn cancel(visit: Arc<Visit>, (): ()) -> Result<Accepted<Queued>> {
    let run = named(&visit).await?.id;
    match visit.web.runtime.cancel(&run).await? {
        true => Ok(Accepted(Queued { run })),
        false => Err(Error::conflict(notice!("The run has already ended.", "この実行はすでに終了しています。"))),
    }
}

/// A message is retried once, so a second click gives the same run. That one can be retried in turn.
pub async fn retry(visit: Arc<Visit>, (): ()) -> Result<Accepted<Queued>> {
    let run = named(&visit).await?;
    if !may_retry(&visit, &run) {
        return Err(Error::conflict(notice!(
            "Only a message, a job or a coding task that failed or was cancelled can be retried, and another's only by an admin.",
            "再試行できるのは、失敗したか取り消されたメッセージ、ジョブ、コーディングタスクだけです。他人のものは管理者だけが再試行できます。"
        )));
    } else if let Some(duty) = run.duty() {
        return schedules::start(&visit, &duty.job).await;
    } else if let Some(task) = visit.web.tasks.load(TaskFilter::OfRun(&run.id)).await?.pop() {
        return tasks::start_again(&visit, &task).await;
    }
    // It gets no more authority than its asker has now.
    let person = match visit.web.jobs.role_now(&run.person.id).await? {
        Some(Role::Guest) if run.person.role != Role::Guest => {
            return Err(Error::conflict(notice!(
                "Its asker no longer has a role here.",
                "依頼者の権限がなくなっています。"
            )));
        }
        Some(Role::Member) if run.person.is_admin() => Person { role: Role::Member, ..run.person.clone() },
        _ => run.person.clone(),
    };
    let Run { id, conversation, audience, untrusted, lane, place, input, created_at, .. } = run;
    // With its old time, it cannot be taken for the answer to a later question.
    let input =
        Input { sent_at: input.sent_at.or(Some(created_at)), skips_approvals: false, insists_on: Vec::new(), ..input };
    let new = NewRun::message(conversation, person, input);
    let new = NewRun { source_id: Some(format!("retry/{id}")), audience, untrusted, lane, place, ..new };
    Ok(Accepted(Queued { run: visit.web.runtime.accept(new).await? }))
}

pub fn may_retry(visit: &Visit, run: &Run) -> bool {
    let is_repeatable = [RunKind::chat(), RunKind::task()].contains(&run.kind)
        || (run.duty().is_some() && run.kind != RunKind::report());
    let is_theirs = visit.is_admin() || run.conversation.owner().as_ref() == Some(&visit.person.id);
    matches!(run.status, Status::Failed | Status::Cancelled) && is_repeatable && is_theirs
}

/// The run in the path.
pub async fn named(visit: &Visit) -> Result<Run> {
    let run = visit.store().run(&RunId::new(visit.id())).await?.filter(|run| visit.may_see(&run.person.id));
    run.ok_or_else(|| Error::missing(notice!("There is no run with that id.", "その ID の実行はありません。")))
}

impl RunSummary {
    pub fn of(run: Run) -> Self {
        Self {
            job: run.duty().map(|duty| duty.job.clone()).filter(|job| !job.is_empty()),
            text: preview(&run.input.text, 120),
            error: run.result.filter(|_| run.status != Status::Done).map(|why| preview(&why, 200)),
            run: run.id,
            status: run.status,
            kind: run.kind,
            conversation: run.conversation,
            person: run.person.id,
            created_at: Time::at(run.created_at),
            finished_at: run.finished_at.map(Time::at),
        }
    }
}
