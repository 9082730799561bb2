//! The users of the console: who they are, how they sign in, and the model, key and prompt that are their own.

mod config;
mod credentials;
mod directory;
mod inherited;
mod outside;
mod passwords;
mod personal;
mod seal;
mod sign_in;
mod users;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use banto_core::crypto::{hex, random};
use banto_core::{Notice, PersonId, Secret, lock, notice};
use banto_models::ModelsConfig;
use banto_net::{Client, Fetcher, NetConfig};
use banto_store::{Clash, Store, StoreError, User};
use tokio::sync::Semaphore;

pub use config::AccountsConfig;
pub use credentials::{SESSION_LIFE, Signed};
pub use inherited::{Detail, open_old_key};
pub use personal::{OwnSettings, Personal};
pub use users::{NewUser, UserChange};

/// How many passwords are hashed at a time, so that a flood of attempts leaves a core for the agent.
const HASHERS: usize = 1;

pub struct Parts {
    pub store: Store,
    pub client: Client,
    pub net: NetConfig,
    /// With the main model that is in use, if there is one.
    pub models: ModelsConfig,
    /// Whether the budgets know what a model costs.
    pub has_price: Box<dyn Fn(&str) -> bool + Send + Sync>,
    /// Holds the encryption key, unless a setting does.
    pub key_file: PathBuf,
}

pub struct Accounts {
    pub config: AccountsConfig,
    parts: Parts,
    fetcher: Fetcher,
    hashers: Arc<Semaphore>,
    /// Kept, because each learns its server's ways.
    connected: Mutex<HashMap<PersonId, personal::Connected>>,
    fetched: Mutex<HashMap<PersonId, outside::Fetched>>,
    /// Unix milliseconds.
    directory_failed_at: Mutex<i64>,
}

/// Why something was not done, sorted by who can do what about it.
#[derive(Debug)]
pub enum Denied {
    /// The request is at fault.
    Wrong(Notice),
    /// The name and password, or the link, prove nothing.
    Unproven(Notice),
    TooManyAttempts(Notice),
    /// The directory, the key file or the outside service is not to be had.
    Unavailable(Notice),
    Storage(StoreError),
}

pub type Result<T> = std::result::Result<T, Denied>;

impl Accounts {
    pub fn new(config: AccountsConfig, parts: Parts) -> Arc<Self> {
        let (fetcher, hashers) = (Fetcher::new(parts.net.clone()), Arc::new(Semaphore::new(HASHERS)));
        let (connected, fetched, directory_failed_at) = Default::default();
        Arc::new(Self { config, parts, fetcher, hashers, connected, fetched, directory_failed_at })
    }

    async fn change(&self, person: &PersonId, change: impl FnOnce(&mut User)) -> Result<User> {
        let gone = || Denied::Wrong(notice!("That user has been deleted.", "そのユーザーは削除されています。"));
        Ok(self.parts.store.change_user(person, change).await?.ok_or_else(gone)??)
    }
}

impl Denied {
    pub fn notice(self) -> Notice {
        match self {
            Self::Wrong(why) | Self::Unproven(why) | Self::TooManyAttempts(why) | Self::Unavailable(why) => why,
            Self::Storage(error) => {
                notice!("The database failed: {error}.", "データベースでエラーが起きました: {error}。")
            }
        }
    }
}

impl From<StoreError> for Denied {
    fn from(error: StoreError) -> Self {
        Self::Storage(error)
    }
}

impl From<Clash> for Denied {
    fn from(clash: Clash) -> Self {
        Self::Wrong(match clash {
            Clash::Username => {
                notice!("That name is taken. Choose another.", "その名前は使われています。別の名前にしてください。")
            }
            Clash::Tie(account) => notice!(
                "{account} is tied to another user. Untie it there first.",
                "{account} は別のユーザーに紐付いています。先にそちらで解除してください。"
            ),
        })
    }
}

/// 256 bits, in hexadecimal.
pub fn random_secret() -> std::result::Result<Secret, Notice> {
    Ok(Secret::new(hex(&random::<32>().ok_or_else(no_randomness)?)))
}

fn no_randomness() -> Notice {
    notice!("The system gave no random numbers.", "乱数を取得できませんでした。")
}
