//! Tells an engine where a message was sent, by whom, and what it refers to.

use async_trait::async_trait;
use banto_core::text::{clip_middle, closed_off, plain_name};
use banto_core::{Audience, Briefing, Halt, Host, Notice, Run, Shorthand, ToolCall, Venue, notice};
use banto_tools::Intake;

use crate::platform::{Attachment, Channel, Message};
use crate::shorthand::{self, Line};
use crate::{Chat, Origin, Station};

pub(crate) const ATTACHMENT_TOPIC: &str = "attachments";
const MAX_LINKS: usize = 3;
const THREAD_MESSAGES: usize = 20;
const SCHEDULED_POSTS: u32 = 3;
const QUOTE_TOKENS: u64 = 1_000;

#[async_trait]
impl Venue for Chat {
    async fn brief(&self, run: &Run, host: &dyn Host) -> Result<Briefing, Halt> {
        let Some((station, address)) = run.place.as_ref().and_then(|place| self.locate(place)) else {
            return Ok(Briefing::default());
        };
        let mut writer = Writer { chat: self, station, run, briefing: Briefing::default() };
        let Some(origin) = Origin::of(run) else {
            if matches!(run.audience, Audience::Channel { .. } | Audience::Group(_)) {
                writer.note_audience(&station.platform.channel(&address.channel).await.unwrap_or_default()).await;
            }
            return Ok(writer.briefing);
        };
        let message = &origin.message;
        // Where others read too, an admin may be the next to speak.
        writer.briefing.untrusted = !message.is_direct && !run.person.is_admin();
        writer.heading(message).await;
        writer.scheduled_posts().await;
        // A link in a typed command only names a message.
        if !shorthand::is_typed(&run.input.text) {
            writer.quotes(&origin).await;
        }
        if let Some(trouble) = writer.files(message).await {
            host.notify(ATTACHMENT_TOPIC, trouble).await?;
        }
        writer.line("");
        Ok(writer.briefing)
    }

    fn typed_calls(&self, run: &Run) -> Vec<ToolCall> {
        let is_typed = run.input.origin.is_some() && shorthand::is_typed(&run.input.text);
        if is_typed { shorthand::read(&run.input.text).1.into_iter().map(Line::call).collect() } else { Vec::new() }
    }

    fn shorthand(&self, run: &Run, answer: &str) -> Option<Shorthand> {
        self.locate(run.place.as_ref()?)?;
        let (rest, lines) = shorthand::read(answer);
        let feeds_back = lines.iter().any(|line| line.feeds_back);
        (!lines.is_empty()).then(|| Shorthand { rest, calls: lines.into_iter().map(Line::call).collect(), feeds_back })
    }
}

struct Writer<'a> {
    chat: &'a Chat,
    station: &'a Station,
    run: &'a Run,
    briefing: Briefing,
}

