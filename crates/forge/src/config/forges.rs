//! Which forges there are, and what is watched on each.

use banto_core::Secret;
use banto_core::settings::{Key, Settings, Value, key};
use banto_net::BaseUrl;

use crate::forges::Label;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Product {
    GitHub,
    GitLab,
    Gitea,
}

const PRODUCTS: [(&str, Product); 3] =
    [("github", Product::GitHub), ("gitlab", Product::GitLab), ("gitea", Product::Gitea)];

#[derive(Clone, Debug)]
pub(crate) struct ForgeConfig {
    pub name: String,
    pub product: Product,
    pub api_url: String,
    pub token: Secret,
    /// The token's name in the settings, for errors.
    pub token_setting: String,
    pub bot_name: Option<String>,
    pub webhook_secret: Option<Secret>,
    pub repositories: Vec<Watched>,
    pub organisations: Vec<String>,
    pub labels: Labels,
}

#[derive(Clone, Debug)]
pub(crate) struct Watched {
    pub name: String,
    /// In place of those that banto would find.
    pub checks: Vec<String>,
    pub setup: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Labels {
    pub start: Label,
    pub processing: Label,
    pub done: Label,
    pub paused: Label,
    pub stopped: Label,
    pub failed: Label,
}

impl ForgeConfig {
    /// Those that `TASK_SOURCE` names, or else all that have a token.
    pub(super) fn read_all(settings: &mut Settings) -> Vec<Self> {
        let (source, more) = (key("task_source", &["TASK_SOURCE"]), key("forges", &[]));
        let wanted = Vec::from_iter(settings.list::<String>(source.clone()).iter().map(|name| name.to_lowercase()));
        let mut sections = Vec::from(PRODUCTS.map(|(name, product)| (name.to_owned(), key(name, &[]), Some(product))));
        for name in settings.children(&more) {
            let (section, kind) = (more.child(&name), settings.optional::<String>(more.child(&name).child("type")));
            let kind = kind.unwrap_or_default().to_lowercase().replace("forgejo", "gitea");
            let product = PRODUCTS.iter().find(|(name, _)| *name == kind).map(|(_, product)| *product);
            if !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
                || sections.iter().any(|(other, ..)| *other == name)
            {
                settings.reject(&section, "give it a name of its own, in a-z, 0-9 and _");
            } else if product.is_none() {
                settings.reject(&section, "give it a `type`: github, gitlab, gitea or forgejo");
            }
            sections.push((name, section, product));
        }
        if let Some(unknown) = wanted.iter().find(|name| sections.iter().all(|(known, ..)| known != *name)) {
            settings.reject(&source, &format!("`{unknown}` is not github, gitlab, gitea or a name under `forges`"));
        }
        let mut all = Vec::new();
        for (name, section, product) in sections {
            let is_named = wanted.contains(&name);
            match Self::read(settings, &name, &section, product.unwrap_or(Product::GitHub)) {
                Ok(forge) if is_named || wanted.is_empty() => all.push(forge),
                Err(missing) if is_named => {
                    settings.warn(&source, &format!("{name} needs {missing}, so it is not watched"))
                }
                _ => {}
            }
        }
        all
    }

    /// The error names the setting that is missing.
    fn read(settings: &mut Settings, name: &str, section: &Key, product: Product) -> Result<Self, String> {
        let variable = |field: &str| format!("{name}_{field}").to_uppercase();
        let key = |field: &str| section.child(field).or_variable(&variable(field));
        let (token, api_url) =
            (settings.optional(key("personal_access_token")), settings.optional::<BaseUrl>(key("api_url")));
        let (bot_name, webhook_secret) = (settings.optional(key("bot_name")), settings.optional(key("webhook_secret")));
        let named = |name: String| Watched { name, checks: Vec::new(), setup: Vec::new() };
        let mut repositories = settings.list_with(key("repositories"), Watched::read, |Repo(name)| named(name));
        // A variable says which are watched, and the file still says how each is set up and checked.
        if settings.is_set(&banto_core::settings::key("", &[&variable("repositories")])) {
            for described in settings.list_with(section.child("repositories"), Watched::read, |Repo(name)| named(name))
            {
                if let Some(same) = repositories.iter_mut().find(|each| each.name.eq_ignore_ascii_case(&described.name))
                {
                    (same.setup, same.checks) = (described.setup, described.checks);
                }
            }
        }
        let owners = if product == Product::GitLab { key("groups") } else { key("organizations") };
        let organisations = settings.list::<String>(owners.clone());
        if let Some(wrong) = organisations.iter().find(|name| !is_path(name)) {
            settings
                .reject(&owners, &format!("`{wrong}` is not a name; write it as it is in the address, such as acme"));
        }
        let labels = Labels::read(settings, section);

        let token_setting = variable("personal_access_token");
        if token.is_some() && api_url.is_none() && product == Product::Gitea {
            settings.reject(&key("personal_access_token"), &format!("it needs {} too", variable("api_url")));
        }
        let token = token.ok_or(&token_setting)?;
        let api_url = product.api_url(api_url).ok_or_else(|| variable("api_url"))?;
        Ok(Self {
            name: name.into(),
            product,
            api_url,
            token,
            token_setting,
            bot_name,
            webhook_secret,
            repositories,
            organisations,
            labels,
        })
    }

