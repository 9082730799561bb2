//! Checks a name and a password, here or in the directory, within the limits on attempts.

use std::net::IpAddr;
use std::time::Duration;

use banto_core::crypto::sha256;
use banto_core::{Secret, notice, now_ms};
use banto_store::{AttemptLimits, CredentialKind, Login, User, Vouched};

use crate::directory::{Directory, Entry};
use crate::users::checked_username;
use crate::{Accounts, Denied, Result, Signed};

const ATTEMPTS: AttemptLimits =
    AttemptLimits { window: Duration::from_secs(15 * 60), for_name_at_address: 5, for_name_or_address: 50 };
const MAX_FIELD_BYTES: usize = 512;
/// How long those who are signed in stay so while the directory is away.
const OUTAGE_PATIENCE_MS: i64 = 12 * 3600 * 1000;

impl Accounts {
    /// Returns a session. Every kind of failure gets the same words, so that they tell nothing about the name.
    pub async fn sign_in(&self, username: &str, password: &str, from: IpAddr) -> Result<Secret> {
        let (store, name) = (&self.parts.store, username.trim().to_lowercase());
        self.count_attempt(&name, from).await?;
        let is_plausible = |text: &str| (1..=MAX_FIELD_BYTES).contains(&text.len()) && !text.contains('\0');
        let user = match is_plausible(&name) && is_plausible(password) {
            true => self.prove(&name, password).await?.filter(|user| user.is_active),
            false => None,
        };
        let refused = || {
            tracing::warn!("a sign-in from {from} was refused");
            Denied::Unproven(notice!(
                "The name or the password is wrong, or this account may not sign in.",
                "名前かパスワードが違うか、このアカウントではサインインできません。"
            ))
        };
        let user = user.ok_or_else(refused)?;
        let session = self.issue(&user.person, CredentialKind::Session, "").await?;
        // The password may have been changed while it was being checked. Nobody is given that session, then.
        let stored = store.user_for(&user.person).await?.ok_or_else(refused)?;
        if matches!(user.login, Login::Password { .. }) && stored.login != user.login {
            return Err(refused());
        }
        store.forget_attempts(&sha256(&name), Some(&network(from))).await?;
        tracing::info!("{} signed in from {from}", user.person);
        Ok(session)
    }

    /// Ends the user's other sessions, and their tokens.
    pub async fn change_password(&self, signed: &Signed, current: &str, new: &str, from: IpAddr) -> Result<()> {
        let Login::Password { hash, .. } = &signed.user.login else {
            return Err(Denied::Wrong(notice!(
                "Your password is the directory's, so change it there.",
                "パスワードはディレクトリで管理されています。そちらで変更してください。"
            )));
        };
        self.count_attempt(&signed.user.username, from).await?;
        if !self.verify(current, hash.as_deref()).await? {
            return Err(Denied::Wrong(notice!("The current password is wrong.", "現在のパスワードが違います。")));
        }
        self.parts.store.forget_attempts(&sha256(&signed.user.username), Some(&network(from))).await?;
        if new == current {
            return Err(Denied::Wrong(notice!("Choose another password.", "現在と違うパスワードにしてください。")));
        }
        let login = Login::Password { hash: Some(self.hash(new).await?), must_change: false };
        self.set_login(&signed.user, login, Some(&signed.credential.id)).await.map(drop)
    }

    /// Whoever had the old password loses all that they got with it. `kept` is the id of the one credential that stays.
    pub(crate) async fn set_login(&self, user: &User, login: Login, kept: Option<&str>) -> Result<User> {
        let user = self.change(&user.person, |user| user.login = login).await?;
        self.parts.store.remove_credentials(&user.person, kept).await?;
        self.parts.store.forget_attempts(&sha256(&user.username), None).await?;
        Ok(user)
    }

