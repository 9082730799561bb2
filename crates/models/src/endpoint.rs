//! One model on one server: its retries, and what this process has learnt about it.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use banto_core::{Event, Halt, Host, Reply, Request, Usage, lock, notice};
use banto_net::{Backoff, Client};

use crate::ModelSpec;
use crate::built_in::Abilities;
use crate::exchange::{self, Exchange};
use crate::failure::{Failure, Kind};
use crate::quirks::{Quirk, Quirks};
use crate::stream::Draft;
use crate::wire::{self, Wire};

const RETRY_WAIT: Backoff = Backoff { first: Duration::from_millis(400), longest: Duration::from_secs(8) };
const MAX_RETRIES: u32 = 3;
const MAX_EMPTY_RETRIES: u32 = 2;
/// An address is not tried again after this long, so that a wrong one fails within seconds.
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
const DEFAULT_REST: Duration = Duration::from_secs(300);
const LONGEST_REST: Duration = Duration::from_secs(3600);
/// Ollama's own default can be as low as 4,096, and it drops what does not fit without saying so.
const OLLAMA_WINDOW: u64 = 16_384;
/// Each token that a built-in model has read takes memory, and slows the next.
const BUILT_IN_WINDOW: u64 = 8192;

pub(crate) struct Endpoint {
    pub spec: ModelSpec,
    client: Client,
    learnt: Mutex<Learnt>,
}

#[derive(Default)]
struct Learnt {
    quirks: Quirks,
    /// What the server says that it serves, which beats any setting that is larger.
    window: Option<u64>,
    asked_for_window: bool,
    only_chats: bool,
    /// Its replies begin inside a thought whose opening tag is part of the prompt.
    opens_in_thought: bool,
    warned_of_truncation: bool,
    resting_until: Option<SystemTime>,
}

impl Endpoint {
    pub fn new(spec: ModelSpec, client: Client) -> Self {
        Self { spec, client, learnt: Mutex::default() }
    }

    pub fn is_resting(&self) -> bool {
        self.learnt().resting_until.is_some_and(|until| SystemTime::now() < until)
    }

    pub async fn input_window(&self) -> Option<u64> {
        let window = self.window().await?;
        Some(window - self.spec.tuning.max_tokens.unwrap_or(0).min(window / 2))
    }

    pub async fn calls_tools(&self) -> bool {
        self.ask_built_in().await;
        !self.learnt().only_chats
    }

    /// The outer error ends the run. The inner one leaves room for a fallback.
    pub async fn complete(&self, request: Request<'_>, host: &dyn Host) -> Result<Result<Reply, Failure>, Halt> {
        if let Some(built_in) = &self.spec.built_in
            && let Err(failure) = built_in.download_if_allowed(&self.spec.name, &self.client).await
        {
            return Ok(Err(failure));
        }
        // Ollama would answer, after dropping the start of the prompt.
        if let Some(room) = self.input_window().await.filter(|room| request.tokens() > *room) {
            return Ok(Err(Failure::new(
                Kind::TooLong(None),
                format!("the request is over its window of {room} tokens"),
            )));
        }
        let mut window = self.window().await;
        let mut quirks = self.learnt().quirks.clone();
        let (started, mut retries) = (Instant::now(), 0);
        loop {
            let body = |quirks: &Quirks| wire::body(&self.spec, window, quirks, request);
            let failure = match self.attempt(body(&quirks), request, &quirks, host).await? {
                Ok(reply) => {
                    self.remember(&quirks, request, host).await?;
                    return Ok(Ok(reply));
                }
                Err(failure) => Failure { detail: self.spec.hide_key(&failure.detail), ..failure },
            };
            tracing::debug!(model = %self.spec.name, "{:?}: {}", failure.kind, failure.detail);

            // Only a quirk that changes the request is tried, so a refused request is never sent twice.
            let changed = |quirk: &Quirk| body(&quirks.with(*quirk)) != body(&quirks);
            if let Some(quirk) = Quirk::suggested_by(&failure).find(changed) {
                quirks = quirks.with(quirk);
                continue;
            }
            // The prompt may fit once less room is asked for the reply.
            if let Kind::TooLong(Some(served)) = failure.kind
                && request.tokens() < served / 2
                && wire::body(&self.spec, Some(served), &quirks, request) != body(&quirks)
                && window.is_none_or(|window| served < window)
            {
                window = Some(served);
                self.learnt().window = window;
                continue;
            }
            let asked_wait = match failure.kind {
                Kind::Busy(wait) if retries < MAX_RETRIES => wait,
                Kind::CutOff if retries < MAX_RETRIES => None,
                Kind::Unreachable if retries < MAX_RETRIES && started.elapsed() < CONNECT_PATIENCE => None,
                Kind::Empty if retries < MAX_EMPTY_RETRIES => Some(Duration::ZERO),
                _ => return Ok(Err(self.learn_from(failure))),
            };
            tokio::time::sleep(asked_wait.unwrap_or_else(|| RETRY_WAIT.delay(retries))).await;
            retries += 1;
        }
    }

