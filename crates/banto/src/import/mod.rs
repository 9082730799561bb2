//! `banto import`: a module for each program reads its installation into a [`Haul`], and `apply` puts that into the home.

mod apply;
mod coding_agent;
mod core_memory;
mod files;
mod folder;
mod haul;
mod karakuri;
mod ledger;
mod settings;
mod users;
mod xangi;

use std::path::Path;

use banto_core::settings::{Source, Variable};
use clap::ValueEnum;

use crate::cli::Import;
use crate::config::Config;
use crate::fault::Fault;
use crate::home::Home;
use crate::{storage, terminal};
use folder::Folder;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Program {
    Karakuri,
    Xangi,
    CodingAgent,
}

impl Program {
    const ALL: [Self; 3] = [Self::Karakuri, Self::Xangi, Self::CodingAgent];

    fn name(self) -> &'static str {
        ["karakuri", "xangi", "coding-agent"][self as usize]
    }

    /// The one whose data is in the folder, or in `data` there. coding_agent comes last, since Karakuri-Agent has a `users.db` too.
    fn found_in(folder: &Path) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|program| program.keeps_data_in(folder) || program.keeps_data_in(&folder.join("data")))
    }

    /// Whether the folder is where the program keeps its data.
    fn keeps_data_in(self, folder: &Path) -> bool {
        let signs: &[&str] = match self {
            Self::Karakuri => &["diary.db", "state/chat-state.json", "sns-activity.db", "memory/diary"],
            Self::Xangi => &["schedules.json", "sessions.json", ".xangi", "workspace/.xangi"],
            Self::CodingAgent => &["users.db", "contexts/completed", "contexts/paused", "contexts/running"],
        };
        signs.iter().any(|sign| folder.join(sign).exists())
    }
}

/// banto would seem to have forgotten everything.
pub fn refuse_old_folder(home: &Home) -> Result<(), Fault> {
    let is_bantos = home.database().exists() || home.locks().exists();
    let Some(program) = (!is_bantos).then(|| Program::found_in(&home.0)).flatten() else { return Ok(()) };
    let installation = home.0.ancestors().take(3).find(|folder| folder.join(".env").exists());
    Err(Fault::Usage(format!(
        "{} holds another program's data, which banto does not use in place. Point DATA_DIR at a new folder, or unset it, and run `banto import {} {}`.",
        home.0.display(),
        program.name(),
        installation.map_or("DIR".into(), |folder| folder.components().as_path().to_string_lossy())
    )))
}

pub async fn run(config: &Config, import: &Import) -> Result<(), Fault> {
    let folder = Folder::open(&import.dir)?;
    folder.refuse_inside(&config.home.0, "DATA_DIR")?;
    folder.refuse_inside(&config.file, "CONFIG_FILE")?;
    let mut haul = match import.program {
        Program::Karakuri => karakuri::read(&folder),
        Program::Xangi => xangi::read(&folder),
        Program::CodingAgent => coding_agent::read(&folder),
    }
    .map_err(|missing| {
        let other = Program::found_in(&folder.root).filter(|other| *other != import.program);
        let hint = other.map_or("Name the folder that has its .env.".into(), |other| {
            format!("Try `banto import {}`.", other.name())
        });
        Fault::Usage(format!(
            "{} is no installation of {}: it has no {missing}. {hint}",
            folder.root.display(),
            import.program.name()
        ))
    })?;

    // The settings are tried in a home of their own first, and a dry run goes on in that.
    let scratch = tempfile::tempdir()?;
    let trial = settings::try_out(&mut haul, &flags_for(scratch.path()), scratch.path())?;
    if haul.files.iter().any(|(name, _)| name.starts_with("workspace")) {
        folder.refuse_inside(&config.workspace, "WORKSPACE_PATH")?;
    }
    let redactor = haul.redactor(&trial.redactor);
    let (target, store) = match import.dry_run {
        true => {
            let clashes = files::clashes(&haul, config)?.join(", ");
            let warning = format!("The home has others of these, which an import may set aside: {clashes}.");
            haul.report.differences.extend((!clashes.is_empty()).then_some(warning));
            (&trial, storage::open_file(&trial).await?)
        }
        false => {
            config.home.require_idle("since it has to start again with the new settings")?;
            (config, storage::open(config).await?)
        }
    };
    let added = apply::apply(&mut haul, target, &store, import).await;
    store.close().await;
    haul.report.skipped.splice(..0, folder.take_faults());

    let (source, home) = (folder.root.display(), config.home.0.display());
    let outcome = match added? {
        _ if import.dry_run => format!("This was a dry run, and {home} is unchanged."),
        0 => format!("All of this was in {home} already, so nothing was changed."),
        _ => format!("Imported into {home}. Stop the old program, check with `banto doctor`, and start `banto serve`."),
    };
    Ok(terminal::print(&redactor.redact(format!("Found in {source}:\n{}\n{outcome}", haul.report)))?)
}

fn flags_for(home: &Path) -> Vec<Variable> {
    let places = [
        ("DATA_DIR", home.to_owned()),
        ("CONFIG_FILE", home.join("config.yaml")),
        ("WORKSPACE_PATH", home.join("workspace")),
    ];
    places
        .map(|(name, path)| Variable {
            name: name.into(),
            text: path.display().to_string(),
            source: Source::Flag("import"),
        })
        .into()
}
