//! One place on a platform, as the outbox sees it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use banto_core::text::preview;
use banto_core::{Earlier, Part, Piece, PieceKind, Run, RunId, SendError, Status, Surface, notice, now_ms};
use banto_runtime::StoreError;

use crate::brief::ATTACHMENT_TOPIC;
use crate::controls::{answer_buttons, label, stop_button};
use crate::fault::{Fault, FaultKind};
use crate::platform::{Address, Button, Mark, Message, Outgoing};
use crate::reactions::{Reactions, last_mark};
use crate::{Chat, Origin, Station};

/// Kept free for a mention, and for the answer that is later written under a question.
const PING_ROOM: usize = 60;
/// How far the platform's clock may be behind this machine's.
const CLOCK_SLACK_MS: i64 = 5 * 60 * 1000;
const IN_FLIGHT: Duration = Duration::from_secs(3);
const MAX_SEARCHED: usize = 300;

pub(crate) struct ChatSurface {
    pub chat: Arc<Chat>,
    pub station: Arc<Station>,
    pub address: Address,
    pub reactions: Arc<Reactions>,
}

#[async_trait]
impl Surface for ChatSurface {
    fn divide(&self, piece: &Piece) -> Vec<String> {
        match piece.kind {
            PieceKind::Draft | PieceKind::File => vec![piece.text.clone()],
            _ => self.station.split(&self.wording(piece), if self.pings(piece) { PING_ROOM } else { 0 }),
        }
    }

    async fn send(&self, part: &Part<'_>) -> Result<Option<String>, SendError> {
        self.show(part).await.map_err(|fault| match fault.kind {
            FaultKind::Gone | FaultKind::Refused => SendError::Never(fault.why),
            kind => {
                tracing::warn!("a message to {} will be tried again: {fault}", part.piece.place);
                if kind == FaultKind::Unsure { SendError::Unsure } else { SendError::Later(fault.delay()) }
            }
        })
    }

    async fn find_earlier(&self, part: &Part<'_>) -> Earlier {
        let (piece, platform) = (part.piece, &self.station.platform);
        if part.text.is_empty() {
            return Earlier::SafeToSend;
        }
        let mut found = self.look_for(part).await;
        // The request of a process that has just died may still be on its way.
        if matches!(found, Earlier::SafeToSend)
            && platform.limits().drops_repeats_for.is_zero()
            && self.draft_to_edit(part).is_none()
        {
            tokio::time::sleep(IN_FLIGHT).await;
            found = self.look_for(part).await;
        }
        let age = Duration::from_millis((now_ms() - piece.created_at).max(0) as u64);
        let is_harmless = self.draft_to_edit(part).is_some() || age < platform.limits().drops_repeats_for;
        if is_harmless && matches!(found, Earlier::CannotTell) { Earlier::SafeToSend } else { found }
    }

    fn settled(&self, piece: &Piece, has_arrived: bool) {
        let mark = match (piece.kind, piece.run.status) {
            (PieceKind::Question, Status::Running | Status::Waiting) => Mark::Waiting,
            (kind, _) if !kind.is_result() => return,
            _ => last_mark(&piece.run, has_arrived),
        };
        self.reactions.set(&self.station, &piece.run, mark);
    }
}

impl ChatSurface {
    pub fn draft_buttons(&self, run: &RunId) -> Vec<Button> {
        Vec::from_iter((!self.chat.config.is_quiet).then(|| stop_button(run, self.chat.lang)))
    }

