//! Who is asking. Loopback earns no trust, because a proxy or a tunnel makes everyone look local.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts, RawPathParams};
use axum::http::header::{ACCEPT, ACCEPT_LANGUAGE, AUTHORIZATION, COOKIE, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri};
use banto_accounts::Signed;
use banto_core::crypto::sha256;
use banto_core::settings::Value;
use banto_core::{ConversationId, Lang, Notice, Person, PersonId, Role, Secret, notice};
use banto_store::{CredentialKind, Login, Store, User};
use subtle::ConstantTimeEq;

use crate::Web;
use crate::error::{Error, Result};
use crate::route::{Access, Route};

pub struct Visit {
    pub web: Arc<Web>,
    /// A guest with no id, until they have shown who they are.
    pub person: Person,
    /// `None` for the holder of the API token, who has no account.
    pub signed: Option<Box<Signed>>,
    /// They have `API_SERVER_KEY` or `BANTO_API_TOKEN`.
    pub is_service: bool,
    /// What a request with this session's cookie has to send as `X-CSRF-Token`.
    pub csrf: Option<String>,
    pub from: IpAddr,
    pub uri: Uri,
    /// The address at which they reached the server.
    pub origin: String,
    pub lang: Lang,
    /// `light` or `dark`, if they have chosen.
    pub theme: Option<&'static str>,
    pub wants_html: bool,
    /// The path's parameters, decoded.
    pub params: Vec<String>,
}

