//! `startCodingTask`: a task that is asked for in a chat.

use std::sync::Arc;

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::text::preview;
use banto_core::{Call, Concern, Effect, Tool, ToolOutput, ToolSpec};
use banto_store::{Started, TaskFilter};
use serde_json::{Map, Value, json};

use crate::Tasks;
use crate::config::is_path;
use crate::forges::{self, Item, Spot};
use crate::markup::inert;
use crate::site::Site;
use crate::task::{Chat, Reason, Request, Task, key_of};

const MAX_REQUEST_CHARS: usize = 50_000;

struct StartTask(Arc<Tasks>);

enum Wanted {
    Existing(Spot),
    New { repo: String, title: String, request: String },
}

impl Tasks {
    /// `None` if there is no forge.
    pub fn tool(self: &Arc<Self>) -> Option<Arc<dyn Tool>> {
        (!self.sites.is_empty()).then(|| Arc::new(StartTask(self.clone())) as Arc<dyn Tool>)
    }
}

#[async_trait]
impl Tool for StartTask {
    fn spec(&self) -> ToolSpec {
        let mut properties = json!({
            "repository": {"type": "string", "description": "OWNER/NAME"},
            "issue": {"type": "integer", "description": "To work on one that exists"},
            "title": {"type": "string"},
            "request": {"type": "string", "description": "Becomes an issue, which all who see the repository can read"},
        });
        if self.0.sites.len() > 1 {
            properties["forge"] =
                json!({"type": "string", "enum": Vec::from_iter(self.0.sites.iter().map(|site| &site.config.name))});
        }
        spec(
            "startCodingTask",
            "Have a change made as a pull request, in the background. Its progress is posted here.",
            &["repository"],
            properties,
        )
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::Writes, Effect::Executes, Effect::SendsOutward]
    }

    async fn concerns(&self, arguments: &Map<String, Value>, _: &Call) -> Result<Vec<Concern>, String> {
        self.read(&Args(arguments)).map(|_| vec![Concern::SendsOutward])
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        let (tasks, (site, wanted)) = (&self.0, self.read(&Args(arguments))?);
        let (item, me) = async { forges::Result::Ok((self.item(site, &wanted).await?, site.me().await?)) }
            .await
            .map_err(|error| format!("{error}."))?;
        if !item.is_open {
            return Err(format!("{} is closed.", item.at));
        }
        let mut request = Request::new(&site.config.name, &item);
        if let Wanted::New { request: text, .. } = wanted {
            request.body = text;
        }
        let earlier = tasks
            .load(TaskFilter::About(&key_of(&request.forge, &item.at)))
            .await
            .map_err(|error| error.to_string())?;
        let chat =
            Chat { conversation: call.conversation.clone(), place: call.reads_at.clone(), person: call.person.clone() };
        let task =
            Task { chat: Some(chat), person: call.person.id.clone(), ..Task::new(request, Reason::Chat, me.clone()) };
        let started = match earlier.iter().any(|task| task.ended_at.is_none()) {
            true => Started::Busy,
            false => tasks
                .start(&task, Some(call.key.clone()))
                .await
                .map_err(|error| format!("It could not be stored: {error}."))?,
        };
        match started {
            Started::New(id) => {
                Ok(format!("Task {id} is queued for {}. `banto serve` or `banto tasks run` works on it.", item.url)
                    .into())
            }
            Started::Busy | Started::Repeat => {
                Err(format!("A task is at work on {} already. A comment there steers it.", item.url))
            }
        }
    }
}

impl StartTask {
    fn read(&self, args: &Args) -> Result<(&Site, Wanted), String> {
        let (repo, sites) = (args.text(&["repository", "repo"])?, &self.0.sites);
        if !repo.contains('/') || !is_path(&repo) {
            return Err("Write `repository` as OWNER/NAME, and not as an address.".into());
        }
        let site = match args.optional::<String>(&["forge"])? {
            Some(name) => self.0.site(&name.to_lowercase()),
            None => sites.iter().find(|site| sites.len() == 1 || site.config.lists(&repo)),
        };
        let names = Vec::from_iter(sites.iter().map(|site| site.config.name.as_str())).join(", ");
        let site = site.ok_or_else(|| format!("Say which `forge` it is on: {names}."))?;
        if let Some(number) = args.optional(&["issue", "number"])?.filter(|number| *number > 0) {
            return Ok((site, Wanted::Existing(Spot::issue(&repo, number))));
        }
        let request = self.0.parts.redactor.redact(args.text(&["request", "body"])?);
        if request.trim().is_empty() || request.chars().count() > MAX_REQUEST_CHARS {
            return Err(format!("`request` must have 1 to {MAX_REQUEST_CHARS} characters."));
        }
        let title =
            args.optional::<String>(&["title"])?.filter(|title| !title.trim().is_empty()).unwrap_or(request.clone());
        Ok((site, Wanted::New { repo, title: preview(&self.0.parts.redactor.redact(title), 120), request }))
    }

    async fn item(&self, site: &Site, wanted: &Wanted) -> forges::Result<Item> {
        match wanted {
            Wanted::Existing(at) => site.forge.item(at).await,
            Wanted::New { repo, title, request } => site.forge.open_issue(repo, title, &inert(request)).await,
        }
    }
}
