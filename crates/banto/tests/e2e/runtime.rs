//! The runtime's promises to engines, tools and surfaces that the binary does not have, so they are made here.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use banto_agent::{Agent, AgentConfig, Prompt, Toolbox};
use banto_core::settings::Settings;
use banto_core::*;
use banto_runtime::{Controls, Refusal, Runtime, RuntimeConfig, Scope, Setup};
use banto_store::Store;
use banto_testkit::{assert_has, until};
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

/// Does what the message says.
struct Obedient;

#[async_trait]
impl Engine for Obedient {
    async fn run(&self, run: &Run, host: &dyn Host) -> Result<Outcome, Halt> {
        let done =
            |follow_ups| Outcome::Done { reply: Some(format!("re: {}", run.input.text)), last_step: None, follow_ups };
        match run.input.text.as_str() {
            "panic" => panic!("a bug"),
            "wait" => return Ok(Outcome::Wait { until: i64::MAX }),
            "nap" if host.journal().await?.is_empty() => {
                host.append("label", Step::Effect { result: json!("set") }).await?;
                return Ok(Outcome::Wait { until: jiff::Timestamp::now().as_millisecond() + 50 });
            }
            "spawn" => return Ok(done(vec![message("child", "follow-up")])),
            "quiet" => return Ok(Outcome::saying(None)),
            "spend" => drop(host.reserve("m", 600_000).await?),
            _ => {}
        }
        Ok(done(Vec::new()))
    }
}

fn message(conversation: &str, text: &str) -> NewRun {
    NewRun::message(ConversationId::new(conversation), Person::admin("admin"), Input::text(text))
}

fn from_guest(new: NewRun) -> NewRun {
    NewRun { person: Person { id: PersonId::new("guest"), role: Role::Guest }, ..new }
}

async fn runtime(home: &TempDir, engine: impl Engine + 'static) -> Arc<Runtime> {
    let store = Store::open(&home.path().join("banto.db")).await.unwrap();
    let setup = Setup {
        controls: Arc::new(Controls::new(store.clone(), None)),
        store,
        model: String::new(),
        skills: None,
        report_to: None,
        transcripts: None,
        config: RuntimeConfig { max_concurrent_runs: 1, ..RuntimeConfig::read(&mut Settings::default(), None) },
        engines: [(RunKind::chat(), Arc::new(engine) as Arc<dyn Engine>)].into(),
        scope: Scope::Everything,
        apart: Vec::new(),
        provides: Vec::new(),
        locks: home.path().join("workers"),
        lang: Lang::English,
        zone: TimeZone::UTC,
        redactor: Redactor::default(),
    };
    Runtime::new(setup).unwrap()
}

fn work(runtime: &Arc<Runtime>) -> tokio::task::JoinHandle<()> {
    tokio::spawn(runtime.clone().work(std::future::pending()))
}

async fn working(engine: impl Engine + 'static) -> (TempDir, Arc<Runtime>) {
    let home = TempDir::new().unwrap();
    let runtime = runtime(&home, engine).await;
    work(&runtime);
    (home, runtime)
}

async fn finish(runtime: &Runtime, new: NewRun) -> Run {
    let conversation = new.conversation.clone();
    runtime.wait(&conversation, &runtime.accept(new).await.unwrap()).await.unwrap()
}

async fn status(runtime: &Runtime, run: &RunId) -> Status {
    runtime.store().run(run).await.unwrap().unwrap().status
}

#[tokio::test]
async fn a_panic_costs_one_run() {
    let (_home, runtime) = working(Obedient).await;
    assert_has(&finish(&runtime, message("c", "panic")).await.result.unwrap(), &["A bug in banto"]);
    assert_eq!(finish(&runtime, message("c", "next")).await.status, Status::Done);
}

#[tokio::test]
async fn a_waiting_run_holds_no_worker_and_wakes_or_is_superseded() {
    let (_home, runtime) = working(Obedient).await;
    let waiting = runtime.accept(message("c", "wait")).await.unwrap();
    assert_eq!(finish(&runtime, message("other", "nap")).await.status, Status::Done);
    assert_eq!(status(&runtime, &waiting).await, Status::Waiting);
    assert_eq!(finish(&runtime, message("c", "never mind")).await.status, Status::Done);
    assert_eq!(status(&runtime, &waiting).await, Status::Cancelled);
}

#[tokio::test]
async fn a_follow_up_has_its_parent_and_inherits_the_mark() {
    let (_home, runtime) = working(Obedient).await;
    let parent = finish(&runtime, NewRun { untrusted: true, ..message("c", "spawn") }).await;
    let child = runtime.store().history(&ConversationId::new("child")).await.unwrap().remove(0);
    assert_eq!((child.parent, child.untrusted), (Some(parent.id), true));
}

