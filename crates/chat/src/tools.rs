//! The tools for chat platforms. Errors are written for the model.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::settings::Value as _;
use banto_core::text::{plain_name, preview};
use banto_core::{Call, Concern, Effect, PieceKind, Place, Run, Tool, ToolOutput, ToolSpec};
use banto_runtime::AUTO_RESTART;
use banto_store::{DeliveryStatus, persist};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::config::ChatId;
use crate::platform::{Address, Message, Outgoing};
use crate::{Chat, Station, delete};

const MAX_POST_CHARS: usize = 20_000;
const MAX_HISTORY: u64 = 100;
const MAX_OFFSET: u64 = 400;
const SEARCHED: usize = 300;
const MAX_FOUND: usize = 10;
const MAX_CHANNELS: usize = 300;
const SHOWN_CHARS: usize = 200;
const DELIVERY_POLL: Duration = Duration::from_millis(50);
const DELIVERY_POLLS: u32 = 160;
const UNSURE: &str = "It may have arrived, and there is no way to tell, so do not send it again.";
const QUEUED: &str = "It has not arrived yet. It is stored, and `banto serve` keeps trying, so do not send it again.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Post,
    SendFile,
    Channels,
    History,
    Search,
    Edit,
    Delete,
    System,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Post => "postMessage",
            Self::SendFile => "sendFile",
            Self::Channels => "listChannels",
            Self::History => "readHistory",
            Self::Search => "searchMessages",
            Self::Edit => "editMessage",
            Self::Delete => "deleteMessage",
            Self::System => "systemCommand",
        }
    }

    /// It is done for the sake of its result.
    pub fn is_a_look(self) -> bool {
        matches!(self, Self::Channels | Self::History | Self::Search)
    }
}

pub(crate) fn all(chat: &Arc<Chat>) -> Vec<Arc<dyn Tool>> {
    use Action::*;
    let tool = |action| Arc::new(ChatTool { chat: chat.clone(), action }) as Arc<dyn Tool>;
    [Post, SendFile, Channels, History, Search, Edit, Delete, System].map(tool).into()
}

struct ChatTool {
    chat: Arc<Chat>,
    action: Action,
}

#[async_trait]
impl Tool for ChatTool {
    fn spec(&self) -> ToolSpec {
        let (name, text) = (self.action.name(), json!({"type": "string"}));
        let channel = json!({"type": "string", "description": "Default: here"});
        let message = json!({"type": "string", "description": "An id, a link, or \"last\""});
        match self.action {
            Action::Post => {
                let listed = Vec::from_iter(self.chat.config.post_channels.iter().map(ChatId::to_string)).join(", ");
                let description = format!("Post to a chat channel. Your answer needs no posting. Allowed: {listed}");
                spec(name, &description, &["channelId", "text"], json!({"channelId": text, "text": text}))
            }
            Action::SendFile => spec(name, "Attach a workspace file to this chat.", &["path"], json!({"path": text})),
            Action::Channels => spec(name, "List the chat channels, with their ids.", &[], json!({})),
            Action::History => {
                let number = json!({"type": "integer"});
                let properties = json!({"channelId": channel, "limit": number, "offset": number});
                spec(name, "Read a channel's latest messages, skipping the `offset` newest.", &[], properties)
            }
            Action::Search => {
                let description = format!("Find text in a channel's last {SEARCHED} messages.");
                spec(name, &description, &["query"], json!({"query": text, "channelId": channel}))
            }
            Action::Edit => {
                let properties = json!({"messageId": message, "text": text, "channelId": channel});
                spec(name, "Replace the text of one of your own messages.", &["messageId", "text"], properties)
            }
            Action::Delete => {
                let properties = json!({"messageId": message, "channelId": channel});
                spec(name, "Delete one of your own messages.", &["messageId"], properties)
            }
            Action::System => {
                let description = format!("Control banto: \"restart\", or \"set {AUTO_RESTART}=true\" or false.");
                spec(name, &description, &["command"], json!({"command": text}))
            }
        }
    }

