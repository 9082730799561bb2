//! One request and its streamed answer.

use std::time::Duration;

use banto_core::Host;
use banto_net::header::{CONTENT_TYPE, LOCATION};
use banto_net::{Client, Response};
use tokio::time::{Instant, timeout, timeout_at};

use crate::built_in::Answer;
use crate::failure::{Failure, Kind};
use crate::stream::{Decoder, Draft, Progress};
use crate::{ModelSpec, wire};

const MAX_ERROR_BYTES: usize = 16 * 1024;
/// How long to wait for what may follow the substance of an answer: the usage, or the end of the body.
const TAIL_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Exchange {
    pub result: Result<(), Failure>,
    /// The model may have worked on the request.
    pub was_billed: bool,
}

enum Stream {
    Http(Response),
    BuiltIn(Answer),
}

pub(crate) async fn run(
    client: &Client,
    spec: &ModelSpec,
    body: Vec<u8>,
    most_output: u64,
    draft: &mut Draft<'_>,
    host: &dyn Host,
) -> Exchange {
    // A local model can be silent for many minutes while it loads and reads the prompt.
    let (first_byte, idle) = if spec.is_nearby() { (1200, 300) } else { (300, 120) };
    let first_byte = spec.tuning.first_byte_timeout.unwrap_or(Duration::from_secs(first_byte));
    let idle = spec.tuning.idle_timeout.unwrap_or(Duration::from_secs(idle));
    let mut deadline = Instant::now() + first_byte;
    let silent = || Failure::new(Kind::Silent, format!("no answer began within {} s", first_byte.as_secs_f64()));

    let mut stream = match timeout_at(deadline, Stream::open(client, spec, body)).await {
        Err(_) => return Exchange { result: Err(silent()), was_billed: true },
        Ok(Err(exchange)) => return exchange,
        Ok(Ok(stream)) => stream,
    };

    let mut decoder = Decoder::new(spec.name.wire);
    let result = loop {
        let (progress, written) = (draft.progress(), draft.written_bytes());
        if progress == Progress::Closed {
            // Reading to the end of the body lets the connection be used again.
            tokio::spawn(timeout(TAIL_PATIENCE, async move { while let Ok(Some(_)) = stream.next().await {} }));
            break Ok(());
        }
        if progress == Progress::Writing && written / 4 > most_output {
            break Err(Failure::new(Kind::OverBudget, "the reply grew past what is left of the budget"));
        }
        match timeout_at(deadline, stream.next()).await {
            Ok(Ok(Some(bytes))) => {
                if let Err(failure) = decoder.push(&bytes, draft) {
                    break Err(failure);
                }
                draft.take_events().into_iter().for_each(|event| host.emit(event));
                // Only the answer itself moves the deadline. Keep-alives could go on for ever.
                if (draft.progress(), draft.written_bytes()) != (progress, written) {
                    deadline = Instant::now()
                        + if draft.progress() == Progress::Writing { idle } else { idle.min(TAIL_PATIENCE) };
                }
            }
            Ok(Ok(None)) => break decoder.end(draft),
            _ if progress == Progress::Finished => break Ok(()),
            Ok(Err(failure)) => break Err(failure),
            Err(_) if progress == Progress::Nothing => break Err(silent()),
            Err(_) => break Err(Failure::new(Kind::CutOff, format!("silent for {} s", idle.as_secs_f64()))),
        }
    };
    let was_turned_away = result.as_ref().is_err_and(|failure| !matches!(failure.kind, Kind::Silent | Kind::CutOff));
    Exchange { result, was_billed: !was_turned_away || draft.has_cost() }
}

impl Stream {
    async fn open(client: &Client, spec: &ModelSpec, body: Vec<u8>) -> Result<Self, Exchange> {
        let (started, unbilled) = (Instant::now(), |failure| Exchange { result: Err(failure), was_billed: false });
        if let Some(built_in) = &spec.built_in {
            return built_in.chat(&spec.name, body).await.map(Self::BuiltIn).map_err(unbilled);
        }
        let request = wire::authorise(client.post(wire::url(spec)), spec).header(CONTENT_TYPE, "application/json");
        match request.body(body).send().await {
            Err(error) => {
                // A kept connection that the server had already closed fails at once.
                let was_billed = !error.is_connect() && started.elapsed() > Duration::from_secs(1);
                Err(Exchange { result: Err(Failure::from_transport(error)), was_billed })
            }
            Ok(response) if !response.status().is_success() => Err(unbilled(refusal(response, spec).await)),
            Ok(response) => Ok(Self::Http(response)),
        }
    }

    async fn next(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        match self {
            Self::BuiltIn(answer) => Ok(answer.next().await?.map(Vec::from)),
            Self::Http(response) => match response.chunk().await {
                Ok(bytes) => Ok(bytes.map(Vec::from)),
                Err(error) => Err(Failure::new(Kind::CutOff, banto_net::describe(error))),
            },
        }
    }
}

async fn refusal(mut response: Response, spec: &ModelSpec) -> Failure {
    let (status, wait) = (response.status().as_u16(), banto_net::retry_after(response.headers()));
    if let Some(target) = response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) {
        let target = String::from_utf8_lossy(target.as_bytes());
        return Failure::new(Kind::NotFound, format!("HTTP {status}: moved to {target}"));
    }
    let mut body = Vec::new();
    let read = async {
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(bytes)) = response.chunk().await
        {
            body.extend_from_slice(&bytes);
        }
    };
    let _ = timeout(TAIL_PATIENCE, read).await;
    Failure::from_status(status, &spec.hide_key(&String::from_utf8_lossy(&body)), wait)
}
