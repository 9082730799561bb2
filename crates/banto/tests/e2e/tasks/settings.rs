//! Each setting for tasks that no other test shows the effect of.

use banto_testkit::{assert_has, until};

use super::*;

async fn with_config(yaml: &str, answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Scene {
    let scene = Scene::new(Kind::GitHub, answer).await;
    scene.banto.write("config.yaml", yaml);
    scene
}

fn giving_up(seen: &Seen) -> Answer {
    call_once(seen, "giveUp", json!({"reason": "Far too hard for today."}))
}

#[tokio::test]
async fn what_the_model_is_given_can_be_cut_down() {
    let everything = ["Prefer plain sh.", "<files>", "text_editor", "webFetch", "npm install"];
    let cases: [(&str, &[&str]); 5] = [
        ("", &[]),
        (
            "project_agent_rules: {enabled: false}\nfile_list_context: {enabled: false}\ntext_editor_mcp: {enabled: false}",
            &everything[..3],
        ),
        (
            "project_agent_rules: {limits: {max_file_size: 5}}\ncommand_executor: {docker: {network: {external_access: false}}}",
            &[everything[0], everything[3]],
        ),
        (
            "project_agent_rules: {limits: {max_total_size: 5}}\ncommand_executor: {docker: {network: {whitelist_mode: true}}}",
            &[everything[0], everything[3]],
        ),
        ("command_executor: {clone: {auto_install_deps: false}}", &everything[4..]),
    ];
    for (yaml, left_out) in cases {
        let files = [PROJECT[3], ("package.json", r#"{"dependencies": {}}"#)];
        let scene = Scene::with_files(Kind::GitHub, &files, giving_up).await.planning();
        scene.banto.write("config.yaml", format!("{yaml}\nplanning: {{pre_planning: {{enabled: false}}}}"));
        scene.fail().await;
        let first = scene.model.seen().remove(0);
        let tools =
            Vec::from_iter(first.body["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]));
        let given = format!("{} {} {tools:?}", first.system, first.said());
        assert_eq!(Vec::from_iter(everything.into_iter().filter(|part| !given.contains(part))), left_out, "{yaml}");
    }
}

#[tokio::test]
async fn what_earlier_tasks_hand_down_is_bounded() {
    let scene = with_config("github: {failed_label: broken}", giving_up).await;
    assert_eq!(scene.run().await.code, Some(1));
    assert_eq!(scene.labels().await, ["broken"]);
    for (keys, has_any, is_whole) in [
        ("enabled: true", true, true),
        ("max_inherited_tokens: 4", true, false),
        ("context_expiry_days: 0", false, false),
        ("enabled: false", false, false),
    ] {
        scene.banto.write("config.yaml", format!("context_inheritance: {{{keys}}}"));
        scene.banto.run(&["tasks", "retry", "acme/shop#1"]).await.ok();
        assert_eq!(scene.run().await.code, Some(1));
        let told = scene.told().pop().unwrap();
        assert_eq!((told.contains("<earlier-tasks>"), told.contains("Far too hard")), (has_any, is_whole), "{keys}");
    }
}

#[tokio::test]
async fn the_pull_request_takes_the_shape_that_is_set() {
    for (keys, is_draft, carried) in [
        ("exclude_bot_comments: false", true, [true, true]),
        ("auto_draft: false", false, [true, false]),
        ("transfer_comments: false", true, [false, false]),
    ] {
        let comment = if is_draft { "max_history_entries: 1" } else { "enabled: false" };
        let yaml = format!("issue_to_mr_conversion: {{{keys}}}\nplanning: {{progress_comment: {{{comment}}}}}");
        let scene = with_config(&yaml, giving_up).await;
        scene.forge.comment("alice", scene.issue, "From a person").await;
        scene.forge.comment("ci[bot]", scene.issue, "From a machine").await;
        scene.fail().await;
        let pull = scene.forge.only_pull().await;
        let has = ["From a person", "From a machine"].map(|text| pull.body.contains(text));
        let entries = Vec::from_iter(pull.said("Timeline").iter().map(|comment| comment.matches("\n- `").count()));
        assert_eq!((pull.is_draft, has, entries), (is_draft, carried, Vec::from_iter(is_draft.then_some(1))), "{keys}");
    }
}

#[tokio::test]
async fn labels_and_the_pause_file_can_be_renamed() {
    let (gate, labels) =
        (Gate::closed(), "github: {processing_label: busy, paused_label: held, stopped_label: halted}");
    let yaml = format!("{labels}\npause_resume: {{signal_file: hold}}\ncontext_storage: {{base_dir: kept}}");
    let scene = with_config(&yaml, slow_coder(&gate)).await;
    let running = scene.banto.spawn(&["tasks", "run", "--once"]);
    scene.model.until_called(2).await;
    assert_eq!(scene.labels().await, ["busy"]);
    scene.banto.write("hold", "");
    gate.open();
    running.finish().await.ok();
    assert_eq!(scene.labels().await, ["held"]);
    assert_has(scene.banto.run(&["tasks", "show", "acme/shop#1", "--contexts"]).await.ok(), &["/kept/paused/"]);

    scene.banto.write("config.yaml", format!("{labels}\npause_resume: {{signal_file: hold, enabled: false}}"));
    scene.banto.run(&["tasks", "stop", "acme/shop#1"]).await.ok();
    assert!(!scene.run().await.stderr.contains("Tasks are paused"));
    assert_eq!(scene.labels().await, ["halted"]);
}

#[tokio::test]
async fn the_bot_can_go_by_another_login_and_work_on_when_that_is_unassigned() {
    let gate = Gate::closed();
    let mut scene =
        with_config("task_stop: {enabled: false}", slow_coder(&gate)).await.env("GITHUB_BOT_NAME", "helper");
    scene.banto = scene.banto.without("GITHUB_REPOSITORIES").env("TASK_FOLLOW_DAYS", "0");
    scene.forge.set_assignees(scene.issue, &["bot"]).await;
    assert_eq!(scene.run().await.ok(), "");
    scene.forge.set_assignees(scene.issue, &["helper"]).await;
    let running = scene.banto.spawn(&["tasks", "run", "--once"]);
    scene.model.until_called(2).await;
    scene.forge.set_assignees(scene.issue, &[]).await;
    gate.open();
    running.finish().await.ok();
    assert_eq!(scene.labels().await, DONE);
    assert_eq!(scene.forge.read(&["log", "-1", "--format=%an", "forge/task/helper-1"]).await, "helper");

    // It is followed for no days at all.
    scene.forge.comment("alice", scene.forge.only_pull().await.at, "Once more").await;
    assert_eq!(scene.run().await.ok(), "");
}

#[tokio::test]
async fn commands_ci_and_money_have_limits() {
    let yaml = "github: {repositories: [{name: ACME/shop, checks: [sleep 600]}]}";
    let scene = with_config(yaml, coder).await.env("EXECUTOR_TIMEOUT", "1").env("TASK_MAX_REPAIRS", "0");
    assert_has(&scene.fail().await, &["sleep 600"]);
    assert_has(&scene.forge.only_pull().await.body, &["did not finish"]);

    let yaml = "prices: {fake: {input: 10, output: 10}}";
    let scene = with_config(yaml, |seen| coder(seen).usage(100_000, 1, 0)).await.env("TASK_COST_BUDGET", "1");
    assert_has(&scene.fail().await, &["TASK_COST_BUDGET"]);

    let files = [PROJECT[0], (".github/workflows/ci.yml", "")];
    let scene = Scene::with_files(Kind::GitHub, &files, |seen| run_once(seen, FIX)).await;
    assert_has(scene.run().await.ok(), &["waiting"]);
    scene.forge.ci(BRANCH, None, "").await;
    let scene = scene.env("TASK_CI_GRACE_MINUTES", "0.001");
    assert!(!scene.run().await.ok().contains("done"));
    let scene = scene.env("TASK_CI_TIMEOUT_MINUTES", "0.001");
    until("it stops waiting", async || scene.run().await.ok().contains("done")).await;
    assert_has(&scene.forge.only_pull().await.body, &["CI had not finished"]);
}

#[tokio::test]
async fn a_clone_has_as_much_history_as_is_set() {
    for (keys, commits) in [("shallow: true", 1), ("depth: 2", 2), ("shallow: false", 3)] {
        let gate = Gate::closed();
        let held = gate.clone();
        let yaml = format!("command_executor: {{clone: {{{keys}}}}}");
        let scene = with_config(&yaml, move |seen| coder(seen).behind(&held)).await;
        for name in ["TWO", "THREE"] {
            scene.forge.commit("main", &[(name, "")]).await;
        }
        let running = scene.banto.spawn(&["tasks", "run", "--once"]);
        scene.model.until_called(1).await;
        let folder = std::fs::read_dir(scene.banto.path("tasks")).unwrap().next().unwrap().unwrap().path();
        let mut git = std::process::Command::new("git");
        let counted = git.arg("--git-dir").arg(folder.join("git")).args(["rev-list", "--count", "HEAD~"]).output();
        assert_eq!(String::from_utf8(counted.unwrap().stdout).unwrap().trim(), commits.to_string(), "{keys}");
        running.kill().await;
    }
}

#[tokio::test]
async fn containers_can_be_turned_off_for_tasks_alone() {
    let scene = Scene::new(Kind::GitHub, coder).await.env("SANDBOX", "podman").env("PATH", "");
    scene.banto.install("git", r#"PATH=/usr/bin:/bin:/usr/local/bin exec git "$@""#);
    let path = scene.banto.user_home().join("bin").display().to_string();
    let scene = scene.env("PATH", &path).env("COMMAND_EXECUTOR_ENABLED", "false");
    let found = scene.banto.run(&["doctor"]).await.stdout;
    assert!(found.lines().any(|line| line.contains(" tasks ") && !line.contains("podman")), "{found}");
}
