//! Finds people, each with as much of their profile as a reader may see.

use banto_store::{Identity, Kind, Reader, Record, StoreError};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Memory;
use crate::terms::fold;

/// The most recently seen.
const MAX_PEOPLE: u32 = 2000;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Profile {
    #[serde(flatten)]
    pub identity: Identity,
    /// The name that they asked for, or else their platform's.
    pub display_name: String,
    pub aliases: Vec<Identity>,
    pub facts: Vec<Record>,
}

impl Memory {
    /// Those whom `directory` knows of: by exact name or id, then the start of a name, then any part of a name or a profile.
    pub async fn look_up(&self, directory: &Reader, reader: &Reader, query: &str) -> Result<Vec<Profile>, StoreError> {
        self.index_turns(None, 10).await?;
        let (people, query, mut found) =
            (self.store.people(directory, MAX_PEOPLE).await?, fold(query.trim()), Vec::new());
        for identity in &people {
            let mut facts = self.store.profile(reader, &self.store.accounts(&identity.id).await?).await?;
            let asked_for = facts.iter().find(|record| record.kind == Kind::Name).map(|record| record.text.clone());
            let display_name = asked_for.unwrap_or_else(|| identity.name.clone());
            facts.retain(|record| record.kind == Kind::Fact);

            let (id, names) = (fold(identity.id.as_str()), [fold(&display_name), fold(&identity.name)]);
            let matches = [
                names.contains(&query) || id == query || id.split_once(':').is_some_and(|(_, bare)| bare == query),
                names.iter().any(|name| name.starts_with(&query)),
                names.iter().any(|name| name.contains(&query))
                    || facts.iter().any(|fact| fold(&fact.text).contains(&query)),
            ];
            let Some(rank) = matches.iter().position(|is_match| *is_match || query.is_empty()) else { continue };
            let aliases = people
                .iter()
                .filter(|other| other.primary == identity.id && other.id != identity.id)
                .cloned()
                .collect();
            // An account that the reader does not know of is not given away by its link.
            let is_known = people.iter().any(|other| other.id == identity.primary);
            let identity = if is_known {
                identity.clone()
            } else {
                Identity { primary: identity.id.clone(), note: None, ..identity.clone() }
            };
            found.push((rank, Profile { identity, display_name, aliases, facts }));
        }
        found.sort_by_key(|(rank, _)| *rank);
        Ok(found.into_iter().map(|(_, profile)| profile).collect())
    }
}
