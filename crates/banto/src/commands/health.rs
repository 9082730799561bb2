//! `banto health`: for a container's health check, which then needs no other program.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use banto_net::NetConfig;

use crate::config::Config;
use crate::fault::Fault;
use crate::terminal;

const PATIENCE: Duration = Duration::from_secs(5);

pub async fn run(config: &Config) -> Result<(), Fault> {
    ask(config).await?;
    Ok(terminal::print("ok")?)
}

pub async fn ask(config: &Config) -> Result<(), Fault> {
    let mut address = config.web.address;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let client = banto_net::client(&NetConfig::default()).map_err(Fault::Failed)?;
    match client.get(format!("http://{address}/healthz")).timeout(PATIENCE).send().await {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => {
            Err(Fault::Failed(format!("{address} answers {}. The daemon's log says why.", response.status())))
        }
        Err(error) => Err(Fault::Failed(format!(
            "{address} does not answer: {}. Start `banto serve`, or set PORT to the one that it was given.",
            banto_net::describe(error)
        ))),
    }
}
