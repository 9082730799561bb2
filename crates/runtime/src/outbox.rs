//! Delivers a place's messages, in order and once.

use std::time::Duration;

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
            match self.store().next_piece(place, &self.id).await? {
                NextPiece::Empty => return Ok(()),
                NextPiece::Wait => tokio::time::sleep(POLL).await,
                NextPiece::Send(taken) => self.deliver_part(&taken, surface).await?,
            }
        }
    }

    async fn deliver_part(&self, taken: &Taken, surface: &dyn Surface) -> Result<(), StoreError> {
        let (piece, index) = (&taken.piece, taken.parts_done);
        let texts = surface.divide(piece);
        let (text, is_last) = (texts.get(index).map_or("", String::as_str), index + 1 >= texts.len());
        let part = Part { piece, index, is_last, text, follows: taken.follows.as_deref() };
        let delivered = attempt(surface, &part, taken).await;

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

    /// What to tell the operator about a run's trouble, and where. `None` if there is no place for reports.
    pub(crate) fn report(&self, run: &Run, trouble: &Notice) -> Option<(Place, String)> {
        let (id, person, conversation) = (&run.id, &run.person.id, &run.conversation);
        let heading = notice!("Run `{id}`, for {person} in {conversation}:", "run `{id}`（{conversation}、{person}）:");
        Some((self.setup.report_to.clone()?, self.setup.redactor.redact(heading.then(trouble).text(self.lang()))))
    }
}

async fn attempt(surface: &dyn Surface, part: &Part<'_>, taken: &Taken) -> Delivered {
    let not_yet = |wait: Option<Duration>, in_doubt| match taken.earlier_attempts {
        MAX_ATTEMPTS.. => Delivered::Failed(format!("it was tried {MAX_ATTEMPTS} times")),
        waits => Delivered::NotYet { wait: wait.unwrap_or_else(|| SEND_WAIT.delay(waits)), in_doubt },
    };
    if taken.in_doubt {
        match surface.find_earlier(part).await {
            Earlier::Found(receipt) => return Delivered::Yes(receipt),
            Earlier::CannotTell => return Delivered::Unknown,
            Earlier::AskLater(wait) => return not_yet(wait, true),
            Earlier::SafeToSend => {}
        }
    }
    match surface.send(part).await {
        Ok(receipt) => Delivered::Yes(receipt),
        // "Safe" may have rested on a key that the platform forgets, so an old doubt stays.
        Err(SendError::Later(wait)) => not_yet(wait, taken.in_doubt),
        Err(SendError::Unsure) => not_yet(None, true),
        Err(SendError::Never(why)) => Delivered::Failed(why),
    }
}
