//! Erases a person for good. Their runs stay, without any text, so that usage adds up and no old message is answered again.

use banto_core::{Input, PersonId, Step};

use crate::memories::MEMORY;
use crate::revisions::edit_core_file;
use crate::sql::{Durability, Tx, query};
use crate::{Result, Store, from_json};

const ERASED: &str = "[Erased.]";

/// `$1` is the account.
const STATEMENTS: [&str; 20] = [
    // A worker that has one of them can write no more once it is not running.
    "UPDATE runs SET status = 'cancelled', worker = NULL, finished_at = (SELECT now_ms FROM clock) WHERE person = $1 AND finished_at IS NULL",
    "DELETE FROM postings WHERE entry / 16777216 IN (SELECT id FROM memories WHERE person = $1)",
    "DELETE FROM vectors WHERE memory IN (SELECT id FROM memories WHERE person = $1)",
    "DELETE FROM changes WHERE memory IN (SELECT id FROM memories WHERE person = $1)",
    "DELETE FROM revisions WHERE id NOT IN (SELECT revision FROM changes)",
    "UPDATE revisions SET person = '' WHERE person = $1",
    "DELETE FROM memories WHERE person = $1",
    "DELETE FROM speakers WHERE person = $1",
    "DELETE FROM audiences WHERE name IN ('person:' || $1, 'from:' || $1)",
    "DELETE FROM people WHERE id = $1 AND id NOT IN ('terminal', 'api')",
    "DELETE FROM pairings WHERE person = $1",
    "DELETE FROM jobs WHERE owner = $1",
    "DELETE FROM occurrences WHERE owner = $1",
    "DELETE FROM job_requests WHERE person = $1",
    // A summary or an AI CLI's session may hold their words, and nothing shows which.
    "DELETE FROM steps WHERE (step_key LIKE 'summary/%' OR step_key LIKE 'session/%')
         AND conversation IN (SELECT conversation FROM runs WHERE person = $1)",
    "DELETE FROM steps WHERE run IN (SELECT id FROM runs WHERE person = $1)",
    "DELETE FROM approvals WHERE run IN (SELECT id FROM runs WHERE person = $1)",
    "DELETE FROM outbox WHERE finished_at IS NULL AND run IN (SELECT id FROM runs WHERE person = $1)",
    "UPDATE outbox SET body = '' WHERE run IN (SELECT id FROM runs WHERE person = $1)",
    "DELETE FROM attachments WHERE person = $1",
];

impl Store {
    /// Returns how many records and runs the accounts had.
    pub async fn erase(&self, accounts: &[PersonId]) -> Result<(i64, u64)> {
        let (mut tx, mut records, mut runs) = (self.db.begin(Durability::Synced).await?, 0, 0);
        tx.be_patient().await?;
        tx.take_turn(MEMORY).await?;
        for account in accounts.iter().map(PersonId::as_str) {
            records += tx
                .one(query("SELECT COUNT(*) AS count FROM memories WHERE person = $1").bind(account))
                .await?
                .get::<i64>("count")?;
            let notes = query("SELECT id FROM memories WHERE person = $1 AND kind = 'core' AND is_live = 1");
            for row in tx.all(notes.bind(account)).await? {
                edit_core_file(&mut tx, row.get("id")?, false).await?;
            }
            for statement in STATEMENTS {
                tx.execute(query(statement).bind(account)).await?;
            }
            let blank = query("UPDATE runs SET input = $2, result = NULL, digest = 2 WHERE person = $1");
            runs += tx.execute(blank.bind(account).bind(serde_json::to_string(&Input::text(ERASED))?)).await?;
            erase_quotes(&mut tx, account).await?;
            erase_replied_to(&mut tx, account).await?;
        }
        tx.commit().await.map(|()| (records, runs))
    }
}

/// In other people's runs, a quote or a tool's result names the account that it came from.
async fn erase_quotes(tx: &mut Tx, account: &str) -> Result<()> {
    let select = query(
        "SELECT s.conversation, s.seq, s.body, r.input FROM steps s JOIN runs r ON r.id = s.run
         WHERE REPLACE(s.body, $1, '') <> s.body",
    );
    for row in tx.all(select.bind(account)).await? {
        let body = row.text("body")?;
        // `discord:1` is not `discord:12`, and `terminal` is also a word.
        if !account.contains(':') || body.split(account).skip(1).all(|after| after.starts_with(char::is_alphanumeric)) {
            continue;
        }
        let mut step: Step = from_json(&body)?;
        match &mut step {
            Step::ToolResult { result, .. } => (result.text, result.images) = (ERASED.into(), Vec::new()),
            Step::Said { text, images, .. } => {
                let input: Input = from_json(&row.text("input")?)?;
                (*text, *images) = (input.text, input.images);
            }
            _ => continue,
        }
        let update = query("UPDATE steps SET body = $3 WHERE conversation = $1 AND seq = $2");
        tx.execute(
            update.bind(row.text("conversation")?).bind(row.get::<i64>("seq")?).bind(serde_json::to_string(&step)?),
        )
        .await?;
    }
    Ok(())
}

/// A run that replies to a message keeps it with its input, whether or not it has been read yet.
async fn erase_replied_to(tx: &mut Tx, account: &str) -> Result<()> {
    let Some((platform, id)) = account.split_once(':') else { return Ok(()) };
    let select = query("SELECT id, input FROM runs WHERE person LIKE $1 AND REPLACE(input, $2, '') <> input");
    for row in tx.all(select.bind(format!("{platform}:%")).bind(format!(r#""{id}""#))).await? {
        let mut input: Input = from_json(&row.text("input")?)?;
        let quoted = input.origin.as_mut().and_then(|origin| origin.pointer_mut("/message/quoted"));
        let Some(quoted) = quoted.filter(|quoted| quoted["author"]["id"] == id) else { continue };
        quoted.take();
        let update = query("UPDATE runs SET input = $2 WHERE id = $1");
        tx.execute(update.bind(row.text("id")?).bind(serde_json::to_string(&input)?)).await?;
    }
    Ok(())
}
