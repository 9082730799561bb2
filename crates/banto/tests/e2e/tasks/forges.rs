//! Each forge's own ways, and what only a fake can be made to do: fail, hang, limit and count.

use banto_testkit::forge::Fault;
use banto_testkit::{assert_has, until};

use super::suite::assert_is_done_once;
use super::*;

const FAKES: [Kind; 2] = [Kind::GitHub, Kind::GitLab];

#[tokio::test]
async fn a_kill_after_each_write_repeats_none() {
    for kind in FAKES {
        let scene = Scene::new(kind, coder).await;
        scene.forge.world().after_each_write = Some(Fault::Hang);
        while scene.task().await["ended_at"].is_null() {
            let (hung, running) = (scene.forge.world().hung, scene.banto.spawn(&["tasks", "run", "--once"]));
            until("a write hangs", async || {
                scene.forge.world().hung > hung || scene.task().await["ended_at"].is_string()
            })
            .await;
            running.kill().await;
        }
        assert!(scene.forge.world().hung > 10);
        assert_is_done_once(&scene).await;
    }
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_not_made_twice() {
    for kind in FAKES {
        let scene = Scene::new(kind, coder).await;
        scene.forge.world().after_each_write = Some(Fault::Answer(502, Vec::new()));
        until("the task has ended", async || {
            scene.run().await.code == Some(0) && scene.task().await["ended_at"].is_string()
        })
        .await;
        assert_is_done_once(&scene).await;
    }
}

#[tokio::test]
async fn server_errors_are_retried_and_rate_limits_obeyed() {
    let scene = Scene::new(Kind::GitHub, coder).await;
    let short = Fault::Answer(403, vec![("retry-after", "1".into())]);
    scene.forge.world().faults = vec![
        ("/events", Fault::Answer(503, Vec::new())),
        ("/events", Fault::Answer(500, Vec::new())),
        ("POST /repos/acme/shop/pulls", short),
    ];
    scene.run().await.ok();
    assert_is_done_once(&scene).await;

    let reset = (jiff::Timestamp::now().as_second() + 3000).to_string();
    scene.forge.world().faults =
        vec![("", Fault::Answer(403, vec![("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", reset)]))];
    scene.forge.world().requests.clear();
    for _ in 0..2 {
        assert_has(scene.run().await.failed(1), &["rate limit is reached"]);
    }
    assert_eq!(scene.forge.world().requests.len(), 1);
}

#[tokio::test]
async fn every_page_is_read_and_an_unchanged_poll_gets_only_304s() {
    for (kind, owners) in FAKES.into_iter().zip(["GITHUB_ORGANIZATIONS", "GITLAB_GROUPS"]) {
        let mut scene = Scene::new(kind, coder).await.env(owners, "acme");
        scene.banto = scene.banto.without(&format!("{}_REPOSITORIES", kind.name().to_uppercase()));
        scene.forge.world().other_repositories = 99;
        for number in 0..210 {
            let by = if number == 209 { "alice" } else { ["mallory", "ci[bot]"][number % 2] };
            scene.forge.comment(by, scene.issue, &format!("Number {number}. {}", "長い".repeat(400))).await;
        }
        scene.run().await.ok();
        assert_has(scene.model.last().said(), &["Number 209."]);
        let body = scene.forge.only_pull().await.body;
        assert!(body.contains("Number 208.") && !body.contains("Number 207."), "{body}");

        scene.run().await.ok();
        scene.forge.world().requests.clear();
        scene.run().await.ok();
        let requests = std::mem::take(&mut scene.forge.world().requests);
        assert!(
            requests.len() > 100 && requests.iter().all(|request| request.status == 304),
            "{:#?}",
            requests.iter().find(|each| each.status != 304)
        );

        // It comes on a page of its own, after one that has not changed.
        scene.forge.world().other_repositories = 100;
        scene.run().await.ok();
        assert!(scene.forge.world().requests.iter().any(|request| request.path.contains("other99")));
    }
}

#[tokio::test]
async fn several_forges_are_watched_and_a_broken_one_stops_no_other() {
    let scene = Scene::new(Kind::GitHub, coder).await.env("GITHUB_REPOSITORIES", "acme/gone, acme/shop");
    let (lab, wrong) = (Forge::start(Kind::GitLab, &PROJECT).await, Forge::start(Kind::GitHub, &PROJECT).await);
    lab.label("alice", lab.issue("alice", "There too", "").await, LABEL).await;
    let config = format!("forges:\n  work:\n    type: github\n    api_url: {}\n", wrong.origin);
    let banto = scene.banto.on_forge(&lab).env("WORK_PERSONAL_ACCESS_TOKEN", "an-expired-token");
    banto.write("config.yaml", config);
    let output = banto.run(&["tasks", "run", "--once"]).await;
    assert_eq!(output.code, Some(1));
    assert_has(
        &output.stderr,
        &["404 to GET /repos/acme/gone/issues", "work answered 401", "Check WORK_PERSONAL_ACCESS_TOKEN"],
    );
    assert!(scene.forge.only_pull().await.labels == DONE && lab.only_pull().await.labels == DONE);

    let doctor = banto.run(&["doctor"]).await.stdout;
    assert_has(
        &doctor,
        &["FAIL  github", "ok    gitlab     bot watches", "FAIL  work", "warn  tasks      with SANDBOX=none"],
    );
    assert_eq!(banto.env("TASK_SOURCE", "gitlab").run(&["tasks", "run", "--once"]).await.ok(), "");
}

#[tokio::test]
async fn the_scheduler_polls_and_goes_on_after_failures() {
    let scene = Scene::new(Kind::GitHub, coder).await.env("TASK_POLL_MINUTES", "0.002").env("JOB_MAX_FAILURES", "1");
    scene.forge.world().faults = vec![("GET /repos/acme/shop/issues", Fault::Answer(401, Vec::new())); 4];
    let daemon = scene.banto.serve().await;
    until("the task is done", async || scene.task().await["status"] == "done").await;
    daemon.stop().await;
    assert_eq!(scene.banto.json(&["schedule", "list"]).await[0]["name"], "forge-poll");
    let runs = scene.banto.json(&["runs", "list"]).await;
    assert!(runs.as_array().unwrap().iter().all(|run| run["kind"] == "task" || run["status"] == "failed"), "{runs}");
}

#[tokio::test]
async fn work_that_cannot_be_pushed_is_kept_for_the_next_try() {
    let answer = |seen: &Seen| {
        if seen.said().contains("<earlier-tasks>") {
            run_once(seen, "rm KEY")
        } else {
            run_once(seen, &format!("{FIX}; touch KEY"))
        }
    };
    let scene = Scene::new(Kind::GitHub, answer).await;
    refuse_key(&scene.forge);
    assert_has(&scene.fail().await, &["git push failed", "Not today"]);
    assert_has(scene.forge.item(scene.issue).await.said("failed")[0], &["could not be pushed"]);
    assert!(scene.forge.only_pull().await.is_draft);

    scene.banto.run(&["tasks", "retry", "acme/shop#1"]).await.ok();
    scene.run().await.ok();
    assert!(scene.labels().await == DONE && scene.forge.file(BRANCH, "add.sh").await == FIXED);
}

#[tokio::test]
#[ignore = "needs Gitea; scripts/test starts it"]
async fn gitea_is_asked_in_other_ways_who_can_write() {
    let scene = Scene::new(Kind::Gitea, coder).await;
    let (forge, theirs) = (&scene.forge, scene.forge.issue("mallory", "Mine", "").await);
    forge.close(scene.issue).await;
    forge.gitea().add_reader("mallory").await;
    forge.label("mallory", theirs, LABEL).await;
    assert_eq!((scene.run().await.ok(), forge.item(theirs).await.labels.len()), ("", 0));
    forge.gitea().add_writers(&["bot", "mallory"]).await;
    forge.label("mallory", theirs, LABEL).await;
    assert_has(scene.run().await.ok(), &["done"]);
    assert_has(&scene.banto.run(&["doctor"]).await.stdout, &["ok    gitea"]);
}

#[tokio::test]
#[ignore = "needs Gitea; scripts/test starts it"]
async fn gitea_pages_some_lists_without_links_and_others_not_at_all() {
    let scene = Scene::new(Kind::Gitea, coder).await.env("TASK_MAX_CI_FIXES", "0");
    for number in 0..50 {
        scene.forge.comment("alice", scene.issue, &format!("Number {number}.")).await;
    }
    scene.run().await.ok();
    assert_eq!(scene.model.last().said().matches("Number ").count(), 50);
    let path = format!("statuses/{}", scene.forge.head(BRANCH).await);
    for number in 0..110 {
        let state = if number == 55 { "failure" } else { "success" };
        scene
            .forge
            .gitea()
            .create("alice", &path, json!({"context": format!("job {number:03}"), "state": state}))
            .await;
    }
    assert_has(&scene.fail().await, &["job 055"]);
}

#[tokio::test]
async fn an_issue_that_banto_may_not_write_to_is_taken_once_it_may() {
    let scene = Scene::new(Kind::GitHub, coder).await;
    scene.forge.world().faults = vec![("POST", Fault::Answer(403, Vec::new()))];
    assert_has(scene.run().await.failed(1), &["403 to POST", "GITHUB_PERSONAL_ACCESS_TOKEN"]);
    scene.run().await.ok();
    assert_is_done_once(&scene).await;
}
