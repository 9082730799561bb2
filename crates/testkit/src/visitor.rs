//! Someone who is signed in to the console, without a browser. Each JSON answer is checked against the OpenAPI document.

use reqwest::header::{COOKIE, SET_COOKIE};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

use crate::Daemon;

pub const PASSWORD: &str = "Made-up-passw0rd";

pub struct Visitor<'a> {
    daemon: &'a Daemon,
    /// `NAME=VALUE`.
    pub cookie: String,
    pub csrf: String,
    document: Value,
}

impl Daemon {
    /// Adds a user with these fields, and has them set [`PASSWORD`] with their link.
    pub async fn user(&self, name: &str, mut fields: Value) -> Visitor<'_> {
        fields["username"] = name.into();
        let (status, added) = self.call("POST", "/api/v1/users", fields.to_string()).await;
        assert_eq!(status, 200, "{added}");
        self.visitor(self.use_link(added["link"].as_str().unwrap(), name, PASSWORD).await).await
    }

    pub async fn use_link(&self, link: &str, name: &str, password: &str) -> Response {
        let form = [("token", link.split_once('#').unwrap().1), ("username", name), ("password", password)];
        self.request("POST", "/setup").form(&form).send().await.unwrap()
    }

    pub fn login(&self, name: &str, password: &str) -> RequestBuilder {
        self.request("POST", "/login").form(&[("username", name), ("password", password)])
    }

    /// The status, which is 303 for success.
    pub async fn try_sign_in(&self, name: &str, password: &str) -> u16 {
        self.login(name, password).send().await.unwrap().status().as_u16()
    }

    pub async fn sign_in(&self, name: &str, password: &str) -> Visitor<'_> {
        self.visitor(self.login(name, password).send().await.unwrap()).await
    }

    /// The one whom this answer has signed in.
    pub async fn visitor(&self, signed_in: Response) -> Visitor<'_> {
        let Some(cookie) = signed_in.headers().get(SET_COOKIE) else { panic!("{}", signed_in.text().await.unwrap()) };
        let cookie = cookie.to_str().unwrap().split(';').next().unwrap().to_owned();
        let document = self.call("GET", "/api/v1/openapi.json", "").await.1;
        let visitor = Visitor { daemon: self, cookie, csrf: String::new(), document };
        let page = visitor.page("/password").await.1;
        let csrf = page.split_once(r#"name="csrf-token" content=""#).unwrap().1.split('"').next().unwrap().into();
        Visitor { csrf, ..visitor }
    }
}

impl Visitor<'_> {
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.daemon.request(method, path).header(COOKIE, &self.cookie).header("x-csrf-token", &self.csrf)
    }

    pub async fn page(&self, path: &str) -> (u16, String) {
        let response = self.request("GET", path).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// The path is below `/api/v1/`.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let path = format!("/api/v1/{path}");
        let response = self.request(method, &path).json(&body).send().await.unwrap();
        let (status, answer) = (response.status().as_u16(), response.json().await.unwrap_or_default());
        if status != 204 {
            self.check(method, &path, status, &answer);
        }
        (status, answer)
    }

    pub async fn ok(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.call(method, path, body).await;
        assert!(status < 300, "{method} {path}: {status} {answer}");
        answer
    }

    /// The cause of a request that must fail with this status.
    pub async fn refused(&self, method: &str, path: &str, body: Value, status: u16) -> String {
        let (got, answer) = self.call(method, path, body).await;
        assert_eq!(got, status, "{method} {path}: {answer}");
        answer["error"].as_str().unwrap().into()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ok("GET", path, Value::Null).await
    }

    /// Sends a message, and waits.
    pub async fn ask(&self, conversation: &str, text: &str) -> Value {
        self.call("POST", &format!("conversations/{conversation}/messages?wait=true"), json!({"text": text})).await.1
    }

    fn check(&self, method: &str, path: &str, status: u16, answer: &Value) {
        let parts = Vec::from_iter(path.split('?').next().unwrap().split('/'));
        let fits = |pattern: &str| {
            pattern.split('/').count() == parts.len()
                && pattern.split('/').zip(&parts).all(|(wanted, part)| wanted == *part || wanted.starts_with('{'))
        };
        let (_, item) = self.document["paths"].as_object().unwrap().iter().find(|(pattern, _)| fits(pattern)).unwrap();
        let replies = &item[method.to_lowercase()]["responses"];
        let reply = if status < 300 { &replies[status.to_string()] } else { &replies["default"] };
        let schema = json!({"allOf": [reply["content"]["application/json"]["schema"]], "components": self.document["components"]});
        if let Err(error) = jsonschema::validate(&schema, answer) {
            panic!("{method} {path} does not answer as described: {error}\n{answer}");
        }
    }
}
