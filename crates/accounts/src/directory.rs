//! Asks an LDAP directory who someone is. Errors here are for the operator.

use std::sync::Arc;

use banto_core::Finding;
use banto_net::NetConfig;
use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, Scope, SearchEntry, StdStream, ldap_escape};
use tokio::time::timeout;

use crate::Accounts;
use crate::config::{DirectoryConfig, Transport};

/// Active Directory's matching rule for groups within groups. Other servers match nothing by it.
const IN_CHAIN: &str = "1.2.840.113556.1.4.1941";
/// Active Directory's flags of an account, and the one that says it is disabled.
const ACCOUNT_FLAGS: (&str, u32) = ("userAccountControl", 2);
/// What names an entry for good, in Active Directory and in other servers.
const IDS: [&str; 2] = ["objectGUID", "entryUUID"];
const INVALID_CREDENTIALS: u32 = 49;

/// Someone whom the directory has, and whom its groups let in.
pub(crate) struct Entry {
    dn: String,
    pub id: Option<String>,
    pub uid: String,
    pub email: Option<String>,
    pub display_name: Option<String>,
    /// `None` if no group decides that.
    pub is_admin: Option<bool>,
}

pub(crate) struct Directory<'a> {
    config: &'a DirectoryConfig,
    ldap: Ldap,
}

impl<'a> Directory<'a> {
    /// As the service account. The connection closes when this is dropped.
    pub async fn open(config: &'a DirectoryConfig, net: &NetConfig) -> Result<Self, String> {
        let DirectoryConfig { host, port, transport, .. } = config;
        let connect = async {
            let stream = banto_net::connect(net, host, *port).await?.into_std().map_err(|error| error.to_string())?;
            let settings = LdapConnSettings::new()
                .set_config(Arc::new(banto_net::tls_config(net.cert_file.as_deref())?))
                .set_starttls(*transport == Transport::StartTls)
                .set_std_stream(StdStream::Tcp(stream));
            let scheme = if *transport == Transport::Tls { "ldaps" } else { "ldap" };
            LdapConnAsync::with_settings(settings, &format!("{scheme}://{host}:{port}")).await.map_err(|error| {
                match error.to_string() {
                    why if why.contains("certificate") => format!("{why}; for a private CA, set SSL_CERT_FILE"),
                    why => format!("{why}; check `port` and `use_ssl`"),
                }
            })
        };
        let connected = timeout(config.connect_timeout, connect).await.unwrap_or_else(|_| Err("it timed out".into()));
        let (connection, ldap) = connected.map_err(|why| {
            format!("{host}:{port} cannot be reached: {why}. `active_directory.server` has its address")
        })?;
        tokio::spawn(connection.drive());
        let mut directory = Self { config, ldap };
        if let Some((name, password)) = &config.bind
            && !directory.bind(name, password.expose()).await?
        {
            return Err(format!("it refused the service account {name}; check its name and password"));
        }
        Ok(directory)
    }

    /// By the name that someone signs in with.
    pub async fn find(&mut self, username: &str) -> Result<Option<Entry>, String> {
        self.entry(&self.config.filter.replace("{username}", &ldap_escape(username))).await
    }

    /// Someone who was found before. The filter may go by another attribute, and may have conditions of its own.
    pub async fn find_again(&mut self, uid: &str) -> Result<Option<Entry>, String> {
        let DirectoryConfig { filter, uid: attribute, .. } = self.config;
        self.entry(&format!("(&({attribute}={}){})", ldap_escape(uid), filter.replace("{username}", "*"))).await
    }

    /// An empty password would make an anonymous bind, which succeeds.
    pub async fn has_password(mut self, entry: &Entry, password: &str) -> Result<bool, String> {
        Ok(!password.is_empty() && self.bind(&entry.dn, password).await?)
    }

