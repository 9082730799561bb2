//! Embeddings, from a built-in model or from any server with OpenAI's `/embeddings` route.

use std::time::Duration;

use async_trait::async_trait;
use banto_core::text::preview;
use banto_core::{EmbedError, Embedder, Purpose};
use banto_net::{Client, describe};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::{BuiltIn, ModelSpec, wire};

/// A local server may have to load the model first.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Embeddings {
    pub spec: ModelSpec,
    pub client: Client,
}

#[async_trait]
impl Embedder for Embeddings {
    fn name(&self) -> String {
        self.spec.name.to_string()
    }

    fn is_metered(&self) -> bool {
        self.spec.built_in.is_none()
    }

    async fn embed(&self, texts: &[&str], purpose: Purpose) -> Result<Vec<Vec<f32>>, EmbedError> {
        let Some(built_in) = &self.spec.built_in else { return self.ask_server(texts).await };
        let vectors = self.ask_built_in(built_in, texts, purpose).await;
        vectors.map_err(|failure| EmbedError { why: failure.notice(&self.spec).english, is_refusal: false })
    }
}

impl Embeddings {
    async fn ask_built_in(
        &self,
        built_in: &BuiltIn,
        texts: &[&str],
        purpose: Purpose,
    ) -> Result<Vec<Vec<f32>>, Failure> {
        let (name, mut vectors) = (&self.spec.name, Vec::new());
        if purpose == Purpose::Passage {
            built_in.download_if_allowed(name, &self.client).await?;
        }
        for text in texts {
            vectors.push(built_in.embed(name, text, purpose).await?);
        }
        Ok(vectors)
    }

    async fn ask_server(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        let (name, url) = (&self.spec.name, wire::embeddings_url(&self.spec));
        let fault = |why: String| EmbedError {
            why: format!("{name} at {url} gave no embeddings: {why}. Check EMBEDDING_MODEL and EMBEDDING_BASE_URL."),
            is_refusal: false,
        };
        let request = self.client.post(&url).timeout(PATIENCE).json(&json!({"model": name.id, "input": texts}));
        let response = wire::authorise(request, &self.spec).send().await.map_err(|error| fault(describe(error)))?;
        let (status, body) = (response.status(), response.json::<Value>().await.unwrap_or_default());
        if !status.is_success() {
            let why = format!("HTTP {status} {}", preview(body["error"]["message"].as_str().unwrap_or_default(), 200));
            return Err(EmbedError { is_refusal: matches!(status.as_u16(), 400 | 413 | 422), ..fault(why) });
        }
        let mut rows = Vec::from_iter(body["data"].as_array().into_iter().flatten());
        rows.sort_by_key(|row| row["index"].as_u64());
        let vector = |row: &&Value| {
            row["embedding"].as_array()?.iter().map(|each| Some(each.as_f64()? as f32)).collect::<Option<Vec<_>>>()
        };
        let vectors: Option<Vec<_>> = rows.iter().map(vector).collect();
        let is_whole =
            |vectors: &Vec<Vec<f32>>| vectors.len() == texts.len() && vectors.iter().all(|vector| !vector.is_empty());
        vectors.filter(is_whole).ok_or_else(|| fault("the answer does not hold a vector for each text".into()))
    }
}
