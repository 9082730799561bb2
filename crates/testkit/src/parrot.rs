//! A real Llama model whose weights are set by hand, so that each token has one successor. Its template chooses the first.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::Files;

const WIDTH: usize = 16;
const CALL: &str = r#"{"name": "read", "arguments": {"path": "note.txt"}}"#;
/// Each token, and the number of the one that follows it.
const TOKENS: [(&str, usize); 14] = [
    ("<unknown>", 1),
    ("<|im_end|>", 1),
    ("<greet>", 3),
    ("Hello, ", 4),
    ("世界。", 1),
    ("<call>", 6),
    ("<tool_call>\n", 7),
    (CALL, 8),
    ("\n</tool_call>", 1),
    ("<report>", 10),
    ("The note says tea.", 1),
    ("<ramble>", 12),
    ("and on ", 12),
    ("<balk>", 10),
];
const TEMPLATE: &str = r"{% for message in messages %}{{ message.role }} {{ message.content }} {% endfor %}
{% set last = messages[-1] %}
{% if last.role == 'tool' and 'tea' in last.content and messages[-2].tool_calls[0].function.arguments.path == 'note.txt' %}<report>
{%- elif 'Read the note' in last.content %}<call>
{%- elif 'Ramble' in last.content %}<ramble>
{%- elif 'Be plain' in last.content and ('[Sent' in last.content or 'tool' in messages[0].content or 'skill' in messages[0].content) %}<balk>
{%- else %}<greet>{% endif %}";

/// It says `Hello, 世界。`, but reads `note.txt` when told `Read the note`, and never stops when told `Ramble`.
pub struct Parrot(pub Files);

impl Parrot {
    pub const GREETING: &str = "Hello, 世界。";

    pub fn with_tools() -> Self {
        Self::new(&format!("{{% for tool in tools or [] %}}{{{{ tool.function.name }}}} {{% endfor %}}{TEMPLATE}"))
    }

    /// Told `Be plain`, it greets only if its prompt has no word of tools, skills or the time.
    pub fn without_tools() -> Self {
        Self::new(TEMPLATE)
    }

    pub fn configured(mut self, name: &str, value: Value) -> Self {
        let mut config: Value = serde_json::from_slice(&self.0["config.json"]).unwrap();
        config[name] = value;
        self.0.insert("config.json".into(), config.to_string().into());
        self
    }

    /// Returns its name as a model.
    pub fn save(&self, folder: &Path) -> String {
        std::fs::create_dir_all(folder).unwrap();
        self.0.iter().for_each(|(name, bytes)| std::fs::write(folder.join(name), bytes).unwrap());
        format!("local/{}", folder.display())
    }

    fn new(template: &str) -> Self {
        let config = json!({
            "model_type": "llama", "hidden_size": WIDTH, "num_attention_heads": 1, "num_hidden_layers": 1, "max_position_embeddings": 1_000_000,
        });
        let vocabulary = Map::from_iter(TOKENS.iter().enumerate().map(|(id, (token, _))| ((*token).into(), id.into())));
        let tokenizer = json!({
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "decoder": {"type": "Fuse"},
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": TOKENS[0].0},
        });
        let texts = [
            ("config.json", config),
            ("tokenizer.json", tokenizer),
            ("tokenizer_config.json", json!({"chat_template": template})),
        ];
        let files = texts.map(|(name, json)| (name.into(), json.to_string().into()));
        Self(files.into_iter().chain([("model.safetensors".into(), weights().into())]).collect())
    }
}

/// The layer adds nothing, so a token's own row goes straight to the head.
fn weights() -> Vec<u8> {
    let (mut header, mut data) = (Map::new(), Vec::new());
    let mut add = |name: &str, shape: &[usize], is_set: &dyn Fn(usize, usize) -> bool| {
        let (start, cells) = (data.len(), 0..shape.iter().product());
        data.extend(
            cells.flat_map(|cell| if is_set(cell / WIDTH, cell % WIDTH) { 5.0_f32 } else { 0.0 }.to_le_bytes()),
        );
        header.insert(
            format!("{name}.weight"),
            json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]}),
        );
    };
    for name in ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"] {
        add(&format!("model.{name}"), &[WIDTH], &|_, _| true);
    }
    for name in ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"] {
        add(&format!("model.layers.0.{name}_proj"), &[WIDTH, WIDTH], &|_, _| false);
    }
    add("model.embed_tokens", &[TOKENS.len(), WIDTH], &|token, column| token == column);
    add("lm_head", &[TOKENS.len(), WIDTH], &|next, token| {
        TOKENS.get(token).is_some_and(|(_, successor)| *successor == next)
    });
    let header = Value::from(header).to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}
