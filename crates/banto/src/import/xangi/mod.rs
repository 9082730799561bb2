//! xangi: a `.env`, a workspace, and a data folder with its schedules and the ids of its CLI's sessions.

mod history;
mod schedules;

use std::path::{Path, PathBuf};

use banto_runtime::AUTO_RESTART;
use banto_store::Kind;
use banto_store::files::CORE_MEMORY;

use super::folder::{Folder, day_in_name};
use super::haul::{Content, Haul, Record};
use super::settings::Settings;

const PERSONA: &str = "You are the assistant that this workspace's instruction files describe. Answer in the language that you are spoken to in.";
/// There, anything but `false` left these on.
const ON_UNLESS_FALSE: [&str; 10] = [
    "DISCORD_STREAMING",
    "DISCORD_SHOW_THINKING",
    "SLACK_STREAMING",
    "SLACK_SHOW_THINKING",
    "SLACK_REPLY_IN_THREAD",
    "SCHEDULER_ENABLED",
    "STARTUP_ENABLED",
    "PERSISTENT_MODE",
    "INJECT_CHANNEL_TOPIC",
    "INJECT_TIMESTAMP",
];
/// What it did with nothing set. It posted wherever it was told to, and always wrote transcripts.
const AS_IT_WAS: [(&str, &str); 4] =
    [("AGENT_BACKEND", "claude-code"), ("BANTO_LANG", "ja"), ("ALLOWED_CHANNEL_IDS", "*"), ("LOG_TRANSCRIPTS", "true")];
const DIFFERENCES: [&str; 7] = [
    "A one-off `!schedule` is a reminder, which is posted as it is. With `--task`, the model carries it out.",
    "TIMEOUT_MS limits an engine's silence, and CLI_DEADLINE_MS a CLI's whole turn.",
    "On Slack each thread is a conversation of its own, unless SLACK_REPLY_IN_THREAD=false.",
    "A draft shows the model's reasoning too, unless DISCORD_SHOW_THINKING or SLACK_SHOW_THINKING is false.",
    "The CLI's own commands ask you in the chat, unless SKIP_PERMISSIONS=true. It also gets a sandboxed `exec`, which has no login for gh.",
    "banto keeps a memory of its own, which takes one more call to the engine after you pause. POST_RESPONSE_ENABLED=false turns that off.",
    "Budgets are on: see DAILY_TOKEN_BUDGET.",
];

/// The error names what an installation would have.
pub fn read(folder: &Folder) -> Result<Haul, &'static str> {
    let mut haul = Haul { settings: Settings::read(folder), ..Haul::default() };
    let given = |name| haul.settings.get(name);
    // Under Docker, `/workspace` is the folder that the second variable names.
    let (named, mounted) = (given("WORKSPACE_PATH").filter(|path| *path != "/workspace"), given("XANGI_WORKSPACE"));
    let usual =
        if given("WORKSPACE_PATH").is_none() && folder.root.join(".xangi").exists() { "." } else { "workspace" };
    let workspace = folder.first_of(named.into_iter().chain(mounted).chain([usual]));
    let is_own = |workspace: &PathBuf| {
        workspace.join(".xangi").exists()
            || ["DISCORD_ALLOWED_USER", "SLACK_ALLOWED_USER"].into_iter().any(|name| given(name).is_some())
    };
    let workspace = workspace.filter(is_own).ok_or("workspace with a .xangi folder, and no list of allowed users")?;
    let data = match given("DATA_DIR").map(|path| (path, path.strip_prefix("/workspace/"))) {
        Some((_, Some(below))) => Some(workspace.join(below)),
        other => folder.first_of(other.map(|(path, _)| path)),
    };
    let data = data.unwrap_or_else(|| workspace.join(".xangi"));

    for used_up in ["WORKSPACE_PATH", "XANGI_WORKSPACE", "DATA_DIR", "XANGI_DATA_DIR"] {
        haul.settings.set(used_up, "");
    }
    for (name, usual) in ON_UNLESS_FALSE.map(|name| (name, true)).into_iter().chain([("SKIP_PERMISSIONS", false)]) {
        if haul.settings.get(name).is_some_and(|value| !["true", "false"].contains(&value)) {
            haul.settings.set(name, &usual.to_string());
            haul.report.differs(format!("{name} is now spelled {usual}, which is how xangi took it."));
        }
    }
    haul.settings.assume(&AS_IT_WAS);
    let zone = haul.settings.get("TZ").unwrap_or(schedules::ZONE).to_owned();
    haul.settings.set("TZ", "");
    haul.settings.assume(&[("TIMEZONE", &zone)]);

    files(folder, &workspace, &data, &mut haul);
    memory(folder, &workspace, &mut haul);
    switches(folder, &workspace, &data, &mut haul);
    schedules::read(folder, &data, &mut haul);
    history::read(folder, &workspace, &data, &mut haul);
    haul.report.differences.extend(DIFFERENCES.map(String::from));
    Ok(haul)
}

