//! The stages of planning mode, and how often each may come round.

use std::time::Duration;

use banto_core::settings::{Count, Minutes, Settings, key};

#[derive(Clone, Debug)]
pub(crate) struct Planning {
    pub is_enabled: bool,
    pub gathers: bool,
    /// Below this confidence, the model's questions are put to people.
    pub asks_below: f64,
    pub max_questions: u64,
    /// After this, an unanswered question is left to the model. With `None`, the task waits.
    pub assumes_after: Option<Duration>,
    pub max_steps: usize,
    pub continues_on_error: bool,
    /// After how many steps. `None` if it never does.
    pub reflects_every: Option<u64>,
    pub max_revisions: u64,
    pub max_verifications: u64,
    /// Retries and new plans together.
    pub max_replans: u64,
    pub max_retries: u64,
    pub max_new_plans: u64,
    pub replans_from: f64,
}

impl Planning {
    pub(super) fn read(settings: &mut Settings) -> Self {
        let at = |path: &str| key(&format!("planning.{path}"), &[]);
        let mut count_if = |switch: &str, count: &str, default: u64| {
            let count = settings.get(at(count), default);
            if settings.get(at(switch), true) { count } else { 0 }
        };
        let reflects_every =
            Some(count_if("reflection.enabled", "reflection.trigger_interval", 3)).filter(|steps| *steps > 0);
        let max_verifications = count_if("verification.enabled", "verification.max_rounds", 2);
        let max_replans = count_if("replanning.enabled", "replanning.global.max_total_replans", 10);
        let wait = settings
            .get(at("replanning.goal_understanding.auto_assume_timeout_minutes"), Minutes(Duration::from_mins(30)));
        Self {
            is_enabled: settings.get(at("enabled").or_variable("PLANNING_ENABLED"), true),
            gathers: settings.get(at("pre_planning.enabled"), true),
            asks_below: settings.get(at("pre_planning.understanding.confidence_threshold"), 0.7),
            max_questions: settings.get(at("replanning.goal_understanding.max_clarification_requests"), 2),
            assumes_after: settings
                .get(at("replanning.goal_understanding.auto_assume_on_no_response"), false)
                .then_some(wait.0),
            max_steps: settings.get(at("max_subtasks"), Count(100)).0 as usize,
            continues_on_error: settings.get(at("continue_on_error"), false),
            reflects_every,
            max_revisions: settings.get(at("revision.max_revisions"), 3),
            max_verifications,
            max_replans,
            max_retries: settings.get(at("replanning.execution.max_action_retries"), 3),
            max_new_plans: settings.get(at("replanning.execution.max_partial_replans"), 2),
            replans_from: settings.get(at("replanning.llm_decision.min_confidence_threshold"), 0.5),
        }
    }
}
