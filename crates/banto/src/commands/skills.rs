//! `banto skills`: list, show and check.

use banto_core::text::preview;
use clap::Subcommand;

use crate::cli::Format;
use crate::config::Config;
use crate::fault::Fault;
use crate::services;
use crate::terminal::{print, print_json, table, warn};

#[derive(Subcommand)]
pub enum SkillsCommand {
    /// List the skills that load
    List(Format),
    /// Show one skill
    Show { name: String },
    /// Name every skill that is broken or shadowed
    Check,
}

pub fn run(config: &Config, command: SkillsCommand) -> Result<(), Fault> {
    let found = services::skills(config).scan();
    found.faults.iter().for_each(|fault| warn(fault));
    match command {
        SkillsCommand::List(format) if format.json => print_json(&found.skills)?,
        SkillsCommand::List(_) => {
            let audience = |is_shared| if is_shared { "everyone" } else { "admins" }.to_owned();
            let rows = found
                .skills
                .iter()
                .map(|skill| [skill.name.clone(), audience(skill.is_shared), preview(&skill.description, 80)]);
            print(&table(["NAME", "FOR", "DESCRIPTION"], rows))?;
        }
        SkillsCommand::Show { name } => {
            let skill = found.skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(&name));
            let skill = skill
                .ok_or_else(|| Fault::Failed(format!("there is no skill {name}; `banto skills list` shows them")))?;
            let (path, tools) = (skill.path.display(), skill.allowed_tools.join(", "));
            print(&format!(
                "{}: {}\nfile: {path}\nallowed-tools: {tools}\n\n{}",
                skill.name, skill.description, skill.body
            ))?;
        }
        SkillsCommand::Check => {
            for skill in &found.shadowed {
                warn(&format!(
                    "{}: not used, because an earlier skill is named {} too",
                    skill.path.display(),
                    skill.name
                ));
            }
            print(&format!("Loaded: {}. Broken: {}.", found.skills.len(), found.faults.len()))?;
            if !found.faults.is_empty() {
                return Err(Fault::Reported);
            }
        }
    }
    Ok(())
}
