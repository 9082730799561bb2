//! What others push while a task works is kept, and so is the work.

use banto_testkit::assert_has;

use super::*;

#[tokio::test]
async fn what_others_push_meanwhile_is_merged() {
    for (file, expected) in [("NOTES", FIXED), ("add.sh", "echo $(($2 + $1))")] {
        let gate = Gate::closed();
        let slow = slow_coder(&gate);
        let answer = move |seen: &Seen| {
            if seen.said().contains(r#"markers in ["add.sh"]"#) {
                run_once(seen, "grep -q '^<<<' add.sh && echo 'echo $(($2 + $1))' > add.sh")
            } else {
                slow(seen)
            }
        };
        let scene = Scene::new(Kind::GitHub, answer).await;
        let running = scene.banto.spawn(&["tasks", "run", "--once"]);
        scene.model.until_called(2).await;
        scene.forge.commit(BRANCH, &[(file, "theirs\n")]).await;
        gate.open();
        running.finish().await.ok();
        assert_eq!(scene.forge.file(BRANCH, "add.sh").await, expected);
        assert_has(
            &scene.forge.read(&["log", "--format=%s", &format!("forge/{BRANCH}")]).await,
            &["Merge what was pushed", "By alice\n"],
        );
        assert_has(&scene.forge.only_pull().await.body, &[&scene.forge.head(BRANCH).await]);
    }
}

/// Lets somebody act between the model's two commands, the first of which is this one.
async fn meanwhile(first: &'static str, act: impl AsyncFnOnce(&Forge)) -> Scene {
    let gate = Gate::closed();
    let slow = slow_coder(&gate);
    let answer = move |seen: &Seen| match (seen.said().contains("<request>"), seen.results().len()) {
        (true, 0) => run_once(seen, first),
        (true, _) => slow(seen),
        (false, _) => Answer::text("I leave it."),
    };
    let scene = Scene::new(Kind::GitHub, answer).await;
    scene.forge.commit(BRANCH, &[("KEY", "leaked")]).await;
    let running = scene.banto.spawn(&["tasks", "run", "--once"]);
    scene.model.until_called(2).await;
    act(&scene.forge).await;
    gate.open();
    running.finish().await;
    scene
}

