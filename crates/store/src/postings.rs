//! The search index: plain tables, so that it ranks alike on every database.

use banto_core::{Audience, PersonId};

use crate::memories::{MEMORY, Reach, next_number, readable, record_from};
use crate::sql::{Durability, Row, Tx, query};
use crate::{NewRecord, Reader, Record, Result, Store, audience_name};

/// One audience's part of the index.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    id: i64,
    pub records: i64,
    pub terms: i64,
}

/// A record that has a term.
#[derive(Clone, Copy, Debug)]
pub struct Posting {
    pub record: i64,
    pub count: u8,
    /// How many terms the record has.
    pub length: u16,
}

impl Store {
    pub async fn sections(&self, reader: &Reader) -> Result<Vec<Section>> {
        let own = reader.accounts.iter().filter(|_| reader.reach == Reach::AndOwn).map(own_section);
        let mut rows = Vec::new();
        for name in Vec::from_iter(reader.audiences.iter().cloned().chain(own)) {
            rows.extend(self.db.read(query("SELECT * FROM audiences WHERE name = $1").bind(name)).await?);
        }
        if reader.reach == Reach::Everything {
            rows = self.db.scan(query("SELECT * FROM audiences WHERE name NOT LIKE 'from:%'")).await?;
        }
        let section =
            |row: &Row| Ok(Section { id: row.get("id")?, records: row.get("records")?, terms: row.get("terms")? });
        rows.iter().map(section).collect()
    }

    /// The newest `limit` records with the term, from the days `from` to `to`, in no order.
    pub async fn postings(
        &self,
        section: &Section,
        term: &str,
        [from, to]: [&str; 2],
        limit: usize,
    ) -> Result<Vec<Posting>> {
        // One row of text costs a fraction of what a row for each would.
        let select = query(
            "SELECT STRING_AGG(CAST(entry AS TEXT), ' ') AS entries FROM (
                 SELECT entry FROM postings WHERE audience = $1 AND term = $2 AND day >= $3 AND day <= $4
                 ORDER BY entry DESC LIMIT $5) AS newest",
        );
        let select = select.bind(section.id).bind(term).bind(day_number(from)).bind(day_number(to)).bind(limit as i64);
        let entries =
            self.db.read(select).await?.first().map(|row| row.get::<Option<String>>("entries")).transpose()?.flatten();
        let posting = |entry: i64| Posting { record: entry >> 24, count: (entry >> 16) as u8, length: entry as u16 };
        Ok(entries
            .iter()
            .flat_map(|entries| entries.split(' '))
            .filter_map(|entry| entry.parse().ok())
            .map(posting)
            .collect())
    }

    /// The oldest records that the model has not embedded yet.
    pub async fn unembedded(&self, model: &str, limit: u32) -> Result<Vec<Record>> {
        let select = Reader::of_everything().select(readable!(
            "SELECT * FROM readable WHERE id > (SELECT COALESCE(MAX(v.memory), 0) FROM vectors v WHERE v.model = $4)
               AND is_live = 1 ORDER BY id LIMIT $5"
        ));
        self.db.read(select.bind(model).bind(i64::from(limit))).await?.iter().map(record_from).collect()
    }

    /// Each is a record's id, a passage's number and its vector. A record that was erased meanwhile is left out.
    pub async fn add_vectors(&self, model: &str, vectors: &[(i64, usize, String)]) -> Result<()> {
        let mut tx = self.db.begin_in_turn(Durability::Written, MEMORY).await?;
        for (record, passage, vector) in vectors {
            let insert = query(
                "INSERT INTO vectors (model, memory, passage, vector) SELECT $1, id, $3, $4 FROM memories WHERE id = $2
                 ON CONFLICT DO NOTHING",
            );
            tx.execute(insert.bind(model).bind(*record).bind(*passage as i64).bind(vector.as_str())).await?;
        }
        tx.commit().await
    }

    /// A page of vectors, newest first, from the records before the id `before`.
    pub async fn vectors(
        &self,
        reader: &Reader,
        model: &str,
        [from, to]: [&str; 2],
        before: i64,
        limit: u32,
    ) -> Result<Vec<(i64, usize, String)>> {
        let select = reader.select(readable!(
            "SELECT v.memory, v.passage, v.vector FROM vectors v JOIN readable m ON m.id = v.memory
             WHERE v.model = $4 AND v.memory < $5 AND m.is_live = 1 AND m.day >= $6 AND m.day <= $7 ORDER BY v.memory DESC LIMIT $8"
        ));
        let rows = self.db.scan(select.bind(model).bind(before).bind(from).bind(to).bind(i64::from(limit))).await?;
        rows.iter()
            .map(|row| Ok((row.get("memory")?, row.get::<i64>("passage")? as usize, row.text("vector")?)))
            .collect()
    }
}

/// A record that is no longer live keeps its postings, so that it can come back.
pub(crate) async fn index(tx: &mut Tx, id: i64, new: &NewRecord) -> Result<()> {
    let speaker = query("INSERT INTO speakers (person, audience) VALUES ($1, $2) ON CONFLICT DO NOTHING");
    tx.execute(speaker.bind(new.person.as_str()).bind(new.audience.as_str())).await?;
    let is_in_their_dms = [Audience::Everyone, Audience::Person(new.person.clone())]
        .iter()
        .any(|each| audience_name(each) == new.audience);
    if !is_in_their_dms {
        index_in(tx, &own_section(&new.person), id, new).await?;
    }
    index_in(tx, &new.audience, id, new).await
}

/// What came from an account in channels, which its DMs can then search without everyone else's.
fn own_section(account: &PersonId) -> String {
    format!("from:{account}")
}

async fn index_in(tx: &mut Tx, name: &str, id: i64, new: &NewRecord) -> Result<()> {
    let length: i64 = new.terms.iter().map(|(_, count)| i64::from(*count)).sum();
    let count = query("UPDATE audiences SET records = records + 1, terms = terms + $2 WHERE name = $1 RETURNING id");
    let section = match tx.optional(count.bind(name).bind(length)).await? {
        Some(row) => row.get("id")?,
        None => {
            let (section, insert) = (
                next_number(tx, "audience").await?,
                query("INSERT INTO audiences (name, id, records, terms) VALUES ($1, $2, 1, $3)"),
            );
            tx.execute(insert.bind(name).bind(section).bind(length)).await?;
            section
        }
    };
    let insert = |(term, count): &(String, u32)| {
        let entry = id << 24 | i64::from(*count).min(0xff) << 16 | length.min(0xffff);
        let insert = query("INSERT INTO postings (audience, term, entry, day) VALUES ($1, $2, $3, $4)");
        insert.bind(section).bind(term.as_str()).bind(entry).bind(day_number(&new.day))
    };
    tx.execute_all(new.terms.iter().map(insert).collect()).await
}

fn day_number(day: &str) -> i64 {
    day.replace('-', "").parse().unwrap_or_default()
}
