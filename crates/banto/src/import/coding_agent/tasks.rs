//! Its tasks: a folder for each, and `tasks.csv`, which alone says how one ended and what it used.

use std::collections::BTreeMap;
use std::path::PathBuf;

use banto_core::crypto::sha256;
use banto_core::json::items;
use banto_core::{Origin, Reply, Step, ToolCall, ToolResult};
use banto_forge::{InheritedTask, PlanStep, Spot, Standing, StepState};
use banto_store::PastUsage;
use serde_json::{Value, json};

use crate::import::folder::{Folder, text, time};
use crate::import::haul::{FoundTask, Haul};

const TABLE: &str = "tasks.csv";
/// By how much the clocks of its database and its worker may differ.
const CLOCK_GAP_MS: i64 = 60_000;

pub fn read(folder: &Folder, haul: &mut Haul) {
    let base = folder
        .first_of(haul.settings.leaf("context_storage.base_dir").into_iter().chain(["contexts"]))
        .unwrap_or_default();
    // The copies go into the home, and banto must not write among the originals.
    for place in ["context_storage.base_dir", "pause_resume.signal_file"] {
        if haul.settings.leaf(place).is_some_and(|path| !path.starts_with("contexts")) {
            haul.settings.put_aside(&[place]);
            haul.report.differs(format!("{place} is below contexts in the home."));
        }
    }
    let mut all = BTreeMap::<String, (Value, Option<(&str, PathBuf)>)>::new();
    for row in table(folder) {
        all.entry(text(&row["uuid"]).unwrap_or_default().into()).or_default().0 = row.clone();
    }
    // A task that has moved on may have left its earlier folder behind.
    for state in ["running", "paused", "completed"].into_iter().filter(|_| base.is_dir()) {
        for path in folder.list(&base.join(state), "").into_iter().filter(|path| path.is_dir()) {
            let uuid = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            all.entry(uuid).or_default().1 = Some((state, path));
        }
    }
    for (uuid, (row, files)) in all {
        match task(folder, &uuid, &row, files.as_ref(), haul) {
            Some(task) => haul.tasks.push(task),
            None => folder.skip(
                &files.map_or(folder.root.join(TABLE), |(_, path)| path),
                format!("nothing says which item task {uuid} is about"),
            ),
        }
    }
    haul.tasks.sort_by_key(|found| found.task.began_at);
    if base.is_dir() {
        haul.files.extend(folder.tree(&base, "contexts", |_| true));
    }

    haul.report.count("tasks", haul.tasks.len());
    for task in haul.tasks.iter().map(|found| &found.task).filter(|task| task.standing == Standing::Paused) {
        haul.report.count("of them paused", 1);
        haul.report.differs(format!(
            "The task on {} stays paused until `banto tasks resume`. It goes on with its plan, from a fresh clone.",
            task.at
        ));
    }
    if !haul.tasks.is_empty() && !folder.root.join(TABLE).exists() {
        let why = r"there is none, so the tasks' tokens and outcomes are unknown. Before importing, psql writes it with \copy tasks TO tasks.csv CSV HEADER";
        folder.skip(&folder.root.join(TABLE), why);
    }
}

/// Every field is text.
fn table(folder: &Folder) -> Vec<Value> {
    let path = folder.root.join(TABLE);
    let text = folder.text(&path).unwrap_or_default();
    let row = |(number, row): (usize, csv::Result<BTreeMap<String, String>>)| {
        row.map_or_else(|_| folder.lacks(&path, format!("row {number} is damaged")), |row| Some(json!(row)))
    };
    (1..).zip(csv::Reader::from_reader(text.as_bytes()).deserialize()).filter_map(row).collect()
}

