//! Every change to memory is one revision, which can be undone.

use banto_core::{PersonId, RunId};
use schemars::JsonSchema;
use serde::Serialize;

use crate::files::CORE_MEMORY;
use crate::memories::{MEMORY, insert_record, next_number, readable, record_from};
use crate::mirror::{self, Content};
use crate::sql::{Durability, Query, Tx, query};
use crate::{Kind, NewRecord, Reader, Record, Result, Store, name_of};

#[derive(Debug)]
pub struct Change {
    pub by: PersonId,
    pub reason: &'static str,
    pub add: Vec<NewRecord>,
    pub remove: Vec<i64>,
    /// The turns that it comes from, which are then done with.
    pub evaluates: Vec<RunId>,
    /// The records that maintenance has seen. If there are any, those that are added count as seen too.
    pub tidies: Vec<i64>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Revised {
    Done {
        revision: i64,
        added: Vec<i64>,
    },
    /// All that it would add is there already.
    Nothing,
    /// What it was worked out from has changed since, so none of it was done.
    Stale,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Revision {
    pub id: i64,
    /// Unix milliseconds.
    pub created_at: i64,
    pub person: PersonId,
    pub reason: String,
    pub undoes: Option<i64>,
    pub added: Vec<Record>,
    pub removed: Vec<Record>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Undone {
    /// The revision that was undone, and the one that did it.
    Yes(i64, i64),
    NoSuchRevision,
    /// This later revision changed the same records.
    Blocked(i64),
}

#[derive(Debug)]
pub struct CoreEdit {
    pub id: i64,
    pub is_added: bool,
    pub text: String,
}

impl Change {
    pub fn new(by: &PersonId, reason: &'static str) -> Self {
        let (add, remove, evaluates, tidies) = Default::default();
        Self { by: by.clone(), reason, add, remove, evaluates, tidies }
    }
}

impl Store {
    pub async fn revise(&self, change: &Change) -> Result<Revised> {
        let mut tx = self.db.begin_in_turn(Durability::Synced, MEMORY).await?;
        for run in &change.evaluates {
            if tx.execute(query("UPDATE runs SET digest = 2 WHERE id = $1 AND digest = 1").bind(run.as_str())).await?
                == 0
            {
                return Ok(Revised::Stale);
            }
        }
        for id in &change.remove {
            if !set_live(&mut tx, *id, false).await? {
                return Ok(Revised::Stale);
            }
        }
        let mut added = Vec::new();
        for new in &change.add {
            let known = known_as(&mut tx, new).await?;
            let id = match known {
                Some(id) => id,
                None => insert_record(&mut tx, new).await?,
            };
            added.extend(known.is_none().then_some(id));
            // One that is known may have been taken out of the file by hand.
            if new.kind == Kind::Core {
                edit_core_file(&mut tx, id, true).await?;
            }
        }
        for id in change.tidies.iter().chain(added.iter().filter(|_| !change.tidies.is_empty())) {
            tx.execute(query("UPDATE memories SET is_tidy = 1 WHERE id = $1").bind(*id)).await?;
        }
        let changes: Vec<_> =
            added.iter().map(|id| (*id, true)).chain(change.remove.iter().map(|id| (*id, false))).collect();
        let revised = match changes.is_empty() {
            true => Revised::Nothing,
            false => Revised::Done { revision: note(&mut tx, &change.by, change.reason, None, &changes).await?, added },
        };
        tx.commit().await.map(|()| revised)
    }

    /// With no id, the latest revision that is neither undone nor an undoing.
    pub async fn undo(&self, id: Option<i64>, by: &PersonId) -> Result<Undone> {
        let mut tx = self.db.begin_in_turn(Durability::Synced, MEMORY).await?;
        let select = query(
            "SELECT id FROM revisions r WHERE id = $1 OR $1 IS NULL AND undoes IS NULL
               AND NOT EXISTS (SELECT 1 FROM revisions u WHERE u.undoes = r.id) ORDER BY id DESC LIMIT 1",
        );
        let Some(row) = tx.optional(select.bind(id)).await? else { return Ok(Undone::NoSuchRevision) };
        let (id, mut changes) = (row.get::<i64>("id")?, Vec::new());
        for row in tx.all(query("SELECT memory, is_added FROM changes WHERE revision = $1").bind(id)).await? {
            let (memory, is_live) = (row.get("memory")?, !row.get::<bool>("is_added")?);
            if !set_live(&mut tx, memory, is_live).await? {
                let latest = query("SELECT MAX(revision) AS latest FROM changes WHERE memory = $1");
                return Ok(Undone::Blocked(tx.one(latest.bind(memory)).await?.get("latest")?));
            }
            changes.push((memory, is_live));
        }
        let undoing = note(&mut tx, by, "undo", Some(id), &changes).await?;
        tx.commit().await.map(|()| Undone::Yes(id, undoing))
    }

    /// Newest first, each with the records that the reader may see: everyone's, or those that one account made.
    pub async fn revisions(&self, reader: &Reader, by: Option<&PersonId>, limit: u32) -> Result<Vec<Revision>> {
        let select = match by {
            Some(_) => query("SELECT * FROM revisions WHERE person = $2 ORDER BY id DESC LIMIT $1"),
            None => query("SELECT * FROM revisions ORDER BY id DESC LIMIT $1"),
        };
        self.with_records(reader, select.bind(i64::from(limit)).bind(by.map(PersonId::as_str))).await
    }

    pub async fn revision(&self, reader: &Reader, id: i64) -> Result<Option<Revision>> {
        Ok(self.with_records(reader, query("SELECT * FROM revisions WHERE id = $1").bind(id)).await?.pop())
    }

    async fn with_records(&self, reader: &Reader, select: Query) -> Result<Vec<Revision>> {
        let mut revisions = Vec::new();
        for row in self.db.read(select).await? {
            let (id, mut added, mut removed) = (row.get("id")?, Vec::new(), Vec::new());
            let select = reader.select(readable!(
                "SELECT m.*, c.is_added FROM changes c JOIN readable m ON m.id = c.memory WHERE c.revision = $4 ORDER BY c.memory"
            ));
            for row in self.db.read(select.bind(id)).await? {
                if row.get("is_added")? { &mut added } else { &mut removed }.push(record_from(&row)?);
            }
            let (created_at, person) = (row.get("created_at")?, PersonId::new(row.text("person")?));
            revisions.push(Revision {
                id,
                created_at,
                person,
                reason: row.text("reason")?,
                undoes: row.get("undoes")?,
                added,
                removed,
            });
        }
        Ok(revisions)
    }

    pub async fn has_core_edits(&self) -> Result<bool> {
        Ok(!self.db.read(query("SELECT id FROM core_edits LIMIT 1")).await?.is_empty())
    }

    /// Gives `apply` the edits that the core memory file still needs, with every other writer held off. Where workers share
    /// the file, it also gets their copy, to edit in place of its own.
    pub async fn edit_core<E>(
        &self,
        apply: impl FnOnce(&[CoreEdit], Option<&mut Vec<u8>>) -> std::result::Result<(), E>,
    ) -> Result<Option<E>> {
        let (mut tx, mut edits) = (self.db.begin_in_turn(Durability::Written, mirror::FILES).await?, Vec::new());
        for row in tx.all(query("DELETE FROM core_edits RETURNING *")).await? {
            edits.push(CoreEdit { id: row.get("id")?, is_added: row.get("is_added")?, text: row.text("body")? });
        }
        edits.sort_by_key(|edit| edit.id);
        if edits.is_empty() {
            return Ok(None);
        }
        let mut shared = None;
        if self.is_shared() {
            shared = Some(mirror::stored(&mut tx, CORE_MEMORY).await?.map(|file| file.body).unwrap_or_default());
        }
        if let Err(error) = apply(&edits, shared.as_mut()) {
            return Ok(Some(error));
        }
        if let Some(body) = shared {
            mirror::store(&mut tx, CORE_MEMORY, Some(Content { body, is_executable: false })).await?;
        }
        tx.commit().await.map(|()| None)
    }
}

/// False if it was so already, or is gone.
async fn set_live(tx: &mut Tx, id: i64, is_live: bool) -> Result<bool> {
    let update = query("UPDATE memories SET is_live = $2 WHERE id = $1 AND is_live <> $2");
    if tx.execute(update.bind(id).bind(is_live)).await? == 0 {
        return Ok(false);
    }
    // What is forgotten must not be learnt again from a turn that is still waiting for the evaluator.
    let settle = query(
        "UPDATE runs SET digest = 2 WHERE id = (SELECT run FROM memories WHERE id = $1 AND kind = 'conversation')",
    );
    tx.execute(settle.bind(id)).await?;
    edit_core_file(tx, id, is_live).await.map(|()| true)
}

pub(crate) async fn edit_core_file(tx: &mut Tx, id: i64, is_added: bool) -> Result<()> {
    let row =
        tx.one(Reader::of_everything().select(readable!("SELECT * FROM readable WHERE id = $4")).bind(id)).await?;
    let record = record_from(&row)?;
    if record.is_in_core_file() {
        let (edit, insert) = (
            next_number(tx, "core-edit").await?,
            query("INSERT INTO core_edits (id, is_added, body) VALUES ($1, $2, $3)"),
        );
        tx.execute(insert.bind(edit).bind(is_added).bind(record.text)).await?;
    }
    Ok(())
}

/// The same words on another day are another diary entry, but the same fact.
async fn known_as(tx: &mut Tx, new: &NewRecord) -> Result<Option<i64>> {
    let [from, to] = if new.kind == Kind::Diary { [new.day.as_str(); 2] } else { ["0000", "9999"] };
    let select = query(
        "SELECT id FROM memories WHERE person = $1 AND kind = $2 AND day >= $3 AND day <= $4 AND is_live = 1
           AND audience = $5 AND trust = $6 AND body = $7 LIMIT 1",
    );
    let select = select.bind(new.person.as_str()).bind(name_of(&new.kind)?).bind(from).bind(to);
    let select = select.bind(new.audience.as_str()).bind(name_of(&new.trust)?).bind(new.text.as_str());
    tx.optional(select).await?.map(|row| row.get("id")).transpose()
}

async fn note(tx: &mut Tx, by: &PersonId, reason: &str, undoes: Option<i64>, changes: &[(i64, bool)]) -> Result<i64> {
    let id = next_number(tx, "revision").await?;
    let insert = query(
        "INSERT INTO revisions (id, created_at, person, reason, undoes) VALUES ($1, (SELECT now_ms FROM clock), $2, $3, $4)",
    );
    tx.execute(insert.bind(id).bind(by.as_str()).bind(reason).bind(undoes)).await?;
    for (memory, is_added) in changes {
        let insert = query("INSERT INTO changes (revision, memory, is_added) VALUES ($1, $2, $3)");
        tx.execute(insert.bind(id).bind(*memory).bind(*is_added)).await?;
    }
    Ok(id)
}
