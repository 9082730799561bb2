//! GitHub and GitHub Enterprise Server.

use async_trait::async_trait;
use banto_net::Method;
use serde_json::{Value, json};

use super::api::Api;
use super::{
    Check, CheckState, Comment, Forge, ForgeError, Item, Label, NewPull, Pull, Repository, Result, Source, Spot, User,
    escaped, items, number, oldest_first, same_label, text, unless,
};

/// How much of the code above a remark goes with it.
const HUNK_LINES: usize = 6;

pub(super) struct GitHub(pub Api);

#[async_trait]
impl Forge for GitHub {
    async fn me(&self) -> Result<User> {
        Ok(user(&self.0.get("/user").await?))
    }

    async fn repositories(&self, owner: &str) -> Result<Vec<String>> {
        let all = match unless(&[404], self.0.list(&format!("/orgs/{owner}/repos")).await)? {
            Some(all) => all,
            // A user's own list has only the public ones.
            None => self.0.list("/user/repos").await?,
        };
        let names = all.iter().filter(|repo| repo["archived"] != true).map(|repo| text(&repo["full_name"]));
        Ok(names.filter(|name| name.split_once('/').is_some_and(|(own, _)| own.eq_ignore_ascii_case(owner))).collect())
    }

    async fn repository(&self, repo: &str) -> Result<Repository> {
        let repo = self.0.get(&format!("/repos/{repo}")).await?;
        Ok(Repository {
            path: text(&repo["full_name"]),
            default_branch: text(&repo["default_branch"]),
            clone_url: text(&repo["clone_url"]),
            is_empty: repo["empty"] == true,
        })
    }

    async fn labelled(&self, repo: &str, label: &str) -> Result<Vec<Item>> {
        let all = self.0.list(&format!("/repos/{repo}/issues?labels={}&state=open", escaped(label))).await?;
        Ok(all.iter().map(|issue| item(repo, issue)).collect())
    }

    async fn assigned(&self, login: &str, label: &str) -> Result<Vec<Item>> {
        let filter = if self.me().await?.is(login) { "assigned" } else { "all" };
        let all = self.0.list(&format!("/issues?filter={filter}&labels={}&state=open", escaped(label))).await?;
        Ok(all.iter().map(item_anywhere).collect())
    }

    async fn item(&self, at: &Spot) -> Result<Item> {
        Ok(item(&at.repo, &self.0.get(&issue_path(at)).await?))
    }

    async fn labeller(&self, at: &Spot, label: &str) -> Result<Option<(u64, User)>> {
        let events = self.0.list(&format!("{}/events", issue_path(at))).await?;
        let adds = |event: &&Value| event["event"] == "labeled" && same_label(&text(&event["label"]["name"]), label);
        Ok(events.iter().rfind(adds).map(|event| (number(&event["id"]), user(&event["actor"]))))
    }

    async fn can_write(&self, repo: &str, user: &User) -> Result<bool> {
        let path = format!("/repos/{repo}/collaborators/{}/permission", escaped(&user.login));
        let permission = unless(&[404], self.0.get(&path).await)?.unwrap_or_default();
        Ok(["owner", "admin", "write"].contains(&text(&permission["permission"]).as_str()))
    }

    async fn relabel(&self, at: &Spot, add: Option<&Label>, remove: &[&str]) -> Result<()> {
        if let Some(label) = add {
            let path = format!("/repos/{}/labels", at.repo);
            if !self.0.list(&path).await?.iter().any(|known| same_label(&text(&known["name"]), &label.name)) {
                unless(&[422], self.post(&path, json!({"name": label.name, "color": label.colour})).await)?;
            }
            self.post(&format!("{}/labels", issue_path(at)), json!({"labels": [label.name]})).await?;
        }
        for name in remove {
            let path = format!("{}/labels/{}", issue_path(at), escaped(name));
            unless(&[404], self.0.write(Method::DELETE, &path, Value::Null).await)?;
        }
        Ok(())
    }

