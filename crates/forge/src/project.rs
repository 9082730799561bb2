//! What a repository's files say about how to set it up and check it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use crate::config::is_path;
use crate::environments::CONDA_FILES;

/// A project that has one of these has said how it is checked.
const SCRIPTS: [&str; 9] = [
    ".ci/run",
    "scripts/test",
    "scripts/test.sh",
    "script/test",
    "test.sh",
    "run_tests.sh",
    "run-tests.sh",
    "check.sh",
    "tests/run.sh",
];
const CI_FILES: [&str; 9] = [
    ".github/workflows/",
    ".gitea/workflows/",
    ".forgejo/workflows/",
    ".gitlab-ci.yml",
    ".circleci/",
    ".woodpecker",
    ".drone.yml",
    ".travis.yml",
    "Jenkinsfile",
];
const MAX_PYTHON_TESTS: usize = 200;
const VENV: &str = r#"python3 -m venv --system-site-packages "$HOME/venv" && "$HOME/venv/bin/pip" install --quiet"#;

/// One commit's files.
#[derive(Default)]
pub(crate) struct Tree {
    /// With whether each is executable.
    pub files: BTreeMap<String, bool>,
    /// Of those in [`Tree::READ`].
    pub texts: HashMap<&'static str, String>,
    pub unittest_files: Vec<String>,
    pub submodules: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Found {
    /// The file that says what the check does, or else the language.
    pub source: &'static str,
    pub command: String,
}

impl Tree {
    pub const READ: [&str; 3] = ["Makefile", "package.json", "pyproject.toml"];

    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }

    pub fn has_ci(&self) -> bool {
        self.files.keys().any(|name| CI_FILES.iter().any(|start| name.starts_with(start)))
    }

    pub fn python_tests(&self) -> Vec<String> {
        let is_test = |path: &&String| {
            let name = path.rsplit('/').next().unwrap_or_default();
            name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
        };
        self.files.keys().filter(is_test).take(MAX_PYTHON_TESTS + 1).cloned().collect()
    }

