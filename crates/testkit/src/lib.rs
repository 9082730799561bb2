//! Fake servers, and helpers that drive the real binary. Everything listens on loopback and stops when it is dropped.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a helper that fails should fail its test")]

mod answer;
mod banto;
mod browser;
mod chaos;
pub mod chat;
mod cli;
mod daemon;
mod database;
pub mod forge;
mod hub;
mod model;
mod parrot;
mod proxy;
mod pty;
mod seen;
mod servers;
mod site;
pub mod social;
mod visitor;

use std::time::{Duration, Instant};

pub use answer::{Answer, Gate};
pub use banto::{Banto, KEY, Output, Running, TOKEN};
pub use browser::Browser;
pub use chaos::{Chaos, Survived};
pub use cli::{Cli, CliModel, Heard, STAND_IN};
pub use daemon::Daemon;
pub use hub::{FakeHub, Files, Mishap, real_model};
pub use model::FakeModel;
pub use parrot::Parrot;
pub use proxy::Proxy;
pub use pty::Pty;
pub use seen::{Seen, Turn, Wire};
pub use servers::{Postgres, Rabbit};
pub use site::Site;
pub use visitor::{PASSWORD, Visitor};

/// Long enough for a busy machine. No test passes or fails by its speed.
const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `check` holds.
pub async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !check().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Asserts that a text holds each of some others, and shows it if not.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// A loopback port that refuses connections, and that nothing else can take while this is held.
pub struct ClosedPort(tokio::net::TcpSocket);

impl ClosedPort {
    pub fn hold() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }
}

#[allow(deprecated, reason = "ring is the provider that banto uses")]
fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn http_client() -> reqwest::Client {
    let _ = crypto().install_default();
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    builder.no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap()
}
