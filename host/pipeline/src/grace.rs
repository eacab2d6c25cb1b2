//! A `grace` that has been changed under stored state.
//!
//! A store's queues hold the times at which windows close and expire, by the grace that the store
//! was created with. So a step keeps that grace, and its clock runs behind its input's by the
//! difference. A clock never goes back, so no window that has closed opens again.

use crate::{Join, Matching, Operation, Shape, Step};

impl Step {
    /// The grace that the pipeline file asks for.
    pub fn grace(&self) -> i64 {
        if let Some(order) = self.operation.time_order() {
            return order.grace;
        }
        let stored = self.window().map(|window| window.grace);
        stored.or(self.join().and_then(|join| join.grace())).unwrap_or(0) + self.clock_lag
    }

    /// Goes on with the grace in the `stored` shape of its store, and puts that into the `wanted` one.
    pub fn keep_stored_grace(&mut self, stored: &Shape, wanted: &mut Shape) {
        let millis = |text: &str| text.strip_suffix("ms")?.parse::<i64>().ok();
        let asked = self.grace();
        if let Some(window) = self.operation.window_mut() {
            let grace = stored.get("window").and_then(|it| millis(it.rsplit_once(", grace ")?.1));
            window.grace = grace.unwrap_or(window.grace);
            wanted.insert("window".into(), window.to_string());
            self.clock_lag = asked - window.grace;
        } else if let Operation::Join(Join {
            matching: Matching::StreamTable { grace: own, .. },
            ..
        }) = &mut self.operation
        {
            let grace = stored.get("grace").and_then(|it| millis(it));
            *own = grace.or(own.map(|_| 0));
            wanted.remove("grace");
            wanted.extend(stored.get_key_value("grace").map(|(k, v)| (k.clone(), v.clone())));
            self.clock_lag = asked - grace.unwrap_or(0);
        }
    }
}
