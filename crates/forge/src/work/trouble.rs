//! What can go wrong in a phase, sorted by what the task does next.

use std::time::Duration;

use banto_core::{Halt, Notice};
use banto_store::StoreError;

use super::OUTAGE_WAIT;
use crate::checkout::GitError;
use crate::forges::ForgeError;

pub(super) enum Trouble {
    /// With how long the service wants to be left alone.
    Passing(Notice, Option<Duration>),
    Fatal(Notice),
    /// It is the runtime's to deal with.
    Halt(Halt),
}

impl From<Halt> for Trouble {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Failed(why) | Halt::Limit(why) => Self::Fatal(why),
            // The model's client has tried again already.
            Halt::Outage(why) => Self::Passing(why, Some(OUTAGE_WAIT)),
            Halt::NoDatabase | Halt::LeaseLost => Self::Halt(halt),
        }
    }
}

impl From<StoreError> for Trouble {
    fn from(error: StoreError) -> Self {
        Halt::from(error).into()
    }
}

impl From<ForgeError> for Trouble {
    fn from(error: ForgeError) -> Self {
        let why = Notice::plain(format!("{error}."));
        if let ForgeError::Later { wait, .. } = error { Self::Passing(why, wait) } else { Self::Fatal(why) }
    }
}

impl From<GitError> for Trouble {
    fn from(GitError { why, is_passing }: GitError) -> Self {
        if is_passing { Self::Passing(Notice::plain(why), None) } else { Self::Fatal(Notice::plain(why)) }
    }
}
