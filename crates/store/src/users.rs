//! The users of the console, and the accounts that are tied to them.

use banto_core::{Amount, Person, PersonId, Role};
use serde::{Deserialize, Serialize};

use crate::leases::CANCEL;
use crate::memories::next_number;
use crate::sql::{Durability, Query, Row, Tx, query};
use crate::{Result, Store, from_json};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct User {
    /// Never given to another user, so a name that is used again inherits nothing.
    pub person: PersonId,
    /// In lower case.
    pub username: String,
    pub display_name: String,
    pub email: Option<String>,
    pub is_admin: bool,
    pub is_active: bool,
    pub login: Login,
    /// Their accounts on forges and chat platforms, in lower case.
    pub ties: Vec<String>,
    /// Set by an admin.
    pub allowance: Allowance,
    pub preferences: Preferences,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Login {
    /// With no hash, a one-time link is yet to be used.
    Password {
        hash: Option<String>,
        must_change: bool,
    },
    Directory(Vouched),
}

/// The directory's last word on a user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vouched {
    /// Unix milliseconds.
    pub checked_at: i64,
    /// The entry's own id, since a directory may give a name to someone else later.
    pub entry: Option<String>,
    /// Their name there, if it is not their name here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// They are disabled there, or have left their groups.
    pub is_shut_out: bool,
}

/// For each day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowance {
    pub tokens: Option<i64>,
    pub micros: Option<i64>,
}

/// What users set for themselves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub sealed_key: Option<String>,
    pub prompt: Option<String>,
    pub budget: Allowance,
}

/// What another user has already.
#[derive(Debug, PartialEq, Eq)]
pub enum Clash {
    Username,
    Tie(String),
}

impl User {
    /// An active member, whose person is filled in when they are stored.
    pub fn new(username: String, login: Login) -> Self {
        Self {
            person: PersonId::new(""),
            display_name: username.clone(),
            username,
            email: None,
            is_admin: false,
            is_active: true,
            login,
            ties: Vec::new(),
            allowance: Allowance::default(),
            preferences: Preferences::default(),
        }
    }

    /// A guest, if they may not get in.
    pub fn role(&self) -> Role {
        match (&self.login, self.is_active, self.is_admin) {
            (Login::Directory(Vouched { is_shut_out: true, .. }), ..) | (_, false, _) => Role::Guest,
            (.., true) => Role::Admin,
            (.., false) => Role::Member,
        }
    }

    pub fn directory_name(&self) -> &str {
        if let Login::Directory(Vouched { uid: Some(uid), .. }) = &self.login { uid } else { &self.username }
    }

    pub fn as_person(&self) -> Person {
        Person { id: self.person.clone(), role: self.role() }
    }

    /// All whose runs are theirs, in lower case.
    pub fn accounts(&self) -> Vec<String> {
        [self.person.to_string()].into_iter().chain(self.ties.iter().cloned()).collect()
    }

    /// The lower of what they are allowed and what they have set for themselves.
    pub fn budget(&self) -> Allowance {
        let (given, own) = (self.allowance, self.preferences.budget);
        let lower = |a: Option<i64>, b| a.into_iter().chain(b).min();
        Allowance { tokens: lower(given.tokens, own.tokens), micros: lower(given.micros, own.micros) }
    }
}

impl Allowance {
    pub fn limit(self) -> Amount {
        Amount { tokens: self.tokens.unwrap_or(i64::MAX), micros: self.micros.unwrap_or(i64::MAX) }
    }
}

impl Store {
    pub async fn add_user(&self, mut user: User) -> Result<std::result::Result<User, Clash>> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        user.person =
            PersonId::console(&user.username, next_number(&mut tx, &format!("user:{}", user.username)).await?);
        let insert = query(
            "INSERT INTO users (person, username, can_admin, body) VALUES ($1, $2, 0, '') ON CONFLICT DO NOTHING",
        );
        if tx.execute(insert.bind(user.person.as_str()).bind(user.username.as_str())).await? == 0 {
            return Ok(Err(Clash::Username));
        }
        save(tx, user).await
    }

    /// Applies `change` to the user as they are stored now, with every other writer held off. `None` if they are gone.
    pub async fn change_user(
        &self,
        person: &PersonId,
        change: impl FnOnce(&mut User),
    ) -> Result<Option<std::result::Result<User, Clash>>> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        let lock = query("UPDATE users SET can_admin = can_admin WHERE person = $1 RETURNING body");
        let Some(row) = tx.optional(lock.bind(person.as_str())).await? else { return Ok(None) };
        let mut user = user_from(&row)?;
        let was = user.role();
        change(&mut user);
        // A run keeps the role that it was accepted with, so it must not outlive that role.
        if ![was, Role::Admin].contains(&user.role()) && was != Role::Guest {
            cancel_runs(&mut tx, person).await?;
        }
        save(tx, user).await.map(Some)
    }

    /// Their runs and what is remembered of them stay.
    pub async fn remove_user(&self, person: &PersonId) -> Result<()> {
        let mut tx = self.db.begin(Durability::Synced).await?;
        for statement in [
            "DELETE FROM credentials WHERE person = $1",
            "DELETE FROM ties WHERE person = $1",
            "DELETE FROM users WHERE person = $1",
        ] {
            tx.execute(query(statement).bind(person.as_str())).await?;
        }
        cancel_runs(&mut tx, person).await?;
        tx.commit().await
    }

    /// In order of name.
    pub async fn users(&self) -> Result<Vec<User>> {
        self.db.read(query("SELECT body FROM users ORDER BY username")).await?.iter().map(user_from).collect()
    }

    pub async fn user_named(&self, username: &str) -> Result<Option<User>> {
        self.one_user(query("SELECT body FROM users WHERE username = $1").bind(username.to_lowercase())).await
    }

    /// The user whose own person this is, or to whom the account is tied.
    pub async fn user_for(&self, account: &PersonId) -> Result<Option<User>> {
        let select = query("SELECT body FROM users WHERE person = (SELECT person FROM ties WHERE account = $1)");
        self.one_user(select.bind(account.as_str().to_lowercase())).await
    }

    pub async fn has_admin(&self) -> Result<bool> {
        Ok(!self.db.read(query("SELECT person FROM users WHERE can_admin = 1 LIMIT 1")).await?.is_empty())
    }

    async fn one_user(&self, select: Query) -> Result<Option<User>> {
        self.db.read(select).await?.first().map(user_from).transpose()
    }
}

async fn save(mut tx: Tx, user: User) -> Result<std::result::Result<User, Clash>> {
    let person = user.person.as_str();
    let update = query("UPDATE users SET can_admin = $2, body = $3 WHERE person = $1").bind(person);
    tx.execute(update.bind(user.role() == Role::Admin).bind(serde_json::to_string(&user)?)).await?;
    tx.execute(query("DELETE FROM ties WHERE person = $1").bind(person)).await?;
    for account in user.accounts() {
        let insert = query("INSERT INTO ties (account, person) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        if tx.execute(insert.bind(account.as_str()).bind(person)).await? == 0 {
            return Ok(Err(Clash::Tie(account)));
        }
    }
    if user.role() == Role::Guest {
        tx.execute(query("DELETE FROM credentials WHERE person = $1").bind(person)).await?;
    }
    tx.commit().await.map(|()| Ok(user))
}

async fn cancel_runs(tx: &mut Tx, person: &PersonId) -> Result<()> {
    tx.execute(query(CANCEL).replace("id = $1", "person = $1").bind(person.as_str())).await.map(drop)
}

fn user_from(row: &Row) -> Result<User> {
    from_json(&row.text("body")?)
}
