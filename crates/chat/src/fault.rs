//! How a request to a platform can go wrong, and how long it may take.

use std::fmt;
use std::time::Duration;

pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
pub(crate) const FILE_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub kind: FaultKind,
    /// Whole sentences, with the fix if there is one.
    pub why: String,
}

/// Sorted by what the caller does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    /// Nothing was done. It may work later: after the platform's own delay, if it named one.
    Later(Option<Duration>),
    /// It may have been done.
    Unsure,
    /// Nothing works until the operator sets another token.
    BadToken,
    /// The message or the channel is not there.
    Gone,
    Refused,
}

impl Fault {
    pub fn new(kind: FaultKind, why: impl Into<String>) -> Self {
        Self { kind, why: why.into() }
    }

    pub fn transport(title: &str, error: banto_net::Error) -> Self {
        let kind = if error.is_connect() { FaultKind::Later(None) } else { FaultKind::Unsure };
        // The rest of an address may hold a token.
        let at = error.url().map(|url| format!(" at {}", url.origin().ascii_serialization())).unwrap_or_default();
        Self::new(kind, format!("{title} cannot be reached{at}: {}.", banto_net::describe(error)))
    }

    pub fn no_such_message() -> Self {
        Self::new(FaultKind::Gone, "There is no such message.")
    }

    /// How long the platform asks to be left alone.
    pub fn delay(&self) -> Option<Duration> {
        if let FaultKind::Later(delay) = self.kind { delay } else { None }
    }

    pub fn is_final(&self) -> bool {
        matches!(self.kind, FaultKind::Gone | FaultKind::Refused)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.why)
    }
}

/// The body of a file, unless it is more than banto takes.
pub(crate) async fn fetch_file(title: &str, request: banto_net::RequestBuilder) -> Result<Vec<u8>, Fault> {
    let lost = |error| Fault::transport(title, error);
    let mut response = request.timeout(FILE_PATIENCE).send().await.map_err(lost)?;
    match response.status() {
        status if status.is_success() => {}
        status if status.is_server_error() => {
            return Err(Fault::new(FaultKind::Unsure, format!("{title} answered {status}.")));
        }
        status => return Err(Fault::new(FaultKind::Refused, format!("{title} answered {status}."))),
    }
    match banto_net::read_up_to(&mut response, banto_tools::Attachments::MAX_BYTES as usize).await.map_err(lost)? {
        (_, true) => Err(Fault::new(FaultKind::Refused, "It is larger than it was said to be.")),
        (body, false) => Ok(body),
    }
}