#[tokio::test]
async fn lanes_wake_times_and_kinds_decide_what_is_claimed() {
    let home = TempDir::new().unwrap();
    let runtime = runtime(&home, Obedient).await;
    let (mut runs, mut left) = (Vec::new(), Vec::new());
    left.push(runtime.accept(NewRun { kind: RunKind("unknown".into()), ..message("k", "x") }).await.unwrap());
    left.push(runtime.accept(NewRun { wake_at: i64::MAX, ..message("w", "x") }).await.unwrap());
    for new in [
        from_guest(message("guest", "x")),
        NewRun { lane: Lane::Background, ..message("job", "x") },
        message("admin", "x"),
    ] {
        runs.push(runtime.accept(new).await.unwrap());
    }
    let claim = banto_store::Claim {
        worker: &WorkerId::new("w"),
        shares: &[banto_store::Share { kinds: [RunKind::chat()].into(), room: 1 }],
        own_only: false,
        also: None,
    };
    for expected in runs.iter().rev() {
        assert_eq!(&runtime.store().claim(&claim).await.unwrap()[0].run.id, expected);
    }
    assert!(runtime.store().claim(&claim).await.unwrap().is_empty(), "{left:?} must stay queued");
}

#[tokio::test]
async fn guests_have_their_own_limits_and_budget() {
    let home = TempDir::new().unwrap();
    let runtime = runtime(&home, Obedient).await;
    let mut queued = Vec::new();
    for _ in 0..5 {
        queued.push(runtime.accept(from_guest(message("c", "x"))).await.unwrap());
    }
    assert!(matches!(runtime.accept(from_guest(message("d", "x"))).await, Err(Refusal::Throttled)));
    work(&runtime);
    runtime.wait(&ConversationId::new("c"), &queued[4]).await.unwrap();

    assert_eq!(finish(&runtime, from_guest(message("c", "spend"))).await.status, Status::Done);
    assert_has(&finish(&runtime, from_guest(message("c", "spend"))).await.result.unwrap(), &["budget for guests"]);
    assert_eq!(finish(&runtime, message("c", "spend")).await.status, Status::Done);
    for _ in 0..5 {
        finish(&runtime, from_guest(message("c", "x"))).await;
    }
    assert!(matches!(runtime.accept(from_guest(message("c", "the 13th"))).await, Err(Refusal::Throttled)));
}

/// Answers each `send` with the next result, and hangs when they run out.
struct Platform {
    results: Mutex<VecDeque<Result<Option<String>, SendError>>>,
    sent: Mutex<Vec<String>>,
    earlier: fn() -> Earlier,
}

impl Platform {
    fn new(results: impl IntoIterator<Item = Result<Option<String>, SendError>>, earlier: fn() -> Earlier) -> Self {
        Self { results: Mutex::new(results.into_iter().collect()), sent: Mutex::default(), earlier }
    }
}

#[async_trait]
impl Surface for Platform {
    async fn send(&self, part: &Part<'_>) -> Result<Option<String>, SendError> {
        if part.text.is_empty() {
            return Ok(None);
        }
        self.sent.lock().unwrap().push(part.text.into());
        let result = self.results.lock().unwrap().pop_front();
        match result {
            Some(result) => result,
            None => std::future::pending().await,
        }
    }

    async fn find_earlier(&self, _: &Part<'_>) -> Earlier {
        (self.earlier)()
    }
}

#[tokio::test]
async fn the_outbox_keeps_order_through_delays_and_failures() {
    let (_home, runtime) = working(Obedient).await;
    let (place, mut runs) = (Place::new("test:room"), Vec::new());
    for text in ["1", "quiet", "2", "3"] {
        runs.push(finish(&runtime, NewRun { place: Some(place.clone()), ..message(text, text) }).await.id);
    }
    let later = SendError::Later(Some(Duration::from_millis(20)));
    let platform =
        Platform::new([Err(later), Ok(None), Err(SendError::Never("gone".into())), Ok(None)], || unreachable!());
    runtime.deliver(&place, &platform).await.unwrap();
    assert_eq!(*platform.sent.lock().unwrap(), ["re: 1", "re: 1", "re: 2", "re: 3"]);
    let failed = runtime.store().deliveries(&runs[2]).await.unwrap().remove(0);
    assert_eq!((failed.status.name(), failed.detail.as_deref()), ("failed", Some("gone")));
}

