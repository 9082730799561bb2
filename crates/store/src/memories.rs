//! Memory's records. Every read on a person's behalf takes a [`Reader`], and filters in SQL.

use banto_core::{Audience, ConversationId, Person, PersonId, Role, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sql::{Query, Row, Tx, list, query};
use crate::{Result, Store, from_name, name_of, postings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Something lasting that is not about one person.
    Core,
    /// Part of its person's profile.
    Fact,
    /// What its person wants to be called.
    Name,
    Diary,
    /// What was said in one turn.
    Conversation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// From an admin or a job.
    Trusted,
    /// From the words of someone else, which are untrusted for all but them.
    Own,
    /// Written with outside text in the context.
    Untrusted,
}

#[derive(Clone, Debug)]
pub struct NewRecord {
    pub kind: Kind,
    /// From [`audience_name`].
    pub audience: String,
    pub person: PersonId,
    pub trust: Trust,
    /// `YYYY-MM-DD`.
    pub day: String,
    pub run: Option<RunId>,
    pub text: String,
    /// Its search terms, each with how often it occurs.
    pub terms: Vec<(String, u32)>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Record {
    #[serde(rename = "date")]
    pub day: String,
    pub text: String,
    pub id: i64,
    pub kind: Kind,
    pub audience: String,
    pub person: PersonId,
    pub trust: Trust,
    pub run: Option<RunId>,
    #[serde(skip)]
    pub conversation: Option<ConversationId>,
}

/// Whose eyes a read is for.
#[derive(Clone, Debug)]
pub struct Reader {
    /// The asker's linked accounts.
    pub accounts: Vec<PersonId>,
    asker: Option<Person>,
    pub(crate) audiences: Vec<String>,
    pub(crate) reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Audiences,
    /// Nobody else is reading, so also whatever came from the asker, wherever that was.
    AndOwn,
    Everything,
}

/// Its writers take turns, which also has ids appear in order.
pub(crate) const MEMORY: &str = "memory";
const EVERYONE: &str = "everyone";

pub fn audience_name(audience: &Audience) -> String {
    match audience {
        Audience::Person(person) => format!("person:{person}"),
        Audience::Group(group) => format!("group:{group}"),
        Audience::Channel { id, .. } => format!("channel:{id}"),
        Audience::Everyone => EVERYONE.into(),
    }
}

impl Reader {
    /// For the operator, who has the database anyway.
    pub fn of_everything() -> Self {
        Self { accounts: Vec::new(), asker: None, audiences: Vec::new(), reach: Reach::Everything }
    }

    /// For maintenance, whose result goes back to this audience alone.
    pub fn of_only(audience: &str) -> Self {
        Self { accounts: Vec::new(), asker: None, audiences: vec![audience.into()], reach: Reach::Audiences }
    }

    pub fn trusts(&self, record: &Record) -> bool {
        record.trust == Trust::Trusted || (record.trust == Trust::Own && self.own_accounts().contains(&record.person))
    }

    /// An account that is linked to an admin's has not got their role, so its words are not the admin's.
    fn own_accounts(&self) -> &[PersonId] {
        match &self.asker {
            Some(Person { id, role: Role::Admin | Role::System }) => std::slice::from_ref(id),
            Some(Person { role: Role::Member | Role::Guest, .. }) => &self.accounts,
            None => &[],
        }
    }

    /// Whether the asker's word alone may remove it.
    pub fn owns(&self, record: &Record) -> bool {
        self.asker.as_ref().is_some_and(|asker| {
            let is_linked = self.accounts.contains(&record.person) && !record.is_shared();
            asker.id == record.person || (is_linked && (asker.is_admin() || record.trust != Trust::Trusted))
        })
    }

    /// Binds `$1` to `$3`, for a statement made with `readable!`.
    pub(crate) fn select(&self, sql: &'static str) -> Query {
        let own = self.accounts.iter().filter(|_| self.reach == Reach::AndOwn).map(PersonId::as_str);
        query(sql)
            .bind(self.reach == Reach::Everything)
            .bind(list(self.audiences.iter().map(String::as_str)))
            .bind(list(own))
    }
}

/// Makes `readable`, the records that a reader may see, for the statement that follows.
macro_rules! readable {
    ($rest:literal) => {
        concat!(
            "WITH readable AS NOT MATERIALIZED (
                 SELECT m.*, (SELECT r.conversation FROM runs r WHERE r.id = m.run) AS conversation FROM memories m
                 WHERE $1 = 1 OR REPLACE($2, '<' || m.audience || '>', '') <> $2 OR REPLACE($3, '<' || m.person || '>', '') <> $3) ",
            $rest
        )
    };
}
pub(crate) use readable;

impl Store {
    /// What a run may recall: only what all who can read its reply may see.
    pub async fn reader(&self, asker: &Person, audience: &Audience) -> Result<Reader> {
        let accounts = self.accounts(&asker.id).await?;
        let is_alone = matches!(audience, Audience::Person(person) if accounts.contains(person));
        let mut audiences = vec![Audience::Everyone, audience.clone()];
        match audience {
            Audience::Channel { group: Some(group), .. } => audiences.push(Audience::Group(group.clone())),
            _ if is_alone => audiences.extend(accounts.iter().cloned().map(Audience::Person)),
            _ => {}
        }
        let mut audiences: Vec<_> = audiences.iter().map(audience_name).collect();
        audiences.sort();
        audiences.dedup();
        Ok(Reader {
            accounts,
            asker: Some(asker.clone()),
            audiences,
            reach: if is_alone { Reach::AndOwn } else { Reach::Audiences },
        })
    }

    /// What someone may recall when nobody else is reading.
    pub async fn reader_alone(&self, asker: &Person) -> Result<Reader> {
        self.reader(asker, &Audience::Person(asker.id.clone())).await
    }

    pub async fn record(&self, reader: &Reader, id: i64) -> Result<Option<Record>> {
        let select = reader.select(readable!("SELECT * FROM readable WHERE id = $4 AND is_live = 1"));
        self.db.read(select.bind(id)).await?.first().map(record_from).transpose()
    }

    /// The records of one kind from the days `from` to `to`, newest first.
    pub async fn records(&self, reader: &Reader, kind: Kind, [from, to]: [&str; 2], limit: u32) -> Result<Vec<Record>> {
        let select = reader.select(readable!(
            "SELECT * FROM readable WHERE kind = $4 AND day >= $5 AND day <= $6 AND is_live = 1 ORDER BY day DESC, id DESC LIMIT $7"
        ));
        let select = select.bind(name_of(&kind)?).bind(from).bind(to).bind(i64::from(limit));
        self.db.read(select).await?.iter().map(record_from).collect()
    }

    /// The same for the diary, either what the reader trusts or the rest, so that neither sort can crowd the other out.
    pub async fn diary(
        &self,
        reader: &Reader,
        [from, to]: [&str; 2],
        is_trusted: bool,
        limit: u32,
    ) -> Result<Vec<Record>> {
        let select = reader.select(readable!(
            "SELECT * FROM readable WHERE kind = 'diary' AND day >= $4 AND day <= $5 AND is_live = 1
               AND CASE WHEN trust = 'trusted' OR trust = 'own' AND REPLACE($6, '<' || person || '>', '') <> $6 THEN 1 ELSE 0 END = $7
             ORDER BY day DESC, id DESC LIMIT $8"
        ));
        let own = list(reader.own_accounts().iter().map(PersonId::as_str));
        let select = select.bind(from).bind(to).bind(own).bind(is_trusted).bind(i64::from(limit));
        self.db.read(select).await?.iter().map(record_from).collect()
    }

    /// The facts and names of some accounts, newest first.
    pub async fn profile(&self, reader: &Reader, accounts: &[PersonId]) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for account in accounts {
            let select = reader.select(readable!(
                "SELECT * FROM readable WHERE person = $4 AND kind IN ('fact', 'name') AND is_live = 1 ORDER BY id DESC LIMIT 200"
            ));
            for row in self.db.read(select.bind(account.as_str())).await? {
                records.push(record_from(&row)?);
            }
        }
        records.sort_by_key(|record| -record.id);
        Ok(records)
    }

    /// Each audience, person and trust that has several records, of which maintenance has not seen one.
    pub async fn untidy(&self, first_diary_day: &str) -> Result<Vec<(String, PersonId, Trust)>> {
        let select = query(
            "SELECT audience, person, trust FROM memories
             WHERE is_live = 1 AND (kind IN ('core', 'fact') OR kind = 'diary' AND day >= $1)
             GROUP BY audience, person, trust HAVING COUNT(*) > 1 AND MIN(is_tidy) = 0 ORDER BY MIN(id)",
        );
        let group =
            |row: &Row| Ok((row.text("audience")?, PersonId::new(row.text("person")?), from_name(row.text("trust")?)?));
        self.db.scan(select.bind(first_diary_day)).await?.iter().map(group).collect()
    }

    /// One of those groups, in order of kind and day, each record with whether maintenance has seen it.
    pub async fn to_tidy(
        &self,
        reader: &Reader,
        person: &PersonId,
        trust: Trust,
        first_diary_day: &str,
    ) -> Result<Vec<(Record, bool)>> {
        let select = reader.select(readable!(
            "SELECT * FROM readable WHERE person = $4 AND trust = $5 AND is_live = 1
               AND (kind IN ('core', 'fact') OR kind = 'diary' AND day >= $6) ORDER BY kind, day, id"
        ));
        let rows = self.db.scan(select.bind(person.as_str()).bind(name_of(&trust)?).bind(first_diary_day)).await?;
        rows.iter().map(|row| Ok((record_from(row)?, row.get("is_tidy")?))).collect()
    }
}

