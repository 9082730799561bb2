//! Every error has a status and a cause. How it is written out depends on who asked.

use axum::http::StatusCode;
use banto_accounts::Denied;
use banto_core::{Notice, notice};
use banto_runtime::{Refusal, StoreError};
use banto_schedule::Refused;

#[derive(Debug)]
pub struct Error(pub StatusCode, pub Notice);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn bad(why: Notice) -> Self {
        Self(StatusCode::BAD_REQUEST, why)
    }

    /// Also for what is someone else's, so that the answer does not tell whether it exists.
    pub fn missing(why: Notice) -> Self {
        Self(StatusCode::NOT_FOUND, why)
    }

    pub fn conflict(why: Notice) -> Self {
        Self(StatusCode::CONFLICT, why)
    }

    pub fn forbidden(why: Notice) -> Self {
        Self(StatusCode::FORBIDDEN, why)
    }

    pub fn for_admins() -> Self {
        Self::forbidden(notice!("This is only for admins.", "これは管理者専用です。"))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Empty | Refusal::BadId | Refusal::NotTheirs => StatusCode::BAD_REQUEST,
            Refusal::TooLarge | Refusal::TooManyImages => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::Throttled => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, refusal.notice())
    }
}

impl From<Denied> for Error {
    fn from(denied: Denied) -> Self {
        let status = match denied {
            Denied::Wrong(_) => StatusCode::BAD_REQUEST,
            Denied::Unproven(_) => StatusCode::UNAUTHORIZED,
            Denied::TooManyAttempts(_) => StatusCode::TOO_MANY_REQUESTS,
            Denied::Unavailable(_) | Denied::Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, denied.notice())
    }
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        match refused {
            Refused::Wrong(why) => Self::bad(why),
            Refused::Storage(error) => error.into(),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        tracing::error!("a request failed in the database: {error}");
        Denied::from(error).into()
    }
}
