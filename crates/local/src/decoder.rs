//! The network of Llama, Mistral, Qwen2 and Qwen3, which differ only in what weights they have.
//!
//! candle has these too, but once for each family and format, and none of them can go back to an earlier token.

use candle_core::{DType, Device, Tensor};
use candle_nn::ops::rms_norm;
use candle_nn::rotary_emb::{rope, rope_i};

use crate::attention::{attend, by_head};
use crate::description::Shape;
use crate::fault::{Fault, Result};
use crate::matrix::Linear;
use crate::weights::{Stored, Weights};

/// The room for a text's past grows by this many tokens.
const GROWTH: usize = 256;

pub(crate) struct Decoder {
    shape: Shape,
    tokens: Stored,
    layers: Vec<Layer>,
    norm: Tensor,
    head: Linear,
}

struct Layer {
    attention_norm: Tensor,
    query: Linear,
    key: Linear,
    value: Linear,
    query_norm: Option<Tensor>,
    key_norm: Option<Tensor>,
    output: Linear,
    feed_norm: Tensor,
    gate: Linear,
    up: Linear,
    down: Linear,
}

/// The tokens that were read so far, with each layer's keys and values for them.
#[derive(Default)]
pub(crate) struct Past {
    pub tokens: Vec<u32>,
    layers: Vec<[Tensor; 2]>,
}

impl Decoder {
    pub fn load(weights: &Weights, shape: Shape) -> Result<Self> {
        // Each weight has one name in safetensors and another in GGUF.
        let is_gguf = weights.find("token_embd.weight").is_some();
        let either = |usual: &'static str, gguf: &'static str| if is_gguf { gguf } else { usual };
        let layer = |number: usize| {
            let name = |usual, gguf| format!("{}.{number}.{}", either("model.layers", "blk"), either(usual, gguf));
            let linear = |usual, gguf| Linear::load(weights, &name(usual, gguf));
            let norm = |usual, gguf| name(usual, gguf) + ".weight";
            Ok(Layer {
                attention_norm: weights.get(&norm("input_layernorm", "attn_norm"))?.tensor()?,
                query: linear("self_attn.q_proj", "attn_q")?,
                key: linear("self_attn.k_proj", "attn_k")?,
                value: linear("self_attn.v_proj", "attn_v")?,
                query_norm: weights.optional(&norm("self_attn.q_norm", "attn_q_norm"))?,
                key_norm: weights.optional(&norm("self_attn.k_norm", "attn_k_norm"))?,
                output: linear("self_attn.o_proj", "attn_output")?,
                feed_norm: weights.get(&norm("post_attention_layernorm", "ffn_norm"))?.tensor()?,
                gate: linear("mlp.gate_proj", "ffn_gate")?,
                up: linear("mlp.up_proj", "ffn_up")?,
                down: linear("mlp.down_proj", "ffn_down")?,
            })
        };
        let (tokens, head) = (either("model.embed_tokens", "token_embd"), either("lm_head", "output"));
        let has_own_head = weights.find(&format!("{head}.weight")).is_some();
        Ok(Self {
            tokens: weights.get(&format!("{tokens}.weight"))?.clone(),
            layers: (0..shape.layers).map(layer).collect::<Result<_>>()?,
            norm: weights.get(either("model.norm.weight", "output_norm.weight"))?.tensor()?,
            head: Linear::load(weights, if has_own_head { head } else { tokens })?,
            shape,
        })
    }

