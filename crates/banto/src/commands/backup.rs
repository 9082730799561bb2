//! `banto backup` and `banto restore`: the home and its database, in one archive.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use banto_core::settings::Variable;
use banto_store::Store;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use walkdir::{DirEntry, WalkDir};

use crate::cli::Backup;
use crate::config::{self, Config};
use crate::fault::Fault;
use crate::home::Home;
use crate::terminal::{print, warn};

const DATABASE: &str = "banto.db";
/// They go with the database that they were written for.
const WITH_DATABASE: [&str; 3] = ["banto.db-wal", "banto.db-shm", "shared-files.json"];
/// What a running banto makes anew, and models, which can be downloaded again.
const TRANSIENT: [&str; 4] = ["workers", "healthcheck", "empty", "huggingface"];
const WORK: [&str; 2] = ["workspace", "tasks"];
const SETTINGS: [&str; 2] = ["config.yaml", ".env"];
const SET_ASIDE: &str = "before-restore-";

/// With a mistyped `DATA_DIR`, a nightly backup or export would succeed and hold nothing.
pub async fn require_data(config: &Config) -> Result<(), Fault> {
    let home = &config.home;
    if config.database.is_some() || Home::WRITTEN.iter().chain(&SETTINGS).any(|name| home.0.join(name).exists()) {
        return Ok(());
    }
    // Any command makes an empty database.
    match home.database().exists() && !super::with_store(config, async |store| Ok(store.is_unused().await?)).await? {
        true => Ok(()),
        false => Err(Fault::Usage(format!("{} has no data of banto's. Point DATA_DIR at its home.", home.0.display()))),
    }
}

pub async fn back_up(config: &Config, store: &Store, options: Backup) -> Result<(), Fault> {
    let path = std::path::absolute(
        options.file.unwrap_or_else(|| format!("banto-{}.tar.gz", stamp(config.zone.clone())).into()),
    )?;
    let unwritten = |error: io::Error| {
        Fault::Failed(format!("cannot write {}: {error}. Name another file, or make room.", path.display()))
    };
    if path.exists() && !path.to_string_lossy().ends_with("gz") {
        return Err(Fault::Usage(format!(
            "{} exists and is no archive; name a file that ends in .tar.gz",
            path.display()
        )));
    }
    let scratch = config.home.scratch()?;
    store.snapshot(&scratch.path().join(DATABASE)).await?;

    // It is private from the start, and an earlier backup stays until this one is whole.
    let draft =
        tempfile::Builder::new().prefix(Home::SCRATCH).tempfile_in(path.with_file_name("")).map_err(unwritten)?;
    let mut archive = tar::Builder::new(GzEncoder::new(draft.as_file(), Compression::default()));
    archive.follow_symlinks(false);
    archive.append_path_with_name(scratch.path().join(DATABASE), DATABASE).map_err(unwritten)?;
    let left_out =
        [&[DATABASE][..], &WITH_DATABASE, &TRANSIENT, if options.without_workspace { &WORK } else { &[] }].concat();
    let name_of = |entry: &Path| entry.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_wanted = |entry: &Path| !name_of(entry).starts_with(Home::SCRATCH) && entry != path;
    let is_left_out = |name: &str| left_out.contains(&name) || name.starts_with(SET_ASIDE) || name.ends_with(".tar.gz");
    let mut tops = config.home.0.read_dir()?.map(|top| Ok(top?.path())).collect::<io::Result<Vec<_>>>()?;
    tops.retain(|top| is_wanted(top) && !is_left_out(&name_of(top)));
    let mut unread = 0;
    for link in tops.iter().filter(|top| top.is_symlink() && !top.exists()) {
        warn(&format!("left out: {} is a link that leads nowhere", link.display()));
        unread += 1;
    }
    for entry in tops.iter().flat_map(|top| WalkDir::new(top).into_iter().filter_entry(|entry| is_wanted(entry.path())))
    {
        match entry.map_err(io::Error::from).and_then(|entry| Item::open(&entry, &config.home.0)) {
            Ok(item) => item.append_to(&mut archive).map_err(unwritten)?,
            // The daemon has just removed it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                warn(&format!("left out: {error}"));
                unread += 1;
            }
        }
    }
    archive.into_inner().and_then(GzEncoder::finish).and_then(File::sync_all).map_err(unwritten)?;
    draft.persist(&path).map_err(|error| unwritten(error.error))?;

    print(&format!("Saved {}. It holds your keys, so keep it private.", path.display()))?;
    for outside in
        [&config.workspace, &config.file].into_iter().filter(|path| path.exists() && !path.starts_with(&config.home.0))
    {
        warn(&format!("{} is outside the home, and not in the backup.", outside.display()));
    }
    if unread == 0 {
        Ok(())
    } else {
        Err(Fault::Failed(format!("{unread} files could not be read, and are not in it.")))
    }
}

