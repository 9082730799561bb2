//! Keeps Discord's menu of slash commands in step with banto's.

use banto_core::json::items;
use banto_core::text::preview;
use banto_core::{Lang, Notice, SkillName, lock, notice};
use banto_net::Method;
use banto_runtime::Command;
use serde_json::{Value, json};
use twilight_model::application::command::CommandOptionType;

use super::Discord;
use super::rest::Body;
use crate::controls::menu;
use crate::fault::Fault;
use crate::inbox::Inbox;

const MAX_COMMANDS: usize = 100;
const MAX_DESCRIPTION: usize = 100;

/// Writes only if something differs, since Discord allows few writes.
pub(super) async fn register(discord: &Discord, inbox: &Inbox) {
    let wanted = wanted(&inbox.all_skills(), inbox.chat.lang);
    let configured = discord.config.application.as_ref().map(|id| id.0.clone());
    let Some(application) = configured.or_else(|| lock(&discord.known).application.clone()) else { return };
    let path = format!("applications/{application}/commands");
    let write = async {
        if outline(items(&discord.rest.get(&path).await?)) != outline(&wanted) {
            discord.rest.call(Method::PUT, &path, Body::Json(&json!(wanted))).await?;
        }
        Ok::<_, Fault>(())
    };
    if let Some(Err(fault)) = inbox.closed.run_until_cancelled(write).await {
        tracing::warn!("Discord's menu of commands is not up to date, though typing them still works: {fault}");
    }
}

fn wanted(skills: &[SkillName], lang: Lang) -> Vec<Value> {
    let option = |name: &str, description: &str, is_required: bool| json!({"type": CommandOptionType::String, "name": name, "description": description, "required": is_required});
    let request = option("args", notice!("What to do", "依頼内容").text(lang), false);
    let mut commands = Vec::new();
    for item in menu() {
        let options = match (Command::parse(&format!("/{}", item.name)), item.arguments) {
            (Some((Command::Skill, _)), _) => {
                let mut name = option("name", notice!("Which skill", "スキル名").text(lang), true);
                name["autocomplete"] = true.into();
                vec![name, request.clone()]
            }
            (Some((Command::Skip, _)), Some(hint)) => vec![option("message", hint, true)],
            (Some((Command::Schedule, _)), _) => Vec::from_iter(schedule_verbs().map(|(verb, description, argument)| {
                let options = argument.map(|(name, is_required)| option(name, description.text(lang), is_required));
                json!({"type": CommandOptionType::SubCommand, "name": verb, "description": description.text(lang), "options": options.as_slice()})
            })),
            (_, hint) => Vec::from_iter(hint.map(|hint| option("args", hint, false))),
        };
        commands.push(json!({"name": item.name, "description": item.description.text(lang), "options": options}));
    }
    for skill in skills {
        // Everyone in a server sees the menu. A character can count as two.
        let description = match preview(&skill.description, MAX_DESCRIPTION) {
            _ if !skill.is_shared => notice!("A skill for admins", "管理者用のスキル").text(lang).into(),
            empty if empty.is_empty() => skill.command(),
            long if crate::split::units(&long) > MAX_DESCRIPTION => preview(&long, MAX_DESCRIPTION / 2),
            description => description,
        };
        let name = skill.command();
        let is_taken =
            Command::parse(&format!("/{name}")).is_some() || commands.iter().any(|other| other["name"] == name);
        if !name.is_empty() && !is_taken && commands.len() < MAX_COMMANDS {
            commands.push(json!({"name": name, "description": description, "options": [request]}));
        }
    }
    // Only where the bot itself is, and not wherever someone who has added the app goes.
    commands.iter_mut().for_each(|command| command["integration_types"] = json!([0]));
    commands
}

/// Its name, and whether it is required.
type Argument = (&'static str, bool);

fn schedule_verbs() -> [(&'static str, Notice, Option<Argument>); 7] {
    [
        (
            "add",
            notice!("When and what, such as: tomorrow at 9 call Mum", "日時と本文。例: 明日 9時 電話する"),
            Some(("input", true)),
        ),
        ("list", notice!("List reminders and jobs", "リマインダーとジョブの一覧"), None),
        ("remove", notice!("Remove a job, by name or number", "名前か番号でジョブを削除する"), Some(("id", true))),
        ("toggle", notice!("Turn a job on or off", "ジョブの有効・無効を切り替える"), Some(("id", true))),
        ("run", notice!("Run a job now", "ジョブを今すぐ実行する"), Some(("id", true))),
        ("history", notice!("Show what happened each time", "実行履歴を表示する"), Some(("id", false))),
        ("next", notice!("Show when a schedule would run", "予定の実行日時を確認する"), Some(("input", true))),
    ]
}

/// Discord adds fields of its own, leaves out those that are false or empty, and keeps the commands in no order.
fn outline(commands: &[Value]) -> Vec<String> {
    fn essence(each: &Value) -> Value {
        let options = Value::from_iter(items(&each["options"]).iter().map(essence));
        json!([each["name"], each["description"], each["required"] == true, each["autocomplete"] == true, options])
    }
    let mut outline: Vec<_> = commands.iter().map(|each| essence(each).to_string()).collect();
    outline.sort();
    outline
}
