//! `banto doctor`: checks every configured part, and gives the fix for each fault.

use banto_core::settings::{Effective, Source, is_secret_name};
use banto_core::{ConversationId, Finding, Input, NewRun, Notice, Purpose, Status, notice};
use banto_memory::Memory;
use banto_runtime::Scope;
use banto_sandbox::{Confinement, Sandbox};

use crate::app::App;
use crate::config::Config;
use crate::engines::{ModelCheck, ModelChoice};
use crate::fault::Fault;
use crate::terminal::{self, Mode, Terminal};
use crate::{built_in, services, storage};

const LOW_DISK_BYTES: u64 = 100 << 20;

/// Prints findings as they come, and remembers whether any was bad.
struct Findings<'a> {
    config: &'a Config,
    has_fault: bool,
}

impl Findings<'_> {
    fn add(&mut self, part: &str, finding: Finding) -> Result<(), Fault> {
        self.has_fault |= matches!(finding, Finding::Bad(_));
        let (mark, text) = match finding {
            Finding::Good(text) => ("ok", text),
            Finding::Doubt(text) => ("warn", text),
            Finding::Bad(text) => ("FAIL", text),
        };
        let text = self.config.redactor.redact(text).replace('\n', &format!("\n{:17}", ""));
        Ok(terminal::print(&format!("{mark:6}{part:11}{text}"))?)
    }

    fn doubt(&mut self, part: &str, notice: &Notice) -> Result<(), Fault> {
        self.add(part, Finding::Doubt(self.config.say(notice)))
    }

    fn result(&mut self, part: &str, result: Result<String, Fault>) -> Result<(), Fault> {
        match result {
            Ok(text) => self.add(part, Finding::Good(text)),
            Err(Fault::Usage(why) | Fault::Failed(why)) => self.add(part, Finding::Bad(why)),
            Err(Fault::Reported) => Err(Fault::Reported),
        }
    }

    fn verdict(self) -> Result<(), Fault> {
        if self.has_fault { Err(Fault::Reported) } else { Ok(()) }
    }
}

pub async fn run(config: &Config) -> Result<(), Fault> {
    let mut findings = Findings { config, has_fault: false };
    let count = config.warnings.len();
    if count == 0 {
        findings.add("config", Finding::Good(config.home.0.display().to_string()))?;
    } else {
        findings.doubt(
            "config",
            &notice!("see the warnings above ({count})", "上の警告 ({count} 件) を確認してください"),
        )?;
    }
    add_misplaced_secrets(&mut findings)?;
    findings.result("database", check_database(config).await)?;
    if let Some(broker) = &config.broker {
        findings.add(banto_runtime::BROKER, broker.check().await)?;
    }
    let free = rustix::fs::statvfs(&config.home.0).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    if let Some(free) = free.ok().filter(|free| *free < LOW_DISK_BYTES).map(|free| free >> 20) {
        findings.doubt("disk", &notice!("only {free} MiB is free; make room", "空きが {free} MiB しかありません"))?;
    }
    findings.result("workspace", check_workspace(config))?;
    let prompt = services::prompt(config).system(&[]).map_err(|why| Fault::Failed(config.say(&why)));
    let tokens = prompt.map(|system| banto_core::text::tokens(&system));
    findings
        .result("prompt", tokens.map(|tokens| config.say(&notice!("about {tokens} tokens", "約 {tokens} トークン"))))?;

    add_tools(&mut findings).await?;
    add_jobs(&mut findings).await?;
    add_accounts(&mut findings).await?;
    add_platforms(&mut findings, None).await?;
    if config.tasks.has_forges() {
        let checked = super::with_services(config, async |services| Ok(services.tasks.check().await)).await;
        checked.into_iter().flatten().try_for_each(|(part, finding)| findings.add(&part, finding))?;
    }
    if !config.social.providers().is_empty() {
        let check = async |services: &services::Services| match &services.social {
            Some(social) => Ok(social.check().await),
            None => Ok(Vec::new()),
        };
        let checked = super::with_services(config, check).await;
        checked.into_iter().flatten().try_for_each(|(name, finding)| findings.add(name, finding))?;
    }

    let address = config.web.address;
    match super::serve::listen(config) {
        Ok(_) => findings
            .add("server", Finding::Good(config.say(&notice!("{address} is free", "{address} は使用できます"))))?,
        Err(_) if banto_runtime::has_live_worker(&config.home.locks()) && super::health::ask(config).await.is_ok() => {
            let ready = notice!("the daemon is ready at {address}", "デーモンが {address} で稼働しています");
            findings.add("server", Finding::Good(config.say(&ready)))?;
        }
        Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => findings.doubt(
            "server",
            &notice!(
                "{address} is in use. Unless that is `banto serve`, set PORT to another.",
                "{address} は使用中です。`banto serve` 以外が使っている場合は PORT を変えてください。",
            ),
        )?,
        Err(error) => findings.add(
            "server",
            Finding::Bad(config.say(&notice!(
                "cannot listen on {address}: {error}. Check BIND_ADDRESS and PORT.",
                "{address} で待ち受けできません: {error}。BIND_ADDRESS と PORT を確認してください。",
            ))),
        )?,
    }
    if let Err(fault) = add_models(&mut findings, true).await {
        findings.result("model", Err(fault))?;
    }
    findings.verdict()
}

