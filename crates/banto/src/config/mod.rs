//! Gathers the settings: flags beat the environment, which beats `.env`, which beats `config.yaml`.

mod backend;
mod daemon;
pub mod dotenv;
mod zone;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use banto_accounts::AccountsConfig;
use banto_agent::AgentConfig;
use banto_broker::BrokerConfig;
use banto_chat::ChatConfig;
use banto_clis::ClisConfig;
use banto_core::settings::{Effective, Report, Settings, Source, Variable, key, yaml};
use banto_core::{Input, Lang, Notice, Redactor, text};
use banto_forge::TasksConfig;
use banto_memory::MemoryConfig;
use banto_models::ModelsConfig;
use banto_net::NetConfig;
use banto_runtime::RuntimeConfig;
use banto_schedule::{Loops, ScheduleConfig};
use banto_social::SocialConfig;
use banto_store::Server;
use banto_tools::ToolsConfig;
use banto_web::WebConfig;
use jiff::tz::TimeZone;

pub use backend::{Backend, BackendConfig};
pub use daemon::{DaemonConfig, Role};

use crate::fault::Fault;
use crate::home::Home;
use crate::logs::LogConfig;
use crate::retention::Retention;

pub struct Config {
    pub home: Home,
    pub user_home: Option<PathBuf>,
    pub file: PathBuf,
    /// To load it again with.
    pub flags: Vec<Variable>,
    pub workspace: PathBuf,
    pub lang: Lang,
    pub zone: TimeZone,
    /// `None` for SQLite.
    pub database: Option<Server>,
    pub broker: Option<BrokerConfig>,
    pub daemon: DaemonConfig,
    pub backend: BackendConfig,
    pub clis: ClisConfig,
    pub models: ModelsConfig,
    pub agent: AgentConfig,
    pub runtime: RuntimeConfig,
    pub web: WebConfig,
    pub accounts: AccountsConfig,
    pub chat: ChatConfig,
    pub memory: MemoryConfig,
    pub schedule: ScheduleConfig,
    pub social: SocialConfig,
    pub tasks: TasksConfig,
    pub net: NetConfig,
    pub tools: ToolsConfig,
    pub logs: LogConfig,
    pub retention: Retention,
    pub redactor: Redactor,
    pub effective: Vec<Effective>,
    pub warnings: Vec<String>,
    /// The names of the settings that are given and have no effect.
    pub ignored: Vec<String>,
}

impl Config {
    /// The error lists every bad value at once.
    pub fn load(flags: &[Variable]) -> Result<Self, Fault> {
        match Self::with_errors(flags)? {
            (config, errors) if errors.is_empty() => Ok(config),
            (config, errors) => {
                Err(Fault::Usage(config.redactor.redact([errors, config.warnings].concat().join("\n"))))
            }
        }
    }

    /// A bad value counts as unset, and its error begins with where it stands.
    pub fn with_errors(flags: &[Variable]) -> Result<(Self, Vec<String>), Fault> {
        let user_home = std::env::home_dir();
        let mut settings = outside_the_home(flags);
        let (home, file) = add_files(&mut settings)?;

        let workspace = settings.path(key("workspace", &["WORKSPACE_PATH"]), Some(home.0.join("workspace")));
        let lang = settings.get(key("language", &["BANTO_LANG"]), locale_language());
        let zone = zone::read(&mut settings);
        let net = NetConfig::read(&mut settings);
        let (database, broker) = (Server::read(&mut settings, &net), BrokerConfig::read(&mut settings, &net));
        if database.is_none() && home.moved_mark().exists() {
            settings.add_warning(format!(
                "this home was moved to PostgreSQL, and banto.db has only the old data. Set DATABASE_URL in .env, or delete {} to stay with that.",
                home.moved_mark().display()
            ));
        }
        let daemon = DaemonConfig::read(&mut settings, &home.0);
        let clis = ClisConfig::read(&mut settings, net.as_environment(), zone.iana_name());
        let backend = BackendConfig::read(&mut settings, &clis);
        let models = ModelsConfig::read(&mut settings, backend.is_native());
        let agent = AgentConfig::read(&mut settings);
        let runtime = RuntimeConfig::read(&mut settings, models.model.as_ref().map(ToString::to_string).as_deref());
        let mut web = WebConfig::read(&mut settings);
        let accounts = AccountsConfig::read(&mut settings);
        let social = SocialConfig::read(&mut settings);
        let chat = ChatConfig::read(&mut settings, social.world_bots.clone());
        let memory = MemoryConfig::read(&mut settings);
        let tasks = TasksConfig::read(&mut settings, &home.0);
        let loops = Loops { providers: social.providers(), gap: social.gap };
        let schedule = ScheduleConfig::read(&mut settings, tasks.has_forges().then_some(tasks.poll_interval), loops);
        let tools = ToolsConfig::read(&mut settings, &net, zone.iana_name());
        let (logs, retention) = (LogConfig::read(&mut settings), Retention::read(&mut settings));

        let mut report = settings.finish();
        web.token = web.token.or_else(|| home.stored_token());
        report.secrets.extend(web.token.iter().map(|token| token.expose().into()));
        let redactor = Redactor::new(std::mem::take(&mut report.secrets));
        let workspace = std::path::absolute(workspace.unwrap_or_default())?;
        let Report { effective, errors, warnings, ignored, .. } = report;
        let config = Self {
            home,
            user_home,
            file,
            flags: flags.to_vec(),
            workspace,
            lang,
            zone,
            database,
            broker,
            daemon,
            backend,
            clis,
            models,
            agent,
            runtime,
            web,
            accounts,
            chat,
            memory,
            schedule,
            social,
            tasks,
            net,
            tools,
            logs,
            retention,
            redactor,
            effective,
            warnings,
            ignored,
        };
        Ok((config, errors))
    }

