//! `banto memory`: what banto remembers, as its operator sees it.

use std::io::Read;

use banto_core::settings::Value;
use banto_core::text::{self, preview};
use banto_core::{Audience, ConversationId, Input, NewRun, Person, RunKind, Status};
use banto_memory::{ALL_DAYS, Day, MAX_ENTRY_BYTES, Memory, Search, Source};
use banto_runtime::Scope;
use banto_store::{Change, Kind, Reader, Record, Revised, Revision, Trust, Undone};
use clap::builder::RangedU64ValueParser;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::app::App;
use crate::built_in;
use crate::cli::Format;
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::terminal::{Mode, Terminal, print, print_json, warn};

const MAX_INPUT_BYTES: u64 = 256 << 20;
/// Entries in one revision, so that a daemon beside this is not kept from the database for long.
const ENTRIES_AT_ONCE: usize = 500;
/// Of 32 records each, that a search embeds first.
const CATCH_UP_BATCHES: usize = 8;
const NOTHING: &str = "Nothing.";
const SHOWN_CHANGES: usize = 20;
const SHOWN_DAYS: u64 = 7;
const SHOWN_RECORDS: u32 = 500;

#[derive(Subcommand)]
pub enum MemoryCommand {
    /// Add a diary entry that is shared with everyone
    Add {
        /// The entry, or - to read it from stdin
        #[arg(required = true)]
        text: Vec<String>,
        /// Its day [default: today]
        #[arg(long, value_name = "YYYY-MM-DD", value_parser = Day::parse)]
        date: Option<Day>,
        /// The text is many entries, one {"text", "date"} on each line
        #[arg(long)]
        jsonl: bool,
    },
    /// Search the diary, profiles and past conversations
    Search {
        #[arg(required = true)]
        query: Vec<String>,
        /// How many results, up to 1000
        #[arg(long, default_value_t = Search::USUAL_LIMIT, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1000))]
        limit: usize,
        /// The first day
        #[arg(long, value_name = "YYYY-MM-DD", value_parser = Day::parse)]
        from: Option<Day>,
        /// The last day
        #[arg(long, value_name = "YYYY-MM-DD", value_parser = Day::parse)]
        to: Option<Day>,
        #[command(flatten)]
        view: View,
    },
    /// Show core memory, your profile and the last week's diary, or else one day or one record
    Show {
        #[arg(value_name = "YYYY-MM-DD|ID")]
        what: Option<String>,
        #[command(flatten)]
        view: View,
    },
    /// Remove records, which can be undone, or erase a person, which cannot
    Forget {
        #[arg(value_name = "ID", required_unless_present = "person", conflicts_with = "person")]
        ids: Vec<i64>,
        /// The same as `banto people forget`
        #[arg(long, value_name = "ACCOUNT")]
        person: Option<String>,
    },
    /// List the latest changes, whoever they are about
    History {
        /// How many
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: u32,
        #[command(flatten)]
        format: Format,
    },
    /// Revert a change
    Undo {
        /// [default: the latest that is not undone]
        revision: Option<i64>,
    },
    /// Make all the vectors that are missing for search by meaning, now
    Index,
    /// Have a model merge, rewrite and delete records
    Tidy,
}

#[derive(Args, Clone, Copy)]
pub struct View {
    /// Also what only other people may see
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub format: Format,
}

impl View {
    pub async fn reader(self, memory: &Memory) -> Result<Reader, Fault> {
        Ok(if self.all { Reader::of_everything() } else { memory.store.reader_alone(&Person::operator()).await? })
    }
}

pub async fn run(config: &Config, memory: &Memory, command: MemoryCommand) -> Result<(), Fault> {
    match command {
        MemoryCommand::Add { text, date, jsonl } => add(config, memory, &text, date, jsonl).await,
        MemoryCommand::Search { query, limit, from, to, view } => {
            let (query, days) = (query.join(" "), Day::range(from, to));
            if days[0] > days[1] {
                return Err(Fault::Usage("--from is later than --to; swap them".into()));
            }
            if let Err(fault) = embed(config, memory, CATCH_UP_BATCHES).await {
                warn(&format!("warning: some records are found by their words alone: {}", fault.into_text()));
            }
            let hits = memory.search(&view.reader(memory).await?, &Search::new(&query, &days, limit)).await?;
            Ok(if view.format.json { print_json(&hits) } else { print(&listed(hits.iter().map(|hit| &hit.record))) }?)
        }
        MemoryCommand::Show { what, view } => show(memory, what.as_deref(), view).await,
        MemoryCommand::Forget { person: Some(person), .. } => super::people::forget(config, memory, &person).await,
        MemoryCommand::Forget { ids, .. } => forget(memory, ids).await,
        MemoryCommand::History { limit, format } => {
            let revisions = memory.store.revisions(&Reader::of_everything(), None, limit).await?;
            let lines = Vec::from_iter(revisions.iter().map(|revision| describe(config, revision)));
            Ok(if format.json { print_json(&revisions) } else { print(&lines.join("\n")) }?)
        }
        MemoryCommand::Undo { revision } => match memory.store.undo(revision, &Person::operator().id).await? {
            Undone::Yes(undone, undoing) => {
                memory.update_core_file().await;
                Ok(print(&format!(
                    "Revision {undone} is undone, by revision {undoing}. `banto memory history` shows what that changed."
                ))?)
            }
            Undone::NoSuchRevision => {
                Err(Fault::Failed("there is no such revision to undo; `banto memory history` lists them".into()))
            }
            Undone::Blocked(later) => {
                Err(Fault::Failed(format!("revision {later} has changed the same records since; undo that first")))
            }
        },
        MemoryCommand::Index if memory.embedder.is_none() => Err(Fault::Usage(
            "no model for embeddings is set. Run `banto init embeddings`, or set EMBEDDING_MODEL.".into(),
        )),
        MemoryCommand::Index => {
            embed(config, memory, usize::MAX).await?;
            Ok(print("Everything can be found by its meaning.")?)
        }
        MemoryCommand::Tidy => tidy(config).await,
    }
}