fn task(
    folder: &Folder,
    uuid: &str,
    row: &Value,
    files: Option<&(&str, PathBuf)>,
    haul: &mut Haul,
) -> Option<FoundTask> {
    let file = |name: &str| files.map(|(_, path)| path.join(name));
    let [metadata, state] = ["metadata.json", "task_state.json"]
        .map(|name| file(name).map(|path| folder.object(&path)).unwrap_or_default());
    let lines =
        |name: &str| Vec::from_iter(file(name).iter().flat_map(|path| folder.json_lines(path)).map(|(_, line)| line));
    let (forge, at) = [&metadata["task_key"], &state["task_key"], row].into_iter().find_map(item)?;
    let (messages, summaries, planning) =
        (lines("messages.jsonl"), lines("summaries.jsonl"), lines(&format!("planning/{uuid}.jsonl")));
    haul.report.count("messages", messages.len());

    let plan = planning
        .iter()
        .rev()
        .flat_map(|line| [&line["updated_plan"], &line["plan"]])
        .find(|plan| plan.is_object())
        .unwrap_or(&Value::Null);
    let worked_at =
        messages.iter().map(|message| &message["timestamp"]).chain([&state["resumed_at"]]).filter_map(time).max();
    let (progress, environment) = (&state["planning_state"], &plan["selected_environment"]);
    let (standing, done) =
        (standing(row, files.map(|(state, _)| *state), worked_at), progress["action_counter"].as_u64().unwrap_or(0));
    let step = |(index, action): (u64, &Value)| PlanStep {
        text: [&action["purpose"], &action["task_id"]].into_iter().find_map(text).unwrap_or("Go on.").into(),
        state: if index < done || standing == Standing::Done { StepState::Done } else { StepState::Open },
    };
    let texts = |list: &Value| Vec::from_iter(items(list).iter().filter_map(text).map(String::from));
    let began_at = [&row["created_at"], &metadata["created_at"]].into_iter().find_map(time).unwrap_or_default();
    let ended_at = [&row["completed_at"], &messages.last().unwrap_or(&Value::Null)["timestamp"]]
        .into_iter()
        .find_map(time)
        .unwrap_or(began_at);
    let said =
        messages.iter().filter(|message| message["role"] == "user").filter_map(|message| text(&message["content"]));
    let mut steps = steps(&messages);
    let tools = lines("tools.jsonl");
    let records = json!({"summaries": summaries, "planning": planning, "tools": tools, "state": state, "row": row});
    let fingerprint = sha256(json!([files.map(|(state, _)| state), metadata, messages, records]).to_string());
    let sources = vec![
        (TABLE, usize::from(row.is_object())),
        ("metadata.json", usize::from(metadata.is_object())),
        ("task_state.json", usize::from(state.is_object())),
        ("messages.jsonl", messages.len()),
        ("summaries.jsonl", summaries.len()),
        ("tools.jsonl", tools.len()),
        ("planning", planning.len()),
    ];
    steps.push(("import/records".into(), Step::Effect { result: records }));
    let task = InheritedTask {
        uuid: uuid.into(),
        forge: forge.into(),
        at,
        user: [&metadata["user"], &state["user"], &row["user"]].into_iter().find_map(text).unwrap_or("unknown").into(),
        began_at,
        ended_at,
        goal: text(&plan["goal_understanding"]["main_objective"]).unwrap_or_default().into(),
        criteria: texts(&plan["goal_understanding"]["success_criteria"]),
        plan: (0..).zip(items(&plan["action_plan"]["actions"])).map(step).collect(),
        revisions: progress["revision_counter"].as_u64().unwrap_or(0),
        environment: [&progress["selected_environment"], &environment["name"], environment]
            .into_iter()
            .find_map(text)
            .map(String::from),
        setup: texts(&environment["setup_commands"]),
        comments: said.filter(|said| said.starts_with("[New Comment")).map(String::from).collect(),
        summary: summaries.last().and_then(|last| text(&last["summary"])).unwrap_or_default().into(),
        usage: number(&row["total_tokens"]).map(|tokens| PastUsage {
            day: haul.settings.day_of(began_at).to_string(),
            model: text(&row["model"]).unwrap_or("unknown").into(),
            calls: number(&row["llm_call_count"]).unwrap_or(1).max(1).into(),
            // It counted both ways as one.
            input_tokens: tokens.into(),
            ..PastUsage::default()
        }),
        standing,
        steps,
    };
    Some(FoundTask { task, sources, fingerprint })
}

