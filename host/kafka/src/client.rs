//! A librdkafka client that is handed each new token for as long as it lives. An idle one needs it
//! too, since it logs in again by itself before its session ends.

use crate::context::Context;
use crate::tokens::Tokens;
use rdkafka::admin::AdminClient;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, Producer};
use std::ops::Deref;
use std::sync::Arc;

pub(crate) type AdminHandle = Handle<AdminClient<Context>>;
pub(crate) type ConsumerHandle = Handle<BaseConsumer<Context>>;
pub(crate) type ProducerHandle = Handle<BaseProducer<Context>>;

pub(crate) trait Client: Send + Sync + 'static {
    fn base(&self) -> &rdkafka::client::Client<Context>;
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
}

impl Client for BaseProducer<Context> {
    fn base(&self) -> &rdkafka::client::Client<Context> {
        self.client()
    }
}

pub(crate) struct Handle<T: Client> {
    client: Arc<T>,
    tokens: Option<Arc<Tokens>>,
}

impl<T: Client + FromClientConfigAndContext<Context>> Handle<T> {
    pub fn create(
        config: &rdkafka::ClientConfig,
        tokens: Option<Arc<Tokens>>,
    ) -> rdkafka::error::KafkaResult<Handle<T>> {
        let client: Arc<T> = Arc::new(config.create_with_context(Context::default())?);
        if let Some(tokens) = &tokens {
            tokens.supply(client.clone());
        }
        Ok(Handle { client, tokens })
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
        if let Some(tokens) = &self.tokens {
            tokens.forget(&*self.client);
        }
    }
}
