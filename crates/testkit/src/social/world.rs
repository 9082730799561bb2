//! karakuri-world's routes. It takes any command, so that only banto can be what holds one back.

use serde_json::json;

use super::{Reply, Request, State};

pub const WORLD_KEY: &str = "made-up-world-key";

pub(super) fn route(request: &Request) -> &'static str {
    match (request.method.as_str(), &request.parts()[..]) {
        ("GET", ["api", "agents", "notifications", _]) => "get",
        ("POST", ["api", "agents", "command"]) => "command",
        _ => "unknown",
    }
}

impl State {
    pub(super) fn on_world(&mut self, route: &str, request: &Request) -> Reply {
        match (route, request.parts().get(3).and_then(|id| self.notices.get(*id))) {
            _ if !request.has_bearer(WORLD_KEY) => (401, json!({"error": "unauthorized", "message": "Wrong key"})),
            ("get", Some(notice)) => (200, notice.clone()),
            ("command", _) => {
                self.commands.push(request.body.clone());
                (200, json!({"ok": true, "message": "Accepted"}))
            }
            _ => (404, json!({"error": "notification_not_found", "message": "No such notification"})),
        }
    }
}
