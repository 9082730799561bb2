//! karakuri-world: for each of its notices the model picks one of the choices, and says why in character.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use banto_agent::{Agent, AgentConfig, AgentFor, Prompt, Toolbox};
use banto_core::arguments::{Args, spec};
use banto_core::json::items;
use banto_core::text::{clip_middle, closed_off};
use banto_core::{
    Call, Concern, Duty, Effect, Engine, Halt, Host, Input, Notice, Outcome, Redactor, Reply, Run, Secret, Step, Tool,
    ToolOutput, ToolSpec, notice,
};
use banto_net::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::api::{Api, encode, text};
use crate::provider::Trouble;
use crate::{Social, prompts};

const TOOL: &str = "karakuri_world_command";
/// A wrong choice can be put right twice.
const MAX_STEPS: u64 = 3;
/// Notices come all day, and each request carries the history.
const HISTORY_TOKENS: u64 = 16_000;
const NOTICE_TOKENS: u64 = 6_000;
const MESSAGE_TOKENS: u64 = 1_000;

pub(crate) struct World {
    pub social: Arc<Social>,
    pub agent: Arc<dyn AgentFor>,
}

/// The one command that a notice allows.
struct Command {
    api: Api,
    key: Secret,
    redactor: Redactor,
    id: String,
    notification: Value,
    is_used: AtomicBool,
}

/// The tool's result, from which the run's is worked out.
#[derive(Serialize, Deserialize)]
struct Sent {
    status: Status,
    comment: String,
    /// What the server said.
    result: Value,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// The character is doing something else, or a newer notice has come.
    Busy,
    NotLoggedIn,
    Failed,
}

#[async_trait]
impl Engine for World {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        if let Some(outcome) = outcome(run, host).await? {
            return Ok(outcome);
        }
        let command = match self.fetch(&run.input.text).await {
            Ok(command) => Arc::new(command),
            Err(why) => return Ok(skipped(run, &why)),
        };
        let (agent, run) =
            (with_only(self.agent.agent_for(run, host).await?, command.clone()), &briefed(run, &command));
        let mut went = agent.run(run, host).await;
        if went.is_ok() && !command.is_used.load(Ordering::Relaxed) {
            let reminder = Step::Said {
                text: prompts::WORLD_REMINDER.into(),
                images: Vec::new(),
                untrusted: false,
                private: false,
            };
            host.append("reminder", reminder).await?;
            went = agent.run(run, host).await;
        }
        match outcome(run, host).await? {
            Some(outcome) => Ok(outcome),
            None => went
                .and(Err(Halt::Failed(notice!("The model chose no command.", "モデルがコマンドを選びませんでした。")))),
        }
    }
}

impl World {
    /// The error says why there is nothing to choose from.
    async fn fetch(&self, message: &str) -> Result<Command, String> {
        let (base, key) = self.social.config.world.clone().ok_or("karakuri-world is not set up here.")?;
        let id = notification_id(message).ok_or("It has no notification_id, as with a logout.")?;
        let (client, patience) = (self.social.parts.client.clone(), self.social.config.patience);
        let api = Api { title: "karakuri-world", credentials: "KARAKURI_WORLD_API_KEY", base, client, patience };
        let path = format!("/agents/notifications/{}", encode(id));
        let get = || api.send(api.request(Method::GET, &path, &[]).bearer_auth(key.expose()));
        let fetched = match get().await {
            Err(fault) if matches!(fault.trouble, Trouble::Unsure | Trouble::Later(None)) => get().await,
            fetched => fetched,
        };
        let mut fetched = fetched.map_err(|fault| fault.why)?;
        if fetched["stale"] == true {
            return Err("It is stale.".into());
        } else if items(&fetched["notification"]["choices"]).is_empty()
            || fetched["notification"]["kind"] == "agent_logged_out"
        {
            return Err("It offers no choices.".into());
        }
        let (redactor, notification) = (self.social.parts.redactor.clone(), fetched["notification"].take());
        Ok(Command { api, key, redactor, id: id.into(), notification, is_used: false.into() })
    }
}

