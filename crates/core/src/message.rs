//! What a model reads and writes, in a form that belongs to no vendor.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::text::tokens;

/// The largest image whose base64 form stays within Anthropic's 5 MB, the tightest limit of the wires.
pub const MAX_IMAGE_BYTES: usize = 3_750_000;

/// Vendors scale images down to about this cost.
const IMAGE_TOKENS: u64 = 1_500;
const FRAMING_TOKENS: u64 = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User { text: String, images: Vec<Image> },
    Assistant(Reply),
    Tool(ToolResult),
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), images: Vec::new() }
    }

    /// An estimate of what the message costs in a request.
    pub fn tokens(&self) -> u64 {
        let with_images = |text: &str, images: &[Image]| tokens(text) + IMAGE_TOKENS * images.len() as u64;
        FRAMING_TOKENS
            + match self {
                Self::User { text, images } => with_images(text, images),
                Self::Tool(result) => with_images(&result.text, &result.images),
                Self::Assistant(reply) if reply.calls.is_empty() => tokens(&reply.text),
                // Reasoning goes back to the model only along with tool calls.
                Self::Assistant(reply) => reply.tokens(),
            }
    }
}

/// One complete answer of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// The model that wrote it. Reasoning and opaque data go back to this model alone.
    pub model: String,
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Signed reasoning and the like, which only the wire that stored it understands.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub opaque: Map<String, Value>,
    /// The calls were commands within this answer, which stands if they all succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_answer: Option<String>,
}

impl Reply {
    /// An estimate of what the model wrote.
    pub fn tokens(&self) -> u64 {
        let calls: u64 = self.calls.iter().map(|call| tokens(&call.to_string())).sum();
        tokens(&self.text) + tokens(&self.reasoning) + calls
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Arguments,
    /// Returned on the same call, unread: Gemini's thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
}

impl ToolCall {
    /// With an id of its own, and a name that every model's server takes in a history.
    pub fn new(name: &str, arguments: Value) -> Self {
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let name = if name.is_empty() { "tool".into() } else { name.chars().take(64).map(plain).collect() };
        let arguments = match arguments {
            Value::Object(map) => Arguments::Valid(map),
            Value::Null => Arguments::Valid(Map::new()),
            _ => Arguments::Broken("its arguments are not a JSON object".into()),
        };
        Self { id: format!("call_{}", crate::unique_id().replace('-', "")), name, arguments, opaque: None }
    }
}

impl std::fmt::Display for ToolCall {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.name, self.arguments.to_json())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arguments {
    Valid(Map<String, Value>),
    /// What was wrong with them. The broken text is not kept, because servers refuse a history that holds it.
    Broken(String),
}

impl Arguments {
    pub fn to_json(&self) -> Value {
        match self {
            Self::Valid(map) => Value::Object(map.clone()),
            Self::Broken(_) => Value::Object(Map::new()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolResult {
    pub call_id: String,
    pub tool: String,
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    pub failed: bool,
}

impl ToolResult {
    pub fn failure(call: &ToolCall, text: impl Into<String>) -> Self {
        Self { call_id: call.id.clone(), tool: call.name.clone(), text: text.into(), images: Vec::new(), failed: true }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    /// The media type of a PNG, JPEG, GIF or WebP file, going by its first bytes.
    pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
        match bytes {
            [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
            [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
            _ => None,
        }
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let media_type = Self::media_type(bytes).ok_or("it is not a PNG, JPEG, GIF or WebP image")?;
        if bytes.len() > MAX_IMAGE_BYTES {
            return Err(format!("it is over the limit of {MAX_IMAGE_BYTES} bytes for an image; scale it down"));
        }
        Ok(Self { media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes) })
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}
