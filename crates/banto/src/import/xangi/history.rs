//! Its transcripts and the ids of its CLI's sessions, in the layout by day and in the later one by session.

use std::collections::BTreeMap;
use std::path::Path;

use banto_agent::inherited_session;
use banto_core::{ConversationId, Person, PersonId, Reply, Role, RunKind, Status, Step, now_ms};
use banto_schedule::Task;
use banto_store::{PastRun, PastUsage};
use serde_json::{Value, json};

use crate::import::folder::{Folder, text, time};
use crate::import::haul::{Haul, past_run};

const CHANNEL: &str = "[チャンネル: ";
const SPEAKER: &str = "[発言者: ";
const TIME: &str = "[現在時刻: ";
const TOPIC: &str = "\n\n[チャンネルルール（必ず従うこと）]\n";

/// A prompt, and the response or error after it if there was one.
struct Turn {
    prompt: String,
    at: i64,
    opens_session: bool,
    answer: Option<Value>,
    title: Value,
}

/// The session that a channel was to go on with, and its CLI if that is recorded.
type Live = (String, Option<String>);

pub fn read(folder: &Folder, workspace: &Path, data: &Path, haul: &mut Haul) {
    let index_file = data.join("sessions.json");
    let (index, mut channels) = (folder.object(&index_file), BTreeMap::<String, (Vec<Turn>, Option<Live>)>::new());
    for path in folder.list(&workspace.join("logs/transcripts"), "").iter().flat_map(|day| folder.list(day, ".jsonl")) {
        let channel = path.file_stem().unwrap_or_default().to_string_lossy();
        add_lines(folder, &path, &mut channels.entry(channel.into()).or_default().0, haul);
    }
    // The one that is in use comes last.
    let mut sessions = Vec::from_iter(index["sessions"].as_object().into_iter().flatten());
    let is_active =
        |id: &str| index["activeByContext"].as_object().is_some_and(|active| active.values().any(|each| each == id));
    sessions.sort_by_key(|(id, session)| (is_active(id), time(&session["createdAt"])));
    for (id, session) in sessions.into_iter().filter(|(id, _)| !id.contains('/')) {
        let channel = text(&session["contextKey"]).unwrap_or_else(|| {
            folder.skip(
                &index_file,
                format!("the channel of session {id} is unknown. Its messages are in a conversation of that name"),
            );
            id
        });
        let (turns, live) = channels.entry(channel.into()).or_default();
        let first = turns.len();
        add_lines(folder, &workspace.join(format!("logs/sessions/{id}.jsonl")), turns, haul);
        turns
            .iter_mut()
            .skip(first)
            .take(1)
            .for_each(|turn| (turn.opens_session, turn.title) = (true, session["title"].clone()));
        let agent = &session["agent"];
        if let Some(own) =
            text(&agent["providerSessionId"]).filter(|_| is_active(id) && session["scope"] != "scheduler")
        {
            *live = Some((own.into(), text(&agent["backend"]).map(String::from)));
        }
    }
    let is_by_channel = |(name, entry): &(&String, &Value)| {
        !(["sessions", "activeByContext"].contains(&name.as_str()) && entry.is_object())
            && entry["scope"] != "scheduler"
    };
    for (channel, entry) in index.as_object().into_iter().flatten().filter(is_by_channel) {
        match text(entry).or(text(&entry["sessionId"])) {
            Some(session) => channels.entry(channel.clone()).or_default().1 = Some((session.into(), None)),
            None => folder.skip(&index_file, format!("the entry {channel} has no session id")),
        }
    }
    haul.report.count("sessions to resume", channels.values().filter(|(_, live)| live.is_some()).count());
    channels.into_iter().for_each(|(channel, (turns, live))| add_channel(&channel, turns, live, haul));
}

fn add_lines(folder: &Folder, path: &Path, turns: &mut Vec<Turn>, haul: &mut Haul) {
    for (number, line) in folder.json_lines(path) {
        let (kind, at) =
            (text(&line["type"]).or(text(&line["role"])), time(&line["timestamp"]).or(time(&line["createdAt"])));
        let counted = match (kind, at, line["content"].as_str()) {
            (Some("prompt" | "user"), Some(at), Some(prompt)) => {
                let opens_session = kind == Some("prompt") && text(&line["sessionId"]).is_none();
                turns.push(Turn { prompt: prompt.into(), at, opens_session, answer: None, title: Value::Null });
                "prompts"
            }
            (Some(kind @ ("response" | "assistant" | "error")), Some(at), _) => {
                // Its prompt may be what was damaged.
                if turns.last().is_none_or(|turn| turn.answer.is_some()) {
                    turns.push(Turn {
                        prompt: String::new(),
                        at,
                        opens_session: false,
                        answer: None,
                        title: Value::Null,
                    });
                }
                let answer = json!({"is_error": kind == "error", "at": at, "content": line["content"], "session": line["sessionId"], "usage": line["usage"]});
                turns.iter_mut().rev().take(1).for_each(|turn| turn.answer = Some(answer.clone()));
                if kind == "error" { "errors" } else { "responses" }
            }
            _ => {
                folder.skip(path, format!("line {number} has no known type, no time or no text"));
                continue;
            }
        };
        haul.report.count(counted, 1);
    }
}