    async fn comments(&self, at: &Spot) -> Result<Vec<Comment>> {
        let (mut all, _) = self.comments_and_reviews(at).await?;
        if at.is_pull {
            for each in self.0.list(&format!("{}/comments", pull_path(at))).await? {
                // Only a thread's first comment takes replies.
                let first = each["in_reply_to_id"].as_u64().unwrap_or(number(&each["id"]));
                all.push(Comment { thread: Some(first.to_string()), ..remark(&each, &each["line"]) });
            }
        }
        Ok(oldest_first(all))
    }

    async fn comment(&self, at: &Spot, thread: Option<&str>, text: &str) -> Result<u64> {
        let path = match thread {
            Some(thread) => format!("{}/comments/{thread}/replies", pull_path(at)),
            None => format!("{}/comments", issue_path(at)),
        };
        Ok(number(&self.post(&path, json!({"body": text})).await?["id"]))
    }

    async fn edit_comment(&self, at: &Spot, id: u64, text: &str) -> Result<()> {
        self.patch(&format!("/repos/{}/issues/comments/{id}", at.repo), json!({"body": text})).await
    }

    async fn open_issue(&self, repo: &str, title: &str, body: &str) -> Result<Item> {
        Ok(item(repo, &self.post(&format!("/repos/{repo}/issues"), json!({"title": title, "body": body})).await?))
    }

    async fn pull(&self, at: &Spot) -> Result<Pull> {
        Ok(pull(&at.repo, &self.0.get(&pull_path(at)).await?))
    }

    async fn pulls_from(&self, repo: &str, branch: &str) -> Result<Vec<Pull>> {
        let head = escaped(&format!("{}:{branch}", repo.split('/').next().unwrap_or_default()));
        Ok(from_branch(repo, branch, &self.0.list(&format!("/repos/{repo}/pulls?state=all&head={head}")).await?))
    }

    async fn open_pull(&self, repo: &str, new: &NewPull<'_>) -> Result<Pull> {
        let path = format!("/repos/{repo}/pulls");
        let body =
            |draft| json!({"title": new.title, "body": new.body, "head": new.branch, "base": new.base, "draft": draft});
        let opened = match self.post(&path, body(new.is_draft)).await {
            // Some plans have no drafts in private repositories.
            Err(error) if new.is_draft && error.is(&[422]) => self.post(&path, body(false)).await,
            result => result,
        };
        Ok(pull(repo, &opened?))
    }

    async fn set_body(&self, at: &Spot, body: &str) -> Result<()> {
        self.patch(&pull_path(at), json!({"body": body})).await
    }

    async fn set_draft(&self, pull: &Pull, is_draft: bool) -> Result<()> {
        let mutation = if is_draft { "convertPullRequestToDraft" } else { "markPullRequestReadyForReview" };
        let query =
            format!("mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}");
        let url = format!("{}/graphql", self.0.base.trim_end_matches("/v3"));
        let answer = self.post(&url, json!({"query": query, "variables": {"id": pull.node}})).await?;
        let Some(error) = items(&answer["errors"]).first() else { return Ok(()) };
        let why = format!("GitHub refused {mutation}: {}", text(&error["message"]));
        match error["type"] == "RATE_LIMITED" {
            true => Err(ForgeError::Later { why, wait: None }),
            false => Err(ForgeError::Refused { status: 200, why }),
        }
    }

    async fn assign(&self, at: &Spot, user: &User) -> Result<()> {
        self.post(&format!("{}/assignees", issue_path(at)), json!({"assignees": [user.login]})).await.map(drop)
    }

    async fn request_review(&self, at: &Spot, user: &User) -> Result<()> {
        self.post(&format!("{}/requested_reviewers", pull_path(at)), json!({"reviewers": [user.login]})).await.map(drop)
    }

