//! Where the server listens, and how it is reached.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use banto_core::Secret;
use banto_core::settings::{Settings, Value, key};
use banto_net::BaseUrl;
use ipnet::IpNet;

#[derive(Clone, Debug)]
pub struct WebConfig {
    pub address: SocketAddr,
    pub token: Option<Secret>,
    /// The address in people's browsers, behind a proxy.
    pub public_url: Option<BaseUrl>,
    /// Whose `X-Forwarded-For` is believed.
    pub(crate) proxies: Vec<Range>,
    /// Opens coding_agent's routes, and no others.
    pub(crate) service_key: Option<Secret>,
    pub(crate) reveals_keys: bool,
    /// What `/config` puts before a user's own prompt.
    pub(crate) base_prompt: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Range(pub IpNet);

impl WebConfig {
    pub fn read(settings: &mut Settings) -> Self {
        let ip = settings.get(key("server.bind_address", &["BIND_ADDRESS"]), IpAddr::V4(Ipv4Addr::LOCALHOST));
        let port = settings.get(key("server.port", &["PORT"]), 3000u16);
        let (public, service) =
            (key("server.public_url", &["PUBLIC_URL"]), key("api_server.api_key", &["API_SERVER_KEY"]));
        let config = Self {
            address: (ip, port).into(),
            token: settings.optional(key("server.api_token", &["BANTO_API_TOKEN"])),
            public_url: settings.optional(public.clone()),
            proxies: settings.list(key("server.trusted_proxies", &["TRUSTED_PROXIES"])),
            service_key: settings.optional(service.clone()),
            reveals_keys: settings.get(key("api_server.reveal_model_keys", &["API_SERVER_REVEAL_MODEL_KEYS"]), false),
            base_prompt: settings.optional(key("system_prompt", &[])),
        };
        if config.public_url.as_ref().is_some_and(BaseUrl::has_path) {
            settings.reject(
                &public,
                "the console cannot be below a path; give it a host of its own, such as https://banto.example.com",
            );
        }
        if config.service_key.is_some() && config.service_key == config.token {
            settings.reject(&service, "it is the same as BANTO_API_TOKEN, which opens every route; choose another");
        }
        config
    }

    /// Where a browser finds a server that listens on `address`.
    pub fn origin(&self, mut address: SocketAddr) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        self.public_url.as_ref().map_or_else(|| format!("http://{address}"), ToString::to_string)
    }

    /// A browser never sends what follows the `#`, so the secret reaches no log.
    pub fn link(origin: &str, secret: &Secret, username: Option<&str>) -> String {
        let name = username.map(|name| format!("?user={}", crate::pages::encoded(name))).unwrap_or_default();
        format!("{origin}/setup{name}#{}", secret.expose())
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.public_url.as_ref().is_some_and(|url| url.as_str().starts_with("https:"))
    }
}

impl Value for Range {
    fn parse(text: &str) -> Result<Self, String> {
        let range = text.parse().or_else(|_| <IpAddr as Value>::parse(text).map(IpNet::from));
        range.map(Self).map_err(|_| format!("`{text}` is not an address or a range, such as 127.0.0.1 or 10.0.0.0/8"))
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
