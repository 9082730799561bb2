//! Reads people's settings from a service that answers as coding_agent's does.

use std::time::{Duration, Instant};

use banto_core::{Notice, PersonId, Secret, notice};
use banto_models::OwnModel;
use banto_net::BaseUrl;
use banto_store::User;
use serde_json::Value;
use url::Url;

use crate::{Accounts, lock};

const PATIENCE: Duration = Duration::from_secs(5);
const ANSWER_LIFE: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub(crate) struct Theirs {
    pub model: Option<OwnModel>,
    pub prompt: Option<String>,
}

pub(crate) struct Fetched {
    at: Instant,
    /// The last good answer.
    theirs: Option<Theirs>,
}

impl Accounts {
    /// While the service is away, its last answer stands. With none, there is a warning.
    pub(crate) async fn ask_outside(&self, account: &PersonId, user: Option<&User>) -> (Theirs, Option<Notice>) {
        // The service knows people by their login, which a chat platform's id is not.
        let name = match (account.as_str().split_once(':'), user) {
            (Some(("discord" | "slack" | "console", _)) | None, user) => user.map(|user| ("console", &*user.username)),
            (on_forge, _) => on_forge,
        };
        let Some(((url, key), name)) = self.config.outside.as_ref().zip(name) else { return Default::default() };
        let known = lock(&self.fetched).get(account).map(|known| (known.at, known.theirs.clone()));
        let theirs = match known {
            Some((at, theirs)) if at.elapsed() < ANSWER_LIFE => theirs,
            known => {
                let answer = self.fetch(url, key, name).await.inspect_err(|why| tracing::warn!("{url}: {why}"));
                let theirs = answer.ok().or(known.and_then(|(_, theirs)| theirs));
                lock(&self.fetched).insert(account.clone(), Fetched { at: Instant::now(), theirs: theirs.clone() });
                theirs
            }
        };
        let warning = theirs.is_none().then(|| {
            notice!(
                "Your settings could not be read from USER_CONFIG_API_URL, so the usual ones apply. The log says why.",
                "USER_CONFIG_API_URL から設定を取得できなかったため、通常の設定を使います。原因はログにあります。"
            )
        });
        (theirs.unwrap_or_default(), warning)
    }

    async fn fetch(&self, base: &BaseUrl, key: &Secret, (platform, login): (&str, &str)) -> Result<Theirs, String> {
        let mut url = Url::parse(base.as_str()).map_err(|error| error.to_string())?;
        url.path_segments_mut().map_err(|()| "it has no path")?.pop_if_empty().extend(["config", platform, login]);
        let request = self.parts.client.get(url).bearer_auth(key.expose()).timeout(PATIENCE);
        let mut response = request.send().await.map_err(banto_net::describe)?;
        if !response.status().is_success() {
            return Err(format!("it answered HTTP {}; check USER_CONFIG_API_KEY", response.status()));
        }
        let (body, _) = banto_net::read_up_to(&mut response, MAX_ANSWER_BYTES).await.map_err(banto_net::describe)?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if answer["status"] != "success" {
            return Err(format!(r#"its answer is not JSON with "status": "success" within {MAX_ANSWER_BYTES} bytes"#));
        }
        let prompt = answer["data"]["system_prompt"].as_str().map(str::trim).filter(|prompt| !prompt.is_empty());
        Ok(Theirs { model: OwnModel::from_section(&answer["data"]["llm"])?, prompt: prompt.map(String::from) })
    }
}