    /// The user as the settings and the directory have them now. `None` if they may no longer get in.
    pub(crate) async fn still_admitted(&self, user: User) -> Result<Option<User>> {
        let (checked_at, config) = match (&user.login, &self.config.directory) {
            (Login::Password { .. }, _) => return Ok(self.config.passwords.is_enabled.then_some(user)),
            (Login::Directory { .. }, None) => return Ok(None),
            (Login::Directory(vouched), Some(config)) => (vouched.checked_at, config),
        };
        let (age, recheck) = (now_ms() - checked_at, config.recheck.as_millis() as i64);
        let is_excused = age < recheck + OUTAGE_PATIENCE_MS;
        // While it is away, only one request in each period waits for it.
        if age < recheck || (is_excused && now_ms() - *crate::lock(&self.directory_failed_at) < recheck) {
            return Ok(Some(user));
        }
        match async { Directory::open(config, &self.parts.net).await?.find_again(user.directory_name()).await }.await {
            Ok(Some(entry)) if is_entry_of(&user, &entry) => self.refresh(&user, entry).await.map(Some),
            Ok(_) => {
                tracing::info!("{} is signed out, because the directory no longer lets them in", user.person);
                let shut_out = |user: &mut User| {
                    if let Login::Directory(vouched) = &mut user.login {
                        vouched.is_shut_out = true;
                    }
                };
                self.change(&user.person, shut_out).await.map(|_| None)
            }
            Err(why) => {
                *crate::lock(&self.directory_failed_at) = now_ms();
                let away = directory_away(&why);
                if is_excused { Ok(Some(user)) } else { Err(away) }
            }
        }
    }

    async fn count_attempt(&self, name: &str, from: IpAddr) -> Result<()> {
        let minutes = ATTEMPTS.window.as_secs() / 60;
        match self.parts.store.begin_attempt(&sha256(name), &network(from), ATTEMPTS).await? {
            true => Ok(()),
            false => Err(Denied::TooManyAttempts(notice!(
                "Too many attempts have failed. Try again in {minutes} minutes.",
                "失敗が続いたため、{minutes} 分後にもう一度お試しください。"
            ))),
        }
    }

    /// A local user's password is never sent to the directory, and the directory never signs a local user in.
    async fn prove(&self, name: &str, password: &str) -> Result<Option<User>> {
        let (store, known) = (&self.parts.store, self.parts.store.user_named(name).await?);
        let local = known.as_ref().and_then(|user| match &user.login {
            Login::Password { hash, .. } => Some(hash.as_deref()),
            Login::Directory { .. } => None,
        });
        let is_proven = self.config.passwords.is_enabled && self.verify(password, local.flatten()).await?;
        let Some(config) = self.config.directory.as_ref().filter(|_| local.is_none()) else {
            return Ok(known.filter(|_| is_proven));
        };
        let ask = async {
            let mut directory = Directory::open(config, &self.parts.net).await?;
            let Some(entry) = directory.find(name).await? else { return Ok(None) };
            Ok::<_, String>(directory.has_password(&entry, password).await?.then_some(entry))
        };
        let Some(entry) = ask.await.map_err(|why| directory_away(&why))? else { return Ok(None) };
        let (users, uid) = (store.users().await?, entry.uid.to_lowercase());
        let user = match users.into_iter().find(|user| user.directory_name() == uid) {
            Some(user) => user,
            None if store.user_named(&uid).await?.is_some() => return Ok(None),
            None => {
                store.add_user(User::new(checked_username(&entry.uid)?, Login::Directory(Vouched::default()))).await??
            }
        };
        if !is_entry_of(&user, &entry) {
            tracing::warn!("the directory's {} cannot sign in until another user of that name is deleted", entry.uid);
            return Ok(None);
        }
        self.refresh(&user, entry).await.map(Some)
    }

    async fn refresh(&self, user: &User, entry: Entry) -> Result<User> {
        let refresh = |user: &mut User| {
            user.display_name = entry.display_name.unwrap_or_else(|| user.username.clone());
            user.is_admin = entry.is_admin.unwrap_or(user.is_admin);
            let uid = Some(user.directory_name().to_owned()).filter(|uid| *uid != user.username);
            user.login = Login::Directory(Vouched { checked_at: now_ms(), entry: entry.id, uid, is_shut_out: false });
            user.email = entry.email;
        };
        let user = self.change(&user.person, refresh).await?;
        self.parts.store.introduce(&user.person, &user.display_name).await?;
        Ok(user)
    }
}

fn is_entry_of(user: &User, entry: &Entry) -> bool {
    matches!(&user.login, Login::Directory(vouched) if vouched.entry.is_none() || vouched.entry == entry.id)
}

/// The cause goes to the log, since whoever is signing in may be anyone.
fn directory_away(why: &str) -> Denied {
    tracing::error!("the directory: {why}");
    Denied::Unavailable(notice!(
        "The directory cannot be asked just now. The operator can see why with `banto doctor`.",
        "現在ディレクトリに問い合わせできません。原因は運用者が `banto doctor` で確認できます。"
    ))
}

/// One IPv6 customer has a whole /64.
fn network(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("{:x}", address.to_bits() >> 64),
    }
}
