//! The commands that work on every surface. Each is a run, so it is stored, obeyed once and answered like any message.

use banto_core::text::first_word;
use banto_core::{Lane, NewRun, Notice, Person, RunKind, SkillName, notice};

use crate::Runtime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    New,
    Stop,
    Status,
    Usage,
    Skills,
    Skill,
    Skip,
    Schedule,
    Backend,
    Model,
    Project,
    Diff,
    Settings,
    Restart,
    Help,
}

impl Command {
    pub const ALL: [Self; 15] = [
        Self::New,
        Self::Stop,
        Self::Status,
        Self::Usage,
        Self::Skills,
        Self::Skill,
        Self::Skip,
        Self::Schedule,
        Self::Backend,
        Self::Model,
        Self::Project,
        Self::Diff,
        Self::Settings,
        Self::Restart,
        Self::Help,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Stop => "stop",
            Self::Status => "status",
            Self::Usage => "usage",
            Self::Skills => "skills",
            Self::Skill => "skill",
            Self::Skip => "skip",
            Self::Schedule => "schedule",
            Self::Backend => "backend",
            Self::Model => "model",
            Self::Project => "project",
            Self::Diff => "diff",
            Self::Settings => "settings",
            Self::Restart => "restart",
            Self::Help => "help",
        }
    }

    /// What follows its name, if anything can.
    pub fn arguments(self) -> Option<&'static str> {
        match self {
            Self::Skill => Some("NAME [REQUEST]"),
            Self::Skip => Some("MESSAGE"),
            Self::Schedule => Some("[add WHEN TEXT|list|remove|toggle|run|history|next]"),
            Self::Backend => Some("[NAME [MODEL]|default]"),
            Self::Model => Some("[NAME|default]"),
            Self::Project => Some("[FOLDER|default]"),
            Self::Settings => Some("[autoRestart true|false]"),
            _ => None,
        }
    }

    pub fn description(self) -> Notice {
        match self {
            Self::New => notice!("Start afresh; the history stays stored", "新しい会話を始める（履歴は残ります）"),
            Self::Stop => notice!("Stop what is being worked on", "実行中の処理を止める"),
            Self::Status => notice!("Show what is running and waiting here", "実行中・待機中の処理を表示する"),
            Self::Usage => notice!("Show today's tokens and cost", "本日のトークン数と費用を表示する"),
            Self::Skills => notice!("List the skills", "スキルの一覧を表示する"),
            Self::Skill => notice!("Use a skill", "スキルを使う"),
            Self::Skip => {
                notice!("Send one message that needs no approvals (admins)", "承認なしで 1 回実行する（管理者）")
            }
            Self::Schedule => notice!("Set and manage reminders and jobs", "リマインダーとジョブを設定・管理する"),
            Self::Backend => {
                notice!("Show or switch the engine here (admins)", "この会話のエンジンを表示・変更する（管理者）")
            }
            Self::Model => {
                notice!("Show or switch the model here (admins)", "この会話のモデルを表示・変更する（管理者）")
            }
            Self::Project => {
                notice!("Show or pick the folder to work in (admins)", "作業フォルダーを表示・変更する（管理者）")
            }
            Self::Diff => {
                notice!("Show what has changed in that folder (admins)", "作業フォルダーの変更を表示する（管理者）")
            }
            Self::Settings => notice!("Show or change the settings (admins)", "設定を表示・変更する（管理者）"),
            Self::Restart => notice!("Restart banto (admins)", "banto を再起動する（管理者）"),
            Self::Help => notice!("List the commands", "コマンドの一覧を表示する"),
        }
    }

    /// The command and what follows it. One that takes nothing must be the whole message.
    pub fn parse(text: &str) -> Option<(Self, &str)> {
        let (name, rest) = Self::split(text)?;
        let name = if name.eq_ignore_ascii_case("clear") { "new" } else { name };
        let command = Self::ALL.into_iter().find(|command| command.name().eq_ignore_ascii_case(name))?;
        (rest.is_empty() || command.arguments().is_some()).then_some((command, rest))
    }

    /// The word after a leading `/` or `!`, and the rest.
    pub fn split(text: &str) -> Option<(&str, &str)> {
        text.trim()
            .strip_prefix(['/', '!', '／', '！'])
            .filter(|rest| !rest.starts_with(char::is_whitespace))
            .map(first_word)
    }

    pub(crate) fn kind() -> RunKind {
        RunKind("command".into())
    }
}

impl Runtime {
    pub fn skills(&self, person: &Person) -> Vec<SkillName> {
        self.setup.skills.iter().flat_map(|index| index.visible_to(person)).collect()
    }

    /// Makes a message that is a command into the run that it stands for. False if it is none.
    pub fn route(&self, new: &mut NewRun) -> bool {
        let text = new.input.text.clone();
        let request = match Command::parse(&text) {
            _ if new.kind != RunKind::chat() => return true,
            // It keeps its place, so that the messages before it are answered in the context that they were sent in.
            Some((Command::New, _)) => {
                new.kind = Command::kind();
                return true;
            }
            Some((Command::Schedule, _)) => {
                (new.kind, new.lane) = (RunKind::schedule(), Lane::Control);
                return true;
            }
            // A change keeps its place too.
            Some((Command::Backend | Command::Model | Command::Project | Command::Diff, change))
                if new.person.is_admin() =>
            {
                (new.kind, new.lane) = (RunKind::picks(), if change.is_empty() { Lane::Control } else { new.lane });
                return true;
            }
            Some((Command::Skip, message)) if new.person.is_admin() && !message.is_empty() => {
                new.input.skips_approvals = true;
                Some(message.into())
            }
            Some((Command::Skill, rest)) => self.skill_request(&new.person, rest),
            Some(_) => None,
            None => match text.trim().strip_prefix('/').and_then(|rest| self.skill_request(&new.person, rest)) {
                None => return false,
                request => request,
            },
        };
        match request {
            Some(request) => new.input.text = request,
            None => (new.kind, new.lane) = (Command::kind(), Lane::Control),
        }
        true
    }

    /// `None` unless the text begins with the name of a skill that the person may use.
    fn skill_request(&self, person: &Person, text: &str) -> Option<String> {
        let after = |name: &str| {
            let (start, rest) = text.split_at_checked(name.len())?;
            let is_whole = !name.is_empty() && !rest.starts_with(|c: char| !c.is_whitespace());
            (is_whole && start.eq_ignore_ascii_case(name)).then_some(rest.trim())
        };
        let skills = self.skills(person);
        let named =
            skills.iter().filter_map(|skill| Some((&skill.name, after(&skill.name).or(after(&skill.command()))?)));
        let (name, request) = named.min_by_key(|(_, request)| request.len())?;
        Some(format!("Use the skill \"{name}\": call loadSkill, and follow it.\n\n{request}").trim_end().into())
    }
}
