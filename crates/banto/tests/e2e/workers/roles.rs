//! Who does what, and what people see of a run that is on another machine.

use banto_testkit::chat::{FakeChat, Kind, Who::Alice};
use banto_testkit::{Answer, FakeModel, Gate, KEY, TOKEN, assert_has, until};
use futures_util::future::join_all;
use serde_json::json;

use super::{Pair, obedient};
use crate::banto_on;
use crate::platforms::on_both;

#[tokio::test]
async fn a_producer_calls_no_model_and_a_consumer_takes_nothing_in() {
    let model = FakeModel::echo();
    let banto = banto_on(&model).without("LLM_MODEL").without("LLM_API_KEY").without("LLM_BASE_URL");
    let producer = banto.serve_as("producer").await;
    let run = producer.send("c", "One").await;
    assert_has(&producer.ask("other", "/help").await, &["/stop"]);
    assert_eq!(producer.run(&run).await["status"], "queued");
    assert_has(&producer.ask("c", "/status").await, &["Queued for"]);
    let has_file = |role: &str| banto.path(&format!("healthcheck/{role}.health")).exists();
    until("the health file is there", async || has_file("producer")).await;
    assert!(!has_file("consumer"));

    assert_has(banto.run(&["serve", "--role", "worker"]).await.failed(2), &["--role", "all, producer or consumer"]);
    let banto = banto.on(&model, banto_testkit::Wire::Chat);
    let consumer = banto.serve_as("consumer").await;
    assert_eq!(producer.ended(&run).await["reply"], "re: One");
    assert_eq!((consumer.post("c", json!({"text": "Two"})).await.0, consumer.health().await), (404, 200));
    assert_eq!(consumer.link, None);
}

