//! `banto approvals`: open questions, and the rules that answers have left.

use banto_core::{Answer, Person};
use banto_store::{Answered, Answering, Store};
use clap::Subcommand;
use serde_json::json;

use crate::cli::Format;
use crate::fault::Fault;
use crate::terminal::{print, print_json, table};

#[derive(Subcommand)]
pub enum Approvals {
    /// List the open questions and the standing rules
    List(Format),
    /// Answer an open question
    Answer {
        id: String,
        /// yes, no, conversation or always; for a question with choices, a number or words
        answer: String,
    },
    /// End a standing rule
    Revoke { id: String },
}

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
            refuse_if_pinned(store, &id, &answer).await?;
            let by = &Person::operator().id;
            match store.answer(&Answering { id: &id, text: &answer, by, source_id: None, owner: None }).await? {
                Answered::Taken(_) => Ok(print(
                    "Answered. The run goes on in `banto serve`, or in `banto chat --conversation` with its conversation.",
                )?),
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

/// A daemon would take the run up, and fail it for want of the flags that it was asked with.
async fn refuse_if_pinned(store: &Store, id: &str, answer: &str) -> Result<(), Fault> {
    let Some(asked) = store.open_questions(None).await?.into_iter().find(|asked| asked.id == id) else { return Ok(()) };
    let flags = store.run(&asked.run).await?.map(|run| run.input.insists_on.join(" ")).unwrap_or_default();
    if flags.is_empty() {
        return Ok(());
    }
    let conversation = asked.conversation;
    Err(Fault::Usage(format!(
        "this was asked with {flags}, so answer with `banto ask {flags} --conversation {conversation} {answer}`"
    )))
}
