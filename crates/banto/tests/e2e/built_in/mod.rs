//! Models that run inside banto.

mod downloads;
mod real;
mod running;

use banto_testkit::{Banto, FakeHub, Parrot, assert_has, until};
use serde_json::json;

use crate::banto;

const SMALLEST: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

fn on_folder(parrot: &Parrot) -> Banto {
    let banto = banto().env("BUILT_IN_THREADS", "1");
    let name = parrot.save(&banto.user_home().join("my model"));
    banto.env("LLM_MODEL", &name)
}

/// The ids of the processes that run a model from this home.
fn loaded(banto: &Banto) -> Vec<String> {
    let listed = std::process::Command::new("ps").args(["-A", "-ww", "-o", "pid=,args="]).output().unwrap().stdout;
    let (listed, sign) = (String::from_utf8_lossy(&listed), format!("--run-model {}", banto.user_home().display()));
    listed
        .lines()
        .filter(|line| line.contains(&sign))
        .map(|line| line.split_whitespace().next().unwrap().into())
        .collect()
}
