//! Runs language models and encoders on the CPU, on candle. It is the far end of the `local/` wire, and lives in a process of its
//! own, so that unloading a model gives all its memory back and running out of memory costs only the model.

mod attention;
mod chat;
mod decoder;
mod description;
mod encoder;
mod fault;
mod gelu;
mod gguf;
mod matrix;
mod prefixes;
mod sample;
mod serve;
mod template;
mod weights;

pub use chat::Chat;
pub use description::{Description, why_not};
pub use encoder::Encoder;
pub use fault::Fault;
pub use serve::serve;
