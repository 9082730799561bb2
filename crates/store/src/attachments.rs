//! Files on their way between a person and a worker with another home. On SQLite the workspace is the only copy.

use banto_core::{ConversationId, PersonId};

use crate::sql::{Durability, Row, query};
use crate::{Result, Store};

impl Store {
    /// Without a conversation, `name` is the id of the piece that sends it, and it is deleted with that piece's delivery.
    pub async fn keep_attachment(
        &self,
        name: &str,
        conversation: Option<&ConversationId>,
        person: &PersonId,
        body: &[u8],
    ) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let insert = query(
            "INSERT INTO attachments (name, conversation, person, created_at, body)
             VALUES ($1, $2, $3, (SELECT now_ms FROM clock), $4) ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(name).bind(conversation.map(ConversationId::as_str)).bind(person.as_str());
        self.db.write(Durability::Synced, insert.bind(body.to_vec())).await.map(drop)
    }

    pub async fn attachment(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let rows = self.db.read(query("SELECT body FROM attachments WHERE name = $1").bind(name)).await?;
        rows.first().map(|row| row.get("body")).transpose()
    }

    /// The names of those that were sent in a conversation.
    pub async fn attachments(&self, conversation: &ConversationId) -> Result<Vec<String>> {
        let select = query("SELECT name FROM attachments WHERE conversation = $1").bind(conversation.as_str());
        self.db.read(select).await?.iter().map(|row| row.text("name")).collect()
    }

    /// The messages that have `part` in them, as they are stored, each with where and by whom it was sent.
    pub async fn messages_with(&self, part: &str) -> Result<Vec<(ConversationId, PersonId, String)>> {
        let select = query(
            "SELECT conversation, person, input AS body FROM runs WHERE REPLACE(input, $1, '') <> input
             UNION ALL
             SELECT r.conversation, r.person, s.body FROM steps s JOIN runs r ON r.id = s.run
             WHERE s.step_key = 'said' AND REPLACE(s.body, $1, '') <> s.body",
        );
        let message = |row: &Row| {
            Ok((ConversationId::new(row.text("conversation")?), PersonId::new(row.text("person")?), row.text("body")?))
        };
        self.db.scan(select.bind(part)).await?.iter().map(message).collect()
    }
}
