//! A run's journal and its model calls, as one list in order of time.

use banto_core::text::clip_middle;
use banto_core::{Entry, Redactor, Step};
use banto_store::UsageRow;

use super::prelude::*;
use super::runs;

/// For each text. A tool's whole output can be megabytes.
const SHOWN_TOKENS: u64 = 1_000;

#[derive(Serialize, JsonSchema)]
pub struct Timeline {
    pub timeline: Vec<Happening>,
}

#[derive(Serialize, JsonSchema)]
pub struct Happening {
    pub at: Time,
    pub kind: What,
    /// The model's or the tool's.
    pub name: String,
    pub text: String,
    /// False for a tool that failed, and for a call that the gate refused.
    pub ok: bool,
    /// A model call's.
    pub usage: Option<UsageRow>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum What {
    ModelCall,
    Thought,
    Reply,
    ToolCall,
    Gate,
    ToolResult,
    Effect,
    Summary,
    Notice,
}

pub async fn show(visit: Arc<Visit>, (): ()) -> Result<Json<Timeline>> {
    let (store, run) = (visit.store(), runs::named(&visit).await?.id);
    let call = |(at, usage): (i64, UsageRow)| Happening {
        at: Time::at(at),
        kind: What::ModelCall,
        name: usage.name.clone(),
        text: String::new(),
        ok: true,
        usage: Some(usage),
    };
    let (mut calls, mut timeline) = (store.calls(&run).await?.into_iter().peekable(), Vec::new());
    for (at, entry) in store.steps_after(&run, 0).await? {
        // Within one millisecond, a call comes before its reply and after anything else.
        let until = at + i64::from(matches!(entry.step, Step::Replied(_)));
        timeline.extend(std::iter::from_fn(|| calls.next_if(|(began, _)| *began < until)).map(call));
        timeline.extend(happenings(at, entry, &visit.web.redactor));
    }
    timeline.extend(calls.map(call));
    Ok(Json(Timeline { timeline }))
}

pub fn happenings(at: i64, entry: Entry, redactor: &Redactor) -> Vec<Happening> {
    let happening = |kind, name: &str, text: &str, ok| {
        let text = clip_middle(&redactor.redact(text), SHOWN_TOKENS);
        Happening { at: Time::at(at), kind, name: name.into(), text, ok, usage: None }
    };
    vec![match &entry.step {
        Step::Replied(reply) => {
            let texts = [(What::Thought, &reply.reasoning), (What::Reply, &reply.text)];
            let texts = texts
                .into_iter()
                .filter(|(_, text)| !text.trim().is_empty())
                .map(|(kind, text)| happening(kind, "", text, true));
            let calls = reply
                .calls
                .iter()
                .map(|call| happening(What::ToolCall, &call.name, &call.arguments.to_json().to_string(), true));
            return texts.chain(calls).collect();
        }
        Step::ToolResult { result, .. } => happening(What::ToolResult, &result.tool, &result.text, !result.failed),
        Step::Decided { allowed, why } => happening(What::Gate, "", why, *allowed),
        Step::Effect { result } => happening(What::Effect, &entry.key, &result.to_string(), true),
        // It is about other runs, which may be other people's.
        Step::Summary { .. } => happening(What::Summary, "", "", true),
        Step::Notice { text } => happening(What::Notice, "", text, true),
        Step::Said { .. } | Step::Started { .. } | Step::Withdrawn | Step::Reset => return Vec::new(),
    }]
}
