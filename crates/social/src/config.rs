//! The settings for social networks and karakuri-world.

use std::sync::Arc;
use std::time::Duration;

use banto_core::Secret;
use banto_core::settings::{Key, Limit, Minutes, Seconds, Settings, key};
use banto_net::BaseUrl;
use banto_store::Deed;
use banto_tools::Skill;

use crate::api::Api;
use crate::elyth::{Elyth, Version};
use crate::mastodon::{self, Mastodon};
use crate::provider::{Abilities, Provider};
use crate::x::{self, Grant, Keys, Login, Rotation, X};
use crate::{Account, Parts, prompts, tools};

/// Each with what has taken its place.
const RETIRED: [(&str, &str); 9] = [
    ("SNS_PROVIDER", "each provider's own settings: MASTODON_*, X_* or ELYTH_*"),
    ("SNS_INSTANCE_URL", "MASTODON_INSTANCE_URL"),
    ("SNS_ACCESS_TOKEN", "MASTODON_ACCESS_TOKEN or X_ACCESS_TOKEN"),
    ("SNS_CLIENT_ID", "X_CLIENT_ID"),
    ("SNS_CLIENT_SECRET", "X_CLIENT_SECRET"),
    ("SNS_REFRESH_TOKEN", "X_REFRESH_TOKEN"),
    ("SNS_API_KEY", "X_API_KEY or ELYTH_API_KEY"),
    ("SNS_API_SECRET", "X_API_SECRET"),
    ("SNS_ACCESS_TOKEN_SECRET", "X_ACCESS_TOKEN_SECRET"),
];

#[derive(Clone, Debug)]
pub struct SocialConfig {
    networks: Vec<Network>,
    /// The least and the most time between two rounds.
    pub gap: [Duration; 2],
    pub(crate) needs_review: bool,
    pub(crate) posts: Cap,
    pub(crate) replies: Cap,
    pub(crate) reactions: Cap,
    pub(crate) patience: Duration,
    pub(crate) world: Option<(BaseUrl, Secret)>,
    /// The Discord ids whose messages are the world's notices. Empty without its address and key.
    pub world_bots: Vec<String>,
}

#[derive(Clone, Debug)]
enum Network {
    Mastodon(BaseUrl, Secret),
    X(BaseUrl, Login<Grant>),
    Elyth(BaseUrl, Secret, Version),
}

/// For each account and day.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cap {
    pub setting: &'static str,
    pub deeds: &'static [Deed],
    pub most: Option<u64>,
}

impl SocialConfig {
    pub fn read(settings: &mut Settings) -> Self {
        for (retired, instead) in RETIRED {
            settings.retire(key("", &[retired]), instead);
        }
        let mastodon = address_and_key(settings, own("mastodon", "instance_url"), own("mastodon", "access_token"));
        let (x, elyth) =
            (read_x(settings), address_and_key(settings, own("elyth", "api_base"), own("elyth", "api_key")));
        let version = settings.get(own("elyth", "api_version").0, Version::V2);
        let networks = [
            mastodon.map(|(base, token)| Network::Mastodon(base, token)),
            x,
            elyth.map(|(base, key)| Network::Elyth(base, key, version)),
        ];
        let mut cap = |name: &str, setting, deeds, most| Cap {
            setting,
            deeds,
            most: settings.get(key(&format!("sns.{name}"), &[setting]), Limit(Some(most))).0,
        };
        let posts = cap("daily_posts", "SNS_DAILY_POSTS", &[Deed::Post], 24);
        let replies = cap("daily_replies", "SNS_DAILY_REPLIES", &[Deed::Reply], 200);
        let reactions = cap("daily_reactions", "SNS_DAILY_REACTIONS", &[Deed::Like, Deed::Repost], 200);
        let (world, world_bots) = read_world(settings);
        Self {
            networks: networks.into_iter().flatten().collect(),
            gap: read_gap(settings),
            needs_review: settings.get(own("sns", "review").0, false),
            posts,
            replies,
            reactions,
            patience: settings.get(own("sns", "timeout").0, Seconds(Duration::from_secs(15))).0,
            world,
            world_bots,
        }
    }

    /// Those that are fully configured.
    pub fn providers(&self) -> Vec<&'static str> {
        self.networks.iter().map(Network::name).collect()
    }

    /// One for each provider, which unlocks its tools.
    pub fn skills(&self) -> Vec<Skill> {
        let skill = |network: &Network| {
            let (name, abilities) = (network.name(), network.abilities());
            Skill::built_in(
                format!("sns-{name}"),
                format!("Post, reply, like and read on {} with your own account.", abilities.title),
                tools::names(name, abilities),
                prompts::conduct(abilities),
            )
        };
        self.networks.iter().map(skill).collect()
    }

    pub(crate) fn cap_on(&self, deed: Deed) -> Cap {
        match deed {
            Deed::Post => self.posts,
            Deed::Reply => self.replies,
            Deed::Like | Deed::Repost => self.reactions,
        }
    }

    pub(crate) fn accounts(&self, parts: &Parts) -> Vec<Arc<Account>> {
        let account = |network: &Network| {
            let (title, client, patience) = (network.abilities().title, parts.client.clone(), self.patience);
            let api = |base, credentials| Api { title, credentials, base, client, patience };
            let provider: Box<dyn Provider> = match network.clone() {
                Network::Mastodon(base, token) => Box::new(Mastodon::new(api(base, "MASTODON_ACCESS_TOKEN"), token)),
                Network::Elyth(base, key, version) => Box::new(Elyth { api: api(base, "ELYTH_API_KEY"), key, version }),
                Network::X(base, login) => {
                    let api = api(base, "X_ACCESS_TOKEN and the other X_* settings");
                    let login = match login {
                        Login::Bearer(token) => Login::Bearer(token),
                        Login::Signed(keys) => Login::Signed(keys),
                        Login::Rotating(grant) => {
                            Login::Rotating(Rotation { api: api.clone(), store: parts.store.clone(), grant })
                        }
                    };
                    Box::new(X::new(api, login))
                }
            };
            Arc::new(Account { name: network.name(), provider })
        };
        self.networks.iter().map(account).collect()
    }
}

