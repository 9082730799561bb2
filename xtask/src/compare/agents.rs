//! How each agent is set up and spoken to. Each has its defaults, less what would contact an outside host.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub const TOKEN: &str = "made-up-gateway-token-0000000000";
const KEY: &str = "sk-made-up-0000";

pub struct Agent {
    pub name: &'static str,
    pub program: PathBuf,
    pub variables: Vec<(&'static str, String)>,
    /// Below its `HOME`.
    pub files: Vec<(&'static str, String)>,
    /// Arguments, with spaces between them. These are run once, after the files are written.
    pub set_up: Option<String>,
    /// The message follows.
    pub one_shot: &'static str,
    pub daemon: &'static str,
    pub port: u16,
    pub health: &'static str,
    /// The path and the body of a message in a conversation. The header `X-Hermes-Session-Id` names that too.
    pub message: fn(&str, &str) -> (String, Value),
}

/// Makes one from its program and the model's address.
pub type Make = fn(&Path, &str) -> Agent;

/// Each with its program, as `scripts/compare` installs it.
pub const PEERS: [(&str, Make); 3] = [
    ("openclaw/node_modules/.bin/openclaw", openclaw),
    ("nanobot/bin/nanobot", nanobot),
    ("hermes/bin/hermes", hermes),
];

fn completion(text: &str, mut body: Value) -> (String, Value) {
    body["messages"] = json!([{"role": "user", "content": text}]);
    ("/v1/chat/completions".into(), body)
}

pub fn banto(program: &Path, model: &str) -> Agent {
    let settings =
        format!("LLM_MODEL=openai/chat/fake-model\nLLM_BASE_URL={model}\nLLM_API_KEY={KEY}\nBANTO_API_TOKEN={TOKEN}\n");
    Agent {
        name: "banto",
        program: program.into(),
        variables: Vec::new(),
        files: vec![(".banto/.env", settings)],
        set_up: None,
        one_shot: "ask",
        daemon: "serve",
        port: 3000,
        health: "/healthz",
        message: |conversation, text| {
            (format!("/api/v1/conversations/{conversation}/messages?wait=true"), json!({"text": text}))
        },
    }
}

fn openclaw(program: &Path, model: &str) -> Agent {
    let settings = json!({
        "update": {"checkOnStart": false}, "telemetry": {"enabled": false}, "discovery": {"mdns": {"mode": "off"}},
        "models": {"catalogRefresh": {"enabled": false}},
        "gateway": {"http": {"endpoints": {"chatCompletions": {"enabled": true}}}},
    });
    Agent {
        name: "OpenClaw",
        program: program.into(),
        variables: vec![("OPENCLAW_NO_AUTO_UPDATE", "1".into()), ("OPENCLAW_DISABLE_BONJOUR", "1".into())],
        files: vec![(".openclaw/openclaw.json", settings.to_string())],
        set_up: Some(format!(
            "onboard --non-interactive --accept-risk --mode local --auth-choice custom-api-key --custom-base-url {model} \
             --custom-model-id fake-model --custom-api-key {KEY} --custom-provider-id fake --gateway-bind loopback \
             --gateway-auth token --gateway-token {TOKEN} --no-install-daemon --skip-health"
        )),
        one_shot: "agent --local --agent main -m",
        daemon: "gateway run",
        port: 18789,
        health: "/readyz",
        message: |conversation, text| completion(text, json!({"model": "openclaw", "user": conversation})),
    }
}

fn nanobot(program: &Path, model: &str) -> Agent {
    let settings = json!({
        "agents": {"defaults": {"model": "fake-model", "provider": "custom"}},
        "providers": {"custom": {"apiKey": KEY, "apiBase": model}},
    });
    // It would download its tokenizer otherwise.
    let tokenizers = program.with_file_name("../lib/python3.12/site-packages/litellm/litellm_core_utils/tokenizers");
    Agent {
        name: "nanobot",
        program: program.into(),
        variables: vec![("TIKTOKEN_CACHE_DIR", tokenizers.display().to_string())],
        files: vec![(".nanobot/config.json", settings.to_string())],
        set_up: None,
        one_shot: "agent -m",
        daemon: "serve",
        port: 8900,
        health: "/health",
        message: |conversation, text| completion(text, json!({"session_id": conversation})),
    }
}

fn hermes(program: &Path, model: &str) -> Agent {
    let settings = json!({
        "model": {"provider": "custom", "default": "fake-model", "base_url": model, "api_key": KEY},
        "model_catalog": {"enabled": false}, "security": {"allow_lazy_installs": false, "tirith_enabled": false},
    });
    let checked = json!({"ts": jiff::Timestamp::now().as_second(), "behind": 0, "rev": null, "ver": "0.19.0"});
    Agent {
        name: "Hermes Agent",
        program: program.into(),
        variables: Vec::new(),
        files: vec![
            (".hermes/config.yaml", settings.to_string()),
            (".hermes/.env", format!("API_SERVER_ENABLED=true\nAPI_SERVER_KEY={TOKEN}\n")),
            // With fresh caches, it looks for no update and fetches no catalogue.
            (".hermes/.update_check", checked.to_string()),
            (".hermes/cache/openrouter_model_metadata.json", json!({"x/y": {"context_length": 128_000}}).to_string()),
            (".hermes/models_dev_cache.json", json!({"x": {"models": {}}}).to_string()),
        ],
        set_up: None,
        one_shot: "-z",
        daemon: "gateway run",
        port: 8642,
        health: "/health",
        message: |_, text| completion(text, json!({"model": "hermes-agent"})),
    }
}
