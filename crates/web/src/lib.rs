//! The console and the HTTP API. Pages read, mostly through the API's handlers. Every change but signing in goes to the API.

mod api;
mod config;
mod error;
mod openapi;
mod pages;
mod route;
mod shapes;
mod table;
mod visit;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use banto_accounts::Accounts;
use banto_core::{Redactor, Secret};
use banto_forge::Tasks;
use banto_memory::Memory;
use banto_runtime::Runtime;
use banto_schedule::Jobs;
use banto_tools::{Attachments, Skills};
use jiff::tz::TimeZone;

pub use config::WebConfig;
pub use route::{monitoring_router, router};

/// All that the routes work with.
pub struct Web {
    pub config: WebConfig,
    /// Its holder is an admin.
    pub token: Secret,
    pub runtime: Arc<Runtime>,
    pub accounts: Arc<Accounts>,
    pub memory: Arc<Memory>,
    pub jobs: Arc<Jobs>,
    pub tasks: Arc<Tasks>,
    pub skills: Skills,
    pub attachments: Attachments,
    /// The folder with the prompt files.
    pub home: PathBuf,
    pub zone: TimeZone,
    pub redactor: Redactor,
}

/// Serves until the future is dropped. Whatever was answered with 202 is stored, so nothing needs draining.
pub async fn serve(listener: tokio::net::TcpListener, router: Router) -> std::convert::Infallible {
    use axum::serve::ListenerExt;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    // axum waits out an error in accepting, so this does not return.
    let _ = axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).await;
    std::future::pending().await
}
