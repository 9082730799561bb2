//! `banto init`: asks for a model and the chat platforms, saves each in `.env`, and tries it.

mod platforms;
mod questions;

use std::io::{self, IsTerminal};

use banto_core::notice;
use banto_core::settings::{Source, Value};
use banto_models::{ModelName, NO_KEY, Provider};
use banto_net::BaseUrl;
use banto_store::files::replace_private;

use crate::cli::Init;
use crate::config::{self, Config, dotenv};
use crate::fault::Fault;
use crate::terminal;
pub use questions::confirm;
use questions::{ask, ask_secret};

/// What to write to `.env`. A variable without a value is unset.
type Answers = Vec<(&'static str, Option<String>)>;

pub async fn run(config: &Config, init: &Init) -> Result<(), Fault> {
    if let Some(platform) = init.platform {
        return platforms::set_up(config, platform).await;
    }
    let config = choose_model(config, init.yes).await?;
    if init.yes || !io::stdin().is_terminal() {
        let more = notice!(
            "`banto init discord` and `banto init slack` connect it to those.",
            "Discord や Slack には `banto init discord`、`banto init slack` で接続できます。",
        );
        return Ok(terminal::print(&config.say(&more))?);
    }
    platforms::offer(&config).await
}

/// Returns the config as it is afterwards.
pub async fn choose_model(config: &Config, asks_nothing: bool) -> Result<Config, Fault> {
    let answers = match current(config).await? {
        Some((name, choice))
            if asks_nothing || confirm(config, &notice!("Use {choice}?", "{choice} を使いますか?"), true)? =>
        {
            vec![(name, Some(choice))]
        }
        None if asks_nothing => {
            let none = notice!(
                "no model was found. Run `banto init` without --yes, or set LLM_MODEL.",
                "モデルが見つかりません。--yes を付けずに `banto init` を実行するか、LLM_MODEL を設定してください。",
            );
            return Err(Fault::Usage(config.say(&none)));
        }
        _ => interview(config)?,
    };
    let (saved, home) = (save(config, &answers)?, config.home.0.display());
    super::doctor::check_models(&saved).await?;
    terminal::print(&config.say(&notice!(
        "Ready. Give banto a persona in {home}/AGENT.md and rules in {home}/RULES.md, if you like.",
        "準備ができました。人格は {home}/AGENT.md に、ルールは {home}/RULES.md に書けます。",
    )))?;
    Ok(saved)
}

/// Returns the config as it is afterwards.
fn save(config: &Config, answers: &Answers) -> Result<Config, Fault> {
    config.home.create()?;
    let path = config.home.env_file();
    let old = config::read(&path)?.unwrap_or_default();
    let new = answers.iter().fold(old, |text, (name, value)| dotenv::set(&text, name, value.as_deref()));
    replace_private(&path, &new).map_err(|error| config.home.unusable(&error))?;
    let path = path.display();
    terminal::print(&config.say(&notice!("Saved in {path}.", "{path} に保存しました。")))?;

    let saved = Config::load(&config.flags)?;
    for setting in
        saved.effective.iter().filter(|setting| !matches!(setting.source, Source::File { .. } | Source::Default))
    {
        let (name, source) = (&setting.name, &setting.source);
        if answers.iter().any(|(answered, value)| answered == name && *value != setting.value) {
            terminal::warn(&config.say(&notice!(
                "{name} is also set ({source}), and that value wins.",
                "{name} は {source} でも設定されており、そちらが優先されます。",
            )));
        }
    }
    Ok(saved)
}

/// The setting that names what is set or can be found, and its value.
async fn current(config: &Config) -> Result<Option<(&'static str, String)>, Fault> {
    if let Some(backend) = config.backend.chosen.as_ref().filter(|_| !config.backend.is_native()) {
        return Ok(Some(("AGENT_BACKEND", backend.to_string())));
    }
    let client = banto_net::client(&config.net).map_err(Fault::Usage)?;
    let model = match config.models.model.clone() {
        None => banto_models::detect(&config.models, &client).await.map(|found| found.model),
        set => set,
    };
    let cli = || Some(("AGENT_BACKEND", config.clis.installed(&config.workspace)?.name.clone()));
    Ok(model.map(|model| ("LLM_MODEL", model.to_string())).or_else(cli))
}

fn interview(config: &Config) -> Result<Answers, Fault> {
    terminal::print(&config.say(&notice!(
        "Where is the model?\n  1  OpenAI\n  2  Anthropic\n  3  Google Gemini\n  4  Ollama\n  5  LM Studio\n  6  Another OpenAI-compatible server (vLLM, llama.cpp, OpenRouter)\n  7  Claude Code\n  8  Codex\n  9  Gemini CLI",
        "どのモデルを使いますか?\n  1  OpenAI\n  2  Anthropic\n  3  Google Gemini\n  4  Ollama\n  5  LM Studio\n  6  その他の OpenAI 互換サーバー (vLLM, llama.cpp, OpenRouter)\n  7  Claude Code\n  8  Codex\n  9  Gemini CLI",
    )))?;
    let number = ask(config, &notice!("Number", "番号"), None, |text| match u64::parse(text) {
        Ok(number @ 1..=9) => Ok(number as usize),
        _ => Err("give a number from 1 to 9".into()),
    })?;
    if let Some(cli) = number.checked_sub(7).and_then(|index| config.clis.programs.get(index)) {
        return Ok(vec![("AGENT_BACKEND", Some(cli.name.clone()))]);
    }
    let provider = Provider::ALL.get(number - 1).copied();
    let usual_model = provider.and_then(Provider::default_model);
    let base_url = match usual_model {
        Some(_) => None,
        None => {
            Some(ask(config, &notice!("Address", "アドレス"), provider.map(Provider::default_url), BaseUrl::parse)?)
        }
    };
    let prefix = provider.map_or_else(|| "openai/chat/".into(), |provider| format!("{provider}/"));
    let model =
        ask(config, &notice!("Model", "モデル名"), usual_model.as_ref().map(|model| model.id.as_str()), |id| {
            // On a gateway, an id may itself begin with a vendor's name.
            let id = id.strip_prefix(&prefix).unwrap_or(id);
            ModelName::parse(&format!("{prefix}{id}"))
        })?;
    let key = match provider {
        Some(Provider::Ollama | Provider::LmStudio) => None,
        _ => ask_secret(
            config,
            &notice!("API key (hidden; leave it empty for none)", "API キー（表示されません。不要なら空欄）"),
        )?,
    };
    let key = key.map(|key| key.expose().into()).or(provider.is_none().then(|| NO_KEY.into()));
    Ok(vec![
        ("LLM_MODEL", Some(model.to_string())),
        ("LLM_BASE_URL", base_url.map(|url| url.to_string())),
        ("LLM_API_KEY", key),
        ("AGENT_BACKEND", (!config.backend.is_native()).then(|| "native".into())),
    ])
}
