//! The tools for memory and people. Errors are written for the model.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::text::{clip_middle, preview};
use banto_core::{Audience, Call, Concern, Effect, PersonId, Tool, ToolOutput, ToolSpec};
use banto_store::{Change, Kind, LinkFault, Reader, Record, Revised, StoreError};
use serde_json::{Map, Value, json};

use crate::recall::line;
use crate::{Day, MAX_NOTE_CHARS, Memory, Profile, Search, Source};

const SEARCH_RESULTS: usize = 8;
const DAY_ENTRIES: u32 = 200;
const DAY_TOKENS: u64 = 6_000;
const PROFILE_CHARS: usize = 600;
const MAX_FORGOTTEN: usize = 20;
const SHARED_IN_DOUBT: &str = " This conversation holds outside text, so it is kept as untrusted and not in core memory. \
Tell the person that sharing it again in a new direct conversation puts it there.";

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Search,
    Diary,
    Remember,
    Forget,
    LookUp,
    Link,
    Unlink,
}

struct MemoryTool {
    memory: Arc<Memory>,
    action: Action,
}

impl Memory {
    pub fn tools(self: &Arc<Self>) -> Vec<Arc<dyn Tool>> {
        use Action::*;
        let tool = |action| Arc::new(MemoryTool { memory: self.clone(), action }) as Arc<dyn Tool>;
        [Search, Diary, Remember, Forget, LookUp, Link, Unlink].map(tool).into()
    }
}

#[async_trait]
impl Tool for MemoryTool {
    fn spec(&self) -> ToolSpec {
        let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
        let date = json!({"type": "string", "description": "YYYY-MM-DD"});
        match self.action {
            Action::Search => {
                let properties = json!({"query": text, "from": date, "to": date});
                spec("searchMemory", "Search the diary, profiles and past conversations.", &["query"], properties)
            }
            Action::Diary => spec("recallDiary", "Read one day of the diary.", &["date"], json!({"date": date})),
            Action::Remember => {
                let properties = json!({
                    "text": text, "kind": {"type": "string", "enum": ["profile", "core", "diary"]},
                    "share": {"type": "boolean", "description": "With everyone; only if an admin says so"},
                });
                spec("remember", "Store something that you are asked to remember.", &["text"], properties)
            }
            Action::Forget => {
                let properties = json!({"ids": {"type": "array", "items": number}});
                spec(
                    "forget",
                    "Remove memories. Search first, to find every id that holds the fact.",
                    &["ids"],
                    properties,
                )
            }
            Action::LookUp => {
                let properties = json!({"query": text, "limit": number, "offset": number});
                spec("userLookup", "Find people by name or profile, or list them.", &[], properties)
            }
            Action::Link => {
                let properties = json!({"alias_user_id": text, "primary_user_id": text, "note": text});
                spec(
                    "linkUser",
                    "Record that two accounts are one person.",
                    &["alias_user_id", "primary_user_id"],
                    properties,
                )
            }
            Action::Unlink => spec("unlinkUser", "Undo linkUser.", &["alias_user_id"], json!({"alias_user_id": text})),
        }
    }

    fn effects(&self) -> &'static [Effect] {
        if matches!(self.action, Action::Link | Action::Unlink) { &[Effect::Writes] } else { &[Effect::Remembers] }
    }

    fn is_idempotent(&self) -> bool {
        !matches!(self.action, Action::Forget | Action::Link | Action::Unlink)
    }

    async fn concerns(&self, arguments: &Map<String, Value>, call: &Call) -> Result<Vec<Concern>, String> {
        let reaches_others = match self.action {
            Action::Link | Action::Unlink => true,
            Action::Remember => is_shared(&Args(arguments), call)? || call.audience == Audience::Everyone,
            Action::Forget => {
                let reader = self.reader(call).await?;
                let records = self.to_forget(arguments, call, &reader).await?;
                records.iter().any(|record| {
                    record.is_in_core_file()
                        || !reader.accounts.contains(&record.person)
                        || (record.is_shared() && call.person.is_trusted())
                })
            }
            _ => false,
        };
        Ok(Vec::from_iter(reaches_others.then_some(Concern::ChangesMemory)))
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        let (args, reader) = (Args(arguments), self.reader(call).await?);
        match self.action {
            Action::Search => self.search(&args, &reader).await,
            Action::Diary => self.diary(&args, &reader).await,
            Action::LookUp => self.look_up(&args, call, &reader).await,
            Action::Remember => self.remember(&args, call).await.map(ToolOutput::from),
            Action::Forget => self.forget(self.to_forget(arguments, call, &reader).await?, call, &reader).await,
            Action::Link | Action::Unlink => self.link(&args).await.map(ToolOutput::from),
        }
    }
}

