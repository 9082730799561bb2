//! coding_agent: `config.yaml` and `.env`, a folder for each task, and the database of its user-config service.

mod tasks;
mod users;

use std::path::Path;

use banto_core::settings::{is_secret_name, yaml};

use super::Program;
use super::folder::Folder;
use super::haul::Haul;
use super::settings::Settings;

/// Where `config.yaml` may hold a secret, and its variable.
const SECRETS: [(&str, &str); 10] = [
    ("database.password", "DATABASE_PASSWORD"),
    ("database.url", "DATABASE_URL"),
    ("rabbitmq.password", "RABBITMQ_PASSWORD"),
    ("user_config_api.api_key", "USER_CONFIG_API_KEY"),
    ("api_server.api_key", "API_SERVER_KEY"),
    ("llm.openai.api_key", "OPENAI_API_KEY"),
    ("llm.lmstudio.api_key", "LMSTUDIO_API_KEY"),
    ("llm.ollama.api_key", "OLLAMA_API_KEY"),
    ("github.personal_access_token", "GITHUB_PERSONAL_ACCESS_TOKEN"),
    ("gitlab.personal_access_token", "GITLAB_PERSONAL_ACCESS_TOKEN"),
];
/// The shipped files have these where a key belongs.
const PLACEHOLDERS: [&str; 3] = ["OPENAI_API_KEY", "your-secret-api-key-here", "default-api-key"];
/// What the user-config service's own file adds.
const SERVICE_SECTIONS: [&str; 4] = ["active_directory", "password_auth", "api_server", "system_prompt"];
const SERVERS: [&str; 9] = [
    "database",
    "DATABASE_URL",
    "DATABASE_HOST",
    "DATABASE_PORT",
    "DATABASE_NAME",
    "DATABASE_USER",
    "DATABASE_PASSWORD",
    "use_rabbitmq",
    "USE_RABBITMQ",
];
const SERVICE_SWITCHES: [&str; 2] = ["user_config_api.enabled", "USE_USER_CONFIG_API"];
const DIFFERENCES: [&str; 4] = [
    "banto takes the labelled issues that are assigned to the bot. To take others, list GITHUB_REPOSITORIES or GITHUB_ORGANIZATIONS, or GitLab's.",
    "Only people with write access give it orders. It runs the checks itself, and a task that fails gets a label of its own.",
    "allowed_commands and allowed_domains did nothing there, and do nothing here. The sandbox bounds what commands can reach.",
    "Budgets are on: see TASK_TOKEN_BUDGET and DAILY_TOKEN_BUDGET.",
];

/// The error names what an installation would have.
pub fn read(folder: &Folder) -> Result<Haul, &'static str> {
    let mut haul = Haul { settings: Settings::read(folder), ..Haul::default() };
    let settings = &mut haul.settings;
    let file = folder
        .root
        .join(settings.get("CONFIG_FILE").filter(|path| folder.root.join(path).exists()).unwrap_or("config.yaml"));
    if !file.exists() && Program::found_in(&folder.root) != Some(Program::CodingAgent) {
        return Err("config.yaml and no contexts");
    }
    settings.set("CONFIG_FILE", "");
    settings.leaves = leaves(folder, &file);
    let is_new = |path: &Vec<String>| {
        SERVICE_SECTIONS.contains(&path[0].as_str()) && settings.leaves.iter().all(|(known, _)| known[0] != path[0])
    };
    let of_service = Vec::from_iter(
        leaves(folder, &folder.root.join("user_config_api/config.yaml")).into_iter().filter(|(path, _)| is_new(path)),
    );
    settings.leaves.extend(of_service);
    if settings.leaf("task_source").is_none() {
        settings.assume(&[("TASK_SOURCE", "github")]);
    }
    if settings.get("DEBUG").is_some_and(|is_on| is_on.eq_ignore_ascii_case("true")) {
        settings.set("DEBUG", "");
        settings.assume(&[("LOG_LEVEL", "debug")]);
    }
    settings.assume(&[("BANTO_LANG", "ja"), ("AGENT_BACKEND", "native")]);

    let moved = move_secrets(settings);
    haul.report.differences.extend(
        (!moved.is_empty()).then(|| format!("Keys and passwords are in .env, and no longer at {}.", moved.join(", "))),
    );
    users::read(folder, &mut haul);
    tasks::read(folder, &mut haul);

    let mut servers = haul.settings.put_aside(&SERVERS);
    // The service stays in use only if its users could not be found.
    if !haul.users.is_empty() {
        servers.extend(haul.settings.put_aside(&SERVICE_SWITCHES));
    }
    if !servers.is_empty() {
        haul.report.differs(format!(
            "banto needs no other server, and keeps all this in its own database. These are kept as comments: {}. For several workers, run `banto db migrate-to URL`.",
            servers.join(", ")
        ));
    }
    haul.report.differences.extend(DIFFERENCES.map(String::from));
    Ok(haul)
}

fn leaves(folder: &Folder, path: &Path) -> Vec<(Vec<String>, String)> {
    let parsed = yaml::parse(&folder.text(path).unwrap_or_default(), Path::new("line"));
    let leaves = parsed
        .inspect_err(|why| folder.skip(path, format!("{}. Mend it, and import again", why.replacen(':', " ", 1))))
        .unwrap_or_default();
    leaves.into_iter().map(|leaf| (leaf.path, leaf.text)).collect()
}

/// Returns the places that had one, or a placeholder. A variable that is set already wins, as it did.
fn move_secrets(settings: &mut Settings) -> Vec<String> {
    let (mut moved, leaves) = (Vec::new(), std::mem::take(&mut settings.leaves));
    for (path, value) in leaves.iter().cloned() {
        let place = path.join(".");
        // For an MCP server, an empty value means the variable of that name, which all else with that name would get too.
        let is_its_own = |name: &String| {
            SECRETS.iter().all(|(_, variable)| variable != name)
                && leaves.iter().all(|(other, text)| other.last() != Some(name) || *text == value)
        };
        let of_server = path
            .last()
            .filter(|name| path[0] == "mcp_servers" && is_secret_name(name) && !value.is_empty() && is_its_own(name));
        let variable = SECRETS
            .iter()
            .find(|(known, _)| *known == place)
            .map(|(_, variable)| *variable)
            .or(of_server.map(String::as_str));
        let Some(variable) = variable else {
            settings.leaves.push((path, value));
            continue;
        };
        settings.assume(&[(variable, if PLACEHOLDERS.contains(&value.as_str()) { "" } else { &value })]);
        settings.leaves.extend(of_server.map(|_| (path.clone(), String::new())));
        moved.push(place);
    }
    moved
}
