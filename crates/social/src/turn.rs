//! One turn of the agent's loop inside a round. It starts with no history, and has only the provider's tools, the memory
//! that is shared with everyone, and perhaps a way to the report channel.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use banto_agent::{Agent, AgentConfig, Prompt, Toolbox};
use banto_core::json::without_blanks;
use banto_core::text::{clip_middle, plain_name};
use banto_core::{
    Approval, Call, Duty, Engine, Entry, Event, Halt, Host, Input, Notice, Outcome, Question, Reservation, Run, Step,
    Usage, lock, now_ms,
};
use banto_store::DeedRow;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::provider::{Notification, Post};
use crate::report::{REPORT_TOOL, Report};
use crate::round::Round;
use crate::{prompts, tools};

const RECENT_DAYS: i64 = 3;
const RECENT_DEEDS: usize = 10;
pub(crate) const POST_TOKENS: u64 = 1_000;
/// A model may read the thread, reply and like, one call at a time.
const STEPS_PER_POST: u64 = 3;
const MEMORY_TOOLS: [&str; 2] = ["searchMemory", "recallDiary"];
/// The keys of steps begin with one of these.
const OPEN: &str = "open";
const PRIVATE: &str = "private";

pub(crate) enum Went {
    /// With why, for each post that the provider kept it from answering.
    Well(HashMap<String, String>),
    /// Perhaps because of what it was shown.
    Badly(Notice),
}

/// What the tools know of the turn that they are in.
pub(crate) struct Scene {
    /// The same when the turn is resumed.
    prefix: String,
    pub posts: Vec<Post>,
    /// By post, what the provider has said that may have kept the model from answering.
    pub obstacles: Mutex<HashMap<String, String>>,
    /// In a dry run, what would have been done.
    pub plans: Option<Mutex<Vec<Notice>>>,
}

impl Scene {
    pub fn private(&self) -> Option<&Post> {
        self.posts.iter().find(|post| !post.visibility.is_open())
    }

    /// Unique in the round, as the call's own key is in the turn.
    pub fn key_of(&self, call: &Call) -> String {
        call.key.replacen('/', &format!("/{}", self.prefix), 1)
    }
}

impl Round<'_> {
    pub async fn turn(&mut self, notifications: &[Notification]) -> Result<Went, Halt> {
        let mut posts = Vec::new();
        for Notification { post, is_cut, .. } in notifications {
            let Some(post) = post else { continue };
            let whole = if *is_cut { self.account.provider.get(&post.id).await.ok() } else { None };
            posts.push(whole.unwrap_or_else(|| post.clone()));
        }
        let side = if posts.iter().all(|post| post.visibility.is_open()) { OPEN } else { PRIVATE };
        let prefix = format!("{side}/{}/", Vec::from_iter(notifications.iter().map(|each| each.id.as_str())).join("+"));
        let scene =
            Arc::new(Scene { prefix, posts, obstacles: Mutex::default(), plans: (!self.is_real).then(Mutex::default) });
        let host = TurnHost { host: self.host, prefix: &scene.prefix, is_spent: false.into() };

        let went = self.agent_in(&scene).run(&self.run_in(&scene, notifications).await?, &host).await;
        self.plans.extend(scene.plans.iter().flat_map(|plans| lock(plans).clone()));
        match went {
            Ok(Outcome::Done { last_step: Some((key, step)), .. }) => drop(host.append(&key, step).await?),
            Ok(_) => {}
            Err(Halt::Failed(why) | Halt::Limit(why)) if !host.is_spent.load(Ordering::Relaxed) => {
                return Ok(Went::Badly(why));
            }
            Err(halt) => return Err(halt),
        }
        for (notification, post) in notifications.iter().zip(&scene.posts).filter(|_| self.is_real) {
            self.hear(&notification.id, post).await?;
        }
        let mut obstacles = lock(&scene.obstacles).clone();
        if !obstacles.is_empty() {
            let deeds = self.recent_deeds().await?;
            obstacles.retain(|post, _| deeds.iter().all(|row| row.target.as_ref() != Some(post)));
        }
        Ok(Went::Well(obstacles))
    }

    pub async fn has_had_open_turn(&self) -> Result<bool, Halt> {
        let is_end = |entry: &Entry| matches!(&entry.step, Step::Replied(reply) if reply.calls.is_empty());
        Ok(self.host.journal().await?.iter().any(|entry| entry.key.starts_with(OPEN) && is_end(entry)))
    }

    /// Newest first.
    pub async fn recent_deeds(&self) -> Result<Vec<DeedRow>, Halt> {
        let since = self.social.today().saturating_sub(RECENT_DAYS.days());
        Ok(self.social.parts.store.deeds(self.account.name, &since.to_string()).await?)
    }

    fn agent_in(&self, scene: &Arc<Scene>) -> Agent {
        let (usual, parts) = (self.agent.clone(), &self.social.parts);
        let named = |name: &str| usual.tools.tools.iter().find(|tool| tool.spec().name == name).cloned();
        let mut tools = tools::of(self.social, self.account, Some(scene));
        tools.extend(MEMORY_TOOLS.into_iter().filter_map(named));
        let may_report = parts.may_report && self.is_real && scene.private().is_none();
        if let Some((inner, place)) = named(REPORT_TOOL).zip(parts.report_place.clone()).filter(|_| may_report) {
            tools.push(Arc::new(Report { inner, place, scene: scene.clone() }));
        }
        let max_steps = usual.config.max_steps + STEPS_PER_POST * scene.posts.len() as u64;
        Agent {
            config: AgentConfig { max_steps, ..usual.config },
            prompt: Prompt {
                extra: vec![prompts::conduct(self.account.provider.abilities())],
                personal: None,
                ..usual.prompt
            },
            tools: Toolbox { tools, shelves: Vec::new() },
            venue: None,
            ..usual
        }
    }

    async fn run_in(&self, scene: &Scene, notifications: &[Notification]) -> Result<Run, Halt> {
        let (audience, mut shown) = (self.audience_of(scene.private()), Vec::new());
        for (notification, post) in notifications.iter().zip(&scene.posts) {
            let mut line = self.show(post);
            (line["type"], line["known"]) = (notification.kind.into(), self.known_of(post, &audience).await?.into());
            shown.push(without_blanks(line));
        }
        let (mut text, mut asks) = (section("notifications", shown), Vec::new());
        if scene.private().is_some() {
            asks.push(prompts::ANSWER_IN_PRIVATE);
        } else {
            let may_post = self.may_post().await?;
            // They are only something to talk about, and many servers have none.
            let trends = if may_post { self.account.provider.trends().await.unwrap_or_default() } else { Vec::new() };
            text += &section("trends", trends.iter().map(|post| self.show(post)).collect());
            text += &section(
                "your-recent-actions",
                self.recent_deeds().await?.iter().take(RECENT_DEEDS).map(show_deed).collect(),
            );
            asks.extend((!scene.posts.is_empty()).then_some(prompts::ANSWER));
            asks.push(if may_post { prompts::POST } else { prompts::DO_NOT_POST });
        }
        let note = [&asks[..], &[prompts::FINISH]].concat().join(" ");
        let duty = Duty { tools: vec!["*".into()], note, meets_strangers: true, ..Duty::default() };
        let text = format!("{text}You are checking in on {}.", self.account.title());
        let input = Input { duty: Some(Box::new(duty)), sent_at: Some(now_ms()), ..Input::text(text) };
        Ok(Run { input, audience, untrusted: true, ..self.run.clone() })
    }

    /// Erasing a person finds their words by their id.
    fn show(&self, post: &Post) -> Value {
        without_blanks(json!({
            "post_id": post.id, "from": post.author_handle, "name": plain_name(&post.author_name),
            "person": self.account.person(&post.author_id), "visibility": post.visibility, "at": post.created_at,
            "reply_to_id": post.in_reply_to_id, "media": post.media_urls, "text": clip_middle(&post.text, POST_TOKENS),
        }))
    }
}

