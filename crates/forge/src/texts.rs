//! What people read on the forge.

use banto_core::settings::Money;
use banto_core::text::preview;
use banto_core::{Notice, notice};
use banto_store::UsageRow;

use crate::Tasks;
use crate::forges::Comment;
use crate::markup::{block, code, inline, mark, quoted};
use crate::task::{Ci, Ending, Errand, Phase, Progress, Proof, Ran, Request, Status, StepState, Task, TestsAlone};

// GitHub takes 65,536 characters in a comment or a description. These keep the parts of each below that.
const ISSUE_CHARS: usize = 15_000;
const COMMENTS_CHARS: usize = 20_000;
const WORDS_CHARS: usize = 5000;
const OUTPUTS_CHARS: usize = 9000;
const LIST_CHARS: usize = 25_000;

pub(crate) fn pull_body(request: &Request, comments: &[Comment]) -> Notice {
    let (number, author, body) = (request.at.number, code(&request.author.login), quoted(&request.body, ISSUE_CHARS));
    let each = |comment: &Comment| {
        format!(
            "{}, {}:\n{}\n",
            code(&comment.author.login),
            inline(&comment.created_at, 40),
            quoted(&comment.text, WORDS_CHARS)
        )
    };
    let carried = latest(comments.iter().map(each), COMMENTS_CHARS);
    let start = notice!(
        "Closes #{number}\n\n## The request\nFrom {author}:\n{body}\n",
        "Closes #{number}\n\n## 依頼\n{author} より:\n{body}\n"
    );
    match comments.is_empty() {
        true => start,
        false => start.then(&notice!("## Comments on the issue\n{carried}", "## Issue のコメント\n{carried}")),
    }
}

/// The description with banto's part replaced, and whatever people have written round it.
pub(crate) fn with_report(body: &str, report: &str) -> String {
    let (start, end) = (mark("report"), mark("report-end"));
    let (before, rest) = body.split_once(&start).unwrap_or((body, ""));
    // Without the end's mark, nothing tells the old report from what someone wrote after it.
    let (before, after) =
        rest.split_once(&end).map_or(([before, rest].concat(), ""), |(_, after)| (before.into(), after));
    format!("{}\n\n{start}\n{report}\n\n{end}{after}", before.trim_end()).trim().into()
}

pub(crate) fn report(progress: &Progress, head: Option<&str>) -> Notice {
    let summary = quoted(&progress.summary, WORDS_CHARS);
    let mut lines = Vec::from_iter((!summary.is_empty()).then(|| {
        notice!("## The change, in the model's words\n{summary}\n", "## 変更内容（モデルによる説明）\n{summary}\n")
    }));
    lines.push(notice!("## Checks", "## チェック"));
    match &progress.proof {
        None => {
            lines.push(notice!("No checks were run on this work.", "この作業に対するチェックは実行されていません。"))
        }
        Some(proof) => {
            lines.extend(proof_lines(proof));
            lines.extend((head != Some(&proof.commit)).then(|| {
                notice!("\n⚠️ Later commits have not been checked.", "\n⚠️ その後のコミットはチェックされていません。")
            }));
        }
    }
    lines.extend(ci_line(&progress.ci));
    Notice::joined(lines).unwrap_or(notice!("", ""))
}

fn ci_line(ci: &Ci) -> Option<Notice> {
    match ci {
        Ci::Unknown => None,
        Ci::Absent => Some(notice!("\nCI reported nothing.", "\nCI からの報告はありません。")),
        Ci::Pending => Some(notice!(
            "\n⏳ CI had not finished when banto stopped waiting.",
            "\n⏳ 待機時間内に CI は終わりませんでした。"
        )),
        Ci::Cancelled => Some(notice!(
            "\n⚠️ CI was cancelled, and has no result. Run it again before merging.",
            "\n⚠️ CI はキャンセルされ、結果がありません。マージの前に再実行してください。"
        )),
        Ci::Held => Some(notice!(
            "\n⏸️ CI waits for somebody to approve or start a job.",
            "\n⏸️ CI はジョブの承認または手動実行を待っています。"
        )),
        Ci::Passed => Some(notice!("\n✅ CI passed.", "\n✅ CI は成功しました。")),
        Ci::Failed(commit) => Some(notice!("\n❌ CI failed on {commit}.", "\n❌ {commit} で CI が失敗しました。")),
    }
}

