//! What sets a job's run apart from a person's.

use serde::{Deserialize, Serialize};

use crate::text::tokens;
use crate::{Amount, ConversationId, Notice, notice};

/// The job's terms as they were when the run was queued, so that an edit cannot change a run halfway.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Duty {
    pub job: String,
    /// Names, patterns that end in `*`, and [`Duty::DEFAULT_TOOLS`].
    pub tools: Vec<String>,
    /// By job, for all of its runs in one day: this job's, and that of the job that made it.
    pub budgets: Vec<(String, Amount)>,
    /// A conversation without an outbox, to which the result is added.
    pub tells: Option<ConversationId>,
    /// Tells the model why it is called, and where its reply goes.
    pub note: String,
    /// The run's person is notified of its result.
    pub pings: bool,
    /// It works in a checkout and a conversation of its own, so all that its tools read came from the repository.
    pub has_checkout: bool,
    /// Anyone can get it to repeat what it knows, so it gets nothing from the workspace.
    pub meets_strangers: bool,
}

impl Duty {
    /// Stands for the tools that a job has unless it says otherwise.
    pub const DEFAULT_TOOLS: &str = "default";

    pub fn declares(&self, tool: &str) -> bool {
        self.tools.iter().any(|declared| covers(declared, tool))
    }

    /// For the people at the job's place, who may not be meant to know why.
    pub fn failure(&self) -> Notice {
        let job = &self.job;
        notice!(
            "❌ Job `{job}` failed. `/schedule history {job}` says why.",
            "❌ ジョブ `{job}` は失敗しました。理由は `/schedule history {job}` で確認できます。",
        )
    }

    pub fn has_default_tools(&self) -> bool {
        self.tools.iter().any(|declared| declared == Self::DEFAULT_TOOLS)
    }
}

/// Whether a name or pattern from a list of tools takes in this one.
pub fn covers(declared: &str, tool: &str) -> bool {
    declared.strip_suffix('*').map_or(declared == tool, |start| tool.starts_with(start))
}

/// What a job is told to reply when it has nothing to say.
pub const NOTHING_TO_SAY: &str = "NO_REPLY";
/// Checklists that were written for other agents ask for the second.
const MARKERS: [&str; 2] = [NOTHING_TO_SAY, "HEARTBEAT_OK"];
/// Up to this much beside a marker is chatter. More is a message, to which a model added the marker by mistake.
const CHATTER_TOKENS: u64 = 100;

/// What a job's text has to say, without a marker at either end or on a line of its own. `None` if that is nothing.
pub fn worth_saying(text: &str) -> Option<String> {
    let without = |text: String, marker: &str| {
        let dressed = ["**", "`", "*", ""].map(|mark| format!("{mark}{marker}{mark}"));
        dressed.iter().fold(text, |text, marker| text.replace(marker, "")).replace(&marker.replace('_', "\\_"), "")
    };
    let inner = text.trim_matches(|c: char| !c.is_alphanumeric()).replace('\\', "");
    let is_apart = |marker: &&str| {
        inner.starts_with(marker) || inner.ends_with(marker) || inner.lines().any(|line| line.trim() == *marker)
    };
    let rest = MARKERS.into_iter().filter(is_apart).fold(text.to_owned(), without);
    let is_marker = |marker: &&str| {
        text.trim_matches(|c: char| !c.is_alphanumeric()).replace(' ', "_").eq_ignore_ascii_case(marker)
    };
    let is_chatter = rest.len() < text.len() && tokens(&rest) <= CHATTER_TOKENS;
    (!is_chatter && !MARKERS.iter().any(is_marker) && !rest.trim().is_empty()).then(|| rest.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_silences_a_short_text_and_is_cut_from_a_long_one() {
        for quiet in ["", " \n", "NO_REPLY", "**HEARTBEAT_OK**.", "NO\\_REPLY", "No reply.", "異常なし。NO_REPLY"]
        {
            assert_eq!(worth_saying(quiet), None, "{quiet}");
        }
        let news = "The disk is nearly full. ".repeat(20);
        assert_eq!(worth_saying(&format!("{news}\n`NO_REPLY`")).as_deref(), Some(news.trim()));
        for kept in ["There is no reply from Bob yet.", "Backups: NO_REPLY from db2 since 03:00.", "👍"] {
            assert_eq!(worth_saying(kept).as_deref(), Some(kept));
        }
    }
}
