//! Talks to models: four wires to servers and one to built-in models, and the retries, adjustments and fallbacks around them.

mod adapt;
mod built_in;
mod chain;
mod config;
mod detect;
mod embed;
mod endpoint;
mod exchange;
mod failure;
mod local_llm;
mod name;
mod personal;
mod quirks;
mod spec;
mod stream;
mod wire;

pub use built_in::{BuiltIn, RUN_ARGUMENT, unrunnable};
pub use chain::Models;
pub use config::{ModelsConfig, NO_KEY};
pub use detect::{Detected, detect, look_at};
pub use embed::Embeddings;
pub use local_llm::LocalLlm;
pub use name::{ModelName, Provider};
pub use personal::OwnModel;
pub use spec::ModelSpec;
