//! What banto's own checks show, and what cannot fool them.

use banto_testkit::{assert_has, until};

use super::*;

async fn after(command: &'static str) -> Scene {
    Scene::new(Kind::GitHub, move |seen| run_once(seen, command)).await.env("TASK_MAX_REPAIRS", "0")
}

#[tokio::test]
async fn with_nothing_to_run_it_says_so_and_stays_a_draft() {
    let scene = Scene::with_files(Kind::GitHub, &PROJECT[..1], |seen| run_once(seen, FIX)).await;
    scene.run().await.ok();
    let pull = scene.forge.only_pull().await;
    assert!(pull.is_draft && scene.labels().await == DONE);
    assert_has(&pull.body, &["There was nothing to run"]);
    assert_has(scene.forge.item(scene.issue).await.said("Done")[0], &["untested"]);
}

#[tokio::test]
async fn only_what_is_committed_can_make_the_checks_pass() {
    let scene =
        after("echo helper > .gitignore; echo 'echo $(($1 + $2))' > helper; echo '. ./helper' > add.sh; sh test.sh")
            .await;
    assert_has(&scene.fail().await, &["The checks failed"]);
    assert_has(scene.model.last().results()[0], &["[Exit status 0]"]);

    let scene = after("echo false > tests/no.sh; mkdir -p ~/.local/bin; ln -s /bin/true ~/.local/bin/sh").await;
    assert_has(&scene.fail().await, &["The checks failed"]);

    let answer = |seen: &Seen| match seen.results().is_empty() {
        true => run_once(seen, FIX).and_call(
            "nameChecks",
            json!({"commands": [if seen.said().contains("<request>") { "false" } else { "true" }]}),
        ),
        false => Answer::text("Done."),
    };
    assert_has(
        &Scene::with_files(Kind::GitHub, &PROJECT[..1], answer).await.fail().await,
        &["The checks failed: `false`"],
    );

    let scene = after("rm test.sh; printf 'test:\\n\\ttrue\\n' > Makefile").await;
    assert_has(&scene.fail().await, &["sh test.sh"]);
}

#[tokio::test]
async fn the_report_says_when_the_proof_is_weak() {
    let scene =
        after("echo true > tests/empty.sh; echo '# Later' >> add.sh; echo 'touch left-by-the-check' >> test.sh").await;
    scene.run().await.ok();
    assert_has(
        &scene.forge.only_pull().await.body,
        &["Its tests pass without the rest of the change too", "edits `test.sh`"],
    );
    assert!(!scene.forge.read(&["ls-tree", &format!("forge/{BRANCH}")]).await.contains("left-by"));

    let answer = |seen: &Seen| {
        if seen.results().is_empty() {
            run_once(seen, FIX).and_call("nameChecks", json!({"commands": ["sh add.sh 1 1"]}))
        } else {
            Answer::text("")
        }
    };
    let scene = Scene::with_files(Kind::GitHub, &PROJECT[..1], answer).await;
    scene.run().await.ok();
    assert_has(&scene.forge.only_pull().await.body, &["✅ `sh add.sh 1 1`", "the model named these", "no test files"]);
}

#[tokio::test]
async fn the_operator_names_a_repositorys_checks_and_set_up() {
    let mut scene = after(FIX).await.env("TASK_CHECKS", "false").env("REGISTRY_TOKEN", "made-up-registry-token");
    scene.banto = scene.banto.without("GITHUB_REPOSITORIES");
    let config = r#"
github:
  repositories:
    - acme/other1
    - name: acme/shop
      setup: echo "$REGISTRY_TOKEN, $MIRROR" > "$HOME/from-setup"
      checks:
        - sh test.sh
        - cat "$HOME/from-setup"; exit 3
tasks:
  pass_env: [REGISTRY_TOKEN]
  env:
    MIRROR: https://mirror.test
"#;
    scene.banto.write("config.yaml", config);
    scene.fail().await;
    assert_has(
        &scene.forge.only_pull().await.body,
        &["✅ `sh test.sh`", "exit status 3", "[hidden], https://mirror.test"],
    );
}

#[tokio::test]
async fn any_change_to_the_files_is_committed_as_it_is() {
    let scene = after("rm AGENTS.md; mkdir AGENTS.md skills node_modules; touch AGENTS.md/a 'skills/日 本' node_modules/x ./-f ':(x'; ln -s /etc/passwd link; chmod +x add.sh; rm -rf .git").await;
    scene.run().await.ok();
    let changed = scene
        .forge
        .read(&[
            "-c",
            "core.quotePath=false",
            "diff",
            "--no-renames",
            "--summary",
            "forge/main",
            &format!("forge/{BRANCH}"),
        ])
        .await;
    let expected = " create mode 100644 -f\n create mode 100644 :(x\n delete mode 100644 AGENTS.md\n create mode 100644 AGENTS.md/a\n mode change 100644 => 100755 add.sh\n create mode 120000 link\n create mode 100644 skills/日 本";
    assert_eq!(changed, expected);
}

#[tokio::test]
async fn with_conversion_off_there_is_a_branch_and_no_pull_request() {
    let scene = Scene::new(Kind::GitLab, coder).await.env("ISSUE_TO_MR_ENABLED", "false");
    scene.run().await.ok();
    let issue = scene.forge.item(scene.issue).await;
    assert!(scene.forge.pulls().await.is_empty() && issue.labels == DONE && issue.said("Timeline").len() == 1);
    assert_has(issue.said("The work is on")[0], &[BRANCH, "exit status 0"]);
    assert_eq!(scene.forge.file(BRANCH, "add.sh").await, FIXED);
}