    pub fn has_list(&self) -> bool {
        !self.repositories.is_empty() || !self.organisations.is_empty()
    }

    pub fn lists(&self, repo: &str) -> bool {
        let is_above = |owner: &String| repo.to_lowercase().starts_with(&format!("{}/", owner.to_lowercase()));
        self.watched(repo).is_some() || self.organisations.iter().any(is_above)
    }

    pub fn watched(&self, repo: &str) -> Option<&Watched> {
        self.repositories.iter().find(|watched| watched.name.eq_ignore_ascii_case(repo))
    }
}

impl Product {
    /// The site's own address will do too.
    fn api_url(self, given: Option<BaseUrl>) -> Option<String> {
        let url = given.as_ref().map(BaseUrl::as_str);
        let below = |url: &str, api: &str| format!("{}{api}", url.trim_end_matches(api));
        match (self, url) {
            (Self::GitHub, None | Some("https://github.com")) => Some("https://api.github.com".into()),
            (Self::GitHub, Some(url)) => Some(url.into()),
            (Self::GitLab, url) => Some(below(url.unwrap_or("https://gitlab.com"), "/api/v4")),
            (Self::Gitea, url) => Some(below(url?, "/api/v1")),
        }
    }
}

impl Watched {
    /// A name, or a section with one.
    fn read(settings: &mut Settings, item: Key) -> Option<Self> {
        if settings.is_set(&item) {
            return settings.optional(item).map(|Repo(name)| Self { name, checks: Vec::new(), setup: Vec::new() });
        }
        let (checks, setup) = (settings.unsplit_list(item.child("checks")), settings.unsplit_list(item.child("setup")));
        if !settings.is_set(&item.child("name")) {
            settings.reject(&item, "give it a `name`, such as acme/shop");
        }
        settings.optional(item.child("name")).map(|Repo(name)| Self { name, checks, setup })
    }
}

impl Labels {
    fn read(settings: &mut Settings, section: &Key) -> Self {
        let mut names = Vec::new();
        let mut read = |field: &str, default: &str, colour| {
            let name: String = settings.get(section.child(field), default.into());
            if name.contains(',') || names.contains(&name) {
                settings.reject(&section.child(field), "each label needs a name of its own, without a comma");
            }
            names.push(name.clone());
            Label { name, colour }
        };
        Self {
            start: read("bot_label", "coding agent", "5319e7"),
            processing: read("processing_label", "coding agent processing", "1d76db"),
            done: read("done_label", "coding agent done", "0e8a16"),
            paused: read("paused_label", "coding agent paused", "fbca04"),
            stopped: read("stopped_label", "coding agent stopped", "808080"),
            failed: read("failed_label", "coding agent failed", "d93f0b"),
        }
    }

    /// Those of which an item has one at most.
    pub fn of_status(&self) -> [&Label; 5] {
        [&self.processing, &self.done, &self.paused, &self.stopped, &self.failed]
    }
}

struct Repo(String);

impl Value for Repo {
    fn parse(text: &str) -> Result<Self, String> {
        match text.contains('/') && is_path(text) {
            true => Ok(Self(text.into())),
            false => Err(format!("`{text}` is not a repository's name; write it like acme/shop")),
        }
    }
}

impl std::fmt::Display for Repo {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether it is names with slashes between them, and so can stand in an address as it is.
pub(crate) fn is_path(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    text.split('/').all(|name| name.chars().all(is_plain) && !name.trim_matches('.').is_empty())
}