    fn suits(&self, run: &Run) -> bool {
        match self.action {
            Action::Post => self.chat.config.lets_post(None),
            _ => run.place.as_ref().is_some_and(|place| self.chat.locate(place).is_some()),
        }
    }

    fn effects(&self) -> &'static [Effect] {
        match self.action {
            Action::Post => &[Effect::Posts],
            Action::SendFile => &[Effect::ReadsPrivate, Effect::Posts],
            Action::Channels => &[Effect::ReadsPrivate],
            Action::History | Action::Search => &[Effect::ReadsPrivate, Effect::ReadsUntrusted],
            Action::Edit | Action::Delete | Action::System => &[Effect::Writes],
        }
    }

    fn is_idempotent(&self) -> bool {
        // The outbox knows a post by its call's key.
        self.action.is_a_look() || matches!(self.action, Action::Post | Action::SendFile)
    }

    async fn concerns(&self, arguments: &Map<String, Value>, call: &Call) -> Result<Vec<Concern>, String> {
        let args = Args(arguments);
        let (station, to) = match self.action {
            Action::Post | Action::Edit | Action::Delete => self.target(&args, call)?,
            Action::System => {
                return Ok(match SystemCommand::read(&args)? {
                    SystemCommand::Restart => vec![Concern::Restarts],
                    SystemCommand::AutoRestart(true) if !self.chat.controls.auto_restart().await.unwrap_or(false) => {
                        vec![Concern::LoosensSetting { name: AUTO_RESTART.into() }]
                    }
                    SystemCommand::AutoRestart(_) => Vec::new(),
                });
            }
            _ => return Ok(Vec::new()),
        };
        let here = call.place.as_ref().and_then(|place| self.chat.locate(place));
        if here.is_some_and(|(_, here)| here.channel == to.channel) {
            Ok(Vec::new())
        } else if self.chat.config.lets_post(Some(&station.place(&to))) {
            Ok(vec![Concern::SendsElsewhere { place: station.place(&Address::channel(to.channel)) }])
        } else {
            Err(format!(
                "Refused: channel {} is not in ALLOWED_CHANNEL_IDS. The operator can add it there.",
                to.channel
            ))
        }
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        let args = Args(arguments);
        let result = match self.action {
            Action::System => self.control(SystemCommand::read(&args)?).await,
            Action::Post => self.post(&args, call).await,
            Action::SendFile => self.send_file(&args, call).await,
            Action::Channels => self.list_channels(&args, call).await,
            Action::History | Action::Search => self.read_messages(&args, call).await,
            Action::Edit | Action::Delete => self.change(&args, call).await,
        };
        result.map(ToolOutput::from)
    }
}

impl ChatTool {
    /// The channel that the call is about: that of the message it links to, the one it names, or the run's own.
    fn target(&self, args: &Args, call: &Call) -> Result<(&Arc<Station>, Address), String> {
        let named =
            args.optional::<String>(&["channelId", "channel_id", "channel"])?.filter(|id| !id.trim().is_empty());
        let place = match named {
            Some(id) => ChatId::parse(&id).ok().and_then(|id| id.place()).ok_or_else(|| {
                format!("`channelId`: {id} is not a channel's id. {} gives them.", Action::Channels.name())
            })?,
            None => call.place.clone().ok_or("`channelId` is missing. Give it, and call again.")?,
        };
        let (station, address) =
            self.chat.locate(&place).ok_or_else(|| format!("{place} is not on a connected chat platform."))?;
        let linked = which(args).ok().and_then(|which| delete::named(station, &address, &which));
        let is_about_message = matches!(self.action, Action::Edit | Action::Delete);
        Ok((station, linked.filter(|_| is_about_message).map_or(address, |(at, _)| at)))
    }

