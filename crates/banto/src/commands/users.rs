//! `banto users`: what has to work when nobody can sign in.

use banto_accounts::{Accounts, Denied, NewUser, UserChange};
use banto_store::{Login, Store, User};
use banto_web::WebConfig;
use clap::Subcommand;

use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::services;
use crate::terminal::{print, table};

#[derive(Subcommand)]
pub enum UsersCommand {
    /// List who can sign in to the console
    List,
    /// Add a user, and print a one-time link with which they set their password
    Add {
        name: String,
        #[arg(long)]
        admin: bool,
        /// They sign in with the directory's password, so there is no link
        #[arg(long)]
        directory: bool,
    },
    /// Print a one-time link that sets a user's password, or with no name, one that makes the first admin
    Link { name: Option<String> },
    /// Encrypt the stored model keys anew: under ENCRYPTION_KEY, or else under a new key in the key file
    RotateKey,
}

pub async fn run(config: &Config, store: &Store, command: UsersCommand) -> Result<(), Fault> {
    let accounts = services::accounts(config, store, &ModelChoice::none(config)?);
    let said = carry_out(config, store, &accounts, command).await.map_err(|denied| match denied {
        Denied::Wrong(why) => Fault::Usage(config.say(&why)),
        denied => Fault::Failed(config.say(&denied.notice())),
    })?;
    Ok(print(&said)?)
}

async fn carry_out(
    config: &Config,
    store: &Store,
    accounts: &Accounts,
    command: UsersCommand,
) -> Result<String, Denied> {
    let origin = config.web.origin(config.web.address);
    let link = async |user: &User| Ok(WebConfig::link(&origin, &accounts.new_link(user).await?, Some(&user.username)));
    let wrong = |why: &str| Denied::Wrong(banto_core::Notice::plain(why));
    match command {
        UsersCommand::List => Ok(table(["NAME", "ROLE", "SIGN-IN", "ACCOUNTS"], store.users().await?.iter().map(row))),
        UsersCommand::Add { name, admin, directory } => {
            let details = UserChange { is_admin: admin.then_some(true), ..UserChange::default() };
            let user = accounts.add_user(NewUser { username: name, is_from_directory: directory, details }).await?;
            if directory { Ok(format!("{} can sign in at {origin}", user.username)) } else { link(&user).await }
        }
        UsersCommand::Link { name: Some(name) } => {
            link(
                &store
                    .user_named(&name)
                    .await?
                    .ok_or_else(|| wrong("there is no such user; `banto users list` shows them"))?,
            )
            .await
        }
        UsersCommand::Link { name: None } => match accounts.first_admin_link().await? {
            Some(secret) => Ok(WebConfig::link(&origin, &secret, None)),
            None => Err(wrong(
                "there is an admin already, or passwords are off; name a user, or run `banto users add NAME --admin`",
            )),
        },
        UsersCommand::RotateKey => Ok(format!("Keys encrypted anew: {}.", accounts.rotate_key().await?)),
    }
}

fn row(user: &User) -> [String; 4] {
    let role = match (user.is_active, user.is_admin) {
        (false, _) => "deactivated",
        (true, true) => "admin",
        (true, false) => "member",
    };
    let login = if matches!(user.login, Login::Directory { .. }) { "directory" } else { "password" };
    [user.username.clone(), role.into(), login.into(), user.ties.join(", ")]
}
