//! `banto download`: fetches built-in models ahead of their use, and mends them.

use banto_core::notice;
use banto_core::settings::Value;
use banto_hub::Source;
use banto_models::ModelName;

use crate::built_in::Downloads;
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::terminal;

pub async fn run(config: &Config, name: Option<String>) -> Result<(), Fault> {
    let downloads = Downloads::allowed(config)?;
    let mut names = match name {
        Some(name) => {
            let id = name.strip_prefix("local/").unwrap_or(&name);
            vec![ModelName::parse(&format!("local/{id}")).map_err(Fault::Usage)?]
        }
        None => configured(config)?,
    };
    for name in &names {
        match name.source() {
            Some(Source::Repo(repo)) => downloads.fetch(&repo).await?,
            _ => downloads.provide(name).await?,
        }
    }
    if names.is_empty() {
        names.extend(downloads.offer().await?);
    }
    let ready = |name| terminal::print(&config.say(&notice!("{name} is ready.", "{name} を使えます。")));
    Ok(names.iter().try_for_each(ready)?)
}

fn configured(config: &Config) -> Result<Vec<ModelName>, Fault> {
    let choice = ModelChoice { specs: ModelChoice::configured_specs(config)?, ..ModelChoice::none(config)? };
    let specs = choice.every_spec(config).into_iter().chain(config.models.embedding_spec());
    Ok(specs.map(|spec| spec.name).filter(|name| name.source().is_some()).collect())
}
