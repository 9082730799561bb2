//! One beat for all that looks around now and then. Waking up costs an idle process more than the looking does.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::Instant;

/// How soon wake times are noticed, and what other processes did.
pub const BEAT: Duration = Duration::from_secs(1);

/// The next moment that is a whole number of `period`s after the first call, so that timers which use it go off together.
pub fn next_beat(period: Duration) -> Instant {
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    let (first, now) = (*FIRST, Instant::now());
    now + period - Duration::from_nanos(((now - first).as_nanos() % period.as_nanos()) as u64)
}