    async fn checks(&self, at: &Spot, commit: &str) -> Result<Vec<Check>> {
        let runs = self.0.list_in(&format!("/repos/{}/commits/{commit}/check-runs", at.repo), Some("check_runs")).await;
        // A fine-grained token cannot read check runs, but it can read the workflow runs behind them.
        let runs = match unless(&[403], runs)? {
            Some(runs) => runs,
            None => self.workflow_runs(&at.repo, commit).await?,
        };
        let check = |run: &Value| {
            let state = match text(&run["conclusion"]).as_str() {
                "skipped" | "neutral" => return None,
                "cancelled"
                    if runs
                        .iter()
                        .any(|other| other["name"] == run["name"] && number(&other["id"]) > number(&run["id"])) =>
                {
                    return None;
                }
                "success" => CheckState::Passed,
                "failure" | "timed_out" | "startup_failure" => CheckState::Failed,
                "action_required" => CheckState::Held,
                "" => CheckState::Running,
                _ => CheckState::Cancelled,
            };
            let detail = format!("{}\n{}", text(&run["output"]["title"]), text(&run["output"]["summary"]));
            Some(Check { name: text(&run["name"]), state, detail })
        };
        Ok(runs.iter().filter_map(check).chain(self.statuses(&at.repo, commit).await?).collect())
    }

    async fn failed_logs(&self, at: &Spot, commit: &str) -> Result<Vec<(String, String)>> {
        let has_failed = |each: &&Value| each["conclusion"] == "failure" || each["conclusion"] == "timed_out";
        let (repo, mut logs) = (&at.repo, Vec::new());
        for run in self.workflow_runs(repo, commit).await?.iter().filter(has_failed) {
            let jobs = self.0.list_in(&format!("/repos/{repo}/actions/runs/{}/jobs", run["id"]), Some("jobs")).await?;
            for job in jobs.iter().filter(has_failed) {
                let log = self.0.log(&format!("/repos/{repo}/actions/jobs/{}/logs", job["id"])).await;
                logs.extend(unless(&[404, 410], log)?.map(|log| (text(&job["name"]), log)));
            }
        }
        Ok(logs)
    }
}

/// What Gitea has in the same shape.
impl GitHub {
    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        self.0.write(Method::POST, path, body).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Result<()> {
        self.0.write(Method::PATCH, path, body).await.map(drop)
    }

    /// Also returns the reviews that have been sent, as they came.
    pub async fn comments_and_reviews(&self, at: &Spot) -> Result<(Vec<Comment>, Vec<Value>)> {
        let comments = self.0.list(&format!("{}/comments", issue_path(at))).await?;
        let mut reviews =
            if at.is_pull { self.0.list(&format!("{}/reviews", pull_path(at))).await? } else { Vec::new() };
        reviews.retain(|review| review["state"] != "PENDING" && review["state"] != "REQUEST_REVIEW");
        let review = |review: &Value| Comment {
            created_at: text(&review["submitted_at"]),
            is_approval: review["state"] == "APPROVED",
            ..comment("review", review)
        };
        let all = comments.iter().map(|each| comment("comment", each)).chain(reviews.iter().map(review));
        Ok((all.filter(|comment| !comment.text.trim().is_empty()).collect(), reviews))
    }

    /// The combined state is not used, since it says pending when there are no statuses.
    pub async fn statuses(&self, repo: &str, commit: &str) -> Result<Vec<Check>> {
        let all = self.0.list_in(&format!("/repos/{repo}/commits/{commit}/status"), Some("statuses")).await?;
        let check = |status: &Value| {
            let state = match status["state"].as_str().or(status["status"].as_str())? {
                "success" | "warning" => CheckState::Passed,
                "failure" | "error" => CheckState::Failed,
                "skipped" => return None,
                _ => CheckState::Running,
            };
            Some(Check { name: text(&status["context"]), state, detail: text(&status["description"]) })
        };
        Ok(all.iter().filter_map(check).collect())
    }