impl Visit {
    pub fn new(web: Arc<Web>, head: &Parts) -> Self {
        let (headers, config) = (&head.headers, &web.config);
        let asked = text(headers, ACCEPT_LANGUAGE.as_str()).into_iter().flat_map(|list| list.split([',', ';']));
        let lang = cookie(headers, "banto_lang").into_iter().chain(asked).find_map(|tag| Lang::parse(tag.trim()).ok());
        let peer =
            head.extensions.get::<ConnectInfo<SocketAddr>>().map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip());
        let host = || format!("http://{}", text(headers, HOST.as_str()).unwrap_or_default());
        Self {
            person: Person { id: PersonId::new(""), role: Role::Guest },
            signed: None,
            is_service: false,
            csrf: None,
            from: client_address(&web, peer, headers),
            uri: head.uri.clone(),
            origin: config.public_url.as_ref().map_or_else(host, ToString::to_string),
            lang: lang.unwrap_or(web.runtime.lang()),
            theme: ["light", "dark"].into_iter().find(|theme| cookie(headers, "banto_theme") == Some(theme)),
            wants_html: text(headers, ACCEPT.as_str()).is_some_and(|accept| accept.contains("text/html")),
            params: Vec::new(),
            web,
        }
    }

    /// Finds out who is asking, and refuses those whom the route is not for.
    pub async fn admit(&mut self, route: &Route, head: &mut Parts) -> Result<()> {
        if route.access != Access::Anyone {
            self.identify(&head.headers).await?;
            self.check_access(route.access)?;
        }
        // A bearer token is never sent by a browser of its own accord, so it cannot be ridden on.
        if !head.method.is_safe() && (self.csrf.is_some() || route.access == Access::Anyone) {
            self.check_site(&head.headers)?;
        }
        if route.path.contains('{') {
            let params = RawPathParams::from_request_parts(head, &()).await;
            let params = params.map_err(|rejection| Error::bad(Notice::plain(rejection.body_text())))?;
            self.params = params.iter().map(|(_, value)| value.into()).collect();
        }
        Ok(())
    }

    async fn identify(&mut self, headers: &HeaderMap) -> Result<()> {
        let (web, header) = (&self.web, text(headers, AUTHORIZATION.as_str()).and_then(|value| value.split_once(' ')));
        let bearer = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given.trim());
        let is = |secret: &Secret| bearer.is_some_and(|given| is_same(given, secret.expose()));
        self.is_service = is(&web.token) || web.config.service_key.as_ref().is_some_and(is);
        (self.person.role, self.signed) = (Role::Guest, None);
        let signed = match (bearer, cookie(headers, self.cookie_name())) {
            _ if is(&web.token) => {
                self.person = Person::admin("api");
                None
            }
            (Some(token), _) => web.accounts.identify(token, CredentialKind::Token).await?,
            (None, Some(session)) => {
                self.csrf = Some(sha256(format!("csrf {session}")));
                web.accounts.identify(session, CredentialKind::Session).await?
            }
            (None, None) => None,
        };
        if let Some(signed) = signed {
            (self.person, self.signed) = (signed.user.as_person(), Some(Box::new(signed)));
        }
        Ok(())
    }

    fn check_access(&self, access: Access) -> Result<()> {
        match access {
            Access::Service if self.is_service => Ok(()),
            _ if self.person.role == Role::Guest => Err(Error(
                StatusCode::UNAUTHORIZED,
                match access {
                    Access::Service => Notice::plain("Send `Authorization: Bearer KEY`, with API_SERVER_KEY."),
                    _ => notice!(
                        "Sign in, or send `Authorization: Bearer TOKEN`, with a token of yours, BANTO_API_TOKEN or the one in the home's api-token file.",
                        "サインインするか、自分のトークン、BANTO_API_TOKEN、ホームの api-token のいずれかを `Authorization: Bearer TOKEN` で送ってください。"
                    ),
                },
            )),
            Access::Anyone | Access::SignedIn => Ok(()),
            _ if self.must_change_password() => Err(Error::forbidden(notice!(
                "First change the password that you were given.",
                "先に、発行されたパスワードを変更してください。"
            ))),
            Access::Admin | Access::Service if !self.is_admin() => Err(Error::for_admins()),
            Access::Member | Access::Admin | Access::Service => Ok(()),
        }
    }

    /// Browsers say which site a request comes from. Another port of this host is another site too.
    fn check_site(&self, headers: &HeaderMap) -> Result<()> {
        let is_own_site = match (text(headers, "sec-fetch-site"), text(headers, ORIGIN.as_str())) {
            (Some(site), _) => site == "same-origin",
            (None, origin) => origin.is_none_or(|origin| origin.eq_ignore_ascii_case(&self.origin)),
        };
        let has_token =
            self.csrf.as_ref().is_none_or(|own| text(headers, "x-csrf-token").is_some_and(|given| is_same(given, own)));
        match is_own_site && has_token {
            true => Ok(()),
            false => Err(Error::forbidden(notice!(
                "This did not come from the console's own page. Load the page again. Behind a proxy, set PUBLIC_URL.",
                "コンソールのページ以外からの要求です。ページを読み込み直してください。プロキシ経由の場合は PUBLIC_URL を設定してください。"
            ))),
        }
    }

    /// With the prefix, no other host of the same domain can set it.
    pub fn cookie_name(&self) -> &'static str {
        if self.web.config.is_secure() { "__Host-banto_session" } else { "banto_session" }
    }

    pub fn store(&self) -> &Store {
        self.web.runtime.store()
    }

    pub fn is_admin(&self) -> bool {
        self.person.is_admin()
    }

    pub fn user(&self) -> Option<&User> {
        self.signed.as_ref().map(|signed| &signed.user)
    }

    pub fn must_change_password(&self) -> bool {
        self.user().is_some_and(|user| matches!(user.login, Login::Password { must_change: true, .. }))
    }

    /// The accounts whose runs they may see. `None` is everyone's.
    pub fn scope(&self) -> Option<Vec<String>> {
        (!self.is_admin()).then(|| self.user().map_or_else(|| vec![self.person.id.to_string()], User::accounts))
    }

    pub fn may_see(&self, account: &PersonId) -> bool {
        self.scope().is_none_or(|own| own.contains(&account.as_str().to_lowercase()))
    }

    /// The path's last parameter.
    pub fn id(&self) -> &str {
        self.params.last().map_or("", String::as_str)
    }

    /// The conversation that the path names. Whatever a member names is one of their own.
    pub fn conversation(&self) -> ConversationId {
        let named = ConversationId::new(self.id());
        let is_as_named = self.is_admin() || named.owner().as_ref() == Some(&self.person.id);
        if is_as_named { named } else { self.own_conversation(self.id()) }
    }

    pub fn own_conversation(&self, name: &str) -> ConversationId {
        ConversationId::new(format!("{}:{name}", self.person.id))
    }

    /// One of two wordings, in their language.
    pub fn t<'a>(&self, english: &'a str, japanese: &'a str) -> &'a str {
        if self.lang == Lang::Japanese { japanese } else { english }
    }

    pub fn say(&self, notice: Notice) -> String {
        if self.lang == Lang::Japanese { notice.japanese } else { notice.english }
    }
}

/// The last address that a trusted proxy vouches for. Anything before it is the client's own word.
fn client_address(web: &Web, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let lists = headers.get_all("x-forwarded-for").into_iter().map(|list| list.to_str().unwrap_or_default());
    let hops = lists.flat_map(|list| list.split(',')).rev().map(str::trim);
    let mut hops = hops.map(|hop| hop.parse().or_else(|_| hop.parse().map(|hop: SocketAddr| hop.ip())));
    let mut address = peer.to_canonical();
    while web.config.proxies.iter().any(|range| range.0.contains(&address))
        && let Some(Ok(hop)) = hops.next()
    {
        address = IpAddr::to_canonical(&hop);
    }
    address
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Another program on the same host may have left cookies that are not ASCII.
fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let pairs = headers.get_all(COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok())
        .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

fn is_same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}
