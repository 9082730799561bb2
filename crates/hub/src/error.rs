//! Why a model's files cannot be had, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use banto_core::{Notice, notice};

use crate::size;

#[derive(Clone, Debug, PartialEq)]
pub enum HubError {
    NotDownloaded,
    Offline,
    Unreachable(String),
    /// It does not exist, or is not open to this token. The hub answers both alike.
    Denied(String),
    /// It has no files that make up a model of a known format.
    NoModel(String),
    /// This file came, but not as the hub describes it.
    Corrupt(String),
    NoRoom {
        needed: u64,
        free: u64,
        folder: PathBuf,
    },
    Unwritable(String),
}

impl HubError {
    /// Whether a smaller or another model may be had all the same.
    pub fn is_about_this_model(&self) -> bool {
        matches!(self, Self::Denied(_) | Self::NoModel(_) | Self::NoRoom { .. })
    }

    pub fn notice(&self, model: &str) -> Notice {
        match self {
            Self::NotDownloaded => notice!(
                "{model} is not downloaded. Run `banto download {model}`, or set BANTO_ALLOW_DOWNLOAD=1.",
                "{model} は未ダウンロードです。`banto download {model}` を実行するか、BANTO_ALLOW_DOWNLOAD=1 を設定してください。",
            ),
            Self::Offline => notice!(
                "{model} cannot be downloaded while HF_HUB_OFFLINE is set. Unset it, or name a folder, as in local//path/to/folder.",
                "HF_HUB_OFFLINE が設定されているため {model} をダウンロードできません。設定を外すか、local//path/to/folder の形でフォルダーを指定してください。",
            ),
            Self::Unreachable(why) => notice!(
                "{model} cannot be downloaded: {why}. Check the network, HTTPS_PROXY and HF_ENDPOINT, and try again. It goes on where it stopped.",
                "{model} をダウンロードできません: {why}。ネットワーク、HTTPS_PROXY、HF_ENDPOINT を確認して再実行してください。続きから再開します。",
            ),
            Self::Denied(why) => notice!(
                "{model} is not to be had ({why}). Check its name. For a gated or private model, accept its licence and set HF_TOKEN.",
                "{model} を取得できません ({why})。名前を確認してください。利用申請が必要なモデルや非公開のモデルでは、ライセンスに同意して HF_TOKEN を設定してください。",
            ),
            Self::NoModel(why) => notice!(
                "{model} cannot be used: {why}. It needs a GGUF file, or config.json, tokenizer.json and safetensors weights.",
                "{model} は使えません: {why}。GGUF ファイルか、config.json、tokenizer.json、safetensors の重みが必要です。",
            ),
            Self::Corrupt(file) => notice!(
                "{file} of {model} does not match its checksum, and was thrown away. Try again; if that fails too, check HF_ENDPOINT and any proxy.",
                "{model} の {file} はチェックサムが一致しないため破棄しました。再実行しても失敗する場合は、HF_ENDPOINT とプロキシを確認してください。",
            ),
            Self::NoRoom { needed, free, folder } => {
                let (needed, free, folder) = (size(*needed), size(*free), folder.display());
                notice!(
                    "{model} needs {needed} more in {folder}, where {free} is free. Make room, or set HF_HOME to a folder on another disk.",
                    "{model} には {folder} にあと {needed} 必要ですが、空きは {free} です。空きを作るか、HF_HOME に別のディスクのフォルダーを指定してください。",
                )
            }
            Self::Unwritable(why) => notice!(
                "{model} cannot be stored: {why}. Make room there, or set HF_HOME to another folder, and try again.",
                "{model} を保存できません: {why}。空きを作るか、HF_HOME に別のフォルダーを指定して、再実行してください。",
            ),
        }
    }
}

pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> HubError {
    move |error| HubError::Unwritable(format!("{}: {error}", path.display()))
}