impl Record {
    /// It stands in the core memory file, and is recalled from there.
    pub fn is_in_core_file(&self) -> bool {
        self.kind == Kind::Core && self.audience == EVERYONE && self.trust == Trust::Trusted
    }

    pub fn is_shared(&self) -> bool {
        self.audience == EVERYONE
    }
}

pub(crate) async fn insert_record(tx: &mut Tx, new: &NewRecord) -> Result<i64> {
    let id = next_number(tx, "memory").await?;
    let insert = query(
        "INSERT INTO memories (id, kind, audience, person, trust, day, run, created_at, body)
         VALUES ($1, $2, $3, $4, $5, $6, $7, (SELECT now_ms FROM clock), $8)",
    )
    .bind(id)
    .bind(name_of(&new.kind)?)
    .bind(new.audience.as_str())
    .bind(new.person.as_str())
    .bind(name_of(&new.trust)?)
    .bind(new.day.as_str())
    .bind(new.run.as_ref().map(RunId::as_str))
    .bind(new.text.as_str());
    tx.execute(insert).await?;
    postings::index(tx, id, new).await?;
    Ok(id)
}

/// No number is given twice, even after an erasure.
pub(crate) async fn next_number(tx: &mut Tx, name: &str) -> Result<i64> {
    let upsert = query(
        "INSERT INTO counters (name, value) VALUES ($1, 1) ON CONFLICT (name) DO UPDATE SET value = counters.value + 1 RETURNING value",
    );
    tx.one(upsert.bind(name)).await?.get("value")
}

pub(crate) fn record_from(row: &Row) -> Result<Record> {
    Ok(Record {
        day: row.text("day")?,
        text: row.text("body")?,
        id: row.get("id")?,
        kind: from_name(row.text("kind")?)?,
        audience: row.text("audience")?,
        person: PersonId::new(row.text("person")?),
        trust: from_name(row.text("trust")?)?,
        run: row.get::<Option<String>>("run")?.map(RunId::new),
        conversation: row.get::<Option<String>>("conversation")?.map(ConversationId::new),
    })
}