#[tokio::test]
async fn edits_after_a_check_was_cut_off_are_kept() {
    let answer =
        |seen: &Seen| if seen.said().contains("Also this") { run_once(seen, "touch ALSO") } else { coder(seen) };
    let scene = Scene::new(Kind::GitHub, answer).await;
    let reached = scene.banto.user_home().join("reached");
    // It stalls once, when only the tests of the change are there.
    let scene =
        scene.env("TASK_CHECKS", &format!("sh test.sh || [ -e {0} ] || {{ touch {0}; sleep 5; }}", reached.display()));
    let running = scene.banto.spawn(&["tasks", "run", "--once"]);
    until("the checks run without the fix", async || reached.exists()).await;
    running.kill().await;
    scene.forge.comment("alice", scene.issue, "Also this").await;
    scene.run().await.ok();
    assert_eq!(
        scene.forge.read(&["diff", "--name-only", "forge/main", &format!("forge/{BRANCH}")]).await,
        "ALSO\nadd.sh\ntests/sum.sh"
    );
}

#[tokio::test]
async fn a_repository_inside_the_checkout_is_not_dropped_in_silence() {
    let answer = |seen: &Seen| {
        run_once(
            seen,
            if seen.said().contains(".git of its own") { "rm -rf app/.git" } else { "git init -q app; touch app/main" },
        )
    };
    let scene = Scene::new(Kind::GitHub, answer).await;
    scene.run().await.ok();
    assert_eq!(scene.forge.read(&["diff", "--name-only", "forge/main", &format!("forge/{BRANCH}")]).await, "app/main");
}

#[tokio::test]
async fn a_persons_pull_request_is_a_draft_only_while_bantos_work_in_it_fails() {
    let answer = |seen: &Seen| run_once(seen, if seen.said().contains("<earlier-tasks>") { FIX } else { ADD_TEST });
    let scene = Scene::new(Kind::GitHub, answer).await.env("TASK_MAX_REPAIRS", "0");
    scene.forge.close(scene.issue).await;
    scene.forge.commit("mine", &[("NOTES", "")]).await;
    let at = scene.forge.pull("alice", "Please finish", "mine").await;
    for has_failed in [true, false] {
        scene.forge.label("alice", at, LABEL).await;
        scene.run().await;
        assert_eq!(scene.forge.only_pull().await.is_draft, has_failed);
    }
}

#[tokio::test]
async fn compiled_files_and_files_in_a_submodule_are_not_part_of_a_change() {
    let answer = |seen: &Seen| match seen.said().contains("is a submodule") {
        true => run_once(seen, "mv lib/new new"),
        false => run_once(seen, "cp /bin/sh built; touch lib/new"),
    };
    let scene = Scene::new(Kind::GitHub, answer).await;
    let forge = &scene.forge;
    forge.read(&["update-index", "--add", "--cacheinfo", &format!("160000,{},lib", forge.head("main").await)]).await;
    forge.read(&["commit", "--message=Add a submodule"]).await;
    let repository = forge.world().repository().display().to_string();
    forge.read(&["push", &repository, "HEAD:main"]).await;
    scene.run().await.ok();
    assert_eq!(forge.read(&["diff", "--name-only", "forge/main", &format!("forge/{BRANCH}")]).await, "new");
    let pull = forge.only_pull().await;
    assert_has(&(pull.body.clone() + pull.said("Timeline")[0]), &["does not fetch submodules", "not committed: built"]);
}

#[tokio::test]
async fn a_compiled_file_that_was_committed_can_be_moved() {
    let files = [PROJECT[0], ("tool", "\x7fELF as it was")];
    let answer = |seen: &Seen| run_once(seen, "mkdir bin; mv tool 'bin/the tool'; cp /bin/sh built");
    let scene = Scene::with_files(Kind::GitHub, &files, answer).await;
    scene.run().await.ok();
    assert_eq!(files_on(&scene.forge).await, "add.sh\nbin/the tool");
}

#[tokio::test]
async fn a_repository_inside_the_checkout_is_kept_when_the_task_fails() {
    let answer = |seen: &Seen| match (seen.said().contains("<earlier-tasks>"), seen.said().contains("<request>")) {
        (true, _) => run_once(seen, "rm -rf new/*/.git"),
        (false, true) => run_once(seen, "git init -q 'new/a [b]'; touch 'new/a [b]/main' other"),
        (false, false) => Answer::text("I leave it."),
    };
    let scene = Scene::new(Kind::GitHub, answer).await;
    scene.fail().await;
    assert_has(scene.forge.item(scene.issue).await.said("failed")[0], &["banto keeps it", "a repository of its own"]);
    scene.forge.commit(BRANCH, &[("NOTES", "")]).await;
    scene.banto.run(&["tasks", "retry", "acme/shop#1"]).await.ok();
    scene.run().await.ok();
    assert_has(&files_on(&scene.forge).await, &["new/a [b]/main", "other", "NOTES"]);
}

#[tokio::test]
async fn ci_that_is_cancelled_or_held_has_not_passed() {
    let (cancelled, held) = ("CI was cancelled", "CI waits for somebody");
    for (kind, state, words) in [
        (Kind::GitHub, "cancelled", cancelled),
        (Kind::GitHub, "action_required", held),
        (Kind::GitLab, "canceled", cancelled),
        (Kind::GitLab, "manual", held),
    ] {
        let scene = Scene::new(kind, coder).await.env("TASK_CI_GRACE_MINUTES", "0.001");
        scene.forge.world().ci_state = Some(state);
        until("the task stops waiting", async || scene.run().await.ok().contains("done")).await;
        let pull = scene.forge.only_pull().await;
        assert!(pull.body.contains(words) && !pull.body.contains("CI passed"), "{}", pull.body);
        assert_has(scene.forge.item(scene.issue).await.said("Done")[0], &[words]);
        assert_eq!(pull.is_draft, words == cancelled, "{state}");
    }
}
