//! `banto people`: whom banto knows, which accounts are one person's, and erasing someone.

use std::io::IsTerminal;

use banto_chat::ChatId;
use banto_core::settings::Value;
use banto_core::{Person, PersonId, notice};
use banto_memory::Memory;
use banto_store::{LinkFault, Reader};
use clap::{Args, Subcommand};

use super::memory::{View, listed};
use crate::config::Config;
use crate::fault::Fault;
use crate::terminal::{print, print_json, table};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct People {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    view: View,
}

#[derive(Subcommand)]
enum Command {
    /// List every account, as with no command
    List(View),
    /// Show the profiles of those with this id, name or fact
    Show {
        query: String,
        #[command(flatten)]
        view: View,
    },
    /// Make two accounts one person, with one memory. Each keeps its role
    Link {
        alias: String,
        primary: String,
        /// How you know
        #[arg(long)]
        note: Option<String>,
    },
    /// Part an alias from its primary
    Unlink { alias: String },
    /// Erase for good all that came from a person, on all their linked accounts
    Forget { account: String },
}

pub async fn run(config: &Config, memory: &Memory, people: People) -> Result<(), Fault> {
    let (store, everyone) = (&memory.store, Reader::of_everything());
    let done = |fault: Option<LinkFault>, what| {
        fault.map_or_else(|| Ok(print(what)?), |fault| Err(Fault::Failed(fault.to_string())))
    };
    match people.command.unwrap_or(Command::List(people.view)) {
        Command::List(view) => {
            let all = memory.look_up(&everyone, &view.reader(memory).await?, "").await?;
            let rows = all.iter().map(|each| {
                let (id, primary) = (&each.identity.id, &each.identity.primary);
                [
                    id.to_string(),
                    each.display_name.clone(),
                    if id == primary { String::new() } else { primary.to_string() },
                    each.facts.len().to_string(),
                ]
            });
            Ok(if view.format.json {
                print_json(&all)
            } else {
                print(&table(["ACCOUNT", "NAME", "ALIAS OF", "FACTS"], rows))
            }?)
        }
        Command::Show { query, view } => {
            let found = memory.look_up(&everyone, &view.reader(memory).await?, &query).await?;
            let profiles = found
                .iter()
                .map(|each| format!("# {} {}\n{}", each.identity.id, each.display_name, listed(each.facts.iter())));
            let text = profiles.reduce(|all, next| all + "\n\n" + &next).unwrap_or_else(|| "Nobody was found.".into());
            let hint =
                if view.all || found.is_empty() { "" } else { "\n\n--all adds the facts that only others may see." };
            Ok(if view.format.json { print_json(&found) } else { print(&(text + hint)) }?)
        }
        Command::Link { alias, primary, note } => done(
            store.link(&account(memory, &alias).await?, &account(memory, &primary).await?, note.as_deref()).await?,
            "Linked.",
        ),
        Command::Unlink { alias } => done(store.unlink(&account(memory, &alias).await?).await?, "Unlinked."),
        Command::Forget { account } => forget(config, memory, &account).await,
    }
}

async fn account(memory: &Memory, id: &str) -> Result<PersonId, Fault> {
    let unknown = || Fault::Failed(format!("no account has the id {id}; `banto people` lists them"));
    Ok(memory.store.identity(id.trim()).await?.ok_or_else(unknown)?.id)
}

pub async fn forget(config: &Config, memory: &Memory, id: &str) -> Result<(), Fault> {
    // Someone who only gave commands has runs, though banto never learnt their name.
    let known = account(memory, id).await;
    let is_known = known.is_ok();
    let id = match (known, ChatId::parse(id)) {
        (Err(_), Ok(on @ ChatId::On(..))) => PersonId::new(on.to_string()),
        (known, _) => known?,
    };
    let accounts = memory.store.accounts(&id).await?;
    let names = Vec::from_iter(accounts.iter().map(PersonId::as_str)).join(", ");
    let question = notice!(
        "Erase all that came from {names}? This cannot be undone.",
        "{names} の記録をすべて消去しますか? 元に戻せません。"
    );
    if std::io::stdin().is_terminal() && !crate::terminal::confirm(config, &question, false)? {
        return Err(Fault::Reported);
    }
    let (records, runs) = memory.store.erase(&accounts).await?;
    memory.update_core_file().await;
    if accounts.contains(&Person::operator().id) {
        let _ = std::fs::remove_file(config.home.chat_history());
    }
    let unscrubbed = |error| {
        Fault::Failed(format!(
            "{names} is erased, but old text may remain in the database's free space: {error}. Run this again."
        ))
    };
    memory.store.scrub().await.map_err(unscrubbed)?;
    if !is_known && runs == 0 {
        return Err(Fault::Failed(format!("nothing is stored from {names}; `banto people` lists the accounts")));
    }
    Ok(print(&format!("Erased {names}: {records} records, and the text of {runs} runs."))?)
}
