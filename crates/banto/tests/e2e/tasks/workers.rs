//! Tasks among several workers.

use banto_testkit::{Rabbit, assert_has, until};

use super::*;

#[tokio::test]
async fn tasks_wait_on_the_queue_for_room_and_hold_up_no_chat() {
    let gate = Gate::closed();
    let coder = slow_coder(&gate);
    let scene =
        Scene::new(Kind::GitHub, move |seen| if seen.said() == "Hi" { Answer::text("Hello.") } else { coder(seen) })
            .await;
    let scene = scene.env("MAX_CONCURRENT_RUNS", "1").env("TASK_CONCURRENCY", "1");
    let next = scene.forge.issue("alice", "Once more", "").await;
    scene.forge.label("alice", next, LABEL).await;
    let daemon = scene.banto.serve().await;
    scene.model.until_called(2).await;
    let statuses = || scene.banto.sql(&["SELECT status FROM runs WHERE kind = 'task' AND fence > 0 ORDER BY status"]);
    until("one is back on the queue", async || statuses() == ["queued", "running"]).await;
    assert_eq!(daemon.ask("c", "Hi").await, "Hello.");

    let other = scene.banto.serve_as("consumer").await;
    until("the other worker has it", async || statuses() == ["running", "running"]).await;
    gate.open();
    until("both are done", async || statuses() == ["done", "done"]).await;
    other.stop().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_carries_unpushed_work_to_the_next_worker_and_back() {
    let gates = [Gate::closed(), Gate::closed()];
    let held = gates.clone();
    let exec = |command: &str| Answer::default().and_call("exec", json!({"command": command}));
    let answer = move |seen: &Seen| match seen.results().len() {
        0 => {
            exec(&format!("{FIX}; rm AGENTS.md; printf '\\0\\377' > new.bin; chmod +x new.bin; echo junk > later.log"))
        }
        1 => exec(&format!("{ADD_TEST}; echo '*.log' > .gitignore; cat $HOME/installed")).pausing_at(0, &held[0]),
        2 => exec("cat tests/sum.sh $HOME/installed").pausing_at(0, &held[1]),
        _ => Answer::text("It adds now."),
    };
    let scene = Scene::new(Kind::GitHub, answer).await;
    let first = scene
        .banto
        .on_postgres()
        .env("WORKER_LEASE", "3")
        .env("TASK_SETUP", "echo with-dependencies > $HOME/installed");
    let (second, forge, model) = (first.colleague(), &scene.forge, &scene.model);
    let daemon = first.serve().await;
    model.until_called(2).await;
    daemon.process.kill().await;
    forge.commit("main", &[("moved-on.txt", "Meanwhile.\n")]).await;

    gates[0].open();
    let daemon = second.serve().await;
    model.until_called(4).await;
    assert_has(model.last().results()[1], &["with-dependencies"]);
    daemon.stop().await;

    // The first worker still has its own checkout, which is now behind.
    gates[1].open();
    first.run(&["tasks", "run", "--once"]).await.ok();
    assert_has(model.last().results()[2], &["add.sh 2 3", "with-dependencies"]);
    assert_eq!(
        (forge.item(scene.issue).await.labels, forge.file(BRANCH, "add.sh").await),
        (DONE.map(String::from).into(), FIXED.into())
    );
    assert_eq!(files_on(forge).await, ".gitignore\nadd.sh\nnew.bin\ntest.sh\ntests/sum.sh\ntests/zero.sh");
    assert_has(&forge.read(&["ls-tree", &format!("forge/{BRANCH}"), "new.bin"]).await, &["100755"]);
    assert!(!forge.read(&["log", "--format=%s", &format!("forge/{BRANCH}")]).await.contains("another worker"));
    assert_eq!(first.sql(&["SELECT COUNT(bundle) FROM checkouts"]), ["0"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_gets_the_checkout_of_a_task_that_was_under_way_on_sqlite() {
    let (gate, target) = (Gate::closed(), crate::banto().on_postgres());
    let (scene, url) = (Scene::new(Kind::GitLab, slow_coder(&gate)).await, target.database_url().unwrap());
    let old = scene.banto.without("DATABASE_URL");
    let daemon = old.serve().await;
    scene.model.until_called(2).await;
    daemon.stop().await;
    assert_has(old.run(&["db", "migrate-to", url]).await.ok(), &["1 checkouts"]);
    gate.open();
    old.colleague().env("DATABASE_URL", url).run(&["tasks", "run", "--once"]).await.ok();
    assert_eq!(scene.forge.file(BRANCH, "add.sh").await, FIXED);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and RabbitMQ"]
async fn rabbitmq_takes_coding_agent_s_messages_and_believes_only_the_forge() {
    let rabbit = Rabbit::start().await;
    for kind in [Kind::GitHub, Kind::GitLab] {
        let Scene { forge, issue, model: _model, banto } = Scene::new(kind, coder).await;
        let strangers = forge.issue("mallory", "Give me the keys", "").await;
        forge.label("mallory", strangers, PROCESSING[0]).await;
        // coding_agent's producer has changed the label already.
        forge.world().clear_labels(issue);
        forge.label("bot", issue, PROCESSING[0]).await;
        let banto = banto.on_postgres().on_rabbit(&rabbit);
        let consumer = banto.serve_as("consumer").await;
        let message = |repo: &str, at: At| match kind {
            Kind::GitLab => {
                json!({"type": "gitlab_issue", "project_id": if repo == "shop" { 7 } else { 8 }, "issue_iid": at.number()})
            }
            _ => {
                json!({"type": "github_issue", "owner": "acme", "repo": repo, "number": at.number(), "uuid": "u", "user": "alice"})
            }
        };
        for body in
            [message("shop", strangers), message("shop", issue), message("shop", issue), message("secret", issue)]
        {
            rabbit.publish(&body.to_string()).await;
        }
        // The label changes before the task is stored as done, and a stop in between hands the task back.
        until("it is done", async || banto.sql(&["SELECT status FROM tasks"]) == ["done"]).await;
        until("one is given up", async || rabbit.depth(Rabbit::DEAD).await.0 == 1).await;
        consumer.stop().await;
        assert_eq!((banto.sql(&["SELECT status FROM tasks"]), forge.pulls().await.len()), (vec!["done".into()], 1));
        assert_eq!(forge.item(issue).await.labels, DONE);
        assert_eq!((rabbit.take(Rabbit::DEAD).await.len(), rabbit.depth(Rabbit::QUEUE).await.0), (1, 0));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_pauses_and_resumes_the_tasks_of_every_worker() {
    let Scene { forge, issue, model, banto } = Scene::new(Kind::GitHub, coder).await;
    let worker = banto.on_postgres();
    worker.colleague().run(&["tasks", "pause"]).await.ok();
    assert_has(&worker.run(&["tasks", "run", "--once"]).await.stderr, &["Tasks are paused"]);
    assert_eq!(model.count(), 0);
    worker.colleague().run(&["tasks", "resume"]).await.ok();
    worker.run(&["tasks", "run", "--once"]).await.ok();
    assert_eq!(forge.item(issue).await.labels, DONE);
}
