//! `banto service`, completions and the example home.

use std::fs;

use banto_testkit::{FakeModel, assert_has};

use crate::{banto, banto_on};

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_service_is_written_started_and_removed() {
    let banto = banto().env("DATA_DIR", "my 100% \"home\"");
    assert_has(&banto.run(&["service", "install"]).await.stderr, &["`systemctl --user daemon-reload` failed"]);
    banto.install("systemctl", r#"echo "$*" >> "$HOME/calls""#);
    assert_has(banto.run(&["service", "install"]).await.ok(), &["It is started"]);
    let (home, program) = (banto.user_home(), env!("CARGO_BIN_EXE_banto"));
    let unit = fs::read_to_string(home.join(".config/systemd/user/banto.service")).unwrap();
    let data = format!(r#"Environment="DATA_DIR={}/my 100%% \"home\"""#, home.display());
    assert_has(&unit, &[&format!("ExecStart=\"{program}\" serve\n"), &data]);
    assert_eq!(banto.run(&["service", "show"]).await.stdout, unit);

    banto.run(&["service", "uninstall"]).await.ok();
    let calls = "--user daemon-reload\n--user enable banto\n--user restart banto\n--user disable --now banto\n";
    assert_eq!(fs::read_to_string(home.join("calls")).unwrap(), calls);
    assert_has(banto.run(&["service", "uninstall"]).await.ok(), &["There is no"]);
}

#[tokio::test]
async fn a_path_stays_text_in_the_file_for_launchd() {
    let agent = banto().env("DATA_DIR", "/a <b> & c").run(&["service", "show", "launchd"]).await;
    assert_has(agent.ok(), &["<key>DATA_DIR</key><string>/a &lt;b&gt; &amp; c</string>", "<string>serve</string>"]);
}

#[tokio::test]
async fn bash_completes_commands_whatever_the_settings_are() {
    let script = banto().env("MAX_STEPS", "many").run(&["completions", "bash"]).await;
    let complete = "COMP_WORDS=(banto imp) COMP_CWORD=1; _banto banto imp banto; echo \"${COMPREPLY[@]}\"";
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("{}\n{complete}", script.ok())).unwrap();
    let output = std::process::Command::new("/bin/bash").env_clear().arg(file.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "import\n");
}

#[tokio::test]
async fn the_example_home_works_with_every_example_setting() {
    let (model, example) = (FakeModel::echo(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../example-home"));
    let banto = banto_on(&model);
    for entry in walkdir::WalkDir::new(example).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        banto.write(entry.path().strip_prefix(example).unwrap().to_str().unwrap(), fs::read(entry.path()).unwrap());
    }
    let text = banto.read(".env.example");
    let settings = text.lines().filter_map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')));
    banto.write(".env", Vec::from_iter(settings).join("\n"));
    let reference = include_str!("../../../../docs/configuration.md");
    for (name, _) in banto.read(".env").lines().map(|line| line.split_once('=').unwrap()) {
        assert!(reference.contains(name), "{name}");
    }
    let answer = banto.ask("Hi").await;
    assert_eq!((answer.ok(), answer.stderr.as_str()), ("re: Hi", ""));
    assert_has(&model.last().raw, &["head clerk", "before you spend", "meeting-notes"]);
    assert_has(banto.run(&["schedule", "list"]).await.ok(), &["weekly-look-back"]);
}
