//! Social accounts and karakuri-world. What the networks share is tested on all of them at once.

mod faults;
mod loops;
mod privacy;
mod setup;
mod tools;
mod world;

use banto_testkit::social::{FakeSocial, Network};
use banto_testkit::{Answer, Banto, FakeModel, Seen};
use serde_json::{Value, json};

use crate::banto_on;

async fn on_all(test: impl AsyncFn(Network)) {
    tokio::join!(test(Network::Mastodon), test(Network::X), test(Network::Elyth), test(Network::ElythV1));
}

struct Scene {
    banto: Banto,
    model: FakeModel,
    fake: FakeSocial,
}

impl Scene {
    fn new(network: Network, answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let (model, fake) = (FakeModel::start(answer), FakeSocial::start(network));
        Self { banto: banto_on(&model).on_network(&fake), model, fake }
    }

    fn env(self, name: &str, value: &str) -> Self {
        Self { banto: self.banto.env(name, value), ..self }
    }

    /// With a daemon, a round comes every 0.3 to 0.6 s. It calls the model only if there is something to answer.
    fn looping(self) -> Self {
        self.env("SNS_LOOP_MIN_INTERVAL_MINUTES", "0.005")
            .env("SNS_LOOP_MAX_INTERVAL_MINUTES", "0.01")
            .env("SNS_DAILY_POSTS", "0")
    }

    /// Returns its summary.
    async fn round(&self) -> String {
        self.banto.run(&["social", "run", self.fake.network.name()]).await.ok().into()
    }
}

/// Those that the model is shown.
fn notifications(seen: &Seen) -> Vec<Value> {
    let lines = seen.said().lines().skip_while(|line| *line != "<notifications>").skip(1);
    lines.map_while(|line| serde_json::from_str(line).ok()).collect()
}

fn offered(seen: &Seen) -> Vec<&str> {
    seen.body["tools"].as_array().into_iter().flatten().map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

/// Makes these calls at once, and then ends its turn. A name with no provider is given the one of the round.
fn calls(seen: &Seen, calls: impl IntoIterator<Item = (&'static str, Value)>) -> Answer {
    let add = |answer: Answer, (name, arguments): (&str, Value)| {
        let own =
            offered(seen).into_iter().find(|tool| tool.starts_with("sns_") && tool.splitn(3, '_').nth(2) == Some(name));
        answer.and_call(own.unwrap_or(name), arguments)
    };
    let calls = Vec::from_iter(calls);
    if seen.results().is_empty() && !calls.is_empty() {
        calls.into_iter().fold(Answer::default(), add)
    } else {
        Answer::text("SNS_IDLE")
    }
}

fn reply_to(notification: &Value) -> (&'static str, Value) {
    let id = &notification["post_id"];
    ("post", json!({"text": format!("Thanks for {} https://example.test/a", id.as_str().unwrap()), "reply_to_id": id}))
}

/// Replies to every notification.
fn sociable(seen: &Seen) -> Answer {
    calls(seen, notifications(seen).iter().map(reply_to))
}
