//! The console's pages. `html!` escapes whatever is put into it, and only `markdown` makes HTML of anyone's text.

mod chart;
pub mod chat;
pub mod files;
mod layout;
pub mod markdown;
pub mod memory;
pub mod overview;
mod parts;
pub mod people;
pub mod runs;
pub mod schedules;
pub mod settings;
pub mod sign_in;
pub mod tasks;
pub mod usage;
pub mod users;

use std::sync::{Arc, LazyLock};

use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Redirect, Response};
use banto_core::crypto::short_sha256;
use banto_core::notice;
use maud::html;

use crate::error::{Error, Result};
use crate::shapes::Other;
use crate::visit::Visit;

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../../assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../../assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

/// Goes into the assets' addresses, so that a browser can keep them until they change.
static ASSETS_VERSION: LazyLock<String> = LazyLock::new(|| short_sha256(ASSETS.map(|(.., text)| text).concat(), 6));

/// What nearly every page needs.
mod prelude {
    pub use std::sync::Arc;

    pub use banto_core::{dollars, notice};
    pub use maud::{Markup, html};

    pub(super) use super::layout::{Section, page};
    pub(super) use super::parts::*;
    pub(super) use super::{encoded, markdown};
    pub(crate) use crate::api;
    pub use crate::error::Result;
    pub use crate::shapes::{Json, Other, Query};
    pub use crate::visit::Visit;
}

pub async fn asset(visit: Arc<Visit>, (): ()) -> Result<Other> {
    let found = ASSETS.into_iter().find(|(name, ..)| *name == visit.id());
    let (_, media, text) =
        found.ok_or_else(|| Error::missing(notice!("There is no such file.", "そのファイルはありません。")))?;
    Ok(Other(([(CONTENT_TYPE, media), (CACHE_CONTROL, "public, max-age=31536000, immutable")], text).into_response()))
}

/// Leads to where the visitor can put it right, if there is such a place.
pub fn error(visit: &Visit, status: StatusCode, why: &str) -> Response {
    let here = visit.uri.path_and_query().map_or("/", |here| here.as_str());
    match status {
        StatusCode::UNAUTHORIZED if here == "/" => Redirect::to("/login").into_response(),
        StatusCode::UNAUTHORIZED => Redirect::to(&format!("/login?next={}", encoded(here))).into_response(),
        StatusCode::FORBIDDEN if visit.must_change_password() => Redirect::to("/password").into_response(),
        _ => {
            let title = status.as_u16().to_string();
            let body = html! {
                h1 { (title) }
                p role="alert" { (why) }
                p { a href="/" { (visit.t("Back to the overview", "概要に戻る")) } }
            };
            (status, layout::sheet(visit, &title, body)).into_response()
        }
    }
}

/// For one part of a path, or one value in a query.
pub fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
