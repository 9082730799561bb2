//! BERT, which turns a text into a vector, as `sentence-transformers` does.

use std::path::Path;

use candle_core::Tensor;
use candle_nn::ops::layer_norm;
use tokenizers::{Tokenizer, TruncationParams};

use crate::attention::{attend, by_head};
use crate::description::{Vocabulary, read_json, size};
use crate::fault::{Fault, Result};
use crate::gelu::gelu;
use crate::matrix::Linear;
use crate::weights::{Stored, Weights};

pub(crate) const ARCHITECTURE: &str = "bert";

pub struct Encoder {
    tokenizer: Tokenizer,
    words: Stored,
    places: Stored,
    /// Is added to every token of a single text.
    kind: Tensor,
    norm: Norm,
    layers: Vec<Layer>,
    head_size: usize,
    /// The vector is the first token's, and not the mean of all.
    takes_first: bool,
    /// What the model was trained to see before a passage, and before a query.
    prefixes: [String; 2],
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    attention_norm: Norm,
    up: Linear,
    down: Linear,
    feed_norm: Norm,
}

struct Norm {
    scale: Tensor,
    shift: Tensor,
    epsilon: f32,
}

impl Encoder {
    pub fn load(folder: &Path) -> Result<Self> {
        let config = read_json(&folder.join("config.json"))?;
        let architecture = config["model_type"].as_str().unwrap_or("in GGUF or unnamed");
        if architecture != ARCHITECTURE || config["hidden_act"] != "gelu" {
            return Err(Fault::Unsupported(format!(
                "its architecture is {architecture}, and embeddings need plain bert"
            )));
        }
        let weights = Weights::of_safetensors(folder)?;
        let root = if weights.find("embeddings.word_embeddings.weight").is_some() { "" } else { "bert." };
        let epsilon = config["layer_norm_eps"].as_f64().unwrap_or(1e-12) as f32;
        let norm = |name: &str| {
            let part = |part| weights.get(&format!("{root}{name}.LayerNorm.{part}"))?.tensor();
            Ok::<_, Fault>(Norm { scale: part("weight")?, shift: part("bias")?, epsilon })
        };
        let layer = |number| {
            let linear = |name| Linear::load(&weights, &format!("{root}encoder.layer.{number}.{name}"));
            Ok(Layer {
                query: linear("attention.self.query")?,
                key: linear("attention.self.key")?,
                value: linear("attention.self.value")?,
                output: linear("attention.output.dense")?,
                attention_norm: norm(&format!("encoder.layer.{number}.attention.output"))?,
                up: linear("intermediate.dense")?,
                down: linear("output.dense")?,
                feed_norm: norm(&format!("encoder.layer.{number}.output"))?,
            })
        };
        let table = |name| weights.get(&format!("{root}embeddings.{name}_embeddings.weight")).cloned();
        let mut tokenizer = Vocabulary::InFolder(folder.into()).tokenizer()?;
        let trained = size(&read_json(&folder.join("sentence_bert_config.json"))?, "max_seq_length");
        let max_length = trained.unwrap_or(usize::MAX).min(size(&config, "max_position_embeddings")?);
        tokenizer.with_truncation(Some(TruncationParams { max_length, ..TruncationParams::default() }))?;
        Ok(Self {
            tokenizer,
            words: table("word")?,
            places: table("position")?,
            kind: table("token_type")?.rows(&[0])?,
            norm: norm("embeddings")?,
            layers: (0..size(&config, "num_hidden_layers")?).map(layer).collect::<Result<_>>()?,
            head_size: size(&config, "hidden_size")? / size(&config, "num_attention_heads")?,
            takes_first: read_json(&folder.join("1_Pooling/config.json"))?["pooling_mode_cls_token"] == true,
            prefixes: prefixes(folder)?,
        })
    }

    /// Its length is 1.
    pub fn embed(&self, text: &str, is_query: bool) -> Result<Vec<f32>> {
        let encoding = self.tokenizer.encode_fast(format!("{}{text}", self.prefixes[usize::from(is_query)]), true)?;
        let (tokens, places) = (encoding.get_ids(), Vec::from_iter(0..encoding.len() as u32));
        let mut state =
            self.norm.apply((self.words.rows(tokens)? + self.places.rows(&places)?)?.broadcast_add(&self.kind)?)?;
        for layer in &self.layers {
            let heads = |linear: &Linear| by_head(&linear.apply(&state)?, self.head_size);
            let mixed = attend(&heads(&layer.query)?, &heads(&layer.key)?, &heads(&layer.value)?, None)?;
            state = layer.attention_norm.apply((state + layer.output.apply(&mixed)?)?)?;
            state = layer.feed_norm.apply((layer.down.apply(&gelu(&layer.up.apply(&state)?)?)? + state)?)?;
        }
        let vector: Vec<f32> = if self.takes_first { state.get(0) } else { state.mean(0) }?.to_vec1()?;
        match vector.iter().map(|each| each * each).sum::<f32>().sqrt() {
            length if length.is_normal() => Ok(vector.iter().map(|each| each / length).collect()),
            _ => Err(Fault::damaged("its weights give no numbers")),
        }
    }
}

impl Norm {
    fn apply(&self, state: Tensor) -> Result<Tensor> {
        Ok(layer_norm(&state, &self.scale, &self.shift, self.epsilon)?)
    }
}

/// The E5 models name theirs only in their README, so they are known by their names.
fn prefixes(folder: &Path) -> Result<[String; 2]> {
    let prompts = &read_json(&folder.join("config_sentence_transformers.json"))?["prompts"];
    let names = folder.iter().rev().take(3).map(|name| name.to_string_lossy().to_lowercase());
    let is_e5 =
        names.into_iter().any(|name| ["e5-small", "e5-base", "e5-large"].iter().any(|sign| name.contains(sign)));
    let prefix = |names: [&str; 2]| {
        let stated = names.into_iter().filter_map(|name| prompts[name].as_str()).find(|prompt| !prompt.is_empty());
        stated.map_or_else(|| if is_e5 { format!("{}: ", names[0]) } else { String::new() }, String::from)
    };
    Ok([prefix(["passage", "document"]), prefix(["query", "query"])])
}
