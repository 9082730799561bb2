//! `banto social`: a round of an account's loop by hand, and the record of what it has done.

use banto_core::text::preview;
use banto_runtime::Scope;
use banto_schedule::LOOP;
use banto_store::{DeedRow, Store};
use clap::Subcommand;
use jiff::{Timestamp, ToSpan};
use serde_json::json;

use super::runs::local;
use super::{ask, schedule};
use crate::app::App;
use crate::cli::Format;
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::terminal::{print, print_json, table};

#[derive(Subcommand)]
pub enum SocialCommand {
    /// Answer an account's notifications and let it post, as its loop does
    Run {
        /// mastodon, x or elyth
        provider: String,
        /// Show what it would do with the oldest few, and send nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        format: Format,
    },
    /// List an account's posts, likes and reposts, with those that are still waiting
    Log {
        /// mastodon, x or elyth
        provider: String,
        /// How many days to go back
        #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(i64).range(0..=36_500))]
        days: i64,
        #[command(flatten)]
        format: Format,
    },
}

pub async fn run(config: &Config, command: SocialCommand) -> Result<(), Fault> {
    match command {
        SocialCommand::Run { provider, dry_run: false, format } => {
            schedule::run_now(config, &format!("{LOOP}{}", named(config, &provider)?), format).await
        }
        SocialCommand::Run { provider, dry_run: true, format } => {
            dry_run(config, named(config, &provider)?, format).await
        }
        SocialCommand::Log { provider, days, format } => {
            let provider = named(config, &provider)?;
            super::with_store(config, async |store| log(config, store, provider, days, format).await).await
        }
    }
}

fn named(config: &Config, given: &str) -> Result<&'static str, Fault> {
    let name = given.to_lowercase();
    config.social.providers().into_iter().find(|provider| *provider == name).ok_or_else(|| {
        Fault::Usage(match name.as_str() {
            "mastodon" => "Mastodon is not set up; set MASTODON_INSTANCE_URL and MASTODON_ACCESS_TOKEN".into(),
            "x" => "X is not set up; set X_ACCESS_TOKEN".into(),
            "elyth" => "ELYTH is not set up; set ELYTH_API_BASE and ELYTH_API_KEY".into(),
            _ => format!("there is no provider {given}; name mastodon, x or elyth"),
        })
    })
}

async fn dry_run(config: &Config, provider: &str, format: Format) -> Result<(), Fault> {
    let (app, new) =
        (App::start(config, ModelChoice::require(config).await?, Scope::Own).await?, banto_social::dry_run(provider));
    let result = match app.runtime.accept(new.clone()).await {
        Ok(run) => schedule::show_end(config, &app.runtime, &new.conversation, &run, format).await,
        Err(refusal) => Err(ask::refused(config, &refusal)),
    };
    app.stop().await;
    result
}

async fn log(config: &Config, store: &Store, provider: &str, days: i64, format: Format) -> Result<(), Fault> {
    let since = config.zone.to_datetime(Timestamp::now()).date().saturating_sub(days.days());
    let deeds = store.deeds(provider, &since.to_string()).await?;
    if format.json {
        let entry = |row: &DeedRow| {
            json!({
                "at": Timestamp::from_millisecond(row.created_at).ok(), "action": row.deed, "state": row.stage, "target": row.target,
                "quoted": row.quoted, "text": row.text, "id": row.post, "url": row.url,
            })
        };
        return Ok(print_json(&Vec::from_iter(deeds.iter().map(entry)))?);
    }
    let row = |row: &DeedRow| {
        let [deed, stage] = [format!("{:?}", row.deed), format!("{:?}", row.stage)].map(|name| name.to_lowercase());
        let target = row.target.clone().or(row.quoted.clone()).unwrap_or_default();
        [
            local(config, Timestamp::from_millisecond(row.created_at).ok()),
            deed,
            stage,
            target,
            preview(&row.text, 50),
            row.url.clone().unwrap_or_default(),
        ]
    };
    Ok(print(&table(["WHEN", "ACTION", "STATE", "ON", "TEXT", "LINK"], deeds.iter().map(row)))?)
}