#[tokio::test]
async fn jobs_with_a_limit_of_their_own_and_chats_do_not_wait_for_each_other() {
    let gate = Gate::closed();
    let held = gate.clone();
    let model = FakeModel::start(move |seen| crate::platforms::obey(seen, &held));
    let banto = banto_on(&model).env("MAX_CONCURRENT_RUNS", "1").env("JOB_CONCURRENCY", "1");
    for name in ["a", "b"] {
        banto.write(&format!("cron/{name}/CRON.md"), "---\nschedule: startup\n---\nstuck here\n");
    }
    let daemon = banto.serve().await;
    model.until_called(1).await;
    assert_eq!(daemon.ask("c", "Hi").await, "re: Hi");
    assert_eq!(banto.sql(&["SELECT status FROM runs WHERE kind = 'job' ORDER BY status"]), ["queued", "running"]);
    gate.open();
    model.until_called(3).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_drafts_approvals_and_stop_reach_across_machines() {
    on_both(async |kind| {
        let ((banto, _model, _gate), chat) = (obedient(), FakeChat::start(kind));
        let banto = banto.in_chat(&chat).env("PING_AFTER", "off");
        let (pair, dm) = (Pair::start(banto).await, &chat.dm(Alice));
        chat.say(Alice, dm, "slow");
        chat.press(Alice, &chat.draft(dm, "Half").await, "Stop");
        chat.reply(dm, "Stopped").await;

        chat.say(Alice, dm, "run echo made > proof");
        until("it asks", async || chat.replies(dm).iter().any(|message| message.buttons.len() > 1)).await;
        let question = chat.replies(dm).pop().unwrap();
        chat.press(Alice, &question, &question.buttons[0].0);
        chat.reply(dm, "results:").await;
        assert!(pair.back.path("workspace/proof").exists() && !pair.front.path("workspace/proof").exists());
        assert_eq!(chat.state().sockets.len(), 1);
        assert_eq!(chat.texts(dm).len(), 3);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_streams_a_long_answer_whole_and_without_the_other_worker_s_secrets() {
    let (gate, text) = (Gate::closed(), format!("{} {KEY} and more", "長い\"答え\"\n".repeat(1500)));
    let chunks = text.chars().collect::<Vec<_>>();
    let (long, rest) = chunks.split_at(chunks.len() - 20);
    let deltas = [long].into_iter().chain(rest.chunks(4)).map(|chunk| json!({"content": String::from_iter(chunk)}));
    let answer = Answer::deltas(deltas, Some("stop")).spaced(std::time::Duration::from_millis(60));
    let model = FakeModel::script([answer.pausing_at(6, &gate)]);
    let back = banto_on(&model).on_postgres();
    let front = back.colleague().without("LLM_API_KEY");
    let (producer, _consumer) = (front.serve_as("producer").await, back.serve_as("consumer").await);
    let listeners = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN banto'";
    until("both listen", async || back.sql(&[listeners]).len() == 2).await;

    let run = producer.send("c", "Go").await;
    let events = producer.request("GET", &format!("/api/v1/runs/{run}/events")).bearer_auth(TOKEN);
    let (mut events, mut raw) = (events.send().await.unwrap(), Vec::new());
    let streamed = |raw: &[u8]| {
        let raw = String::from_utf8_lossy(raw);
        let data = raw.split("\n\n").filter_map(|event| event.strip_prefix("event: text\ndata: ")?.parse().ok());
        String::from_iter(data.map(|data: serde_json::Value| data["text"].as_str().unwrap().to_owned()))
    };
    while !streamed(&raw).ends_with("more") {
        raw.extend(events.chunk().await.unwrap().unwrap());
    }
    assert_eq!(streamed(&raw), text.replace(KEY, "[hidden]"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_elects_one_holder_for_a_platform_and_another_takes_over() {
    let ((banto, _model, _gate), chat) = (obedient(), FakeChat::start(Kind::Slack));
    let first = banto.in_chat(&chat).env("WORKER_LEASE", "3").env("PING_AFTER", "off");
    let (second, dm) = (first.colleague(), &chat.dm(Alice));
    let holder = first.serve().await.ready().await;
    let standby = second.serve().await.ready().await;
    let surfaces = standby.call("GET", "/api/v1/overview", "").await.1["surfaces"].to_string();
    assert_has(&surfaces, &[r#""slack","health":"standby""#]);
    let open = || chat.state().sockets.iter().filter(|socket| socket.closed.is_none()).count();
    chat.say(Alice, dm, "One");
    chat.reply(dm, "re: One").await;
    assert_eq!(open(), 1);

    holder.process.signal(rustix::process::Signal::STOP);
    until("the other has connected", async || open() == 2).await;
    holder.process.signal(rustix::process::Signal::CONT);
    until("the first has stepped down", async || open() == 1).await;
    assert_has(&second.logs(), &["slack: this process has taken over", "scheduler: this process has taken over"]);
    chat.say(Alice, dm, "Two");
    chat.reply(dm, "re: Two").await;

    standby.stop().await;
    chat.say(Alice, dm, "Three");
    chat.reply(dm, "re: Three").await;
    assert_eq!(chat.texts(dm), ["re: One", "re: Two", "re: Three"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_workers_that_start_together_migrate_once_and_share_one_budget() {
    let model = FakeModel::script([Answer::text("Yes.").usage(1000, 100, 0)]);
    let banto = banto_on(&model).on_postgres().env("DAILY_TOKEN_BUDGET", "20000").env("POST_RESPONSE_ENABLED", "false");
    // coding_agent's own table has one of banto's names.
    banto.sql(&["CREATE TABLE public.tasks (uuid TEXT)"]);
    let homes = [(); 4].map(|()| banto.colleague());
    let daemons = join_all(homes.iter().map(|home| home.serve())).await;
    let ask = async |number: usize| daemons[number % 4].try_ask(&format!("c{number}"), "Hi").await.0;
    let answered = join_all((0..40).map(ask)).await.into_iter().filter(|status| *status == 200).count();
    assert!((5..=18).contains(&answered) && answered == model.count(), "{answered}");
    assert_eq!(banto.sql(&["SELECT tokens FROM spending WHERE account LIKE 'day:%'"]), [(answered * 1100).to_string()]);
    assert_eq!(banto.sql(&["SELECT MAX(fence) FROM runs"]), ["1"]);

    banto.sql(&["INSERT INTO migrations VALUES (999)"]);
    assert_has(banto.run(&["serve"]).await.failed(1), &["newer banto", "999"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_workers_with_different_keys_refuse_to_start() {
    const OURS: &str = "made-up-key-number-one";
    let (banto, _model, _gate) = obedient();
    let keyless = banto.serve().await;
    let user = keyless.user("ann", json!({"admin": true})).await;
    let own = json!({"provider": "openai", "model": "mine", "api_key": "sk-made-up-own-key"});
    assert_has(&user.refused("PUT", "me/settings", own, 503).await, &["same ENCRYPTION_KEY"]);

    let with = |key: &str| banto.colleague().env("ENCRYPTION_KEY", key);
    let (first, other) = (with(OURS), with("made-up-key-number-two"));
    first.serve().await.stop().await;
    with(OURS).serve().await.stop().await;
    other.write("AGENT.md", "From another team.");
    for home in [&other, &banto] {
        assert_has(home.run(&["serve"]).await.failed(2), &["ENCRYPTION_KEY", "adopt-key"]);
        assert_has(&home.run(&["doctor"]).await.stdout, &["FAIL  keys"]);
    }

    other.run(&["schedule", "list"]).await.ok();
    assert_eq!(banto.sql(&["SELECT COUNT(*) FROM files"]), ["0"]);

    let rotating = other.colleague().env("OLD_ENCRYPTION_KEY", OURS);
    rotating.run(&["users", "rotate-key"]).await.ok();
    other.serve().await.stop().await;
    first.run(&["serve"]).await.failed(2);
    first.run(&["db", "adopt-key"]).await.ok();
    first.serve().await.stop().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_leaves_a_run_that_waits_for_approval_with_its_worker_while_that_lives() {
    let (banto, _model, _gate) = obedient();
    let Pair { producer, consumer, front, back } = Pair::start(banto).await;
    let waiting = || front.sql(&["SELECT id FROM runs WHERE status = 'waiting'"]);
    let runs =
        join_all(["a", "b", "c", "d", "e"].map(async |c| producer.send(c, &format!("run echo > {c}")).await)).await;
    until("all ask", async || waiting().len() == 5).await;
    let other = back.colleague();
    let _other = other.serve_as("consumer").await;
    for (conversation, run) in ["a", "b", "c", "d"].into_iter().zip(&runs) {
        producer.send(conversation, "yes").await;
        producer.ended(run).await;
        assert!(back.path(&format!("workspace/{conversation}")).exists());
    }

    consumer.stop().await;
    assert_eq!(waiting(), runs[4..]);
    producer.send("e", "yes").await;
    // That was for a command in another folder.
    until("the other asks", async || front.sql(&["SELECT id FROM approvals WHERE conversation = 'e'"]).len() == 2)
        .await;
    producer.send("e", "yes").await;
    producer.ended(&runs[4]).await;
    assert!(other.path("workspace/e").exists());
}

#[tokio::test]
async fn a_restart_reaches_every_daemon() {
    let model = FakeModel::echo();
    let banto = banto_on(&model);
    let (producer, _consumer) = (banto.serve_as("producer").await, banto.serve_as("consumer").await);
    producer.ask("c", "Hi").await;
    producer.send("c", "/restart").await;
    until("both have started again", async || banto.logs().matches("started on").count() == 4).await;
}
