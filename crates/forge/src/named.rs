//! coding_agent's queue messages. Like a webhook, one only says where to look: the forge says whether there is work, and who asked.

use banto_core::{ConversationId, Halt, NewRun, Notice, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Tasks;
use crate::config::{Product, is_path};
use crate::discover::Fault;
use crate::forges::{ForgeError, Spot};

#[derive(Serialize, Deserialize)]
pub(crate) struct Named {
    forge: String,
    /// For GitLab, it may be a project's number.
    repo: String,
    number: u64,
    is_pull: bool,
}

impl Tasks {
    /// The run that looks at the item which a message names. The error says what is wrong with the message.
    pub fn run_for_message(&self, message: &Value) -> Result<NewRun, String> {
        let field = |name: &str| match &message[name] {
            Value::String(text) => Ok(text.clone()),
            Value::Number(number) => Ok(number.to_string()),
            _ => Err(format!("it has no `{name}`")),
        };
        let on_github = || Ok::<_, String>(format!("{}/{}", field("owner")?, field("repo")?));
        let (product, repo, number, is_pull) = match field("type")?.as_str() {
            "github_issue" => (Product::GitHub, on_github()?, "number", false),
            "github_pull_request" => (Product::GitHub, on_github()?, "number", true),
            "gitlab_issue" => (Product::GitLab, field("project_id")?, "issue_iid", false),
            "gitlab_merge_request" => (Product::GitLab, field("project_id")?, "mr_iid", true),
            _ => return Err("its `type` is not one that banto knows".into()),
        };
        let number = field(number)?.parse().map_err(|_| format!("its `{number}` is not a number"))?;
        if !is_path(&repo) {
            return Err("it names no repository".into());
        }
        let site = self.sites.iter().find(|site| site.config.product == product);
        let forge = site.ok_or("its forge is not set up here")?.config.name.clone();
        let mut run = self.poll_run(Some((&forge, &repo)));
        // It may have to wait out a pause, which the repository's other polls must not.
        run.conversation = ConversationId::new(format!("{}#{number}", run.conversation));
        run.input.origin = Some(Box::new(json!(Named { forge, repo, number, is_pull })));
        Ok(run)
    }

    pub(crate) async fn take_named(&self, Named { forge, repo, number, is_pull }: &Named) -> Result<Outcome, Halt> {
        let refused = |why: String| Halt::Failed(Notice::plain(why));
        let site = self.site(forge).ok_or_else(|| refused(format!("{forge} is not set up here.")))?;
        if self.is_paused().await? {
            return Err(Halt::Outage(Notice::plain("All tasks are paused.")));
        }
        let (config, labels) = (&site.config, &site.config.labels);
        let take = async {
            let repo = if repo.contains('/') { repo.clone() } else { site.forge.repository(repo).await?.path };
            if config.has_list() && !config.lists(&repo) {
                return Ok(Some(format!("{repo} is not among the repositories that banto watches.")));
            }
            let item = site.forge.item(&Spot { repo, is_pull: *is_pull, number: *number }).await?;
            // coding_agent changes the label before it sends the message.
            self.consider(site, &item, &[&labels.start.name, &labels.processing.name, &labels.paused.name]).await?;
            Ok(None)
        };
        match take.await {
            Ok(None) => Ok(Outcome::saying(None)),
            Ok(Some(why)) => Err(refused(why)),
            Err(Fault::Forge(error @ ForgeError::Later { .. })) => {
                Err(Halt::Outage(Notice::plain(format!("{error}."))))
            }
            Err(Fault::Forge(error)) => Err(refused(format!("{error}."))),
            Err(Fault::Store(error)) => Err(error.into()),
        }
    }
}
