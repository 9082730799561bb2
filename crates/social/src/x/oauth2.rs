//! OAuth 2 tokens that X replaces at each refresh. A refresh token works once, so one process uses it, and stores what it
//! gets before it does anything else.

use std::time::Duration;

use banto_core::Secret;
use banto_net::Method;
use banto_net::header::CONTENT_TYPE;
use banto_store::{Refresh, Store, TokenLine, Tokens, persist};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::digest::{SHA256, digest};

use crate::api::{Api, encode, optional};
use crate::provider::{Fault, Result, Trouble};

const PATIENCE: Duration = Duration::from_secs(12);
/// A process that dies while it refreshes holds the others up for this long.
const TURN: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(200);

/// As the settings have it.
#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub client_id: String,
    /// Only a confidential client has one.
    pub client_secret: Option<Secret>,
    pub access: Secret,
    pub refresh: Secret,
}

#[derive(Clone)]
pub(crate) struct Rotation {
    pub api: Api,
    pub store: Store,
    pub grant: Grant,
}

impl Rotation {
    pub async fn token(&self) -> Result<String> {
        Ok(self.store.access_token(&self.line()).await?)
    }

    /// Returns a token other than the one that was `refused`.
    pub async fn replace(&self, refused: &str) -> Result<String> {
        loop {
            match self.store.begin_refresh(&self.line(), refused, TURN).await? {
                Refresh::Done(access) => return Ok(access),
                Refresh::Busy => tokio::time::sleep(POLL).await,
                // In a task of its own, since a run that is stopped now would take the only copy with it.
                Refresh::Yours(token) => {
                    let rotated = tokio::spawn(self.clone().rotate(token)).await;
                    return rotated.unwrap_or_else(|_| Err(Fault::later("X's token was not renewed.")));
                }
            }
        }
    }

    async fn rotate(self, token: String) -> Result<String> {
        let (fresh, line) = (self.ask_for_tokens(token).await, self.line());
        persist(|| self.store.end_refresh(&line, fresh.as_ref().ok())).await?;
        fresh.map(|tokens| tokens.access).map_err(|fault| match fault.trouble {
            Trouble::Refused(_) | Trouble::SignedOut => Fault {
                trouble: Trouble::SignedOut,
                why: format!("X's token cannot be renewed. {} Authorise the app again, and set the new X_ACCESS_TOKEN and X_REFRESH_TOKEN.", fault.why),
            },
            Trouble::Later(_) => fault,
            // The request that needed the token was certainly not carried out.
            Trouble::Unsure => Fault::later(fault.why),
        })
    }

    async fn ask_for_tokens(&self, token: String) -> Result<Tokens> {
        let Grant { client_id, client_secret, .. } = &self.grant;
        let form = format!("grant_type=refresh_token&refresh_token={}", encode(&token));
        let request = self.api.request(Method::POST, "/2/oauth2/token", &[]).timeout(PATIENCE);
        let request = match client_secret {
            Some(secret) => request.basic_auth(client_id, Some(secret.expose())).body(form),
            None => request.body(format!("{form}&client_id={}", encode(client_id))),
        };
        let answer = self.api.send(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")).await;
        // The redactor knows only the tokens in the settings.
        let answer = answer.map_err(|fault| Fault { why: fault.why.replace(&token, "[hidden]"), ..fault })?;
        Ok(Tokens {
            access: self.api.id(&answer["access_token"])?,
            refresh: optional(&answer["refresh_token"]).unwrap_or(token),
        })
    }

    /// A new refresh token in the settings begins another.
    fn line(&self) -> TokenLine {
        let first = Tokens { access: self.grant.access.expose().into(), refresh: self.grant.refresh.expose().into() };
        TokenLine { origin: format!("x/{}", BASE64_STANDARD.encode(digest(&SHA256, first.refresh.as_bytes()))), first }
    }
}
