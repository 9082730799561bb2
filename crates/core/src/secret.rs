//! Keys and tokens, and keeping them out of text.

use std::fmt;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::settings::{Value, is_plain_word};

const HIDDEN: &str = "[hidden]";

/// Text that never shows in `Debug` or `Display`.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Value for Secret {
    fn parse(text: &str) -> Result<Self, String> {
        // Secrets travel in HTTP headers.
        if text.chars().all(|c| c.is_ascii_graphic() || c == ' ') {
            Ok(Self::new(text))
        } else {
            Err("it holds a line break or a character outside ASCII; paste it again".into())
        }
    }

    fn secrets(&self) -> Vec<&str> {
        // The token of an `Authorization` header may turn up without its scheme.
        vec![self.0.trim_start_matches("Bearer ")]
    }
}

/// A server's password, which may have any character in it, or be an ordinary word.
#[derive(Clone, Debug)]
pub struct Password(pub Secret);

impl fmt::Display for Password {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Value for Password {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(Secret::new(text)))
    }

    fn secrets(&self) -> Vec<&str> {
        [self.0.expose()].into_iter().filter(|password| !is_plain_word(password)).collect()
    }
}

/// Replaces every known secret in a text.
#[derive(Clone, Default)]
pub struct Redactor(Arc<[String]>);

impl Redactor {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        Self::default().and(secrets)
    }

    pub fn with(&self, secret: &Secret) -> Self {
        self.and([secret.0.clone()])
    }

    fn and(&self, more: impl IntoIterator<Item = String>) -> Self {
        // Local servers take any word as a key, and hiding that word would mangle ordinary text.
        let is_real = |secret: &String| secret.len() >= 8 && !["lm-studio", "not-needed"].contains(&secret.as_str());
        // Some text is JSON already when it is redacted.
        let spellings = |secret: String| [secret.replace('\\', "\\\\").replace('"', "\\\""), secret];
        let mut secrets = Vec::from_iter(more.into_iter().filter(is_real).flat_map(spellings).chain(self.0.to_vec()));
        // One secret may contain another.
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
        Self(secrets.into())
    }

    pub fn redact(&self, text: impl Into<String>) -> String {
        let hide =
            |text: String, secret: &String| if text.contains(secret) { text.replace(secret, HIDDEN) } else { text };
        self.0.iter().fold(text.into(), hide)
    }

    pub fn redact_in_place(&self, text: &mut String) {
        *text = self.redact(std::mem::take(text));
    }

    /// Every text in it, however deep.
    pub fn redact_json(&self, value: &mut Json) {
        match value {
            Json::String(text) => self.redact_in_place(text),
            Json::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Json::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            _ => {}
        }
    }

    /// For a text that was cut or is still growing: also drops an end that may be the start of a secret.
    pub fn redact_unfinished(&self, text: &str) -> String {
        let mut text = self.redact(text);
        text.truncate(self.doubt_from(&text, 4));
        text
    }

    /// For a text that is passed on in pieces: takes all of it but an end that may be the start of a secret.
    pub fn take_settled(&self, growing: &mut String) -> String {
        let mut settled = self.redact(std::mem::take(growing));
        *growing = settled.split_off(self.doubt_from(&settled, 1));
        settled
    }

    /// Where the text ends with at least `least` bytes of a secret's start, or else its length.
    fn doubt_from(&self, text: &str, least: usize) -> usize {
        let starts = self.0.iter().flat_map(|secret| (least..secret.len()).filter_map(|end| secret.get(..end)));
        text.len() - starts.filter(|start| text.ends_with(start)).map(str::len).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_inside_json_too() {
        let secret = r#"made"up\password"#;
        let redactor = Redactor::new([secret.to_owned()]).with(&Secret::new("made-up-second"));
        assert_eq!(redactor.0.len(), 3);
        let json = redactor.redact(serde_json::json!({"said": secret}).to_string());
        assert_eq!(json, r#"{"said":"[hidden]"}"#);
    }

    #[test]
    fn a_secret_that_comes_in_pieces_is_passed_on_hidden() {
        let (redactor, text) = (Redactor::new(["sk-made-up-key".to_owned()]), "Ask sk-made-up-key, or sk-m.");
        for size in 1..text.len() {
            let (mut growing, mut passed) = (String::new(), String::new());
            for piece in text.as_bytes().chunks(size) {
                growing += std::str::from_utf8(piece).unwrap();
                passed += &redactor.take_settled(&mut growing);
            }
            assert_eq!(passed, "Ask [hidden], or sk-m.");
        }
    }
}