    /// Replaces the buttons of the question that a run was waiting on, however it was settled. False if its message is not
    /// known, which after a crash it is only once the outbox has been worked through.
    pub async fn close_question(&self, run: &Run) -> Result<bool, StoreError> {
        let Some(asked) = self.chat.store.closed_question(&run.id).await? else { return Ok(true) };
        let shown = self.chat.store.deliveries(&run.id).await?.into_iter().find(|each| each.piece == asked.piece);
        let Some(id) = shown.and_then(|mut shown| shown.messages.pop()) else { return Ok(false) };
        let question = self.station.split(&literal(&self.chat.redactor.redact(asked.question)), PING_ROOM).pop();
        let outcome = asked.answer.map_or_else(|| notice!("Not answered", "回答なし"), label);
        let chosen = asked.chosen.map(|words| literal(&preview(&words, 40)));
        let outcome = chosen.as_deref().unwrap_or(outcome.text(self.chat.lang));
        let text = format!("{}\n→ **{outcome}**", question.unwrap_or_default());
        // Buttons that stay do no harm: pressing one says that the question is closed.
        let _ = self
            .station
            .platform
            .edit(&self.address, &id, &Outgoing { key: &asked.id, text: &text, ..Outgoing::default() })
            .await;
        Ok(true)
    }

    async fn look_for(&self, part: &Part<'_>) -> Earlier {
        let since = part.piece.created_at - CLOCK_SLACK_MS;
        let messages = match self.station.platform.history(&self.address, since, MAX_SEARCHED).await {
            Ok(messages) => messages,
            Err(fault) if fault.is_final() => return Earlier::CannotTell,
            Err(fault) => return Earlier::AskLater(fault.delay()),
        };
        // An earlier message may well have said the same. Ids are numbers that grow.
        let is_later = |id: &str| part.follows.is_none_or(|follows| (id.len(), id) > (follows.len(), follows));
        match messages.iter().rfind(|message| is_later(&message.id) && is_same(message, part)) {
            Some(found) => Earlier::Found(Some(found.id.clone())),
            None if messages.len() < MAX_SEARCHED => Earlier::SafeToSend,
            None => Earlier::CannotTell,
        }
    }

    /// What the people here are shown of a piece. Details of the set-up are for the operator.
    fn wording(&self, piece: &Piece) -> String {
        let (config, is_admin) = (&self.chat.config, piece.run.person.is_admin());
        let is_for_anyone = piece.id.contains(&format!("/notice/{ATTACHMENT_TOPIC}"));
        match piece.kind {
            PieceKind::Stopped | PieceKind::Failure if let Some(duty) = piece.run.duty() => match piece.run.status {
                Status::Cancelled => String::new(),
                _ => duty.failure().text(self.chat.lang).into(),
            },
            PieceKind::Notice if config.is_quiet || !(is_admin || is_for_anyone) => String::new(),
            PieceKind::Stopped if config.is_quiet && piece.run.status == Status::Cancelled => String::new(),
            PieceKind::Failure if !is_admin || config.report_place().is_some() => {
                let sorry = notice!(
                    "Sorry, something went wrong and I could not answer. Please try again later.",
                    "すみません、エラーが起きて応答できませんでした。しばらくしてからもう一度お試しください。",
                );
                sorry.text(self.chat.lang).into()
            }
            PieceKind::Question => literal(&self.chat.redactor.redact(&piece.text)),
            _ => piece.text.clone(),
        }
    }

    /// An edit notifies nobody, so whatever the asker must not miss comes as a new message that names them.
    fn pings(&self, piece: &Piece) -> bool {
        if let Some(duty) = piece.run.duty() {
            return duty.pings && piece.kind == PieceKind::Reply;
        }
        let (config, took) = (&self.chat.config, piece.created_at - piece.run.created_at);
        let was_long = config.ping_after.is_some_and(|after| took > after.as_millis() as i64);
        piece.kind == PieceKind::Question
            || (piece.kind.is_result() && was_long && !config.is_quiet && piece.run.status != Status::Cancelled)
    }

