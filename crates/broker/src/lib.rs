//! RabbitMQ. A message names a run and has a consumer look for work; the database still says who may work on what, and in
//! which order. So a message that is lost or repeated does no harm.

mod config;
mod consume;
mod line;
mod publish;

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use banto_core::{Finding, NewRun, RunId};
use banto_net::Backoff;
use banto_runtime::{BROKER, Link, Runtime};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::sleep;

pub use config::BrokerConfig;
use line::{Line, Lost};

const RECONNECT: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(5) };
/// The least time between two looks at the database.
const GAP: Duration = Duration::from_millis(100);
/// The `type` of banto's own messages.
const RUN: &str = "run";

/// Makes a run of another program's message, or says why it cannot.
pub type Translate = Box<dyn Fn(&Value) -> Result<NewRun, String> + Send + Sync>;

pub struct Broker {
    pub config: BrokerConfig,
    pub runtime: Arc<Runtime>,
    pub publishes: bool,
    /// With none, this process does not consume.
    pub translate: Option<Translate>,
}

impl Broker {
    /// Stays connected until it is dropped. `tried` hears when the first attempt is over.
    pub async fn work(self, tried: oneshot::Sender<()>) -> Infallible {
        let (mut tried, mut failures, mut published) = (Some(tried), 0, HashSet::new());
        let mut set_link = |link| {
            let is_news = self.runtime.set_link(BROKER, link);
            tried.take().map(|tried| tried.send(()));
            is_news
        };
        loop {
            let Lost(why) = match Line::open(&self.config).await {
                Err(lost) => lost,
                Ok(line) => {
                    set_link(Link::Up);
                    tracing::info!("{BROKER} is connected");
                    failures = 0;
                    let lost = self.converse(&line, &mut published).await;
                    tokio::spawn(line.close());
                    lost
                }
            };
            if set_link(Link::Down) {
                tracing::error!("new work is refused for now. {}", self.config.fault(&why));
            }
            sleep(RECONNECT.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    async fn converse(&self, line: &Line, published: &mut HashSet<RunId>) -> Lost {
        let watch = async {
            loop {
                sleep(GAP * 2).await;
                line.check()?;
            }
        };
        let Err(lost): line::Result<Infallible> = tokio::select! {
            lost = watch => lost,
            lost = self.publish(line, published), if self.publishes => lost,
            lost = self.consume(line) => lost,
        };
        lost
    }
}

impl BrokerConfig {
    /// For `banto doctor`.
    pub async fn check(&self) -> Finding {
        match Line::open(self).await {
            Ok(line) => {
                line.close().await;
                Finding::Good(format!("{}:{} has the queue {}", self.host, self.port, self.queue))
            }
            Err(Lost(why)) => Finding::Bad(self.fault(&why)),
        }
    }

    fn fault(&self, why: &str) -> String {
        let fix = match why.contains("ACCESS") || why.contains("ALLOWED") {
            true => "Check RABBITMQ_USER, RABBITMQ_PASSWORD and RABBITMQ_VHOST",
            false => "Check that it runs, and RABBITMQ_HOST and RABBITMQ_PORT, or do without it by USE_RABBITMQ=false",
        };
        format!("RabbitMQ at {}:{} cannot be used: {}. {fix}.", self.host, self.port, why.trim_end_matches('.'))
    }
}
