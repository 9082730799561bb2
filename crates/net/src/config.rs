//! Network settings.

use std::fmt;
use std::path::PathBuf;

use banto_core::settings::{Settings, Value, key};
use url::{Host, Url};

use crate::guard::HostPort;

#[derive(Clone, Debug, Default)]
pub struct NetConfig {
    pub https_proxy: Option<ProxyUrl>,
    pub http_proxy: Option<ProxyUrl>,
    pub no_proxy: Option<String>,
    pub cert_file: Option<PathBuf>,
    pub fetch_allow: Vec<HostPort>,
}

impl NetConfig {
    pub fn read(settings: &mut Settings) -> Self {
        Self {
            https_proxy: settings.optional(key("network.https_proxy", &["HTTPS_PROXY", "https_proxy"])),
            http_proxy: settings.optional(key("network.http_proxy", &["HTTP_PROXY", "http_proxy"])),
            no_proxy: settings.optional(key("network.no_proxy", &["NO_PROXY", "no_proxy"])),
            cert_file: settings.path(key("network.ssl_cert_file", &["SSL_CERT_FILE"]), None),
            fetch_allow: settings.list(key("web.fetch_allow", &["WEB_FETCH_ALLOW"])),
        }
    }

    /// A proxy's loopback is not ours, so a server of the operator's own on this machine is reached directly.
    pub fn sparing_loopback(&self) -> Self {
        let no_proxy = format!("localhost,127.0.0.0/8,::1,{}", self.no_proxy.as_deref().unwrap_or_default());
        Self { no_proxy: Some(no_proxy), ..self.clone() }
    }

    /// The same settings as variables for a child process, in both of the letter cases that programs look for.
    pub fn as_environment(&self) -> Vec<(String, String)> {
        let url = |proxy: &Option<ProxyUrl>| proxy.as_ref().map(|proxy| proxy.0.to_string());
        let proxies = [
            ("HTTPS_PROXY", url(&self.https_proxy)),
            ("HTTP_PROXY", url(&self.http_proxy)),
            ("NO_PROXY", self.no_proxy.clone()),
        ];
        let proxies = proxies.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let proxies = proxies.flat_map(|(name, value)| [(name.to_lowercase(), value.clone()), (name.into(), value)]);
        proxies.chain(self.cert_file.iter().map(|path| ("SSL_CERT_FILE".into(), path.display().to_string()))).collect()
    }
}

/// The errors never repeat the text, which may hold a password.
fn http_url(text: &str) -> Result<Url, String> {
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    let url = url.map_err(|error| format!("it is not an address ({error}); write it like https://example.com/v1"))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        scheme => Err(format!("{scheme}:// is not supported; use http:// or https://")),
    }
}

#[derive(Clone, Debug)]
pub struct ProxyUrl(pub(crate) Url);

impl Value for ProxyUrl {
    fn parse(text: &str) -> Result<Self, String> {
        http_url(text).map(Self)
    }

    fn secrets(&self) -> Vec<&str> {
        self.0.password().into_iter().collect()
    }
}

impl fmt::Display for ProxyUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let login = if self.0.username().is_empty() && self.0.password().is_none() { "" } else { " (with a login)" };
        write!(f, "{}{login}", self.0.origin().ascii_serialization())
    }
}

/// The address of a service, without a slash at the end. It is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BaseUrl(String);

impl BaseUrl {
    pub fn built_in(url: &str) -> Self {
        Self(url.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn has_path(&self) -> bool {
        self.0.matches('/').count() > 2
    }

    /// Whether it is on this machine or a private network, going by its name alone.
    pub fn is_local(&self) -> bool {
        match Url::parse(&self.0).ok().as_ref().and_then(Url::host) {
            Some(Host::Ipv4(ip)) => ip.is_loopback() || ip.is_private() || ip.is_unspecified(),
            Some(Host::Ipv6(ip)) => ip.is_loopback() || ip.is_unique_local(),
            Some(Host::Domain(name)) => {
                !name.trim_end_matches('.').contains('.')
                    || [".local", ".localhost", ".internal", ".lan"]
                        .iter()
                        .any(|end| name.trim_end_matches('.').ends_with(end))
            }
            None => false,
        }
    }
}

impl Value for BaseUrl {
    fn parse(text: &str) -> Result<Self, String> {
        let url = http_url(text)?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
            return Err("an address cannot hold a login, a ?query or a #fragment; keys have their own settings".into());
        }
        let base = Self(url.as_str().trim_end_matches('/').into());
        // Guessing plain HTTP for a public host would send the key in the clear.
        if !text.contains("://") && !base.is_local() {
            return Err(format!("begin the address with https:// or http://, as in https://{text}"));
        }
        Ok(base)
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
