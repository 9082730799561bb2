//! Nothing is lost or doubled when a process dies.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use banto_testkit::{Answer, FakeModel, Gate, TOKEN, Turn, Wire, assert_has, until};
use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use crate::{banto, banto_on, scripted};

const CONVERSATIONS: usize = 6;
const MESSAGES: usize = 25;

pub fn seed() -> u64 {
    std::env::var("BANTO_SEED").map_or(1, |seed| seed.parse().unwrap())
}

#[tokio::test]
async fn kills_at_random_moments_under_load_lose_and_repeat_nothing() {
    let seed = seed();
    let mut random = fastrand::Rng::with_seed(seed);
    let banto = banto();
    banto.write("workspace/counter", "0");

    // The file changes with every request, so a call that ran twice would show the model two different results.
    let (file, requests) = (banto.path("workspace/counter"), Arc::new(AtomicU64::new(0)));
    let answered = Arc::new(Mutex::new(HashSet::new()));
    let is_all_answered = {
        let answered = answered.clone();
        move || answered.lock().unwrap().len() == CONVERSATIONS * MESSAGES
    };
    let model = FakeModel::start(move |seen| {
        let count = requests.fetch_add(1, Ordering::Relaxed);
        std::fs::write(file.with_extension("new"), count.to_string()).unwrap();
        std::fs::rename(file.with_extension("new"), &file).unwrap();
        let answer = match seen.results().len() {
            0 => Answer::read("counter").and_call("read", json!({"path": "./counter"})),
            2 => Answer::read("counter"),
            _ => {
                answered.lock().unwrap().insert(seen.said().to_owned());
                Answer::text(format!("re: {}", seen.said()))
            }
        };
        answer.after(Duration::from_millis(fastrand::Rng::with_seed(seed + count).u64(0..20)))
    });
    let banto = banto.on(&model, Wire::Chat);

    // Each sender repeats a message until it is acknowledged, as a careful client does.
    let mut acknowledged: Vec<Vec<String>> = vec![Vec::new(); CONVERSATIONS];
    let mut kills = 0;
    while !is_all_answered() {
        let daemon = banto.serve().await;
        let senders = join_all(acknowledged.iter_mut().enumerate().map(async |(conversation, runs)| {
            while runs.len() < MESSAGES {
                let request = daemon.request("POST", &format!("/api/v1/conversations/{conversation}/messages"));
                let body = json!({"text": format!("{conversation}.{}", runs.len()), "id": runs.len()});
                let Ok(response) = request.bearer_auth(TOKEN).json(&body).send().await else { return };
                assert_eq!(response.status(), 202);
                let Ok(body) = response.json::<serde_json::Value>().await else { return };
                runs.push(body["run"].as_str().unwrap().into());
                tokio::time::sleep(Duration::from_millis(60)).await;
            }
        }));
        let killer = async {
            // By progress and not by time, since banto gives up on a run that is cut off again and again at one point.
            let calls = model.count() + random.usize(12..30);
            until("the work goes on", async || model.count() >= calls || is_all_answered()).await;
            tokio::time::sleep(Duration::from_micros(random.u64(0..20_000))).await;
            daemon.process.signal(Signal::KILL);
        };
        tokio::join!(senders, killer);
        daemon.process.finish().await;
        kills += 1;
        assert!(kills < 200, "the work does not get done");
    }
    assert!(kills >= 10, "only {kills} kills");

    let daemon = banto.serve().await;
    for (conversation, runs) in acknowledged.iter().enumerate() {
        let last = json!({"text": "a repeat", "id": MESSAGES - 1});
        daemon.ended(daemon.post(&conversation.to_string(), last).await.1["run"].as_str().unwrap()).await;
        let expected = (0..MESSAGES)
            .flat_map(|n| [format!("user: {conversation}.{n}"), format!("assistant: re: {conversation}.{n}")]);
        assert_eq!(daemon.messages(&conversation.to_string()).await, expected.collect::<Vec<_>>());
        for (n, run) in runs.iter().enumerate() {
            let run = daemon.run(run).await;
            assert_eq!(
                (&run["reply"], &run["tools"]),
                (&json!(format!("re: {conversation}.{n}")), &json!(["read", "read", "read"]))
            );
        }
    }

    let (mut results, mut furthest) = (HashMap::new(), HashMap::new());
    for seen in model.seen() {
        let before = furthest.insert(seen.said().to_owned(), seen.results().len());
        assert!(before <= Some(seen.results().len()), "{} repeated a finished model call", seen.said());
        for turn in seen.turns {
            if let Turn::Result { id, text } = turn {
                assert_eq!(results.entry(id).or_insert(text.clone()), &text, "a finished tool call ran again");
            }
        }
    }
    assert_eq!(results.len(), CONVERSATIONS * MESSAGES * 3);
}

#[tokio::test]
async fn a_run_that_keeps_being_cut_off_fails_visibly_and_frees_its_conversation() {
    let model = FakeModel::start(|seen| match seen.said() {
        "One" => Answer::text("never").behind(&Gate::closed()),
        _ => Answer::text("Fine."),
    });
    let banto = banto_on(&model);
    let mut daemon = banto.serve().await;
    let run = daemon.send("c", "One").await;
    for crashes in 1..=5 {
        model.until_called(crashes).await;
        daemon.process.kill().await;
        daemon = banto.serve().await;
    }
    assert_has(daemon.ended(&run).await["error"].as_str().unwrap(), &["cut off 5 times"]);
    assert_eq!((daemon.ask("c", "Two").await.as_str(), model.count()), ("Fine.", 6));
}