fn number(value: &Value) -> Option<u32> {
    value.as_u64().and_then(|number| number.try_into().ok()).or_else(|| text(value)?.parse().ok())
}

/// From a task's key, or from its row.
fn item(key: &Value) -> Option<(&'static str, Spot)> {
    let kind = text(&key["type"])
        .map(String::from)
        .or_else(|| Some(format!("{}_{}", text(&key["task_source"])?, text(&key["task_type"])?)))?;
    let (forge, repo) = match kind.starts_with("gitlab") {
        true => (
            "gitlab",
            number(&key["project_id"]).map(|id| id.to_string()).or(text(&key["project_id"]).map(String::from))?,
        ),
        false => ("github", format!("{}/{}", text(&key["owner"])?, text(&key["repo"])?)),
    };
    let number = ["number", "issue_iid", "mr_iid"].into_iter().find_map(|name| number(&key[name]))?.into();
    Some((forge, Spot { repo, is_pull: !kind.ends_with("issue"), number }))
}

/// A paused task's row says `completed`, so its folder counts for more. Work whose outcome is unknown is never called done.
fn standing(row: &Value, folder: Option<&str>, worked_at: Option<i64>) -> Standing {
    let why = |otherwise: &str| text(&row["error_message"]).unwrap_or(otherwise).into();
    // The row may be from its pause. One with no time is of an issue that became a pull request, whose folder stays in `running`.
    let has_gone_on =
        time(&row["completed_at"]).is_some_and(|at| folder == Some("running") || worked_at > Some(at + CLOCK_GAP_MS));
    match (folder, text(&row["status"])) {
        (Some("paused"), _) => Standing::Paused,
        (_, Some("completed")) if !has_gone_on => Standing::Done,
        (_, Some("failed")) => Standing::Failed(why("It failed under coding_agent.")),
        (_, Some("stopped")) => Standing::Stopped(why("It was stopped under coding_agent.")),
        (Some("completed"), _) => {
            Standing::Stopped("It ended under coding_agent, and whether it succeeded is unknown.".into())
        }
        _ => Standing::Stopped("coding_agent had not finished it. Add the label again to have it done.".into()),
    }
}

/// A call is an assistant's message in JSON, and its result is the next message from the user.
fn steps(messages: &[Value]) -> Vec<(String, Step)> {
    let mut open: Option<ToolCall> = None;
    let step = |(number, message): (usize, &Value)| {
        let content = message["content"].as_str().unwrap_or_default();
        let step = match (text(&message["role"]), content.strip_prefix("output: ").zip(open.take())) {
            (Some("assistant"), _) => {
                open = call(content);
                Step::Replied(Reply {
                    text: if open.is_some() { "" } else { content }.into(),
                    calls: Vec::from_iter(open.clone()),
                    ..Reply::default()
                })
            }
            (Some("user"), Some((output, call))) => {
                let result = ToolResult { failed: false, ..ToolResult::failure(&call, output) };
                Step::ToolResult { result, origin: Origin { untrusted: true, ..Origin::default() } }
            }
            (Some("user"), None) => {
                Step::Said { text: content.into(), images: Vec::new(), untrusted: true, private: false }
            }
            _ => Step::Effect { result: message.clone() },
        };
        (format!("import/{number}"), step)
    };
    (1..).zip(messages).map(step).collect()
}

fn call(content: &str) -> Option<ToolCall> {
    let message: Value = serde_json::from_str(content).ok()?;
    let (name, arguments) = (text(&message["function_call"]["name"])?, &message["function_call"]["arguments"]);
    Some(ToolCall::new(name, arguments.as_str().map_or(Ok(arguments.clone()), serde_json::from_str).ok()?))
}
