//! The settings of signing in. Most have the names that coding_agent gave them.

use std::fmt;
use std::time::Duration;

use banto_core::Secret;
use banto_core::settings::{Count, Key, Seconds, Settings, Value, key};
use banto_net::BaseUrl;

use crate::passwords::MAX_PASSWORD_BYTES;

const LEAST_KEY_CHARS: usize = 16;

#[derive(Clone, Debug)]
pub struct AccountsConfig {
    pub passwords: PasswordRules,
    pub(crate) directory: Option<DirectoryConfig>,
    pub(crate) encryption_key: Option<Secret>,
    /// Only opens what was sealed before a rotation.
    pub(crate) old_encryption_key: Option<Secret>,
    /// Another service that has people's settings, and its key.
    pub(crate) outside: Option<(BaseUrl, Secret)>,
}

#[derive(Clone, Debug)]
pub struct PasswordRules {
    pub is_enabled: bool,
    pub(crate) least_chars: usize,
    /// Whether it needs an upper-case letter, a lower-case one, a digit, and a sign.
    pub(crate) needs: [bool; 4],
    pub(crate) cost: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct DirectoryConfig {
    pub host: String,
    pub port: u16,
    pub transport: Transport,
    /// The service account. Without one, the search is anonymous.
    pub bind: Option<(String, Secret)>,
    pub base: String,
    /// Has `{username}` in it.
    pub filter: String,
    pub uid: String,
    pub email: String,
    pub display_name: String,
    /// With none, everyone whom the filter finds gets in.
    pub allowed_groups: Vec<String>,
    /// With none, admins are made in the console.
    pub admin_groups: Vec<String>,
    pub connect_timeout: Duration,
    pub operation_timeout: Duration,
    /// How long the directory's word on a user stands.
    pub recheck: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Tls,
    StartTls,
    Plain,
}

impl AccountsConfig {
    pub fn read(settings: &mut Settings) -> Self {
        let (passwords, directory) = (PasswordRules::read(settings), DirectoryConfig::read(settings));
        let encryption = key("", &["ENCRYPTION_KEY"]);
        let encryption_key = settings.optional::<Password>(encryption.clone()).map(|key| key.0);
        if encryption_key.as_ref().is_some_and(|key| key.expose().chars().count() < LEAST_KEY_CHARS) {
            let why = format!(
                "it needs {LEAST_KEY_CHARS} characters or more; `openssl rand -hex 32` makes one, or unset it to have a key file made"
            );
            settings.reject(&encryption, &why);
        }
        settings.pass_over(&["encryption.key_env"], "the key is always read from ENCRYPTION_KEY, so this is ignored");
        let old_encryption_key = settings.optional::<Password>(key("", &["OLD_ENCRYPTION_KEY"])).map(|key| key.0);

        let is_used = key("user_config_api.enabled", &["USE_USER_CONFIG_API"]);
        let url = settings.optional(key("user_config_api.url", &["USER_CONFIG_API_URL"]));
        let outside = url.zip(settings.optional(key("user_config_api.api_key", &["USER_CONFIG_API_KEY"])));
        let is_on = settings.get(is_used.clone(), false);
        if is_on && outside.is_none() {
            settings.reject(&is_used, "set USER_CONFIG_API_URL and USER_CONFIG_API_KEY too, or turn it off");
        }
        Self { passwords, directory, encryption_key, old_encryption_key, outside: outside.filter(|_| is_on) }
    }

    pub fn has_directory(&self) -> bool {
        self.directory.is_some()
    }

    pub fn has_encryption_key(&self) -> bool {
        self.encryption_key.is_some()
    }