impl MemoryTool {
    async fn reader(&self, call: &Call) -> Result<Reader, String> {
        self.memory.store.reader(&call.person, &call.audience).await.map_err(unusable)
    }

    async fn search(&self, args: &Args<'_>, reader: &Reader) -> Result<ToolOutput, String> {
        let (query, days) = (args.text(&["query", "q"])?, Day::range(day(args, "from")?, day(args, "to")?));
        let hits = self.memory.search(reader, &Search::new(&query, &days, SEARCH_RESULTS)).await.map_err(unusable)?;
        let (text, untrusted) = listed(hits.iter().map(|hit| &hit.record), reader);
        Ok(ToolOutput { untrusted, ..if text.is_empty() { "Nothing was found.".into() } else { text }.into() })
    }

    async fn diary(&self, args: &Args<'_>, reader: &Reader) -> Result<ToolOutput, String> {
        let date = day(args, "date")?.ok_or("`date` is missing. Give it as YYYY-MM-DD.")?.to_string();
        let entries =
            self.memory.store.records(reader, Kind::Diary, [&date, &date], DAY_ENTRIES).await.map_err(unusable)?;
        let (text, untrusted) = listed(entries.iter().rev(), reader);
        let content = (!text.is_empty()).then(|| clip_middle(&text, DAY_TOKENS));
        Ok(ToolOutput {
            untrusted,
            ..json!({"date": date, "found": content.is_some(), "content": content}).to_string().into()
        })
    }

    async fn remember(&self, args: &Args<'_>, call: &Call) -> Result<String, String> {
        let (memory, text) = (&self.memory, args.text(&["text", "content", "fact"])?);
        if !(1..=MAX_NOTE_CHARS).contains(&text.trim().chars().count()) {
            return Err(format!("`text` must have 1 to {MAX_NOTE_CHARS} characters."));
        }
        let is_shared = is_shared(args, call)?;
        let kind = match args.optional::<String>(&["kind"])?.as_deref() {
            None if is_shared => Kind::Core,
            None | Some("profile") => Kind::Fact,
            Some("core") => Kind::Core,
            Some("diary") => Kind::Diary,
            Some(_) => return Err("`kind` must be profile, core or diary.".into()),
        };
        // With outside text in the context, only an approved `share` reaches everyone.
        let usual =
            if call.marked && call.person.is_trusted() { &call.audience } else { memory.sharing(&call.audience) };
        let source =
            Source::of(&call.person, if is_shared { &Audience::Everyone } else { usual }, Some(&call.run), call.marked);
        let source = if is_shared { source } else { source.unshared(kind) };
        let doubt = if call.marked && is_shared { SHARED_IN_DOUBT } else { "" };
        let add = vec![memory.new_record(&source, kind, memory.today(), &text)];
        Ok(
            match memory.revise(&Change { add, ..Change::new(&call.person.id, "remember") }).await.map_err(unusable)? {
                Revised::Done { added, .. } => {
                    format!("Remembered, as id {}, for the audience {}.{doubt}", added[0], source.audience)
                }
                _ => "That is remembered already.".into(),
            },
        )
    }

    async fn to_forget(
        &self,
        arguments: &Map<String, Value>,
        call: &Call,
        reader: &Reader,
    ) -> Result<Vec<Record>, String> {
        let given = arguments.get("ids").or(arguments.get("id")).map(Value::to_string).unwrap_or_default();
        let mut ids: Vec<i64> = given.split(|c: char| !c.is_ascii_digit()).filter_map(|id| id.parse().ok()).collect();
        ids.sort_unstable();
        ids.dedup();
        if !(1..=MAX_FORGOTTEN).contains(&ids.len()) {
            return Err(format!("`ids` must list 1 to {MAX_FORGOTTEN} ids."));
        }
        let mut records = Vec::new();
        for id in ids {
            let record = self
                .memory
                .store
                .record(reader, id)
                .await
                .map_err(unusable)?
                .ok_or(format!("There is no memory with the id {id}."))?;
            if !reader.owns(&record) && !call.person.is_admin() {
                return Err(format!("Refused: {id} came from someone else, so only they or an admin can remove it."));
            }
            records.push(record);
        }
        Ok(records)
    }

    async fn forget(&self, records: Vec<Record>, call: &Call, reader: &Reader) -> Result<ToolOutput, String> {
        // Asking to forget something usually repeats it.
        self.memory.store.leave_unremembered(&call.run).await.map_err(unusable)?;
        let change = Change {
            remove: records.iter().map(|record| record.id).collect(),
            ..Change::new(&call.person.id, "forget")
        };
        if self.memory.revise(&change).await.map_err(unusable)? == Revised::Stale {
            return Err("One of them has just changed. Search again.".into());
        }
        let (echoes, untrusted) = listed(self.memory.echoes(reader, &records).await.map_err(unusable)?.iter(), reader);
        let more = if echoes.is_empty() { "" } else { " These are still remembered. Forget any that say the same:\n" };
        Ok(ToolOutput { untrusted, ..format!("Forgot {} memories.{more}{echoes}", records.len()).into() })
    }