#[tokio::test]
async fn other_peoples_pushes_are_never_undone() {
    let scene = meanwhile("printf 'mine\\0' > image; echo 'echo $(($1 + $2))' > add.sh", async |forge| {
        forge.commit(BRANCH, &[("image", "theirs\0")]).await
    })
    .await;
    assert!(scene.labels().await == DONE && scene.forge.file(BRANCH, "image").await == "theirs\0");
    assert_has(scene.model.last().said(), &[r#"in place of yours for ["image"]"#]);

    let scene = meanwhile(FIX, async |forge| forge.commit(BRANCH, &[("add.sh", "theirs\n")]).await).await;
    assert!(scene.labels().await == FAILED && scene.forge.file(BRANCH, "add.sh").await == "theirs");

    let drop_the_key = async |forge: &Forge| {
        let repository = forge.world().repository().display().to_string();
        forge.read(&["push", "--force", &repository, &format!("forge/main:refs/heads/{BRANCH}")]).await;
    };
    let scene = meanwhile(FIX, drop_the_key).await;
    assert!(scene.labels().await == DONE && scene.forge.file(BRANCH, "add.sh").await == FIXED);
    assert!(!scene.forge.read(&["log", "--patch", &format!("forge/{BRANCH}")]).await.contains("leaked"));
}

/// As alice, on the task's branch.
async fn push_after(forge: &Forge, command: &[&str], files: &[(&str, &str)]) {
    forge.commit(BRANCH, &[]).await;
    forge.read(command).await;
    forge.commit(BRANCH, files).await;
}

#[tokio::test]
async fn renames_and_folders_that_meet_files_leave_no_made_up_names() {
    let renamed = async |forge: &Forge| push_after(forge, &["mv", "tests", "checks"], &[("test.sh", "true")]).await;
    let scene = meanwhile("echo true > tests/mine.sh", renamed).await;
    assert_has(&files_on(&scene.forge).await, &["checks/zero.sh", "tests/mine.sh", "tests/sum.sh"]);

    let renamed = async |forge: &Forge| push_after(forge, &["mv", "AGENTS.md", "THEIRS.md"], &[]).await;
    let scene = meanwhile("mv AGENTS.md MINE.md; echo 'echo $(($1 + $2))' > add.sh", renamed).await;
    assert_eq!(scene.labels().await, DONE);
    assert_eq!(files_on(&scene.forge).await, "KEY\nTHEIRS.md\nadd.sh\ntest.sh\ntests/sum.sh\ntests/zero.sh");

    for (mine, theirs) in [
        ("mkdir notes; touch notes/mine", "notes"),
        ("echo mine > notes", "notes/theirs"),
        ("ln -s add.sh notes", "notes"),
    ] {
        let scene =
            meanwhile(mine, async |forge| forge.commit(BRANCH, &[(theirs, "theirs"), ("add.sh", FIXED)]).await).await;
        let expected = format!("AGENTS.md\nKEY\nadd.sh\n{theirs}\ntest.sh\ntests/sum.sh\ntests/zero.sh");
        assert_eq!(files_on(&scene.forge).await, expected, "{mine}");
        assert_eq!(scene.forge.file(BRANCH, theirs).await, "theirs");
        assert_has(scene.model.last().said(), &[r#"in place of yours for ["notes"]"#]);
    }
}

#[tokio::test]
async fn a_failed_task_says_which_of_its_files_gave_way() {
    let gate = Gate::closed();
    let held = gate.clone();
    let answer = move |seen: &Seen| match seen.results().len() {
        0 => run_once(seen, "printf 'mine\\0' > image"),
        _ => Answer::default().and_call("giveUp", json!({"reason": "Too hard"})).pausing_at(0, &held),
    };
    let scene = Scene::new(Kind::GitHub, answer).await;
    let running = scene.banto.spawn(&["tasks", "run", "--once"]);
    scene.model.until_called(2).await;
    scene.forge.commit(BRANCH, &[("image", "theirs\0")]).await;
    gate.open();
    running.finish().await;
    assert_eq!(scene.labels().await, FAILED);
    assert_has(scene.forge.only_pull().await.said("Timeline")[0], &["took the place of the work in image"]);
}

#[tokio::test]
async fn work_that_is_squashed_onto_a_deleted_branch_undoes_nothing_on_the_base() {
    let gate = Gate::closed();
    let held = gate.clone();
    let answer = move |seen: &Seen| match seen.said().contains("<earlier-tasks>") {
        true => run_once(seen, "rm KEY").pausing_at(0, &held),
        false => run_once(seen, &format!("{FIX}; touch KEY")),
    };
    let scene = Scene::new(Kind::GitHub, answer).await.env("ISSUE_TO_MR_ENABLED", "false");
    let forge = &scene.forge;
    refuse_key(forge);
    scene.fail().await;
    forge.commit(BRANCH, &[("NOTES", "")]).await;
    forge.commit("main", &[("LATER", "")]).await;
    scene.banto.run(&["tasks", "retry", "acme/shop#1"]).await.ok();
    let calls = scene.model.seen().len();
    let running = scene.banto.spawn(&["tasks", "run", "--once"]);
    scene.model.until_called(calls + 1).await;
    let repository = forge.world().repository().display().to_string();
    forge.read(&["push", &repository, &format!(":refs/heads/{BRANCH}")]).await;
    gate.open();
    running.finish().await.ok();
    assert_eq!(forge.read(&["diff", "--name-only", &format!("forge/main...forge/{BRANCH}")]).await, "NOTES\nadd.sh");
}