fn proof_lines(proof: &Proof) -> Vec<Notice> {
    if proof.checks.is_empty() {
        return vec![verdict(proof)];
    }
    let commit = &proof.commit;
    let mut lines =
        vec![notice!("banto itself ran these on {commit}:\n", "banto 自身が {commit} で次を実行しました:\n")];
    lines.extend(proof.checks.iter().map(ran_line));
    let failures = Vec::from_iter(proof.failed_setup.iter().chain(&proof.checks).filter(|ran| !ran.has_passed()));
    for ran in &failures {
        let (command, output) = (code(&ran.command), block(&ran.output, OUTPUTS_CHARS / failures.len().max(3)));
        lines.push(notice!("\n{command} failed with:\n{output}", "\n{command} は次の出力で失敗しました:\n{output}"));
    }
    lines.extend(match proof.tests_alone {
        TestsAlone::NotTried => None,
        TestsAlone::NoTests => Some(notice!(
            "\nThe change adds or edits no test files.",
            "\nこの変更はテストファイルを追加・変更していません。"
        )),
        TestsAlone::OnlyTests => {
            Some(notice!("\nThe change has only test files.", "\nこの変更はテストファイルのみです。"))
        }
        TestsAlone::Fail => Some(notice!(
            "\n✅ Its tests fail without the rest of the change.",
            "\n✅ テスト以外の変更を外すと、テストは失敗します。"
        )),
        TestsAlone::Pass => Some(notice!(
            "\n⚠️ Its tests pass without the rest of the change too, so they do not prove it.",
            "\n⚠️ テスト以外の変更を外してもテストは成功するため、変更の裏付けにはなりません。",
        )),
    });
    lines.extend(proof.are_models_choice.then(|| {
        notice!(
            "\n⚠️ banto found no checks, so the model named these.",
            "\n⚠️ チェックが見つからなかったため、モデルが指定したものです。"
        )
    }));
    lines.extend(
        proof
            .has_submodules
            .then(|| notice!("\nbanto does not fetch submodules.", "\nbanto はサブモジュールを取得しません。")),
    );
    let setup = latest(proof.models_setup.iter().map(|command| code(command)), WORDS_CHARS).replace('\n', ", ");
    lines.extend(
        (!setup.is_empty()).then(|| {
            notice!("\nThe model added to the set-up: {setup}", "\nモデルが環境構築に追加したコマンド: {setup}")
        }),
    );
    let files = Vec::from_iter(proof.edited_definitions.iter().map(|name| code(name))).join(", ");
    lines.extend((!files.is_empty()).then(|| {
        notice!(
            "\n⚠️ The change edits {files}, where checks are defined.",
            "\n⚠️ この変更は、チェックを定義する {files} を編集しています。"
        )
    }));
    lines
}

fn ran_line(ran: &Ran) -> Notice {
    let (sign, command, seconds) = (if ran.has_passed() { "✅" } else { "❌" }, code(&ran.command), ran.seconds);
    match ran.status {
        Some(status) => notice!(
            "- {sign} {command}: exit status {status}, {seconds} s",
            "- {sign} {command}: 終了コード {status}、{seconds} 秒"
        ),
        None => {
            notice!("- {sign} {command}: did not finish, {seconds} s", "- {sign} {command}: 完了せず、{seconds} 秒")
        }
    }
}

pub(crate) fn verdict(proof: &Proof) -> Notice {
    match proof.failure().map(|ran| code(&ran.command)) {
        Some(command) => notice!("The checks failed: {command}.", "チェックが失敗しました: {command}。"),
        None if proof.has_passed() => notice!("The checks passed.", "チェックは成功しました。"),
        None => notice!(
            "There was nothing to run: banto found no tests or checks, so the change is untested.",
            "実行できるものがありませんでした。テストやチェックが見つからないため、この変更は未検証です。",
        ),
    }
}

pub(crate) fn nested(folders: &[String]) -> Notice {
    let folders = folders.join(", ");
    notice!(
        "{folders} cannot be committed, being a repository of its own.",
        "{folders} は別のリポジトリのため、コミットできません。"
    )
}

pub(crate) fn overruled(files: &[String]) -> Notice {
    let files = files.join(", ");
    notice!(
        "Somebody else's push took the place of the work in {files}.",
        "他の人の push が作業内容を置き換えました: {files}。"
    )
}

