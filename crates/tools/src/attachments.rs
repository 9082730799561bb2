//! Files that people send into the workspace, and files that may be sent out. Errors are written for the model.

use std::path::{Path, PathBuf};

use crate::workspace::{Content, MAX_FILE_BYTES};
use crate::{Workspace, blocking};

pub(crate) const RECEIVED: &str = "chat-attachments";

#[derive(Clone)]
pub struct Attachments {
    pub workspace: Workspace,
    /// Folders besides the workspace that files may be sent from.
    pub also_from: Vec<PathBuf>,
}

impl Attachments {
    /// The most that tools can read.
    pub const MAX_BYTES: u64 = MAX_FILE_BYTES;

    /// Returns its path in the workspace. `unique` goes first, so that no name can pass for an instruction file.
    pub async fn save(
        &self,
        project: Option<&Path>,
        unique: &str,
        name: &str,
        bytes: Vec<u8>,
    ) -> Result<String, String> {
        let plain = |c: char| if c.is_alphanumeric() || ".-".contains(c) { c } else { '_' };
        // The end is kept, for its extension. File systems take 255 bytes, and a character up to four.
        let name: Vec<char> = name.chars().map(plain).collect();
        let name: String = name.iter().skip(name.len().saturating_sub(50)).collect();
        let path = format!("{RECEIVED}/{}-{name}", unique.chars().map(plain).collect::<String>());
        let workspace = self.workspace.at(project)?;
        blocking(move || workspace.fence()?.write(&path, Some(&bytes)).map(|()| path)).await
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
