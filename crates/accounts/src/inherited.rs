//! Users who come from coding_agent, and their model keys as it encrypted them.

use banto_core::{PersonId, Secret};
use banto_store::User;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::users::{checked_ties, checked_username};
use crate::{Accounts, Denied, Result};

/// What it encrypts with when no key is set.
const BUILT_IN_KEY: &str = "dev-encryption-key-32-bytes!!";
const TAG_BYTES: usize = 16;

impl Accounts {
    /// With their password's hash as it is, whatever today's rules for passwords are.
    pub async fn adopt_user(&self, user: User) -> Result<User> {
        let (username, ties) = (checked_username(&user.username)?, checked_ties(user.ties.clone()).unwrap_or_default());
        let user = self.parts.store.add_user(User { username, ties, ..user }).await??;
        self.parts.store.introduce(&user.person, &user.display_name).await?;
        Ok(user)
    }

    /// `provider` is whose key it is.
    pub async fn adopt_model_key(&self, person: &PersonId, provider: &str, key: &Secret) -> Result<()> {
        let sealed = self.seal(person, key).map_err(Denied::Unavailable)?;
        let keep = |user: &mut User| {
            let own = &mut user.preferences;
            // One that they have entered since, or an address that they have chosen, stands.
            if own.sealed_key.is_none() && own.base_url.is_none() && own.provider.is_none() {
                (own.provider, own.sealed_key) = (Some(provider.into()), Some(sealed));
            }
        };
        self.change(person, keep).await.map(drop)
    }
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
