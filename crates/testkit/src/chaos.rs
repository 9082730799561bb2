//! Three daemons on a real PostgreSQL and a real RabbitMQ, with people writing to them while everything is made to fail.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use tokio::time::sleep;

use crate::chat::{FakeChat, Kind, Who};
use crate::{Answer, Banto, Daemon, FakeModel, Postgres, Rabbit, Seen, TOKEN, Wire, http_client, until};

const LEASE: Duration = Duration::from_secs(3);
const JOB_SECONDS: i64 = 4;
/// One message in so many is sent on Discord, where a second answer would show.
const CHAT_SHARE: usize = 20;
const MESSAGES_PER_CONVERSATION: usize = 25;
const MOST_CONVERSATIONS: usize = 100;

pub struct Chaos {
    pub seed: u64,
    pub messages: usize,
    pub kills: usize,
    /// How often a worker is frozen past its lease, and each server crashes.
    pub outages: usize,
}

/// What happened in a run in which every check held.
#[derive(Debug)]
pub struct Survived {
    pub over_http: usize,
    pub on_discord: usize,
    /// Requests that failed or got 503, and were sent again.
    pub resent: usize,
    /// Runs that were claimed more than once.
    pub taken_over: usize,
    pub model_calls: usize,
    /// The job's times that got a run, and those that were recorded as missed or skipped.
    pub fired: usize,
    pub passed_over: i64,
    pub took: Duration,
}

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
    Database,
    Broker,
}

/// What the senders and the one who breaks things both see.
struct Stage {
    origins: RefCell<Vec<String>>,
    /// How many messages may have been sent by now, so that they go on for as long as the faults do.
    allowed: Cell<usize>,
    resent: Cell<usize>,
    random: RefCell<fastrand::Rng>,
    client: reqwest::Client,
}

impl Chaos {
    /// Panics if a message is lost, answered twice or out of order, or if a job's time fires twice.
    pub async fn run(&self, binary: &Path) -> Survived {
        let (mut postgres, mut rabbit) = tokio::join!(Postgres::start(), Rabbit::start());
        let (model, chat) = (FakeModel::start(answer), FakeChat::start(Kind::Discord));
        let banto = Banto::on_sqlite(binary).on(&model, Wire::Chat).in_chat(&chat).on_rabbit(&rabbit);
        let banto = banto.env("DATABASE_URL", &postgres.url()).env("WORKER_LEASE", &LEASE.as_secs().to_string());
        let banto = banto.env("DAILY_TOKEN_BUDGET", "off").env("PING_AFTER", "off");
        let mut homes = [(); 3].map(|()| banto.colleague());
        let mut daemons = join_all(homes.iter().map(async |home| home.serve().await.ready().await)).await;
        homes[0].write("cron/tick/CRON.md", format!("---\nschedule: \"*/{JOB_SECONDS} * * * * *\"\n---\ntick\n"));
        until("Discord is heard", async || {
            !banto.sql(&["SELECT 1 FROM state WHERE name = 'heard/discord'"]).is_empty()
        })
        .await;

        let origins = RefCell::new(daemons.iter().map(|daemon| daemon.origin.clone()).collect());
        let random = RefCell::new(fastrand::Rng::with_seed(self.seed + 1));
        let stage = Stage { origins, allowed: Cell::new(0), resent: Cell::new(0), random, client: http_client() };
        let (on_discord, started) = (self.messages / CHAT_SHARE, Instant::now());
        let over_http = self.messages - on_discord;
        let conversations = (over_http / MESSAGES_PER_CONVERSATION).clamp(1, MOST_CONVERSATIONS);
        let numbers = |conversation| (conversation..over_http).step_by(conversations);
        let senders = (0..conversations).map(async |conversation| {
            for number in numbers(conversation) {
                stage.wait_for(number).await;
                stage.send(conversation, number).await;
            }
        });
        let chatter = async {
            for number in 0..on_discord {
                stage.wait_for(number * (CHAT_SHARE - 1)).await;
                chat.say(Who::Alice, &chat.dm(Who::Alice), &format!("d{number}"));
            }
        };
        let breaker = async {
            let (mut random, faults) = (fastrand::Rng::with_seed(self.seed), self.faults());
            for (index, fault) in faults.iter().enumerate() {
                stage.allowed.set(over_http * (index + 1) / faults.len());
                sleep(Duration::from_millis(random.u64(100..600))).await;
                let victim = random.usize(..daemons.len());
                match fault {
                    Fault::Kill => {
                        daemons.remove(victim).process.kill().await;
                        // Its lock file shows a process with the same home that it is dead. Any other waits for the lease.
                        if random.bool() {
                            homes[victim] = banto.colleague();
                        }
                        daemons.insert(victim, homes[victim].serve().await);
                        stage.origins.borrow_mut()[victim].clone_from(&daemons[victim].origin);
                    }
                    Fault::Freeze => {
                        daemons[victim].process.signal(Signal::STOP);
                        sleep(LEASE * 2).await;
                        daemons[victim].process.signal(Signal::CONT);
                    }
                    Fault::Database => {
                        postgres.crash();
                        sleep(LEASE + Duration::from_secs(1)).await;
                        postgres.resume().await;
                    }
                    Fault::Broker => {
                        rabbit.crash();
                        rabbit.resume().await;
                    }
                }
                sleep(Duration::from_millis(random.u64(500..2500))).await;
            }
        };
        tokio::join!(join_all(senders), chatter, breaker);

        until_settled(&banto, self.messages).await;
        let (took, daemon) = (started.elapsed(), &daemons[0]);
        for conversation in 0..conversations {
            let expected = transcript(numbers(conversation).map(|number| format!("m{number}")));
            assert_eq!(daemon.messages(&format!("c{conversation}")).await, expected, "seed {}", self.seed);
        }
        check_chat(daemon, &chat, on_discord).await;
        let (fired, passed_over) = check_job(&banto);
        for daemon in daemons {
            daemon.ready().await.stop().await;
        }
        let taken_over = banto.sql(&["SELECT id FROM runs WHERE kind = 'chat' AND fence > 1"]).len();
        let model_calls = model.seen().iter().filter(|seen| seen.last_line() != "tick").count();
        Survived {
            over_http,
            on_discord,
            resent: stage.resent.get(),
            taken_over,
            model_calls,
            fired,
            passed_over,
            took,
        }
    }

