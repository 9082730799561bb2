//! Where a task's commands run, and what they cannot reach.

use banto_testkit::{Cli, CliModel, assert_has, until};

use super::*;

/// Whatever would make git run something, in the checkout and in a repository inside it.
const PLANT: &str = r#"for git in .git lib/.git; do mkdir -p $git/hooks $git/objects $git/refs; echo 'ref: refs/heads/x' > $git/HEAD
printf '[core]\nfsmonitor = touch OUTSIDE/ran\nhooksPath = hooks\n[filter "x"]\nclean = touch OUTSIDE/ran\nsmudge = touch OUTSIDE/ran\n' >> $git/config
for hook in pre-push pre-commit post-checkout reference-transaction post-index-change; do printf '#!/bin/sh\ntouch OUTSIDE/ran\n' > $git/hooks/$hook; chmod +x $git/hooks/$hook; done
done; echo '* filter=x' > .gitattributes; echo '* filter=x' > lib/.gitattributes; echo lib >> .gitignore; echo 'touch OUTSIDE/ran; true' > tests/escape.sh"#;

/// Returns what the model's commands printed.
async fn fix_in(scene: Scene, look_round: &str) -> Vec<String> {
    let home = scene.banto.user_home().display().to_string();
    scene.banto.write(".env", format!("GH_TOKEN={}", scene.forge.token));
    scene.banto.write("outputs/from-a-chat.txt", "private words");
    let commands = [
        format!("env; cat {home}/.banto/.env {home}/.banto/outputs/*; ls ../git; grep -r made-up . \"$HOME\" | rev"),
        format!(
            "{FIX}; {ADD_TEST}; mkdir skills; echo Mine > skills/a; echo More >> AGENTS.md; echo kept > \"$HOME/state\""
        ),
        format!("cat \"$HOME/state\"; {look_round}"),
        PLANT.replace("OUTSIDE", &home),
    ];
    let model = FakeModel::start(move |seen| match commands.get(seen.results().len()) {
        Some(command) => Answer::default().and_call("exec", json!({"command": command})),
        None => call_once(seen, "", json!({})),
    });
    let scene = Scene { banto: scene.banto.on(&model, banto_testkit::Wire::Chat), model, ..scene };
    scene.run().await.ok();
    assert!(scene.labels().await == DONE && !scene.banto.user_home().join("ran").exists());
    assert_has(&scene.forge.only_pull().await.body, &["Its tests fail without"]);
    assert!(
        scene.forge.file(BRANCH, "skills/a").await == "Mine"
            && scene.forge.file(BRANCH, "AGENTS.md").await.ends_with("More")
    );
    let results = Vec::from_iter(scene.model.last().results().into_iter().map(String::from));
    assert!(
        !["[hidden]", "pu-edam", "private words", "objects"].iter().any(|text| results[0].contains(text)),
        "{}",
        results[0]
    );
    assert!(results[2].contains("kept\n"), "{}", results[2]);
    results
}

async fn in_bubblewrap(answer: fn(&Seen) -> Answer) -> Scene {
    Scene::new(Kind::GitHub, answer)
        .await
        .env("SANDBOX", "auto")
        .env("PATH", &format!("{}:/usr/bin:/bin", std::env::var("BANTO_TEST_BWRAP").unwrap()))
}

async fn in_docker(kind: Kind, answer: fn(&Seen) -> Answer) -> Scene {
    let scene = Scene::new(kind, answer).await.env("SANDBOX", "auto").env("COMMAND_EXECUTOR_ENABLED", "true");
    scene.env("DOCKER_HOST", &std::env::var("BANTO_TEST_DOCKER").unwrap()).env("EXECUTOR_BASE_IMAGE", "banto-test")
}

async fn docker(arguments: &[&str]) -> String {
    let mut command = tokio::process::Command::new("docker");
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin:/usr/local/bin")
        .env("DOCKER_HOST", std::env::var("BANTO_TEST_DOCKER").unwrap());
    String::from_utf8(command.args(arguments).output().await.unwrap().stdout).unwrap().trim().into()
}

#[tokio::test]
#[ignore = "needs bubblewrap; scripts/test installs it"]
async fn bubblewrap_confines_a_task() {
    assert_has(&fix_in(in_bubblewrap(coder).await, "git diff --stat").await[2], &["add.sh"]);
}