#[tokio::test]
async fn shutdown_hands_runs_back_without_counting_a_crash() {
    let (banto, model) = scripted([Answer::text("never").behind(&Gate::closed()), Answer::text("Done.")]);
    let daemon = banto.serve().await;
    let run = daemon.send("c", "One").await;
    model.until_called(1).await;
    daemon.process.signal(Signal::TERM);
    daemon.process.finish().await.ok();
    assert_eq!(banto.json(&["runs", "show", &run]).await["status"], "queued");
    let mut left = std::fs::read_dir(banto.path("workers")).unwrap().map(|file| file.unwrap().file_name());
    assert!(left.all(|name| name == "scheduler.seat"));
    assert_eq!(banto.serve().await.ended(&run).await["reply"], "Done.");
    assert!(!banto.logs().contains("lost worker"));
}

#[tokio::test]
async fn the_daemon_finishes_a_killed_ask_and_the_next_terminal_shows_the_reply_once() {
    let (banto, model) =
        scripted([Answer::text("never").behind(&Gate::closed()), Answer::text("Late."), Answer::text("Next.")]);
    let daemon = banto.serve().await;
    let asking = banto.spawn(&["ask", "--conversation", "c", "One"]);
    model.until_called(1).await;
    asking.kill().await;
    until("the daemon has answered", async || daemon.messages("c").await.len() == 2).await;

    let output = banto.ask("Two").await;
    assert_eq!(output.ok(), "Next.");
    assert_has(&output.stderr, &["From earlier", "Late."]);
    assert_eq!(banto.ask("Three").await.stderr, "");
}

#[tokio::test]
async fn a_terminal_takes_up_only_its_own_conversation() {
    let never = Answer::text("never").behind(&Gate::closed());
    let (banto, model) = scripted([never.clone(), never, Answer::text("Resumed.")]);
    let daemon = banto.serve().await;
    let other = daemon.send("other", "Not yours").await;
    let chat = banto.spawn(&["ask", "--conversation", "terminal", "Cut off"]);
    model.until_called(2).await;
    daemon.process.kill().await;
    chat.kill().await;

    let output = banto.run(&["chat"]).await;
    assert_eq!((output.ok(), model.count()), ("Resumed.", 3));
    assert_has(&output.stderr, &["Going on with: Cut off"]);
    assert_eq!(banto.json(&["runs", "show", &other]).await["status"], "queued");
}

#[tokio::test]
async fn a_frozen_worker_loses_its_run_and_cannot_write_when_it_thaws() {
    let gate = Gate::closed();
    let answers = [Answer::text("Stale.").behind(&gate), Answer::text("Fresh.")];
    let (banto, model) = scripted(answers);
    let frozen = banto.serve().await;
    let run = frozen.send("c", "One").await;
    model.until_called(1).await;
    frozen.process.signal(Signal::STOP);

    // Its file lock still holds, so only the end of the lease frees the run.
    let other = banto.serve().await;
    crate::storage::execute(&banto, "UPDATE runs SET lease_until = 0");
    assert_eq!(other.ended(&run).await["reply"], "Fresh.");
    gate.open();
    frozen.process.signal(Signal::CONT);
    until("the stale worker has given up", async || banto.logs().contains("LeaseLost")).await;
    assert_eq!(frozen.messages("c").await, ["user: One", "assistant: Fresh."]);
}

#[tokio::test]
async fn a_live_worker_keeps_renewing_its_lease() {
    let (banto, model) = scripted([Answer::text("never").behind(&Gate::closed())]);
    let daemon = banto.serve().await;
    daemon.send("c", "One").await;
    model.until_called(1).await;
    crate::storage::execute(&banto, "UPDATE runs SET lease_until = 0");
    let renewed = "SELECT id FROM runs WHERE fence = 1 AND lease_until > (SELECT now_ms FROM clock)";
    until("the lease is renewed", async || banto.sql(&[renewed]).len() == 1).await;
    assert_eq!(model.count(), 1);
}

#[tokio::test]
async fn terminals_killed_at_random_moments_show_each_reply_once() {
    let (model, mut random) = (FakeModel::echo(), fastrand::Rng::with_seed(seed()));
    let (banto, mut shown) = (banto_on(&model), String::new());
    let mut lifetime = Duration::ZERO;
    for n in 0..=40 {
        let (started, asking) = (Instant::now(), banto.spawn(&["ask", "--conversation", "c", &format!("<{n}>")]));
        let is_killed = n % 2 == 1;
        if is_killed {
            tokio::time::sleep(lifetime.mul_f64(random.f64())).await;
            asking.signal(Signal::KILL);
        }
        let output = asking.finish().await;
        if !is_killed {
            lifetime = started.elapsed();
        }
        shown += &(output.stdout + &output.stderr);
    }
    for run in banto.json(&["runs", "list", "--limit", "99"]).await.as_array().unwrap() {
        let times = shown.matches(run["reply"].as_str().unwrap()).count();
        match run["deliveries"][0]["status"].as_str().unwrap() {
            "delivered" => assert_eq!(times, 1, "{run}"),
            "unknown" => assert!(times <= 1 && shown.contains(run["run"].as_str().unwrap()), "{run}"),
            _ => panic!("not delivered: {run}"),
        }
    }
}

#[tokio::test]
async fn a_run_asked_with_another_model_is_not_finished_with_the_daemon_s() {
    let (banto, model) = scripted([Answer::text("never").behind(&Gate::closed())]);
    let daemon = banto.serve().await;
    let asking = banto.spawn(&["ask", "--conversation", "c", "--model", "openai/chat/private", "Secret"]);
    model.until_called(1).await;
    asking.kill().await;
    until("the run has ended", async || daemon.messages("c").await.len() == 2).await;
    assert_has(&daemon.messages("c").await[1], &["notice: ", "--model openai/chat/private"]);
    assert_eq!(model.count(), 1);
}
