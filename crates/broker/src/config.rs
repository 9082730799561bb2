//! The settings for RabbitMQ, under coding_agent's names.

use banto_core::settings::{Settings, key};
use banto_core::{Password, Secret};
use banto_net::NetConfig;

/// AMQP takes 255 bytes, and the dead-letter queue's name is longer.
const MAX_QUEUE_BYTES: usize = 250;

#[derive(Clone)]
pub struct BrokerConfig {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) user: String,
    pub(crate) password: Secret,
    pub(crate) vhost: String,
    pub(crate) queue: String,
    pub(crate) net: NetConfig,
}

impl BrokerConfig {
    /// `None` unless it is turned on.
    pub fn read(settings: &mut Settings, net: &NetConfig) -> Option<Self> {
        let is_on = settings.get(key("use_rabbitmq", &["USE_RABBITMQ"]), false);
        let (queue_key, guest) = (key("rabbitmq.queue", &["RABBITMQ_QUEUE"]), Password(Secret::new("guest")));
        let config = Self {
            host: settings.get(key("rabbitmq.host", &["RABBITMQ_HOST"]), "localhost".to_owned()),
            port: settings.get(key("rabbitmq.port", &["RABBITMQ_PORT"]), 5672),
            user: settings.get(key("rabbitmq.user", &["RABBITMQ_USER"]), "guest".to_owned()),
            password: settings.get(key("rabbitmq.password", &["RABBITMQ_PASSWORD"]), guest).0,
            vhost: settings.get(key("rabbitmq.vhost", &["RABBITMQ_VHOST"]), "/".to_owned()),
            queue: settings.get(queue_key.clone(), "coding_agent_tasks".to_owned()),
            net: net.sparing_loopback(),
        };
        if config.queue.len() > MAX_QUEUE_BYTES || config.queue.starts_with("amq.") {
            settings.reject(&queue_key, "give a name of up to 250 bytes that does not begin with `amq.`");
        }
        is_on.then_some(config)
    }

    pub(crate) fn dead_queue(&self) -> String {
        format!("{}.dead", self.queue)
    }
}
