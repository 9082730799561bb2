//! Local passwords: what makes one good enough, and bcrypt, which coding_agent's stored hashes use too.

use banto_core::crypto::random;
use banto_core::{Notice, notice};

use crate::config::PasswordRules;
use crate::{Accounts, Denied, Result, no_randomness};

/// bcrypt reads no further.
pub(crate) const MAX_PASSWORD_BYTES: usize = 72;

impl PasswordRules {
    pub fn describe(&self) -> Notice {
        let kinds = [
            notice!("an upper-case letter", "大文字"),
            notice!("a lower-case letter", "小文字"),
            notice!("a digit", "数字"),
            notice!("a sign such as ! or -", "記号"),
        ];
        let needed = kinds.into_iter().zip(self.needs).filter(|(_, is_needed)| *is_needed);
        let (english, japanese): (Vec<_>, Vec<_>) = needed.map(|(kind, _)| (kind.english, kind.japanese)).unzip();
        let (least, english, japanese) = (self.least_chars, english.join(", "), japanese.join("、"));
        match english.is_empty() {
            true => {
                notice!("A password needs {least} characters or more.", "パスワードは {least} 文字以上にしてください。")
            }
            false => notice!(
                "A password needs {least} characters or more, with {english}.",
                "パスワードは{japanese}を含む {least} 文字以上にしてください。"
            ),
        }
    }

    fn check(&self, password: &str) -> std::result::Result<(), Notice> {
        let kinds: [fn(char) -> bool; 4] =
            [char::is_uppercase, char::is_lowercase, char::is_numeric, |c| !c.is_alphanumeric()];
        let lacks_one =
            kinds.into_iter().zip(self.needs).any(|(kind, is_needed)| is_needed && !password.contains(kind));
        if !self.is_enabled {
            Err(notice!(
                "Local passwords are turned off by password_auth.enabled.",
                "ローカルのパスワードは password_auth.enabled で無効になっています。"
            ))
        } else if password.len() > MAX_PASSWORD_BYTES {
            Err(notice!(
                "A password can have {MAX_PASSWORD_BYTES} bytes at most.",
                "パスワードは {MAX_PASSWORD_BYTES} バイト以内にしてください。"
            ))
        } else if lacks_one || password.chars().count() < self.least_chars {
            Err(self.describe())
        } else {
            Ok(())
        }
    }
}

impl Accounts {
    /// Refuses one that breaks the rules.
    pub(crate) async fn hash(&self, password: &str) -> Result<String> {
        self.config.passwords.check(password).map_err(Denied::Wrong)?;
        let (password, cost, salt) = (
            password.to_owned(),
            self.config.passwords.cost,
            random().ok_or_else(no_randomness).map_err(Denied::Unavailable)?,
        );
        let hashed = self.slowly(move || bcrypt::hash_with_salt(password, cost, salt)).await?;
        hashed.map(|hash| hash.to_string()).map_err(|error| Denied::Unavailable(Notice::plain(error)))
    }

    /// Takes as long with no hash, so that the time does not tell which names exist.
    pub(crate) async fn verify(&self, password: &str, hash: Option<&str>) -> Result<bool> {
        let (password, hash, cost) = (password.to_owned(), hash.map(String::from), self.config.passwords.cost);
        self.slowly(move || match hash {
            Some(hash) => bcrypt::verify(password, &hash).unwrap_or(false),
            None => {
                std::hint::black_box(bcrypt::hash_with_salt(password, cost, [0; 16]).is_ok());
                false
            }
        })
        .await
    }

    async fn slowly<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        // The thread holds the turn, since it goes on even if the client hangs up.
        let turn = self.hashers.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || (work(), turn).0).await;
        done.map_err(|error| Denied::Unavailable(Notice::plain(error)))
    }
}