/// Something in the home, opened before its header is written.
struct Item {
    name: PathBuf,
    metadata: fs::Metadata,
    file: Option<File>,
    target: Option<PathBuf>,
}

impl Item {
    /// A link right in the home is followed, since people keep `.env` or `skills` with their other settings.
    fn open(entry: &DirEntry, home: &Path) -> io::Result<Self> {
        let path = entry.path();
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let metadata = if entry.depth() == 0 { path.metadata() } else { path.symlink_metadata() }.map_err(named)?;
        let file = metadata.is_file().then(|| File::open(path)).transpose().map_err(named)?;
        Ok(Self {
            name: path.strip_prefix(home).unwrap_or(path).into(),
            target: metadata.is_symlink().then(|| path.read_link()).transpose().map_err(named)?,
            metadata: file.as_ref().map_or(Ok(metadata), File::metadata)?,
            file,
        })
    }

    fn append_to(self, archive: &mut tar::Builder<impl io::Write>) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_metadata(&self.metadata);
        match (self.file, self.target) {
            // It must have the length that the header gives, even if it grows or shrinks meanwhile.
            (Some(file), _) => {
                archive.append_data(&mut header, self.name, file.chain(io::repeat(0)).take(self.metadata.len()))
            }
            (_, Some(target)) => archive.append_link(&mut header, self.name, target),
            _ if self.metadata.is_dir() => archive.append_data(&mut header, self.name, io::empty()),
            _ => Ok(()),
        }
    }
}

/// The home is not touched until the whole archive has been read and its database has passed a check.
/// Its settings are not read, since they may be what is broken.
pub async fn restore(flags: &[Variable], file: &Path) -> Result<(), Fault> {
    let (home, name) = (&config::home(flags)?, file.display());
    let unusable =
        |why: &dyn std::fmt::Display| Fault::Failed(format!("{name} cannot be restored: {why}. Nothing was changed."));
    let still_running = || home.require_idle("so that it does not go on with the data that is being replaced");
    still_running()?;
    let (input, scratch) = (File::open(file).map_err(|error| unusable(&error))?, home.scratch()?);
    let mut archive = tar::Archive::new(GzDecoder::new(input));
    let unreadable =
        |error| unusable(&format!("it is damaged, or `banto backup` did not make it, or the disk is full ({error})"));
    archive.unpack(scratch.path()).map_err(unreadable)?;
    // Its checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(|error| unusable(&error))?;
    if !scratch.path().join(DATABASE).symlink_metadata().is_ok_and(|database| database.is_file()) {
        return Err(unusable(&"`banto backup` did not make it"));
    }
    let store = Store::open(&scratch.path().join(DATABASE)).await.map_err(|error| unusable(&error))?;
    let checked = store.check_integrity().await;
    store.close().await;
    checked.map_err(|error| unusable(&error))?;

    still_running()?;
    let names = scratch.path().read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    // A job, a rule or a setting from after the backup must not stay in force.
    let replaced = WITH_DATABASE.iter().chain(&Home::WRITTEN).chain(&SETTINGS).map(OsStr::new);
    set_aside(home, replaced.chain(names.iter().map(OsStr::new)).collect())?;
    names.iter().try_for_each(|name| fs::rename(scratch.path().join(name), home.0.join(name)))?;
    print(&format!("Restored {name} into {}.", home.0.display()))?;
    if Config::load(flags).is_ok_and(|restored| restored.database.is_some()) {
        print(
            "The data is in banto.db, and the settings name PostgreSQL. Copy it into an empty database with `banto db migrate-to`.",
        )?;
    }
    Ok(())
}

/// Moves those that the home has into a new folder there.
fn set_aside(home: &Home, mut names: BTreeSet<&OsStr>) -> Result<(), Fault> {
    names.retain(|name| home.0.join(name).symlink_metadata().is_ok());
    if names.is_empty() {
        return Ok(());
    }
    let first = home.0.join(format!("{SET_ASIDE}{}", stamp(TimeZone::system())));
    let others = (2..).map(|count| first.with_added_extension(count.to_string()));
    let aside = [first.clone()].into_iter().chain(others).find(|path| !path.exists()).unwrap_or_default();
    fs::create_dir(&aside).map_err(|error| home.unusable(&error))?;
    for name in names {
        let path = home.0.join(name);
        if let Ok(target) = path.read_link() {
            warn(&format!("{} is no longer a link to {}, which is unchanged.", path.display(), target.display()));
        }
        fs::rename(path, aside.join(name))?;
    }
    Ok(print(&format!("What it replaces is kept in {}.", aside.display()))?)
}

fn stamp(zone: TimeZone) -> String {
    Timestamp::now().to_zoned_datetime(zone).strftime("%Y%m%d-%H%M%S").to_string()
}
