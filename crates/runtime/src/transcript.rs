//! A copy of each turn in xangi's layout, `DATE/CHANNEL.jsonl`. The journal is the record, so a failure here is only logged.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use banto_core::{Entry, Run, Status, Step};
use banto_store::Ending;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Runtime;

/// A disk that hangs holds a finished run's worker no longer than this.
const PATIENCE: Duration = Duration::from_secs(1);
/// File systems take 255 bytes, and a character up to four.
const NAME_CHARS: usize = 60;

impl Runtime {
    pub(crate) async fn write_transcript(&self, run: &Run, ending: &Ending) {
        let Some(folder) = &self.setup.transcripts else { return };
        let (steps, now) = (self.store().steps(&run.id).await.unwrap_or_default(), Timestamp::now());
        let Some(lines) = lines(run, &steps, ending, now) else { return };
        let path = folder.join(now.strftime("%F").to_string()).join(format!("{}.jsonl", channel(run)));
        let writing = tokio::task::spawn_blocking(move || {
            append(&path, &lines)
                .unwrap_or_else(|error| tracing::warn!("{} cannot be written: {error}", path.display()));
        });
        let _ = tokio::time::timeout(PATIENCE, writing).await;
    }
}

/// `None` for a run that put no message to a model.
fn lines(run: &Run, steps: &[Entry], ending: &Ending, now: Timestamp) -> Option<String> {
    let prompt =
        steps.iter().find_map(|entry| if let Step::Said { text, .. } = &entry.step { Some(text) } else { None })?;
    let session = steps.iter().rev().find_map(|entry| match &entry.step {
        Step::Effect { result } => result["session"].as_str(),
        _ => None,
    });
    let session = session.unwrap_or(run.conversation.as_str());
    let line = |kind: &str, content: Value, time: Timestamp| {
        format!(
            "{}\n",
            json!({"type": kind, "sessionId": session, "content": content, "timestamp": format!("{time:.3}")})
        )
    };
    let end = match ending.status {
        Status::Done => line("response", json!({"result": ending.text.as_deref().unwrap_or_default()}), now),
        _ => line("error", json!(ending.text), now),
    };
    Some(line("prompt", json!(prompt), Timestamp::from_millisecond(run.created_at).unwrap_or(now)) + &end)
}

/// The platform's own id for the channel, or else the conversation's.
fn channel(run: &Run) -> String {
    let name = match run.place.as_ref().map(|place| place.split()) {
        Some((_, address)) => address.split(':').next().unwrap_or_default(),
        None => run.conversation.as_str(),
    };
    name.chars().take(NAME_CHARS).map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

fn append(path: &Path, lines: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), |day| DirBuilder::new().recursive(true).mode(0o700).create(day))?;
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)?.write_all(lines.as_bytes())
}