/// People share and commit `config.yaml`, so a secret belongs in `.env`.
fn add_misplaced_secrets(findings: &mut Findings) -> Result<(), Fault> {
    let config = findings.config;
    let is_misplaced = |setting: &&Effective| {
        is_secret_name(&setting.name) && matches!(&setting.source, Source::File { path, .. } if *path == config.file)
    };
    for Effective { name, source, .. } in config.effective.iter().filter(is_misplaced) {
        let advice = notice!(
            "{source} has a secret. Set {name} in .env instead, so that this file can be shared.",
            "{source} に秘密の値があります。このファイルを共有できるよう、.env の {name} に移してください。"
        );
        findings.doubt("config", &advice)?;
    }
    Ok(())
}

/// The part of the doctor that `banto init` ends with.
pub async fn check_models(config: &Config) -> Result<(), Fault> {
    let mut findings = Findings { config, has_fault: false };
    add_models(&mut findings, false).await?;
    findings.verdict()
}

/// The same, for memory and its embeddings.
pub async fn check_memory(config: &Config) -> Result<(), Fault> {
    let mut findings = Findings { config, has_fault: false };
    super::with_services(config, async |services| add_memory(&mut findings, &services.memory).await).await?;
    findings.verdict()
}

/// The same, for one chat platform.
pub async fn check_platform(config: &Config, name: &str) -> Result<(), Fault> {
    let mut findings = Findings { config, has_fault: false };
    add_platforms(&mut findings, Some(name)).await?;
    findings.verdict()
}

async fn add_jobs(findings: &mut Findings<'_>) -> Result<(), Fault> {
    // A fault in the database or the network settings is reported with those.
    let found = super::with_services(findings.config, async |services| Ok(services.jobs.check().await?)).await;
    found.unwrap_or_default().into_iter().try_for_each(|finding| findings.add("jobs", finding))
}

async fn add_accounts(findings: &mut Findings<'_>) -> Result<(), Fault> {
    let config = findings.config;
    let check = async |store: &_| {
        let accounts = services::accounts(config, store, &ModelChoice::none(config)?);
        Ok((accounts.check_directory().await, accounts.check_keys().await.unwrap_or_default()))
    };
    let (directory, keys) = super::with_store(config, check).await.unwrap_or_default();
    directory.into_iter().try_for_each(|finding| findings.add("directory", finding))?;
    keys.into_iter().try_for_each(|finding| findings.add("keys", finding))
}

async fn add_platforms(findings: &mut Findings<'_>, only: Option<&str>) -> Result<(), Fault> {
    let config = findings.config;
    // A fault in the network settings is reported with the models.
    let Ok(client) = banto_net::client(&config.net) else { return Ok(()) };
    let found = banto_chat::check(&config.chat, &client, config.lang, only).await;
    found.into_iter().try_for_each(|(name, finding)| findings.add(name, finding))
}

async fn check_database(config: &Config) -> Result<String, Fault> {
    let store = storage::open(config).await?;
    let (intact, writable) = (store.check_integrity().await, store.check_writable().await);
    store.close().await;
    let path = storage::location(config);
    intact.map_err(|error| Fault::Failed(format!("{path}: {error}.")))?;
    Ok(writable.map(|()| path)?)
}

fn check_workspace(config: &Config) -> Result<String, Fault> {
    let path = config.workspace.display();
    match std::fs::create_dir_all(&config.workspace).and_then(|()| std::fs::read_dir(&config.workspace)) {
        Ok(_) => Ok(path.to_string()),
        Err(error) => Err(Fault::Failed(config.say(&notice!(
            "{path} cannot be used: {error}. Set WORKSPACE_PATH to a folder.",
            "{path} を使えません: {error}。WORKSPACE_PATH にフォルダーを指定してください。",
        )))),
    }
}

