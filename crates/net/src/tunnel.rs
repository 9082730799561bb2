//! A TCP connection for a protocol other than HTTP. It goes through `HTTPS_PROXY` as any other connection does.

use std::error::Error;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::net::TcpStream;
use tower_service::Service;

use crate::NetConfig;

pub async fn connect(config: &NetConfig, host: &str, port: u16) -> Result<TcpStream, String> {
    let stream = dial(config, host, port).await?;
    stream.set_nodelay(true).map(|()| stream).map_err(|error| error.to_string())
}

async fn dial(config: &NetConfig, host: &str, port: u16) -> Result<TcpStream, String> {
    let authority = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let target = format!("https://{authority}").parse().map_err(|_| format!("`{host}` is not a host's name"))?;
    let proxy = config.https_proxy.as_ref().map(|proxy| proxy.0.to_string()).unwrap_or_default();
    let matcher = Matcher::builder().https(proxy).no(config.no_proxy.clone().unwrap_or_default()).build();
    let Some(proxy) = matcher.intercept(&target) else {
        return TcpStream::connect((host, port)).await.map_err(|error| error.to_string());
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    let refused = |error: &dyn Error| {
        let cause = error.source().unwrap_or(error);
        format!("HTTPS_PROXY did not connect to it ({cause}); list {host} in NO_PROXY to go direct")
    };
    tunnel.call(target).await.map(|stream| stream.into_inner()).map_err(|error| refused(&error))
}