fn add_channel(channel: &str, turns: Vec<Turn>, live: Option<Live>, haul: &mut Haul) {
    let is_slack = channel.starts_with(['C', 'D', 'G']);
    let platform = if is_slack { "slack" } else { "discord" };
    let conversation = format!("{platform}:{channel}");
    let last_at = turns.last().map_or_else(now_ms, |turn| turn.at);
    for turn in turns {
        let run = run_of(&conversation, platform, turn, haul);
        haul.runs.push(run);
    }
    let Some((session, cli)) = live else { return };
    let usual = haul.settings.get("AGENT_BACKEND").unwrap_or_default().to_owned();
    let cli = cli.unwrap_or(usual.clone());
    if !banto_clis::ClisConfig::has_driver(&cli) {
        return haul.report.skipped.extend((cli != usual).then(|| {
            format!("The session in {conversation}, because banto does not drive {cli}. Its history is here.")
        }));
    }
    haul.engines.push((ConversationId::new(&conversation), (cli != usual).then(|| cli.clone())));
    let mut run = past_run(RunKind::report(), &conversation, Person::system(), "xangi's session", &session, last_at);
    // Nobody said this, so it is not shown as a message.
    run.new.input.duty = Some(Box::default());
    run.steps.push(("session/0".into(), inherited_session(&cli, &session)));
    haul.runs.push(run);
}

fn run_of(conversation: &str, platform: &str, turn: Turn, haul: &mut Haul) -> PastRun {
    let (headers, words) = split_headers(&turn.prompt);
    let allowed = haul.settings.get(&format!("{}_ALLOWED_USER", platform.to_uppercase())).unwrap_or_default();
    let allowed = Vec::from_iter(allowed.split(',').map(str::trim).filter(|id| !id.is_empty()));
    let speaker = headers.iter().find_map(|line| line.strip_prefix(SPEAKER)?.strip_suffix(")]")?.rsplit_once(" (ID: "));
    // Without a header, only a list of one says who spoke.
    let id = speaker.map(|(_, id)| id).or(allowed.first().copied().filter(|only| allowed.len() == 1 && *only != "*"));
    let person = Person {
        id: PersonId::new(id.map_or("imported".into(), |id| format!("{platform}:{id}"))),
        role: if id.is_some_and(|id| allowed.contains(&id)) { Role::Admin } else { Role::Guest },
    };
    if let Some((name, _)) = speaker.filter(|_| haul.people.iter().all(|(known, _)| *known != person.id)) {
        haul.people.push((person.id.clone(), name.into()));
    }
    // One that was still being answered at an earlier import comes over again, with its answer.
    let identity = format!("{} {} {}", turn.at, turn.answer.is_some(), turn.prompt);
    let is_scheduled = matches!(headers[..], [only] if only.starts_with(TIME));
    let mut run = match is_scheduled {
        true => past_run(
            Task::Job.kind(),
            &format!("cron:xangi:{conversation}"),
            Person::system(),
            words,
            &identity,
            turn.at,
        ),
        false => past_run(RunKind::chat(), conversation, person, words, &identity, turn.at),
    };
    let (untrusted, answer) = (!run.new.person.is_trusted(), turn.answer.unwrap_or_default());
    run.steps.extend(turn.opens_session.then(|| ("reset".into(), Step::Reset)));
    run.steps.extend((!turn.prompt.is_empty()).then(|| {
        ("said".into(), Step::Said { text: turn.prompt.clone(), images: Vec::new(), untrusted, private: false })
    }));

    let content = &answer["content"];
    let session = [&content["session_id"], &content["sessionId"], &answer["session"]].into_iter().find_map(text);
    if session.is_some() || !turn.title.is_null() {
        run.steps.push((
            "source".into(),
            Step::Effect { result: json!({"xangi": {"session": session, "title": turn.title}}) },
        ));
    }
    (run.result, run.ended_at) =
        (text(content).or(text(&content["result"])).map(String::from), answer["at"].as_i64().unwrap_or(turn.at));
    match (answer["is_error"].as_bool(), run.result.clone()) {
        (None, _) => (run.status, run.result) = (Status::Cancelled, None),
        (Some(true), _) => run.status = Status::Failed,
        (Some(false), reply) => {
            run.steps.extend(reply.map(|text| ("reply/1".into(), Step::Replied(Reply { text, ..Reply::default() }))))
        }
    }
    run.usage = usage(&answer, turn.at, haul);
    run
}

/// The lines that xangi put first, and the person's own words.
fn split_headers(prompt: &str) -> (Vec<&str>, &str) {
    let (mut headers, mut rest) = (Vec::new(), prompt);
    while let Some((line, after)) =
        rest.split_once('\n').filter(|(line, _)| [CHANNEL, SPEAKER, TIME].iter().any(|start| line.starts_with(start)))
    {
        headers.push(line);
        rest = after;
    }
    (headers, rest.rsplit_once(TOPIC).map_or(rest, |(words, _)| words))
}

fn usage(answer: &Value, at: i64, haul: &Haul) -> Option<PastUsage> {
    let counts = [&answer["content"]["usage"], &answer["usage"]].into_iter().find(|usage| usage.is_object())?;
    let [fresh, written, cached, output] =
        ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"]
            .map(|name| counts[name].as_i64().unwrap_or(0).clamp(0, 1 << 40));
    Some(PastUsage {
        day: haul.settings.day_of(at).to_string(),
        model: haul.settings.get("AGENT_BACKEND").unwrap_or_default().into(),
        calls: 1,
        input_tokens: fresh + written + cached,
        cached_tokens: cached,
        output_tokens: output,
        micros: (answer["content"]["total_cost_usd"].as_f64().unwrap_or(0.0).clamp(0.0, 1e6) * 1e6).round() as i64,
    })
}
