//! What each command does and says.

use banto_core::settings::{Money, Value};
use banto_core::text::preview;
use banto_core::{Notice, Outcome, Run, Status, Step, lock, notice, now_ms};
use banto_store::{Grouping, StoreError, day_account};

use crate::{AUTO_RESTART, Budget, Command, Link, Runtime};

impl Runtime {
    pub(crate) async fn obey(&self, run: &Run, is_resumed: bool) -> Result<Outcome, StoreError> {
        let (command, arguments) = Command::parse(&run.input.text).unwrap_or((Command::Help, ""));
        let name = command.name();
        let for_admins = notice!("Only an admin can use /{name}.", "/{name} を使えるのは管理者だけです。");
        let reply = match command {
            Command::Skip | Command::Settings | Command::Restart if !run.person.is_admin() => Some(for_admins),
            // An admin's go to an engine of their own.
            Command::Backend | Command::Model | Command::Project | Command::Diff => Some(for_admins),
            Command::New => Some(notice!("Started a new conversation.", "新しい会話を始めました。")),
            // It may have been obeyed already, and would now stop the next run.
            Command::Stop if is_resumed => Some(notice!(
                "/stop was interrupted. Send it again if something is still running.",
                "/stop が中断されました。まだ実行中であれば、もう一度送ってください。"
            )),
            Command::Stop => self.stop(run).await?,
            Command::Status => Some(self.status(run).await?),
            Command::Usage => Some(self.usage(run).await?),
            Command::Skills => Some(self.list_skills(run)),
            // With a message or a known skill, these two were made into a message when they were accepted.
            Command::Skip => {
                Some(notice!("Write the message after /skip.", "/skip の後にメッセージを書いてください。"))
            }
            Command::Skill => {
                Some(notice!("There is no such skill.", "そのスキルはありません。").then(&self.list_skills(run)))
            }
            Command::Settings => Some(self.settings(arguments).await?),
            Command::Restart => {
                Some(self.setup.controls.restart().await.err().unwrap_or(notice!("Restarting.", "再起動します。")))
            }
            Command::Help if run.input.origin.is_some() => Some(help().then(&notice!(
                "`/delete [ID or LINK]`  Delete one of my messages (admins)",
                "`/delete [ID or LINK]`  ボットのメッセージを削除する（管理者）"
            ))),
            // `/schedule` has an engine of its own.
            Command::Help | Command::Schedule => Some(help()),
        };
        Ok(Outcome::Done {
            reply: reply.map(|reply| reply.text(self.lang()).into()),
            last_step: (command == Command::New).then(|| ("reset".into(), Step::Reset)),
            follow_ups: Vec::new(),
        })
    }

    /// Stops the first run that the person may. Those queued behind it go on.
    async fn stop(&self, command: &Run) -> Result<Option<Notice>, StoreError> {
        let mut open = self.store().open_runs(&command.conversation, false).await?;
        open.retain(|run| (run.created_at, run.id.as_str()) < (command.created_at, command.id.as_str()));
        Ok(match open.iter().find(|run| command.person.may_stop(run)) {
            // The run says so itself, and once is enough.
            Some(run) if self.cancel(&run.id).await? && run.place.is_some() && run.place == command.place => None,
            Some(_) => Some(notice!("Stopped.", "停止しました。")),
            None if open.is_empty() => Some(notice!("Nothing is running here.", "ここで実行中の処理はありません。")),
            None => Some(not_theirs_to_stop()),
        })
    }