pub(crate) fn question(question: &str) -> Notice {
    let question = quoted(question, WORDS_CHARS);
    notice!(
        "❓ Before going on, banto needs to know:\n{question}\n\nIt goes on when someone with write access comments here.",
        "❓ 作業を進める前に確認させてください:\n{question}\n\n書き込み権限のある人がここにコメントすると再開します。",
    )
}

/// A line or two, for a chat or a terminal.
pub(crate) fn outcome(task: &Task) -> Notice {
    let (url, why) = (
        task.pull.as_ref().map_or(&task.request.url, |pull| &pull.url),
        preview(task.error().unwrap_or_default(), 500),
    );
    match &task.phase {
        Phase::Close(Ending::Done) => done(&task.progress, url),
        Phase::Close(Ending::Stopped(_)) => notice!("⏹️ Stopped. {why} {url}", "⏹️ 停止しました。{why} {url}"),
        _ => notice!("❌ Failed. {why} {url}", "❌ 失敗しました。{why} {url}"),
    }
}

pub(crate) fn closing(task: &Task, label: &str) -> Notice {
    let (label, why) = (code(label), quoted(task.error().unwrap_or_default(), WORDS_CHARS));
    let (progress, branch) = (&task.progress, task.branch.as_ref().map(|branch| code(&branch.name)));
    let start = match &task.phase {
        Phase::Close(Ending::Done) => {
            let link = task.pull.as_ref().filter(|pull| pull.at != *task.talks_at()).map_or("", |pull| &pull.url);
            let answer = quoted(&progress.answer, WORDS_CHARS);
            let done = done(progress, link).then(&notice!("\n{answer}", "\n{answer}"));
            let Some(branch) = branch.filter(|_| task.pull.is_none()) else { return done };
            let report = report(progress, progress.proof.as_ref().map(|proof| proof.commit.as_str()));
            return done.then(&notice!("The work is on {branch}.\n", "作業は {branch} にあります。\n")).then(&report);
        }
        Phase::Close(Ending::Stopped(_)) => {
            notice!("⏹️ The task was stopped.\n{why}\n", "⏹️ タスクを停止しました。\n{why}\n")
        }
        _ => notice!("❌ The task failed.\n{why}\n", "❌ タスクは失敗しました。\n{why}\n"),
    };
    let branch =
        branch.map(|branch| notice!("What there is so far is on {branch}.", "ここまでの作業は {branch} にあります。"));
    branch.iter().fold(start, Notice::then).then(&notice!(
        "To try again, add the label {label} while this is open.",
        "再実行するには、オープンの状態でラベル {label} を付けてください。",
    ))
}

fn done(progress: &Progress, link: &str) -> Notice {
    let Notice { english, japanese } = progress.proof.as_ref().map_or(notice!("", ""), verdict);
    let done = notice!("✅ Done. {english} {link}", "✅ 完了しました。{japanese} {link}");
    let has_no_result = matches!(progress.ci, Ci::Pending | Ci::Cancelled | Ci::Held);
    ci_line(&progress.ci).filter(|_| has_no_result).iter().fold(done, Notice::then)
}

