//! Logs: a file for each day, with earlier days compressed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use banto_core::settings::{Settings, Value, key};
use banto_core::{Redactor, Secret, lock};
use banto_store::files::private_file;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Config;

#[derive(Clone, Debug)]
pub struct LogConfig {
    /// Turns are also written in xangi's layout.
    pub transcripts: bool,
    level: Level,
    pub stderr: bool,
}

impl LogConfig {
    pub fn read(settings: &mut Settings) -> Self {
        let level = settings.get(key("log.level", &["LOG_LEVEL"]), LogLevel(Level::INFO)).0;
        let transcripts = settings.get(key("log.transcripts", &["LOG_TRANSCRIPTS"]), false);
        Self { transcripts, level, stderr: settings.get(key("log.stderr", &["LOG_STDERR"]), true) }
    }
}

#[derive(Clone)]
struct LogLevel(Level);

impl Value for LogLevel {
    fn parse(text: &str) -> Result<Self, String> {
        let name = if text.eq_ignore_ascii_case("warning") { "warn" } else { text };
        name.parse().map(Self).map_err(|_| format!("`{text}` is not one of debug, info, warn and error"))
    }
}

impl std::fmt::Display for LogLevel {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0.as_str().to_lowercase())
    }
}

/// Dropping it waits for a compression that is under way.
pub struct Logging(Arc<Sink>);

pub fn start(config: &Config, also_to_stderr: bool) -> Logging {
    let files = Mutex::new(DailyFiles { folder: config.home.logs(), today: None, compressing: None });
    let redactor = Mutex::new(config.redactor.clone());
    let sink = Arc::new(Sink { files, zone: config.zone.clone(), redactor, also_to_stderr });
    // Other crates' debug lines can hold whole requests.
    let filter = Targets::new().with_default(Level::ERROR).with_target("banto", config.logs.level);
    let lines = tracing_subscriber::fmt::layer().with_target(false).without_time().with_writer(sink.clone());
    if tracing_subscriber::registry().with(filter).with(lines).try_init().is_ok() {
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            tracing::error!("{panic}");
            print(panic);
        }));
    }
    Logging(sink)
}

impl Logging {
    /// For a secret that is made after the settings were read.
    pub fn hide(&self, secret: &Secret) {
        let mut redactor = lock(&self.0.redactor);
        *redactor = redactor.with(secret);
    }
}

impl Drop for Logging {
    fn drop(&mut self) {
        let compressing = lock(&self.0.files).compressing.take();
        let _ = compressing.map(JoinHandle::join);
    }
}

struct Sink {
    files: Mutex<DailyFiles>,
    zone: TimeZone,
    redactor: Mutex<Redactor>,
    also_to_stderr: bool,
}

/// Each write is one whole event. A log that cannot be written never stops the work.
impl Write for &Sink {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let now = Timestamp::now().to_zoned_datetime(self.zone.clone());
        // A copy, since a panic is logged too and must not find the lock held.
        let redactor = lock(&self.redactor).clone();
        let text = redactor.redact(String::from_utf8_lossy(event).trim_end().replace(char::is_control, " "));
        let line = format!("{} {text}\n", now.strftime("%FT%T%.3f%:z"));
        if self.also_to_stderr {
            let _ = io::stderr().write_all(line.as_bytes());
        }
        let _ = lock(&self.files).write(now.date(), &line);
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct DailyFiles {
    folder: PathBuf,
    today: Option<(Date, File)>,
    compressing: Option<JoinHandle<()>>,
}

impl DailyFiles {
    fn write(&mut self, date: Date, line: &str) -> io::Result<()> {
        let file = match &mut self.today {
            Some((open, file)) if *open == date => file,
            _ => {
                let file = self.open(date)?;
                &mut self.today.insert((date, file)).1
            }
        };
        file.write_all(line.as_bytes())
    }

    /// Processes share the day's file. The one that creates it compresses the earlier ones.
    fn open(&mut self, date: Date) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let path = self.folder.join(format!("banto-{date}.log"));
        let Ok(file) = private_file().append(true).create_new(true).open(&path) else {
            return private_file().append(true).open(path);
        };
        let paths = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path());
        let earlier: Vec<_> = paths.filter(|path| date_of(path).is_some_and(|other| other < date)).collect();
        if !earlier.is_empty() {
            let work = move || earlier.iter().for_each(|path| drop(compress(path)));
            self.compressing = std::thread::Builder::new().spawn(work).ok();
        }
        Ok(file)
    }
}

fn date_of(path: &Path) -> Option<Date> {
    path.file_name()?.to_str()?.strip_prefix("banto-")?.strip_suffix(".log")?.parse().ok()
}

/// Keeps what an archive of the same day already holds, since gzip members may follow one another.
fn compress(path: &Path) -> io::Result<()> {
    let archive = path.with_added_extension("gz");
    let draft = archive.with_added_extension("tmp");
    let mut file = private_file().create(true).truncate(true).open(&draft)?;
    if let Ok(mut earlier) = File::open(&archive) {
        io::copy(&mut earlier, &mut file)?;
    }
    let mut encoder = flate2::write::GzEncoder::new(file, flate2::Compression::default());
    io::copy(&mut File::open(path)?, &mut encoder)?;
    encoder.finish()?.sync_all()?;
    fs::rename(draft, archive)?;
    fs::remove_file(path)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_new_day_starts_a_file_and_compresses_the_last() {
        let folder = tempfile::tempdir().unwrap();
        let mut files = DailyFiles { folder: folder.path().into(), today: None, compressing: None };
        for (date, line) in [("2026-01-31", "one\n"), ("2026-01-31", "two\n"), ("2026-02-01", "three\n")] {
            files.write(date.parse().unwrap(), line).unwrap();
        }
        files.compressing.unwrap().join().unwrap();

        let mut text = String::new();
        let archive = File::open(folder.path().join("banto-2026-01-31.log.gz")).unwrap();
        flate2::read::GzDecoder::new(archive).read_to_string(&mut text).unwrap();
        assert_eq!(text, "one\ntwo\n");
        assert_eq!(fs::read_to_string(folder.path().join("banto-2026-02-01.log")).unwrap(), "three\n");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
