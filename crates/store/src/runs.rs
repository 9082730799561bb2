//! Reads runs, and sets their audience and a conversation's picks.

use banto_core::{Audience, ConversationId, Input, Lane, Person, PersonId, Picks, Place, Run, RunId, RunKind, Status};

use crate::sql::{Durability, Row, list, query};
use crate::{Result, Store, from_json, from_name};

#[derive(Debug, Default)]
pub struct RunFilter {
    pub conversation: Option<ConversationId>,
    pub status: Option<Status>,
    /// Only the runs of these accounts, in lower case.
    pub accounts: Option<Vec<String>>,
    /// Only those that are older than this one.
    pub before: Option<RunId>,
    /// Also the evaluator's runs, reports and polls that have not failed.
    pub with_upkeep: bool,
    pub limit: u32,
}

impl Store {
    pub async fn run(&self, id: &RunId) -> Result<Option<Run>> {
        let rows = self.db.read(query("SELECT * FROM runs WHERE id = $1").bind(id.as_str())).await?;
        rows.first().map(run_from).transpose()
    }

    /// Newest first, which the ids give because they begin with the time.
    pub async fn runs(&self, filter: &RunFilter) -> Result<Vec<Run>> {
        // The condition adds nothing to the filter. With the order, it leads to the index that finds the runs soonest.
        let (condition, order) = match (filter.status, &filter.conversation, &filter.accounts) {
            (Some(status), ..) if !status.is_final() => ("finished_at IS NULL AND status = $2", "BY id || ''"),
            (_, Some(_), _) => ("conversation = $1", "BY seq"),
            (Some(Status::Failed | Status::Cancelled), ..) => {
                ("status IN ('failed', 'cancelled') AND status = $2", "BY id")
            }
            (.., Some(_)) => ("LOWER(person) = $6", "BY id"),
            _ => ("TRUE", "BY id"),
        };
        let accounts = filter.accounts.as_ref().map_or(vec![None], |all| all.iter().map(Some).collect());
        let mut runs = Vec::new();
        for account in accounts {
            let select = query(
                "SELECT * FROM runs WHERE TRUE AND COALESCE($1, conversation) = conversation AND COALESCE($2, status) = status
                   AND ($4 = 1 OR kind NOT IN ('evaluate', 'index', 'report', 'poll', 'heard') OR status = 'failed')
                   AND id < $5 AND COALESCE($6, LOWER(person)) = LOWER(person) ORDER BY id DESC LIMIT $3",
            );
            let select = select.replace("TRUE", condition).replace("BY id", order);
            let select = select.bind(filter.conversation.as_ref().map(ConversationId::as_str));
            let select = select.bind(filter.status.map(Status::name)).bind(i64::from(filter.limit));
            let select = select.bind(filter.with_upkeep).bind(filter.before.as_ref().map_or("z", RunId::as_str));
            for row in self.db.scan(select.bind(account.cloned())).await? {
                runs.push(run_from(&row)?);
            }
        }
        runs.sort_by(|a, b| b.id.as_str().cmp(a.id.as_str()));
        runs.truncate(filter.limit as usize);
        Ok(runs)
    }

    /// Cheaper than [`Store::run`], whose input may hold images.
    pub async fn status(&self, id: &RunId) -> Result<Option<Status>> {
        let rows = self.db.read(query("SELECT status FROM runs WHERE id = $1").bind(id.as_str())).await?;
        rows.first().map(|row| from_name(row.text("status")?)).transpose()
    }

    /// How many unfinished runs have each status: everyone's, or those of some accounts.
    pub async fn queue(&self, accounts: Option<&[String]>) -> Result<Vec<(Status, i64)>> {
        let select = query(
            "SELECT status, COUNT(*) AS count FROM runs
             WHERE finished_at IS NULL AND ($1 = '' OR REPLACE($1, '<' || LOWER(person) || '>', '') <> $1) GROUP BY status",
        );
        let rows = self.db.read(select.bind(list(accounts.into_iter().flatten().map(String::as_str)))).await?;
        rows.iter().map(|row| Ok((from_name(row.text("status")?)?, row.get("count")?))).collect()
    }

