//! Questions to admins, their answers, and the rules that some answers leave.

use std::time::Duration;

use banto_core::settings::Value;
use banto_core::{Answer, Approval, ConversationId, Lang, PersonId, PieceKind, Question, Run, RunId, WorkerId};
use schemars::JsonSchema;
use serde::Serialize;

use crate::leases::check_lease;
use crate::outbox::insert_piece;
use crate::sql::{Durability, Row, query};
use crate::{Lease, Result, Store, from_json, from_name, name_of};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Asked {
    pub id: String,
    pub run: RunId,
    pub conversation: ConversationId,
    pub question: String,
    /// With any, it is answered by one's number or in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    pub answer: Option<Answer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chosen: Option<String>,
    /// What it covers, if it was approved for the conversation or always.
    pub rule: Option<String>,
    /// The id of the outbox piece that shows it.
    #[serde(skip)]
    pub piece: String,
    /// Unix milliseconds.
    #[serde(skip)]
    pub asked_at: i64,
}

impl Asked {
    /// The choice that has this text as its number or its label.
    pub fn choice(&self, text: &str) -> Option<&String> {
        let numbered =
            u64::parse(text.trim()).ok().and_then(|number| self.choices.get((number as usize).checked_sub(1)?));
        numbered.or_else(|| self.choices.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim())))
    }

    /// The answer, with the words that were chosen. `None` if the text is no answer to this question.
    pub fn read(&self, text: &str) -> Option<(Answer, Option<String>)> {
        if self.choices.is_empty() || text.trim().is_empty() {
            return Answer::parse(text).map(|answer| (answer, None));
        }
        Some((Answer::Once, Some(self.choice(text).map_or(text.trim(), String::as_str).into())))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Answered {
    Taken(Answer),
    /// It was answered before, has expired or is superseded.
    NotOpen,
    NotUnderstood,
}

pub struct Answering<'a> {
    pub id: &'a str,
    pub text: &'a str,
    pub by: &'a PersonId,
    pub source_id: Option<&'a str>,
    /// A terminal that will show the rest of the run.
    pub owner: Option<&'a WorkerId>,
}

impl Store {
    /// The state of the run's question with this key. If no rule answers a new one, it is stored and put in the outbox.
    pub async fn ask(
        &self,
        lease: &Lease,
        run: &Run,
        key: &str,
        question: &Question,
        lang: Lang,
        patience: Duration,
    ) -> Result<Approval> {
        let mut tx = self.db.begin(Durability::Written).await?;
        check_lease(&mut tx, lease).await?;
        let earlier = query(
            "SELECT *, expires_at - (SELECT now_ms FROM clock) AS time_left FROM approvals WHERE run = $1 AND step_key = $2",
        );
        if let Some(row) = tx.optional(earlier.bind(run.id.as_str()).bind(key)).await? {
            return Ok(match answer_in(&row)? {
                Some(_) if let Some(words) = row.get("chosen")? => Approval::Chosen(words),
                Some(Answer::Deny) => Approval::Denied { by: row.text("answered_by")? },
                Some(_) => Approval::Granted { by: row.text("answered_by")? },
                None if row.get::<i64>("time_left")? <= 0 => Approval::Expired,
                None => Approval::Pending { until: row.get("expires_at")? },
            });
        }

        let rule = query(
            "SELECT id FROM approvals WHERE standing = 1 AND (answer = 'always' AND always_rule = $1
                 OR answer = 'conversation' AND conversation_rule = $2 AND conversation = $3) LIMIT 1",
        );
        let rule = rule.bind(question.always_rule.as_str()).bind(question.conversation_rule.as_str());
        if let Some(row) = tx.optional(rule.bind(run.conversation.as_str())).await? {
            return Ok(Approval::Granted { by: format!("the rule {}", row.text("id")?) });
        }

