//! `banto tasks`: work on labelled issues, and look after the tasks.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use banto_core::text::preview;
use banto_core::{Lang, Status as RunStatus};
use banto_forge::{Status, Task, TaskView, Tasks};
use banto_runtime::Scope;
use banto_store::{Store, TaskFilter, Wish};
use clap::Subcommand;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use super::runs::{labelled, local};
use crate::app::App;
use crate::cli::Format;
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::terminal::{print, print_json, table, warn};

const BEAT: Duration = Duration::from_millis(100);
const WATCHED: u32 = 200;

#[derive(Subcommand)]
pub enum TasksCommand {
    /// Find labelled issues and work on them. `banto serve` does this too
    Run {
        /// Exit when no task can go on now, without waiting for CI or an answer
        #[arg(long)]
        once: bool,
    },
    /// List the latest tasks
    List {
        /// How many
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: u32,
        #[command(flatten)]
        format: Format,
    },
    /// Show one task: give its id, or OWNER/REPO#N for the latest on that issue
    Show {
        task: String,
        /// Write it out as coding_agent did, below DIR [default: contexts in the home]
        #[arg(long, value_name = "DIR")]
        contexts: Option<Option<PathBuf>>,
        #[command(flatten)]
        format: Format,
    },
    /// Pause a task at its next model call, or with no task, all of them
    Pause { task: Option<String> },
    /// Resume a task, or with no task, all of them
    Resume { task: Option<String> },
    /// Stop a task, and push what it has done
    Stop { task: String },
    /// Start a task that has ended again, on the same branch
    Retry { task: String },
}

pub async fn run(config: &Config, command: TasksCommand) -> Result<(), Fault> {
    match command {
        TasksCommand::Run { once } => work(config, once).await,
        command => {
            super::with_services(config, async |services| {
                manage(config, &services.tasks, &services.memory.store, command).await
            })
            .await
        }
    }
}