    fn draft_to_edit<'a>(&self, part: &Part<'a>) -> Option<&'a str> {
        let piece = part.piece;
        let can_be_edit =
            part.index == 0 && !part.text.is_empty() && piece.kind != PieceKind::File && !self.pings(piece);
        piece.draft.as_deref().filter(|_| can_be_edit)
    }

    async fn show(&self, part: &Part<'_>) -> Result<Option<String>, Fault> {
        let (piece, platform, key) = (part.piece, &self.station.platform, part.key());
        let origin = Origin::of(&piece.run).filter(|_| part.index == 0 && piece.kind != PieceKind::Post);
        let outgoing = Outgoing {
            key: &key,
            text: part.text,
            reply_to: origin.as_ref().filter(|origin| !origin.message.is_direct).and_then(Origin::message_id),
            ping: self.station.account(&piece.run.person.id).filter(|_| part.index == 0 && self.pings(piece)),
            buttons: self.buttons(part).await?,
        };
        if let Some(draft) = self.draft_to_edit(part) {
            match platform.edit(&self.address, draft, &outgoing).await {
                Err(fault) if fault.is_final() => {}
                edited => return edited.map(|()| Some(draft.into())),
            }
        }
        if let Some(draft) = piece.draft.as_deref().filter(|_| part.index == 0) {
            match platform.delete(&self.address, draft).await {
                Err(fault) if !fault.is_final() => return Err(Fault::new(FaultKind::Later(fault.delay()), fault.why)),
                _ => {}
            }
        }
        match piece.kind {
            _ if part.text.is_empty() => Ok(None),
            PieceKind::File => {
                let (name, bytes) = self.file(piece).await?;
                platform.upload(&self.address, &key, &name, &bytes).await
            }
            _ => platform.post(&self.address, &outgoing).await.map(Some),
        }
    }

    async fn file(&self, piece: &Piece) -> Result<(String, Vec<u8>), Fault> {
        if let Some(bytes) = self.chat.store.attachment(&piece.id).await.map_err(unstored)? {
            return Ok((piece.text.rsplit('/').next().unwrap_or_default().into(), bytes));
        }
        let loaded = self.chat.attachments.load(piece.run.picks.project.as_deref(), &piece.text).await;
        loaded.map_err(|why| Fault::new(FaultKind::Refused, why))
    }

    async fn buttons(&self, Part { piece, is_last, .. }: &Part<'_>) -> Result<Vec<Button>, Fault> {
        Ok(match piece.kind {
            PieceKind::Draft => self.draft_buttons(&piece.run.id),
            PieceKind::Question if *is_last => {
                let open = self.chat.store.open_questions(Some(&piece.run.conversation)).await.map_err(unstored)?;
                let asked = open.iter().find(|asked| asked.piece == piece.id);
                asked.map(|asked| answer_buttons(asked, self.chat.lang)).unwrap_or_default()
            }
            _ => Vec::new(),
        })
    }
}

fn unstored(error: StoreError) -> Fault {
    Fault::new(FaultKind::Later(None), error.to_string())
}

fn is_same(message: &Message, part: &Part<'_>) -> bool {
    // Platforms tidy blank space and file names, and a mention may stand before the text.
    let letters = |text: &str| text.chars().filter(|c| !c.is_whitespace()).collect::<String>();
    let plain = |name: &str| name.chars().filter(char::is_ascii_alphanumeric).collect::<String>();
    message.author.is_me
        && match &message.key {
            Some(key) => *key == part.key(),
            None if part.piece.kind == PieceKind::File => {
                message.attachments.iter().any(|file| plain(part.text).ends_with(&plain(&file.name)))
            }
            None => letters(&message.text).ends_with(&letters(part.text)),
        }
}

/// Markdown that shows a question exactly, so that nothing in what is to be approved can hide or pass for something else.
fn literal(text: &str) -> String {
    let (mut shown, mut is_quoting) = (Vec::<String>::new(), false);
    for line in text.lines() {
        // A zero-width space keeps backticks from opening or closing a block.
        let line = line.replace("``", "`\u{200b}`\u{200b}");
        let quoted = line.strip_prefix("  | ");
        if std::mem::replace(&mut is_quoting, quoted.is_some()) != quoted.is_some() {
            shown.push("```".into());
        }
        shown.push(match quoted {
            Some(quoted) => quoted.into(),
            None => {
                line.chars().flat_map(|c| "\\*_~|[]<>".contains(c).then_some('\\').into_iter().chain([c])).collect()
            }
        });
    }
    shown.extend(is_quoting.then(|| "```".into()));
    shown.join("\n")
}
