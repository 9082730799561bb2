//! Ids are text from end to end, and carry their kind in the type.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[schemars(inline)]
        pub struct $name(String);

        impl $name {
            pub fn new(text: impl Into<String>) -> Self {
                Self(text.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id!(RunId);
id!(ConversationId);
id!(PersonId);
id! {
    /// One process, for as long as it lives.
    WorkerId
}
id! {
    /// Where messages are delivered, as `surface:address`. The outbox keeps order per place.
    Place
}

/// Sorts by the time at which it was made.
pub fn unique_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

impl RunId {
    pub fn generate() -> Self {
        Self(unique_id())
    }
}

impl PersonId {
    const CONSOLE: &str = "console:";

    /// That of the `nth` user of the console to have this name.
    pub fn console(username: &str, nth: i64) -> Self {
        let suffix = if nth > 1 { format!("~{nth}") } else { String::new() };
        Self(format!("{}{username}{suffix}", Self::CONSOLE))
    }

    pub fn is_console(&self) -> bool {
        self.0.starts_with(Self::CONSOLE)
    }
}

impl ConversationId {
    /// The user of the console whose conversation this is: `PERSON:NAME`, or `PERSON/CLIENT:NAME`.
    pub fn owner(&self) -> Option<PersonId> {
        let name = self.0.strip_prefix(PersonId::CONSOLE)?.split([':', '/']).next()?;
        Some(PersonId(format!("{}{name}", PersonId::CONSOLE)))
    }

    /// The one that `banto chat` opens unless it is told otherwise.
    pub fn terminal() -> Self {
        Self("terminal".into())
    }

    pub fn generate(prefix: &str) -> Self {
        Self(format!("{prefix}-{}", unique_id()))
    }
}

impl Place {
    /// The terminals that have this conversation open.
    pub fn terminal(conversation: &ConversationId) -> Self {
        Self(format!("terminal:{conversation}"))
    }

    /// The surface's name, and its own address for the place.
    pub fn split(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or((&self.0, ""))
    }
}

impl WorkerId {
    pub fn generate() -> Self {
        Self(unique_id())
    }
}
