//! How banto stands now.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use banto_core::{ConversationId, Status};
use banto_runtime::{BROKER, Link};
use banto_store::RunFilter;

use super::approvals::{self, Approvals};
use super::prelude::*;
use super::runs::RunSummary;
use super::usage::{self, Spending};
use crate::shapes::Other;

const FAILURES: u32 = 8;

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    pub version: &'static str,
    /// Only admins get these.
    pub surfaces: Vec<Surface>,
    pub queue: Queue,
    /// The latest.
    pub failed: Vec<RunSummary>,
    pub approvals: Approvals,
    /// Today's: everyone's for an admin, and a member's own.
    pub spending: Spending,
}

#[derive(Serialize, JsonSchema)]
pub struct Surface {
    pub name: &'static str,
    pub health: Health,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Up,
    /// Another process has it.
    Standby,
    Connecting,
    Down,
    Off,
}

/// How many runs have each status.
#[derive(Serialize, JsonSchema)]
pub struct Queue {
    pub queued: i64,
    pub running: i64,
    pub waiting: i64,
    pub paused: i64,
}

pub async fn health(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let answer = if visit.web.runtime.is_ready() {
        (StatusCode::OK, "ok")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "unavailable")
    };
    Ok(Other(answer.into_response()))
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Json<Overview>> {
    let failed =
        RunFilter { status: Some(Status::Failed), accounts: visit.scope(), limit: FAILURES, ..RunFilter::default() };
    Ok(Json(Overview {
        version: env!("CARGO_PKG_VERSION"),
        surfaces: if visit.is_admin() { surfaces(&visit).await? } else { Vec::new() },
        queue: queue(&visit).await?,
        failed: visit.store().runs(&failed).await?.into_iter().map(RunSummary::of).collect(),
        approvals: approvals::list(visit.clone(), ()).await?.0,
        spending: usage::today(&visit).await?,
    }))
}

pub async fn queue(visit: &Visit) -> Result<Queue> {
    let counts = visit.store().queue(visit.scope().as_deref()).await?;
    let [queued, running, waiting, paused] = [Status::Queued, Status::Running, Status::Waiting, Status::Paused]
        .map(|wanted| counts.iter().find(|(status, _)| *status == wanted).map_or(0, |(_, count)| *count));
    Ok(Queue { queued, running, waiting, paused })
}

pub async fn surfaces(visit: &Visit) -> Result<Vec<Surface>> {
    let (web, up_if) = (&visit.web, |is_up, otherwise| if is_up { Health::Up } else { otherwise });
    let surface = |name, health, detail| Surface { name, health, detail };
    let mut surfaces = vec![
        surface("database", up_if(web.runtime.is_healthy(), Health::Down), None),
        surface("scheduler", up_if(web.jobs.config.is_enabled, Health::Off), None),
    ];
    let links = web.runtime.links();
    surfaces.extend(["discord", "slack", BROKER].map(|name| match links.get(name) {
        None => surface(name, Health::Off, None),
        Some(Link::Up) => surface(name, Health::Up, None),
        Some(Link::Standby) => surface(name, Health::Standby, None),
        Some(Link::Down) => surface(name, Health::Connecting, None),
        Some(Link::Stopped(why)) => surface(name, Health::Down, Some(web.redactor.redact(why))),
    }));
    // The daemon polls once as it starts, and after that the scheduler does.
    let at_start = RunFilter {
        conversation: Some(ConversationId::new("poll")),
        with_upkeep: true,
        limit: 2,
        ..RunFilter::default()
    };
    let scheduled =
        visit.store().occurrences(Some(banto_schedule::POLL), None, 2).await?.into_iter().filter_map(|each| each.run);
    let polls = visit.store().runs(&at_start).await?.into_iter().chain(scheduled);
    surfaces.push(match polls.filter(|poll| poll.status.is_final()).max_by_key(|poll| poll.created_at) {
        _ if !web.tasks.config().has_forges() => surface("forges", Health::Off, None),
        None => surface("forges", Health::Connecting, None),
        Some(poll) => surface("forges", up_if(poll.status == Status::Done, Health::Down), poll.result),
    });
    Ok(surfaces)
}