    pub fn installs(&self) -> Vec<String> {
        let mut all = Vec::new();
        let requirements = ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"];
        let mut python =
            Vec::from_iter(requirements.into_iter().filter(|name| self.has(name)).map(|name| format!("-r {name}")));
        python
            .extend((self.has("setup.py") || self.text("pyproject.toml").contains("[project]")).then(|| "-e .".into()));
        if let Some(file) = CONDA_FILES.into_iter().find(|name| self.has(name)) {
            all.push(format!(r#"conda env update --quiet --prefix "$HOME/conda" --file {file}"#));
        } else if !python.is_empty() {
            all.push(format!("{VENV} {}", python.join(" ")));
        }
        if self.python_check().is_some_and(|check| check.ends_with("pytest")) {
            all.push(format!("python3 -c 'import pytest' 2>/dev/null || {{ {VENV} pytest; }}"));
        }
        let node = match self.node_manager() {
            _ if !self.text("package.json").contains("ependencies\"") => None,
            "npm" if self.has("package-lock.json") => Some("npm ci || npm install".into()),
            "npm" => Some("npm install --no-package-lock".into()),
            manager => Some(format!("{manager} install")),
        };
        let others = [("Cargo.toml", "cargo fetch"), ("go.mod", "go mod download"), ("Gemfile", "bundle install")];
        all.extend(
            node.into_iter()
                .chain(others.into_iter().filter(|(name, _)| self.has(name)).map(|(_, command)| command.into())),
        );
        all
    }

    pub fn checks(&self) -> Vec<Found> {
        let found = |source, command: &str| Found { source, command: command.into() };
        if let Some((script, is_executable)) = SCRIPTS.into_iter().find_map(|name| Some((name, self.files.get(name)?)))
        {
            return vec![found(script, &format!("{}{script}", if *is_executable { "./" } else { "sh " }))];
        }
        let is_target = |target: &&str| {
            self.text("Makefile").lines().any(|line| {
                line.split_once(':').is_some_and(|(name, rest)| name.trim_end() == *target && !rest.starts_with('='))
            })
        };
        if let Some(target) = ["test", "check"].into_iter().find(is_target) {
            return vec![found("Makefile", &format!("make {target}"))];
        }
        let package: Value = serde_json::from_str(self.text("package.json")).unwrap_or_default();
        let is_script =
            |name: &&str| package["scripts"][name].as_str().is_some_and(|script| !script.contains("no test specified"));
        let scripts = ["lint", "typecheck", "test"].into_iter().filter(is_script);
        let mut all =
            Vec::from_iter(scripts.map(|name| found("package.json", &format!("{} run {name}", self.node_manager()))));
        all.extend(self.has("Cargo.toml").then(|| found("Rust", "cargo test --workspace")));
        all.extend(self.has("go.mod").then(|| found("Go", "go test ./...")));
        all.extend(self.python_check().map(|command| found("Python", &command)));
        all.extend((self.has("Gemfile") && self.has(".rspec")).then(|| found("Ruby", "bundle exec rspec")));
        all
    }

    /// unittest would pass over tests that are written for pytest, and call that a success.
    fn python_check(&self) -> Option<String> {
        let tests = self.python_tests();
        let wants_pytest =
            self.has("conftest.py") || self.has("pytest.ini") || self.text("pyproject.toml").contains("pytest");
        let is_plain =
            tests.len() <= MAX_PYTHON_TESTS && tests.iter().all(|name| is_path(name) && !name.starts_with('-'));
        match tests.len() {
            0 => None,
            count if count == self.unittest_files.len() && is_plain && !wants_pytest => {
                {
                    // As with discovery, tests in a folder that is no package import what lies beside them.
                    let folders = tests.iter().filter_map(|name| Some(name.rsplit_once('/')?.0));
                    let folders =
                        BTreeSet::from_iter(folders.filter(|folder| !self.has(&format!("{folder}/__init__.py"))));
                    let path = if folders.is_empty() {
                        String::new()
                    } else {
                        format!("PYTHONPATH={}${{PYTHONPATH:+:$PYTHONPATH}} ", Vec::from_iter(folders).join(":"))
                    };
                    Some(format!("{path}python3 -m unittest {}", tests.join(" ")))
                }
            }
            _ => Some("python3 -m pytest".into()),
        }
    }

    fn node_manager(&self) -> &'static str {
        [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn")]
            .into_iter()
            .find(|(lock, _)| self.has(lock))
            .map_or("npm", |(_, name)| name)
    }

    fn text(&self, name: &str) -> &str {
        self.texts.get(name).map_or("", String::as_str)
    }
}

/// The changed project's checks, and those that it had before, so that taking one away does not make the change pass.
pub(crate) fn checks_of(before: &Tree, after: &Tree) -> Vec<Found> {
    let mut all = after.checks();
    // Python's command lists the test files, which a change may rename.
    let is_replaced =
        |old: &Found| all.iter().any(|new| new == old || (old.source == "Python" && new.source == "Python"));
    let kept = Vec::from_iter(before.checks().into_iter().filter(|old| !is_replaced(old)));
    all.extend(kept);
    all
}

pub(crate) fn is_test(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    folders.split('/').any(|folder| ["test", "tests", "__tests__", "spec", "testdata"].contains(&folder))
        || ["test", "tests", "conftest"].contains(&stem)
        || stem.starts_with("test_")
        || ["_test", "_tests", ".test", ".spec", "_spec", "Test", "Tests"].iter().any(|end| stem.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&'static str, &str)]) -> Tree {
        Tree {
            files: files.iter().map(|(name, text)| ((*name).into(), text.starts_with("#!"))).collect(),
            texts: files.iter().map(|(name, text)| (*name, (*text).into())).collect(),
            unittest_files: files
                .iter()
                .filter(|(_, text)| text.contains("TestCase"))
                .map(|(name, _)| (*name).into())
                .collect(),
            submodules: Vec::new(),
        }
    }

    fn commands(found: Vec<Found>) -> String {
        Vec::from_iter(found.into_iter().map(|found| found.command)).join("; ")
    }

    #[test]
    fn checks_are_found_as_projects_declare_them() {
        let cases: [(&[_], _); 10] = [
            (&[("README.md", "")], ""),
            (&[("scripts/test", "#!/bin/sh"), ("Cargo.toml", "")], "./scripts/test"),
            (&[("test.sh", "true")], "sh test.sh"),
            (&[("Makefile", "test := 1\ntesting:\ncheck: all\n")], "make check"),
            (&[("package.json", r#"{"scripts": {"test": "echo no test specified"}}"#)], ""),
            (
                &[("package.json", r#"{"scripts": {"test": "jest", "lint": "eslint"}}"#), ("yarn.lock", "")],
                "yarn run lint; yarn run test",
            ),
            (&[("Cargo.toml", ""), ("go.mod", "")], "cargo test --workspace; go test ./..."),
            (
                &[("tests/test_a.py", "TestCase")],
                "PYTHONPATH=tests${PYTHONPATH:+:$PYTHONPATH} python3 -m unittest tests/test_a.py",
            ),
            (&[("tests/test_a.py", "TestCase"), ("b_test.py", "assert")], "python3 -m pytest"),
            (&[("test_$(reboot).py", "TestCase")], "python3 -m pytest"),
        ];
        for (files, expected) in cases {
            assert_eq!(commands(tree(files).checks()), expected, "{files:?}");
        }
    }

    #[test]
    fn a_change_cannot_take_a_check_away() {
        let (before, after) = (tree(&[("Makefile", "test:")]), tree(&[("test.sh", "true")]));
        assert_eq!(commands(checks_of(&before, &after)), "sh test.sh; make test");
        let (before, after) = (tree(&[("test_a.py", "TestCase")]), tree(&[("test_b.py", "TestCase")]));
        assert_eq!(commands(checks_of(&before, &after)), "python3 -m unittest test_b.py");
    }

    #[test]
    fn test_files_are_told_from_the_rest() {
        for path in ["tests/a.rs", "a/b_test.go", "src/a.spec.ts", "test_a.py", "src/FooTest.java", "test.sh"] {
            assert!(is_test(path), "{path}");
        }
        for path in ["src/contest.py", "latest/a.rs", "attest.js", "Makefile"] {
            assert!(!is_test(path), "{path}");
        }
    }
}
