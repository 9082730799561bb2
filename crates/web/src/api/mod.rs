//! The handlers of the API, by subject. The comments on their types go into the OpenAPI document.

pub mod approvals;
mod changes;
pub mod chat;
pub mod coding_agent;
pub mod events;
pub mod me;
pub mod memory;
pub mod metrics;
pub mod openai;
pub mod overview;
pub mod people;
pub mod prompts;
pub mod runs;
pub mod schedules;
pub mod skills;
pub mod tasks;
pub mod timeline;
pub mod usage;
pub mod users;

/// What nearly every handler needs.
mod prelude {
    pub use std::sync::Arc;

    pub use banto_core::{Notice, dollars, notice};
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};

    pub use crate::error::{Error, Result};
    pub use crate::shapes::{Accepted, Body, Json, NoContent, Query, parse};
    pub use crate::visit::Visit;

    /// RFC 3339.
    #[derive(Clone, Copy, Serialize, JsonSchema)]
    #[schemars(with = "String", inline)]
    pub struct Time(pub jiff::Timestamp);

    impl Time {
        pub fn at(millisecond: i64) -> Self {
            Self(jiff::Timestamp::from_millisecond(millisecond).unwrap_or_default())
        }
    }
}

pub use prelude::Time;