pub(crate) fn progress(tasks: &Tasks, task: &Task, usage: &UsageRow) -> String {
    let (plan, say) = (&task.progress.plan, |notice: Notice| tasks.say(&notice));
    let status = match task.status {
        Status::Queued => notice!("🕒 Queued", "🕒 順番待ち"),
        Status::Running => notice!("▶️ Working", "▶️ 作業中"),
        Status::Waiting => notice!("⏳ Waiting", "⏳ 待機中"),
        Status::Paused => notice!("⏸️ Paused", "⏸️ 一時停止中"),
        Status::Done => notice!("✅ Done", "✅ 完了"),
        Status::Failed => notice!("❌ Failed", "❌ 失敗"),
        Status::Stopped => notice!("⏹️ Stopped", "⏹️ 停止"),
    };
    let phase = if task.ended_at.is_none() { format!(": {}", say(task.phase.name())) } else { String::new() };
    let mut parts = vec![format!("### {}{phase}", say(status))];

    // Without a plan, the checklist is banto's own.
    let is_changed = task.progress.proof.is_some() && task.progress.turn > 0;
    let steps = plan.iter().map(|step| (step.state, inline(&step.text, 200)));
    let change = plan.is_empty().then(|| (is_changed, notice!("Make the change", "変更する")));
    let is_checked = is_changed && task.progress.proof.as_ref().is_some_and(|proof| proof.failure().is_none());
    let own = change.into_iter().chain([
        (is_checked, notice!("Run the checks", "チェックを実行する")),
        (task.status == Status::Done, notice!("Push, and watch CI", "push して CI を確認する")),
    ]);
    let steps = Vec::from_iter(
        steps.chain(own.map(|(is_done, text)| (if is_done { StepState::Done } else { StepState::Open }, say(text)))),
    );
    let (done, all) = (
        steps.iter().filter(|(state, _)| *state == StepState::Done).count(),
        steps.iter().filter(|(state, _)| *state != StepState::Failed).count(),
    );
    let line = |(state, text): &(StepState, String)| match state {
        StepState::Open => format!("- [ ] {text}"),
        StepState::Done => format!("- [x] {text}"),
        StepState::Failed => format!("- ❌ {text}"),
    };
    parts.push(format!("**{}%** ({done}/{all})\n{}", done * 100 / all, latest(steps.iter().map(line), LIST_CHARS)));

    let time = |at: i64| {
        jiff::Timestamp::from_millisecond(at)
            .map(|at| tasks.parts.zone.to_datetime(at).strftime("%m-%d %T").to_string())
    };
    let entries = task
        .progress
        .timeline
        .iter()
        .map(|(at, text)| format!("- `{}` {}", time(*at).unwrap_or_default(), inline(text, 300)));
    parts.push(format!(
        "<details><summary>{}</summary>\n\n{}\n\n</details>",
        say(notice!("Timeline", "経過")),
        latest(entries, LIST_CHARS)
    ));
    let UsageRow { calls, input_tokens, output_tokens, micros, .. } = *usage;
    let (id, cost) = (&task.id, if micros > 0 { format!(", {}", Money { micros }) } else { String::new() });
    parts.push(say(notice!(
        "Model calls: {calls}. Tokens: {input_tokens} in, {output_tokens} out{cost}. Task `{id}`.",
        "モデル呼び出し: {calls} 回。トークン: 入力 {input_tokens}、出力 {output_tokens}{cost}。タスク `{id}`。",
    )));
    parts.join("\n\n")
}

/// As many of the last lines as fit.
fn latest(lines: impl DoubleEndedIterator<Item = String>, mut room: usize) -> String {
    let mut kept = Vec::new();
    for line in lines.rev() {
        let Some(left) = room.checked_sub(line.chars().count() + 1) else {
            kept.push("…\n".into());
            break;
        };
        room = left;
        kept.push(line);
    }
    kept.reverse();
    kept.join("\n")
}

impl Phase {
    pub(crate) fn name(&self) -> Notice {
        match self {
            Self::Claim | Self::Open => notice!("opening", "準備"),
            Self::Gather => notice!("gathering", "情報収集"),
            Self::Ask { .. } => notice!("asking", "質問"),
            Self::Plan => notice!("planning", "計画"),
            Self::SetUp | Self::MendSetUp { .. } => notice!("setting up", "環境構築"),
            Self::Execute | Self::Work(Errand::Request) => notice!("executing", "実行"),
            Self::Reflect => notice!("reflecting", "振り返り"),
            Self::Replan { .. } => notice!("replanning", "再計画"),
            Self::Verify => notice!("verifying", "検証"),
            Self::Work(Errand::Comments) => notice!("answering comments", "コメントへの対応"),
            Self::Work(Errand::Checks | Errand::Tidy { .. } | Errand::Ci { .. }) => notice!("fixing", "修正"),
            Self::Commit | Self::Prove => notice!("checking", "チェック"),
            Self::Publish => notice!("pushing", "push"),
            Self::Watch { .. } => notice!("watching CI", "CI の確認"),
            Self::Close(_) => notice!("closing", "終了処理"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_s_words_round_a_report_stay_even_if_they_removed_its_end() {
        let body = with_report("Before", "first") + "\nAfter";
        assert_eq!(with_report(&body, "second"), body.replace("first", "second"));
        let again = with_report(&with_report(&body.replace(&mark("report-end"), ""), "second"), "third");
        assert!(["Before", "After", "third"].iter().all(|text| again.contains(text)) && !again.contains("second"));
    }
}
