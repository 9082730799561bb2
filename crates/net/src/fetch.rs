//! Fetches an address that cannot be trusted: each hop is checked, and the connection goes to the address that was checked.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use tokio::time::timeout;
use url::{Host, Url};

use crate::guard::{HostPort, is_public};
use crate::{BaseUrl, Client, NetConfig, Response, describe, tls};

const PATIENCE: Duration = Duration::from_secs(15);
const LOOKUP_PATIENCE: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 5;

pub struct Fetcher {
    config: NetConfig,
    tls: OnceLock<Result<rustls::ClientConfig, String>>,
}

pub struct Fetched {
    /// After redirects.
    pub url: Url,
    pub content_type: String,
    pub body: Vec<u8>,
    pub is_cut: bool,
}

impl Fetcher {
    pub fn new(config: NetConfig) -> Self {
        Self { config, tls: OnceLock::new() }
    }

    pub async fn get(&self, url: Url, most_bytes: usize) -> Result<Fetched, String> {
        let late = || format!("There was no complete answer within {} s.", PATIENCE.as_secs());
        timeout(PATIENCE, self.follow(url, most_bytes)).await.map_err(|_| late())?
    }

    async fn follow(&self, mut url: Url, most_bytes: usize) -> Result<Fetched, String> {
        for _ in 0..=MAX_REDIRECTS {
            let mut response = self.request(&url).await?;
            let header =
                |name| response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
            if let Some(target) = header(LOCATION).filter(|_| response.status().is_redirection()) {
                url = url
                    .join(&target)
                    .map_err(|error| format!("{url} redirects to something that is no address: {error}."))?;
                continue;
            }
            if !response.status().is_success() {
                return Err(format!("{url} answered HTTP {}.", response.status()));
            }
            let content_type = header(CONTENT_TYPE).unwrap_or_default();
            let (body, is_cut) = crate::read_up_to(&mut response, most_bytes).await.map_err(describe)?;
            return Ok(Fetched { url, content_type, body, is_cut });
        }
        Err(format!("There were more than {MAX_REDIRECTS} redirects."))
    }

    /// A client for a service whose address cannot be trusted. It reaches that host only where it was found just now.
    pub async fn client_for(&self, service: &BaseUrl) -> Result<Client, String> {
        let url = Url::parse(service.as_str()).map_err(|error| format!("{service} is no address: {error}."))?;
        self.vet(&url).await.map(|(client, _)| client)
    }

    async fn request(&self, url: &Url) -> Result<Response, String> {
        let (client, is_found) = self.vet(url).await?;
        let request =
            client.get(url.clone()).header(ACCEPT, "text/html, text/*;q=0.9, application/json;q=0.9, */*;q=0.1");
        let unknown = if is_found { "" } else { " Its name was not found." };
        request.send().await.map_err(|error| format!("{url} cannot be reached: {}.{unknown}", describe(error)))
    }

    /// Also returns whether the host's name was found.
    async fn vet(&self, url: &Url) -> Result<(Client, bool), String> {
        let (Some(target), Some(host), "http" | "https") = (HostPort::of(url), url.host_str(), url.scheme()) else {
            return Err(format!("Refused: only http and https addresses can be fetched, and {url} is neither."));
        };
        let addresses = resolve(url).await;
        // Behind a proxy, names may not resolve here. The proxy is then trusted with all that are not plainly local.
        let looks_local = addresses.is_empty() && BaseUrl::built_in(url.as_str()).is_local();
        if (looks_local || !addresses.iter().all(|address| is_public(address.ip())))
            && !self.config.fetch_allow.contains(&target)
        {
            return Err(format!(
                "Refused: {target} is not a public address. The operator can list it in WEB_FETCH_ALLOW."
            ));
        }
        let tls = self.tls.get_or_init(|| tls::config(self.config.cert_file.as_deref())).clone()?;
        // With no addresses to pin, a direct connection fails, and no second look-up can answer differently.
        let client = crate::builder(&self.config, tls)?.resolve_to_addrs(host, &addresses).build().map_err(describe)?;
        Ok((client, !addresses.is_empty()))
    }
}

async fn resolve(url: &Url) -> Vec<SocketAddr> {
    let port = url.port_or_known_default().unwrap_or_default();
    match url.host() {
        Some(Host::Ipv4(ip)) => vec![(ip, port).into()],
        Some(Host::Ipv6(ip)) => vec![(ip, port).into()],
        Some(Host::Domain(name)) => timeout(LOOKUP_PATIENCE, tokio::net::lookup_host((name, port)))
            .await
            .into_iter()
            .flatten()
            .flatten()
            .collect(),
        None => Vec::new(),
    }
}