    async fn look_up(&self, args: &Args<'_>, call: &Call, reader: &Reader) -> Result<ToolOutput, String> {
        let (limit, offset) = (
            args.optional::<u64>(&["limit"])?.unwrap_or(5).clamp(1, 10),
            args.optional::<u64>(&["offset"])?.unwrap_or(0),
        );
        // To link accounts, an admin who is alone needs to know of them all, though not their private facts.
        let is_admin_alone = call.person.is_admin() && matches!(call.audience, Audience::Person(_));
        let directory = if is_admin_alone { &Reader::of_everything() } else { reader };
        let query = args.optional::<String>(&["query", "name"])?.unwrap_or_default();
        let all = self.memory.look_up(directory, reader, &query).await.map_err(unusable)?;
        let page = Vec::from_iter(all.iter().skip(offset as usize).take(limit as usize));
        let show = |Profile { identity, display_name, aliases, facts }: &&Profile| {
            let aliases = aliases.iter().map(|alias| json!({"user_id": alias.id, "note": alias.note}));
            let profile = Vec::from_iter(facts.iter().map(|fact| fact.text.as_str())).join(" ");
            json!({
                "userId": identity.id, "displayName": display_name, "profile": preview(&profile, PROFILE_CHARS),
                "aliases": Value::from_iter(aliases), "alias_of": (identity.primary != identity.id).then_some(&identity.primary),
            })
        };
        let next = Some(offset + limit).filter(|next| (*next as usize) < all.len());
        let result = json!({
            "found": page.len(), "offset": offset, "hasMore": next.is_some(), "nextOffset": next, "users": Value::from_iter(page.iter().map(show)),
        });
        // Other people choose their own names.
        let is_own = |each: &&Profile| {
            reader.accounts.contains(&each.identity.id) && each.facts.iter().all(|fact| reader.trusts(fact))
        };
        Ok(ToolOutput { untrusted: !page.iter().all(is_own), ..result.to_string().into() })
    }

    async fn link(&self, args: &Args<'_>) -> Result<String, String> {
        let (store, alias) = (&self.memory.store, self.account(args, "alias_user_id").await?);
        let (fault, result) = if self.action == Action::Unlink {
            (store.unlink(&alias).await, json!({"unlinked": true, "alias_user_id": alias}))
        } else {
            let (primary, note) = (self.account(args, "primary_user_id").await?, args.optional::<String>(&["note"])?);
            let fault = store.link(&alias, &primary, note.map(|note| preview(&note, 500)).as_deref()).await;
            (fault, json!({"linked": true, "alias_user_id": alias, "primary_user_id": primary}))
        };
        fault.map_err(unusable)?.map_or(Ok(result.to_string()), |fault| Err(link_error(fault)))
    }

    async fn account(&self, args: &Args<'_>, name: &str) -> Result<PersonId, String> {
        match args.text(&[name])?.trim() {
            "" => Err(json!({"error": "invalid_user_id", "message": format!("`{name}` is empty")}).to_string()),
            id => {
                Ok(self.memory.store.identity(id).await.map_err(unusable)?.ok_or(link_error(LinkFault::NotFound))?.id)
            }
        }
    }
}

fn link_error(fault: LinkFault) -> String {
    json!({"error": fault, "message": fault.to_string()}).to_string()
}

fn is_shared(args: &Args, call: &Call) -> Result<bool, String> {
    match args.optional(&["share"])?.unwrap_or(false) {
        true if !call.person.is_trusted() => {
            Err("Refused: only an admin can share a memory with everyone. Leave `share` out.".into())
        }
        is_shared => Ok(is_shared),
    }
}

fn day(args: &Args, name: &str) -> Result<Option<Day>, String> {
    if args.0.get(name).is_some_and(|value| value == "") { Ok(None) } else { args.optional(&[name]) }
}

/// Also returns whether any is untrusted.
fn listed<'a>(records: impl Iterator<Item = &'a Record>, reader: &Reader) -> (String, bool) {
    let (mut lines, mut untrusted) = (Vec::new(), false);
    for record in records {
        let (line, is_trusted) = (line(record, reader), reader.trusts(record));
        untrusted |= !is_trusted;
        lines.push(if is_trusted { line } else { format!("<untrusted-memory>\n{line}\n</untrusted-memory>") });
    }
    (lines.join("\n"), untrusted)
}

fn unusable(error: StoreError) -> String {
    format!("Memory cannot be used: {error}.")
}
