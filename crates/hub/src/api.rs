//! The hub's routes: which commit is the latest, what files it has, and their contents.

use std::time::Duration;

use banto_core::json::items;
use banto_net::header::{LINK, LOCATION, RANGE};
use banto_net::{Client, Response, describe};
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use crate::source::is_plain;
use crate::{Hub, HubError, Repo, files};

/// For an answer to begin, and between its pieces.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 5;
/// A page lists 1,000 files.
const MAX_PAGES: usize = 20;

/// The files of one commit that make up a model.
#[derive(Debug)]
pub struct Plan {
    pub repo: Repo,
    /// As `config.json` names it. A GGUF file shows its own only once it is here.
    pub architecture: Option<String>,
    pub(crate) commit: String,
    pub(crate) files: Vec<File>,
}

#[derive(Clone, Debug)]
pub(crate) struct File {
    pub name: String,
    pub size: u64,
    /// In hexadecimal: a large file's SHA-256, or else git's SHA-1.
    pub checksum: String,
}

impl Plan {
    pub fn bytes(&self) -> u64 {
        self.files.iter().fold(0, |bytes, file| bytes.saturating_add(file.size))
    }
}

pub(crate) struct Api<'a> {
    pub hub: &'a Hub,
    pub client: &'a Client,
}

impl Api<'_> {
    pub async fn plan(&self, repo: &Repo) -> Result<Plan, HubError> {
        let root = format!("{}/api/models/{}", self.hub.endpoint, repo.id);
        let latest = json(self.get(&format!("{root}/revision/main"), 0).await?).await?;
        let commit = latest["sha"].as_str().filter(|sha| is_checksum(sha)).ok_or_else(not_a_hub)?.to_owned();
        let (mut listed, mut next) = (Vec::new(), Some(format!("{root}/tree/{commit}?recursive=true")));
        for _ in 0..MAX_PAGES {
            let Some(url) = next else { break };
            let page = self.get(&url, 0).await?;
            next = next_page(&page);
            listed.extend(items(&json(page).await?).iter().filter_map(file));
        }
        let names = Vec::from_iter(listed.iter().map(|file| file.name.as_str()));
        let chosen = files::choose(&names, repo.variant.as_deref())?;
        let files =
            Vec::from_iter(chosen.iter().filter_map(|name| listed.iter().find(|file| file.name == *name)).cloned());
        // The hub hides the checksums of a gated model from those who may not have it.
        if !files.iter().all(|file| is_checksum(&file.checksum)) {
            return Err(HubError::Denied("it is gated".into()));
        }
        let mut plan = Plan { repo: repo.clone(), architecture: None, commit, files };
        if chosen.contains(&"config.json") {
            let config = json(self.get(&self.file_url(&plan, "config.json"), 0).await?).await.unwrap_or_default();
            plan.architecture = config["model_type"].as_str().map(String::from);
        }
        Ok(plan)
    }

    pub fn file_url(&self, plan: &Plan, name: &str) -> String {
        format!("{}/{}/resolve/{}/{name}", self.hub.endpoint, plan.repo.id, plan.commit)
    }

    /// Asks for what follows the first `from` bytes. Large files are on other hosts, which do not get the token.
    pub async fn get(&self, url: &str, from: u64) -> Result<Response, HubError> {
        let own = Url::parse(self.hub.endpoint.as_str()).map_err(|_| not_a_hub())?;
        let mut url = own.join(url).map_err(|_| not_a_hub())?;
        for _ in 0..=MAX_REDIRECTS {
            let token = self.hub.token.iter().filter(|_| url.origin() == own.origin());
            let mut request =
                token.fold(self.client.get(url.clone()), |request, token| request.bearer_auth(token.expose()));
            if from > 0 {
                request = request.header(RANGE, format!("bytes={from}-"));
            }
            let failed = |why: String| HubError::Unreachable(format!("{}: {why}", url.host_str().unwrap_or_default()));
            let response = timeout(PATIENCE, request.send()).await.map_err(|_| failed("no answer".into()))?;
            let response = response.map_err(|error| failed(describe(error)))?;
            let (status, target) =
                (response.status(), response.headers().get(LOCATION).and_then(|to| to.to_str().ok()));
            match (status.as_u16(), target) {
                (200..=299, _) => return Ok(response),
                (300..=399, Some(target)) => url = url.join(target).map_err(|_| not_a_hub())?,
                (401 | 403 | 404, _) => return Err(HubError::Denied(format!("HTTP {status}"))),
                (429, _) => return Err(failed("its rate limit is reached; wait five minutes, or set HF_TOKEN".into())),
                _ => return Err(failed(format!("HTTP {status}"))),
            }
        }
        Err(HubError::Unreachable("there are too many redirects".into()))
    }
}

async fn json(response: Response) -> Result<Value, HubError> {
    timeout(PATIENCE, response.json()).await.ok().and_then(Result::ok).ok_or_else(not_a_hub)
}

/// `None` for a folder, and for a name that is not safe in a path.
fn file(entry: &Value) -> Option<File> {
    let name = entry["path"].as_str().filter(|name| entry["type"] == "file" && name.split('/').all(is_plain))?;
    let checksum = entry["lfs"]["oid"].as_str().or(entry["oid"].as_str())?;
    Some(File { name: name.into(), size: entry["size"].as_u64()?, checksum: checksum.into() })
}

fn next_page(response: &Response) -> Option<String> {
    let link = response.headers().get(LINK)?.to_str().ok()?.split(',').find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('<')?.1.split_once('>')?.0.into())
}

pub(crate) fn is_checksum(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn not_a_hub() -> HubError {
    HubError::Unreachable("the answer is not that of a model hub".into())
}
