//! GitLab.

use async_trait::async_trait;
use banto_net::Method;
use serde_json::{Value, json};

use super::api::Api;
use super::{
    Check, CheckState, Comment, Forge, Item, Label, NewPull, Pull, Repository, Result, Source, Spot, User, escaped,
    items, number, oldest_first, same_label, text, unless, without_marks,
};

const DRAFT_MARKS: [&str; 3] = ["Draft:", "[Draft]", "(Draft)"];
const DEVELOPER: u64 = 30;

pub(super) struct GitLab(pub Api);

#[async_trait]
impl Forge for GitLab {
    async fn me(&self) -> Result<User> {
        Ok(user(&self.0.get("/user").await?))
    }

    async fn repositories(&self, owner: &str) -> Result<Vec<String>> {
        let (owner, query) = (escaped(owner), "archived=false&simple=true&order_by=id");
        let of_group = format!("/groups/{owner}/projects?{query}&include_subgroups=true&with_shared=false");
        let all = match unless(&[404], self.0.list(&of_group).await)? {
            Some(all) => all,
            None => self.0.list(&format!("/users/{owner}/projects?{query}")).await?,
        };
        Ok(all.iter().map(|project| text(&project["path_with_namespace"])).collect())
    }

    async fn repository(&self, repo: &str) -> Result<Repository> {
        let project = self.0.get(&project(repo)).await?;
        Ok(Repository {
            path: text(&project["path_with_namespace"]),
            default_branch: text(&project["default_branch"]),
            clone_url: text(&project["http_url_to_repo"]),
            is_empty: project["empty_repo"] == true,
        })
    }

    async fn labelled(&self, repo: &str, label: &str) -> Result<Vec<Item>> {
        let mut all = Vec::new();
        for list in ["issues", "merge_requests"] {
            let path = format!("{}/{list}?labels={}&state=opened", project(repo), escaped(label));
            // A project can have either turned off.
            all.extend(unless(&[403], self.0.list(&path).await)?.iter().flatten().map(|each| item(repo, each)));
        }
        Ok(all)
    }

    async fn assigned(&self, login: &str, label: &str) -> Result<Vec<Item>> {
        let query = format!("scope=all&state=opened&assignee_username={}&labels={}", escaped(login), escaped(label));
        let all =
            [self.0.list(&format!("/issues?{query}")).await?, self.0.list(&format!("/merge_requests?{query}")).await?];
        let repo =
            |each: &Value| text(&each["references"]["full"]).split(['#', '!']).next().unwrap_or_default().to_owned();
        Ok(all.iter().flatten().map(|each| item(&repo(each), each)).collect())
    }

    async fn item(&self, at: &Spot) -> Result<Item> {
        Ok(item(&at.repo, &self.0.get(&path(at)).await?))
    }

    async fn labeller(&self, at: &Spot, label: &str) -> Result<Option<(u64, User)>> {
        let events = self.0.list(&format!("{}/resource_label_events", path(at))).await?;
        let adds = |event: &&Value| event["action"] == "add" && same_label(&text(&event["label"]["name"]), label);
        Ok(events
            .iter()
            .filter(adds)
            .map(|event| (number(&event["id"]), user(&event["user"])))
            .max_by_key(|(id, _)| *id))
    }

    async fn can_write(&self, repo: &str, user: &User) -> Result<bool> {
        let member = unless(&[404], self.0.get(&format!("{}/members/all/{}", project(repo), user.id)).await)?;
        Ok(member.is_some_and(|member| number(&member["access_level"]) >= DEVELOPER))
    }

    async fn relabel(&self, at: &Spot, add: Option<&Label>, remove: &[&str]) -> Result<()> {
        let mut change = json!({});
        if let Some(Label { name, colour }) = add {
            let labels = format!("{}/labels", project(&at.repo));
            if !self.0.list(&labels).await?.iter().any(|known| same_label(&text(&known["name"]), name)) {
                unless(&[409], self.post(&labels, json!({"name": name, "color": format!("#{colour}")})).await)?;
            }
            change["add_labels"] = name.as_str().into();
        }
        if !remove.is_empty() {
            change["remove_labels"] = remove.join(",").into();
        }
        self.put(&path(at), change).await
    }