impl Network {
    fn name(&self) -> &'static str {
        match self {
            Self::Mastodon(..) => "mastodon",
            Self::X(..) => "x",
            Self::Elyth(..) => "elyth",
        }
    }

    fn abilities(&self) -> &'static Abilities {
        match self {
            Self::Mastodon(..) => &mastodon::ABILITIES,
            Self::X(..) => &x::ABILITIES,
            Self::Elyth(.., version) => version.abilities(),
        }
    }
}

/// A setting, with its variable's name.
type Named = (Key, String);

fn own(section: &str, name: &str) -> Named {
    let variable = format!("{section}_{name}").to_uppercase();
    (key(&format!("{section}.{name}"), &[&variable]), variable)
}

/// If `given` is set, the others have to be.
fn require(settings: &mut Settings, given: &Named, others: &[&Named]) {
    let missing = Vec::from_iter(others.iter().filter(|(key, _)| !settings.is_set(key)).map(|(_, name)| name.as_str()));
    if settings.is_set(&given.0) && !missing.is_empty() {
        settings.reject(&given.0, &format!("it needs {} too; set that, or unset this", missing.join(" and ")));
    }
}

fn address_and_key(settings: &mut Settings, address: Named, secret: Named) -> Option<(BaseUrl, Secret)> {
    require(settings, &address, &[&secret]);
    require(settings, &secret, &[&address]);
    settings.optional(address.0).zip(settings.optional(secret.0))
}

fn read_x(settings: &mut Settings) -> Option<Network> {
    let names =
        ["access_token", "api_key", "api_secret", "access_token_secret", "client_id", "client_secret", "refresh_token"];
    let [token, api_key, api_secret, token_secret, client_id, client_secret, refresh] =
        names.map(|name| own("x", name));
    // One error is enough for each way of signing in.
    for (group, needs) in [
        ([&api_key, &api_secret, &token_secret], vec![&token, &api_key, &api_secret, &token_secret]),
        ([&refresh, &client_id, &client_secret], vec![&token, &client_id, &refresh]),
    ] {
        if let Some(given) = group.into_iter().find(|(key, _)| settings.is_set(key)) {
            require(settings, given, &needs);
        }
    }
    let base = settings.get(own("x", "api_url").0, BaseUrl::built_in("https://api.x.com"));
    let client_id = settings.optional::<String>(client_id.0);
    let [token, api_key, api_secret, token_secret, client_secret, refresh] =
        [token, api_key, api_secret, token_secret, client_secret, refresh]
            .map(|(key, _)| settings.optional::<Secret>(key));
    let login = match (token?, api_key.zip(api_secret).zip(token_secret), client_id.zip(refresh)) {
        (token, Some(((api_key, api_secret), token_secret)), _) => {
            Login::Signed(Keys { api_key, api_secret, token, token_secret })
        }
        (access, None, Some((client_id, refresh))) => {
            Login::Rotating(Grant { client_id, client_secret, access, refresh })
        }
        (token, None, None) => Login::Bearer(token),
    };
    Some(Network::X(base, login))
}

fn read_gap(settings: &mut Settings) -> [Duration; 2] {
    let [least, most] = ["min", "max"].map(|end| own("sns", &format!("loop_{end}_interval_minutes")));
    let gap = [(&least, 60), (&most, 180)]
        .map(|((key, _), usual)| settings.get(key.clone(), Minutes(Duration::from_mins(usual))));
    if gap[0].0 > gap[1].0 {
        let why = format!("{} is {}, which is more than the {} of {}; change either", least.1, gap[0], gap[1], most.1);
        settings.reject(if settings.is_set(&least.0) { &least.0 } else { &most.0 }, &why);
    }
    gap.map(|minutes| minutes.0)
}

fn read_world(settings: &mut Settings) -> (Option<(BaseUrl, Secret)>, Vec<String>) {
    let [address, secret, bots] = ["api_base_url", "api_key", "bot_ids"].map(|name| own("karakuri_world", name));
    let (world, ids) =
        (address_and_key(settings, address.clone(), secret.clone()), settings.list::<String>(bots.0.clone()));
    let ids = Vec::from_iter(ids.iter().map(|id| id.trim_start_matches("discord:").to_owned()));
    if let Some(id) = ids.iter().find(|id| id.parse::<u64>().is_err()) {
        settings.reject(&bots.0, &format!("`{id}` is not a Discord id, which is a number"));
    } else if world.is_some() && ids.is_empty() {
        settings.warn(&address.0, &format!("has no effect until {} is set", bots.1));
    } else if !ids.is_empty() && !settings.is_set(&address.0) && !settings.is_set(&secret.0) {
        settings.warn(&bots.0, &format!("has no effect until {} and {} are set", address.1, secret.1));
    }
    let with_api =
        |base: BaseUrl| if base.as_str().ends_with("/api") { base } else { BaseUrl::built_in(&format!("{base}/api")) };
    let ids = if world.is_some() { ids } else { Vec::new() };
    (world.map(|(base, key)| (with_api(base), key)), ids)
}
