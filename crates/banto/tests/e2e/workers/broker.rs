//! RabbitMQ. Each test starts a server, which takes a while, so each covers several things.

use banto_testkit::{Rabbit, assert_has, until};
use serde_json::json;

use super::obedient;

async fn until_depth(rabbit: &Rabbit, queue: &str, expected: (u32, u32)) {
    until(&format!("{queue} has {expected:?}"), async || rabbit.depth(queue).await == expected).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and RabbitMQ"]
async fn rabbitmq_holds_a_message_until_its_run_has_ended_and_bears_any_loss_or_repeat() {
    let (mut rabbit, (banto, model, gate)) = (Rabbit::start().await, obedient());
    let banto = banto.on_rabbit(&rabbit).env("POST_RESPONSE_ENABLED", "false");
    let (producer, back) = (banto.serve_as("producer").await, banto.colleague());
    let run = producer.send("c", "stuck here").await;
    until_depth(&rabbit, Rabbit::QUEUE, (1, 0)).await;

    // Its queue and the message outlast a restart. Meanwhile new work is refused, and a stop is not.
    rabbit.crash();
    until("it is not ready", async || producer.health().await == 503).await;
    let (status, body) = producer.post("c", json!({"text": "Refused"})).await;
    assert!(status == 503 && body["error"].as_str().unwrap().contains("RabbitMQ"), "{body}");
    producer.ask("other", "/stop").await;
    assert_has(&banto.run(&["doctor"]).await.stdout, &["FAIL  rabbitmq", "RABBITMQ_HOST"]);
    rabbit.resume().await;
    let producer = producer.ready().await;
    assert!(rabbit.depth(Rabbit::QUEUE).await.0 > 0);

    let consumer = back.serve_as("consumer").await;
    // The first call was the doctor's.
    model.until_called(2).await;
    until_depth(&rabbit, Rabbit::QUEUE, (0, 1)).await;
    consumer.process.kill().await;
    until("the message is back", async || rabbit.depth(Rabbit::QUEUE).await.0 > 0).await;
    let lost = rabbit.take(Rabbit::QUEUE).await.into_iter().find(|message| message.contains(&run)).unwrap();

    gate.open();
    let consumer = back.serve_as("consumer").await;
    assert_eq!(producer.ended(&run).await["reply"], "At last.");
    for body in [&lost, &lost, "not JSON", r#"{"type": "run", "uuid": "nobody"}"#, r#"{"type": "jira_issue"}"#] {
        rabbit.publish(body).await;
    }
    let failed = banto.sql(&[&format!("UPDATE runs SET status = 'failed' WHERE id <> '{run}' RETURNING id")]).remove(0);
    rabbit.publish(&json!({"type": "run", "uuid": failed}).to_string()).await;
    until_depth(&rabbit, Rabbit::DEAD, (4, 0)).await;
    let reasons = ["it is not JSON", "no such run", "not one that banto knows", "it failed"];
    assert_has(&rabbit.take(Rabbit::DEAD).await.join("\n"), &reasons);
    consumer.stop().await;
    until_depth(&rabbit, Rabbit::QUEUE, (0, 0)).await;
    assert_eq!((producer.messages("c").await.len(), model.count()), (2, 3));

    for name in ["RABBITMQ_PASSWORD", "RABBITMQ_USER", "RABBITMQ_VHOST"] {
        let wrong = banto.colleague().env(name, "wrong");
        assert_has(&wrong.run(&["doctor"]).await.stdout, &["FAIL  rabbitmq", name]);
    }

    producer.stop().await;
    let banto = banto.env("RABBITMQ_QUEUE", "mine");
    let producer = banto.serve_as("producer").await;
    producer.send("c", "Elsewhere").await;
    until("it is in the other queue", async || rabbit.depth("mine").await.0 > 0).await;
}
