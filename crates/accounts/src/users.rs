//! What admins do to users.

use banto_core::{PersonId, notice};
use banto_store::{Allowance, Login, User, Vouched};

use crate::{Accounts, Denied, Result, lock};

const MAX_NAME_CHARS: usize = 64;
const MAX_TIES: usize = 20;

pub struct NewUser {
    pub username: String,
    /// They sign in with the directory's password.
    pub is_from_directory: bool,
    pub details: UserChange,
}

/// Whatever is `None` stays as it is.
#[derive(Default)]
pub struct UserChange {
    pub display_name: Option<String>,
    pub is_admin: Option<bool>,
    pub is_active: Option<bool>,
    pub ties: Option<Vec<String>>,
    pub allowance: Option<Allowance>,
    /// The user has to change it when they next sign in.
    pub password: Option<String>,
}

impl Accounts {
    pub async fn add_user(&self, new: NewUser) -> Result<User> {
        let login = match (new.is_from_directory, self.config.has_directory(), self.config.passwords.is_enabled) {
            (true, true, _) => Login::Directory(Vouched::default()),
            (false, _, true) => Login::Password { hash: None, must_change: false },
            (true, ..) => {
                return Err(Denied::Wrong(notice!(
                    "There is no directory. Set active_directory in config.yaml first.",
                    "ディレクトリが未設定です。先に config.yaml の active_directory を設定してください。"
                )));
            }
            (false, ..) => {
                return Err(Denied::Wrong(notice!(
                    "Local passwords are turned off, so add them as a user of the directory.",
                    "ローカルのパスワードは無効です。ディレクトリのユーザーとして追加してください。"
                )));
            }
        };
        let mut user = User::new(checked_username(&new.username)?, login);
        self.prepare(&user, new.details).await?(&mut user);
        let user = self.parts.store.add_user(user).await??;
        self.parts.store.introduce(&user.person, &user.display_name).await?;
        Ok(user)
    }

    /// Admins cannot shut themselves out, so one is always left.
    pub async fn edit_user(&self, user: &User, change: UserChange, by: &PersonId) -> Result<User> {
        if user.person == *by && (change.is_admin == Some(false) || change.is_active == Some(false)) {
            return Err(not_yourself());
        }
        let has_password = change.password.is_some();
        let user = self.change(&user.person, self.prepare(user, change).await?).await?;
        self.parts.store.introduce(&user.person, &user.display_name).await?;
        tracing::info!("{by} changed the user {}", user.person);
        if has_password { self.set_login(&user, user.login.clone(), None).await } else { Ok(user) }
    }

    pub async fn remove_user(&self, user: &User, by: &PersonId) -> Result<()> {
        if user.person == *by {
            return Err(not_yourself());
        }
        self.parts.store.remove_user(&user.person).await?;
        lock(&self.connected).retain(|account, _| !user.accounts().contains(&account.as_str().to_lowercase()));
        tracing::info!("{by} deleted the user {}", user.person);
        Ok(())
    }

    /// Checks the whole change first, so that none of it is made if any is wrong.
    async fn prepare(&self, user: &User, change: UserChange) -> Result<impl FnOnce(&mut User) + use<>> {
        let UserChange { display_name, is_admin, is_active, ties, allowance, password } = change;
        let is_from_directory = matches!(user.login, Login::Directory { .. });
        let changes_role = is_admin.is_some_and(|is_admin| is_admin != user.is_admin);
        if is_from_directory && (password.is_some() || (changes_role && self.config.has_admin_groups())) {
            return Err(Denied::Wrong(notice!(
                "This user's password, and with active_directory.groups.admin their role, come from the directory. Change them there.",
                "このユーザーのパスワードと、active_directory.groups.admin がある場合の権限は、ディレクトリで変更してください。"
            )));
        }
        let display_name = display_name.map(|name| checked_name(&name)).transpose()?;
        let ties = ties.map(checked_ties).transpose()?;
        let login = match password {
            Some(password) => Some(Login::Password { hash: Some(self.hash(&password).await?), must_change: true }),
            None => None,
        };
        Ok(move |user: &mut User| {
            set(&mut user.display_name, display_name);
            set(&mut user.is_admin, is_admin);
            set(&mut user.is_active, is_active);
            set(&mut user.ties, ties);
            set(&mut user.allowance, allowance);
            set(&mut user.login, login);
        })
    }
}

fn set<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}

fn not_yourself() -> Denied {
    Denied::Wrong(notice!(
        "You cannot demote, deactivate or delete yourself. Another admin can.",
        "自分自身の降格、無効化、削除はできません。別の管理者に頼んでください。"
    ))
}

/// It becomes part of ids and addresses, so it has none of their separators.
pub(crate) fn checked_username(name: &str) -> Result<String> {
    let name = name.trim().to_lowercase();
    let is_plain =
        name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "._-@ ".contains(c));
    match is_plain && name.len() <= MAX_NAME_CHARS {
        true => Ok(name),
        false => Err(Denied::Wrong(notice!(
            "A user's name has up to {MAX_NAME_CHARS} bytes of letters, digits, spaces and . _ - @, and begins with a letter or a digit.",
            "ユーザー名は文字か数字で始め、文字、数字、空白、. _ - @ だけの {MAX_NAME_CHARS} バイト以内にしてください。"
        ))),
    }
}

pub(crate) fn checked_name(name: &str) -> Result<String> {
    match (1..=MAX_NAME_CHARS).contains(&name.trim().chars().count()) && !name.contains(char::is_control) {
        true => Ok(name.trim().into()),
        false => Err(Denied::Wrong(notice!(
            "Give a name of 1 to {MAX_NAME_CHARS} characters, on one line.",
            "名前は 1〜{MAX_NAME_CHARS} 文字の 1 行にしてください。"
        ))),
    }
}

pub(crate) fn checked_ties(ties: Vec<String>) -> Result<Vec<String>> {
    let mut ties = Vec::from_iter(ties.iter().map(|tie| tie.trim().to_lowercase().replace(":@", ":")));
    ties.retain(|tie| !tie.is_empty());
    ties.sort();
    ties.dedup();
    let is_part = |part: &str| {
        (1..=MAX_NAME_CHARS).contains(&part.len())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let is_account = |tie: &str| match tie.split_once(':') {
        Some(("discord", id)) => id.parse::<u64>().is_ok(),
        Some((platform, id)) => platform != "console" && is_part(platform) && is_part(id),
        None => tie == "terminal",
    };
    if let Some(wrong) = ties.iter().find(|tie| !is_account(tie)) {
        let wrong = banto_core::text::preview(wrong, MAX_NAME_CHARS);
        return Err(Denied::Wrong(notice!(
            "`{wrong}` is not an account. Write github:LOGIN, gitlab:LOGIN, gitea:LOGIN, discord:ID, slack:ID or terminal.",
            "`{wrong}` はアカウントではありません。github:ログイン名、gitlab:ログイン名、gitea:ログイン名、discord:ID、slack:ID、terminal のいずれかで書いてください。"
        )));
    }
    match ties.len() <= MAX_TIES {
        true => Ok(ties),
        false => Err(Denied::Wrong(notice!(
            "A user can have {MAX_TIES} accounts.",
            "紐付けられるアカウントは {MAX_TIES} 個までです。"
        ))),
    }
}
