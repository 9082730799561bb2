//! The way in for all work: check it, store it, and only then acknowledge it.

use banto_core::{Lane, NewRun, Notice, RunId, RunKind, lock, notice};
use banto_store::{Accepted, StoreError, Throttle};

use crate::{BROKER, Link, Runtime};

pub const MAX_TEXT_BYTES: usize = 256 * 1024;
const MAX_ID_BYTES: usize = 200;
const MAX_IMAGES: usize = 4;
const GUESTS: Throttle = Throttle { unfinished: 5, per_minute: 12 };

/// Why work was not accepted. Nothing of it was stored.
#[derive(Debug)]
pub enum Refusal {
    Empty,
    TooLarge,
    TooManyImages,
    BadId,
    NotTheirs,
    Throttled,
    Storage(StoreError),
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::Storage(error)
    }
}

impl Refusal {
    pub fn notice(&self) -> Notice {
        match self {
            Self::Empty => notice!("The message is empty.", "メッセージが空です。"),
            Self::TooLarge => notice!(
                "The message is over the limit of {MAX_TEXT_BYTES} bytes. Save it in the workspace and ask banto to read the file.",
                "メッセージが上限の {MAX_TEXT_BYTES} バイトを超えています。ワークスペースに保存し、そのファイルを読むよう頼んでください。",
            ),
            Self::TooManyImages => {
                notice!(
                    "A message can carry at most {MAX_IMAGES} images.",
                    "1 通に添付できる画像は {MAX_IMAGES} 枚までです。"
                )
            }
            Self::BadId => notice!(
                "An id must have 1 to {MAX_ID_BYTES} bytes and no control characters.",
                "ID は 1〜{MAX_ID_BYTES} バイトで、制御文字を含まないものにしてください。",
            ),
            Self::NotTheirs => notice!(
                "That conversation is another user's or on a chat platform, and its people would see your private memory. Write to it there, or use another id.",
                "その会話は他のユーザーかチャットサービスのもので、非公開の記憶が参加者に見えてしまいます。そちらで書き込むか、別の ID を使ってください。",
            ),
            Self::Throttled => notice!(
                "That is too many messages at once. Wait a minute and send it again.",
                "メッセージが多すぎます。1 分ほど待ってから送り直してください。",
            ),
            Self::Storage(error) => notice!(
                "The message was not accepted, because it could not be stored: {error}.",
                "保存できなかったため、メッセージを受け付けませんでした: {error}。",
            ),
        }
    }
}

#[derive(Debug)]
pub enum Admitted {
    New(RunId),
    /// The source has sent this before.
    Repeat(RunId),
    /// The message answered this run's question, and made none of its own.
    Answer(RunId),
}

impl Runtime {
    /// [`Runtime::admit`], for a caller that only follows the run.
    pub async fn accept(&self, new: NewRun) -> Result<RunId, Refusal> {
        let (Admitted::New(run) | Admitted::Repeat(run) | Admitted::Answer(run)) = self.admit(new).await?;
        Ok(run)
    }

    /// Returns once the run is on disk. From then on it ends as done, failed or cancelled, whatever happens.
    pub async fn admit(&self, mut new: NewRun) -> Result<Admitted, Refusal> {
        check(&new)?;
        new.input.text = self.setup.redactor.redact(new.input.text);
        new.input.preface = self.setup.redactor.redact(new.input.preface);
        if let Some(answered) = self.take_as_answer(&new).await? {
            return Ok(answered);
        }
        self.route(&mut new);
        if new.kind == RunKind::chat() && is_from_outside(&new) {
            return Err(Refusal::NotTheirs);
        }
        // Stopping a run must still work.
        if new.lane != Lane::Control && lock(&self.links).get(BROKER).is_some_and(|link| *link != Link::Up) {
            return Err(Refusal::Storage(StoreError::Unavailable("RabbitMQ cannot be reached".into())));
        }
        match self.store().accept(&new, self.owner(), GUESTS).await {
            Ok(Accepted::New(run)) => {
                self.wake.notify_one();
                Ok(Admitted::New(run))
            }
            Ok(Accepted::Repeat(run)) => Ok(Admitted::Repeat(run)),
            Ok(Accepted::Throttled) => Err(Refusal::Throttled),
            Err(error) => {
                tracing::error!("a message was refused because it could not be stored: {error}");
                self.set_healthy(false);
                Err(Refusal::Storage(error))
            }
        }
    }
}

/// The reply would draw on the sender's memory, and stay in a history that others can ask about.
fn is_from_outside(new: &NewRun) -> bool {
    let is_foreign =
        |platform| new.conversation.as_str().starts_with(platform) && !new.person.id.as_str().starts_with(platform);
    ["discord:", "slack:"].into_iter().any(is_foreign)
        || new.conversation.owner().is_some_and(|owner| owner != new.person.id)
}

fn check(new: &NewRun) -> Result<(), Refusal> {
    let is_id = |id: &str| (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control);
    if !is_id(new.conversation.as_str()) || !new.source_id.as_deref().is_none_or(is_id) {
        Err(Refusal::BadId)
    } else if new.input.text.len() > MAX_TEXT_BYTES {
        Err(Refusal::TooLarge)
    } else if new.input.images.len() > MAX_IMAGES {
        Err(Refusal::TooManyImages)
    } else if new.input.text.trim().is_empty() && new.input.images.is_empty() && new.input.files.is_empty() {
        Err(Refusal::Empty)
    } else {
        Ok(())
    }
}
