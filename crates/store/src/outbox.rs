//! Messages waiting for delivery, in order per place.

use std::time::Duration;

use banto_core::{Piece, PieceKind, Place, Run, RunId, WorkerId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::occurrences::note_failed_delivery;
use crate::sql::{Durability, Row, Tx, query};
use crate::{Result, Store, StoreError, from_name, name_of};

#[derive(Debug)]
pub enum NextPiece {
    Send(Box<Taken>),
    /// The first piece is not due yet, or another worker is sending it.
    Wait,
    Empty,
}

/// A piece whose next message is now this worker's to send.
#[derive(Debug)]
pub struct Taken {
    pub piece: Piece,
    pub parts_done: usize,
    pub in_doubt: bool,
    pub earlier_attempts: u32,
    /// The platform's id for the last message that went to the place.
    pub follows: Option<String>,
}

/// What became of one message of a piece.
#[derive(Debug)]
pub enum Delivered {
    /// With the platform's id for the message.
    Yes(Option<String>),
    NotYet {
        wait: Duration,
        in_doubt: bool,
    },
    Unknown,
    Failed(String),
}

/// What has become of one piece.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Delivery {
    #[serde(skip)]
    pub piece: String,
    pub kind: PieceKind,
    pub place: String,
    pub status: DeliveryStatus,
    /// The platform's ids for its messages.
    pub messages: Vec<String>,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryStatus {
    Pending,
    Sending,
    /// With a detail, one of its earlier messages may not have arrived.
    Delivered,
    Unknown,
    Failed,
}

impl DeliveryStatus {
    pub fn name(self) -> &'static str {
        ["pending", "sending", "delivered", "unknown", "failed"][self as usize]
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Sending)
    }
}

impl Delivery {
    /// The key of the piece that tells the operator that another of the run's did not arrive.
    pub const UNDELIVERED: &str = "undelivered";

