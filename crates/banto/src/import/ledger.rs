//! What has come over, noted in the store. So a later import neither doubles it, nor brings it back once it was changed or removed.

use banto_core::crypto::sha256;
use banto_store::Store;

use super::haul::Report;
use crate::fault::Fault;

pub struct Ledger<'a> {
    pub store: &'a Store,
    /// Several may be imported into one home, and each has its own version of a file or a setting.
    pub program: &'static str,
    pub added: usize,
}

impl Ledger<'_> {
    /// A fingerprint, since what is noted may be a secret.
    fn key(&self, what: &str) -> String {
        format!("imported/{}/{}", self.program, sha256(what.as_bytes()))
    }

    /// Which version of it came over last.
    pub async fn version(&self, what: &str) -> Result<Option<String>, Fault> {
        Ok(self.store.state(&self.key(what)).await?)
    }

    pub async fn has(&self, what: &str, version: &str) -> Result<bool, Fault> {
        Ok(self.version(what).await?.is_some_and(|last| last == version))
    }

    pub async fn note(&mut self, what: &str, version: &str) -> Result<(), Fault> {
        self.added += 1;
        Ok(self.store.set_state(&self.key(what), version).await?)
    }

    /// Adds it, unless this version was the last to come over. The inner error is why this one thing cannot.
    pub async fn once(
        &mut self,
        (what, version): (&str, &str),
        report: &mut Report,
        add: impl AsyncFnOnce() -> Result<Result<(), String>, Fault>,
    ) -> Result<(), Fault> {
        if !self.has(what, version).await? {
            match add().await? {
                Ok(()) => self.note(what, version).await?,
                Err(why) => report.skipped.push(why),
            }
        }
        Ok(())
    }
}