    async fn workflow_runs(&self, repo: &str, commit: &str) -> Result<Vec<Value>> {
        let runs =
            self.0.list_in(&format!("/repos/{repo}/actions/runs?head_sha={commit}"), Some("workflow_runs")).await;
        Ok(unless(&[404], runs)?.unwrap_or_default())
    }
}

pub(super) fn issue_path(at: &Spot) -> String {
    format!("/repos/{}/issues/{}", at.repo, at.number)
}

pub(super) fn pull_path(at: &Spot) -> String {
    format!("/repos/{}/pulls/{}", at.repo, at.number)
}

pub(super) fn user(user: &Value) -> User {
    let login = text(&user["login"]);
    // Gitea's own accounts, such as the one for Actions, have ids below zero.
    let is_bot = user["type"] == "Bot" || login.ends_with("[bot]") || user["id"].as_i64().is_some_and(|id| id < 0);
    User { login, id: number(&user["id"]), is_bot }
}

fn item(repo: &str, issue: &Value) -> Item {
    let is_pull = issue["pull_request"].is_object() || issue["head"].is_object();
    let label = |label: &Value| text(label.get("name").unwrap_or(label));
    Item {
        at: Spot { repo: repo.into(), is_pull, number: number(&issue["number"]) },
        title: text(&issue["title"]),
        body: text(&issue["body"]),
        url: text(&issue["html_url"]),
        author: user(&issue["user"]),
        labels: items(&issue["labels"]).iter().map(label).collect(),
        assignees: items(&issue["assignees"]).iter().map(user).collect(),
        is_open: issue["state"] == "open",
    }
}

pub(super) fn item_anywhere(issue: &Value) -> Item {
    let from_url = issue["repository_url"].as_str().and_then(|url| Some(url.split_once("/repos/")?.1));
    item(issue["repository"]["full_name"].as_str().or(from_url).unwrap_or_default(), issue)
}

pub(super) fn pull(repo: &str, pull: &Value) -> Pull {
    let takes_pushes = pull["maintainer_can_modify"] == true || pull["allow_maintainer_edit"] == true;
    let source = match pull["head"]["repo"]["full_name"].as_str() {
        Some(source) if source.eq_ignore_ascii_case(repo) || pull["base"]["repo"]["full_name"] == source => {
            Source::Here
        }
        Some(fork) if takes_pushes => Source::Fork(fork.into()),
        _ => Source::OutOfReach,
    };
    Pull {
        item: item(repo, pull),
        branch: text(&pull["head"]["ref"]),
        base: text(&pull["base"]["ref"]),
        head: text(&pull["head"]["sha"]),
        source,
        is_draft: pull["draft"] == true,
        node: text(&pull["node_id"]),
    }
}

pub(super) fn from_branch(repo: &str, branch: &str, pulls: &[Value]) -> Vec<Pull> {
    pulls
        .iter()
        .map(|each| pull(repo, each))
        .filter(|pull| pull.source == Source::Here && pull.branch == branch)
        .collect()
}

fn comment(kind: &str, comment: &Value) -> Comment {
    Comment {
        id: number(&comment["id"]),
        key: format!("{kind}/{}", comment["id"]),
        author: user(&comment["user"]),
        text: text(&comment["body"]),
        created_at: text(&comment["created_at"]),
        ..Comment::default()
    }
}

/// A comment on a line of code.
pub(super) fn remark(remark: &Value, line: &Value) -> Comment {
    let line = line.as_u64().filter(|line| *line > 0).map(|line| format!(":{line}")).unwrap_or_default();
    let hunk = Vec::from_iter(remark["diff_hunk"].as_str().unwrap_or_default().lines());
    let hunk = hunk[hunk.len().saturating_sub(HUNK_LINES)..].join("\n");
    Comment { about: Some(format!("{}{line}\n{hunk}", text(&remark["path"]))), ..comment("remark", remark) }
}
