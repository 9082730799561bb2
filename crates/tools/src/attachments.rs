//! Files that people send into the workspace, and files that may be sent out. Errors are written for the model.

use std::path::{Path, PathBuf};

use banto_core::text::closed_off;
use banto_core::{ConversationId, Image, Notice, Person, Run, notice, text};
use banto_store::{Store, StoreError};

use crate::fence::{Content, MAX_FILE_BYTES};
use crate::{Workspace, blocking};

pub const RECEIVED: &str = "chat-attachments";
const SAVED_AS: &str = ", saved as ";
const MAX_FILES: usize = 10;
const MAX_IMAGES: usize = 4;
const PASTE_TOKENS: u64 = 8_000;

/// The files of one message.
pub struct Intake<'a> {
    pub attachments: &'a Attachments,
    pub sender: &'a Person,
    pub conversation: &'a ConversationId,
    pub project: Option<&'a Path>,
    /// Those that the model is to see.
    pub images: Vec<Image>,
}

impl Intake<'_> {
    /// Whether the file at this index can be taken, as far as its size shows.
    pub fn check(&self, index: usize, bytes: u64) -> Result<(), Notice> {
        let most = Attachments::MAX_BYTES >> 20;
        if index >= MAX_FILES {
            Err(notice!("I take {MAX_FILES} files at a time.", "一度に受け取れるのは {MAX_FILES} 個までです。"))
        } else if !self.sender.is_admin() && bytes > banto_core::MAX_IMAGE_BYTES as u64 {
            Err(images_only())
        } else if bytes > Attachments::MAX_BYTES {
            Err(notice!("It is over the limit of {most} MiB.", "上限の {most} MiB を超えています。"))
        } else {
            Ok(())
        }
    }

    /// Returns the line that tells the model of the file. Only an admin's is saved.
    pub async fn take(&mut self, unique: &str, name: &str, bytes: Vec<u8>) -> Result<String, Notice> {
        let image = Image::from_bytes(&bytes).ok().filter(|_| self.images.len() < MAX_IMAGES);
        let shown = image.as_ref().map_or("not shown", |_| "shown here");
        let how = match (self.sender.is_admin(), &image) {
            (true, _) => {
                let (path, store) = (path_for(unique, name), &self.attachments.store);
                let kept = store.keep_attachment(&path, Some(self.conversation), &self.sender.id, &bytes).await;
                kept.map_err(|error| notice!("It cannot be stored: {error}.", "保存できません: {error}。"))?;
                let saved = self.attachments.save(self.project, path.clone(), bytes).await;
                // The worker that answers fetches it, and this one may have no workspace to speak of.
                saved.or_else(|why| if store.is_shared() { Ok(()) } else { Err(Notice::plain(why)) })?;
                format!("{shown}{SAVED_AS}{path}")
            }
            (false, Some(_)) => shown.into(),
            // Discord makes a file of a long paste.
            (false, None) => match text::decode(&bytes).filter(|text| text::tokens(text) <= PASTE_TOKENS) {
                Some(text) => format!("which says:\n<attachment>\n{}\n</attachment>", closed_off(&text)),
                None => return Err(images_only()),
            },
        };
        self.images.extend(image);
        Ok(format!("[Attached: {}, {how}]", text::plain_name(name)))
    }
}

fn images_only() -> Notice {
    notice!(
        "I can take only short texts and up to {MAX_IMAGES} PNG, JPEG, GIF or WebP images of 3.75 MB from you.",
        "受け取れるのは短いテキストと、3.75 MB 以下の PNG、JPEG、GIF、WebP 画像 {MAX_IMAGES} 枚までです。",
    )
}

#[derive(Clone)]
pub struct Attachments {
    pub workspace: Workspace,
    pub store: Store,
    /// Folders besides the workspace that files may be sent from.
    pub also_from: Vec<PathBuf>,
}

impl Attachments {
    /// The most that tools can read.
    pub const MAX_BYTES: u64 = MAX_FILE_BYTES;

    async fn save(&self, project: Option<&Path>, path: String, bytes: Vec<u8>) -> Result<(), String> {
        let workspace = self.workspace.at(project)?;
        blocking(move || workspace.fence()?.write(&path, Some(&bytes))).await
    }

    /// Puts the files that were sent in the run's conversation into this worker's workspace, if it lacks them.
    pub async fn fetch(&self, run: &Run) -> Result<(), StoreError> {
        let project = run.picks.project.as_deref();
        let Ok(workspace) = self.workspace.at(project) else { return Ok(()) };
        for path in self.store.attachments(&run.conversation).await? {
            if workspace.root.join(&path).symlink_metadata().is_err()
                && let Some(bytes) = self.store.attachment(&path).await?
                && let Err(why) = self.save(project, path, bytes).await
            {
                tracing::warn!(run = %run.id, "an attachment is missing here: {why}");
            }
        }
        Ok(())
    }

    /// Stores the files that were received before the database was shared, as far as they are still there, and counts them.
    pub async fn share_earlier(&self) -> Result<usize, StoreError> {
        let (mark, mut count) = (format!("{SAVED_AS}{RECEIVED}/"), 0);
        for (conversation, person, text) in self.store.messages_with(&mark).await? {
            let project = self.store.picks(&conversation).await?.project;
            for (name, _) in text.split(&mark).skip(1).filter_map(|rest| rest.split_once(']')) {
                let path = format!("{RECEIVED}/{name}");
                if name.chars().all(|c| plain(c) == c)
                    && self.store.attachment(&path).await?.is_none()
                    && let Ok((_, bytes)) = self.load(project.as_deref(), &path).await
                {
                    self.store.keep_attachment(&path, Some(&conversation), &person, &bytes).await?;
                    count += 1;
                }
            }
        }
        Ok(count)
    }

    /// A file's name and content, if it may leave the machine.
    pub async fn load(&self, project: Option<&Path>, path: &str) -> Result<(String, Vec<u8>), String> {
        let (path, all) = (path.to_owned(), Self { workspace: self.workspace.at(project)?, ..self.clone() });
        blocking(move || {
            // Each listed folder has the workspace's own fence, so keys and links that lead out are refused there too.
            let listed = all.also_from.iter().find(|folder| Path::new(&path).starts_with(folder) && folder.is_dir());
            let root = listed.unwrap_or(&all.workspace.root).clone();
            let Content::File(bytes) = Workspace { root, ..all.workspace.clone() }.fence()?.read(&path)? else {
                return Err(format!("{path} is a folder. Pack it into one file first."));
            };
            let text = String::from_utf8_lossy(&bytes);
            if all.workspace.redactor.redact(text.as_ref()) != text {
                return Err(format!("Refused: {path} holds one of banto's secrets."));
            }
            Ok((Path::new(&path).file_name().unwrap_or_default().to_string_lossy().into(), bytes))
        })
        .await
    }
}

/// In the workspace. `unique` goes first, so that no name can pass for an instruction file.
fn path_for(unique: &str, name: &str) -> String {
    // The end is kept, for its extension. File systems take 255 bytes, and a character up to four.
    let name: Vec<char> = name.chars().map(plain).collect();
    let name: String = name.iter().skip(name.len().saturating_sub(50)).collect();
    format!("{RECEIVED}/{}-{name}", unique.chars().map(plain).collect::<String>())
}

fn plain(c: char) -> char {
    if c.is_alphanumeric() || ".-".contains(c) { c } else { '_' }
}
