//! The main model and its fallbacks, as one.

use async_trait::async_trait;
use banto_core::{Halt, Host, Model, ModelError, Notice, Reply, Request, notice};
use banto_net::Client;

use crate::ModelSpec;
use crate::endpoint::Endpoint;
use crate::failure::Kind;

pub struct Models(Vec<Endpoint>);

impl Models {
    /// The first is the main model.
    pub fn new(specs: Vec<ModelSpec>, client: &Client) -> Self {
        Self(specs.into_iter().map(|spec| Endpoint::new(spec, client.clone())).collect())
    }

    /// Leaves out models that are resting after a long rate limit, unless all are.
    fn available(&self) -> Vec<&Endpoint> {
        let awake: Vec<_> = self.0.iter().filter(|endpoint| !endpoint.is_resting()).collect();
        if awake.is_empty() { self.0.iter().collect() } else { awake }
    }
}

#[async_trait]
impl Model for Models {
    async fn complete(&self, request: Request<'_>, host: &dyn Host) -> Result<Reply, ModelError> {
        let mut failures: Vec<Notice> = Vec::new();
        let (mut may_pass, mut only_empty) = (false, true);
        let available = self.available();
        if let Some((main, spare)) =
            self.0.first().zip(available.first()).filter(|(main, spare)| !std::ptr::eq(*main, **spare))
        {
            let (main, spare) = (&main.spec.name, &spare.spec.name);
            let notice =
                notice!("Using {spare} while {main} is over its limit.", "{main} が制限中のため {spare} を使います。");
            host.notify("resting", notice).await?;
        }
        for endpoint in available {
            let name = &endpoint.spec.name;
            if let Some(failure) = failures.last() {
                let next = notice!("Trying {name} instead.", "代わりに {name} を試します。");
                host.notify(&format!("fallback/{name}"), failure.clone().then(&next)).await?;
            }
            let failure = match endpoint.complete(request, host).await? {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let notice = failure.notice(&endpoint.spec);
            match failure.kind {
                // The request is at fault, so another model would only be billed for the same result.
                Kind::TooLong(_) => {
                    return Err(ModelError::TooLong { why: notice, window: endpoint.input_window().await });
                }
                Kind::OverBudget => return Err(Halt::Limit(notice).into()),
                Kind::Rejected | Kind::Declined => return Err(ModelError::Unanswerable(notice)),
                kind => {
                    may_pass |= kind.may_pass();
                    only_empty &= matches!(kind, Kind::Empty | Kind::NoRoomToAnswer);
                    failures.push(notice);
                }
            }
        }
        let none = || notice!("No model is configured.", "モデルが設定されていません。");
        let notice = Notice::joined(failures).unwrap_or_else(none);
        Err(match (may_pass, only_empty) {
            (true, _) => Halt::Outage(notice).into(),
            (_, true) => ModelError::Unanswerable(notice),
            _ => Halt::Failed(notice).into(),
        })
    }

    async fn input_window(&self) -> Option<u64> {
        self.available().first()?.input_window().await
    }

    async fn calls_tools(&self) -> bool {
        let Some(first) = self.available().first().copied() else { return true };
        first.calls_tools().await
    }
}