        let insert = query(
            "INSERT INTO approvals (id, run, step_key, conversation, question, conversation_rule, always_rule, created_at,
                                    expires_at, choices)
             VALUES ($1, $2, $3, $4, $5, $6, $7, (SELECT now_ms FROM clock), (SELECT now_ms FROM clock) + $8, $9)
             RETURNING expires_at",
        )
        .bind(banto_core::unique_id())
        .bind(run.id.as_str())
        .bind(key)
        .bind(run.conversation.as_str())
        .bind(question.text.text(lang))
        .bind(question.conversation_rule.as_str())
        .bind(question.always_rule.as_str())
        .bind(patience.as_millis() as i64)
        .bind(serde_json::to_string(&Vec::from_iter(question.choices.iter().map(|choice| choice.text(lang))))?);
        let until = tx.one(insert).await?.get("expires_at")?;
        insert_piece(&mut tx, &run.id, key, None, PieceKind::Question, question.text.text(lang)).await?;
        tx.commit().await?;
        Ok(Approval::Pending { until })
    }

    /// Wakes the run, if the answer is taken.
    pub async fn answer(&self, answering: &Answering<'_>) -> Result<Answered> {
        let asked = self.db.read(query("SELECT * FROM approvals WHERE id = $1").bind(answering.id)).await?;
        let Some(asked) = asked.first().map(asked_from).transpose()? else { return Ok(Answered::NotOpen) };
        let Some((answer, chosen)) = asked.read(answering.text) else { return Ok(Answered::NotUnderstood) };
        let mut tx = self.db.begin(Durability::Synced).await?;
        let update = query(
            "UPDATE approvals SET answer = $2, answered_by = $3, source_id = $4, standing = $5, chosen = $6
             WHERE id = $1 AND answer IS NULL AND expires_at > (SELECT now_ms FROM clock)
               AND run IN (SELECT id FROM runs WHERE finished_at IS NULL AND cancelling = 0)
             RETURNING run",
        )
        .bind(answering.id)
        .bind(name_of(&answer)?)
        .bind(answering.by.as_str())
        .bind(answering.source_id)
        .bind(matches!(answer, Answer::Conversation | Answer::Always))
        .bind(chosen);
        let Some(row) = tx.optional(update).await? else { return Ok(Answered::NotOpen) };
        let wake = query(
            "UPDATE runs SET woken = 1, wake_at = 0, status = CASE status WHEN 'waiting' THEN 'queued' ELSE status END,
                 owner = COALESCE($2, owner),
                 lease_until = CASE WHEN $2 IS NULL THEN lease_until ELSE (SELECT now_ms FROM clock) + $3 END,
                 worker = CASE status WHEN 'waiting' THEN COALESCE($2, worker) ELSE COALESCE(worker, $2) END
             WHERE id = $1",
        );
        tx.execute(wake.bind(row.text("run")?).bind(answering.owner.map(WorkerId::as_str)).bind(self.lease_ms()))
            .await?;
        tx.commit().await?;
        Ok(Answered::Taken(answer))
    }

    /// The questions that can be answered now, oldest first.
    pub async fn open_questions(&self, conversation: Option<&ConversationId>) -> Result<Vec<Asked>> {
        let select = query(
            "SELECT a.* FROM runs r JOIN approvals a ON a.run = r.id
             WHERE r.finished_at IS NULL AND r.cancelling = 0 AND COALESCE($1, r.conversation) = r.conversation
               AND a.answer IS NULL AND a.expires_at > (SELECT now_ms FROM clock)
             ORDER BY a.id",
        );
        self.db.read(select.bind(conversation.map(ConversationId::as_str))).await?.iter().map(asked_from).collect()
    }

    /// The run's last question that is no longer open. Another may have followed it already.
    pub async fn closed_question(&self, run: &RunId) -> Result<Option<Asked>> {
        let select = query("SELECT * FROM approvals WHERE run = $1 ORDER BY id DESC LIMIT 2");
        let latest =
            self.db.read(select.bind(run.as_str())).await?.iter().map(asked_from).collect::<Result<Vec<_>>>()?;
        let Some(last) = latest.first() else { return Ok(None) };
        let open = self.open_questions(Some(&last.conversation)).await?;
        Ok(latest.into_iter().find(|asked| open.iter().all(|open| open.id != asked.id)))
    }

    /// All that were ever asked in a conversation, oldest first.
    pub async fn questions(&self, conversation: &ConversationId) -> Result<Vec<Asked>> {
        let select = query("SELECT * FROM approvals WHERE conversation = $1 ORDER BY id").bind(conversation.as_str());
        self.db.read(select).await?.iter().map(asked_from).collect()
    }

    /// The run whose question was answered by the message with this id.
    pub async fn answered_with(&self, conversation: &ConversationId, source_id: &str) -> Result<Option<RunId>> {
        let select = query("SELECT run FROM approvals WHERE conversation = $1 AND source_id = $2");
        let rows = self.db.read(select.bind(conversation.as_str()).bind(source_id)).await?;
        rows.first().map(|row| row.text("run").map(RunId::new)).transpose()
    }

    pub async fn rules(&self) -> Result<Vec<Asked>> {
        self.db
            .read(query("SELECT * FROM approvals WHERE standing = 1 ORDER BY id"))
            .await?
            .iter()
            .map(asked_from)
            .collect()
    }

    /// False if there is no such rule.
    pub async fn revoke(&self, id: &str) -> Result<bool> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        let changed =
            tx.execute(query("UPDATE approvals SET standing = 0 WHERE id = $1 AND standing = 1").bind(id)).await?;
        tx.commit().await?;
        Ok(changed > 0)
    }
}

fn answer_in(row: &Row) -> Result<Option<Answer>> {
    row.get::<Option<String>>("answer")?.map(from_name).transpose()
}

fn asked_from(row: &Row) -> Result<Asked> {
    let answer = answer_in(row)?;
    let rule = match answer {
        Some(Answer::Conversation) => Some(row.text("conversation_rule")?),
        Some(Answer::Always) => Some(row.text("always_rule")?),
        _ => None,
    };
    let (run, conversation) = (RunId::new(row.text("run")?), ConversationId::new(row.text("conversation")?));
    let (piece, asked_at) = (format!("{run}/{}", row.text("step_key")?), row.get("created_at")?);
    let choices = row.get::<Option<String>>("choices")?.map(|list| from_json(&list)).transpose()?.unwrap_or_default();
    let (id, question, chosen) = (row.text("id")?, row.text("question")?, row.get("chosen")?);
    Ok(Asked { id, run, conversation, question, choices, answer, chosen, rule, piece, asked_at })
}
