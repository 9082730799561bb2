//! One connection to RabbitMQ, with both queues declared.

use std::time::Duration;

use async_compat::Compat;
use futures_util::future::try_join_all;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions};
use lapin::tcp::AsyncTcpStream;
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::{AMQPAuthority, AMQPQueryString, AMQPUri, AMQPUserInfo};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties};
use tokio::time::timeout;

use crate::BrokerConfig;

const CONNECT_PATIENCE: Duration = Duration::from_secs(6);
/// A broker that is short of memory or disk holds its confirmations back.
const CONFIRM_PATIENCE: Duration = Duration::from_secs(15);
const HEARTBEAT_SECONDS: u16 = 10;
/// Beyond this many, the oldest are dropped.
const MAX_DEAD: i32 = 10_000;
const PERSISTENT: u8 = 2;

pub(crate) type Result<T = ()> = std::result::Result<T, Lost>;

/// Why the line is of no more use.
pub(crate) struct Lost(pub String);

pub(crate) struct Line {
    connection: Connection,
    pub channel: Channel,
}

impl Line {
    pub async fn open(config: &BrokerConfig) -> Result<Self> {
        let open = async {
            let connection = connect(config).await?;
            let channel = connection.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await?;
            // With any argument, such as a dead-letter exchange, it would clash with the queue as coding_agent declares it.
            let durable = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
            channel.queue_declare(config.queue.clone().into(), durable, FieldTable::default()).await?;
            channel
                .queue_declare(config.dead_queue().into(), durable, table("x-max-length", AMQPValue::LongInt(MAX_DEAD)))
                .await?;
            Ok(Self { connection, channel })
        };
        timeout(CONNECT_PATIENCE, open).await.unwrap_or_else(|_| Err(Lost("it does not answer".into())))
    }

    pub fn check(&self) -> Result {
        let is_open = self.connection.status().connected() && self.channel.status().connected();
        if is_open { Ok(()) } else { Err(Lost("the connection broke".into())) }
    }

    /// Returns once the broker has all of them on its disk.
    pub async fn publish(&self, queue: &str, bodies: &[Vec<u8>], reason: Option<&str>) -> Result {
        let mut properties =
            BasicProperties::default().with_delivery_mode(PERSISTENT).with_content_type("application/json".into());
        if let Some(reason) = reason {
            properties = properties.with_headers(table("x-banto-reason", AMQPValue::LongString(reason.into())));
        }
        let options = BasicPublishOptions { mandatory: true, ..BasicPublishOptions::default() };
        let publish = async {
            let mut confirms = Vec::new();
            for body in bodies {
                confirms.push(
                    self.channel.basic_publish("".into(), queue.into(), options, body, properties.clone()).await?,
                );
            }
            // A message comes back if its queue has been deleted, and the next connection declares that again.
            match try_join_all(confirms).await?.iter().all(|confirm| matches!(confirm, Confirmation::Ack(None))) {
                true => Ok(()),
                false => Err(Lost(format!("it did not take a message for {queue}"))),
            }
        };
        timeout(CONFIRM_PATIENCE, publish)
            .await
            .unwrap_or_else(|_| Err(Lost("it confirms nothing; look for an alarm".into())))
    }

    /// What is not acknowledged goes back on the queue at once.
    pub async fn close(self) {
        let _ = timeout(Duration::from_secs(1), self.connection.close(200, "".into())).await;
    }
}

/// The socket is banto's own, so that the proxy settings apply.
async fn connect(config: &BrokerConfig) -> Result<Connection> {
    let socket = banto_net::connect(&config.net, &config.host, config.port).await.map_err(Lost)?;
    let socket = std::sync::Mutex::new(Some(socket));
    let dial = async move |_, _| match banto_core::lock(&socket).take() {
        Some(socket) => Ok(AsyncTcpStream::Plain(Compat::new(socket))),
        None => Err(std::io::Error::from(std::io::ErrorKind::NotConnected).into()),
    };
    let userinfo = AMQPUserInfo { username: config.user.clone(), password: config.password.expose().into() };
    let uri = AMQPUri {
        authority: AMQPAuthority { userinfo, host: config.host.clone(), port: config.port },
        vhost: config.vhost.clone(),
        query: AMQPQueryString { heartbeat: Some(HEARTBEAT_SECONDS), ..AMQPQueryString::default() },
        ..AMQPUri::default()
    };
    let properties = ConnectionProperties::default().with_connection_name("banto".into());
    Ok(Connection::connector(uri, lapin::runtime::default_runtime()?, dial, properties).await?)
}

fn table(name: &str, value: AMQPValue) -> FieldTable {
    let mut table = FieldTable::default();
    table.insert(name.into(), value);
    table
}

impl From<lapin::Error> for Lost {
    fn from(error: lapin::Error) -> Self {
        Self(error.to_string())
    }
}
