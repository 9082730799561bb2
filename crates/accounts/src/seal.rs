//! Users' model keys at rest: AES-256-GCM, under `ENCRYPTION_KEY` or the first line of the key file.

use std::io::{ErrorKind, Write};

use banto_core::{Finding, Notice, PersonId, Secret, crypto, notice, text};
use banto_store::User;
use banto_store::files::{private_file, replace_private};

use crate::{Accounts, Denied, Result, no_randomness, random_secret};

/// Workers that share a database keep a word under this name, sealed with the key that they are all to have.
const CHECK: &str = "encryption.check";

impl Accounts {
    pub(crate) fn seal(&self, person: &PersonId, secret: &Secret) -> std::result::Result<String, Notice> {
        if self.keys()?.is_empty() {
            self.refuse_own_key()?;
            self.make_key_file()?;
        }
        let key = self.keys()?.into_iter().next().ok_or_else(|| self.unusable("it is empty"))?;
        crypto::seal(&key, person.as_str(), secret).ok_or_else(no_randomness)
    }

    /// `None` if the user has no key.
    pub fn key_of(&self, user: &User) -> std::result::Result<Option<Secret>, Notice> {
        let Some(sealed) = &user.preferences.sealed_key else { return Ok(None) };
        let name = &user.username;
        self.open(&user.person, sealed)?.map(Some).ok_or_else(|| {
            notice!(
                "The model key of {name} cannot be decrypted, because the encryption key has changed. Enter it again under Settings in the console, or have the operator set OLD_ENCRYPTION_KEY.",
                "暗号鍵が変わったため、{name} のモデルのキーを復号できません。コンソールの「設定」で入力し直すか、運用者に OLD_ENCRYPTION_KEY を設定してもらってください。"
            )
        })
    }

    /// Seals every key anew: under `ENCRYPTION_KEY`, or else under a new key in the key file. Returns how many there were.
    pub async fn rotate_key(&self) -> Result<usize> {
        let (store, path) = (&self.parts.store, &self.parts.key_file);
        self.check_shared_key().await?;
        if self.config.encryption_key.is_none() {
            self.refuse_own_key().map_err(Denied::Wrong)?;
        }
        // While any key cannot be opened, nothing is changed.
        for user in store.users().await? {
            self.key_of(&user).map_err(Denied::Wrong)?;
        }
        let write = |keys: &[Secret]| {
            let lines = String::from_iter(keys.iter().map(|key| format!("{}\n", key.expose())));
            replace_private(path, &lines).map_err(|error| Denied::Unavailable(self.unusable(error)))
        };
        let fresh =
            self.config.encryption_key.is_none().then(random_secret).transpose().map_err(Denied::Unavailable)?;
        if let Some(fresh) = &fresh {
            // The old keys stay until nothing needs them, so a rotation that is cut off can be run again.
            write(&[vec![fresh.clone()], self.keys().map_err(Denied::Unavailable)?].concat())?;
        }
        let mut count = 0;
        for user in store.users().await? {
            let mut resealed = Ok(None);
            let reseal = |user: &mut User| {
                resealed = self.key_of(user).and_then(|key| key.map(|key| self.seal(&user.person, &key)).transpose());
                if let Ok(sealed) = &resealed {
                    user.preferences.sealed_key.clone_from(sealed);
                }
            };
            store.change_user(&user.person, reseal).await?;
            count += usize::from(resealed.map_err(Denied::Unavailable)?.is_some());
        }
        if store.is_shared() {
            self.adopt_key().await?;
        }
        store.scrub().await?;
        fresh.map_or(Ok(()), |fresh| write(&[fresh])).map(|()| count)
    }

