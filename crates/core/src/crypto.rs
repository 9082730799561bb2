//! Hashes, and secrets at rest.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::{SHA256, digest};
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::rand::{SecureRandom, SystemRandom};

use crate::Secret;

/// After it, in base64: the nonce, the ciphertext and the tag.
const FORMAT: &str = "v1:";

/// In hexadecimal.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    short_sha256(bytes, SHA256.output_len())
}

/// Its first `length` bytes.
pub fn short_sha256(bytes: impl AsRef<[u8]>, length: usize) -> String {
    hex(&digest(&SHA256, bytes.as_ref()).as_ref()[..length])
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `None` if the system gives no random numbers.
pub fn random<const N: usize>() -> Option<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).ok().map(|()| bytes)
}

/// With AES-256-GCM. It opens only for the same `owner`, so it cannot be moved to another's row. `None` as for [`random`].
pub fn seal(key: &Secret, owner: &str, secret: &Secret) -> Option<String> {
    let (nonce, mut bytes) = (random::<NONCE_LEN>()?, secret.expose().as_bytes().to_vec());
    cipher(key)?.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(owner), &mut bytes).ok()?;
    Some(format!("{FORMAT}{}", BASE64_STANDARD.encode([&nonce[..], &bytes].concat())))
}

pub fn open(key: &Secret, owner: &str, sealed: &str) -> Option<Secret> {
    let mut bytes = BASE64_STANDARD.decode(sealed.strip_prefix(FORMAT)?).ok()?;
    let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
    let plain = cipher(key)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(owner), rest).ok()?;
    Some(Secret::new(std::str::from_utf8(plain).ok()?))
}

/// The salt and the label are part of the stored format.
fn cipher(key: &Secret) -> Option<LessSafeKey> {
    let extracted = Salt::new(HKDF_SHA256, b"banto").extract(key.expose().as_bytes());
    Some(LessSafeKey::new(UnboundKey::from(extracted.expand(&[b"model keys"], &AES_256_GCM).ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value was made with Python's `cryptography`, so it also pins the stored format.
    #[test]
    fn a_sealed_secret_opens_only_with_its_key_and_for_its_owner() {
        let sealed = "v1:AAECAwQFBgcICQoLpF2o9v1izdAln365Ox1umnripiPy9hTB4Lw=";
        let open = |key, owner| open(&Secret::new(key), owner, sealed);
        assert_eq!(open("sixteen-or-more-characters", "console:alice"), Some(Secret::new("sk-made-up")));
        assert_eq!(open("sixteen-or-more-characters", "console:bob"), None);
        assert_eq!(open("sixteen-or-more-characterz", "console:alice"), None);
    }
}