    async fn status(&self, command: &Run) -> Result<Notice, StoreError> {
        let open = self.store().open_runs(&command.conversation, false).await?;
        let seconds = open.first().map_or(0, |run| (now_ms() - run.created_at) / 1000);
        let behind = open.len().saturating_sub(1);
        let mut status = match open.first().map(|run| run.status) {
            None => notice!("Idle.", "待機中です。"),
            Some(Status::Waiting) => notice!(
                "Waiting for an answer, with {behind} more in the queue.",
                "回答を待っています（後続 {behind} 件）。"
            ),
            Some(Status::Queued) => notice!(
                "Queued for {seconds} s, with {behind} more in the queue.",
                "{seconds} 秒前から順番待ちです（後続 {behind} 件）。"
            ),
            Some(_) => notice!(
                "Working for {seconds} s, with {behind} more in the queue.",
                "{seconds} 秒前から処理中です（後続 {behind} 件）。"
            ),
        };
        if !command.person.is_admin() {
            return Ok(status);
        }
        let picked = Vec::from_iter([&command.picks.backend, &command.picks.model].into_iter().flatten().cloned());
        let model = if picked.is_empty() { self.setup.model.clone() } else { picked.join(" ") };
        let version = env!("CARGO_PKG_VERSION");
        status = status.then(&notice!("banto {version}, on {model}.", "banto {version}、モデルは {model} です。"));
        if command.untrusted {
            status = status.then(&notice!(
                "This conversation holds outside text, so more calls need approval until /new.",
                "この会話には外部の文章が含まれるため、/new までは承認の必要な操作が増えます。",
            ));
        }
        Ok(lock(&self.links).iter().fold(status, |status, (surface, link)| {
            status.then(&match link {
                Link::Up => notice!("{surface}: connected", "{surface}: 接続済み"),
                Link::Standby => notice!("{surface}: held by another process", "{surface}: 別のプロセスが担当"),
                Link::Down => notice!("{surface}: connecting", "{surface}: 接続中"),
                Link::Stopped(why) => notice!("{surface}: stopped. {why}", "{surface}: 停止。{why}"),
            })
        }))
    }

    async fn usage(&self, command: &Run) -> Result<Notice, StoreError> {
        let today = self.today().to_string();
        let people = self.store().usage(Grouping::Person, &today, None).await?;
        let own = people.iter().find(|row| row.name == command.person.id.as_str());
        let (tokens, calls) = own.map_or((0, 0), |row| (row.tokens(), row.calls));
        let own = notice!(
            "You today: {tokens} tokens, in {calls} model calls.",
            "あなたの本日の使用量: {tokens} トークン（モデル呼び出し {calls} 回）"
        );
        if !command.person.is_admin() {
            return Ok(own);
        }
        let spent = self.store().spent(&day_account(&today)).await?;
        let (used, paid) = (spent.tokens, Money { micros: spent.micros });
        let Budget { tokens, cost } = self.setup.config.budgets.day;
        Ok(own.then(&notice!(
            "Everyone: {used} tokens (budget {tokens}), {paid} (budget {cost}).",
            "全体: {used} トークン（予算 {tokens}）、{paid}（予算 {cost}）",
        )))
    }

    fn list_skills(&self, command: &Run) -> Notice {
        let skills = self.skills(&command.person);
        let list: String =
            skills.iter().map(|skill| format!("\n- {}: {}", skill.name, preview(&skill.description, 80))).collect();
        match skills.is_empty() {
            true => notice!("There are no skills.", "スキルはありません。"),
            false => notice!("Skills, for /skill NAME:{list}", "スキル（/skill 名前 で使えます）:{list}"),
        }
    }

    async fn settings(&self, arguments: &str) -> Result<Notice, StoreError> {
        let words: Vec<_> =
            arguments.split(|c: char| c == '=' || c.is_whitespace()).filter(|word| !word.is_empty()).collect();
        let change = match words[..] {
            [name, value] if name.eq_ignore_ascii_case(AUTO_RESTART) => bool::parse(value).ok(),
            _ => None,
        };
        match change {
            Some(is_on) => self.setup.controls.set_auto_restart(is_on).await?,
            None if words.is_empty() => {}
            None => {
                return Ok(notice!(
                    "Nothing was changed. Write `/settings {AUTO_RESTART} true` or `false`.",
                    "変更していません。`/settings {AUTO_RESTART} true` または `false` と書いてください。",
                ));
            }
        }
        let is_on = self.setup.controls.auto_restart().await?;
        Ok(notice!(
            "{AUTO_RESTART}: {is_on} (whether banto may be restarted from a chat)",
            "{AUTO_RESTART}: {is_on}（チャットから再起動できるかどうか）",
        ))
    }
}

pub fn not_theirs_to_stop() -> Notice {
    notice!("Only the person who asked, or an admin, can stop this.", "停止できるのは、依頼した本人か管理者だけです。")
}

fn help() -> Notice {
    let line = |command: Command| {
        let usage = format!("/{} {}", command.name(), command.arguments().unwrap_or_default());
        let Notice { english, japanese } = command.description();
        let usage = usage.trim_end();
        notice!("`{usage}`  {english}", "`{usage}`  {japanese}")
    };
    Command::ALL.into_iter().fold(notice!("Commands:", "コマンド:"), |help, command| help.then(&line(command)))
}
