//! The users of its user-config service, each with their own model, key and prompt.

use banto_accounts::open_old_key;
use banto_store::{Login, Preferences, User, Vouched};
use serde_json::Value;

use crate::import::folder::{Folder, text};
use crate::import::haul::{Haul, ModelKey};

pub fn read(folder: &Folder, haul: &mut Haul) {
    let places = ["data/users.db", "user_config_api/data/users.db"].map(|path| folder.root.join(path));
    let Some(database) = places.iter().find_map(|path| folder.database(path)) else { return };
    let (configs, settings) = (database.rows("user_configs"), &haul.settings);
    let section = settings.get("LLM_PROVIDER").or(settings.leaf("llm.provider")).unwrap_or("openai");
    haul.provider = ["ollama", "lmstudio"].into_iter().find(|known| *known == section).unwrap_or("openai/chat");
    let shared_model =
        settings.get(&format!("{}_MODEL", section.to_uppercase())).or(settings.leaf(&format!("llm.{section}.model")));

    for row in database.rows("users") {
        let Some(mut user) = user(&row) else {
            database.skip(format!("user {} has no name", row["id"]));
            continue;
        };
        let own = configs.iter().find(|config| config["user_id"] == row["id"]).unwrap_or(&Value::Null);
        let key = text(&own["llm_api_key"]).map(|stored| match open_old_key(settings.get("ENCRYPTION_KEY"), stored) {
            Some(key) => ModelKey::Opened(key),
            None => ModelKey::Unreadable { ciphertext: stored.into() },
        });
        if let Some(ModelKey::Unreadable { .. }) = key {
            let name = &user.username;
            database.skip(format!("the model key of {name} is unreadable with this ENCRYPTION_KEY. Its ciphertext is kept; import again with the right one, or have it entered anew"));
        }
        // Here, a key of one's own goes with a model of one's own.
        let model = text(&own["llm_model"]).or(shared_model.filter(|_| key.is_some())).map(String::from);
        user.preferences = Preferences {
            model,
            prompt: text(&own["additional_system_prompt"]).map(String::from),
            ..Preferences::default()
        };
        haul.users.push((user, key));
    }
    haul.report.count("users", haul.users.len());
    haul.report.count(
        "users' model keys",
        haul.users.iter().filter(|(_, key)| matches!(key, Some(ModelKey::Opened(_)))).count(),
    );
    if haul.users.iter().any(|(user, key)| user.preferences.model.is_some() && key.is_none()) {
        haul.report
            .differs("A user with a model but no key of their own gets it only if it has a price in config.yaml.");
    }
    if settings.leaf("active_directory.user_search.base_dn").is_none()
        && haul.users.iter().any(|(user, _)| matches!(user.login, Login::Directory(_)))
    {
        haul.report.differs(
            "No settings for the directory were found. Its users can sign in once config.yaml has active_directory.",
        );
    }
}

/// Their name is their login on the forge.
fn user(row: &Value) -> Option<User> {
    let name = text(&row["username"])?.trim().to_lowercase();
    let login = match row["auth_type"] == "password" {
        true => Login::Password {
            hash: text(&row["password_hash"]).map(String::from),
            must_change: row["password_must_change"] == 1,
        },
        false => Login::Directory(Vouched {
            uid: text(&row["ldap_uid"]).map(str::to_lowercase).filter(|uid| *uid != name),
            ..Vouched::default()
        }),
    };
    Some(User {
        display_name: text(&row["display_name"]).unwrap_or(&name).into(),
        email: text(&row["ldap_email"]).map(String::from),
        is_admin: row["is_admin"] == 1,
        is_active: row["is_active"] == 1,
        ties: ["github", "gitlab"].map(|forge| format!("{forge}:{name}")).into(),
        ..User::new(name, login)
    })
}
