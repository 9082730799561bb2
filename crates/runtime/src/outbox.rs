//! Delivers a place's messages, in order and once.

use std::time::{Duration, SystemTime};

use banto_core::{Earlier, Notice, Part, PieceKind, Place, Run, SendError, Surface, notice};
use banto_net::Backoff;
use banto_store::{Delivered, Delivery, NextPiece, StoreError, Taken};

use crate::Runtime;

const SEND_WAIT: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
/// About a day of trying, after which a message stops holding up its place.
const MAX_ATTEMPTS: u32 = 1_600;
const POLL: Duration = Duration::from_millis(100);

impl Runtime {
    /// Returns when nothing is left for this process to deliver there. Make one call at a time for a place.
    pub async fn deliver(&self, place: &Place, surface: &dyn Surface) -> Result<(), StoreError> {
        loop {
            let asked_at = SystemTime::now();
            match self.store().next_piece(place, &self.id).await? {
                NextPiece::Empty => return Ok(()),
                NextPiece::Wait => tokio::time::sleep(POLL).await,
                NextPiece::Send(taken) => self.deliver_part(&taken, asked_at, surface).await?,
            }
        }
    }

    async fn deliver_part(&self, taken: &Taken, asked_at: SystemTime, surface: &dyn Surface) -> Result<(), StoreError> {
        let (piece, index) = (&taken.piece, taken.parts_done);
        let texts = surface.divide(piece);
        let (text, is_last) = (texts.get(index).map_or("", String::as_str), index + 1 >= texts.len());
        let part = Part { piece, index, is_last, text, follows: taken.follows.as_deref() };
        let delivered = match settle_doubt(surface, &part, taken).await {
            Some(delivered) => delivered,
            None => {
                if self.may_have_lapsed(asked_at) {
                    self.store().renew_piece(piece, &self.id).await?;
                }
                send(surface, &part, taken).await
            }
        };

        let place = &piece.place;
        let trouble = match &delivered {
            Delivered::Unknown => Some(notice!(
                "A message to {place} may not have arrived.",
                "{place} へのメッセージが届いていない可能性があります。"
            )),
            Delivered::Failed(why) => Some(notice!(
                "A message to {place} was not delivered: {why}",
                "{place} にメッセージを届けられませんでした: {why}"
            )),
            _ => None,
        };
        if let Some(trouble) = trouble.filter(|_| piece.kind != PieceKind::Draft) {
            tracing::warn!(run = %piece.run.id, "{}", trouble.english);
            if let Some((to, report)) = self.report(&piece.run, &trouble).filter(|(to, _)| to != place) {
                self.store().post(&piece.run.id, Delivery::UNDELIVERED, &to, PieceKind::Post, &report).await?;
            }
        }
        self.store().record_delivery(piece, &self.id, &delivered, is_last).await?;
        match delivered {
            Delivered::Failed(_) => surface.settled(piece, false),
            Delivered::Yes(_) | Delivered::Unknown if is_last => surface.settled(piece, true),
            _ => {}
        }
        Ok(())
    }

    /// Whether so much time has passed, as when this process was frozen, that what the database said then has to be asked again.
    pub fn may_have_lapsed(&self, asked_at: SystemTime) -> bool {
        asked_at.elapsed().is_ok_and(|time| time > self.store().lease() / 4)
    }

    /// What to tell the operator about a run's trouble, and where. `None` if there is no place for reports.
    pub(crate) fn report(&self, run: &Run, trouble: &Notice) -> Option<(Place, String)> {
        let (id, person, conversation) = (&run.id, &run.person.id, &run.conversation);
        let heading = notice!("Run `{id}`, for {person} in {conversation}:", "run `{id}`（{conversation}、{person}）:");
        Some((self.setup.report_to.clone()?, self.setup.redactor.redact(heading.then(trouble).text(self.lang()))))
    }
}

/// `None` if the message is yet to be sent.
async fn settle_doubt(surface: &dyn Surface, part: &Part<'_>, taken: &Taken) -> Option<Delivered> {
    if !taken.in_doubt {
        return None;
    }
    match surface.find_earlier(part).await {
        Earlier::Found(receipt) => Some(Delivered::Yes(receipt)),
        Earlier::CannotTell => Some(Delivered::Unknown),
        Earlier::AskLater(wait) => Some(not_yet(taken, wait, true)),
        Earlier::SafeToSend => None,
    }
}

async fn send(surface: &dyn Surface, part: &Part<'_>, taken: &Taken) -> Delivered {
    match surface.send(part).await {
        Ok(receipt) => Delivered::Yes(receipt),
        // "Safe" may have rested on a key that the platform forgets, so an old doubt stays.
        Err(SendError::Later(wait)) => not_yet(taken, wait, taken.in_doubt),
        Err(SendError::Unsure) => not_yet(taken, None, true),
        Err(SendError::Never(why)) => Delivered::Failed(why),
    }
}

fn not_yet(taken: &Taken, wait: Option<Duration>, in_doubt: bool) -> Delivered {
    match taken.earlier_attempts {
        MAX_ATTEMPTS.. => Delivered::Failed(format!("it was tried {MAX_ATTEMPTS} times")),
        waits => Delivered::NotYet { wait: wait.unwrap_or_else(|| SEND_WAIT.delay(waits)), in_doubt },
    }
}
