//! OAuth 1.0a signatures, as RFC 5849 has them.

use banto_core::Secret;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::hmac;

use crate::api::encode;

#[derive(Clone, Debug)]
pub(crate) struct Keys {
    pub api_key: Secret,
    pub api_secret: Secret,
    pub token: Secret,
    pub token_secret: Secret,
}

impl Keys {
    /// The `Authorization` header. `url` has no query, and a JSON body is not signed.
    pub fn authorize(&self, method: &str, url: &str, query: &[(&str, &str)]) -> String {
        let nonce = banto_core::unique_id().replace('-', "");
        self.header(method, url, query, &nonce, &jiff::Timestamp::now().as_second().to_string())
    }

    fn header(&self, method: &str, url: &str, parameters: &[(&str, &str)], nonce: &str, second: &str) -> String {
        let own = [
            ("oauth_consumer_key", self.api_key.expose()),
            ("oauth_nonce", nonce),
            ("oauth_signature_method", "HMAC-SHA1"),
            ("oauth_timestamp", second),
            ("oauth_token", self.token.expose()),
            ("oauth_version", "1.0"),
        ];
        let mut all = Vec::from_iter(own.iter().chain(parameters).map(|(name, value)| (encode(name), encode(value))));
        all.sort();
        let all = Vec::from_iter(all.iter().map(|(name, value)| format!("{name}={value}"))).join("&");
        let key = [&self.api_secret, &self.token_secret].map(|secret| encode(secret.expose())).join("&");
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key.as_bytes());
        let signature = BASE64_STANDARD.encode(hmac::sign(&key, [method, url, &all].map(encode).join("&").as_bytes()));
        let fields = own.into_iter().chain([("oauth_signature", signature.as_str())]);
        format!(
            "OAuth {}",
            Vec::from_iter(fields.map(|(name, value)| format!("{name}=\"{}\"", encode(value)))).join(", ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are those of "Creating a signature" in X's documentation.
    #[test]
    fn the_signature_matches_the_published_example() {
        let keys = Keys {
            api_key: Secret::new("xvz1evFS4wEEPTGEFPHBog"),
            api_secret: Secret::new("kAcSOqF21Fu85e7zjz7ZN2U4ZRhfV3WpwPAoE3Z7kBw"),
            token: Secret::new("370773112-GmHxMAgYyLbNEtIKZeRNFsMKPR9EyMZeS9weJAEb"),
            token_secret: Secret::new("LswwdoUaIvS8ltyTt5jkRh4J50vUPVVHtR2YPi5kE"),
        };
        let parameters =
            [("status", "Hello Ladies + Gentlemen, a signed OAuth request!"), ("include_entities", "true")];
        let (url, nonce) = ("https://api.x.com/1.1/statuses/update.json", "kYjzVBB8Y0ZFabxSWbWovY3uYSQ2pTgmZeNu2VS4cg");
        let header = keys.header("POST", url, &parameters, nonce, "1318622958");
        assert!(header.ends_with(r#"oauth_signature="Ls93hJiZbQ3akF3HF3x1Bz8%2FzU4%3D""#), "{header}");
    }
}
