//! `exec`, in each real sandbox.

use std::os::unix::fs::symlink;

use banto_testkit::{Banto, KEY, Site, Wire, assert_has, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{banto, calling, results};

pub fn in_bubblewrap() -> Banto {
    banto().env("PATH", &format!("{}:/usr/bin:/bin", std::env::var("BANTO_TEST_BWRAP").unwrap()))
}

fn in_docker() -> Banto {
    let banto = banto().env("PATH", "/usr/bin:/bin").env("DOCKER_HOST", &std::env::var("BANTO_TEST_DOCKER").unwrap());
    banto.env("SANDBOX", "docker").env("SANDBOX_IMAGE", "banto-test")
}

fn unconfined() -> Banto {
    banto().env("PATH", "/usr/bin:/bin").env("SANDBOX", "none")
}

pub fn exec(command: &str) -> (&'static str, Value) {
    ("exec", json!({"command": command}))
}

/// What every back end does, with or without confinement.
async fn runs_commands(banto: Banto) {
    let mut banto = banto.env("TIMEZONE", "Asia/Tokyo");
    banto.write("workspace/it's here/x", "");
    let got = results(
        &mut banto,
        vec![
            exec("echo 出力 > made; cat made; echo oops >&2; exit 3"),
            ("exec", json!({"command": "ls", "cwd": "it's here"})),
            exec("env"),
            ("exec", json!({"command": "sleep 600", "timeout": 1})),
            exec("sleep 600 & echo left behind"),
            exec("seq 30000"),
            exec("yes"),
            ("command-executor_execute_command", json!({"command": "ls", "working_directory": "it's here"})),
        ],
    )
    .await;
    assert_has(&got[0], &["出力", "oops", "[Exit status 3]"]);
    assert_eq!((banto.read("workspace/made").as_str(), got[1].as_str()), ("出力\n", "x\n[Exit status 0]"));
    assert!(!got[2].contains("LLM_") && !got[2].contains("TOKEN"), "{}", got[2]);
    assert_has(&got[2], &["TZ=Asia/Tokyo"]);
    assert_has(&got[3], &["deadline of 1 s"]);
    assert_eq!(got[7], got[1]);
    assert_eq!(got[4], "left behind\n[Exit status 0]");
    assert!(got[5].len() < 25_000 && got[5].starts_with("1\n2\n") && got[5].contains("\n30000\n"));
    assert_has(got[6].lines().last().unwrap(), &["Ended after printing"]);

    let saved = got[5].split_once("All of it is in ").unwrap().1.split_once(']').unwrap().0;
    let again =
        results(&mut banto, vec![exec(&format!("grep -x 15000 '{saved}'")), ("read", json!({"path": saved}))]).await;
    assert!(again[0].starts_with("15000") && again[1].starts_with("1\n2\n"), "{}", again[0]);

    // The loop holds a pipe open, so its reader sees the end only when the loop is gone.
    let model = calling(vec![exec("(touch started; sleep 600) > alive & wait")]);
    banto.switch_to(&model, Wire::Chat);
    assert!(std::process::Command::new("mkfifo").arg(banto.path("workspace/alive")).status().unwrap().success());
    let pipe = banto.path("workspace/alive");
    let reader = std::thread::spawn(move || std::fs::read(pipe).unwrap());
    let asking = banto.spawn(&["ask", "Go"]);
    until("the command has started", async || banto.path("workspace/started").exists()).await;
    asking.signal(Signal::INT);
    asking.finish().await.failed(1);
    until("all that the command started has ended", async || reader.is_finished()).await;
}

async fn confines_commands(mut banto: Banto, is_wide: bool) {
    let site = Site::saying("reached").await;
    let workspace = if is_wide { banto.user_home().to_owned() } else { banto.path("workspace") };
    if is_wide {
        banto = banto.env("WORKSPACE_PATH", "~");
    }
    let secrets = [".env", "config.yaml", "logs/old", "../.ssh/id", "../.config/gh/hosts.yml"];
    secrets.iter().for_each(|name| banto.write(name, "# CANARY"));
    banto.write("skills/a/SKILL.md", "A skill.");
    std::fs::create_dir_all(&workspace).unwrap();
    std::fs::write(workspace.join("AGENTS.md"), "Mine.").unwrap();
    symlink(banto.path("logs"), workspace.join("CLAUDE.md")).unwrap();
    let (home, port) = (banto.path("").display().to_string(), site.address.rsplit(':').next().unwrap());

    let reads = secrets.map(|name| format!("cat {home}{name};")).concat();
    let reads =
        format!("{reads} cat CLAUDE.md/* ~/.nvm/* .nvm/* /proc/*/environ | tr '\\0' ' '; head -c 15 {home}banto.db");
    let writes = ["AGENTS.md", "skills/new.md", ".claude/settings.json", "/etc/new", "/new"];
    let writes = writes.map(|path| format!("echo x > {path} && echo WROTE {path};")).concat();
    let got = results(&mut banto, vec![
        exec(&format!("cat {home}skills/a/SKILL.md AGENTS.md")),
        exec(&format!("mv .config .moved; mv .banto .moved-home; ln -s {home}logs .nvm")),
        exec(&format!("{reads}; cat .moved/gh/*")),
        exec(&format!("{writes} echo x > {home}RULES.md; echo x > {home}skills/a/SKILL.md")),
        exec(&format!("echo GET / | nc 127.0.0.1 {port}; bash -c 'echo GET / HTTP/1.0$0$0 > /dev/tcp/127.0.0.1/{port}' '\n'; echo tried")),
    ]).await;
    assert_has(&got[0], &["A skill.Mine."]);
    assert!(["CANARY", "SQLite", "LLM_API_KEY", KEY].iter().all(|secret| !got[2].contains(secret)), "{}", got[2]);
    assert!(!got[3].contains("WROTE"), "{}", got[3]);
    assert!(!banto.path("RULES.md").exists() && banto.read("skills/a/SKILL.md") == "A skill.");
    assert!(got[4].contains("tried") && site.requests().is_empty());
}

#[tokio::test]
async fn commands_run_with_no_sandbox() {
    runs_commands(unconfined()).await;
}

#[tokio::test]
#[ignore = "needs bwrap in the folder BANTO_TEST_BWRAP"]
async fn bubblewrap_runs_and_confines_commands() {
    runs_commands(in_bubblewrap()).await;
    confines_commands(in_bubblewrap(), false).await;
    confines_commands(in_bubblewrap(), true).await;
}

#[tokio::test]
#[ignore = "needs a Docker engine at BANTO_TEST_DOCKER, with the image banto-test"]
async fn docker_runs_and_confines_commands() {
    runs_commands(in_docker()).await;
    confines_commands(in_docker(), false).await;
    confines_commands(in_docker(), true).await;
}

#[tokio::test]
#[ignore = "needs a Docker engine at BANTO_TEST_DOCKER, with the image banto-test"]
async fn docker_gives_the_private_ca_to_a_command_with_the_network() {
    let (banto, certificate) =
        (in_docker().env("SANDBOX_NETWORK", "true"), banto_testkit::Proxy::start("a.test", "127.0.0.1:9").await);
    banto.write("ca.pem", &certificate.ca_pem);
    banto.write(".env", "SSL_CERT_FILE=ca.pem");
    let look = ("exec", json!({"command": "head -1 $SSL_CERT_FILE", "network": true}));
    assert_has(&results(&mut { banto }, vec![look]).await[0], &["BEGIN CERTIFICATE"]);
}

/// A command that sends one request to the site.
pub fn request_to(site: &Site, path: &str) -> String {
    format!(
        "bash -c 'exec 3<>/dev/tcp/{}; printf \"GET {path} HTTP/1.0\\r\\n\\r\\n\" >&3; cat <&3'",
        site.address.replace(':', "/")
    )
}

#[tokio::test]
#[ignore = "needs bwrap in the folder BANTO_TEST_BWRAP"]
async fn bubblewrap_opens_only_what_is_granted() {
    let site = Site::saying("reached").await;
    let command = format!("echo $https_proxy; {}", request_to(&site, "/"));
    let model = calling(vec![("exec", json!({"command": command, "network": true}))]);
    let banto = in_bubblewrap().on(&model, Wire::Chat);
    assert_has(banto.ask("Go").await.failed(1), &["with network access", "SANDBOX_NETWORK"]);
    assert!(site.requests().is_empty());
    banto.ask("yes").await.ok();
    assert_has(model.last().results()[0], &["http://127.0.0.1", "reached"]);

    // What the command printed came from outside, so in that conversation the setting no longer suffices.
    let banto = banto.env("SANDBOX_NETWORK", "true");
    banto.run(&["ask", "Go"]).await.ok();
    assert_has(banto.ask("Again").await.failed(1), &["holds outside text"]);

    banto.write("../tools/x", "granted");
    let mut banto = banto.env("SANDBOX_READABLE", "~/tools");
    assert_has(&results(&mut banto, vec![exec("cat ~/tools/x; touch ~/tools/y")]).await[0], &["granted", "Read-only"]);
    assert_has(&banto.run(&["doctor"]).await.stdout, &["ok    sandbox    bubblewrap"]);
}
