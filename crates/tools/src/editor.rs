//! `text_editor`: view, create, replace, insert and undo.

use std::fs;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::{Call, Concern, Effect, Tool, ToolOutput, ToolSpec};
use serde_json::{Map, Value, json};

use crate::fence::{Content, Fence};
use crate::overflow::{PAGE_BYTES, remove_old};
use crate::{Workspace, blocking, read};

pub(crate) struct Editor(pub Workspace);

#[async_trait]
impl Tool for Editor {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert", "undo_edit"]},
            "path": {"type": "string"},
            "view_range": {"type": "array", "items": {"type": "integer"}, "description": "view: first and last line; -1 is the end"},
            "file_text": {"type": "string", "description": "create: the whole file"},
            "old_str": {"type": "string", "description": "str_replace: text that occurs exactly once"},
            "new_str": {"type": "string", "description": "str_replace, insert: the new text"},
            "insert_line": {"type": "integer", "description": "insert: the line to insert after; 0 is the top"},
        });
        spec(
            "text_editor",
            "View a file with line numbers, or change one, in the workspace.",
            &["command", "path"],
            properties,
        )
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::ReadsPrivate, Effect::Writes]
    }

    async fn concerns(&self, arguments: &Map<String, Value>, call: &Call) -> Result<Vec<Concern>, String> {
        let args = Args(arguments);
        if args.text(&["command"])? == "view" {
            return Ok(Vec::new());
        }
        let fence = self.0.of(call)?.fence()?;
        let path = fence.locate_to_write(&args.path()?)?;
        let concern = Concern::ChangesInstructions { path: path.display().to_string() };
        Ok(fence.is_instruction(&path).then_some(concern).into_iter().collect())
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        let (workspace, arguments) = (self.0.of(call)?, arguments.clone());
        blocking(move || act(&workspace, &Args(&arguments))).await
    }
}

fn act(workspace: &Workspace, args: &Args) -> Result<ToolOutput, String> {
    let (command, path) = (args.text(&["command"])?, args.path()?);
    if command == "view" {
        let range = view_range(args.0.get("view_range").unwrap_or(&Value::Null))?;
        return read::read(workspace, &path, |text| numbered(text, range));
    }
    let fence = workspace.fence()?;
    let undo = Undo::of(workspace, &fence.locate_to_write(&path)?);
    let old = existing(&fence, &path)?;
    let new = match command.as_str() {
        "create" => args.text(&["file_text", "content", "new_str"])?,
        "str_replace" => {
            let new = args.optional(&["new_str", "new_string"])?.unwrap_or_default();
            replace(editable(&path, old.as_deref())?, args.text(&["old_str", "old_string"])?, new)?
        }
        "insert" => {
            let line = args.optional::<u64>(&["insert_line"])?.ok_or("`insert_line` is missing; 0 is the top.")?;
            insert(editable(&path, old.as_deref())?, line as usize, args.text(&["new_str", "insert_text"])?)?
        }
        "undo_edit" => return undo.restore(&fence, &path).map(|()| format!("Undid the last edit of {path}.").into()),
        other => {
            return Err(format!("`{other}` is not a command. Use view, create, str_replace, insert or undo_edit."));
        }
    };
    let saved = undo.save(old.as_deref())?;
    fence.write(&path, Some(new.as_bytes())).inspect_err(|_| drop(fs::remove_file(saved)))?;
    Ok(format!("Wrote {path}, which now has {} lines.", new.lines().count()).into())
}

fn existing(fence: &Fence, path: &str) -> Result<Option<Vec<u8>>, String> {
    match fence.locate(path)?.exists().then(|| fence.read(path)).transpose()? {
        Some(Content::File(bytes)) => Ok(Some(bytes)),
        Some(Content::Folder(_)) => Err(format!("{path} is a folder.")),
        None => Ok(None),
    }
}

/// Only UTF-8, because writing another encoding back could change more than was asked.
fn editable<'a>(path: &str, bytes: Option<&'a [u8]>) -> Result<&'a str, String> {
    let bytes = bytes.ok_or_else(|| format!("{path} does not exist. Use create."))?;
    std::str::from_utf8(bytes).map_err(|_| format!("{path} is not UTF-8. Convert it first, with iconv."))
}

