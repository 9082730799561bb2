//! `banto import`, on made-up installations whose files the three programs' own code wrote.

mod coding_agent;
mod karakuri;
mod xangi;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use banto_testkit::{Banto, FakeModel, Output, assert_has};
use serde_json::{Value, json};

use crate::{banto, banto_on};

const PROGRAMS: [&str; 3] = ["karakuri", "xangi", "coding-agent"];

pub struct Installation {
    program: &'static str,
    pub root: PathBuf,
}

impl Installation {
    /// Beside banto's home.
    pub fn of(program: &'static str, banto: &Banto) -> Self {
        let archive = format!("{}/tests/fixtures/installations/{program}.tar.gz", env!("CARGO_MANIFEST_DIR"));
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(archive).unwrap()));
        archive.unpack(banto.user_home()).unwrap();
        let root = banto.user_home().join(program);
        let sample = if program == "coding-agent" { "sample.env" } else { "env.sample" };
        fs::rename(root.join(sample), root.join(".env")).unwrap();
        Self { program, root }
    }

    pub fn edit(&self, name: &str, edit: impl FnOnce(String) -> String) {
        let path = self.root.join(name);
        fs::write(&path, edit(fs::read_to_string(&path).unwrap())).unwrap();
    }

    /// In the names and the text of its files, so that a fake's ids can stand for its own.
    fn replace(&self, old: &str, new: &str) {
        for (path, bytes) in files_in(&self.root) {
            if let Some(text) = String::from_utf8(bytes).ok().filter(|text| text.contains(old)) {
                fs::write(&path, text.replace(old, new)).unwrap();
            }
            fs::rename(&path, path.to_str().unwrap().replace(old, new)).unwrap();
        }
    }

    pub fn sql(&self, name: &str, statements: &str) {
        rusqlite::Connection::open(self.root.join(name)).unwrap().execute_batch(statements).unwrap();
    }

    async fn run(&self, banto: &Banto, flags: &[&str]) -> Output {
        banto.run(&[&["import", self.program, self.root.to_str().unwrap()], flags].concat()).await
    }

    /// Returns the report.
    pub async fn import(&self, banto: &Banto) -> String {
        self.run(banto, &[]).await.ok().into()
    }
}

fn files_in(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.map(|entry| (entry.path().into(), fs::read(entry.path()).unwrap_or_default())).collect()
}

/// These fields of each item, with `|` between them.
fn columns(list: &Value, fields: &[&str]) -> Vec<String> {
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let row = |item: &Value| Vec::from_iter(fields.iter().map(|field| cell(&item[field]))).join("|");
    list.as_array().unwrap().iter().map(row).collect()
}

#[tokio::test]
async fn the_source_never_changes_and_a_dry_run_or_a_second_import_changes_nothing() {
    for program in PROGRAMS {
        let banto = banto();
        let old = Installation::of(program, &banto);
        let before = files_in(&old.root);
        let dry = old.run(&banto, &["--dry-run"]).await;
        assert!(!banto.path("").exists(), "{program}");

        let report = old.import(&banto).await;
        let without_outcome = |report: &str| report.rsplit_once('\n').unwrap().0.to_owned();
        assert_eq!(without_outcome(dry.ok()), without_outcome(&report));
        let mode = std::os::unix::fs::MetadataExt::mode(&banto.path(".env").metadata().unwrap());
        assert_eq!(mode & 0o777, 0o600);

        let (settings, data) = (banto.read(".env"), banto.run(&["export"]).await);
        assert_has(&old.import(&banto).await, &["nothing was changed"]);
        assert_eq!((banto.read(".env"), banto.run(&["export"]).await.ok()), (settings.clone(), data.ok()));
        assert!(files_in(&old.root) == before, "{program}");

        let (shown, pairs) =
            (report + &data.stdout + &banto.logs(), settings.lines().filter_map(|line| line.split_once('=')));
        let is_secret =
            |name: &str| ["_TOKEN", "_API_KEY", "_SECRET", "_PASSWORD"].iter().any(|end| name.ends_with(end));
        let secrets = Vec::from_iter(pairs.filter(|(name, _)| is_secret(name)));
        assert!(secrets.len() >= 4 && secrets.iter().all(|(_, secret)| !shown.contains(secret)), "{secrets:?}");
    }
}

#[tokio::test]
async fn an_old_data_folder_or_the_wrong_program_gets_the_right_command() {
    for (program, data) in [("karakuri", "data"), ("xangi", "workspace/.xangi"), ("coding-agent", "")] {
        let banto = banto();
        let old = Installation::of(program, &banto);
        let (before, root) = (files_in(&old.root), old.root.to_str().unwrap());
        for other in PROGRAMS.into_iter().filter(|other| *other != program) {
            assert_has(banto.run(&["import", other, root]).await.failed(2), &[&format!("`banto import {program}`")]);
        }
        assert_has(banto.run(&["import", program, "nowhere"]).await.failed(2), &["nowhere cannot be read"]);

        let said = banto.run(&["--data-dir", root, "config"]).await;
        assert_has(said.failed(2), &[&format!("`banto import {program} {root}`")]);
        let banto = banto.env("DATA_DIR", old.root.join(data).to_str().unwrap());
        for command in [&["serve"][..], &["ask", "Hi"], &["runs", "list"]] {
            assert_has(banto.run(command).await.failed(2), &[&format!("`banto import {program} {root}`")]);
        }
        assert!(files_in(&old.root) == before, "{program}");
    }
}

#[tokio::test]
async fn what_the_home_had_is_kept_and_a_running_daemon_has_to_stop_first() {
    let model = FakeModel::echo();
    let banto = banto_on(&model);
    let old = Installation::of("karakuri", &banto);
    banto.write("AGENT.md", "You are Mochi.");
    banto.write("memory/core/memory.md", "The door code changed.\n");
    banto.write(".env", "MAX_STEPS=3\nLOG_LEVEL=warn");
    let daemon = banto.serve().await;
    assert_has(old.run(&banto, &[]).await.failed(1), &["Stop it first"]);
    daemon.stop().await;

    assert_has(old.run(&banto, &["--dry-run"]).await.ok(), &["may set aside: MAX_STEPS, ", "/AGENT.md"]);
    assert_has(&old.import(&banto).await, &["AGENT.md.before-import-1", "MAX_STEPS was set in the home already"]);
    assert_eq!(banto.read("AGENT.md.before-import-1"), "You are Mochi.");
    assert_has(&banto.read("memory/core/memory.md"), &["The door code changed.", "定休日は水曜日"]);
    assert_has(&banto.read(".env"), &["MAX_STEPS=3\n", "\nLOG_LEVEL=warn\n", "\nMAX_STEPS=10\n"]);

    banto.write("AGENT.md", "You are Kinako.");
    fs::remove_dir_all(banto.path("cron/sns-digest")).unwrap();
    old.import(&banto).await;
    assert_eq!((banto.read("AGENT.md").as_str(), banto.path("cron/sns-digest").exists()), ("You are Kinako.", false));
}

#[tokio::test]
async fn three_programs_in_one_home_do_not_undo_each_other() {
    let banto = banto();
    let installations = PROGRAMS.map(|program| Installation::of(program, &banto));
    for old in &installations {
        old.import(&banto).await;
    }
    let files = || [".env", "AGENT.md", "memory/core/memory.md"].map(|name| banto.read(name));
    let before = files();
    for old in &installations {
        assert_has(&old.import(&banto).await, &["nothing was changed"]);
        assert_eq!(files(), before);
    }
}
