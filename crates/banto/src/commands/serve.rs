//! `banto serve`: the daemon.

use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::process::Command;

use banto_broker::{Broker, Translate};
use banto_chat::Service;
use banto_core::{Secret, notice};
use banto_runtime::Scope;
use banto_web::WebConfig;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::app::App;
use crate::config::{Config, Role};
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::logs::Logging;
use crate::retention::Pruner;
use crate::{storage, terminal, vitals};

pub async fn run(mut config: Config, logging: &Logging) -> Result<(), Fault> {
    let (program, role) = (crate::app::program(), config.daemon.role);
    // Before signals are caught, so that one ends a question or a download.
    let models = match role.consumes() {
        true => ModelChoice::require(&config).await?,
        false => ModelChoice::find(&config).await?.map_or_else(|| ModelChoice::none(&config), Ok)?,
    };
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut told_to_stop = std::pin::pin!(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    });
    raise_open_file_limit();
    let scope = match role {
        Role::All => Scope::Everything,
        Role::Producer => Scope::Intake,
        Role::Consumer => Scope::Work,
    };
    let store = tokio::select! {
        store = storage::open_patiently(&config) => store?,
        () = &mut told_to_stop => return Ok(()),
    };
    let listener = listen(&config).map_err(|error| {
        Fault::Failed(format!(
            "cannot listen on {}: {error}. Set PORT or BIND_ADDRESS to one that is free.",
            config.web.address
        ))
    })?;
    let token = token(&mut config, logging)?;

    let (address, model) = (listener.local_addr()?, models.to_string());
    let app = tokio::select! {
        app = App::start_on(store, &config, models, scope) => app?,
        () = &mut told_to_stop => return Ok(()),
    };
    config.daemon.watchdog.inspect(|limit| vitals::start_watchdog(*limit, &app.runtime));
    let broker = connect_broker(&config, &app).await;
    tracing::info!(home = %config.home.0.display(), database = storage::location(&config), %role, model, "started on {address}");
    greet(&config, &app, address).await;

    let router = match role.produces() {
        true => {
            let webhooks = app.chat.as_ref().map(Service::webhooks).unwrap_or_default();
            banto_web::router(app.web(&config, token)).merge(webhooks).merge(app.tasks.webhooks(&app.runtime))
        }
        false => banto_web::monitoring_router(app.web(&config, token)),
    };
    if role.produces() && config.tasks.has_forges() {
        // The scheduler's first poll is a whole interval away.
        let _ = app.runtime.accept(app.tasks.poll_run(None)).await;
    }
    let mut serving = std::pin::pin!(banto_web::serve(listener, router));
    let restarts = tokio::select! {
        never = &mut serving => match never {},
        never = app.jobs.work(&app.runtime, None), if role.produces() => match never {},
        never = vitals::keep_health_files(&config.daemon, &app.runtime) => match never {},
        never = Pruner::new(&config, app.runtime.store(), &app.tasks).daily() => match never {},
        () = told_to_stop => false,
        () = app.controls.until_restart() => true,
    };
    drop(broker);
    // Meanwhile, a health check learns that it is stopping.
    tokio::select! {
        () = app.stop() => {}
        never = serving => match never {},
    }
    tracing::info!("stopped");
    if restarts {
        // The same process goes on, so it works with a supervisor and without one.
        let error = Command::new(&program).args(std::env::args_os().skip(1)).exec();
        return Err(Fault::Failed(format!("cannot restart {}: {error}.", program.display())));
    }
    Ok(())
}

/// Makes one if none is set.
fn token(config: &mut Config, logging: &Logging) -> Result<Secret, Fault> {
    if let Some(token) = &config.web.token {
        return Ok(token.clone());
    }
    let (token, path) = (config.home.generate_token()?, config.home.token_file().display().to_string());
    terminal::note(&config.say(&notice!("Made an API token: see {path}.", "API トークンを作成しました: {path}")));
    config.redactor = config.redactor.with(&token);
    logging.hide(&token);
    Ok(token)
}

/// Returns after the first attempt, so that work is not refused only for coming early. It goes on until the set is dropped.
async fn connect_broker(config: &Config, app: &App) -> JoinSet<std::convert::Infallible> {
    let (mut task, role, tasks) = (JoinSet::new(), config.daemon.role, app.tasks.clone());
    if let Some(config) = config.broker.clone() {
        let translate =
            role.consumes().then(|| Box::new(move |message: &_| tasks.run_for_message(message)) as Translate);
        let (tried, has_tried) = oneshot::channel();
        task.spawn(Broker { config, runtime: app.runtime.clone(), publishes: role.produces(), translate }.work(tried));
        let _ = has_tried.await;
    }
    task
}

async fn greet(config: &Config, app: &App, address: SocketAddr) {
    let mut said = notice!("Listening on http://{address}", "http://{address} で待ち受けています");
    let (origin, has_console) = (config.web.origin(address), config.daemon.role.produces());
    if has_console && config.web.public_url.is_some() {
        said = said.then(&notice!("The console is at {origin}", "コンソール: {origin}"));
    }
    if config.daemon.role == Role::Producer {
        said = said.then(&notice!(
            "This process only takes work in. It waits until `banto serve --role consumer` runs too.",
            "このプロセスは受け付けのみを行います。処理には `banto serve --role consumer` も必要です。"
        ));
    }
    // With an admin group, the directory says who the admins are.
    if has_console
        && !config.accounts.has_admin_groups()
        && let Ok(Some(secret)) = app.accounts.first_admin_link().await
    {
        let link = WebConfig::link(&origin, &secret, None);
        said = said.then(&notice!(
            "To make the console's first admin, open this link within a day. It works once:\n{link}",
            "コンソールの最初の管理者を作るには、1 日以内にこのリンクを開いてください（1 回限り）:\n{link}"
        ));
    }
    // In one write, so that whoever reads the first line has the rest. They may also have closed its stdout.
    let _ = std::io::stdout().write_all(format!("{}\n", config.say(&said)).as_bytes());
}

pub fn listen(config: &Config) -> std::io::Result<TcpListener> {
    let address = config.web.address;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Each conversation that waits on a model holds a socket or two, and the usual soft limit is 1,024 or less.
fn raise_open_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS refuses more than this, whatever its hard limit says.
    let wanted = maximum.unwrap_or(u64::MAX).min(10_240);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