/// One item to a line. No text can end its section.
fn section(tag: &str, items: Vec<Value>) -> String {
    let lines = String::from_iter(items.iter().map(|item| item.to_string().replace("</", "<\\/") + "\n"));
    if lines.is_empty() { lines } else { format!("<{tag}>\n{lines}</{tag}>\n") }
}

fn show_deed(row: &DeedRow) -> Value {
    let at = Timestamp::from_second(row.created_at / 1000).ok();
    let text = Some(&row.text).filter(|text| !text.is_empty());
    without_blanks(
        json!({"did": row.deed, "to": row.target, "quoting": row.quoted, "text": text, "state": row.stage, "at": at}),
    )
}

/// Shows the agent only the steps of one turn, which are stored under its prefix.
struct TurnHost<'a> {
    host: &'a dyn Host,
    prefix: &'a str,
    /// A budget has said no, as it would to any other turn.
    is_spent: AtomicBool,
}

#[async_trait]
impl Host for TurnHost<'_> {
    async fn journal(&self) -> Result<Vec<Entry>, Halt> {
        let own = |entry: Entry| Some(Entry { key: entry.key.strip_prefix(self.prefix)?.into(), ..entry });
        Ok(self.host.journal().await?.into_iter().filter_map(own).collect())
    }

    async fn append(&self, key: &str, step: Step) -> Result<Entry, Halt> {
        Ok(Entry { key: key.into(), ..self.host.append(&format!("{}{key}", self.prefix), step).await? })
    }

    async fn reserve(&self, model: &str, input_tokens: u64) -> Result<Reservation, Halt> {
        self.host.reserve(model, input_tokens).await.inspect_err(|_| self.is_spent.store(true, Ordering::Relaxed))
    }

    async fn settle(&self, reservation: Reservation, usage: Usage) -> Result<(), Halt> {
        self.host.settle(reservation, usage).await
    }

    async fn notify(&self, topic: &str, notice: Notice) -> Result<(), Halt> {
        self.host.notify(topic, notice).await
    }

    /// Nobody is there to ask.
    async fn approval(&self, _: &str, _: &Question) -> Result<Approval, Halt> {
        Ok(Approval::Expired)
    }

    fn emit(&self, event: Event) {
        self.host.emit(event);
    }
}