#[tokio::test]
async fn a_send_that_was_cut_off_is_looked_for_before_it_is_repeated() {
    let cases: [(fn() -> Earlier, _, _); 3] = [
        (|| Earlier::Found(None), 0, "delivered"),
        (|| Earlier::SafeToSend, 1, "delivered"),
        (|| Earlier::CannotTell, 0, "unknown"),
    ];
    for (earlier, sends, outcome) in cases {
        let (home, place) = (TempDir::new().unwrap(), Place::new("test:room"));
        let dying = runtime(&home, Obedient).await;
        let worker = work(&dying);
        let run = finish(&dying, NewRun { place: Some(place.clone()), ..message("c", "x") }).await.id;
        let hanging = Platform::new([], earlier);
        tokio::select! {
            _ = dying.deliver(&place, &hanging) => panic!("the send should hang"),
            () = until("the send has begun", async || !hanging.sent.lock().unwrap().is_empty()) => {}
        }
        worker.abort();
        drop(dying);

        let (next, platform) = (runtime(&home, Obedient).await, Platform::new([Ok(None)], earlier));
        work(&next);
        next.deliver(&place, &platform).await.unwrap();
        assert_eq!(platform.sent.lock().unwrap().len(), sends);
        assert_eq!(next.store().deliveries(&run).await.unwrap()[0].status.name(), outcome);
    }
}

/// Calls the tool that the message names, then answers with its result.
struct Caller;

#[async_trait]
impl Model for Caller {
    async fn complete(&self, request: Request<'_>, _: &dyn Host) -> Result<Reply, ModelError> {
        Ok(match request.messages.last().unwrap() {
            Message::User { text, .. } => {
                let (id, arguments) = (request.messages.len().to_string(), Arguments::Valid(Map::new()));
                Reply { calls: vec![ToolCall { id, name: text.clone(), arguments, opaque: None }], ..Reply::default() }
            }
            Message::Tool(result) => Reply { text: result.text.clone(), ..Reply::default() },
            Message::Assistant(_) => unreachable!(),
        })
    }

    async fn input_window(&self) -> Option<u64> {
        None
    }
}

/// Counts its calls, and never returns from the one numbered 0.
struct Counted {
    effects: &'static [Effect],
    calls: AtomicUsize,
}

#[async_trait]
impl Tool for Counted {
    fn spec(&self) -> ToolSpec {
        ToolSpec { name: "act".into(), description: String::new(), parameters: Value::Null }
    }

    fn effects(&self) -> &'static [Effect] {
        self.effects
    }

    async fn call(&self, _: &Map<String, Value>, _: &Call) -> Result<ToolOutput, String> {
        if self.calls.fetch_add(1, Ordering::SeqCst) == 0 {
            std::future::pending::<()>().await;
        }
        Ok(String::from("acted").into())
    }
}

fn agent(home: &TempDir, tool: &Arc<Counted>) -> Agent {
    Agent {
        memory: None,
        venue: None,
        cli: None,
        config: AgentConfig { inject_timestamp: false, ..AgentConfig::read(&mut Settings::default()) },
        model: Arc::new(Caller),
        prompt: Prompt {
            role: None,
            extra: Vec::new(),
            personal: None,
            home: home.path().into(),
            zone: TimeZone::UTC,
            redactor: Redactor::default(),
        },
        tools: Toolbox { tools: vec![tool.clone()], shelves: Vec::new() },
    }
}

#[tokio::test]
async fn a_call_that_was_cut_off_is_repeated_only_if_that_is_safe() {
    let cases: [(&[Effect], usize, &str); 2] =
        [(&[Effect::ReadsPrivate], 2, "acted"), (&[Effect::Writes], 1, "outcome is unknown")];
    for (effects, calls, reply) in cases {
        let (home, tool) = (TempDir::new().unwrap(), Arc::new(Counted { effects, calls: 0.into() }));
        let dying = runtime(&home, agent(&home, &tool)).await;
        let worker = work(&dying);
        let run = dying.accept(message("c", "act")).await.unwrap();
        until("the tool has begun", async || tool.calls.load(Ordering::SeqCst) == 1).await;
        worker.abort();
        drop(dying);

        let next = runtime(&home, agent(&home, &tool)).await;
        work(&next);
        assert_has(&next.wait(&ConversationId::new("c"), &run).await.unwrap().result.unwrap(), &[reply]);
        assert_eq!(tool.calls.load(Ordering::SeqCst), calls);
    }
}

#[tokio::test]
async fn untrusted_text_marks_the_conversation_until_new() {
    let (files, tool) =
        (TempDir::new().unwrap(), Arc::new(Counted { effects: &[Effect::ReadsUntrusted], calls: 1.into() }));
    let (_home, runtime) = working(agent(&files, &tool)).await;
    let mut marks = Vec::new();
    for text in ["other", "act", "other", "/new", "other"] {
        marks.push(finish(&runtime, message("c", text)).await.untrusted);
    }
    assert_eq!(marks, [false, true, true, true, false]);
}

#[tokio::test]
async fn a_guest_cannot_use_a_tool_that_reads_private_data() {
    let (files, tool) =
        (TempDir::new().unwrap(), Arc::new(Counted { effects: &[Effect::ReadsPrivate], calls: 1.into() }));
    let (_home, runtime) = working(agent(&files, &tool)).await;
    assert_has(&finish(&runtime, from_guest(message("c", "act"))).await.result.unwrap(), &["Refused", "admin"]);
    assert_eq!(tool.calls.load(Ordering::SeqCst), 1);
}
