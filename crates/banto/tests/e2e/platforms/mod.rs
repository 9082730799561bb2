//! Discord and Slack. Behaviour that they share is tested on both at once.

mod answering;
mod commands;
mod context;
mod discord;
mod recovery;
mod replies;
mod setup;
mod slack;
mod tools;

use banto_testkit::chat::{FakeChat, Kind, Who};
use banto_testkit::{Answer, Banto, Daemon, FakeModel, Gate, Seen, until};
use serde_json::json;

use crate::banto_on;

const QUEUED: [&str; 2] = ["👀", "eyes"];
const DONE: [&str; 2] = ["✅", "white_check_mark"];
const FAILED: [&str; 2] = ["❌", "x"];

pub async fn on_both(test: impl AsyncFn(Kind)) {
    tokio::join!(test(Kind::Discord), test(Kind::Slack));
}

/// A daemon that is connected to one platform. The fields are dropped in this order, so the platform has the last word.
pub struct Bot {
    pub daemon: Daemon,
    pub banto: Banto,
    pub model: FakeModel,
    /// Holds up the model's answer to `slow`.
    pub gate: Gate,
    pub chat: FakeChat,
}

impl Bot {
    pub async fn start(kind: Kind, settings: &[(&str, &str)]) -> Self {
        Self::on(FakeChat::start(kind), settings).await
    }

    pub async fn on(chat: FakeChat, settings: &[(&str, &str)]) -> Self {
        Self::after(async |_| {}, chat, settings).await
    }

    /// The daemon starts once `prepare` is done.
    pub async fn after(prepare: impl AsyncFnOnce(&Banto), chat: FakeChat, settings: &[(&str, &str)]) -> Self {
        let gate = Gate::closed();
        let held = gate.clone();
        let model = FakeModel::start(move |seen| obey(seen, &held));
        // Each message in a channel would be a conversation of its own, and a slow machine must not cause pings.
        let banto = banto_on(&model).in_chat(&chat).env("SLACK_REPLY_IN_THREAD", "false").env("PING_AFTER", "off");
        let banto = settings.iter().fold(banto, |banto, (name, value)| banto.env(name, value));
        prepare(&banto).await;
        Self { daemon: banto.serve().await.ready().await, banto, model, gate, chat }
    }

    /// Kills the daemon, and starts another once `meanwhile` is done.
    pub async fn crash(self, meanwhile: impl FnOnce(&FakeChat)) -> Self {
        self.daemon.process.kill().await;
        let all_closed = async || self.chat.state().sockets.iter().all(|socket| socket.closed.is_some());
        until("the sockets are closed", all_closed).await;
        meanwhile(&self.chat);
        Self { daemon: self.banto.serve().await.ready().await, ..self }
    }

    /// Says something in the person's DM, or to the bot in `general` if they are no admin. Returns what is in the reply.
    pub async fn ask(&self, who: Who, text: &str, expected: &str) -> String {
        let at = if who == Who::Alice { self.chat.dm(who) } else { self.chat.general() };
        self.chat.say(who, &at, &format!("@banto {text}"));
        self.chat.reply(&at, expected).await.text
    }

    /// Returns once all that was said before has been dealt with, with what the model was asked until then.
    pub async fn settle(&self) -> Vec<String> {
        let mark = format!("mark{}", self.chat.state().messages.len());
        self.ask(Who::Alice, &mark, &format!("re: {mark}")).await;
        let is_idle = async || {
            let runs = self.banto.json(&["runs", "list", "--limit", "100"]).await;
            runs.as_array().unwrap().iter().all(|run| run["finished_at"].is_string())
        };
        until("no run is open", is_idle).await;
        let mut asked: Vec<_> = self.model.seen().iter().map(|seen| seen.last_line().to_owned()).collect();
        asked.retain(|text| !text.starts_with("mark"));
        asked
    }

    pub async fn logged(&self, text: &str) {
        until(&format!("{text:?} is logged"), async || self.banto.logs().contains(text)).await;
    }
}

/// A model that does what the message's last line says, and otherwise repeats it.
pub fn obey(seen: &Seen, gate: &Gate) -> Answer {
    if let results @ [_, ..] = &seen.results()[..] {
        let answer = Answer::text(format!("results: {}", results.join("\n")));
        return if seen.last_line().ends_with("slowly") { answer.behind(gate) } else { answer };
    }
    let (verb, rest) = seen.last_line().split_once(' ').unwrap_or((seen.last_line(), ""));
    match verb {
        "slow" => Answer::text("Half way there.").pausing_at(3, gate),
        "stuck" => Answer::text("At last.").behind(gate),
        "ponder" => Answer::text("Yes.").thinking("Let me see").pausing_at(1, gate),
        "fail" => Answer::error(400, "the secret reason"),
        "gone" if seen.body["model"] == "fake" => Answer::error(404, "no such model"),
        "say" => Answer::text(rest.replace("\\n", "\n")),
        "long" => Answer::text(long_reply()),
        "run" => Answer::default().and_call("exec", json!({"command": rest})),
        "call" => {
            let (tool, arguments) = rest.trim_end_matches("slowly").split_once(' ').unwrap();
            Answer::default().and_call(tool, arguments.parse().unwrap())
        }
        _ => Answer::text(format!("re: {}", seen.last_line())),
    }
}

/// Two of its messages say the same on either platform.
fn long_reply() -> String {
    let code: String = (0..300).map(|line| format!("let 値{line} = a & b;\n")).collect();
    format!("Start.\n```rust\n{code}```\n{}\nEnd.", format!("{}\n", "x".repeat(1900)).repeat(3))
}
