//! The settings that name a PostgreSQL server, and reaching it.

use std::fmt;
use std::path::PathBuf;

use banto_core::Password;
use banto_core::settings::{Count, Settings, Value, is_plain_word, key};
use banto_net::NetConfig;
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Connection};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::either::Either;

use crate::{Result, StoreError};

const PORT: u16 = 5432;
const EXAMPLE: &str = "postgresql://USER:PASSWORD@HOST/DATABASE";

type Socket = Either<TcpStream, UnixStream>;
type Tls = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;

#[derive(Clone)]
pub struct Server {
    url: DatabaseUrl,
    net: NetConfig,
    pub(crate) pool_size: usize,
    /// How many more connections there may be while it is busy.
    pub(crate) overflow: usize,
}

/// Shown without its password.
#[derive(Clone)]
pub struct DatabaseUrl {
    config: Config,
    /// Whether the server's certificate and name are checked.
    verifies: bool,
    roots: Option<PathBuf>,
    /// As the address has it, before it is decoded.
    written_password: Option<String>,
}

impl Server {
    /// `None` if the data is to stay in the home.
    pub fn read(settings: &mut Settings, net: &NetConfig) -> Option<Self> {
        let url = settings.optional(key("database.url", &["DATABASE_URL"]));
        let host = settings.optional::<String>(key("database.host", &["DATABASE_HOST"]));
        let port = settings.get(key("database.port", &["DATABASE_PORT"]), PORT);
        let name = settings.get(key("database.name", &["DATABASE_NAME"]), "coding_agent".to_owned());
        let user = settings.get(key("database.user", &["DATABASE_USER"]), "postgres".to_owned());
        let password = settings.optional::<Password>(key("database.password", &["DATABASE_PASSWORD"]));
        let pool_size = settings.get(key("database.pool_size", &["DATABASE_POOL_SIZE"]), Count(5)).0.min(1000) as usize;
        let overflow = settings.get(key("database.max_overflow", &["DATABASE_MAX_OVERFLOW"]), 10u16).into();
        let from_parts = |host| {
            let mut config = Config::new();
            config.host(host).port(port).dbname(name).user(user);
            DatabaseUrl { config, verifies: false, roots: None, written_password: None }
        };
        let mut url: DatabaseUrl = url.or(host.map(from_parts))?;
        if let Some(password) = password.filter(|_| url.config.get_password().is_none()) {
            url.config.password(password.0.expose());
        }
        Some(Self { url, net: net.sparing_loopback(), pool_size, overflow })
    }

    pub(crate) async fn dial(&self) -> Result<(Client, Connection<Socket, Tls>)> {
        let (DatabaseUrl { config, verifies, roots, .. }, port) = (&self.url, self.url.port());
        let (socket, name) = match self.url.host() {
            Host::Tcp(host) => (banto_net::connect(&self.net, &host, port).await.map(Either::Left), host),
            Host::Unix(folder) => {
                let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await;
                (socket.map(Either::Right).map_err(|error| error.to_string()), "localhost".into())
            }
        };
        let socket = socket.map_err(|why| StoreError::Unavailable(format!("PostgreSQL cannot be reached: {why}")))?;
        let tls = match verifies {
            true => banto_net::tls_config(roots.as_deref().or(self.net.cert_file.as_deref())),
            false => banto_net::unverified_tls_config(),
        };
        let mut tls = MakeRustlsConnect::new(tls.map_err(StoreError::Refused)?);
        let Ok(tls) = MakeTlsConnect::<Socket>::make_tls_connect(&mut tls, &name);
        Ok(config.connect_raw(socket, tls).await?)
    }
}

impl DatabaseUrl {
    fn host(&self) -> Host {
        self.config.get_hosts().first().cloned().unwrap_or_else(|| Host::Tcp("localhost".into()))
    }

    fn port(&self) -> u16 {
        self.config.get_ports().last().copied().unwrap_or(PORT)
    }
}