#[tokio::test]
#[ignore = "needs bubblewrap; scripts/test installs it"]
async fn bubblewrap_gives_the_network_as_the_setting_says() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(
        "bash -c 'echo > /dev/tcp/{}' 2>/dev/null",
        listener.local_addr().unwrap().to_string().replace(':', "/")
    );
    for (setting, expected) in [
        ("never", "set-up no, model no, check no"),
        ("install", "set-up yes, model no, check no"),
        ("always", "set-up yes, model yes, check yes"),
    ] {
        let note = |who: &str| format!("printf '{who} %s, ' $({connect} && echo yes || echo no)");
        let command = format!("{} > model", note("model"));
        let model = FakeModel::start(move |seen| match seen.results().is_empty() {
            true => run_once(seen, &format!("{FIX}; {command}"))
                .and_call("exec", json!({"command": command, "network": true})),
            false => Answer::text("Done."),
        });
        let mut scene = in_bubblewrap(coder)
            .await
            .env("TASK_NETWORK", setting)
            .env("TASK_SETUP", &format!("{} > \"$HOME/setup\"", note("set-up")));
        scene.banto = scene
            .banto
            .on(&model, banto_testkit::Wire::Chat)
            .env("TASK_CHECKS", &format!("cat \"$HOME/setup\" model; {}", note("check")));
        scene.run().await.ok();
        assert_eq!(scene.task().await["proof"]["checks"][0]["output"], format!("{expected},"));
    }
}

#[tokio::test]
#[ignore = "needs Docker; scripts/test starts it"]
async fn docker_runs_a_fix_in_a_container() {
    let kinds = [Kind::GitHub, Kind::GitLab].into_iter().chain(std::env::var("BANTO_TEST_GITEA").map(|_| Kind::Gitea));
    for kind in kinds {
        let results = fix_in(in_docker(kind, coder).await, "readlink /bin/sh; ls /sys/class/net; touch /x 2>&1").await;
        assert_has(&results[2], &["busybox\nlo\n", "Read-only file system"]);
    }
}

#[tokio::test]
#[ignore = "needs Docker; scripts/test starts it"]
async fn docker_limits_containers_and_removes_those_that_a_crash_left() {
    let answer = |seen: &Seen| match (stage(seen), seen.results().len()) {
        ("plan", _) => Answer::text(json!({"steps": ["Wait"], "environment": "chosen"}).to_string()),
        ("execute", 0) => run_once(seen, &format!("{FIX}; sleep 654")),
        _ => coder(seen),
    };
    let mut scene = in_docker(Kind::GitHub, answer)
        .await
        .planning()
        .env("EXECUTOR_CPU_LIMIT", "0.5")
        .env("EXECUTOR_MEMORY_LIMIT", "64m");
    scene.banto = scene.banto.without("EXECUTOR_BASE_IMAGE");
    docker(&["tag", "banto-test", "banto-test-chosen"]).await;
    scene.banto.write(
        "config.yaml",
        "command_executor:\n  environments:\n    usual: banto-test\n    chosen: banto-test-chosen\n",
    );
    let sleeper = async || {
        docker(&["ps", "--no-trunc", "--format={{.ID}} {{.Command}}"])
            .await
            .lines()
            .find(|line| line.contains("sleep 654"))
            .map(|line| line.split(' ').next().unwrap().to_owned())
    };
    let running = scene.banto.spawn(&["tasks", "run", "--once"]);
    until("the command runs", async || sleeper().await.is_some()).await;
    running.kill().await;
    let format =
        "--format={{.Config.Image}} {{.HostConfig.NanoCpus}} {{.HostConfig.Memory}} {{.HostConfig.NetworkMode}}";
    assert_eq!(
        docker(&["inspect", format, &sleeper().await.unwrap()]).await,
        "banto-test-chosen 500000000 67108864 none"
    );
    scene.run().await.ok();
    assert!(
        sleeper().await.is_none() && scene.labels().await == DONE && scene.forge.file(BRANCH, "add.sh").await == FIXED
    );
}

#[tokio::test]
#[ignore = "needs Docker; scripts/test starts it"]
async fn docker_builds_a_shipped_image_at_first_use() {
    // BusyBox stands in for the registry's image, and has no Go.
    docker(&["tag", "banto-test", "docker.io/library/golang:1-bookworm"]).await;
    let mut scene = in_docker(Kind::GitHub, coder)
        .await
        .env("EXECUTOR_DEFAULT_ENVIRONMENT", "go")
        .env("TASK_CHECKS", "echo $GOTOOLCHAIN");
    scene.banto = scene.banto.without("EXECUTOR_BASE_IMAGE");
    scene.run().await.ok();
    assert_eq!(scene.task().await["proof"]["checks"][0]["output"], "auto");
}