/// The model is shown plain line ends, so its text is given the file's own.
fn with_line_ends_of(file: &str, text: String) -> String {
    let is_crlf = file.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    if is_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
}

fn replace(file: &str, old: String, new: String) -> Result<String, String> {
    let (old, new) = (with_line_ends_of(file, old), with_line_ends_of(file, new));
    match file.matches(&old).count() {
        _ if old.is_empty() => Err("`old_str` is empty. Use insert to add text.".into()),
        0 => Err("`old_str` is not in the file. View it, and copy the text exactly, without line numbers.".into()),
        1 => Ok(file.replacen(&old, &new, 1)),
        count => Err(format!("`old_str` occurs {count} times. Include more of the text around it.")),
    }
}

fn insert(file: &str, line: usize, text: String) -> Result<String, String> {
    let (mark, body) = file.split_at(if file.starts_with('\u{feff}') { 3 } else { 0 });
    let lines: Vec<&str> = body.split_inclusive('\n').collect();
    let (before, after) =
        lines.split_at_checked(line).ok_or_else(|| format!("The file has only {} lines.", lines.len()))?;
    let opening = if before.last().is_some_and(|last| !last.ends_with('\n')) { "\n" } else { "" };
    let text = with_line_ends_of(file, format!("{opening}{}\n", text.strip_suffix('\n').unwrap_or(&text)));
    Ok([mark, &before.concat(), &text, &after.concat()].concat())
}

fn view_range(value: &Value) -> Result<(usize, usize), String> {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    match serde_json::from_str::<Option<[i64; 2]>>(&text) {
        Ok(None) => Ok((1, usize::MAX)),
        Ok(Some([first, last])) if last < 0 || last >= first => {
            Ok((first.max(1) as usize, last.try_into().unwrap_or(usize::MAX)))
        }
        _ => Err("`view_range` must be the first and the last line, such as [1, 40].".into()),
    }
}

fn numbered(text: &str, (first, last): (usize, usize)) -> String {
    let mut shown = String::new();
    for (number, line) in (1..).zip(text.lines()).take(last).skip(first - 1) {
        if shown.len() + line.len() > PAGE_BYTES {
            let how = if shown.is_empty() { "It is too long to view; use read" } else { "Go on with view_range" };
            return format!("{shown}[Cut before line {number} of {}. {how}.]", text.lines().count());
        }
        shown += &format!("{number}\t{line}\n");
    }
    if shown.is_empty() { format!("[Nothing to show: it has {} lines.]", text.lines().count()) } else { shown }
}

/// Earlier versions of one file. They are kept in banto's home for a week, so an undo works after a restart.
struct Undo {
    folder: PathBuf,
    prefix: String,
}

impl Undo {
    fn of(workspace: &Workspace, path: &Path) -> Self {
        let prefix = banto_core::crypto::short_sha256(path.as_os_str().as_encoded_bytes(), 16);
        Self { folder: workspace.home.join("undo"), prefix }
    }

    fn save(&self, old: Option<&[u8]>) -> Result<PathBuf, String> {
        remove_old(&self.folder);
        let kind = if old.is_some() { "old" } else { "absent" };
        let path = self.folder.join(format!("{}-{}.{kind}", self.prefix, banto_core::unique_id()));
        let saved = fs::create_dir_all(&self.folder).and_then(|()| fs::write(&path, old.unwrap_or_default()));
        saved
            .map(|()| path)
            .map_err(|error| format!("Nothing was changed, because the old version cannot be saved: {error}."))
    }

    fn restore(&self, fence: &Fence, path: &str) -> Result<(), String> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let versions = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&self.prefix));
        let latest =
            versions.map(|entry| entry.path()).max().ok_or_else(|| format!("There is no edit of {path} to undo."))?;
        let old = fs::read(&latest).map_err(|error| format!("The old version cannot be read: {error}."))?;
        fence.write(path, latest.extension().is_some_and(|kind| kind == "old").then_some(&old))?;
        fs::remove_file(latest).map_err(|error| error.to_string())
    }
}