/// The errors never repeat the text, which may hold a password.
impl Value for DatabaseUrl {
    fn parse(text: &str) -> std::result::Result<Self, String> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        // SQLAlchemy names its driver after a plus.
        match scheme.to_lowercase().split('+').next() {
            Some("postgres" | "postgresql") => {}
            Some("sqlite") => return Err("SQLite needs no address, since banto.db is in the home; unset it".into()),
            _ => return Err(format!("it is not a PostgreSQL address; write it like {EXAMPLE}")),
        }
        let (address, options) = rest.split_once('?').unwrap_or((rest, ""));
        if address.matches('@').count() > 1 || options.contains('@') && !address.contains(['@', '/']) {
            return Err("in a password, write @ as %40 and ? as %3F, or put it in DATABASE_PASSWORD".into());
        }
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for (option, (name, value)) in options
            .split('&')
            .filter_map(|option| url::form_urlencoded::parse(option.as_bytes()).next().map(|decoded| (option, decoded)))
        {
            match &*name {
                "sslmode" => mode = Some(value),
                "sslrootcert" => roots = Some(PathBuf::from(&*value)),
                _ => others.push(option),
            }
        }
        let parsed = format!("postgresql://{address}?{}", others.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
            format!("it cannot be read ({cause}); write it like {EXAMPLE}")
        })?;
        if config.get_user().is_none() {
            return Err(format!("it names no user; write it like {EXAMPLE}"));
        } else if config.get_hosts().len() > 1 {
            return Err("it names several hosts; give one name that leads to the primary".into());
        }
        // As with libpq, `prefer` and `require` encrypt but do not check who answers, unless there is a CA to check with.
        let (ssl, verifies) = match mode.as_deref() {
            Some("disable") => (SslMode::Disable, false),
            None | Some("allow" | "prefer") if roots.is_none() => (SslMode::Prefer, false),
            None | Some("allow" | "prefer" | "require") => (SslMode::Require, roots.is_some()),
            Some("verify-ca" | "verify-full") => (SslMode::Require, true),
            Some(_) => return Err("sslmode takes disable, prefer, require or verify-full".into()),
        };
        config.ssl_mode(ssl);
        if config.get_application_name().is_none() {
            config.application_name("banto");
        }
        let login = address.split_once('@').and_then(|(login, _)| login.split_once(':'));
        let written_password = login.map(|(_, password)| password.into());
        Ok(Self { config, verifies, roots: roots.filter(|roots| roots != "system"), written_password })
    }

    fn secrets(&self) -> Vec<&str> {
        let decoded = self.config.get_password().and_then(|bytes| std::str::from_utf8(bytes).ok());
        decoded
            .into_iter()
            .chain(self.written_password.as_deref())
            .filter(|password| !is_plain_word(password))
            .collect()
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (user, port) = (self.config.get_user().unwrap_or_default(), self.port());
        let name = self.config.get_dbname().unwrap_or(user);
        match self.host() {
            Host::Tcp(host) if host.contains(':') => write!(f, "postgresql://{user}@[{host}]:{port}/{name}"),
            Host::Tcp(host) => write!(f, "postgresql://{user}@{host}:{port}/{name}"),
            Host::Unix(folder) => write!(f, "postgresql://{user}@/{name}?host={}", folder.display()),
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.url.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_other_programs_write_them_and_shown_without_the_password() {
        for (text, shown) in [
            ("postgres://me:p%40ss-word@db/banto", "postgresql://me@db:5432/banto"),
            ("PostgreSQL+psycopg2://me:p%40ss-word@[::1]:6543/a?sslmode=require", "postgresql://me@[::1]:6543/a"),
            ("postgresql://me:p%40ss-word@/a?host=/run/postgresql", "postgresql://me@/a?host=/run/postgresql"),
        ] {
            let url = DatabaseUrl::parse(text).unwrap();
            assert_eq!((url.to_string().as_str(), url.secrets()), (shown, vec!["p@ss-word", "p%40ss-word"]));
        }
        for (text, fix) in [
            ("mysql://me:hunter2@db/a", "not a PostgreSQL"),
            ("sqlite:///tasks.db", "unset it"),
            ("postgres://me:hunter2@x@db/a", "%40"),
            ("postgres://me:hunter2?x@db/a", "%3F"),
            ("postgres://db/a", "no user"),
            ("postgres://me:hunter2@db/a?sslmode=always", "verify-full"),
            ("postgres://me:hunter2@db/a?colour=red", "colour"),
            ("postgres://me:hunter2@one,two/a", "several hosts"),
        ] {
            let why = DatabaseUrl::parse(text).err().unwrap();
            assert!(why.contains(fix) && !why.contains("hunter2"), "{text}: {why}");
        }
    }
}