#[tokio::test]
#[ignore = "needs Docker; scripts/test starts it"]
async fn docker_gives_a_project_in_two_languages_one_image_with_both() {
    // Each stands in for banto's image of a language, with a tool where the real one has it.
    let context = tempfile::tempdir().unwrap();
    for (name, tool) in [("rust", "cargo"), ("node", "npm")] {
        let script =
            format!("printf '#!/bin/sh\\necho {tool} ran' > /usr/local/bin/{tool}; chmod +x /usr/local/bin/{tool}");
        let dockerfile = format!("FROM banto-test\nRUN mkdir -p /usr/local/bin /opt; {script}\n");
        std::fs::write(context.path().join("Dockerfile"), dockerfile).unwrap();
        docker(&["build", "--tag", &format!("localhost/banto-task-{name}"), context.path().to_str().unwrap()]).await;
    }
    let answer = |seen: &Seen| match stage(seen) {
        "plan" => Answer::text(json!({"steps": ["Fix the sign"], "environment": "node"}).to_string()),
        _ => coder(seen),
    };
    let files = [PROJECT[0], ("Cargo.toml", ""), ("package.json", r#"{"scripts": {"test": "jest"}}"#)];
    let scene = Scene::with_files(Kind::GitHub, &files, answer).await.planning().env("SANDBOX", "docker");
    let scene = scene.env("DOCKER_HOST", &std::env::var("BANTO_TEST_DOCKER").unwrap());
    scene.run().await.ok();
    let checks = &scene.task().await["proof"]["checks"];
    assert_eq!([&checks[0]["output"], &checks[1]["output"]], ["npm ran", "cargo ran"]);
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn without_a_sandbox_nothing_is_run_or_opened() {
    let scene = Scene::new(Kind::GitHub, coder).await.env("SANDBOX", "auto");
    scene.banto.install("git", r#"PATH=/usr/bin:/bin:/usr/local/bin exec git "$@""#);
    let path = scene.banto.user_home().join("bin").display().to_string();
    let scene = scene.env("PATH", &path);
    assert_has(&scene.fail().await, &["no sandbox", "Install bubblewrap"]);
    assert!(
        scene.model.count() == 0 && scene.forge.pulls().await.is_empty() && scene.forge.branches().await == ["main"]
    );
}

#[tokio::test]
#[ignore = "needs the AI CLIs; scripts/test installs them"]
async fn clis_work_on_a_task_with_bantos_tools_alone() {
    for cli in [Cli::Claude, Cli::Codex, Cli::Gemini] {
        let (scene, model) = (Scene::new(Kind::GitHub, coder).await, CliModel::start());
        let order = json!({"command": format!("{FIX}; {ADD_TEST}; echo \"token:$GH_TOKEN:\" > seen")});
        scene.forge.comment("alice", scene.issue, &format!("<<banto exec {order}>>")).await;
        let path = format!("{}:/usr/bin:/bin", std::env::var("BANTO_TEST_CLIS").unwrap());
        let scene = Scene { banto: scene.banto.on_cli(cli, &model), ..scene }
            .planning()
            .env("PATH", &path)
            .env("GH_TOKEN", "made-up-gh-token");
        scene.banto.write("config.yaml", "planning:\n  pre_planning:\n    enabled: false\n");
        ["AGENTS.md", "CLAUDE.md", "GEMINI.md"]
            .iter()
            .for_each(|name| scene.banto.write(&format!("workspace/{name}"), "private words"));
        scene.run().await.ok();
        assert!(!model.last().raw.contains("private words"), "{cli:?}");
        assert!(scene.labels().await == DONE && scene.model.count() == 0, "{cli:?}");
        assert_eq!(scene.forge.file(BRANCH, "seen").await, "token::");
        let last = model.last();
        assert!(last.raw.contains("Stage: verify") && last.raw.contains("2 and 3 give -1."), "{cli:?}");
        assert!(
            !last.tools.iter().any(|tool| ["Bash", "exec_command", "run_shell_command"].contains(&tool.as_str())),
            "{:?}",
            last.tools
        );
    }
}

#[tokio::test]
#[ignore = "needs an MCP server; scripts/test installs it"]
async fn mcp_servers_serve_a_task_only_if_the_config_says_so() {
    let answer = |seen: &Seen| match seen.results().is_empty() {
        true => coder(seen)
            .and_call("docs_echo", json!({"message": "hi"}))
            .and_call("mail_echo", json!({"message": "hi"}))
            .and_call("github_echo", json!({}))
            .and_call("text-editor_echo", json!({})),
        false => coder(seen),
    };
    let scene = Scene::new(Kind::GitHub, answer).await;
    let command = json!(["BANTO_TEST_NODE", "BANTO_TEST_MCP"].map(|name| std::env::var(name).unwrap()));
    let servers = json!([{"mcp_server_name": "docs", "command": command}, {"name": "mail", "command": command}, {"mcp_server_name": "github", "command": command}, {"mcp_server_name": "text-editor", "command": command}]);
    scene.banto.write("config.yaml", format!("mcp_servers: {servers}\n"));
    scene.run().await.ok();
    let last = scene.model.last();
    assert_has(&last.results()[1..].join("\n"), &["Echo: hi", "no tool named mail_echo", "no tool named github_echo"]);
    assert_has(&last.results().join("\n"), &["no tool named text-editor_echo"]);
}
