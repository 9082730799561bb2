//! The files that make up the prompt. They belong to whoever edits them, so a save never overwrites an edit unseen.

use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;

use axum::http::StatusCode;
use banto_core::crypto::sha256;
use banto_core::text;
use banto_store::files::replace_private;

use super::prelude::*;

/// Each with the most bytes that its reader takes.
const FILES: [(&str, usize); 4] =
    [("AGENT.md", 256 << 10), ("RULES.md", 256 << 10), ("HEARTBEAT.md", 100_000), ("memory.md", 1 << 20)];
/// A file that has grown past its limit can still be opened here, and shortened.
const MAX_READ_BYTES: u64 = 2 << 20;

#[derive(Serialize, JsonSchema)]
pub struct PromptFiles {
    pub files: Vec<PromptFile>,
}

#[derive(Serialize, JsonSchema)]
pub struct PromptFile {
    pub name: &'static str,
    /// Empty if there is no such file.
    pub text: String,
    pub version: String,
    /// Why it cannot be read. It cannot be saved either then.
    pub error: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewText {
    text: String,
    /// The `version` that the text was made from. Without one, whatever is there is replaced.
    version: Option<String>,
}

pub async fn list(visit: Arc<Visit>, (): ()) -> Result<Json<PromptFiles>> {
    visit.store().catch_up_on_files().await?;
    Ok(Json(PromptFiles { files: FILES.iter().map(|(name, _)| load(&visit, name).0).collect() }))
}

pub async fn save(visit: Arc<Visit>, Body(new): Body<NewText>) -> Result<Json<PromptFile>> {
    let Some((name, most)) = FILES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(visit.id())) else {
        let names = FILES.map(|(name, _)| name).join(", ");
        return Err(Error::missing(notice!("The prompt files are {names}.", "プロンプトファイルは {names} です。")));
    };
    visit.store().catch_up_on_files().await?;
    let ((old, has_crlf), path) = (load(&visit, name), path_of(&visit, name));
    let text = new.text.replace("\r\n", "\n").replace('\n', if has_crlf { "\r\n" } else { "\n" });
    if let Some(why) = old.error {
        return Err(Error::conflict(Notice::plain(why)));
    } else if new.version.is_some_and(|version| version != old.version) {
        return Err(Error::conflict(notice!(
            "{name} has changed since you opened it, so nothing was saved. Copy your text, and load it again.",
            "{name} は開いた後に変更されたため、保存していません。入力内容をコピーして、読み込み直してください。"
        )));
    } else if text.len() > most {
        let why = notice!("{name} can have {most} bytes at most.", "{name} は {most} バイトまでです。");
        return Err(Error(StatusCode::PAYLOAD_TOO_LARGE, why));
    } else if text.contains('\0') {
        return Err(Error::bad(notice!("The text has a NUL character in it.", "本文に NUL 文字が含まれています。")));
    }
    let permissions = path.metadata().map(|metadata| metadata.permissions()).ok();
    let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| replace_private(&path, &text));
    written.and_then(|()| permissions.map_or(Ok(()), |as_before| std::fs::set_permissions(&path, as_before))).map_err(
        |error| {
            let why = notice!("{name} cannot be written: {error}.", "{name} に書き込めません: {error}。");
            Error(StatusCode::SERVICE_UNAVAILABLE, why)
        },
    )?;
    visit.store().sync_files().await?;
    tracing::info!("{} saved {name}", visit.person.id);
    Ok(Json(load(&visit, name).0))
}

/// Also returns whether its lines end in CRLF.
fn load(visit: &Visit, name: &'static str) -> (PromptFile, bool) {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path_of(visit, name)).and_then(|file| file.take(MAX_READ_BYTES).read_to_end(&mut bytes));
    let text = match read {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        Ok(length) if length as u64 == MAX_READ_BYTES => {
            Err(io::Error::other("it is too large; shorten it in an editor"))
        }
        _ => text::decode(&bytes).ok_or_else(|| io::Error::other("it is not text; save it as UTF-8")),
    };
    let error = text
        .as_ref()
        .err()
        .map(|error| visit.say(notice!("{name} cannot be read: {error}.", "{name} を読めません: {error}。")));
    let text = text.unwrap_or_default();
    (PromptFile { name, version: sha256(&text), text, error }, bytes.contains(&b'\r'))
}

fn path_of(visit: &Visit, name: &str) -> PathBuf {
    if name == "memory.md" { visit.web.memory.core_file.clone() } else { visit.web.home.join(name) }
}