async fn add_tools(findings: &mut Findings<'_>) -> Result<(), Fault> {
    let (config, workspace) = (findings.config, services::workspace(findings.config));
    let sandbox = Sandbox::new(config.tools.sandbox.clone());
    let finding = match workspace.bounds(false) {
        Err(why) => Finding::Bad(why),
        Ok(bounds) => match sandbox.confinement(&bounds).await {
            Confinement::By(backend) => sandbox
                .try_out(*backend, &bounds)
                .await
                .map_or_else(Finding::Bad, |()| Finding::Good(backend.to_string())),
            Confinement::Off => Finding::Doubt(
                config.say(&notice!("none: commands can read your keys", "none: コマンドからキーを読めます")),
            ),
            Confinement::Unavailable(why) => Finding::Doubt(config.say(&notice!(
                "{why} Until then, each command needs approval.",
                "{why} それまでは、コマンドごとに承認が必要です。"
            ))),
        },
    };
    findings.add("sandbox", finding)?;
    for fault in services::skills(config).scan().faults {
        findings.add("skill", Finding::Bad(fault))?;
    }
    // A fault in the network settings is reported with the models.
    let Ok(client) = banto_net::client(&config.net) else { return Ok(()) };
    for server in &config.tools.mcp_servers(&workspace, &client).servers {
        let listed = server.tools().await.map(|tools| (server.name(), tools.len()));
        let good = |(name, count)| {
            Finding::Good(config.say(&notice!("{name} has {count} tools", "{name}: ツール {count} 個")))
        };
        findings.add("mcp", listed.map_or_else(Finding::Bad, good))?;
    }
    Ok(())
}

async fn add_memory(findings: &mut Findings<'_>, memory: &Memory) -> Result<(), Fault> {
    let (config, most) = (findings.config, memory.config.prompt_tokens);
    match memory.read_core_file().map(|text| banto_core::text::tokens(&text)) {
        Err(why) => findings.add("memory", Finding::Bad(why))?,
        Ok(tokens) if tokens > most * banto_memory::CORE_SHARE / 100 => findings.doubt(
            "memory",
            &notice!(
                "core memory has about {tokens} tokens, so its middle may be left out of prompts. Shorten it, or raise MEMORY_PROMPT_TOKENS.",
                "コアメモリが約 {tokens} トークンあり、中ほどがプロンプトから省かれることがあります。短くするか、MEMORY_PROMPT_TOKENS を増やしてください。",
            ),
        )?,
        Ok(_) => {}
    }
    let Some(embedder) = &memory.embedder else { return Ok(()) };
    if let Err(fault) = built_in::provide_embeddings(config).await {
        return findings.result("memory", Err(fault));
    }
    let name = embedder.name();
    let works = |_| Finding::Good(config.say(&notice!("{name} gives embeddings", "{name} で埋め込みを作れます")));
    findings.add(
        "memory",
        embedder.embed(&["OK"], Purpose::Query).await.map_or_else(|error| Finding::Bad(error.why), works),
    )
}

/// Each check is a run, so it is budgeted and recorded like any other call.
async fn add_models(findings: &mut Findings<'_>, checks_memory: bool) -> Result<(), Fault> {
    let config = findings.config;
    let models = ModelChoice::require(config).await?;
    let (specs, mut cli) = (models.every_spec(config), models.cli().and_then(|name| config.clis.program(name)));
    if let Some(program) = cli {
        let installed = program.check(&config.workspace, config.lang).await;
        cli.take_if(|_| matches!(installed, Finding::Bad(_)));
        findings.add("engine", installed)?;
    }
    let conversation = ConversationId::generate("doctor");
    let app = App::start(config, models, Scope::Own).await?;
    let checks = async {
        let mut terminal = Terminal::new(&app.runtime, conversation, Mode::Silent);
        let mut check = async |text: String, good: Notice| {
            let check = NewRun { kind: ModelCheck::kind(), ..terminal.message(Input::text(text)) };
            let run = terminal.send(check).await?.map_err(|refusal| super::ask::refused(config, &refusal))?;
            Ok::<_, Fault>(match run.status {
                Status::Done => Finding::Good(config.say(&good)),
                _ => Finding::Bad(run.result.unwrap_or_default()),
            })
        };
        if let Some(name) = cli.map(|program| &program.name) {
            findings.add("engine", check(name.clone(), notice!("{name} answers", "{name} は応答します")).await?)?;
        }
        for (index, spec) in specs.iter().enumerate() {
            let (name, url) = (&spec.name, &spec.base_url);
            let good = match name.source() {
                Some(_) => notice!("{name} answers", "{name} は応答します"),
                None => notice!("{name} answers at {url}", "{name} ({url}) は応答します"),
            };
            findings.add("model", check(format!("{index} {name}"), good).await?)?;
            if !spec.is_nearby() && !config.runtime.budgets.has_price(&name.to_string()) {
                findings.doubt("budget", &notice!(
                    "{name} has no price, so only the token budgets bound it. Add `prices` to config.yaml.",
                    "{name} の価格が未設定のため、トークンの予算だけが適用されます。config.yaml に `prices` を追加してください。",
                ))?;
            }
        }
        if checks_memory { add_memory(findings, &app.memory).await } else { Ok(()) }
    };
    let result = checks.await;
    app.stop().await;
    result
}
