//! `glob` and `grep`: find files by name and by content. Both skip what git ignores, and follow no links.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::text::preview;
use banto_core::{Call, Effect, Tool, ToolOutput, ToolSpec};
use globset::GlobBuilder;
use regex::RegexBuilder;
use serde_json::{Map, Value, json};

use crate::fence::{Content, Fence};
use crate::overflow::{PAGE_BYTES, is_untrusted_output};
use crate::{Workspace, blocking, read};

const MAX_MATCHES: usize = 200;
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Glob(pub Workspace);
pub(crate) struct Grep(pub Workspace);

#[async_trait]
impl Tool for Glob {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"pattern": {"type": "string", "description": "Such as *.rs or src/**/test_*"}, "path": {"type": "string"}});
        spec("glob", "Find files by name in the workspace, or in its folder `path`.", &["pattern"], properties)
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::ReadsPrivate]
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        let (args, workspace) = (Args(arguments), self.0.of(call)?);
        let (pattern, folder) = (args.text(&["pattern", "glob"])?, args.optional(&["path"])?);
        blocking(move || walk(&workspace.fence()?, folder, Some(pattern), |name| vec![name.into()])).await
    }
}

#[async_trait]
impl Tool for Grep {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "pattern": {"type": "string", "description": "A regular expression; all lower case matches any case"},
            "path": {"type": "string"},
            "glob": {"type": "string", "description": "Only files with such a name"},
        });
        spec("grep", "Find lines in the workspace's files, or in its file or folder `path`.", &["pattern"], properties)
    }

    fn effects(&self) -> &'static [Effect] {
        &[Effect::ReadsPrivate]
    }

    async fn call(&self, arguments: &Map<String, Value>, call: &Call) -> Result<ToolOutput, String> {
        let (args, workspace) = (Args(arguments), self.0.of(call)?);
        let (pattern, folder, glob) =
            (args.text(&["pattern", "query"])?, args.optional(&["path"])?, args.optional(&["glob", "include"])?);
        // Text such as `main(` is no regular expression, and plainly means itself.
        let build =
            |regex: &str| RegexBuilder::new(regex).case_insensitive(!pattern.contains(char::is_uppercase)).build();
        let regex = build(&pattern)
            .or_else(|_| build(&regex::escape(&pattern)))
            .map_err(|error| format!("`pattern`: {error}."))?;
        blocking(move || {
            let fence = workspace.fence()?;
            walk(&fence, folder, glob, |name| {
                let Ok(Content::File(bytes)) = fence.read(name) else { return Vec::new() };
                // Hidden first, or a secret could be spelt out one match at a time.
                let text = workspace.redactor.redact(read::as_text(&bytes).unwrap_or_default());
                let lines = (1..).zip(text.lines()).filter(|(_, line)| regex.is_match(line)).take(MAX_MATCHES + 1);
                lines.map(|(number, line)| format!("{name}:{number}: {}", preview(line, 300))).collect()
            })
        })
        .await
    }
}

/// Gathers what `found_in` gives for each file, which it gets by its path from the workspace.
fn walk(
    fence: &Fence,
    folder: Option<String>,
    glob: Option<String>,
    found_in: impl Fn(&str) -> Vec<String>,
) -> Result<ToolOutput, String> {
    let folder = folder.unwrap_or_else(|| ".".into());
    let start = Some(fence.locate(&folder)?)
        .filter(|start| start.exists())
        .ok_or_else(|| format!("{folder} does not exist."))?;
    let glob =
        glob.map(|glob| if glob.contains('/') { glob.trim_start_matches("./").into() } else { format!("**/{glob}") });
    let glob = glob.map(|glob| GlobBuilder::new(&glob).literal_separator(true).build()).transpose();
    let glob = glob.map_err(|error| format!("The name pattern is wrong: {error}."))?.map(|glob| glob.compile_matcher());

    let mut walker = ignore::WalkBuilder::new(&start);
    walker.hidden(false).parents(false).git_global(false).require_git(false).sort_by_file_name(Ord::cmp);
    let (deadline, mut found, mut bytes) = (Instant::now() + PATIENCE, Vec::new(), 0);
    let mut untrusted = false;
    'files: for entry in walker.filter_entry(|entry| entry.file_name() != ".git").build().flatten() {
        if Instant::now() > deadline {
            found.push("[Stopped after 20 s. Search a smaller folder.]".into());
            break;
        }
        let below = |base| entry.path().strip_prefix(base).unwrap_or(entry.path());
        let name = below(&fence.root).to_string_lossy();
        let is_wanted = glob.as_ref().is_none_or(|glob| glob.is_match(below(&start)) || glob.is_match(&*name));
        if !entry.file_type().is_some_and(|kind| kind.is_file()) || !is_wanted || fence.locate(&name).is_err() {
            continue;
        }
        for line in found_in(&name) {
            bytes += line.len();
            untrusted |= is_untrusted_output(entry.path());
            if found.len() == MAX_MATCHES || bytes > PAGE_BYTES {
                found.push("[There are more. Narrow the search.]".into());
                break 'files;
            }
            found.push(line);
        }
    }
    let text = if found.is_empty() { "Nothing was found.".into() } else { found.join("\n") };
    Ok(ToolOutput { untrusted, ..text.into() })
}
