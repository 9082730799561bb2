//! The settings of coding tasks. Most have the names that coding_agent gave them.

mod forges;
mod planning;
mod unused;
mod workshop;

use std::path::{Path, PathBuf};
use std::time::Duration;

use banto_core::Amount;
use banto_core::settings::{Count, Limit, Minutes, Money, Seconds, Settings, key};

pub(crate) use forges::{ForgeConfig, Product, Watched, is_path};
pub(crate) use planning::Planning;
pub(crate) use workshop::{Network, WorkshopConfig};

#[derive(Clone, Debug)]
pub struct TasksConfig {
    pub(crate) forges: Vec<ForgeConfig>,
    pub poll_interval: Duration,
    /// Where `contexts/` is written.
    pub contexts: PathBuf,
    /// While it exists, every task is paused.
    pub signal_file: Option<PathBuf>,
    pub concurrency: usize,
    pub(crate) budget: Amount,
    pub(crate) time_budget: Duration,
    pub max_calls: u64,
    pub(crate) max_repairs: u64,
    pub(crate) max_ci_fixes: u64,
    pub(crate) ci_timeout: Duration,
    /// How long CI has to show up, where the repository has files for it.
    pub(crate) ci_grace: Duration,
    /// How long a finished task's pull request is watched for reviews.
    pub(crate) follow_for: Duration,
    /// How often a task at work looks at the forge.
    pub(crate) look_interval: Duration,
    pub(crate) stops_when_unassigned: bool,
    pub(crate) opens_pulls: bool,
    pub(crate) opens_drafts: bool,
    pub(crate) carries_comments: bool,
    pub(crate) carries_bots_comments: bool,
    pub(crate) git_name: Option<String>,
    pub(crate) git_email: Option<String>,
    /// `None` if there is no progress comment.
    pub(crate) timeline_length: Option<usize>,
    pub(crate) briefing: Briefing,
    pub(crate) planning: Planning,
    pub(crate) workshop: WorkshopConfig,
}

/// What the model is told besides the request. `None` turns a part off.
#[derive(Clone, Debug)]
pub(crate) struct Briefing {
    /// The most bytes of one file of rules, and of all.
    pub rules: Option<(usize, usize)>,
    pub lists_files: bool,
    /// How old an earlier task may be, and how many tokens all may take.
    pub inherits: Option<(Duration, u64)>,
}

impl TasksConfig {
    pub fn read(settings: &mut Settings, home: &Path) -> Self {
        let (minutes, seconds) =
            (|whole| Minutes(Duration::from_mins(whole)), |whole| Seconds(Duration::from_secs(whole)));
        unused::pass_over(settings);
        let forges = ForgeConfig::read_all(settings);
        let contexts =
            settings.path(key("context_storage.base_dir", &[]), Some(home.join("contexts"))).unwrap_or_default();
        let signal_file = settings.path(key("pause_resume.signal_file", &[]), Some(contexts.join("pause_signal")));
        let can_pause = settings.get(key("pause_resume.enabled", &[]), true);
        let tokens = settings.get(key("budget.task_tokens", &["TASK_TOKEN_BUDGET"]), Limit(Some(3_000_000u64))).0;
        let cost =
            settings.get(key("budget.task_cost", &["TASK_COST_BUDGET"]), Limit(Some(Money { micros: 5_000_000 }))).0;
        let timeline = settings.get(key("planning.progress_comment.max_history_entries", &[]), Count(100)).0 as usize;
        let conversion = |name| key("issue_to_mr_conversion", &[]).child(name);
        Self {
            poll_interval: settings
                .get(key("continuous.producer.interval_minutes", &["TASK_POLL_MINUTES"]), minutes(1))
                .0,
            contexts,
            signal_file: signal_file.filter(|_| can_pause),
            concurrency: settings.get(key("tasks.concurrency", &["TASK_CONCURRENCY"]), Count(2)).0 as usize,
            budget: Amount {
                tokens: tokens.map_or(i64::MAX, |tokens| tokens as i64),
                micros: cost.map_or(i64::MAX, |cost| cost.micros),
            },
            time_budget: settings.get(key("budget.task_minutes", &["TASK_TIME_BUDGET_MINUTES"]), minutes(120)).0,
            max_calls: settings.get(key("max_llm_process_num", &[]), Count(1000)).0,
            max_repairs: settings.get(key("tasks.max_repairs", &["TASK_MAX_REPAIRS"]), 2),
            max_ci_fixes: settings.get(key("tasks.max_ci_fixes", &["TASK_MAX_CI_FIXES"]), 3),
            ci_timeout: settings.get(key("tasks.ci_timeout_minutes", &["TASK_CI_TIMEOUT_MINUTES"]), minutes(60)).0,
            ci_grace: settings.get(key("tasks.ci_grace_minutes", &["TASK_CI_GRACE_MINUTES"]), minutes(2)).0,
            follow_for: days(settings.get(key("tasks.follow_days", &["TASK_FOLLOW_DAYS"]), 30)),
            look_interval: settings
                .get(key("task_stop.min_check_interval_seconds", &["TASK_LOOK_SECONDS"]), seconds(30))
                .0,
            stops_when_unassigned: settings.get(key("task_stop.enabled", &[]), true),
            opens_pulls: settings.get(conversion("enabled").or_variable("ISSUE_TO_MR_ENABLED"), true),
            opens_drafts: settings.get(conversion("auto_draft"), true),
            carries_comments: settings.get(conversion("transfer_comments"), true),
            carries_bots_comments: !settings.get(conversion("exclude_bot_comments"), true),
            git_name: settings.optional(key("tasks.git_name", &["TASK_GIT_NAME"])),
            git_email: settings.optional(key("tasks.git_email", &["TASK_GIT_EMAIL"])),
            timeline_length: settings.get(key("planning.progress_comment.enabled", &[]), true).then_some(timeline),
            briefing: Briefing::read(settings),
            planning: Planning::read(settings),
            workshop: WorkshopConfig::read(settings, &forges),
            forges,
        }
    }

    pub fn has_forges(&self) -> bool {
        !self.forges.is_empty()
    }
}

impl Briefing {
    fn read(settings: &mut Settings) -> Self {
        let mut size = |name: &str, default| {
            let variable = format!("PROJECT_AGENT_RULES_{}", name.to_uppercase());
            settings.get(key("project_agent_rules.limits", &[]).child(name).or_variable(&variable), Count(default)).0
                as usize
        };
        let sizes = (size("max_file_size", 102_400), size("max_total_size", 512_000));
        let age = days(settings.get(key("context_inheritance.context_expiry_days", &[]), 90));
        let tokens = settings.get(key("context_inheritance.max_inherited_tokens", &[]), Count(8000)).0;
        Self {
            rules: settings
                .get(key("project_agent_rules.enabled", &["PROJECT_AGENT_RULES_ENABLED"]), true)
                .then_some(sizes),
            lists_files: settings.get(key("file_list_context.enabled", &[]), true),
            inherits: settings.get(key("context_inheritance.enabled", &[]), true).then_some((age, tokens)),
        }
    }
}

fn days(count: u16) -> Duration {
    Duration::from_hours(u64::from(count) * 24)
}