fn with_only(usual: Agent, command: Arc<Command>) -> Agent {
    let token_budget = usual.config.token_budget.min(HISTORY_TOKENS);
    Agent {
        config: AgentConfig { max_steps: MAX_STEPS, token_budget, ..usual.config },
        prompt: Prompt { extra: vec![prompts::WORLD.into()], personal: None, ..usual.prompt },
        tools: Toolbox { tools: vec![command], shelves: Vec::new() },
        venue: None,
        ..usual
    }
}

fn briefed(run: &Run, command: &Command) -> Run {
    let message = closed_off(&clip_middle(&run.input.text, MESSAGE_TOKENS));
    let notification = clip_middle(&command.notification.to_string(), NOTICE_TOKENS).replace("</", "<\\/");
    let text = format!(
        "<discord-message>\n{message}\n</discord-message>\n<karakuri-world-notification>\n{notification}\n</karakuri-world-notification>"
    );
    let duty =
        Duty { tools: vec![TOOL.into()], note: prompts::WORLD_NOTE.into(), meets_strangers: true, ..Duty::default() };
    Run { input: Input { duty: Some(Box::new(duty)), ..Input::text(text) }, ..run.clone() }
}

/// `None` until a command has been sent. The comment is posted only if the world took it.
async fn outcome(run: &Run, host: &dyn Host) -> Result<Option<Outcome>, Halt> {
    let own =
        Vec::from_iter(host.journal().await?.into_iter().filter(|entry| entry.run == run.id).map(|entry| entry.step));
    let sent = own.iter().find_map(|step| match step {
        Step::ToolResult { result, origin } if origin.is_last => serde_json::from_str::<Sent>(&result.text).ok(),
        _ => None,
    });
    Ok(match sent {
        Some(Sent { status: Status::Ok, comment, .. }) => Some(Outcome::reply(
            &comment,
            "comment",
            Step::Replied(Reply { text: comment.clone(), ..Reply::default() }),
        )),
        Some(Sent { status: Status::Failed, result, .. }) => return Err(Halt::Failed(Notice::plain(text(&result)))),
        Some(Sent { result, .. }) => Some(skipped(run, &text(&result))),
        None if own.iter().any(|step| matches!(step, Step::Started { .. })) => {
            Some(skipped(run, "banto was cut off while it sent the command, which is never sent twice."))
        }
        None => None,
    })
}

fn skipped(run: &Run, why: &str) -> Outcome {
    tracing::warn!(run = %run.id, "a notice from karakuri-world is skipped. {why}");
    Outcome::saying(None)
}

