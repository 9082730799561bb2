//! The loop's limits.

use banto_core::settings::{Count, Settings, key};

#[derive(Clone, Debug)]
pub struct AgentConfig {
    /// Model replies per run.
    pub max_steps: u64,
    /// Tool calls per run of an AI CLI, which does not say when it calls its model.
    pub max_cli_calls: u64,
    /// A request larger than this is compacted first.
    pub token_budget: u64,
    /// So is one that fills this share of the model's window.
    pub window_share: f64,
    /// How many of the latest messages a compaction leaves word for word, at most.
    pub keep_recent: u64,
    pub inject_timestamp: bool,
    /// Admins are asked for no approvals.
    pub skip_permissions: bool,
}

impl AgentConfig {
    pub fn read(settings: &mut Settings) -> Self {
        let share = key("context_storage.compression_threshold", &[]);
        let config = Self {
            max_steps: settings.get(key("agent.max_steps", &["MAX_STEPS", "AGENT_MAX_STEPS"]), Count(10)).0,
            max_cli_calls: settings.get(key("clis.max_calls", &["CLI_MAX_CALLS"]), Count(500)).0,
            inject_timestamp: settings.get(key("agent.inject_timestamp", &["INJECT_TIMESTAMP"]), true),
            token_budget: settings
                .get(key("agent.token_budget", &["TOKEN_BUDGET", "AGENT_TOKEN_BUDGET"]), Count(80_000))
                .0,
            skip_permissions: settings.get(key("approvals.skip", &["SKIP_PERMISSIONS"]), false),
            window_share: settings.get(share.clone(), 0.7),
            keep_recent: settings.get(key("context_storage.keep_recent_messages", &[]), Count(7)).0,
        };
        if !(0.1..=1.0).contains(&config.window_share) {
            settings.reject(&share, "give a share of the model's window from 0.1 to 1, such as 0.7");
        }
        config
    }
}
