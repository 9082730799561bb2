//! Karakuri-Agent: a `.env`, and a data folder of Markdown files, SQLite databases and JSON.

mod sessions;
mod social;

use std::path::Path;

use banto_core::{PersonId, Place};
use banto_memory::{CORE_SHARE, MemoryConfig};
use banto_store::Kind;
use banto_store::files::CORE_MEMORY;

use super::files::MEMORY_ROOM;
use super::folder::{Folder, day_in_name, text, time};
use super::haul::{Haul, Record};
use super::settings::Settings;

/// What it did with nothing set, and what makes banto a character in the same way.
const AS_IT_WAS: [(&str, &str); 6] = [
    ("TIMEZONE", "Asia/Tokyo"),
    ("BANTO_LANG", "ja"),
    ("AGENT_BACKEND", "native"),
    ("AUTO_REPLY_CHANNELS", "*"),
    ("QUIET_MODE", "true"),
    ("MEMORY_PUBLIC", "true"),
];
/// Of the default `MEMORY_PROMPT_TOKENS`, core memory is sure to get this many.
const CORE_TOKENS: u64 = MemoryConfig::DEFAULT_PROMPT_TOKENS * CORE_SHARE / 100;
const DIFFERENCES: [&str; 8] = [
    "A job writes to the diary only if it calls `remember`. Maintenance tidies core memory by the paragraph, and leaves alone one that you edit.",
    "Notifications are answered in each provider's own rounds. A cron job can post and read posts, but cannot list notifications.",
    "Mentions are answered too, and so are DMs from admins and from those whom you pair. Other bots are not, but for karakuri-world's.",
    "All imported memory is shared with everyone. What banto learns in a DM or a private channel stays there.",
    "Where others have spoken, imported history included, an admin approves postMessage and manageCron with a button. A DM, or /new, avoids that.",
    "manageCron keeps a job in the database, and its reply is posted where it was asked for. A job has that tool only with `tools: default, manageCron`.",
    "Budgets are on: see DAILY_TOKEN_BUDGET, and SNS_DAILY_POSTS for social accounts.",
    "Admins also get tools for files and commands, in the home's workspace.",
];

/// The error names what an installation would have.
pub fn read(folder: &Folder) -> Result<Haul, &'static str> {
    let mut haul = Haul { settings: Settings::read(folder), ..Haul::default() };
    let data = folder.first_of(haul.settings.get("DATA_DIR").into_iter().chain(["data"]));
    let is_own = |data: &_| {
        super::Program::Karakuri.keeps_data_in(data)
            || ["AGENT.md", "sessions", "memory"].iter().any(|name| Path::join(data, name).exists())
    };
    let data = data.filter(|data| is_own(data)).ok_or("data folder with a diary, sessions or AGENT.md")?;

    files(folder, &data, &mut haul);
    people(folder, &data, &mut haul);
    diary(folder, &data, &mut haul);
    sessions::read(folder, &data, &mut haul);
    subscriptions(folder, &data, &mut haul);
    social::read(folder, &data, &mut haul);
    for name in ["life.db", "seed-memories.json"].map(|name| data.join(name)).iter().filter(|path| path.exists()) {
        folder.skip(name, "it belongs to a later memory system, whose format banto does not know");
    }

    let settings = &mut haul.settings;
    let model = ["LLM_MODEL", "OPENAI_MODEL", "AGENT_MODEL"]
        .into_iter()
        .find_map(|name| settings.get(name))
        .unwrap_or("openai/gpt-4o")
        .to_owned();
    for used_up in ["DATA_DIR", "SNS_LEGACY_DB_MIGRATE_TO", "OPENAI_MODEL", "AGENT_MODEL"] {
        settings.set(used_up, "");
    }
    settings.set("LLM_MODEL", &model);
    // The older names went with any model.
    for (name, older) in [("LLM_API_KEY", "OPENAI_API_KEY"), ("LLM_BASE_URL", "OPENAI_BASE_URL")] {
        let value = settings.get(name).or(settings.get(older)).unwrap_or_default().to_owned();
        settings.set(older, "");
        settings.set(name, &value);
    }
    settings.assume(&AS_IT_WAS);
    core_memory(folder, &data, &mut haul);
    haul.report.differences.extend(DIFFERENCES.map(String::from));
    Ok(haul)
}

fn core_memory(folder: &Folder, data: &Path, haul: &mut Haul) {
    let path = data.join(CORE_MEMORY);
    let Some(text) = folder.text(&path) else { return };
    // It sent all of it with each message.
    let size = banto_core::text::tokens(&text);
    if size > CORE_TOKENS {
        let room = size * 100 / CORE_SHARE;
        haul.settings.assume(&[(MEMORY_ROOM, &room.to_string())]);
        haul.report.differs(format!(
            "Core memory has about {size} tokens, so MEMORY_PROMPT_TOKENS is raised to {room}, unless you have set it. With a TOKEN_BUDGET under {}, its middle may still be left out of prompts.",
            room * 4
        ));
    }
    let changed =
        path.metadata().and_then(|file| file.modified()).ok().and_then(|at| jiff::Timestamp::try_from(at).ok());
    haul.kept_notes = Some((text, haul.settings.day_of(changed.unwrap_or_default().as_millisecond())));
}

