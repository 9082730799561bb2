//! Sessions, personal API tokens and one-time links.

use std::time::Duration;

use banto_core::crypto::sha256;
use banto_core::{Person, PersonId, Role, Secret, notice, unique_id};
use banto_store::{Credential, CredentialKind, Login, User};

use crate::users::{checked_name, checked_username};
use crate::{Accounts, Denied, Result, random_secret};

pub const SESSION_LIFE: Duration = Duration::from_secs(14 * 24 * 3600);
const LINK_LIFE: Duration = Duration::from_secs(24 * 3600);
/// For each user. Another session ends the oldest, and another token is refused.
const MOST_AT_ONCE: usize = 20;

/// A user who has shown who they are.
#[derive(Clone, Debug)]
pub struct Signed {
    pub user: User,
    pub credential: Credential,
}

impl Accounts {
    /// `None` unless it is of this kind and in force, and its user may still get in.
    pub async fn identify(&self, secret: &str, kind: CredentialKind) -> Result<Option<Signed>> {
        let store = &self.parts.store;
        let Some(credential) = store.credential(&sha256(secret), kind).await? else { return Ok(None) };
        let Some(user) = store.user_for(&credential.person).await?.filter(|user| user.role() != Role::Guest) else {
            return Ok(None);
        };
        Ok(self.still_admitted(user).await?.map(|user| Signed { user, credential }))
    }

    /// It can do what its user can, and is shown this once.
    pub async fn new_token(&self, user: &User, label: &str) -> Result<Secret> {
        if self.parts.store.credentials(&user.person, CredentialKind::Token).await?.len() >= MOST_AT_ONCE {
            return Err(Denied::Wrong(notice!(
                "You can have {MOST_AT_ONCE} tokens. Revoke one first.",
                "トークンは {MOST_AT_ONCE} 個までです。先にどれかを失効させてください。"
            )));
        }
        self.issue(&user.person, CredentialKind::Token, &checked_name(label)?).await
    }

    /// The secret of a link with which the user sets a password. Any earlier link stops working.
    pub async fn new_link(&self, user: &User) -> Result<Secret> {
        if !(user.is_active && self.config.passwords.is_enabled && matches!(user.login, Login::Password { .. })) {
            return Err(Denied::Wrong(notice!(
                "A link is only for an active user with a local password.",
                "リンクを発行できるのは、ローカルのパスワードを使う有効なユーザーだけです。"
            )));
        }
        self.issue(&user.person, CredentialKind::Link, "").await
    }

    /// The same for making the first admin. `None` if there is an admin, or passwords are off.
    pub async fn first_admin_link(&self) -> Result<Option<Secret>> {
        if self.parts.store.has_admin().await? || !self.config.passwords.is_enabled {
            return Ok(None);
        }
        self.issue(&PersonId::new(""), CredentialKind::Link, "").await.map(Some)
    }

    /// Sets the password and returns a session. Only the first admin chooses their `username`.
    pub async fn use_link(&self, secret: &str, username: &str, password: &str) -> Result<Secret> {
        let store = &self.parts.store;
        let spent = || {
            Denied::Unproven(notice!(
                "This link has been used or has expired. An admin, or `banto users link`, can make another.",
                "このリンクは使用済みか期限切れです。管理者に頼むか、`banto users link` で作り直してください。"
            ))
        };
        let link = store.credential(&sha256(secret), CredentialKind::Link).await?.ok_or_else(spent)?;
        let user = store.user_for(&link.person).await?;
        let username = user.as_ref().map_or_else(|| checked_username(username), |user| Ok(user.username.clone()))?;
        if user.is_none() && store.user_named(&username).await?.is_some() {
            return Err(banto_store::Clash::Username.into());
        }
        let login = Login::Password { hash: Some(self.hash(password).await?), must_change: false };
        if (user.is_none() && store.has_admin().await?) || !store.remove_credential(&link.person, &link.id).await? {
            return Err(spent());
        }
        let user = match user {
            Some(user) => self.set_login(&user, login, None).await?,
            None => {
                let user = store.add_user(User { is_admin: true, ..User::new(username, login) }).await??;
                store.introduce(&user.person, &user.display_name).await?;
                // Whoever could read the link runs banto, so they are the terminal's user too.
                store.link(&user.person, &Person::operator().id, Some("the first admin")).await?;
                user
            }
        };
        self.issue(&user.person, CredentialKind::Session, "").await
    }

    pub(crate) async fn issue(&self, person: &PersonId, kind: CredentialKind, label: &str) -> Result<Secret> {
        let (life, kept) = match kind {
            CredentialKind::Session => (Some(SESSION_LIFE), MOST_AT_ONCE - 1),
            CredentialKind::Token => (None, MOST_AT_ONCE),
            CredentialKind::Link => (Some(LINK_LIFE), 0),
        };
        let secret = random_secret().map_err(Denied::Unavailable)?;
        let new = Credential { id: unique_id(), kind, person: person.clone(), label: label.into(), created_at: 0 };
        self.parts.store.add_credential(&sha256(secret.expose()), &new, life, kept as i64).await?;
        Ok(secret)
    }
}
