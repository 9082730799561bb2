//! `mcp_servers` in `config.yaml`.

use std::time::Duration;

use banto_core::Secret;
use banto_core::settings::{Key, Seconds, Settings, key};
use banto_net::BaseUrl;

#[derive(Clone, Debug)]
pub(crate) struct ServerConfig {
    pub name: String,
    pub description: Option<String>,
    pub transport: Transport,
    /// Its results do not mark a run.
    pub trusted: bool,
    /// Coding tasks may use it.
    pub serves_tasks: bool,
    pub timeout: Duration,
    pub retries: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Transport {
    Stdio { command: Vec<String>, env: Vec<(String, Secret)> },
    Http { url: BaseUrl, headers: Vec<(String, Secret)> },
}

impl ServerConfig {
    pub fn read_all(settings: &mut Settings) -> Vec<Self> {
        let list = key("mcp_servers", &[]);
        let mut servers: Vec<Self> = Vec::new();
        for label in settings.children(&list) {
            let item = list.child(&label);
            match Self::read(settings, &item, label) {
                Ok(server) if servers.iter().any(|other| other.name == server.name) => {
                    settings.warn(&item, "another server has this name, so it is left out")
                }
                Ok(server) => servers.push(server),
                // One server that is written wrongly must not keep everything else from working.
                Err(why) => settings.warn(&item, &format!("this server is left out: {why}")),
            }
        }
        servers
    }

    /// `label` is its index in a list, or its name in a map.
    fn read(settings: &mut Settings, item: &Key, label: String) -> Result<Self, &'static str> {
        let named = [settings.optional(item.child("mcp_server_name")), settings.optional(item.child("name"))];
        // coding_agent gave tasks every server. A forge's own holds a token, and could write with it. The last two would
        // run commands and edit files outside the sandbox.
        let kept_from_tasks = ["github", "gitlab", "gitea", "command-executor", "text-editor"];
        let is_for_tasks = named[0].as_ref().is_some_and(|name: &String| !kept_from_tasks.contains(&name.as_str()));
        let serves_tasks = settings.get(item.child("tasks"), is_for_tasks);
        let name =
            named.into_iter().flatten().next().or(Some(label).filter(|label: &String| label.parse::<u64>().is_err()));
        let command = settings.command(item);
        let url = settings.optional(item.child("url"));
        let (env, headers) = (settings.pairs(&item.child("env"), true), settings.pairs(&item.child("headers"), false));
        let description = settings.optional(item.child("description"));
        let trusted = settings.get(item.child("trusted"), false);
        let timeout = settings.get(item.child("timeout"), Seconds(Duration::from_secs(60))).0;
        let retries = settings.get(item.child("retries"), 2);

        let is_plain =
            |name: &String| name.len() <= 32 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let name = name.filter(is_plain).ok_or("give it a `name` of up to 32 letters, digits, - and _")?;
        let transport = match (url, command.is_empty()) {
            (Some(url), true) => Transport::Http { url, headers },
            (None, false) => Transport::Stdio { command, env },
            _ => return Err("give it either a `command` or a `url`"),
        };
        Ok(Self { name, description, transport, trusted, serves_tasks, timeout, retries })
    }
}
