//! Finds the files of built-in models, and downloads them from Hugging Face into the cache that its own clients use.

mod api;
mod cache;
mod error;
mod files;
mod source;
mod transfer;

use std::path::PathBuf;

use banto_core::Secret;
use banto_core::settings::{Settings, key};
use banto_net::{BaseUrl, Client};

pub use api::Plan;
pub use error::HubError;
pub use source::{Repo, Source};

use crate::api::Api;
use crate::cache::Shelf;

#[derive(Clone, Debug)]
pub struct Hub {
    endpoint: BaseUrl,
    token: Option<Secret>,
    cache: PathBuf,
    is_offline: bool,
    /// With `None`, someone has to be asked.
    pub allows_download: Option<bool>,
}

/// Is told how many bytes of how many are there.
pub type Progress<'a> = &'a mut (dyn FnMut(u64, u64) + Send);

impl Hub {
    pub fn read(settings: &mut Settings) -> Self {
        let caches = settings.path(key("", &["XDG_CACHE_HOME"]), None);
        let caches = caches.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"));
        let home = settings.path(key("", &["HF_HOME"]), None).unwrap_or_else(|| caches.join("huggingface"));
        let cache = settings.path(key("hugging_face.cache", &["HF_HUB_CACHE"]), Some(home.join("hub")));
        let usual = BaseUrl::built_in("https://huggingface.co");
        Self {
            endpoint: settings.get(key("hugging_face.endpoint", &["HF_ENDPOINT"]), usual),
            token: settings.optional(key("hugging_face.token", &["HF_TOKEN"])),
            cache: cache.unwrap_or_default(),
            is_offline: settings.get(key("hugging_face.offline", &["HF_HUB_OFFLINE"]), false),
            allows_download: settings.optional(key("hugging_face.allow_download", &["BANTO_ALLOW_DOWNLOAD"])),
        }
    }

    /// The folder or GGUF file to load. It uses no network.
    pub fn find(&self, source: &Source) -> Result<PathBuf, HubError> {
        match source {
            Source::Repo(repo) => Shelf::new(&self.cache, repo).find(repo).ok_or(HubError::NotDownloaded),
            Source::Path(path) if path.is_file() => Ok(path.clone()),
            Source::Path(path) => files::find(path, None),
        }
    }

    /// Asks the hub which files the model has now.
    pub async fn plan(&self, client: &Client, repo: &Repo) -> Result<Plan, HubError> {
        match self.is_offline {
            true => Err(HubError::Offline),
            false => Api { hub: self, client }.plan(repo).await,
        }
    }

    /// Files that are there already are checked, and fetched again if they are damaged.
    pub async fn download(&self, client: &Client, plan: &Plan, progress: Progress<'_>) -> Result<(), HubError> {
        let (api, shelf, mut done) = (Api { hub: self, client }, Shelf::new(&self.cache, &plan.repo), 0);
        shelf.make_room(plan)?;
        for file in &plan.files {
            let _lock = shelf.lock(file).await?;
            let url = api.file_url(plan, &file.name);
            transfer::fetch(&api, &url, file, &shelf, &mut |bytes, _| progress(done + bytes, plan.bytes())).await?;
            done += file.size;
        }
        shelf.publish(plan)
    }
}

/// Such as `269 MB`, in the units that the hub's pages use.
pub fn size(bytes: u64) -> String {
    match bytes {
        1_000_000_000.. => format!("{:.1} GB", bytes as f64 / 1e9),
        _ => format!("{} MB", bytes.div_ceil(1_000_000)),
    }
}