    /// One request, reserved before it is sent and settled however it ends.
    async fn attempt(
        &self,
        body: Vec<u8>,
        request: Request<'_>,
        quirks: &Quirks,
        host: &dyn Host,
    ) -> Result<Result<Reply, Failure>, Halt> {
        let name = self.spec.name.to_string();
        let tools = if quirks.has(Quirk::NoTools) { &[] } else { request.tools };
        let request = Request { tools, ..request };
        let estimate = request.tokens();
        let reservation = host.reserve(&name, estimate).await?;

        let mut draft = Draft::new(request, self.learnt().opens_in_thought);
        let Exchange { result, was_billed } =
            exchange::run(&self.client, &self.spec, body, reservation.most_output, &mut draft, host).await;
        let mut usage = if was_billed { draft.usage(estimate) } else { Usage::default() };
        if self.spec.is_elsewhere {
            // One made-up figure would otherwise use up everyone's budget for the day.
            let (input, output) = (usage.input.min(2 * estimate), usage.output.min(draft.written_bytes()));
            usage = Usage { input, output, cache_read: usage.cache_read.min(input), cache_write: 0, ..usage };
        }
        host.settle(reservation, usage).await?;

        let result = result.and_then(|()| draft.finish(name.clone()));
        draft.take_events().into_iter().for_each(|event| host.emit(event));
        if result.is_err() {
            host.emit(Event::Discard);
            return Ok(result);
        }
        self.learnt().opens_in_thought |= draft.opened_in_thought();
        if draft.was_cut_short() && !request.hidden && result.as_ref().is_ok_and(|reply| reply.calls.is_empty()) {
            let notice = notice!(
                "{name} stopped before the end of its reply, at its output limit (LLM_MAX_TOKENS) or a content filter.",
                "{name} の応答は、出力の上限 (LLM_MAX_TOKENS) またはフィルターにより途中で止まりました。",
            );
            host.notify("cut-short", notice).await?;
        }
        self.warn_of_truncation(estimate, usage.input, host).await?;
        Ok(result)
    }

    async fn warn_of_truncation(&self, sent: u64, read: u64, host: &dyn Host) -> Result<(), Halt> {
        let is_far_below = sent > 3_000 && read < sent / 2;
        if !is_far_below || std::mem::replace(&mut self.learnt().warned_of_truncation, true) {
            return Ok(());
        }
        let name = &self.spec.name;
        let notice = notice!(
            "{name} counted {read} tokens where banto sent about {sent}, so its server may be dropping part of the prompt. Set LLM_CONTEXT_LENGTH to the window that it serves. With Ollama, use ollama/ID, which sets the window.",
            "約 {sent} トークンを送りましたが、{name} は {read} トークンしか数えていません。サーバーがプロンプトの一部を捨てている可能性があります。LLM_CONTEXT_LENGTH を実際の長さに合わせてください。Ollama では、長さを指定できる ollama/ID を使ってください。",
        );
        host.notify("truncation", notice).await
    }

    /// Quirks are kept only once a request with them has worked, so that a misread error does no lasting harm.
    async fn remember(&self, quirks: &Quirks, request: Request<'_>, host: &dyn Host) -> Result<(), Halt> {
        let known = self.learnt().quirks.clone();
        self.learnt().quirks.absorb(quirks);
        // A model that is known only to chat is not even offered any.
        let wants_tools = !request.tools.is_empty() || (self.learnt().only_chats && !request.hidden);
        let opens_conversation = request.messages.len() == 1 && wants_tools;
        for quirk in quirks.iter().filter(|quirk| !known.has(*quirk) || opens_conversation) {
            if !known.has(quirk) {
                tracing::info!(model = %self.spec.name, "the request was adjusted: {quirk:?}");
            }
            if let Some(notice) = quirk.notice(&self.spec.name) {
                host.notify(&format!("quirk/{quirk:?}"), notice).await?;
            }
        }
        Ok(())
    }

    fn learn_from(&self, failure: Failure) -> Failure {
        match failure.kind {
            Kind::TooLong(Some(window)) => self.learnt().window = Some(window),
            Kind::Exhausted(wait) => {
                let rest = wait.unwrap_or(DEFAULT_REST).min(LONGEST_REST);
                self.learnt().resting_until = Some(SystemTime::now() + rest);
            }
            _ => {}
        }
        failure
    }

    async fn window(&self) -> Option<u64> {
        let mut wanted = self.spec.context_length;
        if self.spec.built_in.is_some() {
            wanted = wanted.or(Some(BUILT_IN_WINDOW));
            self.ask_built_in().await;
        } else if self.spec.name.wire == Wire::Ollama {
            wanted = wanted.or(Some(OLLAMA_WINDOW));
            // Ollama silently lowers a window to the length that the model was trained for.
            if !self.learnt().asked_for_window
                && let Ok(trained) = wire::ollama::trained_length(&self.client, &self.spec).await
            {
                let mut learnt = self.learnt();
                (learnt.window, learnt.asked_for_window) = (trained, true);
            }
        }
        wanted.into_iter().chain(self.learnt().window).min()
    }

    /// If it cannot be asked, the request that follows says why.
    async fn ask_built_in(&self) {
        let unasked = self.spec.built_in.as_ref().filter(|_| !self.learnt().asked_for_window);
        if let Some(built_in) = unasked
            && let Ok(Abilities { calls_tools, window }) = built_in.abilities(&self.spec.name).await
        {
            let mut learnt = self.learnt();
            (learnt.window, learnt.asked_for_window, learnt.only_chats) = (window, true, !calls_tools);
            if !calls_tools {
                learnt.quirks.absorb(&Quirks::default().with(Quirk::NoTools));
            }
        }
    }

    fn learnt(&self) -> MutexGuard<'_, Learnt> {
        lock(&self.learnt)
    }
}