    /// Whether the directory says who of its people is an admin.
    pub fn has_admin_groups(&self) -> bool {
        self.directory.as_ref().is_some_and(|directory| !directory.admin_groups.is_empty())
    }
}

impl PasswordRules {
    fn read(settings: &mut Settings) -> Self {
        let own = |name: &str| key("password_auth", &[]).child(name);
        let needs = [("uppercase", true), ("lowercase", true), ("digit", true), ("special", false)]
            .map(|(kind, default)| settings.get(own(&format!("require_{kind}")), default));
        let (least, cost) =
            (settings.get(own("min_length"), Count(8)).0, settings.get(own("bcrypt_rounds"), Count(12)).0);
        if least > MAX_PASSWORD_BYTES as u64 {
            settings.reject(&own("min_length"), &format!("a password has {MAX_PASSWORD_BYTES} bytes at most"));
        }
        if !(4..=16).contains(&cost) {
            settings.reject(&own("bcrypt_rounds"), "give a cost from 4 to 16, such as 12");
        }
        Self { is_enabled: settings.get(own("enabled"), true), least_chars: least as usize, needs, cost: cost as u32 }
    }
}

impl DirectoryConfig {
    fn read(settings: &mut Settings) -> Option<Self> {
        let own = |path: &str| key(&format!("active_directory.{path}"), &[]);
        let mut text = |path: &str, default: &str| settings.get(own(path), default.to_owned());
        let (host, filter) =
            (text("server.host", "localhost"), text("user_search.filter", "(sAMAccountName={username})"));
        let uid = text("user_search.attributes.uid", "sAMAccountName");
        let email = text("user_search.attributes.email", "userPrincipalName");
        let display_name = text("user_search.attributes.display_name", "displayName");
        let filter = if filter.starts_with('(') { filter } else { format!("({filter})") };
        if !filter.contains("{username}") || ldap3::parse_filter(filter.replace("{username}", "x")).is_err() {
            settings
                .reject(&own("user_search.filter"), "give a filter with {username} in it, such as (uid={username})");
        }
        if !host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)) {
            settings.reject(&own("server.host"), "give only the name, such as dc.example.com, and the port in `port`");
        }
        let (is_tls, is_plain) =
            (settings.get(own("server.use_ssl"), true), settings.get(own("server.allow_plaintext"), false));
        let mut seconds = |path: &str, default| settings.get(own(path), Seconds(Duration::from_secs(default))).0;
        let (connect_timeout, operation_timeout) = (seconds("timeout.connect", 5), seconds("timeout.operation", 10));
        let recheck = seconds("recheck", 900);
        let config = Self {
            port: settings.get(own("server.port"), if is_tls { 636 } else { 389 }),
            transport: match (is_tls, is_plain) {
                (true, _) => Transport::Tls,
                (false, false) => Transport::StartTls,
                (false, true) => Transport::Plain,
            },
            bind: read_bind(settings, &own("bind")),
            base: settings.optional(own("user_search.base_dn")).unwrap_or_default(),
            allowed_groups: settings.unsplit_list(own("groups.allowed")),
            admin_groups: settings.unsplit_list(own("groups.admin")),
            host,
            filter,
            uid,
            email,
            display_name,
            connect_timeout,
            operation_timeout,
            recheck,
        };
        for (path, groups) in [("groups.allowed", &config.allowed_groups), ("groups.admin", &config.admin_groups)] {
            if groups.iter().any(|group| !group.contains('=') || !group.contains(',')) {
                settings.reject(
                    &own(path),
                    r#"give each group's whole name, in quotes, as in "CN=Staff,DC=example,DC=com""#,
                );
            }
        }
        if config.base.is_empty() && (settings.is_set(&own("server.host")) || config.bind.is_some()) {
            settings.reject(&own("server"), "set active_directory.user_search.base_dn too, such as DC=example,DC=com");
        }
        (!config.base.is_empty()).then_some(config)
    }
}

fn read_bind(settings: &mut Settings, section: &Key) -> Option<(String, Secret)> {
    let variable = settings.get(section.child("password_env"), "AD_BIND_PASSWORD".to_owned());
    let password = settings.optional::<Password>(key("", &[&variable]));
    let name = settings.optional(section.child("dn"))?;
    if password.is_none() {
        settings.reject(&section.child("dn"), &format!("set {variable} to this account's password"));
    }
    Some((name, password?.0))
}

/// A secret that travels in no header, so it may be in any script.
struct Password(Secret);

impl Value for Password {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(Secret::new(text)))
    }

    fn secrets(&self) -> Vec<&str> {
        vec![self.0.expose()]
    }
}

impl fmt::Display for Password {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
