//! Which of its sessions an AI CLI goes on with, and what it has to be told that it has not seen.

use banto_core::text::{ask_for_json, clip_middle, defused};
use banto_core::{Cli, Image, Message, Resume, Role, RunId, Step};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::calls::fingerprint;
use crate::compact::transcript_line;
use crate::context::Exchange;
use crate::turn::Turn;

const GO_ON: &str = "Your work on that message was interrupted, and the above is how far it got. Go on from there, and do not start again: \
commands may have run, so check before you repeat one. A call that was waiting for permission or an answer did not run, so make it again.";
const RESULT_TOKENS: u64 = 300;

/// A step in the journal, which says that a run's turn went to this session.
#[derive(Serialize, Deserialize)]
struct Marker {
    session: String,
    /// A session holds what one role was shown, in one folder.
    cli: String,
    role: Role,
    project: Option<std::path::PathBuf>,
    system: String,
    #[serde(default)]
    has_picked_model: bool,
}

/// Says that an admin's turns went to this session of a CLI, before banto's time.
pub fn inherited_session(cli: &str, session: &str) -> Step {
    let (cli, session, role) = (cli.into(), session.into(), Role::Admin);
    Step::Effect {
        result: json!(Marker { session, cli, role, project: None, system: String::new(), has_picked_model: false }),
    }
}

impl Turn<'_> {
    pub(crate) fn marker(&self, cli: &dyn Cli, session: String) -> Step {
        let (role, project, system) = (self.run.person.role, self.run.picks.project.clone(), fingerprint(&self.system));
        let (cli, has_picked_model) = (cli.name().into(), cli.has_picked_model());
        Step::Effect { result: json!(Marker { session, cli, role, project, system, has_picked_model }) }
    }

    /// The latest session in the context that suits this run.
    pub(crate) fn session(&self, cli: &dyn Cli) -> Option<Resume> {
        let (run, marker) = self.context.entries().iter().rev().find_map(|entry| {
            let Step::Effect { result } = &entry.step else { return None };
            let marker = Marker::deserialize(result).ok()?;
            ((&*marker.cli, marker.role, &marker.project)
                == (cli.name(), self.run.person.role, &self.run.picks.project))
                .then(|| (entry.run.clone(), marker))
        })?;
        // A session keeps its last model unless it is told another, and banto does not know the default's name.
        let keeps_old_model = marker.has_picked_model && !cli.has_picked_model();
        (!keeps_old_model).then(|| Resume {
            run,
            knows_system: marker.system == fingerprint(&self.system),
            session: marker.session,
        })
    }

    /// This run's message, after what happened since the run `seen`, or after all the history if there is none.
    pub(crate) fn handover(&self, seen: Option<&RunId>, room: u64) -> (String, Vec<Image>) {
        let (runs, exchanges) = (self.context.runs(), self.context.exchanges());
        let unseen = runs.rsplit(|run| Some(*run) == seen).next().unwrap_or_default();
        let (own, earlier): (Vec<_>, Vec<_>) = exchanges.iter().partition(|exchange| exchange.run == self.run.id);
        let summary = Some(self.context.summary().0).filter(|summary| seen.is_none() && !summary.is_empty());
        let missed = lines(earlier.into_iter().filter(|exchange| unseen.contains(&&exchange.run)));
        let history = summary.map(|summary| format!("Summary: {summary}")).into_iter().chain(missed).collect();
        let progress = lines(own.into_iter().filter(|exchange| !exchange.is_from_person()));

        let (said, images) = match self.context.own("said") {
            Some(Step::Said { text, images, .. }) => (text.clone(), images.clone()),
            _ => Default::default(),
        };
        let is_own_words = self.run.person.is_trusted() && !self.is_marked();
        let mut parts = vec![block("history", history, room), if is_own_words { said } else { defused(&said) }];
        parts.push(defused(&self.context.recalled.text));
        if !progress.is_empty() || self.context.own("session/0").is_some() {
            parts.extend([block("so-far", progress, room), GO_ON.into()]);
        }
        parts.extend(self.run.input.schema.iter().map(ask_for_json));
        parts.retain(|part| !part.is_empty());
        (parts.join("\n\n"), images)
    }
}

fn lines<'a>(exchanges: impl Iterator<Item = &'a Exchange>) -> Vec<String> {
    let line = |message: &Message| match message {
        Message::Tool(_) => clip_middle(&transcript_line(message), RESULT_TOKENS),
        _ => transcript_line(message),
    };
    exchanges.flat_map(|exchange| &exchange.messages).map(line).collect()
}

fn block(tag: &str, lines: Vec<String>, room: u64) -> String {
    let text = defused(&clip_middle(&lines.join("\n"), room)).replace(&format!("</{tag}"), &format!("</ {tag}"));
    if text.is_empty() { text } else { format!("<{tag}>\n{text}\n</{tag}>") }
}
