//! Every route, with whom it is for. A handler for members has to keep to what is theirs.

use axum::http::Method as M;

use crate::api::*;
use crate::route::Access::{Admin, Anyone, Member, Service, SignedIn};
use crate::route::Route;
use crate::{openapi, pages};

#[rustfmt::skip]
pub fn routes() -> Vec<Route> {
    vec![
        Route::new(M::GET, "/healthz", Anyone, overview::health, "200 when ready, else 503"),
        Route::new(M::GET, "/health", Anyone, coding_agent::health, "The same, as JSON"),
        Route::new(M::GET, "/metrics", Admin, metrics::show, "Prometheus text"),
        Route::new(M::GET, "/api/v1/openapi.json", Member, openapi::document, "This document"),
        Route::new(M::GET, "/api/v1/overview", Member, overview::show, "Health, the queue, failures, questions and today's spending"),
        Route::new(M::GET, "/api/v1/usage", Member, usage::show, "Tokens and cost by day, person, model and job"),

        Route::new(M::GET, "/api/v1/conversations", Member, chat::conversations, "Your conversations in the console"),
        Route::new(M::GET, "/api/v1/conversations/{id}/messages", Member, chat::messages, "What was said, oldest first"),
        Route::new(M::POST, "/api/v1/conversations/{id}/messages", Member, chat::post, "Send a message").roomy(),

        Route::new(M::GET, "/api/v1/runs", Member, runs::list, "Runs, newest first"),
        Route::new(M::GET, "/api/v1/runs/{run}", Member, runs::show, "A run"),
        Route::new(M::GET, "/api/v1/runs/{run}/timeline", Member, timeline::show, "Its model calls, tool calls and gate decisions"),
        Route::new(M::GET, "/api/v1/runs/{run}/events", Member, events::follow, "Server-sent events until it ends: status, step, text and end"),
        Route::new(M::POST, "/api/v1/runs/{run}/cancel", Member, runs::cancel, "Cancel it"),
        Route::new(M::POST, "/api/v1/runs/{run}/retry", Member, runs::retry, "Try a failed or cancelled run again"),

        Route::new(M::GET, "/api/v1/approvals", Member, approvals::list, "Open questions and standing rules"),
        Route::new(M::POST, "/api/v1/approvals/{id}", Admin, approvals::answer, "Answer a question"),
        Route::new(M::DELETE, "/api/v1/approvals/{id}", Admin, approvals::revoke, "Revoke a rule"),

        Route::new(M::GET, "/api/v1/tasks", Member, tasks::list, "The latest coding tasks"),
        Route::new(M::GET, "/api/v1/tasks/{id}", Member, tasks::show, "A coding task"),
        Route::new(M::POST, "/api/v1/tasks/{id}/stop", Member, tasks::stop, "Stop it, and push what it has done"),
        Route::new(M::POST, "/api/v1/tasks/{id}/pause", Admin, tasks::pause, "Pause it before its next model call"),
        Route::new(M::POST, "/api/v1/tasks/{id}/resume", Admin, tasks::resume, "Let it go on"),
        Route::new(M::POST, "/api/v1/tasks/{id}/retry", Admin, tasks::retry, "Start another for the same request"),

        Route::new(M::GET, "/api/v1/schedules", Member, schedules::list, "Jobs and reminders"),
        Route::new(M::POST, "/api/v1/schedules", Member, schedules::add, "Add one"),
        Route::new(M::GET, "/api/v1/schedules/{name}", Member, schedules::show, "One, with its history"),
        Route::new(M::PATCH, "/api/v1/schedules/{name}", Member, schedules::edit, "Change the fields that are given"),
        Route::new(M::DELETE, "/api/v1/schedules/{name}", Member, schedules::remove, "Remove it"),
        Route::new(M::POST, "/api/v1/schedules/{name}/run", Member, schedules::run, "Run it now"),

        Route::new(M::GET, "/api/v1/skills", Member, skills::list, "The skills that you may use"),
        Route::new(M::GET, "/api/v1/prompts", Admin, prompts::list, "The prompt files"),
        Route::new(M::PUT, "/api/v1/prompts/{name}", Admin, prompts::save, "Replace one, unless it has changed since it was read"),

        Route::new(M::GET, "/api/v1/memory/search", Member, memory::search, "Search memory, best first"),
        Route::new(M::GET, "/api/v1/memory/records", Member, memory::recent, "Your profile, notes and the latest diary entries"),
        Route::new(M::GET, "/api/v1/memory/records/{id}", Member, memory::show, "A whole record"),
        Route::new(M::PUT, "/api/v1/memory/records/{id}", Member, memory::edit, "Replace it with one that has another text"),
        Route::new(M::DELETE, "/api/v1/memory/records/{id}", Member, memory::forget, "Forget it"),
        Route::new(M::GET, "/api/v1/memory/revisions", Member, memory::revisions, "The latest changes"),
        Route::new(M::POST, "/api/v1/memory/revisions/{id}/undo", Member, memory::undo, "Undo one"),
        Route::new(M::GET, "/api/v1/people", Member, people::list, "The people whom banto knows"),
        Route::new(M::DELETE, "/api/v1/people/{account}", Admin, people::erase, "Erase all that came from a person, for good"),
        Route::new(M::PUT, "/api/v1/people/{account}/link", Admin, people::link, "Make an account an alias of another"),
        Route::new(M::DELETE, "/api/v1/people/{account}/link", Admin, people::unlink, "Part them again"),

        Route::new(M::GET, "/api/v1/me", SignedIn, me::show, "Your account and settings"),
        Route::new(M::PUT, "/api/v1/me/settings", Member, me::save, "Replace your model, key, prompt and budget"),
        Route::new(M::PUT, "/api/v1/me/password", SignedIn, me::change_password, "Change your password"),
        Route::new(M::DELETE, "/api/v1/me/session", SignedIn, me::sign_out, "End the session or token that this is sent with"),
        Route::new(M::GET, "/api/v1/me/tokens", Member, me::tokens, "Your API tokens"),
        Route::new(M::POST, "/api/v1/me/tokens", Member, me::new_token, "Make one, which is shown only now"),
        Route::new(M::DELETE, "/api/v1/me/tokens/{id}", Member, me::revoke_token, "Revoke one"),

        Route::new(M::GET, "/api/v1/users", Admin, users::list, "The users of the console"),
        Route::new(M::POST, "/api/v1/users", Admin, users::add, "Add one"),
        Route::new(M::GET, "/api/v1/users/{username}", Admin, users::show, "A user"),
        Route::new(M::PATCH, "/api/v1/users/{username}", Admin, users::edit, "Change the fields that are given"),
        Route::new(M::DELETE, "/api/v1/users/{username}", Admin, users::remove, "Delete them"),
        Route::new(M::PUT, "/api/v1/users/{username}/settings", Admin, users::save_settings, "Replace their model, key, prompt and own budget"),
        Route::new(M::POST, "/api/v1/users/{username}/link", Admin, users::link, "Make a one-time link that sets their password"),

        Route::new(M::GET, "/config/{platform}/{username}", Service, coding_agent::config, "A user's model and prompt"),
        Route::new(M::GET, "/api/v1/token-usage/summary", Service, coding_agent::summary, "The 20 who have used the most this month"),
        Route::new(M::GET, "/api/v1/token-usage/{username}", Service, coding_agent::totals, "A user's tokens"),
        Route::new(M::GET, "/api/v1/token-usage/{username}/history", Service, coding_agent::history, "A user's tokens by day"),

        Route::new(M::GET, "/v1/models", Member, openai::models, "The agent, as a list of one model"),
        Route::new(M::GET, "/v1/models/{model}", Member, openai::model, "The agent, as a model"),
        Route::new(M::POST, "/v1/chat/completions", Member, openai::complete, "Talk to the agent from an OpenAI client").roomy(),

        Route::new(M::GET, "/assets/{name}", Anyone, pages::asset, "The style sheet, the script and the icon"),
        Route::new(M::GET, "/login", Anyone, pages::sign_in::form, "Sign in"),
        Route::new(M::POST, "/login", Anyone, pages::sign_in::submit, "Sign in"),
        Route::new(M::GET, "/setup", Anyone, pages::sign_in::link_form, "Where a one-time link leads"),
        Route::new(M::POST, "/setup", Anyone, pages::sign_in::use_link, "Use a one-time link"),
        Route::new(M::GET, "/password", SignedIn, pages::sign_in::new_password, "Change the password that you were given"),
        Route::new(M::GET, "/", Member, pages::overview::show, "Overview"),
        Route::new(M::GET, "/chat", Member, pages::chat::start, "A new conversation"),
        Route::new(M::GET, "/chat/{id}", Member, pages::chat::show, "A conversation"),
        Route::new(M::GET, "/runs", Member, pages::runs::list, "Runs"),
        Route::new(M::GET, "/runs/{run}", Member, pages::runs::show, "A run"),
        Route::new(M::GET, "/tasks", Member, pages::tasks::list, "Coding tasks"),
        Route::new(M::GET, "/tasks/{id}", Member, pages::tasks::show, "A coding task"),
        Route::new(M::GET, "/schedules", Member, pages::schedules::list, "Schedules"),
        Route::new(M::GET, "/schedules/{name}", Member, pages::schedules::show, "A job or a reminder"),
        Route::new(M::GET, "/skills", Member, pages::files::skills, "Skills"),
        Route::new(M::GET, "/prompts", Admin, pages::files::prompts, "Prompt files"),
        Route::new(M::GET, "/memory", Member, pages::memory::list, "Memory"),
        Route::new(M::GET, "/memory/{id}", Member, pages::memory::show, "A record"),
        Route::new(M::GET, "/people", Member, pages::people::list, "People"),
        Route::new(M::GET, "/usage", Member, pages::usage::show, "Usage"),
        Route::new(M::GET, "/settings", Member, pages::settings::show, "Your settings"),
        Route::new(M::GET, "/users", Admin, pages::users::list, "Users"),
        Route::new(M::GET, "/users/{username}", Admin, pages::users::show, "A user"),
    ]
}
