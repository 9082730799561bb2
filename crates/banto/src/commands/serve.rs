//! `banto serve`: the daemon.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;

use banto_chat::Service;
use banto_core::notice;
use banto_runtime::Scope;
use banto_web::WebConfig;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};

use crate::app::App;
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::terminal;

pub async fn run(mut config: Config) -> Result<(), Fault> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let program = crate::app::program();
    raise_open_file_limit();
    let models = ModelChoice::require(&config).await?;
    let listener = listen(&config).map_err(|error| {
        Fault::Failed(format!(
            "cannot listen on {}: {error}. Set PORT or BIND_ADDRESS to one that is free.",
            config.web.address
        ))
    })?;
    let token = match config.web.token.clone() {
        Some(token) => token,
        None => {
            config.home.create()?;
            let (token, path) = (config.home.generate_token()?, config.home.token_file().display().to_string());
            terminal::note(
                &config.say(&notice!("Made an API token: see {path}.", "API トークンを作成しました: {path}")),
            );
            config.redactor = config.redactor.with(&token);
            token
        }
    };

    let (address, model) = (listener.local_addr()?, models.to_string());
    let app = App::start(&config, models, Scope::Everything).await?;
    tracing::info!(home = %config.home.0.display(), model, "started on {address}");
    let mut said = notice!("Listening on http://{address}", "http://{address} で待ち受けています");
    let origin = config.web.origin(address);
    if config.web.public_url.is_some() {
        said = said.then(&notice!("The console is at {origin}", "コンソール: {origin}"));
    }
    // With an admin group, the directory says who the admins are.
    if !config.accounts.has_admin_groups()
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

    let webhooks = app.chat.as_ref().map(Service::webhooks).unwrap_or_default();
    let router = banto_web::router(app.web(&config, token)).merge(webhooks);
    let router = router.merge(app.tasks.webhooks(&app.runtime));
    if config.tasks.has_forges() {
        // The scheduler's first poll is a whole interval away.
        let _ = app.runtime.accept(app.tasks.poll_run(None)).await;
    }
    let restarts = tokio::select! {
        served = banto_web::serve(listener, router) => served.map(|()| false),
        never = app.jobs.work(&app.runtime, None) => match never {},
        _ = interrupt.recv() => Ok(false),
        _ = terminate.recv() => Ok(false),
        () = app.controls.until_restart() => Ok(true),
    };
    app.stop().await;
    tracing::info!("stopped");
    if restarts? {
        // The same process goes on, so it works with a supervisor and without one.
        let error = Command::new(&program).args(std::env::args_os().skip(1)).exec();
        return Err(Fault::Failed(format!("cannot restart {}: {error}.", program.display())));
    }
    Ok(())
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