    /// Adds the tokens to the past, and returns the state after the last of them.
    pub fn read(&self, tokens: &[u32], past: &mut Past) -> Result<Tensor> {
        let Shape { head_size, epsilon, is_interleaved, .. } = self.shape;
        let (start, count) = (past.tokens.len(), tokens.len());
        let (angles, mask) = (self.angles(start, count)?, (count > 1).then(|| mask(start, count)).transpose()?);
        let (cos, sin, rotate) = (angles.cos()?, angles.sin()?, if is_interleaved { rope_i } else { rope });
        let placed = |rows: Tensor, norm: &Option<Tensor>| -> Result<Tensor> {
            let heads =
                norm.iter().try_fold(by_head(&rows, head_size)?, |heads, norm| rms_norm(&heads, norm, epsilon))?;
            Ok(rotate(&heads.unsqueeze(0)?, &cos, &sin)?.squeeze(0)?)
        };
        let mut state = self.tokens.rows(tokens)?;
        for (number, layer) in self.layers.iter().enumerate() {
            let normed = rms_norm(&state, &layer.attention_norm, epsilon)?;
            let queries = placed(layer.query.apply(&normed)?, &layer.query_norm)?;
            let keys = placed(layer.key.apply(&normed)?, &layer.key_norm)?;
            let [keys, values] = past.extend(number, [keys, by_head(&layer.value.apply(&normed)?, head_size)?])?;
            state = (state + layer.output.apply(&attend(&queries, &keys, &values, mask.as_ref())?)?)?;

            let normed = rms_norm(&state, &layer.feed_norm, epsilon)?;
            let gated = (layer.gate.apply(&normed)?.silu()? * layer.up.apply(&normed)?)?;
            state = (state + layer.down.apply(&gated)?)?;
        }
        past.tokens.extend(tokens);
        Ok(state.narrow(0, count - 1, 1)?)
    }

    /// How likely each token is to come next.
    pub fn logits(&self, state: &Tensor) -> Result<Vec<f32>> {
        let logits: Vec<f32> =
            self.head.apply(&rms_norm(state, &self.norm, self.shape.epsilon)?)?.flatten_all()?.to_vec1()?;
        match logits.iter().all(|logit| logit.is_finite()) {
            true => Ok(logits),
            false => Err(Fault::damaged("its weights give no numbers")),
        }
    }

    fn angles(&self, start: usize, count: usize) -> Result<Tensor> {
        let frequencies = &self.shape.frequencies;
        let angles = (start..start + count).flat_map(|place| frequencies.iter().map(move |each| place as f32 * each));
        Ok(Tensor::from_vec(Vec::from_iter(angles), (count, frequencies.len()), &Device::Cpu)?)
    }
}

/// Hides from each new token those that come after it.
fn mask(start: usize, count: usize) -> Result<Tensor> {
    let end = start + count;
    let row = |own| (0..end).map(move |other| if other > own { f32::NEG_INFINITY } else { 0.0 });
    Ok(Tensor::from_vec(Vec::from_iter((start..end).flat_map(row)), (count, end), &Device::Cpu)?)
}

impl Past {
    /// The first `count` tokens, in memory of their own.
    pub fn copy(&self, count: usize) -> Result<Self> {
        let copy = |[keys, values]: &[Tensor; 2]| Ok([regrown(keys, count, count)?, regrown(values, count, count)?]);
        Ok(Self { tokens: self.tokens[..count].into(), layers: self.layers.iter().map(copy).collect::<Result<_>>()? })
    }

    /// Returns all of the layer's keys and values, with the new ones.
    fn extend(&mut self, layer: usize, new: [Tensor; 2]) -> Result<[Tensor; 2]> {
        let (start, end) = (self.tokens.len(), self.tokens.len() + new[0].dim(1)?);
        if self.layers.len() == layer {
            self.layers.push([regrown(&new[0], 0, end)?, regrown(&new[1], 0, end)?]);
        }
        let kept = &mut self.layers[layer];
        for (kept, new) in kept.iter_mut().zip(&new) {
            if kept.dim(1)? < end {
                *kept = regrown(kept, start, end)?;
            }
            kept.slice_set(new, 1, start)?;
        }
        Ok([kept[0].narrow(1, 0, end)?, kept[1].narrow(1, 0, end)?])
    }
}

/// A copy of the first `keep` tokens, with room for more than `needed`.
fn regrown(old: &Tensor, keep: usize, needed: usize) -> Result<Tensor> {
    let (heads, _, size) = old.dims3()?;
    let new = Tensor::zeros((heads, (needed + 1).next_multiple_of(GROWTH), size), DType::F32, &Device::Cpu)?;
    if keep > 0 {
        new.slice_set(&old.narrow(1, 0, keep)?.contiguous()?, 1, 0)?;
    }
    Ok(new)
}
