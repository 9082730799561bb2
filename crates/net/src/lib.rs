//! The one HTTP client, and the one back-off rule. Proxies and private CAs apply to everything that uses them.

mod config;
mod fetch;
mod guard;
mod retry;
mod tls;
mod tunnel;
mod websocket;

use std::error::Error as _;
use std::time::Duration;

pub use reqwest::{Client, Error, Method, RequestBuilder, Response, StatusCode, header, multipart};
use reqwest::{NoProxy, Proxy};

pub use config::{BaseUrl, NetConfig};
pub use fetch::{Fetched, Fetcher};
pub use retry::{Backoff, retry_after};
pub use tls::{config as tls_config, unverified_config as unverified_tls_config};
pub use tunnel::connect;
pub use websocket::{Frame, WebSocket};

/// Short enough that a wrong address fails within seconds.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(6);

/// Builds the client. It follows no redirects, which would carry keys to another host.
pub fn client(config: &NetConfig) -> Result<Client, String> {
    builder(config, tls::config(config.cert_file.as_deref())?)?.build().map_err(describe)
}

fn builder(config: &NetConfig, tls: rustls::ClientConfig) -> Result<reqwest::ClientBuilder, String> {
    let mut builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("banto/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(16)
        .no_proxy();
    let exempt = config.no_proxy.as_deref().unwrap_or_default();
    if let Some(proxy) = &config.https_proxy {
        let proxy = Proxy::https(proxy.0.clone()).map_err(describe)?;
        builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(exempt)));
    }
    if let Some(proxy) = &config.http_proxy {
        // Local model servers speak plain HTTP.
        let exempt = config.sparing_loopback().no_proxy.unwrap_or_default();
        let proxy = Proxy::http(proxy.0.clone()).map_err(describe)?;
        builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&exempt)));
    }
    Ok(builder)
}

/// The first `most` bytes of an answer, and whether there were more.
pub async fn read_up_to(response: &mut Response, most: usize) -> Result<(Vec<u8>, bool), Error> {
    let mut body = Vec::new();
    while body.len() <= most
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    let is_cut = body.len() > most;
    body.truncate(most);
    Ok((body, is_cut))
}

/// The causes of a transport error, without the wrappers that say nothing.
pub fn describe(error: Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
    let mut causes: Vec<_> = causes.filter(|cause| !cause.starts_with("client error")).collect();
    causes.dedup();
    if causes.is_empty() { error.without_url().to_string() } else { causes.join(": ") }
}