    /// The first run of each conversation whose id begins with `OWNER:`, the newest conversations first.
    pub async fn conversations(&self, owner: &PersonId, limit: u32) -> Result<Vec<Run>> {
        let select = query(
            "SELECT r.* FROM (SELECT id FROM conversations WHERE id > $1 || ':' AND id < $1 || ';' ORDER BY created_at DESC LIMIT $2) c
             JOIN runs r ON r.conversation = c.id AND r.seq = 1 ORDER BY r.created_at DESC",
        );
        self.db.scan(select.bind(owner.as_str()).bind(i64::from(limit))).await?.iter().map(run_from).collect()
    }

    /// The conversation's own, without those that a thread takes from its channel.
    pub async fn picks(&self, conversation: &ConversationId) -> Result<Picks> {
        let select = query("SELECT body FROM picks WHERE conversation = $1").bind(conversation.as_str());
        self.db.read(select).await?.first().map_or(Ok(Picks::default()), |row| from_json(&row.text("body")?))
    }

    pub async fn set_audience(&self, run: &RunId, audience: &Audience) -> Result<()> {
        let update = query("UPDATE runs SET audience = $2 WHERE id = $1");
        self.db
            .write(Durability::Written, update.bind(run.as_str()).bind(serde_json::to_string(audience)?))
            .await
            .map(drop)
    }

    /// They apply to the runs that are claimed from now on.
    pub async fn set_picks(&self, conversation: &ConversationId, picks: &Picks) -> Result<()> {
        let upsert = query(
            "INSERT INTO picks (conversation, body) VALUES ($1, $2) ON CONFLICT (conversation) DO UPDATE SET body = $2",
        );
        self.db
            .write(Durability::Written, upsert.bind(conversation.as_str()).bind(serde_json::to_string(picks)?))
            .await
            .map(drop)
    }

    /// Whether the conversation has a run with the source's id.
    pub async fn has_source(&self, conversation: &ConversationId, source_id: &str) -> Result<bool> {
        let select = query("SELECT id FROM runs WHERE conversation = $1 AND source_id = $2");
        Ok(!self.db.read(select.bind(conversation.as_str()).bind(source_id)).await?.is_empty())
    }

    /// The unfinished runs of a conversation, and if asked of its threads (`ID:…`), oldest first.
    pub async fn open_runs(&self, conversation: &ConversationId, with_threads: bool) -> Result<Vec<Run>> {
        let select = query(
            "SELECT * FROM runs WHERE finished_at IS NULL AND cancelling = 0 AND lane >= 0
               AND (conversation = $1 OR $2 = 1 AND SUBSTR(conversation, 1, LENGTH($1) + 1) = $1 || ':')",
        );
        let mut rows = self.db.read(select.bind(conversation.as_str()).bind(with_threads)).await?;
        // Sorting in SQL would tempt the planner away from the index of open runs. Ids go by each machine's own clock.
        rows.sort_by_cached_key(|row| ["created_at", "seq"].map(|column| row.get::<i64>(column).ok()));
        rows.iter().map(run_from).collect()
    }

    /// All of a conversation's runs, oldest first.
    pub async fn history(&self, conversation: &ConversationId) -> Result<Vec<Run>> {
        let select = query("SELECT * FROM runs WHERE conversation = $1 ORDER BY seq").bind(conversation.as_str());
        self.db.scan(select).await?.iter().map(run_from).collect()
    }
}

pub(crate) fn run_from(row: &Row) -> Result<Run> {
    let optional = |column: &str| row.get::<Option<String>>(column);
    let (input, finished_at) = (row.text("input")?, row.get::<Option<i64>>("finished_at")?);
    // A run that failed because its input is damaged can still be listed.
    let input = from_json(&input).or_else(|error| finished_at.map(|_| Input::text(input)).ok_or(error))?;
    Ok(Run {
        id: RunId::new(row.text("id")?),
        kind: RunKind(row.text("kind")?),
        conversation: ConversationId::new(row.text("conversation")?),
        parent: optional("parent")?.map(RunId::new),
        person: Person { id: PersonId::new(row.text("person")?), role: from_name(row.text("role")?)? },
        audience: from_json(&row.text("audience")?)?,
        untrusted: row.get("untrusted")?,
        lane: match row.get::<i64>("lane")? {
            ..0 => Lane::Control,
            0 => Lane::Interactive,
            1.. => Lane::Background,
        },
        place: optional("place")?.map(Place::new),
        input,
        picks: optional("picks")?.map(|picks| from_json(&picks)).transpose()?.unwrap_or_default(),
        status: from_name(row.text("status")?)?,
        result: optional("result")?,
        created_at: row.get("created_at")?,
        finished_at,
    })
}