impl Writer<'_> {
    fn line(&mut self, text: &str) {
        self.briefing.text.extend([text, "\n"]);
    }

    /// Text from someone other than the asker.
    fn tagged(&mut self, tag: &str, attributes: &str, text: &str, by: &str) {
        self.briefing.untrusted |= !self.chat.config.is_admin(self.station, by);
        self.enclose(tag, attributes, text);
    }

    /// The text cannot close its own tag.
    fn enclose(&mut self, tag: &str, attributes: &str, text: &str) {
        let text = closed_off(&clip_middle(text, QUOTE_TOKENS));
        self.line(&format!("<{tag}{attributes}>\n{text}\n</{tag}>"));
    }

    async fn heading(&mut self, message: &Message) {
        let (platform, id) = (&self.station.platform, &message.address.channel);
        // The answer matters more than the channel's name.
        let channel = if message.is_direct { None } else { Some(platform.channel(id).await.unwrap_or_default()) };
        let place = match &channel {
            None => "direct message".into(),
            Some(channel) if message.is_in_thread => format!("a thread in #{} (id {id})", plain_name(&channel.name)),
            Some(channel) => format!("#{} (id {id})", plain_name(&channel.name)),
        };
        let (title, name) = (platform.limits().title, plain_name(&platform.name_of(&message.author).await));
        let _ = self.chat.store.introduce(&self.run.person.id, &name).await;
        if let Some(channel) = &channel {
            self.note_audience(channel).await;
        }
        self.line(&format!("[{title}, {place}. From {name} (id {})]", message.author.id));
        if let Some(channel) = channel.filter(|channel| self.chat.config.inject_topic && !channel.topic.is_empty()) {
            self.tagged("channel-topic", " note=\"keep to it here\"", &channel.topic, &channel.topic_by);
        }
    }

    /// If this is not stored, the run keeps its narrower audience.
    async fn note_audience(&mut self, channel: &Channel) {
        let (store, platform) = (&self.chat.store, self.station.name);
        let Channel { id, group: Some(group), is_open, .. } = channel else { return };
        let (id, group) = (format!("{platform}:{id}"), format!("{platform}:{group}"));
        let audience = if *is_open { Audience::Group(group) } else { Audience::Channel { id, group: Some(group) } };
        self.briefing.audience = store.set_audience(&self.run.id, &audience).await.ok().map(|()| audience);
    }

    /// Jobs run in conversations of their own, yet the next message here is often about what one has just said.
    async fn scheduled_posts(&mut self) {
        for told in self.chat.store.told_before(self.run, SCHEDULED_POSTS).await.unwrap_or_default() {
            let (Some(duty), Some(text)) = (told.duty(), &told.result) else { continue };
            let (job, is_untrusted) = (&duty.job, told.untrusted || !told.person.is_trusted());
            // The mark costs an admin approvals, so a job alone does not bring it on them.
            if is_untrusted && self.run.person.is_admin() && !self.run.untrusted {
                self.line(&format!("[Your scheduled job \"{job}\" has posted here. readHistory shows what.]"));
            } else {
                self.briefing.untrusted |= is_untrusted;
                self.enclose("you-posted", &format!(" job=\"{job}\""), text);
            }
        }
    }

    async fn quotes(&mut self, Origin { message, joins_thread, .. }: &Origin) {
        let platform = &self.station.platform;
        if *joins_thread {
            let thread = platform.history(&message.address, 0, THREAD_MESSAGES).await.unwrap_or_default();
            for earlier in thread.iter().take_while(|earlier| earlier.id != message.id) {
                self.quote("earlier-in-thread", earlier).await;
            }
        }
        if let Some(quoted) = &message.quoted {
            self.quote(if message.is_forward { "forwarded" } else { "replied-to" }, quoted).await;
        }
        for (at, id) in platform.links(&self.run.input.text).into_iter().take(MAX_LINKS) {
            // banto can read channels that the asker cannot.
            if !self.run.person.is_admin() && at.channel != message.address.channel {
                self.line("[A link to another channel was not followed: only admins may have that.]");
                continue;
            }
            match platform.message(&at, &id).await {
                Ok(linked) => {
                    self.briefing.private |= at.channel != message.address.channel;
                    self.quote("linked-message", &linked).await;
                }
                Err(fault) => self.line(&format!("[The linked message {id} cannot be read. {fault}]")),
            }
        }
    }

    async fn quote(&mut self, tag: &str, quoted: &Message) {
        let (author, was_untrusted) = (&quoted.author, self.briefing.untrusted);
        let name = if author.is_me { "you".into() } else { plain_name(&self.station.platform.name_of(author).await) };
        let files: String =
            quoted.attachments.iter().map(|file| format!("\n[File: {}]", plain_name(&file.name))).collect();
        self.tagged(
            tag,
            &format!(" from=\"{name}\" account=\"{}:{}\" id=\"{}\"", self.station.name, author.id, quoted.id),
            &format!("{}{files}", quoted.text),
            &author.id,
        );
        // banto's own words are as good as the run that wrote them, since others can make it say anything.
        if let Some(place) = self.run.place.as_ref().filter(|_| author.is_me) {
            let writer = self.chat.store.sender_of(place, &quoted.id).await.ok().flatten();
            self.briefing.untrusted =
                was_untrusted || !writer.is_some_and(|run| run.person.is_trusted() && !run.untrusted);
        }
    }

    /// Returns what to tell the asker about those that were left out.
    async fn files(&mut self, message: &Message) -> Option<Notice> {
        let quoted = message.quoted.iter().filter(|quoted| !quoted.author.is_me).flat_map(|quoted| &quoted.attachments);
        let (sender, project) = (&self.run.person, self.run.picks.project.as_deref());
        let mut intake = Intake {
            attachments: &self.chat.attachments,
            sender,
            conversation: &self.run.conversation,
            project,
            images: Vec::new(),
        };
        let mut trouble = Vec::new();
        for (index, file) in message.attachments.iter().chain(quoted).enumerate() {
            self.briefing.untrusted = true;
            let take = async {
                intake.check(index, file.bytes)?;
                intake.take(&format!("{}-{index}", message.id), &file.name, self.download(file).await?).await
            };
            match take.await {
                Ok(line) => self.line(&line),
                Err(Notice { english, japanese }) => {
                    let name = plain_name(&file.name);
                    self.line(&format!("[Attached: {name}, which was left out. {english}]"));
                    trouble.push(notice!(
                        "`{name}` was left out. {english}",
                        "`{name}` は受け取れませんでした。{japanese}"
                    ));
                }
            }
        }
        self.briefing.images = intake.images;
        Notice::joined(trouble)
    }

    async fn download(&self, file: &Attachment) -> Result<Vec<u8>, Notice> {
        match self.station.platform.download(file).await {
            Err(fault) if !fault.is_final() => self.station.platform.download(file).await,
            first => first,
        }
        .map_err(Notice::plain)
    }
}