async fn work(config: &Config, once: bool) -> Result<(), Fault> {
    if !config.tasks.has_forges() {
        return Err(Fault::Usage(
            "there is no forge. Set GITHUB_PERSONAL_ACCESS_TOKEN or GITLAB_PERSONAL_ACCESS_TOKEN, or GITEA_PERSONAL_ACCESS_TOKEN and GITEA_API_URL".into(),
        ));
    }
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let app = App::start(config, ModelChoice::require(config).await?, Scope::Tasks).await?;
    let result = tokio::select! {
        result = follow(config, &app, once) => result,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    app.stop().await;
    result
}

/// Polls, and prints each task's status as it changes.
async fn follow(config: &Config, app: &App, once: bool) -> Result<(), Fault> {
    let (store, tasks) = (app.runtime.store(), &app.tasks);
    let ended = store.tasks(TaskFilter::Latest(WATCHED)).await?.into_iter().filter(|row| row.ended_at.is_some());
    let ended: HashSet<_> = ended.map(|row| row.id).collect();
    let (mut shown, mut has_failed, mut next_poll, mut poll) = (HashSet::new(), false, Some(Instant::now()), None);
    loop {
        if poll.is_none() && next_poll.is_some_and(|time| time <= Instant::now()) {
            poll = Some(
                app.runtime
                    .accept(tasks.poll_run(None))
                    .await
                    .map_err(|refusal| Fault::Failed(config.say(&refusal.notice())))?,
            );
            next_poll = (!once).then(|| Instant::now() + config.tasks.poll_interval);
        }
        let is_busy = store.has_work(&Scope::task_kinds()).await?;
        if let Some(id) = &poll
            && let Some(run) = store.run(id).await?.filter(|run| run.status.is_final())
        {
            has_failed |= run.status == RunStatus::Failed;
            run.result.into_iter().for_each(|why| warn(&format!("banto: {why}")));
            poll = None;
        }
        for row in store.tasks(TaskFilter::Followed).await?.into_iter().rev() {
            if !ended.contains(&row.id) && shown.insert((row.id.clone(), row.status.clone())) {
                let Some(task) = tasks.find(row.id.as_str()).await? else { continue };
                has_failed |= task.status == Status::Failed;
                let TaskView { item, status, pull_request, error, .. } = tasks.view(&task, Lang::English).await;
                let details = pull_request.into_iter().chain(error.map(|why| preview(&why, 300)));
                print(&details.fold(format!("{item} {}", status.name()), |line, detail| format!("{line}  {detail}")))?;
            }
        }
        let is_paused = tasks.is_paused().await?;
        if !is_busy && poll.is_none() && (once || is_paused) {
            if is_paused {
                warn("Tasks are paused. `banto tasks resume` lets them go on.");
            }
            return if has_failed && once { Err(Fault::Reported) } else { Ok(()) };
        }
        sleep(if is_busy { BEAT } else { 10 * BEAT }).await;
    }
}

async fn manage(config: &Config, tasks: &Tasks, store: &Store, command: TasksCommand) -> Result<(), Fault> {
    let find = async |name: &str| {
        tasks
            .find(name)
            .await?
            .ok_or_else(|| Fault::Failed(format!("there is no task {name}; `banto tasks list` shows the latest")))
    };
    let wish = async |task: Task, wish, said: &str| {
        if task.ended_at.is_some() {
            return Err(Fault::Failed(format!(
                "the task has ended as {}; `banto tasks retry` starts it again",
                task.status.name()
            )));
        }
        store.wish_task(&task.id, wish).await?;
        Ok(print(said)?)
    };
    let signal_file = || {
        config
            .tasks
            .signal_file
            .as_ref()
            .ok_or_else(|| Fault::Usage("pause_resume.enabled is false; name one task".into()))
    };
    match command {
        TasksCommand::Run { .. } => Ok(()),
        TasksCommand::List { limit, format } => {
            let mut views = Vec::new();
            for task in tasks.load(TaskFilter::Latest(limit)).await? {
                views.push(tasks.view(&task, Lang::English).await);
            }
            let row = |view: &TaskView| {
                [
                    view.id.to_string(),
                    local(config, view.created_at),
                    view.status.name().into(),
                    view.item.clone(),
                    preview(&view.title, 40),
                ]
            };
            Ok(if format.json {
                print_json(&views)
            } else {
                print(&table(["TASK", "STARTED", "STATUS", "ITEM", "TITLE"], views.iter().map(row)))
            }?)
        }
        TasksCommand::Show { task, contexts: Some(base), .. } => {
            let folder =
                tasks.write_context(&find(&task).await?, base.as_ref().unwrap_or(&config.tasks.contexts)).await?;
            Ok(print(&folder.to_string_lossy())?)
        }
        TasksCommand::Show { task, format, .. } => {
            let view = tasks.view(&find(&task).await?, Lang::English).await;
            Ok(if format.json { print_json(&view) } else { print(&show(config, &view)) }?)
        }
        TasksCommand::Pause { task: Some(task) } => {
            wish(find(&task).await?, Some(Wish::Pause), "It pauses before its next model call.").await
        }
        TasksCommand::Pause { task: None } => {
            let file = signal_file()?;
            if store.is_shared() {
                store.set_state(Tasks::PAUSED, "true").await?;
            } else {
                file.parent().map(std::fs::create_dir_all).transpose()?;
                std::fs::write(file, "")?;
            }
            Ok(print(
                "Every task pauses before its next model call, and none is started. `banto tasks resume` undoes this.",
            )?)
        }
        TasksCommand::Resume { task: Some(_) } if tasks.is_paused().await? => {
            Err(Fault::Failed("all tasks are paused; run `banto tasks resume` with no task".into()))
        }
        TasksCommand::Resume { task: Some(task) } => wish(find(&task).await?, None, "It goes on.").await,
        TasksCommand::Resume { task: None } => {
            config.tasks.signal_file.iter().filter(|file| file.exists()).try_for_each(std::fs::remove_file)?;
            store.clear_state(Tasks::PAUSED).await?;
            for task in tasks.load(TaskFilter::Followed).await?.iter().filter(|task| task.ended_at.is_none()) {
                store.wish_task(&task.id, None).await?;
            }
            Ok(print("Tasks go on.")?)
        }
        TasksCommand::Stop { task } => {
            wish(find(&task).await?, Some(Wish::Stop), "It stops, and what it has done is pushed.").await
        }
        TasksCommand::Retry { task } => match tasks.retry(&find(&task).await?).await? {
            Some(id) => Ok(print(&format!("Queued as {id}. `banto serve` or `banto tasks run` works on it."))?),
            None => Err(Fault::Failed("a task is still at work on that; `banto tasks stop` ends it".into())),
        },
    }
}

fn show(config: &Config, view: &TaskView) -> String {
    let usage = &view.usage;
    let mut lines = vec![
        ("task", view.id.to_string()),
        ("status", view.phase.iter().fold(view.status.name().into(), |status, phase| format!("{status} ({phase})"))),
        (
            "request",
            format!("{}, for {}\n{}", view.item, view.started_by, [view.title.as_str(), &view.url].join("\n").trim()),
        ),
        (
            "usage",
            format!("{} tokens in, {} out; model calls: {}", usage.input_tokens, usage.output_tokens, usage.calls),
        ),
    ];
    let optional = [("branch", &view.branch), ("pull", &view.pull_request), ("error", &view.error)];
    lines.extend(optional.into_iter().filter_map(|(label, text)| Some((label, text.clone()?))));
    lines.extend(view.plan.iter().map(|step| ("step", format!("{:?}: {}", step.state, step.text))));
    let status = |status: Option<i32>| status.map_or("did not finish".into(), |status| format!("exit status {status}"));
    lines.extend(
        view.proof
            .iter()
            .flat_map(|proof| &proof.checks)
            .map(|ran| ("check", format!("{}: {}", ran.command, status(ran.status)))),
    );
    let timeline = Vec::from_iter(view.timeline.iter().map(|(time, text)| format!("{}  {text}", local(config, *time))));
    lines.push(("timeline", timeline.join("\n")));
    lines.iter().map(labelled).collect::<Vec<_>>().join("\n")
}
