//! Writes a reply, one token at a time.

use banto_core::json::items;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::Description;
use crate::decoder::{Decoder, Past};
use crate::fault::{Fault, Result};
use crate::prefixes::{Prefixes, shared};
use crate::sample::Sampling;
use crate::template::Template;

/// How much of a prompt is read between two looks for a cancel.
const TOKENS_AT_ONCE: usize = 192;
/// A small model can go round in circles, and would hold every core until its window is full.
const USUAL_REPLY_TOKENS: u64 = 2048;
const LEAST_REPLY_TOKENS: usize = 32;
/// Configs often name only the token that ends a document.
const TURN_ENDS: [&str; 5] = ["<|im_end|>", "<|im_start|>", "<|eot_id|>", "<|eom_id|>", "<|endoftext|>"];

pub struct Chat {
    decoder: Decoder,
    tokenizer: Tokenizer,
    template: Template,
    sampling: Sampling,
    ends: Vec<u32>,
    window: usize,
    prefixes: Prefixes,
}

/// Takes the reply as it is written, and nothing after other steps. An error stops it.
type Listener<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

impl Chat {
    pub fn load(description: Description) -> Result<Self> {
        let Description { shape, template, sampling, mut ends, vocabulary, weights } = description;
        let (tokenizer, window) = (vocabulary.tokenizer()?, shape.window);
        ends.extend(TURN_ENDS.into_iter().filter_map(|token| tokenizer.token_to_id(token)));
        let decoder = Decoder::load(&weights, shape)?;
        Ok(Self { decoder, tokenizer, template, sampling, ends, window, prefixes: Prefixes::default() })
    }

    /// Returns the last event.
    pub(crate) fn answer(&mut self, request: &Value, listen: Listener) -> Result<Value> {
        self.check(request)?;
        let (prompt, options) = (self.prompt(request)?, &request["options"]);
        let window = options["num_ctx"].as_u64().map_or(self.window, |asked| self.window.min(asked as usize));
        if prompt.len() + LEAST_REPLY_TOKENS > window {
            return Err(Fault::Refused(format!(
                "the prompt has {} tokens, for a context length of {window}",
                prompt.len()
            )));
        }
        let most = (options["num_predict"].as_u64().unwrap_or(USUAL_REPLY_TOKENS) as usize).min(window - prompt.len());
        let mut sampling = self.sampling;
        sampling.temperature = options["temperature"].as_f64().map_or(sampling.temperature, |asked| asked as f32);

        let last_turn = shared(&prompt, &self.before_last_turn(request));
        let past = self.prefixes.resume(&prompt, last_turn, window)?;
        let reused = past.tokens.len();
        let mut logits = read(&self.decoder, &prompt[reused..], past, listen)?;
        let (mut written, mut text) = (Vec::new(), self.tokenizer.decode_stream(false));
        let reason = loop {
            let token = sampling.pick(logits, &written, fastrand::f32());
            written.push(token);
            if self.ends.contains(&token) {
                break "stop";
            }
            listen(&text.step(token)?.unwrap_or_default())?;
            if written.len() >= most {
                break "length";
            }
            logits = read(&self.decoder, &[token], past, listen)?;
        };
        Ok(json!({
            "done": true, "done_reason": reason, "prompt_eval_count": prompt.len(), "prompt_cached_count": reused, "eval_count": written.len(),
        }))
    }

    pub fn prompt(&self, request: &Value) -> Result<Vec<u32>> {
        self.template.prompt(request, &self.tokenizer)
    }

    /// For the token after the prompt. What an earlier call has read is not read again.
    pub fn logits(&mut self, prompt: &[u32]) -> Result<Vec<f32>> {
        let past = self.prefixes.resume(prompt, prompt.len() / 2, self.window)?;
        read(&self.decoder, &prompt[past.tokens.len()..], past, &mut |_| Ok(()))
    }

    /// The prompt as it would be if the person's last message were the end, and empty.
    fn before_last_turn(&self, request: &Value) -> Vec<u32> {
        let messages = items(&request["messages"]);
        let earlier = &messages[..messages.iter().rposition(|message| message["role"] == "user").unwrap_or(0)];
        let mut request = request.clone();
        request["messages"] = earlier.iter().cloned().chain([json!({"role": "user"})]).collect();
        self.prompt(&request).unwrap_or_default()
    }

    fn check(&self, request: &Value) -> Result<()> {
        let lacks = match request {
            _ if !request["tools"].is_null() && !self.template.takes_tools() => "tools",
            _ if items(&request["messages"]).iter().any(|message| !message["images"].is_null()) => "images",
            _ if !request["format"].is_null() => "a schema",
            _ => return Ok(()),
        };
        Err(Fault::Refused(format!("it does not support {lacks}")))
    }
}

/// Returns the logits for the token after these.
fn read(decoder: &Decoder, tokens: &[u32], past: &mut Past, listen: Listener) -> Result<Vec<f32>> {
    let mut state = None;
    for some in tokens.chunks(TOKENS_AT_ONCE) {
        listen("")?;
        state = Some(decoder.read(some, past)?);
    }
    decoder.logits(&state.ok_or_else(|| Fault::Refused("the prompt is empty".into()))?)
}
