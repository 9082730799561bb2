//! Writes settings and files into the home, and keeps what they replace.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use banto_core::crypto::sha256;
use banto_memory::MemoryConfig;
use banto_store::files::{CORE_MEMORY, replace_private};

use super::core_memory;
use super::haul::{Content, Haul, Report};
use super::ledger::Ledger;
use crate::config::{self, Config, dotenv};
use crate::fault::Fault;

const ENCRYPTION_KEY: &str = "ENCRYPTION_KEY";
/// An import raises it to fit core memory, but the old program had no such setting, so the home's own stands.
pub const MEMORY_ROOM: &str = "MEMORY_PROMPT_TOKENS";
const FOLDER: &str = "a folder";

pub fn destination(config: &Config, name: &Path) -> PathBuf {
    name.strip_prefix("workspace").map_or_else(|_| config.home.0.join(name), |below| config.workspace.join(below))
}

/// What the home has otherwise. A dry run works in an empty one, and would not meet it.
pub fn clashes(haul: &Haul, config: &Config) -> Result<Vec<String>, Fault> {
    let (path, yaml) = (config.home.env_file(), haul.settings.yaml().map(Content::Text));
    let own = dotenv::parse(&config::read(&path)?.unwrap_or_default(), &path).unwrap_or_default();
    let variables = own.into_iter().filter(|own| haul.settings.get(&own.name).is_some_and(|new| new != own.text));
    let files = haul
        .files
        .iter()
        .filter(|(name, _)| name != CORE_MEMORY)
        .map(|(name, content)| (destination(config, name), content));
    let files = files
        .chain(yaml.iter().map(|yaml| (config.file.clone(), yaml)))
        .filter(|(to, content)| identity_of(to).is_ok_and(|present| identity(content).is_ok_and(|new| new != present)));
    Ok(variables.map(|variable| variable.name).chain(files.map(|(to, _)| to.display().to_string())).collect())
}

pub async fn add_settings(
    Haul { settings, report, .. }: &mut Haul,
    config: &Config,
    ledger: &mut Ledger<'_>,
) -> Result<(), Fault> {
    let (path, mut new) = (config.home.env_file(), Vec::new());
    let mut text = config::read(&path)?.unwrap_or_default();
    let before = dotenv::parse(&text, &path).unwrap_or_default();
    // Another key would make the home's sealed ones unreadable.
    let has_key = config.home.key_file().exists() || before.iter().any(|old| old.name == ENCRYPTION_KEY);
    let room = config.memory.prompt_tokens;
    for (is_idle, (name, value)) in (settings.variables.iter().map(|each| (false, each)))
        .chain(settings.idle_variables.iter().map(|each| (true, each)))
    {
        let (what, version) = (format!("variable {name}"), sha256(value.as_bytes()));
        let is_chosen_here = name == MEMORY_ROOM
            && room != MemoryConfig::DEFAULT_PROMPT_TOKENS
            && !ledger.has(&what, &sha256(room.to_string())).await?;
        if is_chosen_here || ledger.has(&what, &version).await? {
            continue;
        } else if is_idle || (has_key && name == ENCRYPTION_KEY) {
            text = text
                .lines()
                .map(|line| format!("{line}\n"))
                .chain(dotenv::set("", name, Some(value)).lines().map(|line| format!("# {line}\n")))
                .collect();
        } else {
            if before.iter().any(|old| old.name == *name && old.text != *value) {
                report.differs(format!("{name} was set in the home already. That line is now a comment."));
            }
            text = dotenv::set(&text, name, Some(value));
        }
        new.push((what, version));
    }
    if !new.is_empty() {
        replace_private(&path, text).map_err(|error| config.home.unusable(&error))?;
    }
    for (what, version) in new {
        ledger.note(&what, &version).await?;
    }
    match settings.yaml() {
        Some(yaml) => add_file(Path::new("config.yaml"), &config.file, &Content::Text(yaml), ledger, report).await,
        None => Ok(()),
    }
}

pub async fn add_file(
    name: &Path,
    to: &Path,
    content: &Content,
    ledger: &mut Ledger<'_>,
    report: &mut Report,
) -> Result<(), Fault> {
    let (shown, mut kept) = (name.display(), None);
    let identity = match identity(content) {
        Ok(identity) => identity,
        Err(error) => {
            report.skipped.push(format!("{shown}: {error}"));
            return Ok(());
        }
    };
    if let (true, Content::Copy(from)) = (name == CORE_MEMORY, content) {
        return core_memory::merge(from, to, ledger, report).await;
    }
    let add = async || {
        let written = put(to, content, &identity).map(|aside| kept = aside);
        written.map(Ok).map_err(|error| unwritten(to, &error))
    };
    ledger.once((&format!("file {shown}"), &identity), report, add).await?;
    report
        .differences
        .extend(kept.map(|kept| format!("The home had another {shown}, which is now {}.", kept.display())));
    Ok(())
}

pub fn unwritten(to: &Path, error: &io::Error) -> Fault {
    Fault::Failed(format!("cannot write {}: {error}. Make room, and run the import again.", to.display()))
}

fn identity(content: &Content) -> io::Result<String> {
    match content {
        Content::Text(text) => Ok(sha256(text.as_bytes())),
        Content::Copy(from) => identity_of(from),
        Content::Link(target) => Ok(format!("link to {}", target.display())),
        Content::EmptyFolder => Ok(FOLDER.into()),
    }
}

/// A large file goes by its length and its start.
fn identity_of(path: &Path) -> io::Result<String> {
    const READ: u64 = 16 << 20;
    if let Ok(target) = path.read_link() {
        return identity(&Content::Link(target));
    } else if path.is_dir() {
        return Ok(FOLDER.into());
    }
    let (file, mut start) = (fs::File::open(path)?, Vec::new());
    let length = file.metadata()?.len();
    io::Read::read_to_end(&mut io::Read::take(file, READ), &mut start)?;
    start.extend((length > READ).then(|| length.to_le_bytes()).into_iter().flatten());
    Ok(sha256(&start))
}

/// A free name to keep it under.
pub fn aside_of(path: &Path) -> PathBuf {
    let mut names = (1..).map(|count| path.with_added_extension(format!("before-import-{count}")));
    names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default()
}

/// Returns where a different file that was there has gone.
fn put(to: &Path, content: &Content, identity: &str) -> io::Result<Option<PathBuf>> {
    let aside = match identity_of(to) {
        Ok(present) if present == identity => return Ok(None),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        _ => Some(aside_of(to)),
    };
    fs::create_dir_all(to.with_file_name(""))?;
    let draft = to.with_added_extension("importing");
    let _ = fs::remove_file(&draft);
    match content {
        Content::Text(text) => replace_private(&draft, text)?,
        Content::Copy(from) => fs::copy(from, &draft).map(drop)?,
        Content::Link(target) => symlink(target, &draft)?,
        Content::EmptyFolder => fs::create_dir_all(&draft)?,
    }
    aside.iter().try_for_each(|aside| fs::rename(to, aside))?;
    fs::rename(draft, to).map(|()| aside)
}
