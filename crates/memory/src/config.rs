//! Memory's settings.

use std::time::Duration;

use banto_core::settings::{Count, Seconds, Settings, key};

#[derive(Clone, Debug)]
pub struct MemoryConfig {
    pub prompt_tokens: u64,
    /// What is learnt in open channels is shared with everyone.
    pub is_public: bool,
    pub evaluates: bool,
    /// How long a person has to be quiet before their turns are evaluated, together.
    pub evaluate_after: Duration,
    pub tidied_days: u64,
}

impl MemoryConfig {
    pub const DEFAULT_PROMPT_TOKENS: u64 = 3000;

    pub fn read(settings: &mut Settings) -> Self {
        let days = key("memory.maintenance.recent_diary_days", &["MEMORY_MAINTENANCE_RECENT_DIARY_DAYS"]);
        let delay = key("memory.evaluator.delay", &["POST_RESPONSE_DELAY"]);
        Self {
            prompt_tokens: settings
                .get(key("memory.prompt_tokens", &["MEMORY_PROMPT_TOKENS"]), Self::DEFAULT_PROMPT_TOKENS),
            is_public: settings.get(key("memory.public", &["MEMORY_PUBLIC"]), false),
            evaluates: settings.get(key("memory.evaluator.enabled", &["POST_RESPONSE_ENABLED"]), true),
            evaluate_after: settings.get(delay, Seconds(Duration::from_secs(10))).0,
            tidied_days: settings.get(days, Count(30)).0,
        }
    }
}