/// A workspace that is part of the installation is copied. Any other is the user's own folder, and stays in use.
fn files(folder: &Folder, workspace: &Path, data: &Path, haul: &mut Haul) {
    let skills =
        [".claude/skills", ".codex/skills", "skills"].iter().flat_map(|name| folder.list(&workspace.join(name), ""));
    let is_skill = |path: &PathBuf| {
        path.join("SKILL.md").exists()
            || (path.extension().is_some_and(|end| end == "md") && !path.ends_with("README.md"))
    };
    let mut names = Vec::from_iter(skills.filter(is_skill).filter_map(|path| path.file_stem().map(ToOwned::to_owned)));
    names.sort();
    names.dedup();
    haul.report.count("skills", names.len());
    if !workspace.starts_with(&folder.root) {
        haul.settings.set("WORKSPACE_PATH", &workspace.to_string_lossy());
        return haul
            .report
            .differs(format!("The workspace is not copied: banto works in {}, as xangi did.", workspace.display()));
    }
    // If it is xangi's own checkout, its keys are not for the tools to read.
    let is_xangis =
        |path: &Path| workspace == folder.root && [".env", "node_modules"].iter().any(|name| path == Path::new(name));
    let mut files = folder.tree(workspace, "workspace", |path| !is_xangis(path));
    if !data.starts_with(workspace) {
        files.extend(folder.tree(&data.join("media"), "workspace/.xangi/media", |_| true));
    }
    let count = files.iter().filter(|(_, content)| !matches!(content, Content::EmptyFolder)).count();
    haul.report.count("files in the workspace", count);
    haul.report.differs("The workspace is copied into the home. A CLI that does not find its old session there is told the history instead.");
    haul.files.extend(files);
}

/// The files stay in the workspace too, where the CLI reads and edits them. With these copies, any engine has them.
fn memory(folder: &Folder, workspace: &Path, haul: &mut Haul) {
    if ["CHARACTER.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md"].iter().any(|name| workspace.join(name).exists()) {
        let character = folder.text(&workspace.join("CHARACTER.md")).unwrap_or_default();
        haul.files
            .push(("AGENT.md".into(), Content::Text(format!("{PERSONA}\n\n{character}").trim().to_owned() + "\n")));
    }
    haul.files.extend(folder.tree(&workspace.join("MEMORY.md"), CORE_MEMORY, |_| true));
    for (day, path) in
        folder.list(&workspace.join("memory"), ".md").iter().filter_map(|path| Some((day_in_name(path)?, path)))
    {
        let text = folder.text(path).filter(|text| !text.trim().is_empty());
        haul.records.extend(text.map(|text| Record { about: None, kind: Kind::Diary, day, text }));
    }
    haul.report.count("diary entries", haul.records.len());
}

/// What was set from a chat.
fn switches(folder: &Folder, workspace: &Path, data: &Path, haul: &mut Haul) {
    let restarts = folder.object(&workspace.join("settings.json"))[AUTO_RESTART].as_bool();
    haul.states.extend(restarts.map(|is_on| (AUTO_RESTART.into(), is_on.to_string())));

    let (path, variables) = (data.join("settings.json"), &mut haul.settings);
    let settings = folder.object(&path);
    for (field, variable) in
        [("discordAutoReplyChannels", "AUTO_REPLY_CHANNELS"), ("slackAutoReplyChannels", "SLACK_AUTO_REPLY_CHANNELS")]
    {
        let Some(switched) = settings[field].as_object() else { continue };
        let listed = variables.get(variable).unwrap_or_default().split(',').map(str::trim);
        let on = switched.iter().filter(|(_, is_on)| **is_on == true).map(|(id, _)| id.as_str());
        let all = Vec::from_iter(listed.filter(|id| !id.is_empty() && !switched.contains_key(*id)).chain(on)).join(",");
        variables.set(variable, &all);
    }
    let fields = settings
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(field, _)| !field.ends_with("AutoReplyChannels") && *field != AUTO_RESTART);
    fields.for_each(|(field, value)| folder.skip(&path, format!("banto has nothing like {field}, which was {value}")));
}