    fn text(&self, args: &Args) -> Result<String, String> {
        let text = self.chat.redactor.redact(args.text(&["text", "content", "message"])?.trim());
        match text.chars().count() {
            1..=MAX_POST_CHARS => Ok(text),
            _ => Err(format!("`text` must have 1 to {MAX_POST_CHARS} characters.")),
        }
    }

    async fn post(&self, args: &Args<'_>, call: &Call) -> Result<String, String> {
        let (station, to) = self.target(args, call)?;
        let doubt = self.deliver(call, &station.place(&to), PieceKind::Post, &self.text(args)?).await?;
        let result = json!({"posted": doubt.is_none(), "channelId": to.channel}).to_string();
        Ok(doubt.into_iter().fold(result, |result, doubt| format!("{result}\n{doubt}")))
    }

    async fn send_file(&self, args: &Args<'_>, call: &Call) -> Result<String, String> {
        let here = call.place.as_ref().and_then(|place| self.chat.locate(place));
        let ((station, here), path) = (here.ok_or("Files can be sent only in a chat.")?, args.path()?);
        let ((name, bytes), most) =
            (self.chat.attachments.load(call.project.as_deref(), &path).await?, station.platform.limits().file_bytes);
        if !(1..=most).contains(&bytes.len()) {
            return Err(format!("{path} has {} bytes, and a file here must have 1 to {most}.", bytes.len()));
        }
        // The process that holds the connection may have another workspace.
        let kept = persist(|| self.chat.store.keep_attachment(&call.key, None, &call.person.id, &bytes)).await;
        kept.map_err(|error| format!("It cannot be stored: {error}."))?;
        let doubt = self.deliver(call, &station.place(&here), PieceKind::File, &path).await?;
        Ok(doubt.map_or_else(|| format!("Sent {name}."), String::from))
    }