fn files(folder: &Folder, data: &Path, haul: &mut Haul) {
    let kinds = [
        ("prompt files", &["AGENT.md", "RULES.md", "HEARTBEAT.md"][..], ".md"),
        ("core memory files", &[CORE_MEMORY], ".md"),
        ("skills", &["skills", "system-skills"], "/SKILL.md"),
        ("cron jobs", &["cron"], "/CRON.md"),
    ];
    for (what, names, end) in kinds {
        let files = Vec::from_iter(names.iter().flat_map(|name| {
            folder.tree(&data.join(name), name, |path| path.extension().is_none_or(|end| end != "tmp"))
        }));
        let is_hidden = |path: &Path| path.ends_with("karakuri-world/SKILL.md");
        haul.report.count(
            what,
            files.iter().filter(|(path, _)| path.to_string_lossy().ends_with(end) && !is_hidden(path)).count(),
        );
        if files.iter().any(|(path, _)| is_hidden(path)) {
            haul.report.differs("The skill karakuri-world is copied, and stays inactive.");
        }
        haul.files.extend(files);
    }
}

/// Discord's people have bare ids there.
fn person(id: &str) -> PersonId {
    PersonId::new(if id.contains(':') { id.into() } else { format!("discord:{id}") })
}

fn people(folder: &Folder, data: &Path, haul: &mut Haul) {
    let Some(database) = folder.database(&data.join("users.db")) else { return };
    let mut profiles = 0;
    for (number, row) in (1..).zip(database.rows("users")) {
        let Some(id) = text(&row["user_id"]).map(person) else {
            database.skip(format!("user {number} has no id"));
            continue;
        };
        let day = haul.settings.day_of(time(&row["updated_at"]).unwrap_or_default());
        // The name stayed whatever the platform showed later, so it is also the one that they want to be called.
        let name = text(&row["display_name"]).map(|name| (Kind::Name, name));
        // Prompts have room for several short facts, but would cut one long one.
        let facts = text(&row["profile"]).into_iter().flat_map(str::lines).map(|line| (Kind::Fact, line));
        let record = |(kind, text): (Kind, &str)| Record { about: Some(id.clone()), kind, day, text: text.into() };
        haul.records.extend(name.into_iter().chain(facts).map(record));
        profiles += usize::from(text(&row["profile"]).is_some());
        haul.people.push((id, text(&row["display_name"]).unwrap_or_default().into()));
    }
    for (number, row) in (1..).zip(database.rows("user_aliases")) {
        match text(&row["alias_user_id"]).zip(text(&row["primary_user_id"])) {
            Some((alias, primary)) => {
                haul.links.push((person(alias), person(primary), text(&row["note"]).map(String::from)))
            }
            None => database.skip(format!("alias {number} lacks an id")),
        }
    }
    // An alias's name would replace that of its primary.
    let is_alias = |record: &Record| haul.links.iter().any(|(alias, ..)| record.about.as_ref() == Some(alias));
    haul.records.retain(|record| record.kind != Kind::Name || !is_alias(record));
    haul.report.count("people's accounts", haul.people.len());
    haul.report.count("profiles", profiles);
    haul.report.count("links between accounts", haul.links.len());
}

fn diary(folder: &Folder, data: &Path, haul: &mut Haul) {
    let (database, mut entries) = (folder.database(&data.join("diary.db")), Vec::new());
    // A day that is marked was taken in once, and may have been rewritten or deleted since.
    let marked = database.as_ref().map(|database| database.rows("legacy_diary_imports")).unwrap_or_default();
    for path in folder.list(&data.join("memory/diary"), ".md") {
        match day_in_name(&path) {
            Some(day) if marked.iter().any(|row| row["date"] == day.to_string()) => {}
            Some(day) => {
                entries.extend(folder.text(&path).filter(|text| !text.trim().is_empty()).map(|text| (day, text)))
            }
            None => folder.skip(&path, "its name is no date"),
        }
    }
    for (database, row) in
        database.iter().flat_map(|database| database.rows("diary_entries").into_iter().map(move |row| (database, row)))
    {
        match text(&row["date"]).and_then(|day| day.parse().ok()).zip(text(&row["content"])) {
            Some((day, text)) => entries.push((day, text.into())),
            None => database.skip(format!("entry {} has no date or no text", row["id"])),
        }
    }
    haul.report.count("diary entries", entries.len());
    haul.records.extend(entries.into_iter().map(|(day, text)| Record { about: None, kind: Kind::Diary, day, text }));
}

/// Only a thread has to be followed, since every channel is answered.
fn subscriptions(folder: &Folder, data: &Path, haul: &mut Haul) {
    let path = data.join("state/chat-state.json");
    let state = folder.object(&path);
    let all = folder.items(&path, "subscriptions", &state["namespaces"]["chat-sdk"]["subscriptions"]);
    let all = Vec::from_iter(all.iter().filter_map(text));
    haul.report.count("subscriptions", all.len());
    haul.followed
        .extend(all.iter().filter_map(|id| id.split(':').nth(3)).map(|thread| Place::new(format!("discord:{thread}"))));
}