    /// The flags that decide where a message goes and what it can read, each with its name and as it would be typed.
    pub fn pinning_flags(&self, model: Option<String>) -> impl Iterator<Item = (&'static str, String)> {
        let values = [("--model", model), ("--workspace", Some(self.workspace.display().to_string()))];
        values.into_iter().filter_map(|(name, value)| Some((name, format!("{name} {}", value?))))
    }

    /// A message that keeps to those of the flags that were really given.
    pub fn input(&self, text: String) -> Input {
        let was_given = |name| self.effective.iter().any(|setting| setting.source == Source::Flag(name));
        let model = self.backend.model.clone().or(self.models.model.as_ref().map(ToString::to_string));
        let given = self.pinning_flags(model).filter(|(name, _)| was_given(name));
        Input { insists_on: given.map(|(_, flag)| flag).collect(), ..Input::text(text) }
    }

    pub fn client(&self) -> Result<banto_net::Client, Fault> {
        banto_net::client(&self.net).map_err(Fault::Usage)
    }

    pub fn say(&self, notice: &Notice) -> String {
        self.redactor.redact(notice.text(self.lang))
    }
}

fn outside_the_home(flags: &[Variable]) -> Settings {
    let readable = std::env::vars_os().filter_map(|(name, text)| name.into_string().ok().zip(text.into_string().ok()));
    let mut settings = Settings::new(std::env::home_dir());
    settings.add_layer(flags.to_vec());
    settings.add_layer(readable.map(|(name, text)| Variable { name, text, source: Source::Environment }).collect());
    settings
}

/// Without reading anything in it.
pub fn home(flags: &[Variable]) -> Result<Home, Fault> {
    find_home(&mut outside_the_home(flags))
}

fn find_home(settings: &mut Settings) -> Result<Home, Fault> {
    let home = settings.path(key("", &["DATA_DIR"]), std::env::home_dir().map(|user_home| user_home.join(".banto")));
    let home = home.ok_or_else(|| Fault::Usage("there is no home folder; set DATA_DIR or HOME".into()))?;
    let home = Home(std::path::absolute(home)?);
    crate::import::refuse_old_folder(&home).map(|()| home)
}

/// Returns the home and the path of `config.yaml`.
fn add_files(settings: &mut Settings) -> Result<(Home, PathBuf), Fault> {
    let home = find_home(settings)?;
    settings.set_home(home.0.clone());

    let mut variables =
        dotenv::parse(&read(&home.env_file())?.unwrap_or_default(), &home.env_file()).map_err(Fault::Usage)?;
    for misplaced in variables.extract_if(.., |variable| variable.name == "DATA_DIR") {
        let (source, home) = (misplaced.source, home.0.display());
        settings.add_warning(format!("{source}: DATA_DIR has no effect inside the home itself, which is {home}"));
    }
    settings.add_layer(variables);

    let file_key = key("", &["CONFIG_FILE"]);
    let file = settings.path(file_key.clone(), Some(home.0.join("config.yaml"))).unwrap_or_default();
    match read(&file)? {
        Some(text) => settings.set_yaml(yaml::parse(&text, &file).map_err(Fault::Usage)?),
        None if settings.is_set(&file_key) => settings.reject(&file_key, &format!("{} does not exist", file.display())),
        None if file.with_extension("yml").exists() => {
            settings.add_warning(format!("{} is not read; name it config.yaml", file.with_extension("yml").display()));
        }
        None => {}
    }
    Ok((home, file))
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>, Fault> {
    let name = path.display();
    match std::fs::read(path).map(|bytes| text::decode(&bytes)) {
        Ok(Some(text)) => Ok(Some(text)),
        Ok(None) => Err(Fault::Usage(format!("{name} cannot be read as text; save it as UTF-8"))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(Fault::Usage(format!("{name} cannot be read: {error}"))),
    }
}

fn locale_language() -> Lang {
    let mut locales = ["LC_ALL", "LC_MESSAGES", "LANG"].iter().filter_map(|name| std::env::var(name).ok());
    let is_japanese = locales.find(|locale| !locale.is_empty()).is_some_and(|locale| locale.starts_with("ja"));
    if is_japanese { Lang::Japanese } else { Lang::English }
}