/// A command has no background, so it does this itself.
async fn embed(config: &Config, memory: &Memory, batches: usize) -> Result<(), Fault> {
    if memory.embedder.is_none() {
        return Ok(());
    }
    built_in::provide_embeddings(config).await?;
    memory.catch_up().await;
    memory.embed_new(batches).await.map_err(|why| Fault::Failed(memory.redactor.redact(why)))?;
    match memory.next_to_embed().await? {
        Some(_) if batches < usize::MAX => Err(Fault::Failed("`banto memory index` embeds the rest.".into())),
        _ => Ok(()),
    }
}

async fn forget(memory: &Memory, mut ids: Vec<i64>) -> Result<(), Fault> {
    ids.sort_unstable();
    ids.dedup();
    let (everyone, mut records) = (Reader::of_everything(), Vec::new());
    for id in &ids {
        records.extend(memory.store.record(&everyone, *id).await?);
    }
    let Revised::Done { revision, .. } =
        memory.revise(&Change { remove: ids, ..Change::new(&Person::operator().id, "forget") }).await?
    else {
        return Err(Fault::Failed(
            "not all of those ids are in memory, so nothing was removed; `banto memory search` gives ids".into(),
        ));
    };
    print(&format!("Forgotten. `banto memory undo {revision}` brings it back."))?;
    // Other people's records are shown only to someone who asks for them.
    let reader = memory.store.reader_alone(&Person::operator()).await?;
    let echoes = memory.echoes(&reader, &records).await?;
    if !echoes.is_empty() {
        print(&format!("These are still remembered, and may say the same:\n{}", listed(echoes.iter())))?;
    }
    Ok(())
}

async fn tidy(config: &Config) -> Result<(), Fault> {
    let app = App::start(config, ModelChoice::require(config).await?, Scope::Own).await?;
    let result = async {
        let mut terminal = Terminal::new(&app.runtime, ConversationId::new("tidy"), Mode::Ask);
        let new = NewRun { kind: RunKind::tidy(), ..terminal.message(Input::text("Tidy memory.")) };
        let run = terminal.send(new).await?.map_err(|refusal| super::ask::refused(config, &refusal))?;
        if run.status == Status::Done { Ok(()) } else { Err(Fault::Reported) }
    };
    let result = result.await;
    app.stop().await;
    result
}

#[derive(Deserialize)]
struct Entry {
    text: String,
    date: Option<String>,
}

