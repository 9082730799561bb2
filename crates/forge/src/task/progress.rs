//! What a task has done and found so far.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::forges::Spot;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Progress {
    /// Counts the model's turns, each of which has its own steps in the journal.
    pub turn: u64,
    pub worked_ms: u64,
    /// Since when a service has been away.
    pub troubled_since: Option<i64>,
    /// The status label that the items were last given.
    pub label: Option<String>,
    /// Where the bot has been seen to be assigned.
    pub assigned: Vec<Spot>,
    /// The comments that have been taken in.
    pub heard: BTreeSet<String>,
    /// For the model's next turn.
    pub news: Vec<String>,
    /// The plan has not been looked at since somebody commented.
    pub is_steered: bool,
    /// Where the last order came from, and so where banto answers.
    pub talks_at: Option<Spot>,
    pub threads: Vec<Thread>,
    /// The key of the last question that was posted.
    pub asked: Option<String>,
    /// The commit that the branch was at when the task began.
    pub found_at: Option<String>,
    pub environment: Option<String>,
    /// The model's, after those that banto finds.
    pub setup: Vec<String>,
    pub checks: Vec<String>,
    pub goal: String,
    pub criteria: Vec<String>,
    pub plan: Vec<PlanStep>,
    /// What the model saw when it reflected or verified, for later tasks.
    pub findings: Vec<String>,
    pub counts: Counts,
    /// It follows a task that failed, so a comment has the whole request tried again.
    pub is_after_failure: bool,
    pub proof: Option<Proof>,
    pub ci: Ci,
    /// The model's account of the whole change, and its answer to the latest comments.
    pub summary: String,
    pub answer: String,
    pub timeline: Vec<(i64, String)>,
}

/// A comment that the model may answer in its own thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Thread {
    pub comment: String,
    pub at: Spot,
    pub thread: Option<String>,
    pub reply: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    pub text: String,
    pub state: StepState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    Open,
    Done,
    Failed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Counts {
    pub questions: u64,
    pub unread_plans: u64,
    pub setups: u64,
    pub executed: u64,
    pub revisions: u64,
    pub retries: u64,
    pub new_plans: u64,
    pub verifications: u64,
    pub repairs: u64,
    pub tidyings: u64,
    pub pushes: u64,
    pub ci_fixes: u64,
}

/// What banto itself ran on one commit.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    pub commit: String,
    pub checks: Vec<Ran>,
    pub(crate) failed_setup: Option<Ran>,
    pub(crate) are_models_choice: bool,
    pub(crate) has_submodules: bool,
    /// What ran before the checks at the model's wish.
    pub(crate) models_setup: Vec<String>,
    /// The changed files that say what the checks do.
    pub(crate) edited_definitions: Vec<String>,
    pub(crate) tests_alone: TestsAlone,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ran {
    pub command: String,
    /// `None` if it was ended, at its deadline or for printing too much.
    pub status: Option<i32>,
    pub seconds: u64,
    pub output: String,
}

/// What the checks do with only the change's test files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TestsAlone {
    NotTried,
    NoTests,
    OnlyTests,
    Fail,
    Pass,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ci {
    #[default]
    Unknown,
    Absent,
    Pending,
    Cancelled,
    /// It waits for a person to approve or start a job.
    Held,
    Passed,
    /// On this commit.
    Failed(String),
}

impl Proof {
    pub(crate) fn failure(&self) -> Option<&Ran> {
        self.checks.iter().find(|ran| !ran.has_passed())
    }

    /// Having nothing to run is not passing.
    pub(crate) fn has_passed(&self) -> bool {
        !self.checks.is_empty() && self.failure().is_none()
    }
}

impl Ran {
    pub(crate) fn has_passed(&self) -> bool {
        self.status == Some(0)
    }
}