    async fn entry(&mut self, filter: &str) -> Result<Option<Entry>, String> {
        let config = self.config;
        // With several, nothing says whose password is meant.
        let Ok([found]) = <[_; 1]>::try_from(self.search(&config.base, Scope::Subtree, filter).await?) else {
            return Ok(None);
        };
        let value = |name: &str| {
            let (_, values) = found.attrs.iter().find(|(attribute, _)| attribute.eq_ignore_ascii_case(name))?;
            values.first().cloned()
        };
        let flags = value(ACCOUNT_FLAGS.0).and_then(|flags| flags.parse::<u32>().ok()).unwrap_or(0);
        let is_admin = self.is_in_any(&found.dn, &config.admin_groups).await?;
        let is_let_in =
            is_admin == Some(true) || self.is_in_any(&found.dn, &config.allowed_groups).await? != Some(false);
        if flags & ACCOUNT_FLAGS.1 != 0 || !is_let_in {
            tracing::info!("{} is disabled, or in none of active_directory.groups", found.dn);
            return Ok(None);
        }
        let uid = value(&config.uid)
            .ok_or_else(|| format!("{} has no {}; correct `attributes.uid`", found.dn, config.uid))?;
        let (email, display_name) = (value(&config.email), value(&config.display_name));
        let bytes =
            |name: &&str| value(name).map(String::into_bytes).or_else(|| found.bin_attrs.get(*name)?.first().cloned());
        let id = IDS.iter().find_map(bytes).map(|id| crate::hex(&id));
        Ok(Some(Entry { id, dn: found.dn, uid, email, display_name, is_admin }))
    }

    /// `None` if there are no groups.
    async fn is_in_any(&mut self, dn: &str, groups: &[String]) -> Result<Option<bool>, String> {
        if groups.is_empty() {
            return Ok(None);
        }
        let term = |group: &String| format!("(memberOf={0})(memberOf:{IN_CHAIN}:={0})", ldap_escape(group));
        let filter = format!("(|{})", String::from_iter(groups.iter().map(term)));
        Ok(Some(!self.search(dn, Scope::Base, &filter).await?.is_empty()))
    }

    async fn search(&mut self, base: &str, scope: Scope, filter: &str) -> Result<Vec<SearchEntry>, String> {
        let DirectoryConfig { uid, email, display_name, operation_timeout, .. } = self.config;
        let attributes = vec![uid.as_str(), email, display_name, ACCOUNT_FLAGS.0, IDS[0], IDS[1]];
        let result = self.ldap.with_timeout(*operation_timeout).search(base, scope, filter, attributes).await;
        let (entries, _) =
            result.and_then(|result| result.success()).map_err(|error| failed(&format!("searching {base}"), &error))?;
        let entries = entries.into_iter().filter(|entry| !entry.is_ref() && !entry.is_intermediate());
        Ok(entries.map(SearchEntry::construct).collect())
    }

    async fn bind(&mut self, name: &str, password: &str) -> Result<bool, String> {
        match self.ldap.with_timeout(self.config.operation_timeout).simple_bind(name, password).await {
            Ok(result) if result.rc == INVALID_CREDENTIALS => Ok(false),
            result => {
                result.and_then(|result| result.success()).map(|_| true).map_err(|error| failed("signing in", &error))
            }
        }
    }
}

fn failed(doing: &str, error: &LdapError) -> String {
    format!("{doing} failed: {}", banto_core::text::preview(&error.to_string().replace('\0', ""), 300))
}

impl Accounts {
    /// For `banto doctor`.
    pub async fn check_directory(&self) -> Option<Finding> {
        let config = self.config.directory.as_ref()?;
        let check = async {
            let mut directory = Directory::open(config, &self.parts.net).await?;
            for name in [&config.base].into_iter().chain(&config.allowed_groups).chain(&config.admin_groups) {
                directory.search(name, Scope::Base, "(objectClass=*)").await?;
            }
            Ok::<_, String>(())
        };
        Some(match (check.await, &config.host) {
            (Err(why), _) => Finding::Bad(format!("{why}.")),
            (Ok(()), host) if config.transport == Transport::Plain => {
                Finding::Doubt(format!("{host} answers, but passwords go to it unencrypted. Remove `allow_plaintext`."))
            }
            (Ok(()), host) => Finding::Good(format!("{host} answers, over verified TLS")),
        })
    }
}
