//! Jobs in words.

use banto_core::text::preview;
use banto_core::{Notice, Status, notice};
use banto_store::Start;

use crate::job::{Job, State};
use crate::terms::Task;
use crate::view::{Delivery, JobView, OccurrenceView};
use crate::{Asker, When};

pub(crate) fn changed(job: &Job) -> Notice {
    let (name, schedule, zone) = (&job.name, code(&job.terms.schedule), &job.terms.zone);
    match job.state {
        State::Off => notice!("⏰ Job `{name}` is off.", "⏰ ジョブ `{name}` は無効です。"),
        _ => notice!(
            "⏰ Job `{name}` is set for {schedule} ({zone}).",
            "⏰ ジョブ `{name}` を {schedule}（{zone}）に設定しました。"
        ),
    }
}

pub(crate) fn removed(job: &Job) -> Notice {
    let name = &job.name;
    notice!("🗑️ Job `{name}` is removed.", "🗑️ ジョブ `{name}` を削除しました。")
}

/// What someone who has just made or resumed a job needs in order to see whether it is what they meant.
pub(crate) fn confirmation(job: &Job, view: &JobView, asker: &Asker) -> Notice {
    let times = Vec::from_iter(view.next.iter().map(ToString::to_string)).join(", ");
    let next = match job.state {
        State::Active if job.terms.when == When::Startup => at_each_start(),
        State::Active => notice!("Next: {times}", "次回: {times}"),
        _ => return changed(job),
    };
    let what = match job.terms.task {
        Task::Reminder => {
            notice!("It is a reminder: the text is sent as it is", "リマインダーとして、本文をそのまま送ります")
        }
        _ => notice!("It is a task: the model carries it out", "タスクとして、モデルが実行します"),
    };
    let Notice { english, japanese } = what;
    changed(job).then(&next).then(&match view.channel.as_deref() {
        _ if job.terms.to.as_ref() == Some(&asker.at) && !view.is_for_terminal() => {
            notice!("{english}.", "{japanese}。")
        }
        Some(_) if view.is_for_terminal() => {
            notice!("{english}. The result shows in `banto chat`.", "{japanese}。結果は `banto chat` に表示されます。")
        }
        Some(channel) => {
            notice!("{english}. The result goes to {channel}.", "{japanese}。結果は {channel} に送ります。")
        }
        None => notice!("{english}. Its reply is only recorded.", "{japanese}。応答は記録のみです。"),
    })
}

pub(crate) fn text(job: &Job) -> Notice {
    Notice::plain(format!("   {}", code(&job.terms.text)))
}

pub fn at_each_start() -> Notice {
    notice!("It runs each time that `banto serve` starts.", "`banto serve` の起動時に実行します。")
}

pub(crate) fn scheduler_is_off() -> Notice {
    notice!(
        "No job is started while SCHEDULER_ENABLED is false.",
        "SCHEDULER_ENABLED が false の間、ジョブは開始されません。"
    )
}

/// One entry of a list.
pub(crate) fn entry(position: usize, job: &JobView, with_text: bool) -> Notice {
    let (name, schedule, zone) = (&job.name, code(&job.schedule), &job.timezone);
    let Notice { english, japanese } = job.standing();
    let line = notice!(
        "{position}. `{name}` {schedule} ({zone}): {english}",
        "{position}. `{name}` {schedule}（{zone}）: {japanese}"
    );
    let label = job.label.as_ref().map(|label| code(label) + " ").unwrap_or_default();
    let text = with_text.then(|| Notice::plain(format!("   {label}{}", code(&job.text))));
    let last = job.last.as_ref().map(OccurrenceView::outcome);
    let last = last.map(|Notice { english, japanese }| notice!("   Last time: {english}", "   前回: {japanese}"));
    text.into_iter().chain(last).fold(line, |all, next| all.then(&next))
}

pub(crate) fn history_line(occurrence: &OccurrenceView, with_error: bool) -> Notice {
    let (job, due, Notice { english, japanese }) = (&occurrence.job, &occurrence.due_at, occurrence.outcome());
    let why = occurrence.error.as_ref().filter(|_| with_error);
    let error = why.map(|why| format!(": {}", error(why))).unwrap_or_default();
    notice!("- {due} `{job}` {english}{error}", "- {due} `{job}` {japanese}{error}")
}

