//! `POST /webhooks/FORGE`, for each forge that has a secret for it.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use banto_core::{Secret, Status};
use banto_runtime::Runtime;
use ring::hmac;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use crate::Tasks;
use crate::config::{ForgeConfig, Product, is_path};

const MAX_BODY_BYTES: usize = 5 << 20;

impl Tasks {
    pub fn webhooks(self: &Arc<Self>, runtime: &Arc<Runtime>) -> Router {
        let mut router = Router::new();
        for site in self.sites.iter().filter(|site| site.config.webhook_secret.is_some()) {
            let (tasks, site, runtime) = (self.clone(), site.clone(), runtime.clone());
            let path = format!("/webhooks/{}", site.config.name);
            router = router.route(
                &path,
                post(async move |headers: HeaderMap, body: Bytes| {
                    tasks.receive(&site.config, &runtime, &headers, &body).await
                }),
            );
        }
        router.layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
    }

    async fn receive(
        &self,
        forge: &ForgeConfig,
        runtime: &Runtime,
        headers: &HeaderMap,
        body: &[u8],
    ) -> (StatusCode, &'static str) {
        if !forge.webhook_secret.as_ref().is_some_and(|secret| is_genuine(forge.product, secret, headers, body)) {
            return (
                StatusCode::UNAUTHORIZED,
                "The signature or token is wrong. Give the webhook the secret that banto has.\n",
            );
        }
        let form = url::form_urlencoded::parse(body)
            .find(|(name, _)| name == "payload")
            .filter(|_| body.starts_with(b"payload="));
        let Ok(event) = serde_json::from_slice::<Value>(form.as_ref().map_or(body, |(_, json)| json.as_bytes())) else {
            return (StatusCode::BAD_REQUEST, "The body is not JSON.\n");
        };
        let repo = event["repository"]["full_name"].as_str().or(event["project"]["path_with_namespace"].as_str());
        // Each edit of a progress comment would come back as one.
        let Some(repo) = repo.filter(|repo| is_path(repo) && event["action"] != "edited") else {
            return (StatusCode::OK, "Nothing to do.\n");
        };
        let poll = self.poll_run(Some((&forge.name, repo)));
        let open = self.parts.store.open_runs(&poll.conversation, false).await.unwrap_or_default();
        // One that has yet to begin will see this too.
        match open.iter().any(|run| run.status == Status::Queued && json!(run.input.origin) == json!(poll.input.origin))
            || runtime.accept(poll).await.is_ok()
        {
            true => (StatusCode::ACCEPTED, "Accepted.\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "It could not be stored.\n"),
        }
    }
}

fn is_genuine(product: Product, secret: &Secret, headers: &HeaderMap, body: &[u8]) -> bool {
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes()), body);
    let signature = banto_core::crypto::hex(signature.as_ref());
    let has = |name: &str, expected: &str| {
        headers.get(name).is_some_and(|given| given.as_bytes().ct_eq(expected.as_bytes()).into())
    };
    match product {
        Product::GitLab => has("x-gitlab-token", secret.expose()),
        Product::GitHub | Product::Gitea => {
            has("x-hub-signature-256", &format!("sha256={signature}"))
                || has("x-gitea-signature", &signature)
                || has("x-forgejo-signature", &signature)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn githubs_published_example_is_accepted() {
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let headers = HeaderMap::from_iter([("x-hub-signature-256".parse().unwrap(), signature.parse().unwrap())]);
        let accepts =
            |body: &[u8]| is_genuine(Product::GitHub, &Secret::new("It's a Secret to Everybody"), &headers, body);
        assert!(accepts(b"Hello, World!") && !accepts(b"Hello, World?"));
    }
}