    /// Sends through the outbox, and waits a little to see it arrive. If it is not seen to, returns what to tell the model.
    async fn deliver(
        &self,
        call: &Call,
        to: &Place,
        kind: PieceKind,
        text: &str,
    ) -> Result<Option<&'static str>, String> {
        let (store, key) = (&self.chat.store, call.key.split_once('/').unwrap_or_default().1);
        // Told of a failure, the model would send again what may have been stored.
        persist(|| store.post(&call.run, key, to, kind, text))
            .await
            .map_err(|error| format!("It cannot be stored: {error}."))?;
        self.chat.posted.notify_one();
        for _ in 0..DELIVERY_POLLS {
            tokio::time::sleep(DELIVERY_POLL).await;
            let deliveries = store.deliveries(&call.run).await.unwrap_or_default();
            match deliveries.into_iter().find(|each| each.piece == call.key).map(|own| (own.status, own.detail)) {
                Some((DeliveryStatus::Failed, why)) => {
                    return Err(format!("Sending failed: {}", why.unwrap_or_default()));
                }
                Some((DeliveryStatus::Delivered, None)) => return Ok(None),
                Some((DeliveryStatus::Delivered | DeliveryStatus::Unknown, _)) => return Ok(Some(UNSURE)),
                Some((DeliveryStatus::Pending | DeliveryStatus::Sending, _)) | None => {}
            }
        }
        Ok(Some(QUEUED))
    }

    async fn list_channels(&self, args: &Args<'_>, call: &Call) -> Result<String, String> {
        let (station, here) = self.target(args, call)?;
        let channels = station.platform.channels(&here).await.map_err(|fault| fault.why)?;
        let lines = channels
            .iter()
            .take(MAX_CHANNELS)
            .map(|channel| format!("#{} (id {})", plain_name(&channel.name), channel.id));
        let more = (channels.len() > MAX_CHANNELS).then(|| format!("[And {} more.]", channels.len() - MAX_CHANNELS));
        Ok(lines.chain(more).reduce(|all, line| all + "\n" + &line).unwrap_or_else(|| "There are no channels.".into()))
    }

    async fn read_messages(&self, args: &Args<'_>, call: &Call) -> Result<String, String> {
        let (station, at) = self.target(args, call)?;
        let latest = async |count| station.platform.history(&at, 0, count).await.map_err(|fault| fault.why);
        let messages = if self.action == Action::Search {
            let (query, mut found) = (args.text(&["query", "text"])?.trim().to_lowercase(), latest(SEARCHED).await?);
            found.retain(|message| message.text.to_lowercase().contains(&query));
            found.split_off(found.len().saturating_sub(MAX_FOUND))
        } else {
            let limit = args.optional::<u64>(&["limit", "count"])?.unwrap_or(10).clamp(1, MAX_HISTORY);
            let offset = args.optional::<u64>(&["offset"])?.unwrap_or(0);
            if offset > MAX_OFFSET {
                return Err(format!("`offset` can be {MAX_OFFSET} at most."));
            }
            let mut messages = latest((limit + offset) as usize).await?;
            messages.truncate(messages.len().saturating_sub(offset as usize));
            messages
        };
        // Fewer messages can each be shown at more length.
        let (mut lines, room) = (Vec::new(), SHOWN_CHARS * (MAX_HISTORY as usize / messages.len().max(10)));
        for message in &messages {
            lines.push(self.describe(station, message, room).await);
        }
        Ok(if lines.is_empty() { "There are no such messages.".into() } else { lines.join("\n") })
    }

    async fn describe(&self, station: &Station, message: &Message, room: usize) -> String {
        let time = Timestamp::from_millisecond(message.sent_at).unwrap_or_default();
        let time = self.chat.zone.to_datetime(time).strftime("%F %H:%M").to_string();
        let name = plain_name(&station.platform.name_of(&message.author).await);
        let files: String = message.attachments.iter().map(|file| format!(" [{}]", file.url)).collect();
        format!(
            "[{time}] (id {}, {}:{}) {name}: {}{files}",
            message.id,
            station.name,
            message.author.id,
            preview(&message.text, room)
        )
    }

    async fn change(&self, args: &Args<'_>, call: &Call) -> Result<String, String> {
        let (station, here) = self.target(args, call)?;
        let (at, id) = self.chat.own_message(station, &here, &which(args)?).await.map_err(|why| why.english)?;
        let (platform, most) = (&station.platform, station.platform.limits().message);
        if self.action == Action::Delete {
            return platform.delete(&at, &id).await.map(|()| format!("Deleted {id}.")).map_err(|fault| fault.why);
        }
        let text = self.text(args)?;
        if platform.length(&text) > most {
            return Err(format!("One message holds about {most} characters. Shorten `text`."));
        }
        let edit = Outgoing { key: &call.key, text: &text, ..Outgoing::default() };
        platform.edit(&at, &id, &edit).await.map(|()| format!("Edited {id}.")).map_err(|fault| fault.why)
    }

    async fn control(&self, command: SystemCommand) -> Result<String, String> {
        let controls = &self.chat.controls;
        match command {
            SystemCommand::Restart => {
                controls.restart().await.map(|()| "Restarting.".into()).map_err(|why| why.english)
            }
            SystemCommand::AutoRestart(is_on) => match controls.set_auto_restart(is_on).await {
                Ok(()) => Ok(format!("{AUTO_RESTART} is {is_on}.")),
                Err(error) => Err(format!("It cannot be stored: {error}.")),
            },
        }
    }
}

fn which(args: &Args) -> Result<String, String> {
    args.text(&["messageId", "message_id", "id"]).map(|which| which.trim().into())
}

enum SystemCommand {
    Restart,
    AutoRestart(bool),
}

impl SystemCommand {
    fn read(args: &Args) -> Result<Self, String> {
        let command = args.text(&["command"])?;
        match Vec::from_iter(command.split([' ', '=']).filter(|word| !word.is_empty()))[..] {
            ["restart"] => Ok(Self::Restart),
            ["set", AUTO_RESTART, value] => bool::parse(value).map(Self::AutoRestart),
            _ => Err(format!("The commands are `restart` and `set {AUTO_RESTART}=true` or false.")),
        }
    }
}
