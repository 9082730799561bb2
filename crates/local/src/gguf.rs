//! A GGUF file, which holds the config, the tokenizer and the template beside the weights.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use candle_core::quantized::gguf_file::{Content, Value};
use candle_core::quantized::tokenizer::TokenizerFromGguf;
use tokenizers::Tokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::digits::Digits;
use tokenizers::pre_tokenizers::sequence::Sequence;

use crate::description::{
    Description, Shape, Vocabulary, check_architecture, frequencies, unknown_scaling, unreadable,
};
use crate::fault::{Fault, Result};
use crate::sample::Sampling;
use crate::template::Template;
use crate::weights::Weights;

/// Which rule cuts text into words, before those are cut into tokens.
const SPLITTING: &str = "tokenizer.ggml.pre";

pub(crate) fn describe(path: &Path) -> Result<Description> {
    let file = File::open(path).map_err(|error| unreadable(path, error))?;
    let content = Content::read(&mut BufReader::new(&file)).map_err(|error| match error.to_string() {
        why if why.contains("unknown dtype") => {
            Fault::Unsupported("its quantization is unknown; Q4_K_M and Q8_0 are known".into())
        }
        why => unreadable(path, why),
    })?;
    let architecture = text(&content, "general.architecture").unwrap_or("unnamed");
    check_architecture(architecture)?;
    let id = |name: &str| content.metadata.get(&format!("tokenizer.ggml.{name}_token_id"))?.to_u32().ok();
    let token = |name| {
        let all = content.metadata.get("tokenizer.ggml.tokens")?.to_vec().ok()?;
        all.get(id(name)? as usize)?.to_string().ok().map(String::as_str)
    };
    let (bos, eos) = (token("bos").unwrap_or_default(), token("eos").unwrap_or_default());
    let (weights, folder) = (Weights::of_gguf(file, &content)?, path.with_file_name(""));
    Ok(Description {
        shape: shape(&content, architecture, &weights)?,
        template: Template::new(text(&content, "tokenizer.chat_template"), bos, eos)?,
        sampling: Sampling::default(),
        ends: ["eos", "eot", "eom"].into_iter().filter_map(id).collect(),
        vocabulary: match splitting(&content) {
            None if folder.join("tokenizer.json").exists() => Vocabulary::InFolder(folder),
            _ => Vocabulary::InGguf(content),
        },
        weights,
    })
}

fn shape(content: &Content, architecture: &str, weights: &Weights) -> Result<Shape> {
    let own = |name: &str| content.metadata.get(&format!("{architecture}.{name}"));
    let size = |name: &str| {
        let size = own(name).and_then(|size| size.to_u32().ok()).filter(|size| *size > 0);
        size.map(|size| size as usize).ok_or_else(|| Fault::Damaged(format!("its config has no {name}")))
    };
    let number = |name: &str, usual| own(name).and_then(|number| number.to_f32().ok()).unwrap_or(usual);
    if let Some(scaling) = text(content, &format!("{architecture}.rope.scaling.type")).filter(|name| *name != "none") {
        return Err(unknown_scaling(scaling));
    }
    let head_size = size("attention.key_length")
        .or_else(|_| Ok::<_, Fault>(size("embedding_length")? / size("attention.head_count")?))?;
    let mut frequencies = frequencies(number("rope.freq_base", 10_000.0), head_size);
    if let Some(factors) = weights.optional("rope_freqs.weight")? {
        frequencies.iter_mut().zip(factors.to_vec1::<f32>()?).for_each(|(frequency, factor)| *frequency /= factor);
    }
    Ok(Shape {
        layers: size("block_count")?,
        head_size,
        epsilon: number("attention.layer_norm_rms_epsilon", 1e-6),
        window: size("context_length")?,
        frequencies,
        // Converters reorder these weights, for this family only.
        is_interleaved: architecture == "llama",
    })
}

/// candle's name for the rule, if it is one that is known.
fn splitting(content: &Content) -> Option<&'static str> {
    match (text(content, "tokenizer.ggml.model")?, text(content, SPLITTING)?) {
        ("gpt2", "qwen2" | "deepseek-r1-qwen") => Some("qwen2"),
        ("gpt2", "llama3" | "llama-v3" | "llama-bpe" | "smaug-bpe") => Some("llama3"),
        ("gpt2", "smollm") => Some("smollm"),
        ("gpt2", "gpt-2" | "default") => Some("gpt2"),
        _ => None,
    }
}

pub(crate) fn tokenizer(mut content: Content) -> Result<Tokenizer> {
    let unknown = || {
        Fault::Unsupported("its tokenizer is of an unknown kind; put the model's tokenizer.json beside the file".into())
    };
    let rule = splitting(&content).ok_or_else(unknown)?;
    content.metadata.insert(SPLITTING.into(), Value::String(rule.into()));
    content.metadata.insert("tokenizer.ggml.ignore_merges".into(), Value::Bool(rule == "llama3"));
    let mut tokenizer = Tokenizer::from_gguf(&content)?;
    // For these two, candle would put a space before each text.
    let words = ByteLevel::new(false, true, true);
    match rule {
        "smollm" => tokenizer.with_pre_tokenizer(Some(Sequence::new(vec![Digits::new(true).into(), words.into()]))),
        "gpt2" => tokenizer.with_pre_tokenizer(Some(words)),
        _ => &mut tokenizer,
    };
    Ok(tokenizer)
}

fn text<'a>(content: &'a Content, key: &str) -> Option<&'a str> {
    content.metadata.get(key)?.to_string().ok().map(String::as_str)
}
