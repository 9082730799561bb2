//! What follows `local/` in a model's name.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Repo(Repo),
    /// A folder or a GGUF file.
    Path(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repo {
    /// `OWNER/NAME`, safe in a path and in an address.
    pub(crate) id: String,
    /// Picks one of its GGUF files by a part of its name.
    pub(crate) variant: Option<String>,
}

impl Source {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.starts_with('/') {
            return Ok(Self::Path(text.into()));
        }
        if let Some((rest, home)) = text.strip_prefix("~/").zip(std::env::home_dir()) {
            return Ok(Self::Path(home.join(rest)));
        }
        let (id, variant) = text.split_once(':').map_or((text, None), |(id, variant)| (id, Some(variant)));
        match id.split('/').count() == 2 && id.split('/').chain(variant).all(is_plain) {
            true => Ok(Self::Repo(Repo { id: id.into(), variant: variant.map(String::from) })),
            false => Err(format!(
                "`local/{text}` is neither a repository nor an absolute path; use local/OWNER/NAME, local/OWNER/NAME:QUANTIZATION or local//path/to/folder"
            )),
        }
    }
}

pub(crate) fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// As a model's name.
impl fmt::Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "local/{}", self.id)?;
        self.variant.iter().try_for_each(|variant| write!(f, ":{variant}"))
    }
}
