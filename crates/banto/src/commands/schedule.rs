//! `banto schedule`: reminders and jobs, as the operator sees them.

use banto_core::text::preview;
use banto_core::{ConversationId, Notice, RunId, Status, notice};
use banto_runtime::{RunReport, Runtime, Scope};
use banto_schedule::{Asker, Draft, JobView, Jobs, OccurrenceView, Refused, Request, Task, Timing, When, rfc3339};
use clap::{Args, Subcommand};
use jiff::Timestamp;

use super::with_files;
use crate::app::App;
use crate::cli::Format;
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::terminal::{note, print, print_json, table, warn};

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Add a reminder or a job, and show its next runs
    Add(Box<Add>),
    /// List the jobs, with how each last went
    List {
        /// Also one-offs whose time has come
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Remove jobs
    #[command(visible_aliases = ["rm", "delete"])]
    Remove {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Turn a job off, or on again
    Toggle { name: String },
    /// Run a job now, in this process, and print its reply
    Run {
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show what happened each time, newest first
    History {
        /// Only this job's
        name: Option<String>,
        /// How many
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: u32,
        #[command(flatten)]
        format: Format,
    },
    /// Print the next times of a schedule, one to a line
    Next {
        /// Such as "0 9 * * 1-5", "every weekday at 9am" or "毎日 9:00"
        #[arg(required = true, value_name = "EXPR")]
        words: Vec<String>,
        /// The time zone [TIMEZONE]
        #[arg(long, value_name = "ZONE")]
        tz: Option<String>,
        /// Start after this time, such as 2030-01-31T09:00:00+09:00 [default: now]
        #[arg(long, value_name = "RFC3339")]
        after: Option<Timestamp>,
        /// How many
        #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
        count: u16,
    },
}

#[derive(Args)]
pub struct Add {
    /// When, and then what: "in 20 minutes" tea, "every weekday at 9am" summarise the news, "毎日 9:00 おはよう"
    #[arg(required_unless_present = "when", value_name = "WHEN TEXT")]
    words: Vec<String>,
    /// When, given apart from the text
    #[arg(long, visible_aliases = ["cron", "at"], value_name = "EXPR")]
    when: Option<String>,
    /// The text, given apart from when
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// The job's name; one that exists is replaced [default: made up]
    #[arg(long)]
    name: Option<String>,
    /// Send the text as it is, with no model call [the default for a one-off]
    #[arg(long, conflicts_with = "task")]
    remind: bool,
    /// Have the model carry the text out [the default for a job that repeats]
    #[arg(long)]
    task: bool,
    /// Where the result goes: a Discord or Slack channel's id [default: `banto chat`]
    #[arg(long, short, value_name = "ID")]
    channel: Option<String>,
    /// The time zone [TIMEZONE]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// Its tools, with commas between: names, `server_*`, `default` or `none`
    #[arg(long, value_name = "LIST")]
    tools: Option<String>,
    /// What it may spend in a day, in tokens or dollars: 50000, $0.50 [JOB_TOKEN_BUDGET]
    #[arg(long, value_name = "AMOUNT")]
    budget: Option<String>,
    /// Whether its runs see the earlier ones
    #[arg(long, value_name = "MODE", value_parser = ["isolated", "shared"])]
    session_mode: Option<String>,
    /// Run only at the first of its times
    #[arg(long)]
    oneshot: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(config: &Config, command: ScheduleCommand) -> Result<(), Fault> {
    let perform = async |request| {
        let change =
            async |jobs: &Jobs| jobs.perform(&request, &Asker::operator()).await.map_err(|why| refused(config, why));
        Ok(print(&with_jobs(config, change).await?.answer)?)
    };
    match command {
        ScheduleCommand::Add(add) => with_jobs(config, async |jobs| add.run(config, jobs).await).await,
        ScheduleCommand::List { all, format } => {
            let (jobs, faults) = with_jobs(config, async |jobs| Ok(jobs.list(all).await?)).await?;
            faults.iter().for_each(|fault| warn(&format!("warning: {}", config.redactor.redact(fault))));
            Ok(if format.json { print_json(&jobs) } else { print(&list(config, &jobs)) }?)
        }
        ScheduleCommand::Remove { names } => perform(Request::Remove(names)).await,
        ScheduleCommand::Toggle { name } => perform(Request::Toggle(name, None)).await,
        ScheduleCommand::Run { name, format } => run_now(config, &name, format).await,
        ScheduleCommand::History { name, limit, format } => {
            let read = async |jobs: &Jobs| {
                jobs.history(name.as_deref(), &Asker::operator(), limit).await.map_err(|why| refused(config, why))
            };
            let occurrences = with_jobs(config, read).await?;
            Ok(if format.json { print_json(&occurrences) } else { print(&history(config, &occurrences)) }?)
        }
        ScheduleCommand::Next { words, tz, after, count } => {
            let wrong = |why: Notice| Fault::Usage(config.say(&why));
            let zone = tz.map_or(Ok(config.zone.clone()), |name| banto_schedule::zone(&name)).map_err(wrong)?;
            let now = after.unwrap_or_else(Timestamp::now).as_millisecond();
            let timing = Timing::read(&words.join(" "), now, &zone).map_err(wrong)?;
            if timing.when == When::Startup {
                note(&config.say(&banto_schedule::at_each_start()));
            }
            Ok(timing.times_after(now).take(count.into()).try_for_each(|time| print(&rfc3339(time, &timing.zone)))?)
        }
    }
}

async fn with_jobs<T>(config: &Config, command: impl AsyncFnOnce(&Jobs) -> Result<T, Fault>) -> Result<T, Fault> {
    with_files(config, async |services| command(&services.jobs).await).await
}

fn refused(config: &Config, why: Refused) -> Fault {
    match why {
        Refused::Wrong(why) => Fault::Usage(config.say(&why)),
        Refused::Storage(error) => error.into(),
    }
}

impl Add {
    async fn run(self, config: &Config, jobs: &Jobs) -> Result<(), Fault> {
        let is_reminder = (self.remind || self.task).then_some(self.remind);
        let (mut draft, mut words) = (Draft { name: self.name, is_reminder, ..Draft::default() }, self.words);
        words.extend(self.message);
        match self.when {
            Some(when) => {
                draft.set("schedule", when);
                draft.text = words.join(" ");
            }
            None => draft.say_in_parts(&words).map_err(|why| refused(config, why.into()))?,
        }
        let oneshot = self.oneshot.then(|| "true".into());
        let fields = [
            ("channel", self.channel),
            ("timezone", self.tz),
            ("tools", self.tools),
            ("budget", self.budget),
            ("session-mode", self.session_mode),
            ("oneshot", oneshot),
        ];
        fields.into_iter().for_each(|(key, value)| value.into_iter().for_each(|value| draft.set(key, value)));
        let done = jobs.perform(&Request::Add(draft), &Asker::operator()).await.map_err(|why| refused(config, why))?;
        if self.format.json {
            return Ok(print_json(
                &jobs
                    .job(&done.job.unwrap_or_default(), &Asker::operator())
                    .await
                    .map_err(|why| refused(config, why))?,
            )?);
        }
        print(&done.answer)?;
        note(&config.say(&notice!(
            "Jobs run while `banto serve` does. An open `banto chat` runs those that are for it.",
            "ジョブは `banto serve` の実行中に動きます。`banto chat` 宛てのものは、それを開いている間も動きます。",
        )));
        Ok(())
    }
}

pub(super) async fn run_now(config: &Config, name: &str, format: Format) -> Result<(), Fault> {
    let job =
        with_jobs(config, async |jobs| jobs.job(name, &Asker::operator()).await.map_err(|why| refused(config, why)))
            .await?;
    let models = match job.kind {
        Task::Reminder => ModelChoice::none(config)?,
        _ => ModelChoice::require(config).await?,
    };
    let app = App::start(config, models, Scope::Own).await?;
    let result = async {
        let run = app.jobs.run_by_hand(&job.name, &Asker::operator(), app.runtime.owner()).await;
        let run = run.map_err(|why| refused(config, why))?;
        show_end(config, &app.runtime, &run.conversation, &run.id, format).await
    };
    let result = result.await;
    app.stop().await;
    result
}

/// Waits for a run that this process owns, and prints how it went. Ctrl-C stops it.
pub(super) async fn show_end(
    config: &Config,
    runtime: &Runtime,
    conversation: &ConversationId,
    run: &RunId,
    format: Format,
) -> Result<(), Fault> {
    runtime.look_for_work();
    let ended = tokio::select! {
        ended = runtime.wait(conversation, run) => ended?,
        _ = tokio::signal::ctrl_c() => {
            runtime.cancel(run).await?;
            runtime.wait(conversation, run).await?
        }
    };
    let report = RunReport::load(runtime.store(), ended).await?;
    report.notices.iter().chain(&report.error).for_each(|trouble| warn(trouble));
    match &report.reply {
        _ if format.json => print_json(&report)?,
        Some(reply) => print(reply)?,
        None if report.status == Status::Done => {
            note(&config.say(&notice!("It had nothing to say.", "報告はありませんでした。")))
        }
        None => {}
    }
    if report.status == Status::Done { Ok(()) } else { Err(Fault::Reported) }
}

fn list(config: &Config, jobs: &[JobView]) -> String {
    let row = |job: &JobView| {
        let last = job.last.as_ref().map(|last| config.say(&last.outcome())).unwrap_or_default();
        let (schedule, channel) =
            (format!("{} ({})", preview(&job.schedule, 30), job.timezone), job.channel.clone().unwrap_or_default());
        [job.name.clone(), schedule, config.say(&job.standing()), last, channel, preview(&job.text, 30)]
    };
    match jobs {
        [] => config.say(&notice!("Nothing is scheduled.", "予定はありません。")),
        _ => table(["NAME", "SCHEDULE", "STATE", "LAST TIME", "TO", "TEXT"], jobs.iter().map(row)),
    }
}

fn history(config: &Config, occurrences: &[OccurrenceView]) -> String {
    let row = |each: &OccurrenceView| {
        let (run, detail) = (each.run.as_ref().map(ToString::to_string), each.error.as_ref().or(each.reply.as_ref()));
        let detail = detail.map(|text| preview(text, if each.error.is_some() { 300 } else { 40 })).unwrap_or_default();
        [each.due_at.to_string(), each.job.clone(), config.say(&each.outcome()), run.unwrap_or_default(), detail]
    };
    table(["DUE", "JOB", "OUTCOME", "RUN", "DETAIL"], occurrences.iter().map(row))
}
