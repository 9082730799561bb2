//! All that a language model's files say of it, read without loading its weights.

use std::f32::consts::TAU;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use banto_core::json::items;
use candle_core::quantized::gguf_file;
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::fault::{Fault, Result};
use crate::sample::Sampling;
use crate::template::Template;
use crate::weights::Weights;

const ARCHITECTURES: [&str; 4] = ["llama", "mistral", "qwen2", "qwen3"];

pub struct Description {
    pub(crate) shape: Shape,
    pub(crate) template: Template,
    pub(crate) sampling: Sampling,
    /// The tokens that end a reply.
    pub(crate) ends: Vec<u32>,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) weights: Weights,
}

pub(crate) struct Shape {
    pub layers: usize,
    pub head_size: usize,
    pub epsilon: f32,
    /// The most tokens that it was trained on.
    pub window: usize,
    /// How fast each pair of a head's numbers turns with a token's place.
    pub frequencies: Vec<f32>,
    /// A pair is two neighbours, and not one number from each half.
    pub is_interleaved: bool,
}

pub(crate) enum Vocabulary {
    InFolder(PathBuf),
    InGguf(gguf_file::Content),
}

impl Description {
    /// `path` is a GGUF file, or a folder as `transformers` saves it.
    pub fn read(path: &Path) -> Result<Self> {
        if path.is_file() {
            return crate::gguf::describe(path);
        }
        let config = read_json(&path.join("config.json"))?;
        check_architecture(config["model_type"].as_str().unwrap_or("unnamed"))?;
        let (words, generation) =
            (read_json(&path.join("tokenizer_config.json"))?, read_json(&path.join("generation_config.json"))?);
        let token = |name: &str| words[name].as_str().or(words[name]["content"].as_str()).unwrap_or_default();
        let named =
            |name: &str| items(&words["chat_template"]).iter().find(|each| each["name"] == name)?["template"].as_str();
        let apart = read_text(&path.join("chat_template.jinja"))?;
        let source = apart.as_deref().or(words["chat_template"].as_str()).or(named("default"));
        let ends = [&config["eos_token_id"], &generation["eos_token_id"]]
            .into_iter()
            .flat_map(|ids| items(ids).iter().chain([ids]));
        Ok(Self {
            shape: shape(&config)?,
            template: Template::new(source, token("bos_token"), token("eos_token"))?,
            ends: ends.filter_map(|id| u32::try_from(id.as_u64()?).ok()).collect(),
            sampling: serde_json::from_value(generation).unwrap_or_default(),
            vocabulary: Vocabulary::InFolder(path.into()),
            weights: Weights::of_safetensors(path)?,
        })
    }
}

impl Vocabulary {
    pub fn tokenizer(self) -> Result<Tokenizer> {
        let mut tokenizer = match self {
            Self::InFolder(folder) => read_text(&folder.join("tokenizer.json"))?.unwrap_or_default().parse()?,
            Self::InGguf(content) => crate::gguf::tokenizer(content)?,
        };
        tokenizer.with_padding(None).with_truncation(None)?;
        Ok(tokenizer)
    }
}

/// Why a model of this architecture would be of no use, for chat or for embeddings. This can be known before it is downloaded.
pub fn why_not(architecture: &str) -> Option<String> {
    let is_known = ARCHITECTURES.contains(&architecture) || architecture == crate::encoder::ARCHITECTURE;
    (!is_known)
        .then(|| format!("its architecture is {architecture}, and not one of {} or bert", ARCHITECTURES.join(", ")))
}

pub(crate) fn check_architecture(name: &str) -> Result<()> {
    match ARCHITECTURES.contains(&name) {
        true => Ok(()),
        false => {
            Err(Fault::Unsupported(format!("its architecture is {name}, and not one of {}", ARCHITECTURES.join(", "))))
        }
    }
}

fn shape(config: &Value) -> Result<Shape> {
    let head_size = size(config, "head_dim")
        .or_else(|_| Ok::<_, Fault>(size(config, "hidden_size")? / size(config, "num_attention_heads")?))?;
    // Where `transformers` keeps this depends on its version.
    let rope = config.get("rope_parameters").filter(|rope| rope.is_object()).unwrap_or(&config["rope_scaling"]);
    let base = config["rope_theta"].as_f64().or(rope["rope_theta"].as_f64()).unwrap_or(10_000.0);
    let mut frequencies = frequencies(base as f32, head_size);
    match rope["rope_type"].as_str().or(rope["type"].as_str()).unwrap_or("default") {
        "default" => {}
        "llama3" => frequencies.iter_mut().for_each(|frequency| *frequency = stretched(*frequency, rope)),
        other => return Err(unknown_scaling(other)),
    }
    // Within its sliding window, a model that has one is like any other.
    let sliding = size(config, "sliding_window").ok().filter(|_| config["use_sliding_window"] != false);
    Ok(Shape {
        layers: size(config, "num_hidden_layers")?,
        head_size,
        epsilon: config["rms_norm_eps"].as_f64().unwrap_or(1e-6) as f32,
        window: size(config, "max_position_embeddings")?.min(sliding.unwrap_or(usize::MAX)),
        frequencies,
        is_interleaved: false,
    })
}

pub(crate) fn frequencies(base: f32, head_size: usize) -> Vec<f32> {
    (0..head_size / 2).map(|pair| base.powf(-2.0 * pair as f32 / head_size as f32)).collect()
}

/// Llama 3 slows its slowest pairs down, leaves the fast ones alone, and blends those between.
fn stretched(frequency: f32, rope: &Value) -> f32 {
    let [factor, low, high, trained] =
        ["factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"]
            .map(|name| rope[name].as_f64().unwrap_or(1.0) as f32);
    let kept = ((trained * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
    frequency * (kept + (1.0 - kept) / factor)
}

pub(crate) fn unknown_scaling(name: &str) -> Fault {
    Fault::Unsupported(format!("it stretches its window by {name}"))
}

pub(crate) fn size(config: &Value, name: &str) -> Result<usize> {
    let size = config[name].as_u64().filter(|size| (1..1 << 31).contains(size));
    size.map(|size| size as usize).ok_or_else(|| Fault::Damaged(format!("its config has no {name}")))
}

/// Null if there is no such file.
pub(crate) fn read_json(path: &Path) -> Result<Value> {
    let parsed = read_text(path)?.map_or(Ok(Value::Null), |text| serde_json::from_str(&text));
    parsed.map_err(|error| unreadable(path, error))
}

fn read_text(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Ok(bytes) => banto_core::text::decode(&bytes).map(Some).ok_or_else(|| unreadable(path, "it is not text")),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(unreadable(path, error)),
    }
}

pub(crate) fn unreadable(path: &Path, why: impl std::fmt::Display) -> Fault {
    Fault::Damaged(format!("{}: {why}", path.file_name().unwrap_or_default().display()))
}
