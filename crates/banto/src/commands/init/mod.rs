//! `banto init`: asks for a model, embeddings and the chat platforms, saves each in `.env`, and tries it.

mod platforms;

use std::io::{self, IsTerminal};

use banto_core::notice;
use banto_core::settings::{Source, Value};
use banto_models::{ModelName, NO_KEY, Provider};
use banto_net::BaseUrl;
use banto_store::files::replace_private;
use tokio::signal::unix::SignalKind;

use crate::built_in::{self, Downloads};
use crate::cli::{Init, Part};
use crate::config::{self, Config, dotenv};
use crate::fault::Fault;
use crate::terminal::{self, ask, ask_secret, confirm};
use platforms::Platform;

/// What to write to `.env`. A variable without a value is unset.
type Answers = Vec<(&'static str, Option<String>)>;

pub async fn run(config: &Config, init: &Init) -> Result<(), Fault> {
    match init.part {
        Some(Part::Embeddings) => return set_up_embeddings(config).await,
        Some(_) if init.yes => {
            return Err(Fault::Usage("a chat platform's tokens have to be asked for; leave out --yes".into()));
        }
        Some(Part::Discord) => return platforms::set_up(config, Platform::Discord).await,
        Some(Part::Slack) => return platforms::set_up(config, Platform::Slack).await,
        None => {}
    }
    let config = choose_model(config, init.yes).await?;
    terminal::exit_on(&[SignalKind::interrupt(), SignalKind::terminate()])?;
    if init.yes || !io::stdin().is_terminal() {
        let more = notice!(
            "`banto init discord` and `banto init slack` connect it to those, and `banto init embeddings` has memory searched by meaning.",
            "Discord や Slack には `banto init discord`、`banto init slack` で接続できます。`banto init embeddings` で記憶を意味で検索できるようになります。",
        );
        return Ok(terminal::print(&config.say(&more))?);
    }
    let question = notice!(
        "Search memory by meaning too, with a built-in model (a download of 480 MB)?",
        "内蔵モデルで、記憶を意味でも検索できるようにしますか? (480 MB をダウンロードします)",
    );
    if built_in::IS_BUILT
        && config.models.embedding_spec().is_none()
        && confirm(&config, &question, false)?
        && let Err(fault) = set_up_embeddings(&config).await
    {
        terminal::warn(&fault.into_text());
    }
    platforms::offer(&config).await
}

async fn set_up_embeddings(config: &Config) -> Result<(), Fault> {
    Downloads::allowed(config)?.provide(&ModelName::parse(built_in::EMBEDDINGS).map_err(Fault::Usage)?).await?;
    let saved = save(config, &vec![("EMBEDDING_MODEL", Some(built_in::EMBEDDINGS.into()))])?;
    super::doctor::check_memory(&saved).await?;
    Ok(terminal::print(&config.say(&notice!(
        "What is remembered already is indexed in the background, or at once by `banto memory index`.",
        "これまでの記憶はバックグラウンドで索引に追加します。すぐに行うには `banto memory index` を実行してください。",
    )))?)
}

/// Returns the config as it is afterwards.
pub async fn choose_model(config: &Config, asks_nothing: bool) -> Result<Config, Fault> {
    let answers = match current(config).await? {
        Some((name, choice))
            if asks_nothing || confirm(config, &notice!("Use {choice}?", "{choice} を使いますか?"), true)? =>
        {
            vec![(name, Some(choice))]
        }
        None if asks_nothing => built_in_model(config).await?,
        _ => interview(config).await?,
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
    let client = config.client()?;
    let model = match config.models.model.clone() {
        None => banto_models::detect(&config.models, &client).await.map(|found| found.model),
        set => set,
    };
    let cli = || Some(("AGENT_BACKEND", config.clis.installed(&config.workspace)?.name.clone()));
    let built_in = || Some(("LLM_MODEL", Downloads::new(config, &client).found()?.0.to_string()));
    Ok(model.map(|model| ("LLM_MODEL", model.to_string())).or_else(cli).or_else(built_in))
}

async fn built_in_model(config: &Config) -> Result<Answers, Fault> {
    let client = config.client()?;
    let none = notice!(
        "no model was found or downloaded. Run `banto init` on a terminal, add --yes to download one, or set LLM_MODEL.",
        "モデルが見つからず、ダウンロードもしていません。端末で `banto init` を実行するか、--yes を付けてダウンロードするか、LLM_MODEL を設定してください。",
    );
    let model = Downloads::new(config, &client).offer().await?.ok_or_else(|| Fault::Usage(config.say(&none)))?;
    Ok(vec![
        ("LLM_MODEL", Some(model.to_string())),
        ("AGENT_BACKEND", (!config.backend.is_native()).then(|| "native".into())),
    ])
}

async fn interview(config: &Config) -> Result<Answers, Fault> {
    terminal::print(&config.say(&notice!(
        "Where is the model?\n  1  OpenAI\n  2  Anthropic\n  3  Google Gemini\n  4  Ollama\n  5  LM Studio\n  6  Another OpenAI-compatible server (vLLM, llama.cpp, OpenRouter)\n  7  Claude Code\n  8  Codex\n  9  Gemini CLI\n 10  Nowhere: download a small one, and run it inside banto",
        "どのモデルを使いますか?\n  1  OpenAI\n  2  Anthropic\n  3  Google Gemini\n  4  Ollama\n  5  LM Studio\n  6  その他の OpenAI 互換サーバー (vLLM, llama.cpp, OpenRouter)\n  7  Claude Code\n  8  Codex\n  9  Gemini CLI\n 10  小さなモデルをダウンロードして banto の内部で動かす",
    )))?;
    let number = ask(config, &notice!("Number", "番号"), None, |text| match u64::parse(text) {
        Ok(number @ 1..=10) => Ok(number as usize),
        _ => Err("give a number from 1 to 10".into()),
    })?;
    if number == 10 {
        return built_in_model(config).await;
    }
    if let Some(cli) = number.checked_sub(7).and_then(|index| config.clis.programs.get(index)) {
        return Ok(vec![("AGENT_BACKEND", Some(cli.name.clone()))]);
    }
    let provider = Provider::ALL.get(number - 1).copied();
    let mut usual_model = provider.and_then(Provider::default_model).map(|model| model.id);
    let mut base_url = None;
    if usual_model.is_none() {
        let url = ask(config, &notice!("Address", "アドレス"), provider.map(Provider::default_url), BaseUrl::parse)?;
        let found = banto_models::look_at(&url, &config.models, &config.client()?).await;
        // Ollama and LM Studio are also reached without `/v1`.
        base_url = Some(found.as_ref().filter(|_| provider.is_none()).map_or(url, |(url, _)| url.clone()));
        usual_model = found.map(|(_, id)| id);
    }
    let prefix = provider.map_or_else(|| "openai/chat/".into(), |provider| format!("{provider}/"));
    // On a gateway, an id may itself begin with a vendor's name.
    let parse = |id: &str| match id.strip_prefix(&prefix).unwrap_or(id) {
        "" => Err("give the model's name, as the server lists it".into()),
        id => ModelName::parse(&format!("{prefix}{id}")),
    };
    let model = ask(config, &notice!("Model", "モデル名"), usual_model.as_deref(), parse)?;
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
