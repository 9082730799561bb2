//! Users who come from coding_agent, and their model keys as it encrypted them.

use banto_core::{PersonId, Secret, notice};
use banto_store::{Preferences, User};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde_json::{Value, json};

use crate::users::{checked_ties, checked_username};
use crate::{Accounts, Denied, Result};

/// What it encrypts with when no key is set.
const BUILT_IN_KEY: &str = "dev-encryption-key-32-bytes!!";
const TAG_BYTES: usize = 16;

/// What may change about a user in coding_agent between two imports.
#[derive(Clone, Copy)]
pub enum Detail {
    Name,
    Email,
    Role,
    Activity,
    Login,
    Model,
    Prompt,
}

impl Detail {
    pub const ALL: [Self; 7] =
        [Self::Name, Self::Email, Self::Role, Self::Activity, Self::Login, Self::Model, Self::Prompt];

    pub fn name(self) -> &'static str {
        ["name", "email", "role", "being active", "sign-in", "model", "prompt"][self as usize]
    }

    pub fn of(self, user: &User) -> Value {
        match self {
            Self::Name => json!(user.display_name),
            Self::Email => json!(user.email),
            Self::Role => json!(user.is_admin),
            Self::Activity => json!(user.is_active),
            Self::Login => json!(user.login),
            Self::Model => json!(user.preferences.model),
            Self::Prompt => json!(user.preferences.prompt),
        }
    }
}

impl Accounts {
    /// With their password's hash as it is, whatever today's rules for passwords are.
    pub async fn adopt_user(&self, user: User) -> Result<User> {
        let (username, ties) = (checked_username(&user.username)?, checked_ties(user.ties.clone()).unwrap_or_default());
        let user = self.parts.store.add_user(User { username, ties, ..user }).await??;
        self.parts.store.introduce(&user.person, &user.display_name).await?;
        Ok(user)
    }

    /// Gives `user` this detail as `old` has it, and leaves the rest. `provider` is the service that they used there.
    pub async fn adopt_detail(&self, user: &User, detail: Detail, old: User, provider: &str) -> Result<()> {
        let person = &user.person;
        let user = match detail {
            Detail::Name => self.change(person, |user| user.display_name = old.display_name).await,
            Detail::Email => self.change(person, |user| user.email = old.email).await,
            Detail::Role => self.change(person, |user| user.is_admin = old.is_admin).await,
            Detail::Activity => self.change(person, |user| user.is_active = old.is_active).await,
            Detail::Login => self.set_login(user, old.login, None).await,
            Detail::Model if !is_same_service(&user.preferences, provider) => Err(Denied::Wrong(notice!(
                "Their model has changed there, but they use another service here.",
                "移行元でモデルが変わりましたが、こちらでは別のサービスを使っています。"
            ))),
            Detail::Model => self.change(person, |user| user.preferences.model = old.preferences.model).await,
            Detail::Prompt => self.change(person, |user| user.preferences.prompt = old.preferences.prompt).await,
        }?;
        Ok(self.parts.store.introduce(person, &user.display_name).await?)
    }

    /// `provider` is whose key it is. Unless this one `replaces` an earlier one, a key that they have entered since stands.
    pub async fn adopt_model_key(&self, person: &PersonId, provider: &str, key: &Secret, replaces: bool) -> Result<()> {
        let sealed = self.seal(person, key).map_err(Denied::Unavailable)?;
        let keep = |user: &mut User| {
            let own = &mut user.preferences;
            if is_same_service(own, provider) && (replaces || own.sealed_key.is_none()) {
                (own.provider, own.sealed_key) = (Some(provider.into()), Some(sealed));
            }
        };
        self.change(person, keep).await.map(drop)
    }
}

/// A key or a model's name must not go to another service or address that they have chosen since.
fn is_same_service(own: &Preferences, provider: &str) -> bool {
    own.base_url.is_none() && own.provider.as_deref().is_none_or(|own| own == provider)
}

/// `stored` is the nonce, the tag and the ciphertext, in base64. The key is 32 bytes in base64, or else its own bytes.
pub fn open_old_key(encryption_key: Option<&str>, stored: &str) -> Option<Secret> {
    let text = encryption_key.unwrap_or(BUILT_IN_KEY);
    let letters = text.replace(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c), "");
    let mut key = BASE64_STANDARD.decode(letters).ok().filter(|key| key.len() == 32).unwrap_or_else(|| text.into());
    key.resize(32, 0);
    let stored = BASE64_STANDARD.decode(stored).ok()?;
    let (nonce, rest) = stored.split_first_chunk::<NONCE_LEN>()?;
    let (tag, ciphertext) = rest.split_at_checked(TAG_BYTES)?;
    let (cipher, mut bytes) = (LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).ok()?), [ciphertext, tag].concat());
    let plain = cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut bytes).ok()?;
    Some(Secret::new(std::str::from_utf8(plain).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// coding_agent's own code accepts each of these.
    #[test]
    fn each_form_of_the_key_opens_what_it_encrypted() {
        let hexadecimal = "00112233445566778899aabbccddeeff".repeat(2);
        let cases = [
            (Some("AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="), "gR2IHKfD5csk2xgh9H618ZV5EV0pri/TDgiquGID7e5AnGg="),
            (Some("sample-passphrase"), "Jh0azKy8MDxzRQ/UwSIvM5z4zK+YQum1nG5fQVdPOOY9too="),
            (Some(hexadecimal.as_str()), "2SLr6aTbsOTdJIqMXjMLGrUimZTs85e6hhnwtyG/CvhrXU8="),
            (None, "DJuLWlfyWWAI8UbY9d5oYr+diHk+tUkYkdrgQzkR/Yx6Lvg="),
        ];
        for (key, rest) in cases {
            let stored = format!("oKGio6Slpqeoqaqr{rest}");
            assert_eq!(open_old_key(key, &stored), Some(Secret::new("sample-llm-key-0001")));
            assert_eq!(open_old_key(Some("another"), &stored), None);
        }
    }
}
