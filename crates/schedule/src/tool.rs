//! `manageCron`. Errors are written for the model.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::{Call, Concern, Effect, Lang, Tool, ToolOutput, ToolSpec};
use serde_json::{Map, Value, json};

use crate::Jobs;
use crate::asker::Asker;
use crate::job::Job;
use crate::request::{Draft, Request};

pub(crate) const NAME: &str = "manageCron";

/// Each key of a `CRON.md`, with the arguments that set it.
const FIELDS: [(&str, &[&str]); 8] = [
    ("schedule", &["schedule", "when"]),
    ("timezone", &["timezone", "tz"]),
    ("channel", &["channel", "channelId"]),
    ("enabled", &["enabled"]),
    ("oneshot", &["oneshot"]),
    ("session-mode", &["sessionMode", "session_mode"]),
    ("stagger-ms", &["staggerMs", "stagger_ms"]),
    ("budget", &["budget"]),
];

struct ManageCron(Arc<Jobs>);

impl Jobs {
    pub fn tool(self: &Arc<Self>) -> Arc<dyn Tool> {
        Arc::new(ManageCron(self.clone()))
    }
}

#[async_trait]
impl Tool for ManageCron {
    fn spec(&self) -> ToolSpec {
        let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean"}));
        let properties = json!({
            "action": {"type": "string", "enum": ["register", "unregister", "list", "toggle", "run", "history"]},
            "name": text,
            "schedule": {"type": "string", "description": "Cron, or e.g. \"in 20 minutes\", \"2030-01-31 9:00\", \"every weekday at 9am\""},
            "instructions": text,
            "reminder": {"type": "boolean", "description": "true sends `instructions` as is; false has you carry them out"},
            "timezone": text, "channel": text, "tools": text, "budget": text, "enabled": flag, "oneshot": flag,
            "sessionMode": text, "staggerMs": {"type": "integer"},
        });
        spec(
            NAME,
            "Reminders and scheduled jobs. Results come here by default. Tell the person the next runs.",
            &["action"],
            properties,
        )
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::Schedules]
    }

    /// The store knows a change by its call's key.
    fn is_idempotent(&self) -> bool {
        true
    }

    async fn concerns(&self, arguments: &Map<String, Value>, call: &Call) -> Result<Vec<Concern>, String> {
        let (jobs, request) = (&self.0, request(&Args(arguments), call)?);
        let is_look = matches!(request, Request::List | Request::History(_) | Request::Next(_) | Request::Help);
        if is_look || !call.marked || jobs.store.job_answer(&call.key).await.is_ok_and(|done| done.is_some()) {
            return Ok(Vec::new());
        }
        let asker = Asker::of(call);
        let plan = jobs.plan(&request, &asker, Lang::English).await.map_err(|why| why.notice().english)?;
        let is_new_reminder = |job: &Job| job.version.is_none() && job.terms.is_own_reminder();
        let is_ordinary = |job: &Job| is_new_reminder(job) || asker.job.as_ref() == Some(&job.name);
        match plan.touches.iter().all(is_ordinary) {
            true => Ok(Vec::new()),
            false if call.person.is_trusted() => Ok(vec![Concern::ChangesJobs]),
            // A member has nobody to ask.
            false => {
                Err("Refused: this conversation holds outside text. The person can make this change with /schedule."
                    .into())
            }
        }
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        let (request, asker) = (request(&Args(arguments), call)?, Asker::of(call));
        let plan = self.0.carry_out(&request, &asker, Lang::English, None).await.map_err(|why| why.notice().english)?;
        Ok(ToolOutput { untrusted: plan.is_untrusted, ..plan.answer.into() })
    }
}

fn request(args: &Args, call: &Call) -> Result<Request, String> {
    // Models fill in the arguments that they have no use for with nothing.
    let given =
        |names: &[&str]| Ok::<_, String>(args.optional::<String>(names)?.filter(|text| !text.trim().is_empty()));
    if let Some(line) = args.optional::<String>(&["command"])? {
        return Request::read(&line).map_err(|why| why.english);
    }
    let name = || args.text(&["name", "id"]);
    Ok(match args.text(&["action"])?.to_lowercase().as_str() {
        "list" => Request::List,
        "unregister" | "remove" | "delete" => Request::Remove(vec![name()?]),
        "toggle" => Request::Toggle(name()?, args.optional(&["enabled"])?),
        "run" => Request::Run(name()?),
        "history" => Request::History(given(&["name"])?),
        "register" | "add" | "create" => {
            args.text(FIELDS[0].1)?;
            let (name, text) = (given(&["name"])?, args.text(&["instructions", "text", "message"])?);
            // Instructions are there to be carried out, by those who may have that.
            let is_reminder = args.optional(&["reminder"])?.or(call.person.is_trusted().then_some(false));
            let mut draft = Draft { name, text, is_reminder, fields: Vec::new() };
            for (key, names) in FIELDS {
                given(names)?.into_iter().for_each(|value| draft.set(key, value));
            }
            let listed = args
                .0
                .get("tools")
                .and_then(Value::as_array)
                .map(|tools| (!tools.is_empty()).then(|| json!(tools).to_string()));
            listed.map_or_else(|| given(&["tools"]), Ok)?.into_iter().for_each(|tools| draft.set("tools", tools));
            Request::Add(draft)
        }
        other => {
            return Err(format!(
                "`action`: {other} is not one of register, unregister, list, toggle, run and history."
            ));
        }
    })
}
