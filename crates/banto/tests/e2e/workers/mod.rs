//! Several daemons, each with a home of its own, on one PostgreSQL database.

mod broker;
mod deploy;
mod faults;
mod moving;
mod roles;
mod sharing;

use banto_testkit::{Banto, Chaos, Daemon, FakeModel, Gate};

use crate::banto_on;
use crate::platforms::obey;

/// A producer and a consumer. The fields are dropped in this order.
struct Pair {
    producer: Daemon,
    consumer: Daemon,
    front: Banto,
    back: Banto,
}

impl Pair {
    async fn start(front: Banto) -> Self {
        let back = front.colleague();
        let (producer, consumer) = tokio::join!(front.serve_as("producer"), back.serve_as("consumer"));
        Self { producer: producer.ready().await, consumer, front, back }
    }
}

/// On a model that does what a message's last line says.
fn obedient() -> (Banto, FakeModel, Gate) {
    let gate = Gate::closed();
    let held = gate.clone();
    let model = FakeModel::start(move |seen| obey(seen, &held));
    (banto_on(&model).on_postgres(), model, gate)
}

#[tokio::test]
#[ignore = "needs PostgreSQL and RabbitMQ"]
async fn rabbitmq_postgres_and_workers_all_fail_and_nothing_is_lost_or_doubled() {
    let chaos = Chaos { seed: crate::crashes::seed(), messages: 200, kills: 6, outages: 1 };
    let survived = chaos.run(env!("CARGO_BIN_EXE_banto").as_ref()).await;
    assert!(survived.taken_over > 0 && survived.resent > 0, "no fault hit anything: {survived:?}");
}
