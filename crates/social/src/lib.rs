//! Accounts on social networks, and a character in karakuri-world. What banto does on a network is written once; `mastodon`,
//! `x` and `elyth` hold only a protocol and its limits, behind [`provider::Provider`].

mod act;
mod api;
mod backlog;
mod config;
mod elyth;
mod later;
mod length;
mod mastodon;
mod people;
mod prompts;
mod provider;
mod report;
mod round;
mod tools;
mod turn;
mod world;
mod x;

use std::sync::Arc;

use banto_agent::AgentFor;
use banto_core::{Engine, Finding, Lang, PersonId, Place, Redactor, RunKind, Tool, notice, now_ms};
use banto_net::{Client, Fetcher, NetConfig};
use banto_store::{Store, StoreError};
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use config::SocialConfig;
pub use people::Heard;
pub use round::dry_run;

use crate::provider::{Fault, Provider, Trouble};

/// What accounts use of the rest of banto.
pub struct Parts {
    pub store: Store,
    pub client: Client,
    pub net: NetConfig,
    pub redactor: Redactor,
    pub lang: Lang,
    pub zone: TimeZone,
    pub report_place: Option<Place>,
    /// Whether the model may post there too.
    pub may_report: bool,
}

pub struct Social {
    config: SocialConfig,
    parts: Parts,
    fetcher: Fetcher,
    accounts: Vec<Arc<Account>>,
}

/// banto's account with one provider.
struct Account {
    /// As in settings and tool names.
    name: &'static str,
    provider: Box<dyn Provider>,
}

impl Social {
    /// `None` if nothing is configured.
    pub fn new(config: &SocialConfig, parts: Parts) -> Option<Arc<Self>> {
        let (accounts, fetcher) = (config.accounts(&parts), Fetcher::new(parts.net.clone()));
        (!accounts.is_empty() || config.world.is_some())
            .then(|| Arc::new(Self { config: config.clone(), parts, fetcher, accounts }))
    }

    /// Those that skills unlock.
    pub fn tools(self: &Arc<Self>) -> Vec<Arc<dyn Tool>> {
        self.accounts.iter().flat_map(|account| tools::of(self, account, None)).collect()
    }

    /// `remembering` has memory take an engine's turns in.
    pub fn engines(
        self: &Arc<Self>,
        agent: Arc<dyn AgentFor>,
        remembering: impl Fn(Arc<dyn Engine>) -> Arc<dyn Engine>,
    ) -> [(RunKind, Arc<dyn Engine>); 3] {
        [
            (RunKind::social(), Arc::new(round::Rounds { social: self.clone(), agent: agent.clone() })),
            (later::kind(), Arc::new(later::Later(self.clone()))),
            (RunKind::world(), remembering(Arc::new(world::World { social: self.clone(), agent }))),
        ]
    }

    /// Tries each account's credentials, and posts nothing.
    pub async fn check(&self) -> Vec<(&'static str, Finding)> {
        let mut findings = Vec::new();
        for account in &self.accounts {
            let signed_in = |handle: String| notice!("signed in as @{handle}", "@{handle} としてログインしています");
            let finding = match account.provider.check().await {
                Ok(Some(handle)) => Finding::Good(signed_in(handle).text(self.parts.lang).into()),
                Ok(None) => Finding::Good(notice!("the key works", "キーは有効です").text(self.parts.lang).into()),
                Err(fault) => Finding::Bad(self.parts.redactor.redact(fault.why)),
            };
            findings.push((account.name, finding));
        }
        findings
    }

    fn account(&self, name: &str) -> Option<&Arc<Account>> {
        self.accounts.iter().find(|account| account.name == name)
    }

    /// The day that caps go by.
    fn today(&self) -> jiff::civil::Date {
        self.parts.zone.to_datetime(Timestamp::now()).date()
    }

    /// If the fault is a rate limit, no round begins until it is over.
    async fn rest_after(&self, account: &Account, fault: &Fault) -> Result<(), StoreError> {
        let Trouble::Later(Some(wait)) = fault.trouble else { return Ok(()) };
        let until = now_ms() + wait.as_millis() as i64;
        self.parts.store.set_state(&account.state("resting_until"), &until.to_string()).await
    }

    async fn is_resting(&self, account: &Account) -> Result<bool, StoreError> {
        let until = self.parts.store.state(&account.state("resting_until")).await?;
        Ok(until.and_then(|until| until.parse().ok()).is_some_and(|until: i64| now_ms() < until))
    }
}

impl Account {
    /// The name of one of its values in the store.
    fn state(&self, name: &str) -> String {
        format!("sns/{}/{name}", self.name)
    }

    fn person(&self, author: &str) -> PersonId {
        PersonId::new(format!("sns:{}:{author}", self.name))
    }

    fn title(&self) -> &'static str {
        self.provider.abilities().title
    }
}