    async fn comments(&self, at: &Spot) -> Result<Vec<Comment>> {
        let mut all = Vec::new();
        for discussion in self.0.list(&format!("{}/discussions", path(at))).await? {
            let thread = Some(text(&discussion["id"])).filter(|_| discussion["individual_note"] != true);
            all.extend(
                items(&discussion["notes"])
                    .iter()
                    .filter(|note| note["system"] != true && note["internal"] != true)
                    .map(|note| {
                        let (file, line) =
                            (note["position"]["new_path"].as_str(), note["position"]["new_line"].as_u64());
                        Comment {
                            id: number(&note["id"]),
                            key: format!("comment/{}", note["id"]),
                            author: user(&note["author"]),
                            text: text(&note["body"]),
                            created_at: text(&note["created_at"]),
                            about: file.map(|file| line.map_or(file.into(), |line| format!("{file}:{line}"))),
                            thread: thread.clone(),
                            is_approval: false,
                        }
                    }),
            );
        }
        Ok(oldest_first(all))
    }

    async fn comment(&self, at: &Spot, thread: Option<&str>, text: &str) -> Result<u64> {
        let thread = thread.map(|thread| format!("/discussions/{}", escaped(thread))).unwrap_or_default();
        Ok(number(&self.post(&format!("{}{thread}/notes", path(at)), json!({"body": text})).await?["id"]))
    }

    async fn edit_comment(&self, at: &Spot, id: u64, text: &str) -> Result<()> {
        self.put(&format!("{}/notes/{id}", path(at)), json!({"body": text})).await
    }

    async fn open_issue(&self, repo: &str, title: &str, body: &str) -> Result<Item> {
        Ok(item(
            repo,
            &self.post(&format!("{}/issues", project(repo)), json!({"title": title, "description": body})).await?,
        ))
    }

    async fn pull(&self, at: &Spot) -> Result<Pull> {
        Ok(pull(&at.repo, &self.0.get(&path(at)).await?))
    }

    async fn pulls_from(&self, repo: &str, branch: &str) -> Result<Vec<Pull>> {
        let all = self
            .0
            .list(&format!("{}/merge_requests?state=all&source_branch={}", project(repo), escaped(branch)))
            .await?;
        Ok(all
            .iter()
            .map(|each| pull(repo, each))
            .filter(|pull| pull.source == Source::Here && pull.branch == branch)
            .collect())
    }

    async fn open_pull(&self, repo: &str, new: &NewPull<'_>) -> Result<Pull> {
        let title = titled(new.title, new.is_draft);
        let body =
            json!({"title": title, "description": new.body, "source_branch": new.branch, "target_branch": new.base});
        Ok(pull(repo, &self.post(&format!("{}/merge_requests", project(repo)), body).await?))
    }

    async fn set_body(&self, at: &Spot, body: &str) -> Result<()> {
        self.put(&path(at), json!({"description": body})).await
    }

    async fn set_draft(&self, Pull { item, .. }: &Pull, is_draft: bool) -> Result<()> {
        self.put(&path(&item.at), json!({"title": titled(&item.title, is_draft)})).await
    }

    async fn assign(&self, at: &Spot, user: &User) -> Result<()> {
        self.add_to(at, "assignees", "assignee_ids", user).await
    }

    async fn request_review(&self, at: &Spot, user: &User) -> Result<()> {
        self.add_to(at, "reviewers", "reviewer_ids", user).await
    }

    async fn checks(&self, at: &Spot, commit: &str) -> Result<Vec<Check>> {
        let pipeline = self.pipeline(at, commit).await?.filter(|pipeline| pipeline["status"] != "skipped");
        Ok(Vec::from_iter(pipeline.map(|pipeline| {
            let status = text(&pipeline["status"]);
            let state = match status.as_str() {
                "success" => CheckState::Passed,
                "failed" => CheckState::Failed,
                "canceled" | "canceling" => CheckState::Cancelled,
                "manual" => CheckState::Held,
                _ => CheckState::Running,
            };
            Check { name: format!("pipeline {}", pipeline["id"]), state, detail: status }
        })))
    }

    async fn failed_logs(&self, at: &Spot, commit: &str) -> Result<Vec<(String, String)>> {
        let Some(pipeline) = self.pipeline(at, commit).await? else { return Ok(Vec::new()) };
        // A fork's pipeline, or one that this one started, may run in another project.
        let home =
            |pipeline: &Value| project(&pipeline["project_id"].as_u64().map_or(at.repo.clone(), |id| id.to_string()));
        let failed = async |pipeline: &Value, what: &str| {
            let list =
                self.0.list(&format!("{}/pipelines/{}/{what}?scope[]=failed", home(pipeline), pipeline["id"])).await;
            unless(&[403, 404], list).map(Option::unwrap_or_default)
        };
        let (bridges, mut logs) = (failed(&pipeline, "bridges").await?, Vec::new());
        let started = bridges.iter().map(|bridge| &bridge["downstream_pipeline"]).filter(|started| started.is_object());
        for pipeline in Vec::from_iter([&pipeline].into_iter().chain(started)) {
            for job in failed(pipeline, "jobs").await?.iter().filter(|job| job["allow_failure"] != true) {
                let log = self.0.log(&format!("{}/jobs/{}/trace", home(pipeline), job["id"])).await;
                logs.extend(unless(&[403, 404], log)?.map(|log| (text(&job["name"]), log)));
            }
        }
        Ok(logs)
    }
}