async fn add(
    config: &Config,
    memory: &Memory,
    words: &[String],
    date: Option<Day>,
    is_many: bool,
) -> Result<(), Fault> {
    let text = if words == ["-"] { read_stdin()? } else { words.join(" ") };
    let usual = date.unwrap_or(Day(memory.today()));
    let checked = |day, text: String| match text.trim().len() {
        0 => Err("the entry is empty".to_owned()),
        1..=MAX_ENTRY_BYTES => Ok((day, text)),
        _ => Err(format!("the entry is over the limit of {MAX_ENTRY_BYTES} bytes; add it in parts")),
    };
    let read_line = |line: &str| {
        let entry: Entry = serde_json::from_str(line)
            .map_err(|error| format!(r#"it is not like {{"text": "…", "date": "2026-03-08"}}: {error}"#))?;
        checked(entry.date.as_deref().map_or(Ok(usual), Day::parse)?, entry.text)
    };
    let entries: Result<Vec<_>, _> = match is_many && !text.trim().is_empty() {
        false => checked(usual, text).map(|entry| vec![entry]),
        true => {
            let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
            lines
                .map(|(number, line)| read_line(line).map_err(|why| format!("line {number}: {why}. Nothing was added")))
                .collect()
        }
    };
    let (source, mut ids) = (Source::of(&Person::operator(), &Audience::Everyone, None, false), Vec::new());
    for some in entries.map_err(Fault::Usage)?.chunks(ENTRIES_AT_ONCE) {
        let add = some.iter().map(|(day, text)| memory.new_record(&source, Kind::Diary, day.0, text)).collect();
        if let Revised::Done { added, .. } =
            memory.revise(&Change { add, ..Change::new(&source.person, "add") }).await?
        {
            ids.extend(added);
        }
    }
    if let Err(fault) = embed(config, memory, usize::MAX).await {
        warn(&format!("warning: for now it is found by its words alone: {}", fault.into_text()));
    }
    Ok(print(&match ids[..] {
        [] => "That is in the diary already.".into(),
        [id] => format!("Added, as id {id}."),
        _ => format!("Added {} entries.", ids.len()),
    })?)
}

fn read_stdin() -> Result<String, Fault> {
    let mut bytes = Vec::new();
    if std::io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_INPUT_BYTES {
        return Err(Fault::Usage(format!("stdin is over the limit of {MAX_INPUT_BYTES} bytes; add it in parts")));
    }
    text::decode(&bytes).ok_or_else(|| Fault::Usage("stdin is not text; send UTF-8".into()))
}

async fn show(memory: &Memory, what: Option<&str>, view: View) -> Result<(), Fault> {
    let (store, reader) = (&memory.store, view.reader(memory).await?);
    let diary = async |days| {
        store.records(&reader, Kind::Diary, days, SHOWN_RECORDS).await.map(|all| Vec::from_iter(all.into_iter().rev()))
    };
    if let Some(what) = what {
        let day = Day::parse(what).map(|day| day.to_string());
        let records = match (what.parse(), &day) {
            (Ok(id), _) => {
                let unknown =
                    || Fault::Failed(format!("no record that you can see has the id {id}; --all shows other people's"));
                vec![store.record(&reader, id).await?.ok_or_else(unknown)?]
            }
            (_, Ok(day)) => diary([day, day]).await?,
            (_, Err(why)) => return Err(Fault::Usage(format!("{why}, or give a record's id"))),
        };
        return Ok(if view.format.json { print_json(&records) } else { print(&listed(records.iter())) }?);
    }
    memory.update_core_file().await;
    let (core, first_day) = (memory.read_core_file().map_err(Fault::Failed)?, memory.days_ago(SHOWN_DAYS - 1));
    let mut notes = store.records(&reader, Kind::Core, ALL_DAYS, SHOWN_RECORDS).await?;
    notes.retain(|note| !note.is_in_core_file());
    let profile = store.profile(&reader, &store.accounts(&Person::operator().id).await?).await?;
    let diary = diary([&first_day, ALL_DAYS[1]]).await?;
    if view.format.json {
        return Ok(print_json(&json!({"core": core, "notes": notes, "profile": profile, "diary": diary}))?);
    }
    let ([notes, profile, diary], file) =
        ([notes, profile, diary].map(|records| listed(records.iter())), memory.core_file.display());
    let core = if core.is_empty() { NOTHING } else { &core };
    Ok(print(&format!(
        "# Core memory ({file})\n{core}\n\n# Notes\n{notes}\n\n# Your profile\n{profile}\n\n# Diary, since {first_day}\n{diary}"
    ))?)
}

pub fn listed<'a>(records: impl Iterator<Item = &'a Record>) -> String {
    let entry = |Record { id, day, kind, audience, trust, text, .. }: &Record| {
        let (kind, doubt) =
            (format!("{kind:?}").to_lowercase(), if *trust == Trust::Untrusted { ", untrusted" } else { "" });
        format!("{day}  id {id}  ({kind}, {audience}{doubt})\n  {}", text.replace('\n', "\n  "))
    };
    records.map(entry).reduce(|all, next| all + "\n" + &next).unwrap_or_else(|| NOTHING.into())
}

fn describe(config: &Config, Revision { id, created_at, person, reason, undoes, added, removed }: &Revision) -> String {
    let time =
        config.zone.to_datetime(Timestamp::from_millisecond(*created_at).unwrap_or_default()).strftime("%F %H:%M");
    let undoes = undoes.map(|undone| format!(" of {undone}")).unwrap_or_default();
    let changes = removed.iter().map(|record| ('-', record)).chain(added.iter().map(|record| ('+', record)));
    let lines: String = changes
        .take(SHOWN_CHANGES)
        .map(|(sign, record)| format!("\n  {sign} id {}: {}", record.id, preview(&record.text, 100)))
        .collect();
    let more = if added.len() + removed.len() > SHOWN_CHANGES { "\n  … --json gives the rest" } else { "" };
    format!(
        "Revision {id}  {time}  {reason}{undoes}, for {person}: {} added, {} removed{lines}{more}",
        added.len(),
        removed.len()
    )
}
