//! coding_agent's keys for tasks that have no meaning here.

use banto_core::settings::Settings;

const SCOPE: [&str; 7] = [
    "github.owner",
    "github.query",
    "github.assignee",
    "gitlab.owner",
    "gitlab.query",
    "gitlab.assignee",
    "gitlab.project_id",
];
const OTHERS: [&str; 42] = [
    "scheduling",
    "continuous.enabled",
    "continuous.producer.delay_first_run",
    "continuous.consumer",
    "github.bot_username",
    "gitlab.bot_username",
    "planning.strategy",
    "planning.decomposition_level",
    "planning.pre_planning.collection",
    "planning.pre_planning.assumption",
    "planning.pre_planning.notification",
    "planning.reflection.trigger_on_error",
    "planning.reflection.depth",
    "planning.replanning.llm_decision.user_confirmation_threshold",
    "planning.replanning.llm_decision.require_user_confirmation_on_low_confidence",
    "planning.replanning.global.infinite_loop_detection",
    "planning.replanning.global.same_trigger_max_count",
    "planning.replanning.task_decomposition",
    "planning.replanning.action_sequence",
    "planning.replanning.reflection",
    "context_storage.enabled",
    "context_storage.summary_prompt",
    "context_storage.cleanup_days",
    "context_inheritance.planning",
    "project_agent_rules.search",
    "project_agent_rules.limits.max_agent_files",
    "project_agent_rules.limits.max_prompt_files",
    "project_agent_rules.limits.max_depth",
    "file_list_context.max_depth",
    "pause_resume.check_interval",
    "pause_resume.paused_task_expiry_days",
    "pause_resume.paused_dir",
    "task_stop.check_interval",
    "command_executor.mcp_server",
    "command_executor.docker.resources.disk_limit",
    "command_executor.docker.network.allowed_domains",
    "command_executor.execution.max_output_size",
    "command_executor.cleanup",
    "command_executor.allowed_commands",
    "text_editor_mcp.mcp_server",
    "gitlab.discussion_max_pages",
    "gitlab.mr_notes_max_pages",
];

pub(super) fn pass_over(settings: &mut Settings) {
    settings
        .pass_over(&SCOPE, "`repositories`, `organizations` and `groups` say what is watched, so these are ignored");
    settings.pass_over(&OTHERS, "these keys of coding_agent's have no effect, and can be removed");
}
