//! Coding tasks. A member sees those that they pay for.

use banto_core::RunId;
use banto_forge::{Task, TaskView};
use banto_store::{TaskFilter, Wish};

use super::prelude::*;
use super::runs::Queued;

const LISTED: u32 = 50;

#[derive(Serialize, JsonSchema)]
pub struct TaskList {
    pub tasks: Vec<TaskView>,
}

pub async fn list(visit: Arc<Visit>, (): ()) -> Result<Json<TaskList>> {
    let (scope, mut tasks) = (visit.scope(), Vec::new());
    let filter = scope.as_deref().map_or(TaskFilter::Latest(LISTED), |own| TaskFilter::PaidBy(own, LISTED));
    for task in visit.web.tasks.load(filter).await? {
        tasks.push(visit.web.tasks.view(&task, visit.lang).await);
    }
    Ok(Json(TaskList { tasks }))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Json<TaskView>> {
    Ok(Json(visit.web.tasks.view(&named(&visit).await?, visit.lang).await))
}

pub async fn stop(visit: Arc<Visit>, (): ()) -> Result<Accepted<Queued>> {
    wish(&visit, Some(Wish::Stop)).await
}

pub async fn pause(visit: Arc<Visit>, (): ()) -> Result<Accepted<Queued>> {
    wish(&visit, Some(Wish::Pause)).await
}

pub async fn resume(visit: Arc<Visit>, (): ()) -> Result<Accepted<Queued>> {
    if visit.web.tasks.is_paused().await? {
        return Err(Error::conflict(notice!(
            "All tasks are paused. `banto tasks resume` lets them go on.",
            "すべてのタスクが一時停止中です。`banto tasks resume` で再開できます。"
        )));
    }
    wish(&visit, None).await
}

pub async fn retry(visit: Arc<Visit>, (): ()) -> Result<Accepted<Queued>> {
    start_again(&visit, &named(&visit).await?).await
}

pub async fn start_again(visit: &Visit, task: &Task) -> Result<Accepted<Queued>> {
    let busy = || Error::conflict(notice!("A task is still at work on that.", "その依頼のタスクはまだ作業中です。"));
    let run = visit.web.tasks.retry(task).await?.ok_or_else(busy)?;
    visit.web.runtime.look_for_work();
    Ok(Accepted(Queued { run }))
}

async fn wish(visit: &Visit, wish: Option<Wish>) -> Result<Accepted<Queued>> {
    let task = named(visit).await?;
    if task.ended_at.is_some() {
        return Err(Error::conflict(notice!("The task has already ended.", "このタスクはすでに終了しています。")));
    }
    visit.store().wish_task(&task.id, wish).await?;
    visit.web.runtime.look_for_work();
    Ok(Accepted(Queued { run: task.run }))
}

async fn named(visit: &Visit) -> Result<Task> {
    let task = visit.web.tasks.load(TaskFilter::OfRun(&RunId::new(visit.id()))).await?.pop();
    let missing = || Error::missing(notice!("There is no task with that id.", "その ID のタスクはありません。"));
    task.filter(|task| visit.may_see(&task.person)).ok_or_else(missing)
}
