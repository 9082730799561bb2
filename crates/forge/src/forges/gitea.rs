//! Gitea and Forgejo, whose API is GitHub's but for what is here.

use async_trait::async_trait;
use banto_net::Method;
use serde_json::{Value, json};

use super::github::{GitHub, from_branch, issue_path, item_anywhere, pull, pull_path, remark, user};
use super::{
    Check, Comment, Forge, Item, Label, NewPull, Pull, Repository, Result, Spot, User, escaped, items, number,
    oldest_first, same_label, text, unless, without_marks,
};

const DRAFT_MARKS: [&str; 2] = ["WIP:", "[WIP]"];

pub(super) struct Gitea(pub GitHub);

#[async_trait]
impl Forge for Gitea {
    async fn me(&self) -> Result<User> {
        self.0.me().await
    }

    async fn repositories(&self, owner: &str) -> Result<Vec<String>> {
        self.0.repositories(owner).await
    }

    async fn repository(&self, repo: &str) -> Result<Repository> {
        self.0.repository(repo).await
    }

    async fn labelled(&self, repo: &str, label: &str) -> Result<Vec<Item>> {
        // Asking for a label that does not exist would page through every issue.
        match self.label_id(repo, label).await? {
            Some(_) => self.0.labelled(repo, label).await,
            None => Ok(Vec::new()),
        }
    }

    async fn assigned(&self, login: &str, label: &str) -> Result<Vec<Item>> {
        let is_mine = self.me().await?.is(login);
        let path = format!("/repos/issues/search?labels={}&state=open&assigned={is_mine}", escaped(label));
        Ok(self.0.0.list(&path).await?.iter().map(item_anywhere).collect())
    }

    async fn item(&self, at: &Spot) -> Result<Item> {
        self.0.item(at).await
    }

    async fn labeller(&self, at: &Spot, label: &str) -> Result<Option<(u64, User)>> {
        let events = self.0.0.list(&format!("{}/timeline", issue_path(at))).await?;
        let adds = |event: &&Value| {
            event["type"] == "label" && event["body"] == "1" && same_label(&text(&event["label"]["name"]), label)
        };
        Ok(events.iter().rfind(adds).map(|event| (number(&event["id"]), user(&event["user"]))))
    }

    /// Only a repository's admins may ask for someone's permission, and the answer leaves out what most teams give. So
    /// this goes by what else can be seen, and says no where that does not settle it.
    async fn can_write(&self, repo: &str, who: &User) -> Result<bool> {
        let (api, login) = (&self.0.0, escaped(&who.login));
        if self.me().await?.is(&who.login) {
            return Ok(api.get(&format!("/repos/{repo}")).await?["permissions"]["push"] == true);
        } else if unless(&[403], self.0.can_write(repo, who).await)? == Some(true) {
            return Ok(true);
        }
        // Writers can be assigned, and so can the members of teams that cannot write.
        if !items(&api.get(&format!("/repos/{repo}/assignees")).await?).iter().any(|each| user(each).is(&who.login)) {
            return Ok(false);
        }
        // A person's repository has no teams.
        let teams = unless(&[405], api.get(&format!("/repos/{repo}/teams")).await)?.unwrap_or_default();
        let writes = |team: &&Value| {
            [&team["permission"], &team["units_map"]["repo.code"]]
                .iter()
                .any(|mode| ["write", "admin", "owner"].contains(&text(mode).as_str()))
        };
        let (writers, others): (Vec<_>, Vec<_>) = items(&teams).iter().partition(writes);
        if others.is_empty() {
            return Ok(true);
        }
        for team in writers {
            if unless(&[403, 404], api.get(&format!("/teams/{}/members/{login}", team["id"])).await)?.is_some() {
                return Ok(true);
            }
        }
        let owner = repo.split('/').next().unwrap_or_default();
        let rights = unless(&[403, 404], api.get(&format!("/users/{login}/orgs/{owner}/permissions")).await)?;
        Ok(rights.is_some_and(|rights| rights["is_owner"] == true))
    }

