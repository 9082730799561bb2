//! `read`: a text file, an image or a folder in the workspace.

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::{Call, Effect, Image, Tool, ToolOutput, ToolSpec, text};
use serde_json::{Map, Value, json};

use crate::fence::Content;
use crate::overflow::{is_untrusted_output, page};
use crate::{Workspace, blocking};

pub(crate) struct Read(pub Workspace);

#[async_trait]
impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "path": {"type": "string", "description": "Relative to the workspace, which is \".\""},
            "skip_chars": {"type": "integer", "description": "Where to go on in a long file"},
        });
        spec("read", "Read a text file or an image, or list a folder, in the workspace.", &["path"], properties)
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::ReadsPrivate]
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        let (args, workspace) = (Args(arguments), self.0.of(call)?);
        let (path, skip) = (args.path()?, args.optional::<u64>(&["skip_chars"])?.unwrap_or(0));
        blocking(move || read(&workspace, &path, |text| page(text, skip as usize))).await
    }
}

/// `show` picks what to return of a text. It gets the text with secrets hidden, since a part of one cannot be recognised.
pub(crate) fn read(workspace: &Workspace, path: &str, show: impl Fn(&str) -> String) -> Result<ToolOutput, String> {
    let fence = workspace.fence()?;
    let text = match fence.read(path)? {
        Content::Folder(names) => names,
        Content::File(bytes) if Image::media_type(&bytes).is_some() => {
            let image = Image::from_bytes(&bytes).map_err(|why| format!("{path} cannot be shown: {why}."))?;
            return Ok(ToolOutput { images: vec![image], ..format!("{path} is an image.").into() });
        }
        Content::File(bytes) => as_text(&bytes).ok_or_else(|| format!("{path} is neither text nor an image."))?,
    };
    let untrusted = is_untrusted_output(&fence.locate(path)?);
    Ok(ToolOutput { untrusted, ..show(&workspace.redactor.redact(text)).into() })
}

pub(crate) fn as_text(bytes: &[u8]) -> Option<String> {
    text::decode(bytes).or_else(|| (!bytes.contains(&0)).then(|| String::from_utf8_lossy(bytes).into()))
}