/// Someone's text, short and inert.
pub(crate) fn code(text: &str) -> String {
    format!("`{}`", preview(text, 100).replace('`', "'"))
}

/// The same for why something failed, which may quote a server.
pub(crate) fn error(text: &str) -> String {
    format!("`{}`", preview(text, 300).replace('`', "'"))
}

impl JobView {
    /// When it runs next, or why it does not.
    pub fn standing(&self) -> Notice {
        match (self.state, self.next.first()) {
            (State::Active, Some(next)) => notice!("next {next}", "次回 {next}"),
            (State::Active, None) => notice!("at the next start", "次の起動時"),
            (State::Off, _) => notice!("off", "無効"),
            (State::Paused, _) => notice!("paused", "一時停止中"),
            (State::Finished, _) => notice!("finished", "終了"),
        }
    }

    fn is_for_terminal(&self) -> bool {
        self.channel.as_ref().is_some_and(|channel| channel.starts_with("terminal:"))
    }
}

impl OccurrenceView {
    /// How the run went, and apart from that how its delivery did.
    pub fn outcome(&self) -> Notice {
        let times = self.times;
        let run = match (self.start, self.status) {
            (Start::Missed, _) => notice!("missed ×{times}", "未実行 ×{times}"),
            (Start::Skipped, _) => {
                notice!("skipped ×{times}, as it was still running", "実行中のためスキップ ×{times}")
            }
            (_, Some(Status::Done)) if self.reply.is_none() => notice!("done, with nothing to say", "完了（報告なし）"),
            (_, Some(Status::Done)) => notice!("done", "完了"),
            (_, Some(Status::Failed)) => notice!("failed", "失敗"),
            (_, Some(Status::Cancelled)) => notice!("stopped", "停止"),
            (_, Some(Status::Running)) => notice!("running", "実行中"),
            _ => notice!("waiting", "待機中"),
        };
        let start = match self.start {
            Start::Late => Some(notice!("late", "遅延")),
            Start::ByHand => Some(notice!("by hand", "手動")),
            _ => None,
        };
        let delivery = match self.delivery {
            Delivery::Delivered if self.status != Some(Status::Done) => None,
            Delivery::None => None,
            Delivery::Delivered => Some(notice!("delivered", "配信済み")),
            Delivery::Unknown => Some(notice!("delivery unknown", "配信結果は不明")),
            Delivery::Pending => Some(notice!("not delivered yet", "配信待ち")),
            Delivery::Failed => Some(notice!("delivery failed", "配信に失敗")),
        };
        start.into_iter().chain(delivery).fold(run, |all, next| Notice {
            english: format!("{}, {}", all.english, next.english),
            japanese: format!("{}、{}", all.japanese, next.japanese),
        })
    }
}

pub(crate) fn help() -> Notice {
    notice!(
        "`/schedule add WHEN TEXT`, such as `add in 20 minutes tea` or `add every weekday at 9am summarise the news`. \
         A one-off is a reminder, and an admin's repeating job is a task for the model; `--remind` and `--task` choose. \
         Also `--name NAME`, `--tz ZONE`, `--channel ID`, `--tools a,b` and `--budget TOKENS`.\n\
         `/schedule list`, `remove NAME…`, `toggle NAME`, `run NAME`, `history [NAME]` and `next WHEN`. A job's number in the list serves as its name.",
        "`/schedule add 日時 本文`（例: `add 30分後 お茶`、`add 毎日 9:00 ニュースを要約して`）。\
         単発はリマインダー、管理者の繰り返しはモデルが実行するタスクになります（`--remind`、`--task` で指定できます）。\
         `--name 名前`、`--tz ゾーン`、`--channel ID`、`--tools a,b`、`--budget トークン数` も使えます。\n\
         `/schedule list`、`remove 名前…`、`toggle 名前`、`run 名前`、`history [名前]`、`next 日時`。名前の代わりに一覧の番号も使えます。",
    )
}