    /// Fails unless this worker can read what the others seal. The first that has a key sets it for all.
    pub async fn check_shared_key(&self) -> Result<()> {
        let store = &self.parts.store;
        if !store.is_shared() {
            return Ok(());
        }
        let stored = match self.sealed_check().map_err(Denied::Unavailable)? {
            Some(own) => Some(store.state_or(CHECK, &own).await?),
            None => store.state(CHECK).await?,
        };
        match stored {
            Some(sealed) if self.open(&PersonId::new(CHECK), &sealed).map_err(Denied::Unavailable)?.is_none() => {
                Err(Denied::Wrong(notice!(
                    "This worker does not have the encryption key that the database's other workers have. Set ENCRYPTION_KEY to theirs, which may be the first line of `encryption-key` in their home. If that key is lost, `banto db adopt-key` makes this one theirs.",
                    "このワーカーの暗号鍵が、同じデータベースの他のワーカーのものと異なります。ENCRYPTION_KEY を同じ値（ホームの `encryption-key` の 1 行目の場合もあります）にしてください。その鍵を失った場合は、`banto db adopt-key` でこのワーカーの鍵に切り替えられます。"
                )))
            }
            _ => Ok(()),
        }
    }

    /// From now on, a worker must have this one's key, or none if this has none.
    pub async fn adopt_key(&self) -> Result<()> {
        match self.sealed_check().map_err(Denied::Unavailable)? {
            Some(own) => Ok(self.parts.store.set_state(CHECK, &own).await?),
            None => Ok(self.parts.store.clear_state(CHECK).await?),
        }
    }

    /// For `banto doctor`.
    pub async fn check_keys(&self) -> Result<Vec<Finding>> {
        let (users, shared) =
            (self.parts.store.users().await?, self.check_shared_key().await.err().map(Denied::notice));
        let faults = shared.into_iter().chain(users.iter().filter_map(|user| self.key_of(user).err()));
        Ok(faults.map(|why| Finding::Bad(why.english)).collect())
    }

    fn sealed_check(&self) -> std::result::Result<Option<String>, Notice> {
        (!self.keys()?.is_empty()).then(|| self.seal(&PersonId::new(CHECK), &Secret::new("banto"))).transpose()
    }

    fn open(&self, person: &PersonId, sealed: &str) -> std::result::Result<Option<Secret>, Notice> {
        let keys = self.keys()?;
        let open = |key| crypto::open(key, person.as_str(), sealed);
        Ok(keys.iter().chain(&self.config.old_encryption_key).find_map(open))
    }

    /// A key that one worker made up would be in its home alone.
    fn refuse_own_key(&self) -> std::result::Result<(), Notice> {
        match self.parts.store.is_shared() {
            true => Err(notice!(
                "With PostgreSQL, the operator must first give every worker the same ENCRYPTION_KEY.",
                "PostgreSQL を使う場合は、先に運用者がすべてのワーカーに同じ ENCRYPTION_KEY を設定する必要があります。"
            )),
            false => Ok(()),
        }
    }

    /// The one that seals comes first. The file is read each time, since another process may have rotated it.
    fn keys(&self) -> std::result::Result<Vec<Secret>, Notice> {
        let lines = match std::fs::read(&self.parts.key_file) {
            Ok(bytes) => text::decode(&bytes).ok_or_else(|| self.unusable("it is not text"))?,
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            Err(error) => return Err(self.unusable(error)),
        };
        Ok(self.config.encryption_key.iter().cloned().chain(lines.split_whitespace().map(Secret::new)).collect())
    }

    /// Appends, so that of two processes that make it at once, neither takes the other's key away.
    fn make_key_file(&self) -> std::result::Result<(), Notice> {
        let (path, line) = (&self.parts.key_file, format!("{}\n", random_secret()?.expose()));
        let made = private_file().create(true).append(true).open(path).and_then(|mut file| {
            file.write_all(line.as_bytes())?;
            file.sync_all()?;
            path.parent().map_or(Ok(()), |folder| std::fs::File::open(folder)?.sync_all())
        });
        made.map_err(|error| self.unusable(error))
    }

    fn unusable(&self, why: impl std::fmt::Display) -> Notice {
        let path = self.parts.key_file.display();
        notice!("{path} cannot be used: {why}.", "{path} を使えません: {why}。")
    }
}
