//! `schedules.json`, whose jobs keep the meaning that xangi gave them.

use std::path::Path;

use banto_core::{Duty, Place, now_ms};
use banto_schedule::{InheritedJob, When};
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::import::folder::{Folder, text, time};
use crate::import::haul::Haul;

/// xangi went by this, whatever `TZ` said.
pub const ZONE: &str = "Asia/Tokyo";

pub fn read(folder: &Folder, data: &Path, haul: &mut Haul) {
    let path = data.join("schedules.json");
    // With nobody to ask, the CLI could do no more than read.
    let more: &[&str] =
        if haul.settings.get("SKIP_PERMISSIONS") == Some("true") { &["text_editor", "exec"] } else { &[] };
    let tools = Vec::from_iter([Duty::DEFAULT_TOOLS, "read", "sendFile"].iter().chain(more).map(ToString::to_string));
    for (number, entry) in (1..).zip(folder.items(&path, "schedules", &folder.json(&path).unwrap_or_default())) {
        match job(entry, &tools) {
            Ok(job) => haul.jobs.push(job),
            Err(lack) => folder.skip(&path, format!("schedule {number} ({}) has no {lack}", entry["id"])),
        }
    }
    haul.report.count("schedules", haul.jobs.len());
    for InheritedJob { name, when, text, posts, is_enabled, .. } in &haul.jobs {
        if *is_enabled && matches!(when, When::Once(at) if *at < now_ms()) {
            haul.report.differs(format!("Job {name} is overdue. At its first start, banto tells its channel so; `banto schedule run {name}` runs it."));
        } else if posts.is_none() && text.contains("!discord send") {
            haul.report
                .differs(format!("Job {name} has `!discord send` among other text, and the model now gets all of it."));
        }
    }
    if !haul.jobs.is_empty() {
        let tools = tools.join(", ");
        haul.report.differs(format!(
            "A job runs in a conversation of its own, with banto's tools ({tools}) and not the CLI's."
        ));
    }
}

/// The error names what it lacks.
fn job(entry: &Value, tools: &[String]) -> Result<InheritedJob, &'static str> {
    let is_plain = |id: &&str| id.len() <= 64 && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let (name, message) = (text(&entry["id"]).filter(is_plain).ok_or("id")?, text(&entry["message"]).ok_or("message")?);
    let (channel, label) = (text(&entry["channelId"]).filter(is_plain).ok_or("channel")?, text(&entry["label"]));
    let when = match text(&entry["type"]) {
        Some("cron") => When::Cron(both_days(text(&entry["expression"]).ok_or("expression")?)),
        Some("once") => When::Once(time(&entry["runAt"]).ok_or("time")?),
        Some("startup") => When::Startup,
        _ => return Err("type that banto knows"),
    };
    let (place, posts) = match (text(&entry["platform"]).unwrap_or("discord"), sent_as_it_is(message)) {
        ("discord", Some((channel, text))) => (format!("discord:{channel}"), Some(text.into())),
        ("discord", None) => (format!("discord:{channel}"), None),
        ("slack", _) => (
            format!("slack:{channel}"),
            Some(format!("⏰ {}{message}", label.map(|label| format!("**{label}** ")).unwrap_or_default())),
        ),
        _ => return Err("platform that banto has"),
    };
    Ok(InheritedJob {
        name: name.into(),
        label: label.map(String::from),
        text: message.into(),
        posts,
        when,
        zone: TimeZone::get(ZONE).map_err(|_| "time zone")?,
        place: Place::new(place),
        tools: tools.into(),
        is_enabled: entry["enabled"] != false,
        created_at: time(&entry["createdAt"]).unwrap_or_default(),
    })
}

/// The channel and the text, if the message is one `!discord send` and nothing else.
fn sent_as_it_is(message: &str) -> Option<(u64, &str)> {
    let (channel, text) =
        message.trim().strip_prefix("!discord send")?.trim_start().strip_prefix("<#")?.split_once('>')?;
    let has_more =
        text.lines().any(|line| ["!discord ", "!schedule"].iter().any(|start| line.trim_start().starts_with(start)));
    Some((channel.parse().ok().filter(|_| !has_more)?, text.trim()))
}

/// There, the day of the month and the weekday both had to match. Here that takes a `+`.
fn both_days(pattern: &str) -> String {
    match Vec::from_iter(pattern.split_whitespace())[..] {
        [ref start @ .., day, month, weekday] if day != "*" && weekday != "*" => {
            format!("{} {day} {month} +{weekday}", start.join(" "))
        }
        _ => pattern.into(),
    }
}
