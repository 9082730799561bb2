//! Measures the console's pages with many runs stored. They are written straight into the database, in banto's own shapes.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use banto_testkit::{Banto, FakeModel, Visitor, Wire};
use serde_json::json;

use crate::bench::{median_ms, row};

const SAMPLES: usize = 31;
const USERS: usize = 20;
const PAGES: &str = "/ /chat/CHAT /runs /runs?status=failed /runs?status=done&before=RUN /runs?status=waiting /runs/RUN /tasks /schedules \
    /skills /memory /memory?q=weather /people /usage /usage?days=90 /settings";

/// 100,000 runs over 90 days, each with two steps and a model call. Half are one user's, in one conversation, and the rest
/// are spread over 20 users and 2,500 conversations. One in 50 has failed, and one in 10 has left a diary entry.
const FILL: &str = "
    CREATE TEMP TABLE n AS
    WITH RECURSIVE numbers (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM numbers WHERE i < 99999)
    SELECT i, printf('00000000-0000-7000-8000-%012d', i) AS id,
           'console:user' || IIF(i % 2, i / 40 % 20, 0) AS person, IIF(i % 2, 'c' || (i / 40), 'long') AS name,
           IIF(i % 2, i % 40 / 2, i / 2) + 1 AS seq, unixepoch() * 1000 - (100000 - i) * 77760 AS at,
           'Question ' || i || ': what will the weather be like tomorrow, and should I take an umbrella?' AS text,
           replace(printf('%.6c', 'x'), 'x', 'It will be **cloudy**, with a little rain in the afternoon. ') AS reply
    FROM numbers;
    INSERT INTO conversations (id, created_at, last_run, last_step)
    SELECT person || ':' || name, MIN(at), MAX(seq), 2 * MAX(seq) FROM n GROUP BY 1;
    INSERT INTO runs (id, conversation, seq, kind, person, role, audience, untrusted, lane, status, wake_at, lease_until,
                      created_at, finished_at, input, result)
    SELECT id, person || ':' || name, seq, 'chat', person, 'member', json_object('person', person), 0, 0,
           IIF(i % 50 = 7, 'failed', 'done'), 0, 0, at, at + 900, json_object('text', text), reply FROM n;
    INSERT INTO steps SELECT person || ':' || name, 2 * seq - 1, id, 'said', 1, at, json_object('type', 'said', 'text', text) FROM n;
    INSERT INTO steps SELECT person || ':' || name, 2 * seq, id, 'reply/1', 1, at, json_object('type', 'replied', 'text', reply) FROM n;
    INSERT INTO calls (run, seq, day, person, model, input_tokens, output_tokens, micros, estimated, created_at, work)
    SELECT id, 1, date(at / 1000, 'unixepoch'), person, 'model-' || (i % 3), 1500, 90, 400, 0, at, IIF(i % 7, 'chat', 'job:news') FROM n;
    INSERT INTO usage_totals SELECT day, person, model, work, COUNT(*), SUM(input_tokens), SUM(output_tokens), 0, SUM(micros), 0
    FROM calls GROUP BY 1, 2, 3, 4;
    INSERT INTO memories (id, kind, audience, person, trust, day, run, created_at, body)
    SELECT i + 1000000, IIF(i % 10 = 3, 'diary', 'conversation'), 'person:' || person, person, 'own', date(at / 1000, 'unixepoch'), id, at, text
    FROM n;
";

pub async fn run(binary: &Path) -> Result<()> {
    let model = FakeModel::echo();
    let banto = Banto::new(binary).on(&model, Wire::Chat);
    banto.run(&["memory", "add", "The weather was fine."]).await.ok();
    rusqlite::Connection::open(banto.path("banto.db"))?.execute_batch(FILL)?;
    let daemon = banto.serve().await;
    let mut users = Vec::new();
    for number in 0..USERS {
        users.push(daemon.user(&format!("user{number}"), json!({"daily_tokens": 1_000_000})).await);
    }
    let admin = daemon.user("admin", json!({"admin": true})).await;
    let visitors = [
        ("an admin", &admin, "console:user0:long"),
        ("the member with half of them", &users[0], "long"),
        ("another member", &users[1], "c1"),
    ];
    for (who, visitor, chat) in visitors {
        let run = visitor.get("runs?limit=500").await["next"].as_str().context("too few runs")?.to_owned();
        let for_admins = if who == "an admin" { " /users /prompts /memory?all=true /metrics" } else { "" };
        let mut times = Vec::new();
        for page in format!("{PAGES}{for_admins}").split(' ') {
            times.push((time(visitor, &page.replace("RUN", &run).replace("CHAT", chat)).await?, page.to_owned()));
        }
        times.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        eprintln!("{who}: {times:.1?}");
        let (slowest, page) = times.first().context("no pages")?;
        row(&format!("Slowest console page with 100,000 runs, for {who} (`{page}`)"), *slowest, Some(50.0), "ms");
    }
    Ok(())
}

async fn time(visitor: &Visitor<'_>, page: &str) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        let started = Instant::now();
        let (status, html) = visitor.page(page).await;
        times.push(started.elapsed());
        ensure!(status == 200, "{page}: {html}");
    }
    Ok(median_ms(times))
}
