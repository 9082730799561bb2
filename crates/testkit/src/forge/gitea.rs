//! The real Gitea that `scripts/test` starts, as people use it.

use reqwest::Method;
use serde_json::{Value, json};

use super::{At, Item};
use crate::{http_client, until};

pub struct Gitea {
    pub origin: String,
    /// Of bot, alice and mallory.
    tokens: Vec<String>,
    repo: String,
}

impl Gitea {
    /// In an organisation of its own, where mallory is in a team that can only read.
    pub async fn with_new_repository() -> (Self, String) {
        let found = std::env::var("BANTO_TEST_GITEA").expect("scripts/test sets BANTO_TEST_GITEA");
        let mut words = found.split_whitespace().map(String::from);
        let random = ring::rand::generate::<[u8; 8]>(&ring::rand::SystemRandom::new()).unwrap().expose();
        let owner = format!("acme{:x}", u64::from_le_bytes(random));
        let gitea = Self { origin: words.next().unwrap(), tokens: words.collect(), repo: format!("{owner}/shop") };
        gitea.call("alice", "POST", "/orgs", json!({"username": owner})).await;
        gitea
            .call("alice", "POST", &format!("/orgs/{owner}/repos"), json!({"name": "shop", "default_branch": "main"}))
            .await;
        gitea.in_repo("alice", "PUT", "collaborators/bot", json!({"permission": "write"})).await;
        // She can label issues, as GitHub's triage role can.
        let units = json!({"repo.code": "read", "repo.issues": "write", "repo.pulls": "read"});
        let team =
            json!({"name": "triage", "permission": "read", "includes_all_repositories": true, "units_map": units});
        let team = gitea.call("alice", "POST", &format!("/orgs/{owner}/teams"), team).await;
        gitea.call("alice", "PUT", &format!("/teams/{}/members/mallory", team["id"]), json!({})).await;
        let repo = gitea.repo.clone();
        (gitea, repo)
    }

    pub async fn add_writers(&self, logins: &[&str]) {
        let team = json!({"name": "writers", "includes_all_repositories": true, "units_map": {"repo.code": "write", "repo.issues": "write"}});
        let team =
            self.call("alice", "POST", &format!("/orgs/{}/teams", self.repo.trim_end_matches("/shop")), team).await;
        for login in logins {
            self.call("alice", "PUT", &format!("/teams/{}/members/{login}", team["id"]), json!({})).await;
        }
    }

    pub fn token(&self, login: &str) -> &str {
        &self.tokens[["bot", "alice", "mallory"].iter().position(|known| *known == login).unwrap()]
    }

    /// Returns its number, if it has one.
    pub async fn create(&self, by: &str, path: &str, body: Value) -> u64 {
        self.in_repo(by, "POST", path, body).await["number"].as_u64().unwrap_or_default()
    }

    pub async fn add_reader(&self, login: &str) {
        self.in_repo("alice", "PUT", &format!("collaborators/{login}"), json!({"permission": "read"})).await;
    }

    pub async fn edit(&self, at: At, change: Value) {
        self.in_repo("alice", "PATCH", &format!("issues/{}", at.number()), change).await;
    }

    pub async fn label(&self, by: &str, at: At, name: &str) {
        if !names(&self.get("labels").await, "name").iter().any(|known| known == name) {
            self.create("alice", "labels", json!({"name": name, "color": "#00aabb"})).await;
        }
        self.create(by, &format!("issues/{}/labels", at.number()), json!({"labels": [name]})).await;
    }

    pub async fn item(&self, at: At) -> Item {
        let item =
            self.get(&format!("{}/{}", if matches!(at, At::Pull(_)) { "pulls" } else { "issues" }, at.number())).await;
        let comments = self.get(&format!("issues/{}/comments", at.number())).await;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Item {
            at,
            title: text(&item["title"]),
            body: text(&item["body"]),
            author: text(&item["user"]["login"]),
            labels: names(&item["labels"], "name"),
            assignees: names(&item["assignees"], "login"),
            reviewers: names(&item["requested_reviewers"], "login"),
            is_open: item["state"] == "open",
            is_draft: item["draft"] == true,
            branch: text(&item["head"]["ref"]),
            comments: comments
                .as_array()
                .unwrap()
                .iter()
                .map(|each| (text(&each["user"]["login"]), text(&each["body"])))
                .collect(),
        }
    }

    pub async fn pulls(&self) -> Vec<At> {
        let all = self.get("pulls?state=all&sort=oldest").await;
        all.as_array().unwrap().iter().map(|pull| At::Pull(pull["number"].as_u64().unwrap())).collect()
    }

    /// It takes a push in a moment after answering it.
    pub async fn until_it_knows(&self, branch: &str) {
        let knows = async || {
            self.get("").await["empty"] == false
                && names(&self.get("branches").await, "name").iter().any(|name| name == branch)
        };
        until("Gitea has the branch", knows).await;
    }

    async fn get(&self, path: &str) -> Value {
        self.in_repo("alice", "GET", path, Value::Null).await
    }

    async fn in_repo(&self, by: &str, method: &str, path: &str, body: Value) -> Value {
        self.call(by, method, format!("/repos/{}/{path}", self.repo).trim_end_matches('/'), body).await
    }

    async fn call(&self, by: &str, method: &str, path: &str, body: Value) -> Value {
        let request = http_client()
            .request(Method::from_bytes(method.as_bytes()).unwrap(), format!("{}/api/v1{path}", self.origin));
        let response = if body.is_null() { request } else { request.json(&body) }
            .bearer_auth(self.token(by))
            .send()
            .await
            .unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{method} {path}: {status} {text}");
        text.parse().unwrap_or_default()
    }
}

fn names(list: &Value, field: &str) -> Vec<String> {
    list.as_array().into_iter().flatten().map(|each| each[field].as_str().unwrap().into()).collect()
}
