//! `banto approvals`: open questions, and the rules that answers have left.

use banto_core::{Answer, PersonId};
use banto_store::{Answered, Answering, Store};
use serde_json::json;

use crate::cli::Approvals;
use crate::fault::Fault;
use crate::terminal::{print, print_json, table};

pub async fn run(store: &Store, command: Approvals) -> Result<(), Fault> {
    match command {
        Approvals::List(format) => {
            let (open, rules) = (store.open_questions(None).await?, store.rules().await?);
            if format.json {
                return Ok(print_json(&json!({"open": open, "rules": rules}))?);
            }
            for asked in &open {
                print(&format!("{} in {}:\n{}\n", asked.id, asked.conversation, asked.question))?;
            }
            let rows = rules.into_iter().map(|rule| {
                let scope =
                    if rule.answer == Some(Answer::Always) { "always".into() } else { rule.conversation.to_string() };
                [rule.id, scope, rule.rule.unwrap_or_default()]
            });
            Ok(print(&format!("Open questions: {}\n\n{}", open.len(), table(["RULE", "WHERE", "ALLOWS"], rows)))?)
        }
        Approvals::Answer { id, answer } => {
            let by = &PersonId::new("terminal");
            match store.answer(&Answering { id: &id, text: &answer, by, source_id: None, owner: None }).await? {
                Answered::Taken(_) => {
                    Ok(print("Answered. The run goes on in the daemon, or in a terminal on its conversation.")?)
                }
                Answered::NotUnderstood => Err(Fault::Usage("answer yes, no, conversation or always".into())),
                Answered::NotOpen => {
                    Err(Fault::Failed(format!("no open question has the id {id}; `banto approvals list` shows them")))
                }
            }
        }
        Approvals::Revoke { id } => match store.revoke(&id).await? {
            true => Ok(print("Revoked.")?),
            false => Err(Fault::Failed(format!("no rule has the id {id}; `banto approvals list` shows them"))),
        },
    }
}
