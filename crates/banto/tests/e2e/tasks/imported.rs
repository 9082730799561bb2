//! A task that coding_agent had paused.

use banto_testkit::assert_has;

use super::*;
use crate::import::Installation;

#[tokio::test]
async fn it_waits_to_be_resumed_and_goes_on_at_its_next_step() {
    let (forge, model) = (Forge::start(Kind::GitHub, &PROJECT).await, FakeModel::start(coder));
    forge.commit("retry", &[("notes.md", "Half done.\n")]).await;
    let pull = forge.pull("alice", "Retry on 503", "retry").await;
    forge.label("bot", pull, "coding agent paused").await;
    let banto = banto_on(&model).on_forge(&forge).env("PATH", "/usr/bin:/bin:/usr/local/bin").env("SANDBOX", "none");

    let (old, folder) =
        (Installation::of("coding-agent", &banto), "contexts/paused/b81e4d09-27c3-4f6a-8e55-0d9a6c13f7e2");
    old.edit("config.yaml", |_| String::new());
    old.edit(&format!("{folder}/metadata.json"), |text| {
        text.replace("harbor-labs", "acme").replace("tide-api", "shop").replace(": 58", &format!(": {}", pull.number()))
    });
    // The plan would install packages.
    old.edit(&format!("{folder}/planning/b81e4d09-27c3-4f6a-8e55-0d9a6c13f7e2.jsonl"), |text| {
        text.replace("npm ", "echo ")
    });
    old.import(&banto).await;
    banto.run(&["tasks", "run", "--once"]).await.ok();
    assert_eq!(model.count(), 0);

    let task = banto.json(&["tasks", "list"]).await[0]["id"].clone();
    banto.run(&["tasks", "resume", task.as_str().unwrap()]).await.ok();
    banto.run(&["tasks", "run", "--once"]).await.ok();
    let seen = model.seen();
    let stages = Vec::from_iter(seen.iter().filter(|seen| seen.results().is_empty()).map(stage));
    assert_eq!(
        Vec::from_iter(stages.into_iter().filter(|stage| *stage != "reflect")),
        ["execute", "execute", "verify"]
    );
    assert_has(&seen[0].raw, &["Retry on 503", "working tree is gone"]);
    assert_eq!(
        (forge.file("retry", "add.sh").await.trim(), &forge.item(pull).await.labels[..]),
        (FIXED, &DONE.map(String::from)[..])
    );
}
