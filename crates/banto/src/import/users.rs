//! Puts users into the home. Of one who is there already, only what has changed in the old program comes over.

use banto_accounts::{Accounts, Denied, Detail};
use banto_core::crypto::sha256;
use banto_store::User;

use super::haul::{Haul, ModelKey, Report};
use super::ledger::Ledger;
use crate::fault::Fault;

pub async fn add_users(haul: &mut Haul, accounts: &Accounts, ledger: &mut Ledger<'_>) -> Result<(), Fault> {
    for (old, key) in &haul.users {
        let (what, report) = (format!("user {}", old.username), &mut haul.report);
        let user = match ledger.version(&what).await? {
            // One who has been deleted stays so, and whoever has their name now is someone else.
            Some(person) => {
                let is_same = |user: &User| identity(user) == person;
                let Some(user) = ledger.store.user_named(&old.username).await?.filter(is_same) else { continue };
                update(&user, (old, haul.provider), accounts, ledger, report).await?;
                user
            }
            None => match accounts.adopt_user(old.clone()).await {
                Ok(user) => {
                    ledger.note(&what, &identity(&user)).await?;
                    for (what, version) in Detail::ALL.map(|detail| entry(detail, old)) {
                        ledger.note(&what, &version).await?;
                    }
                    user
                }
                Err(denied) => {
                    report.skipped.push(refused(old, denied));
                    continue;
                }
            },
        };
        add_key(&user, (key.as_ref(), haul.provider), accounts, ledger, report).await?;
    }
    // With no users at all, their database may be what is missing.
    for user in ledger.store.users().await?.iter().filter(|user| user.is_active && !haul.users.is_empty()) {
        let is_gone = haul.users.iter().all(|(old, _)| old.username != user.username);
        if is_gone && ledger.has(&format!("user {}", user.username), &identity(user)).await? {
            haul.report.differs(format!("User {} is gone there, but can still sign in here.", user.username));
        }
    }
    Ok(())
}

async fn update(
    user: &User,
    (old, provider): (&User, &str),
    accounts: &Accounts,
    ledger: &mut Ledger<'_>,
    report: &mut Report,
) -> Result<(), Fault> {
    let mut changed = Vec::new();
    for detail in Detail::ALL {
        let (what, version) = entry(detail, old);
        let change = async || {
            if detail.of(old) == detail.of(user) {
                return Ok(Ok(()));
            } else if detail.of(old).is_null() {
                // Its row may be what is damaged.
                return Ok(Err(kept(user, detail.name())));
            }
            let result = accounts.adopt_detail(user, detail, old.clone(), provider).await;
            Ok(result.map(|()| changed.push(detail.name())).map_err(|denied| refused(user, denied)))
        };
        ledger.once((&what, &version), report, change).await?;
    }
    if !changed.is_empty() {
        report.differs(format!("User {} has changed since the last import: {}.", user.username, changed.join(", ")));
    }
    Ok(())
}

/// A key that could not be read is tried again by the next import, which may have the right `ENCRYPTION_KEY`.
async fn add_key(
    user: &User,
    (key, provider): (Option<&ModelKey>, &str),
    accounts: &Accounts,
    ledger: &mut Ledger<'_>,
    report: &mut Report,
) -> Result<(), Fault> {
    let what = format!("key {}", user.username);
    match key {
        None => {
            let is_kept = user.preferences.sealed_key.is_some() && ledger.version(&what).await?.is_some();
            report.skipped.extend(is_kept.then(|| kept(user, "model key")));
            Ok(())
        }
        Some(ModelKey::Opened(key)) => {
            let replaces = ledger.version(&what).await?.is_some();
            let add = async || {
                let result = accounts.adopt_model_key(&user.person, provider, key, replaces).await;
                Ok(result.map_err(|denied| refused(user, denied)))
            };
            ledger.once((&what, &sha256(key.expose())), report, add).await
        }
        Some(ModelKey::Unreadable { ciphertext }) => {
            ledger.store.state_or(&format!("imported/key/{}", user.username), ciphertext).await?;
            Ok(())
        }
    }
}

fn identity(user: &User) -> String {
    sha256(user.person.as_str())
}

/// For the ledger.
fn entry(detail: Detail, old: &User) -> (String, String) {
    (format!("{} of user {}", detail.name(), old.username), sha256(detail.of(old).to_string()))
}

fn kept(user: &User, what: &str) -> String {
    format!("User {} has no {what} there any more, and keeps the one here.", user.username)
}

fn refused(user: &User, denied: Denied) -> String {
    format!("User {}: {}", user.username, denied.notice().english)
}
