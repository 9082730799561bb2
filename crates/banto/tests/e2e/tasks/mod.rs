//! Coding tasks, on a real Gitea and on fakes of GitHub and GitLab.

mod commands;
mod console;
mod forges;
mod imported;
mod merging;
mod planning;
mod proof;
mod sandbox;
mod settings;
mod suite;
mod workers;

use banto_testkit::forge::{At, Forge, Kind, LABEL};
use banto_testkit::{Answer, Banto, FakeModel, Gate, Output, Seen};
use serde_json::{Value, json};

use crate::banto_on;

const BRANCH: &str = "task/bot-1";
const DONE: [&str; 1] = ["coding agent done"];
const FAILED: [&str; 1] = ["coding agent failed"];
const PROCESSING: [&str; 1] = ["coding agent processing"];
const STOPPED: [&str; 1] = ["coding agent stopped"];

/// `add.sh` subtracts, which its one test does not show.
const PROJECT: [(&str, &str); 4] = [
    ("add.sh", "echo $(($1 - $2))\n"),
    ("test.sh", "for test in tests/*.sh; do sh \"$test\" || { echo \"$test is wrong\"; exit 1; }; done\n"),
    ("tests/zero.sh", "[ \"$(sh add.sh 1 0)\" = 1 ]\n"),
    ("AGENTS.md", "Prefer plain sh.\n"),
];
const FIXED: &str = "echo $(($1 + $2))";
const FIX: &str = "echo 'echo $(($1 + $2))' > add.sh";
const ADD_TEST: &str = r#"echo '[ "$(sh add.sh 2 3)" = 5 ]' > tests/sum.sh"#;

/// A project with a labelled issue, and a banto that watches it.
struct Scene {
    forge: Forge,
    issue: At,
    model: FakeModel,
    banto: Banto,
}

impl Scene {
    /// In plain mode, and unconfined, so that it needs nothing but git.
    async fn new(kind: Kind, answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        Self::with_files(kind, &PROJECT, answer).await
    }

    async fn with_files(
        kind: Kind,
        files: &[(&str, &str)],
        answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let (forge, model) = (Forge::start(kind, files).await, FakeModel::start(answer));
        let issue = forge.issue("alice", "Adding subtracts", "2 and 3 give -1.").await;
        forge.label("alice", issue, LABEL).await;
        let banto = banto_on(&model).on_forge(&forge).env("PATH", "/usr/bin:/bin:/usr/local/bin");
        Self { banto: banto.env("SANDBOX", "none").env("PLANNING_ENABLED", "false"), forge, issue, model }
    }

    fn env(self, name: &str, value: &str) -> Self {
        Self { banto: self.banto.env(name, value), ..self }
    }

    fn planning(self) -> Self {
        self.env("PLANNING_ENABLED", "true")
    }

    async fn run(&self) -> Output {
        self.banto.run(&["tasks", "run", "--once"]).await
    }

    async fn fail(&self) -> String {
        let output = self.run().await;
        assert_eq!(output.code, Some(1), "{output:#?}");
        assert_eq!(self.labels().await, FAILED);
        self.task().await["error"].as_str().unwrap().into()
    }

    /// The latest.
    async fn task(&self) -> Value {
        self.banto.json(&["tasks", "list"]).await[0].clone()
    }

    /// The issue's, which its open pull requests must have too.
    async fn labels(&self) -> Vec<String> {
        let labels = self.forge.item(self.issue).await.labels;
        self.forge.pulls().await.iter().filter(|pull| pull.is_open).for_each(|pull| assert_eq!(pull.labels, labels));
        labels
    }

    /// Every message that the model has been sent, each once.
    fn told(&self) -> Vec<String> {
        self.model.seen().iter().filter(|seen| seen.results().is_empty()).map(|seen| seen.said().into()).collect()
    }
}

async fn files_on(forge: &Forge) -> String {
    forge.read(&["ls-tree", "-r", "--name-only", &format!("forge/{BRANCH}")]).await
}

/// From now on, the forge refuses a push with `KEY` anywhere in its history.
fn refuse_key(forge: &Forge) {
    let hook = forge.world().repository().join("hooks/update");
    std::fs::create_dir_all(hook.parent().unwrap()).unwrap();
    std::fs::write(
        &hook,
        "#!/bin/sh\n[ -z \"$(git log --format=%H \"$3\" -- KEY)\" ] || { echo 'Not today'; exit 1; }\n",
    )
    .unwrap();
    std::fs::set_permissions(&hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
}

/// Runs the command, and then says so.
fn run_once(seen: &Seen, command: &str) -> Answer {
    call_once(seen, "exec", json!({"command": command}))
}

fn call_once(seen: &Seen, tool: &str, arguments: Value) -> Answer {
    if seen.results().is_empty() { Answer::default().and_call(tool, arguments) } else { Answer::text("It adds now.") }
}

fn stage(seen: &Seen) -> &str {
    seen.said().rsplit_once("Stage: ").map_or("", |(_, rest)| rest.split('.').next().unwrap())
}

/// A model that does the job well, in either mode.
fn coder(seen: &Seen) -> Answer {
    let json = |value: Value| Answer::text(format!("```json\n{value}\n```"));
    match stage(seen) {
        "gather" => json(json!({"understanding": "The sign is wrong.", "confidence": 0.9, "questions": ["Why?"]})),
        "plan" => json(json!({"goal": "Add", "criteria": ["2 and 3 give 5"], "steps": ["Fix the sign", "Add a test"]})),
        "execute" => run_once(seen, if seen.said().contains("Add a test") { ADD_TEST } else { FIX }),
        "reflect" => json(json!({"on_track": true})),
        "verify" => json(json!({"passed": true, "summary": "It adds now."})),
        _ => run_once(seen, &format!("{FIX}; {ADD_TEST}")),
    }
}

/// It fixes the sign and waits for the gate. Then it adds the test, and does as comments say.
fn slow_coder(gate: &Gate) -> impl Fn(&Seen) -> Answer + use<> {
    let gate = gate.clone();
    move |seen| match (seen.said().split_once("Please run: "), seen.results().len()) {
        (Some((_, command)), _) => run_once(seen, command.lines().next().unwrap()),
        (None, 0) => run_once(seen, FIX),
        (None, 1) => Answer::default().and_call("exec", json!({"command": ADD_TEST})).pausing_at(0, &gate),
        (None, _) => Answer::text("It adds now."),
    }
}