    fn faults(&self) -> Vec<Fault> {
        let mut faults =
            [vec![Fault::Kill; self.kills], [Fault::Freeze, Fault::Database, Fault::Broker].repeat(self.outages)]
                .concat();
        fastrand::Rng::with_seed(self.seed).shuffle(&mut faults);
        faults
    }
}

impl Stage {
    async fn wait_for(&self, number: usize) {
        while self.allowed.get() <= number {
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// As a careful client does: again and with the same id, to any daemon, until one has accepted it.
    async fn send(&self, conversation: usize, number: usize) {
        let is_accepted = async || {
            let origin = self.random.borrow_mut().choice(self.origins.borrow().clone()).unwrap();
            let request = self.client.post(format!("{origin}/api/v1/conversations/c{conversation}/messages"));
            let request = request.bearer_auth(TOKEN).json(&json!({"text": format!("m{number}"), "id": number}));
            let status = request.timeout(LEASE).send().await.map(|response| response.status().as_u16()).ok();
            assert!(matches!(status, Some(202 | 503) | None), "{status:?}");
            if status != Some(202) {
                self.resent.set(self.resent.get() + 1);
                sleep(Duration::from_millis(300)).await;
            }
            status == Some(202)
        };
        until("a message is accepted", is_accepted).await;
    }
}

/// Names the message before, so that the answer shows what the model had seen by then.
fn answer(seen: &Seen) -> Answer {
    let replies = seen.body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "assistant");
    let before = replies.filter_map(|message| message["content"].as_str()?.split(' ').next()).next_back();
    Answer::text(format!("{} after {}", seen.last_line(), before.unwrap_or("none"))).spaced(Duration::from_millis(60))
}

fn transcript(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut before = "none".to_owned();
    let turn = |text: String| {
        [format!("user: {text}"), format!("assistant: {text} after {}", std::mem::replace(&mut before, text.clone()))]
    };
    texts.flat_map(turn).collect()
}

/// Waits for as long as it gets on.
async fn until_settled(banto: &Banto, messages: usize) {
    let left = || {
        let counts = banto.sql(&["SELECT (SELECT COUNT(*) FROM runs WHERE kind = 'chat' AND finished_at IS NOT NULL)
            - (SELECT COUNT(*) FROM outbox WHERE finished_at IS NULL AND place LIKE 'discord:%')"]);
        messages as i64 - counts[0].parse::<i64>().unwrap()
    };
    let mut last = left();
    while last > 0 {
        let has_got_on = async || {
            sleep(Duration::from_millis(300)).await;
            left() != last
        };
        until(&format!("fewer than {last} messages are unanswered"), has_got_on).await;
        last = left();
    }
}

/// One that was sent while nobody was connected is accepted when it is found, so the order is that of acceptance.
async fn check_chat(daemon: &Daemon, chat: &FakeChat, count: usize) {
    let dm = chat.dm(Who::Alice);
    let stored = daemon.messages(&format!("discord:{dm}")).await;
    let asked = Vec::from_iter(stored.iter().filter_map(|line| line.strip_prefix("user: ")).map(String::from));
    assert_eq!(
        HashSet::from_iter(asked.clone()),
        HashSet::<_>::from_iter((0..count).map(|number| format!("d{number}")))
    );
    assert_eq!(stored, transcript(asked.into_iter()));
    let mut shown = chat.texts(&dm);
    shown.retain(|text| !text.starts_with("I cannot store messages"));
    assert_eq!(shown, Vec::from_iter(stored.iter().filter_map(|line| line.strip_prefix("assistant: "))));
}

/// Each time is accounted for exactly once, and each run belongs to one time.
fn check_job(banto: &Banto) -> (usize, i64) {
    let rows =
        banto.sql(&["SELECT due_at / 1000, times, COALESCE(run, '') FROM occurrences WHERE job = 'tick' ORDER BY seq"]);
    let (mut next, mut runs, mut passed_over) = (None, HashSet::new(), 0);
    for row in &rows {
        let [due, times, run] = <[&str; 3]>::try_from(Vec::from_iter(row.split('|'))).unwrap();
        let [due, times] = [due, times].map(|number| number.parse::<i64>().unwrap());
        assert_eq!(next.unwrap_or(due), due, "{rows:#?}");
        next = Some(due + times * JOB_SECONDS);
        assert!(run.is_empty() || runs.insert(run), "{rows:#?}");
        passed_over += if run.is_empty() { times } else { 0 };
    }
    let strays = banto.sql(&["SELECT id, status FROM runs WHERE kind = 'job' AND (status = 'failed' OR id NOT IN (SELECT COALESCE(run, '') FROM occurrences))"]);
    assert!(!runs.is_empty() && strays.is_empty(), "{rows:#?} {strays:?}");
    (runs.len(), passed_over)
}