    pub fn is_report_of_failure(&self) -> bool {
        self.piece.split_once('/').is_some_and(|(_, key)| key == Self::UNDELIVERED)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Draft {
    /// With the platform's id for the message to edit.
    Shown(String),
    /// It is in the outbox now.
    Opened,
    /// The run is not running, or its draft could not be sent.
    Unavailable,
}

impl Store {
    /// Takes the place's oldest piece, leaving alone those that are kept for another worker.
    pub async fn next_piece(&self, place: &Place, worker: &WorkerId) -> Result<NextPiece> {
        // Joining '' to the place makes the planner use the run's index, and not walk the place's whole past.
        let first = query(
            "SELECT o.*, o.wake_at - (SELECT now_ms FROM clock) AS time_left,
                 (SELECT CASE e.kind WHEN 'draft' THEN e.receipts END FROM outbox e
                  WHERE e.run = o.run AND e.place || '' = o.place AND e.seq < o.seq ORDER BY e.seq DESC LIMIT 1) AS draft,
                 (SELECT e.receipts FROM outbox e
                  WHERE e.place = o.place AND e.seq <= o.seq AND e.seq > o.seq - 20 AND e.receipts <> ''
                  ORDER BY e.seq DESC LIMIT 1) AS follows
             FROM outbox o
             WHERE o.finished_at IS NULL AND o.place = $1 AND (o.status = 'sending' OR COALESCE(o.worker, $2) = $2)
             ORDER BY o.seq LIMIT 1",
        );
        let Some(row) = self.db.read(first.bind(place.as_str()).bind(worker.as_str())).await?.pop() else {
            return Ok(NextPiece::Empty);
        };
        if row.get::<i64>("time_left")? > 0 {
            return Ok(NextPiece::Wait);
        }
        let (id, attempts) = (row.text("id")?, row.get::<i64>("attempts")?);
        let mut tx = self.db.begin(Durability::Written).await?;
        let take = query(
            "UPDATE outbox SET status = 'sending', in_doubt = 1, attempts = attempts + 1, worker = $2,
                 lease_until = (SELECT now_ms FROM clock) + $3
             WHERE id = $1 AND finished_at IS NULL AND attempts = $4 AND parts_done = $5 AND COALESCE(worker, $2) = $2",
        );
        let parts_done: i64 = row.get("parts_done")?;
        let take = take.bind(id.as_str()).bind(worker.as_str()).bind(self.lease_ms()).bind(attempts).bind(parts_done);
        if tx.execute(take).await? == 0 {
            return Ok(NextPiece::Wait);
        }
        tx.commit().await?;

        let run = self.run(&RunId::new(row.text("run")?)).await?;
        let piece = Piece {
            id,
            run: run.ok_or_else(|| StoreError::Broken("a message in the outbox has no run".into()))?,
            place: place.clone(),
            kind: from_name(row.get("kind")?)?,
            text: row.get("body")?,
            created_at: row.get("created_at")?,
            draft: receipts(&row, "draft")?.pop(),
        };
        Ok(NextPiece::Send(Box::new(Taken {
            piece,
            parts_done: parts_done as usize,
            in_doubt: row.get("in_doubt")?,
            earlier_attempts: attempts as u32,
            follows: receipts(&row, "follows")?.pop(),
        })))
    }

    /// Starts the lease on a piece anew. Fails if it is no longer this worker's to send.
    pub async fn renew_piece(&self, piece: &Piece, worker: &WorkerId) -> Result<()> {
        let update =
            query("UPDATE outbox SET lease_until = (SELECT now_ms FROM clock) + $3 WHERE id = $1 AND worker = $2");
        let update = update.bind(piece.id.as_str()).bind(worker.as_str()).bind(self.lease_ms());
        match self.db.write(Durability::Written, update).await? {
            0 => Err(StoreError::LeaseLost),
            _ => Ok(()),
        }
    }

    /// A message whose outcome is unknown does not hold up the rest of its piece. One that failed ends it.
    pub async fn record_delivery(
        &self,
        piece: &Piece,
        worker: &WorkerId,
        delivered: &Delivered,
        is_last: bool,
    ) -> Result<()> {
        let if_last = |status| if is_last { status } else { "pending" };
        let (status, detail) = match delivered {
            Delivered::Yes(_) => (if_last("delivered"), None),
            Delivered::NotYet { .. } => ("pending", None),
            Delivered::Unknown => (if_last("unknown"), Some("a message may not have arrived")),
            Delivered::Failed(why) => ("failed", Some(why.as_str())),
        };
        let (goes_on, wait, in_doubt) = match delivered {
            Delivered::NotYet { wait, in_doubt } => (false, *wait, *in_doubt),
            _ => (true, Duration::ZERO, false),
        };
        let receipt = if let Delivered::Yes(Some(id)) = delivered { format!("{id} ") } else { String::new() };
        let mut tx = self.db.begin(Durability::Written).await?;
        let update = query(
            "UPDATE outbox SET status = $3, detail = COALESCE($4, detail), in_doubt = $5, worker = NULL,
                 parts_done = parts_done + $6, attempts = attempts * (1 - $6), receipts = receipts || $7,
                 wake_at = (SELECT now_ms FROM clock) + $8,
                 finished_at = CASE WHEN $3 <> 'pending' THEN (SELECT now_ms FROM clock) END
             WHERE id = $1 AND worker = $2",
        );
        let update = update.bind(piece.id.as_str()).bind(worker.as_str()).bind(status).bind(detail).bind(in_doubt);
        if tx.execute(update.bind(goes_on).bind(receipt).bind(wait.as_millis() as i64)).await? == 0 {
            return Err(StoreError::LeaseLost);
        }
        if piece.kind == PieceKind::File && status != "pending" {
            tx.execute(query("DELETE FROM attachments WHERE name = $1").bind(piece.id.as_str())).await?;
        }
        if matches!(delivered, Delivered::Failed(_)) {
            note_failed_delivery(&mut tx, &piece.run.id).await?;
        }
        tx.commit().await
    }

    /// Puts a message or a file in the outbox, unless the run already has a piece with the key.
    pub async fn post(&self, run: &RunId, key: &str, place: &Place, kind: PieceKind, text: &str) -> Result<()> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        insert_piece(&mut tx, run, key, Some(place), kind, text).await?;
        tx.commit().await
    }

    /// The run's draft. If it has none, or a later piece has taken its place, a new one opens with `text`.
    pub async fn draft(&self, run: &RunId, text: &str) -> Result<Draft> {
        let mut tx = self.db.begin(Durability::Written).await?;
        // This also locks the run's row, so that no draft can come after its result.
        let running = query("UPDATE runs SET fence = fence WHERE id = $1 AND status = 'running'");
        if tx.execute(running.bind(run.as_str())).await? == 0 {
            return Ok(Draft::Unavailable);
        }
        let last = query(
            "SELECT kind, seq, receipts FROM outbox
             WHERE run = $1 AND place || '' = (SELECT place FROM runs WHERE id = $1) ORDER BY seq DESC LIMIT 1",
        );
        let after: i64 = match tx.optional(last.bind(run.as_str())).await? {
            Some(row) if from_name::<PieceKind>(row.get("kind")?)? == PieceKind::Draft => {
                return Ok(receipts(&row, "receipts")?.pop().map_or(Draft::Unavailable, Draft::Shown));
            }
            Some(row) => row.get("seq")?,
            None => 0,
        };
        insert_piece(&mut tx, run, &format!("draft/{after}"), None, PieceKind::Draft, text).await?;
        tx.commit().await?;
        Ok(Draft::Opened)
    }

    /// The places with a piece that is due.
    pub async fn places_to_deliver(&self) -> Result<Vec<Place>> {
        let select = query(
            "SELECT DISTINCT place FROM outbox WHERE finished_at IS NULL AND wake_at <= (SELECT now_ms FROM clock)",
        );
        self.db.read(select).await?.iter().map(|row| row.text("place").map(Place::new)).collect()
    }

    /// The platform's ids for the latest messages at a place and in its threads (`PLACE:…`), newest first.
    pub async fn latest_messages(&self, place: &Place) -> Result<Vec<(Place, String)>> {
        let select = query(
            "SELECT place, receipts FROM outbox
             WHERE (place = $1 OR place > $1 || ':' AND place < $1 || ':z') AND kind <> 'draft' AND receipts <> ''
             ORDER BY finished_at DESC NULLS LAST, seq DESC LIMIT 20",
        );
        let mut messages = Vec::new();
        for row in self.db.scan(select.bind(place.as_str())).await? {
            let place = Place::new(row.text("place")?);
            messages.extend(receipts(&row, "receipts")?.into_iter().rev().map(|id| (place.clone(), id)));
        }
        Ok(messages)
    }

    /// The run that sent a message, if that was among the last few hundred at the place.
    pub async fn sender_of(&self, place: &Place, message: &str) -> Result<Option<Run>> {
        let select = query(
            "SELECT run FROM (SELECT run, receipts FROM outbox WHERE place = $1 ORDER BY seq DESC LIMIT 500) AS latest
             WHERE ' ' || receipts LIKE '% ' || $2 || ' %' LIMIT 1",
        );
        match self.db.read(select.bind(place.as_str()).bind(message)).await?.first() {
            Some(row) => self.run(&RunId::new(row.text("run")?)).await,
            None => Ok(None),
        }
    }

    pub async fn undelivered(&self) -> Result<i64> {
        let rows = self.db.read(query("SELECT COUNT(*) AS count FROM outbox WHERE finished_at IS NULL")).await?;
        rows.first().map_or(Ok(0), |row| row.get("count"))
    }

    pub async fn deliveries(&self, run: &RunId) -> Result<Vec<Delivery>> {
        let select = query("SELECT * FROM outbox WHERE run = $1 ORDER BY created_at, seq");
        let delivery = |row: &Row| {
            Ok(Delivery {
                piece: row.get("id")?,
                kind: from_name(row.get("kind")?)?,
                place: row.get("place")?,
                status: from_name(row.get("status")?)?,
                messages: receipts(row, "receipts")?,
                detail: row.get("detail")?,
            })
        };
        self.db.read(select.bind(run.as_str())).await?.iter().map(delivery).collect()
    }
}

fn receipts(row: &Row, column: &str) -> Result<Vec<String>> {
    Ok(row.get::<Option<String>>(column)?.iter().flat_map(|ids| ids.split_whitespace()).map(String::from).collect())
}

/// Without `to`, the piece goes to the run's own place, if it has one, and is kept for the owner that holds the run.
pub(crate) async fn insert_piece(
    tx: &mut Tx,
    run: &RunId,
    key: &str,
    to: Option<&Place>,
    kind: PieceKind,
    text: &str,
) -> Result<()> {
    let place = query("SELECT COALESCE($2, place) FROM runs WHERE id = $1");
    tx.take_turn_at(place.bind(run.as_str()).bind(to.map(Place::as_str))).await?;
    let insert = query(
        "INSERT INTO outbox (id, place, seq, run, kind, status, worker, lease_until, created_at, body)
         SELECT $2, COALESCE($5, r.place),
                (SELECT COALESCE(MAX(o.seq), 0) + 1 FROM outbox o WHERE o.place = COALESCE($5, r.place)), r.id, $3,
                'pending', CASE WHEN r.worker = r.owner AND COALESCE($5, r.place) = r.place THEN r.owner END,
                r.lease_until, (SELECT now_ms FROM clock), $4
         FROM runs r WHERE r.id = $1 AND COALESCE($5, r.place) IS NOT NULL
         ON CONFLICT (id) DO NOTHING",
    )
    .bind(run.as_str())
    .bind(format!("{run}/{key}"))
    .bind(name_of(&kind)?)
    .bind(text)
    .bind(to.map(Place::as_str));
    tx.execute(insert).await?;
    Ok(())
}
