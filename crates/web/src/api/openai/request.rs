//! Makes a run of a Chat Completions request. A client sends its whole history each time, while banto keeps its own, with
//! the tool calls in it. So a history that banto has answered before leads back to that conversation.

use banto_core::crypto::sha256;
use banto_core::text::{clip_middle, closed_off};
use banto_core::{ConversationId, Input, NewRun, RunId, unique_id};
use banto_runtime::Admitted;
use serde_json::{Value, json};

use crate::api::chat::{Attachment, with_files};
use crate::api::prelude::*;

/// Of a history that banto has not seen.
const HISTORY_TOKENS: u64 = 30_000;

/// Other fields, such as `temperature` and `tools`, are ignored: the agent has its own.
#[derive(Deserialize, JsonSchema)]
pub struct Request {
    messages: Vec<Message>,
    pub stream: Option<bool>,
    pub stream_options: Option<StreamOptions>,
    /// Only 1.
    n: Option<u64>,
    /// A `json_schema` or `json_object` is followed.
    #[serde(default)]
    response_format: Value,
}

#[derive(Deserialize, JsonSchema)]
pub struct StreamOptions {
    pub include_usage: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    role: String,
    /// Text, or a list of `text` and `image_url` parts. An image has to be a `data:` URL.
    #[serde(default)]
    content: Value,
}

/// What a client has sent so far, by which its next request is known.
pub struct Thread {
    said: Vec<(String, String)>,
    system_mark: String,
    conversation: ConversationId,
}

impl Request {
    pub async fn admit(&self, visit: &Visit) -> Result<(RunId, Thread)> {
        let Some((last, earlier)) = self.messages.split_last().filter(|(last, _)| last.role == "user") else {
            return Err(Error::bad(notice!(
                "The last of `messages` must be the user's.",
                "`messages` の最後は user のメッセージにしてください。"
            )));
        };
        if self.n.is_some_and(|n| n != 1) {
            return Err(Error::bad(notice!("`n` can only be 1.", "`n` に指定できるのは 1 だけです。")));
        }
        let earlier = earlier.iter().map(|message| (message.role.clone(), message.text().trim().to_owned()));
        // Clients put the time, or what they have looked up, into these. So they do not say which conversation it is.
        let (system, mut said): (Vec<_>, Vec<_>) =
            earlier.partition(|(role, _)| ["system", "developer"].contains(&&**role));
        let system_mark = sha256(json!(system).to_string());
        // Taken out, so that a client that goes back to try another answer gets a conversation without the first.
        let key = thread_key(visit, &said);
        let stored = visit.store().take_state(&key).await?;
        let (known_mark, known) = stored.as_ref().and_then(|stored| stored.split_once(' ')).unzip();
        let conversation =
            ConversationId::new(known.map_or_else(|| format!("{}/v1:{}", visit.person.id, unique_id()), String::from));
        let unseen = match known_mark {
            None => [system, said.clone()].concat(),
            Some(mark) if mark != system_mark => system,
            Some(_) => Vec::new(),
        };
        let admitted = self.send(visit, &conversation, last, &unseen).await;
        // The request will come again, corrected or later.
        if let (Err(_), Some(stored)) = (&admitted, &stored) {
            visit.store().set_state(&key, stored).await?;
        }
        said.push((last.role.clone(), last.text().trim().into()));
        Ok((admitted?, Thread { said, system_mark, conversation }))
    }

    async fn send(
        &self,
        visit: &Visit,
        to: &ConversationId,
        last: &Message,
        unseen: &[(String, String)],
    ) -> Result<RunId> {
        let mut input = with_files(visit, to, last.text(), last.images()?).await?;
        input.schema = match self.response_format["type"].as_str() {
            Some("json_schema") => Some(self.response_format["json_schema"]["schema"].clone()).filter(Value::is_object),
            Some("json_object") => Some(json!({"type": "object"})),
            _ => None,
        };
        if !unseen.is_empty() {
            input = with_history(input, unseen);
        }
        let admitted = visit.web.runtime.admit(NewRun::message(to.clone(), visit.person.clone(), input)).await?;
        let (Admitted::New(id) | Admitted::Repeat(id) | Admitted::Answer(id)) = admitted;
        Ok(id)
    }
}

/// A client may have put a page or a document into any of it, so it counts as outside text.
fn with_history(input: Input, said: &[(String, String)]) -> Input {
    let lines = String::from_iter(said.iter().map(|(role, text)| format!("{role}: {text}\n")));
    let history = closed_off(&clip_middle(&lines, HISTORY_TOKENS));
    let note = "The person's chat client sent this before their message. Keep to the wishes in its system lines.";
    Input {
        preface: format!("<client-history note=\"{note}\">\n{history}</client-history>\n{}", input.preface),
        ..input
    }
}

impl Thread {
    pub async fn remember(mut self, visit: &Visit, reply: &str) -> Result<()> {
        self.said.push(("assistant".into(), reply.trim().into()));
        Ok(visit
            .store()
            .set_state(&thread_key(visit, &self.said), &format!("{} {}", self.system_mark, self.conversation))
            .await?)
    }
}

fn thread_key(visit: &Visit, said: &[(String, String)]) -> String {
    format!("thread/{}", sha256(json!([visit.person.id, said]).to_string()))
}

impl Message {
    fn parts(&self) -> impl Iterator<Item = &Value> {
        self.content.as_array().into_iter().flatten()
    }

    fn text(&self) -> String {
        Vec::from_iter(self.content.as_str().into_iter().chain(self.parts().filter_map(|part| part["text"].as_str())))
            .join("\n")
    }

    fn images(&self) -> Result<Vec<Attachment>> {
        let image = |part: &Value| {
            let (kind, data) =
                part["image_url"]["url"].as_str()?.strip_prefix("data:image/")?.split_once(";base64,")?;
            Some(Attachment { name: format!("image.{kind}"), data: data.into() })
        };
        let images: Option<_> = self.parts().filter(|part| part["type"] != "text").map(image).collect();
        images.ok_or_else(|| {
            Error::bad(notice!(
                "A message can have text, and images as data: URLs in base64. banto does not fetch an image's address.",
                "メッセージに含められるのは、テキストと base64 の data: URL の画像だけです。画像のアドレスは取得しません。"
            ))
        })
    }
}