fn notification_id(message: &str) -> Option<&str> {
    const LABEL: &str = "notification_id";
    let after_label = |(at, _): (usize, &str)| {
        let (before, rest) = (message.get(..at)?, message.get(at + LABEL.len()..)?);
        let rest = rest
            .trim_start()
            .strip_prefix(':')
            .filter(|_| !before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_'))?;
        let id = rest.trim_start().trim_start_matches('`').split(|c: char| c.is_whitespace() || c == '`').next()?;
        Some(id.trim_end_matches(['.', ',', ';', '，', '。'])).filter(|id| !id.is_empty())
    };
    message.to_ascii_lowercase().match_indices(LABEL).find_map(after_label)
}

impl Command {
    fn choices(&self) -> &[Value] {
        items(&self.notification["choices"])
    }

    fn names(&self) -> Vec<String> {
        let names = self.choices().iter().map(|choice| text(&choice["command"]));
        names.fold(Vec::new(), |names, name| if names.contains(&name) { names } else { [names, vec![name]].concat() })
    }

    /// The request's body and the comment, if the call is one of the choices.
    fn read(&self, arguments: &Map<String, Value>) -> Result<(Value, String), String> {
        let (name, comment) =
            (Args(arguments).text(&["command"])?, Args(arguments).text(&["comment"])?.trim().to_owned());
        let given = match arguments.get("params") {
            None | Some(Value::Null) => Map::new(),
            Some(Value::Object(params)) => params.clone(),
            Some(other) => serde_json::from_str(&text(other)).map_err(|_| "`params` must be an object.")?,
        };
        let fixed = |choice: &Value| choice["params"].as_object().cloned().unwrap_or_default();
        let is_given = |choice: &Value| fixed(choice).iter().all(|(name, value)| given.get(name) == Some(value));
        let agrees =
            |choice: &Value| fixed(choice).iter().all(|(name, value)| given.get(name).is_none_or(|own| own == value));
        let fitting =
            Vec::from_iter(self.choices().iter().filter(|choice| choice["command"] == name && agrees(choice)));
        let choice = match (fitting.iter().find(|choice| is_given(choice)), &fitting[..]) {
            (Some(choice), _) | (None, [choice]) => choice,
            (None, []) => {
                return Err(format!("Refused: that is not among the choices, which are {}.", json!(self.choices())));
            }
            (None, _) => return Err(format!("Several choices are {name}. Give the `params` of one.")),
        };
        let params = Map::from_iter(fixed(choice).into_iter().chain(given.clone()));
        match items(&choice["required_params"])
            .iter()
            .map(text)
            .find(|name| params.get(name).is_none_or(Value::is_null))
        {
            Some(missing) => Err(format!("`params` needs `{missing}`.")),
            None if comment.is_empty() => Err("`comment` is empty.".into()),
            None => Ok((json!({"notification_id": self.id, "command": name, "params": params}), comment)),
        }
    }
}

#[async_trait]
impl Tool for Command {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "command": {"type": "string", "enum": self.names()},
            "params": {"type": "object", "description": "The choice's params, and those that it requires"},
            "comment": {"type": "string", "description": "Why, in a sentence or two in your own voice"},
        });
        spec(TOOL, "Do one of the things that this notice offers.", &["command", "comment"], properties)
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::SendsOutward, Effect::ReadsUntrusted]
    }

    async fn concerns(&self, arguments: &Map<String, Value>, _: &Call) -> Result<Vec<Concern>, String> {
        match self.is_used.load(Ordering::Relaxed) {
            true => Err("Refused: a notice allows one command, and that has been sent.".into()),
            false => self.read(arguments).map(|_| vec![Concern::SendsOutward]),
        }
    }

    async fn call(&self, arguments: &Map<String, Value>, _: &Call) -> Result<ToolOutput, String> {
        let (mut body, comment) = self.read(arguments)?;
        self.redactor.redact_json(&mut body["params"]);
        self.is_used.store(true, Ordering::Relaxed);
        let request = self.api.request(Method::POST, "/agents/command", &[]).bearer_auth(self.key.expose()).json(&body);
        let (status, result) = match self.api.exchange(request).await {
            Err(fault) => (Status::Failed, fault.why.into()),
            Ok(answer) => match (answer.status, text(&answer.body["error"]).as_str()) {
                (200..300, _) if answer.body["ok"] != false => (Status::Ok, answer.body),
                (409, _) | (_, "notification_stale") => (Status::Busy, self.api.fault(&answer).why.into()),
                (_, "not_logged_in") => (Status::NotLoggedIn, self.api.fault(&answer).why.into()),
                _ => (Status::Failed, self.api.fault(&answer).why.into()),
            },
        };
        Ok(ToolOutput { is_last: true, ..json!(Sent { status, comment, result }).to_string().into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_found_wherever_the_message_has_it() {
        for (message, id) in [
            ("到着しました。\nnotification_id: notif-1。", Some("notif-1")),
            ("`Notification_ID :notif-2`, then more", Some("notif-2")),
            ("latest_notification_id: old notification_id: `new`", Some("new")),
            ("notification_id: ..", None),
            ("ログアウトしました", None),
        ] {
            assert_eq!(notification_id(message), id, "{message}");
        }
    }
}