impl GitLab {
    async fn post(&self, path: &str, body: Value) -> Result<Value> {
        self.0.write(Method::POST, path, body).await
    }

    async fn put(&self, path: &str, body: Value) -> Result<()> {
        self.0.write(Method::PUT, path, body).await.map(drop)
    }

    /// Such lists can only be written whole.
    async fn add_to(&self, at: &Spot, list: &str, field: &str, user: &User) -> Result<()> {
        let item = self.0.get(&path(at)).await?;
        let others = items(&item[list]).iter().map(|other| number(&other["id"])).filter(|id| *id != user.id);
        self.put(&path(at), json!({field: Vec::from_iter(others.chain([user.id]))})).await
    }

    /// The latest for the commit.
    async fn pipeline(&self, at: &Spot, commit: &str) -> Result<Option<Value>> {
        let list = match at.is_pull {
            true => format!("{}/pipelines", path(at)),
            false => format!("{}/pipelines?sha={commit}", project(&at.repo)),
        };
        // With CI turned off, it refuses.
        let all = unless(&[403], self.0.get(&list).await)?.unwrap_or_default();
        if let Some(own) =
            items(&all).iter().filter(|each| each["sha"] == commit).max_by_key(|each| number(&each["id"]))
        {
            return Ok(Some(own.clone()));
        }
        // A merged results pipeline runs on a commit of its own, whose parent is this one.
        let latest = items(&all).iter().max_by_key(|each| number(&each["id"]));
        let Some(merged) = latest.filter(|latest| text(&latest["ref"]).ends_with("/merge")) else { return Ok(None) };
        let merge = self.0.get(&format!("{}/repository/commits/{}", project(&at.repo), text(&merged["sha"]))).await?;
        Ok(items(&merge["parent_ids"]).iter().any(|parent| parent == commit).then(|| merged.clone()))
    }
}

/// Takes its path or its id.
fn project(repo: &str) -> String {
    format!("/projects/{}", escaped(repo))
}

fn path(at: &Spot) -> String {
    format!("{}/{}/{}", project(&at.repo), if at.is_pull { "merge_requests" } else { "issues" }, at.number)
}

fn user(user: &Value) -> User {
    let login = text(&user["username"]);
    // A note's author has no `bot`, but the accounts of access tokens and services have such names.
    let is_token = ["project_", "group_"].iter().any(|start| login.starts_with(start) && login.contains("_bot"))
        || login.starts_with("service_account_");
    User { id: number(&user["id"]), is_bot: user["bot"] == true || is_token, login }
}

fn item(repo: &str, item: &Value) -> Item {
    Item {
        at: Spot { repo: repo.into(), is_pull: item["source_branch"].is_string(), number: number(&item["iid"]) },
        title: text(&item["title"]),
        body: text(&item["description"]),
        url: text(&item["web_url"]),
        author: user(&item["author"]),
        labels: items(&item["labels"]).iter().map(text).collect(),
        assignees: items(&item["assignees"]).iter().map(user).collect(),
        is_open: item["state"] == "opened" || item["state"] == "locked",
    }
}

fn pull(repo: &str, request: &Value) -> Pull {
    let source = match &request["source_project_id"] {
        source if *source == request["target_project_id"] => Source::Here,
        Value::Number(fork) if request["allow_collaboration"] == true => Source::Fork(fork.to_string()),
        _ => Source::OutOfReach,
    };
    let item = item(repo, request);
    Pull {
        branch: text(&request["source_branch"]),
        base: text(&request["target_branch"]),
        head: text(&request["sha"]),
        source,
        is_draft: without_marks(&item.title, &DRAFT_MARKS) != item.title,
        node: String::new(),
        item,
    }
}

fn titled(title: &str, is_draft: bool) -> String {
    format!("{}{}", if is_draft { "Draft: " } else { "" }, without_marks(title, &DRAFT_MARKS))
}
