//! A librdkafka client that is handed each new token for as long as it lives, and is closed without
//! a wait. An idle one needs tokens too, since it logs in again by itself before its session ends.

use crate::Context;
use crate::client::Client;
use crate::login::Tokens;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::BaseConsumer;
use rdkafka::producer::BaseProducer;
use std::ops::Deref;
use std::sync::Arc;

pub(crate) type ConsumerHandle = Handle<BaseConsumer<Context>>;

pub(crate) type ProducerHandle = Handle<BaseProducer<Context>>;

pub(crate) struct Handle<T: Client> {
    client: Arc<T>,
    /// After the client, so that it has the last reference.
    closer: Closer<T>,
    tokens: Option<Arc<Tokens>>,
}

/// Closing waits for brokers and for name lookups, so it gets a thread of its own.
struct Closer<T: Client>(Option<Arc<T>>);

impl<T: Client + FromClientConfigAndContext<Context>> Handle<T> {
    pub fn create(
        config: &rdkafka::ClientConfig,
        tokens: Option<Arc<Tokens>>,
    ) -> rdkafka::error::KafkaResult<Handle<T>> {
        let client: Arc<T> = Arc::new(config.create_with_context(Context::default())?);
        if let Some(tokens) = &tokens {
            tokens.supply(client.clone());
        }
        Ok(Handle { closer: Closer(Some(client.clone())), client, tokens })
    }
}

impl<T: Client> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.client
    }
}

impl<T: Client> Drop for Handle<T> {
    fn drop(&mut self) {
        if let Some((tokens, client)) = self.tokens.as_ref().zip(self.closer.0.as_deref()) {
            tokens.forget(client);
        }
    }
}

impl<T: Client> Drop for Closer<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        let closing = std::thread::Builder::new().name("closing".into()).spawn(|| drop(client));
        let _or_closed_here = closing.map(crate::policy::leave_behind);
    }
}