    async fn relabel(&self, at: &Spot, add: Option<&Label>, remove: &[&str]) -> Result<()> {
        let path = format!("{}/labels", issue_path(at));
        if let Some(Label { name, colour }) = add {
            let new = json!({"name": name, "color": format!("#{colour}")});
            let id = match self.label_id(&at.repo, name).await? {
                Some(id) => id,
                None => number(&self.0.post(&format!("/repos/{}/labels", at.repo), new).await?["id"]),
            };
            self.0.post(&path, json!({"labels": [id]})).await?;
        }
        for label in items(&self.0.0.get(&path).await?) {
            if remove.iter().any(|name| same_label(name, &text(&label["name"]))) {
                self.0.0.write(Method::DELETE, &format!("{path}/{}", label["id"]), Value::Null).await?;
            }
        }
        Ok(())
    }

    async fn comments(&self, at: &Spot) -> Result<Vec<Comment>> {
        let (mut all, reviews) = self.0.comments_and_reviews(at).await?;
        for review in reviews.iter().filter(|review| review["comments_count"] != 0) {
            let remarks = self.0.0.get(&format!("{}/reviews/{}/comments", pull_path(at), review["id"])).await?;
            all.extend(items(&remarks).iter().map(|each| remark(each, &each["position"])));
        }
        Ok(oldest_first(all))
    }

    async fn comment(&self, at: &Spot, _: Option<&str>, text: &str) -> Result<u64> {
        self.0.comment(at, None, text).await
    }

    async fn edit_comment(&self, at: &Spot, id: u64, text: &str) -> Result<()> {
        self.0.edit_comment(at, id, text).await
    }

    async fn open_issue(&self, repo: &str, title: &str, body: &str) -> Result<Item> {
        self.0.open_issue(repo, title, body).await
    }

    async fn pull(&self, at: &Spot) -> Result<Pull> {
        self.0.pull(at).await
    }

    /// It cannot list by branch. A closed one that is not among the latest is not found.
    async fn pulls_from(&self, repo: &str, branch: &str) -> Result<Vec<Pull>> {
        let mut all = self.0.0.list(&format!("/repos/{repo}/pulls?state=open")).await?;
        let closed = self.0.0.get(&format!("/repos/{repo}/pulls?state=closed&sort=recentupdate&limit=50")).await?;
        all.extend_from_slice(items(&closed));
        Ok(from_branch(repo, branch, &all))
    }

    async fn open_pull(&self, repo: &str, new: &NewPull<'_>) -> Result<Pull> {
        let body =
            json!({"title": titled(new.title, new.is_draft), "body": new.body, "head": new.branch, "base": new.base});
        Ok(pull(repo, &self.0.post(&format!("/repos/{repo}/pulls"), body).await?))
    }

    async fn set_body(&self, at: &Spot, body: &str) -> Result<()> {
        self.0.set_body(at, body).await
    }

    async fn set_draft(&self, Pull { item, .. }: &Pull, is_draft: bool) -> Result<()> {
        self.0.patch(&pull_path(&item.at), json!({"title": titled(&item.title, is_draft)})).await
    }

    async fn assign(&self, at: &Spot, user: &User) -> Result<()> {
        let others = self.item(at).await?.assignees.into_iter().filter(|other| !other.is(&user.login));
        let logins = Vec::from_iter(others.map(|other| other.login).chain([user.login.clone()]));
        self.0.patch(&issue_path(at), json!({"assignees": logins})).await
    }

    async fn request_review(&self, at: &Spot, user: &User) -> Result<()> {
        self.0.request_review(at, user).await
    }

    async fn checks(&self, at: &Spot, commit: &str) -> Result<Vec<Check>> {
        self.0.statuses(&at.repo, commit).await
    }

    async fn failed_logs(&self, at: &Spot, commit: &str) -> Result<Vec<(String, String)>> {
        self.0.failed_logs(at, commit).await
    }
}

impl Gitea {
    /// The repository's own label, or else its organisation's.
    async fn label_id(&self, repo: &str, name: &str) -> Result<Option<u64>> {
        let owner = repo.split('/').next().unwrap_or_default();
        let find = |labels: Vec<Value>| {
            labels.iter().find(|label| same_label(&text(&label["name"]), name)).map(|label| number(&label["id"]))
        };
        match find(self.0.0.list(&format!("/repos/{repo}/labels")).await?) {
            Some(id) => Ok(Some(id)),
            None => Ok(unless(&[403, 404], self.0.0.list(&format!("/orgs/{owner}/labels")).await)?.and_then(find)),
        }
    }
}

fn titled(title: &str, is_draft: bool) -> String {
    format!("{}{}", if is_draft { "WIP: " } else { "" }, without_marks(title, &DRAFT_MARKS))
}
