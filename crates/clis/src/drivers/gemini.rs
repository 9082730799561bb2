//! How Gemini CLI is started. From then on it is an ACP agent like any other.

use std::{fs, io};

use super::{Launch, Relay, Setup, acp, strings};
use crate::process::Scratch;
use crate::{Places, mcp};

/// Its fetch would go round the address guard, and its subagents work unseen.
const OWN_TOOLS: &str = r#"
[[rule]]
toolName = ["web_fetch", "save_memory", "invoke_agent"]
decision = "deny"
priority = 900
"#;
/// Only banto's server is started. A rule that names it does not match when a tool is called.
const NO_TOOLS: &str = r#"
[[rule]]
toolName = "*"
decision = "deny"
priority = 900

[[rule]]
mcpName = "*"
toolName = "*"
decision = "ask_user"
priority = 910
"#;

pub(super) fn launch(setup: &Setup, scratch: &Scratch, relay: Relay) -> io::Result<Launch> {
    let policy = scratch.write("policy.toml", if setup.has_own_tools { OWN_TOOLS } else { NO_TOOLS })?;
    let mut arguments =
        strings(["--acp", "--approval-mode", "default", "--policy", &policy, "--allowed-mcp-server-names", mcp::NAME]);
    arguments.extend(setup.model.iter().map(|model| format!("--model={model}")));
    // In a folder that it does not trust, it starts no MCP server.
    let mut environment = vec![
        ("GEMINI_CLI_TRUST_WORKSPACE", "true".into()),
        ("GEMINI_CLI_NO_RELAUNCH", "true".into()),
        ("NO_BROWSER", "true".into()),
    ];
    if !setup.has_own_tools {
        environment.push(("GEMINI_SYSTEM_MD", scratch.write("system.md", &setup.system)?));
    }
    Ok(Launch { arguments, environment, ..acp::launch(relay, true) })
}

/// It loads the nearest `.env` above its folder, which would be banto's, unless `.gemini/.env` stands beside that. So one is
/// put there: a link to the user's own, or an empty file.
pub(super) fn hide_env_file(places: &Places) -> io::Result<()> {
    let shield = places.home.join(".gemini/.env");
    let own = places.user_home.iter().flat_map(|home| [home.join(".gemini/.env"), home.join(".env")]);
    let own = own.filter(|path| path.is_file()).find(|path| *path != places.home.join(".env"));
    if own.as_ref() == Some(&shield) || (shield.exists() && shield.read_link().ok() == own) {
        return Ok(());
    }
    let draft = shield.with_extension(banto_core::unique_id());
    fs::create_dir_all(places.home.join(".gemini"))?;
    own.map_or_else(|| fs::write(&draft, ""), |own| std::os::unix::fs::symlink(own, &draft))?;
    fs::rename(draft, shield)
}
