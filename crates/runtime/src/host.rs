//! What an engine sees of the runtime during one run.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use banto_core::text::tokens;
use banto_core::{Approval, Entry, Event, Halt, Host, Notice, Question, Reservation, Run, Step, Usage, lock};
use banto_net::Backoff;
use banto_store::{Call, Ending, Lease, Reserved, StoreError};

use crate::{Runtime, Update};

const STORAGE_WAIT: Backoff = Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(5) };

pub(crate) struct RunHost<'a> {
    pub runtime: &'a Runtime,
    pub run: &'a Arc<Run>,
    pub lease: &'a Lease,
    /// The model call in flight, with an estimate of what it has used so far.
    pub open_call: Mutex<Option<(Reservation, Usage)>>,
}

impl RunHost<'_> {
    /// Repeats a store operation until the database takes it, so that a reply already paid for is not thrown away.
    pub async fn persist<T, F>(&self, operation: impl Fn() -> F) -> Result<T, Halt>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut waits = 0;
        loop {
            match operation().await {
                Ok(value) => return Ok(value),
                Err(error @ StoreError::Unavailable(_)) => {
                    self.runtime.set_healthy(false);
                    if waits == 0 {
                        tracing::error!(run = %self.run.id, "waiting for the database: {error}");
                        self.runtime.announce(self.run, self.lease, Update::Stalled(error.to_string()));
                    }
                    tokio::time::sleep(STORAGE_WAIT.delay(waits)).await;
                    waits = waits.saturating_add(1);
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Charges a call that was dropped in mid-stream for what it had written by then.
    pub async fn settle_open_call(&self) -> Result<(), Halt> {
        let Some((reservation, so_far)) = lock(&self.open_call).take() else { return Ok(()) };
        self.settle(reservation, so_far).await
    }

    pub async fn finish(&self, mut ending: Ending) -> Result<(), Halt> {
        ending.text = ending.text.map(|text| self.runtime.setup.redactor.redact(text));
        if let Some((_, step)) = &mut ending.last_step {
            step.hide_secrets(&self.runtime.setup.redactor);
        }
        self.persist(|| self.runtime.store().finish(self.lease, &ending)).await?;
        self.runtime.count_end(self.run, ending.status);
        self.runtime.write_transcript(self.run, &ending).await;
        Ok(())
    }
}

#[async_trait]
impl Host for RunHost<'_> {
    async fn journal(&self) -> Result<Vec<Entry>, Halt> {
        self.persist(|| self.runtime.store().context(self.run)).await
    }

    async fn append(&self, key: &str, mut step: Step) -> Result<Entry, Halt> {
        step.hide_secrets(&self.runtime.setup.redactor);
        let seq = self.persist(|| self.runtime.store().append(self.lease, key, &step)).await?;
        Ok(Entry { seq, run: self.run.id.clone(), key: key.into(), step })
    }

    async fn reserve(&self, model: &str, input_tokens: u64) -> Result<Reservation, Halt> {
        let budgets = &self.runtime.setup.config.budgets;
        let day = self.runtime.today().to_string();
        let user = self.persist(|| self.runtime.store().user_for(&self.run.person.id)).await?;
        let work = self.run.duty().map_or_else(|| self.run.kind.0.clone(), |duty| format!("job:{}", duty.job));
        let (needs, holds) = budgets.estimate(model, input_tokens);
        let call = Call {
            key: &banto_core::unique_id(),
            day: &day,
            model,
            work: &work,
            input_tokens: input_tokens as i64,
            needs,
            holds,
            output_price: budgets.output_price(model),
        };
        let (pools, accounts): (Vec<_>, Vec<_>) = budgets.accounts(self.run, user.as_ref(), &day).into_iter().unzip();
        match self.persist(|| self.runtime.store().reserve(self.lease, &call, &accounts)).await? {
            Reserved::Yes(reservation) => {
                let so_far = Usage { input: input_tokens, estimated: true, ..Usage::default() };
                *lock(&self.open_call) = Some((reservation.clone(), so_far));
                Ok(reservation)
            }
            Reserved::Over { account, spent } => {
                Err(Halt::Limit(pools[account].used_up(accounts[account].limit, spent, needs)))
            }
        }
    }

    async fn settle(&self, reservation: Reservation, usage: Usage) -> Result<(), Halt> {
        lock(&self.open_call).take();
        let micros = self.runtime.setup.config.budgets.cost(&reservation.model, usage);
        self.runtime.count_call(&reservation.model, usage, micros);
        self.persist(|| self.runtime.store().settle(&self.run.id, &reservation, usage, micros)).await
    }

    async fn notify(&self, topic: &str, notice: Notice) -> Result<(), Halt> {
        tracing::info!(run = %self.run.id, "{}", notice.english);
        self.append(&format!("notice/{topic}"), Step::Notice { text: notice.text(self.runtime.lang()).into() }).await?;
        self.runtime.announce(self.run, self.lease, Update::Outgoing);
        Ok(())
    }

    async fn approval(&self, key: &str, question: &Question) -> Result<Approval, Halt> {
        let (store, lang, timeout) = (
            self.runtime.store(),
            self.runtime.lang(),
            question.patience.unwrap_or(self.runtime.setup.config.approval_timeout),
        );
        let question = &question.clone().without_secrets(&self.runtime.setup.redactor);
        self.persist(|| store.ask(self.lease, self.run, key, question, lang, timeout)).await
    }

    fn emit(&self, event: Event) {
        if let (Event::Text(text) | Event::Reasoning(text), Some((_, so_far))) = (&event, &mut *lock(&self.open_call)) {
            so_far.output += tokens(text);
        }
        self.runtime.note_progress(&self.run.id, &event);
        self.runtime.announce(self.run, self.lease, Update::Progress(event));
    }
}
