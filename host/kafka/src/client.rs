//! What librdkafka's consumers, producers and admin clients have in common.

use crate::context::Context;
use rdkafka::admin::AdminClient;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, Producer};
use std::time::Duration;

const EVENTS_MAX: usize = 16;

pub(crate) trait Client: Send + Sync + 'static {
    fn base(&self) -> &rdkafka::client::Client<Context>;

    /// Empties its queue of connection errors. Not for one that has records or a group to look after.
    fn serve_events(&self) {}
}

impl Client for AdminClient<Context> {
    fn base(&self) -> &rdkafka::client::Client<Context> {
        self.inner()
    }
}

impl Client for BaseConsumer<Context> {
    fn base(&self) -> &rdkafka::client::Client<Context> {
        self.client()
    }

    fn serve_events(&self) {
        // A poll gives nothing for a line of its log too, so there is no telling when it is empty.
        (0..EVENTS_MAX).for_each(|_| drop(self.poll(Duration::ZERO)));
    }
}

impl Client for BaseProducer<Context> {
    fn base(&self) -> &rdkafka::client::Client<Context> {
        self.client()
    }
}
