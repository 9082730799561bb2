//! Work that one process does for all. A seat is held by a lease, as a run is.

use banto_core::WorkerId;

use crate::sql::{Durability, query};
use crate::{Result, Store};

impl Store {
    /// Takes the seat if it is free, and renews it if that is due. False if another worker has it.
    pub async fn take_seat(&self, name: &str, worker: &WorkerId) -> Result<bool> {
        let select =
            query("SELECT worker, lease_until - (SELECT now_ms FROM clock) AS time_left FROM seats WHERE name = $1");
        if let Some(seat) = self.db.read(select.bind(name)).await?.pop() {
            let is_own = seat.text("worker")? == worker.as_str();
            if seat.get::<i64>("time_left")? > if is_own { self.lease_ms() * 3 / 4 } else { 0 } {
                return Ok(is_own);
            }
        }
        let upsert = query(
            "INSERT INTO seats (name, worker, lease_until) VALUES ($1, $2, (SELECT now_ms FROM clock) + $3)
             ON CONFLICT (name) DO UPDATE SET worker = $2, lease_until = excluded.lease_until
             WHERE seats.worker = $2 OR seats.lease_until <= (SELECT now_ms FROM clock)",
        );
        Ok(self.db.write(Durability::Written, upsert.bind(name).bind(worker.as_str()).bind(self.lease_ms())).await? > 0)
    }
}
