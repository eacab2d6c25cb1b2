//! A consumer that joins the group and reads nothing.

use crate::context::Rebalance;
use crate::handle::ConsumerHandle;
use crate::policy::{COURTESY_DEADLINE, DEADLINE, classify, failed_to, within};
use crate::{Settings, ffi};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use wasmill_engine::Topology;
use wasmill_pipeline::{Topic, TopicRole};
use wasmill_runtime::log::{Generation, GroupEvent, Membership};
use wasmill_runtime::{Error, ErrorKind, Result};

const EVENTS_PER_POLL: usize = 4;
const WARN_INTERVAL: Duration = Duration::from_secs(30);
/// A broker that restarts may forget a static member's latest id, and fence it. Only this many
/// fencings within the span, with no broken connection between them, mean that another has its name.
const FENCINGS_MAX: usize = 3;
/// However they are excused: an address that never answers breaks a connection at each rejoining.
const EXCUSED_FENCINGS_MAX: usize = 10;
const FENCINGS_SPAN: Duration = Duration::from_secs(60);

/// What a writer commits with.
pub(crate) struct Token {
    /// As it was when the generation began. A later one would let a stale owner commit.
    pub metadata: ConsumerGroupMetadata,
    pub member: Arc<ConsumerHandle>,
}

pub(crate) struct KafkaMembership {
    consumer: Arc<ConsumerHandle>,
    /// The control topic is first. Every topology has it, so exactly one member is offered it, and assigns the tasks.
    topics: Vec<String>,
    /// Adding this to the subscription, or taking it out, starts a rebalance.
    extra_topic: String,
    has_extra_topic: bool,
    /// Whether the group is waiting for this member to let go.
    revoking: bool,
    assigned: bool,
    settings: Settings,
    host: String,
    /// The consumer is of no more use, and is replaced once the workers have let go.
    is_spent: bool,
    /// Since when it has been waiting for a generation.
    joining_since: Option<Instant>,
    fenced_at: Vec<Instant>,
    broken_at: Option<Instant>,
    warn_at: Instant,
}

/// The topics that a member names, and an extra one that it may.
fn subscription_of(Topology { pipeline, plan, .. }: &Topology) -> (Vec<String>, String) {
    // A group keeps the offsets of the topics that it subscribes to.
    let is_input =
        |topic: &&Topic| matches!(topic.role, TopicRole::Source | TopicRole::Repartition);
    let inputs = plan.topics.iter().filter(is_input).map(|it| pipeline.topic_in_group(&it.name));
    // A global table has no changelog, and no offsets either.
    let inputs = inputs.filter(|name| plan.topics.iter().any(|topic| topic.name == *name));
    // It holds an alias's offsets only if no step has state, and then no task waits to see those.
    let extra = plan.stores.last().map(|store| plan.topic(store.changelog).name.clone());
    let extra = extra.unwrap_or_default();
    let topics = std::iter::once(pipeline.control_topic()).chain(inputs.filter(|it| *it != extra));
    (topics.collect(), extra)
}

impl KafkaMembership {
    pub fn join(settings: &Settings, topology: &Topology, host: &str) -> Result<KafkaMembership> {
        let (topics, extra_topic) = subscription_of(topology);
        let membership = KafkaMembership {
            consumer: Arc::new(settings.member(host)?),
            settings: settings.clone(),
            host: host.to_owned(),
            fenced_at: Vec::new(),
            broken_at: None,
            is_spent: false,
            joining_since: Some(Instant::now()),
            topics,
            extra_topic,
            has_extra_topic: false,
            revoking: false,
            assigned: false,
            warn_at: Instant::now(),
        };
        membership.subscribe()?;
        Ok(membership)
    }

    fn subscribe(&self) -> Result<()> {
        let topics = self.topics.iter().chain(self.has_extra_topic.then_some(&self.extra_topic));
        self.consumer
            .subscribe(&topics.map(String::as_str).collect::<Vec<_>>())
            .map_err(failed_to("join the group"))
    }

    fn assigned(&mut self, firsts: &[String]) -> Result<Generation> {
        let metadata = self.consumer.group_metadata();
        let identity = ffi::identity(self.consumer.client());
        self.consumer.assign(&TopicPartitionList::new()).map_err(failed_to("join the group"))?;
        (self.assigned, self.joining_since) = (true, None);
        let (metadata, (number, member)) =
            metadata.zip(identity).ok_or_else(|| Error::refused("the group has no metadata"))?;
        let is_assignor = self.topics.first().is_some_and(|first| firsts.contains(first));
        Ok(Generation {
            number,
            member,
            is_assignor,
            token: Arc::new(Token { metadata, member: self.consumer.clone() }),
        })
    }

    fn report(&mut self, error: &KafkaError) -> Result<()> {
        let fatal = self.consumer.client().fatal_error().map(|(code, _)| code);
        let code = fatal.or(error.rdkafka_error_code()).unwrap_or(Code::Unknown);
        if code == Code::FencedInstanceId {
            self.fenced_at.retain(|at| at.elapsed() < FENCINGS_SPAN);
            self.fenced_at.push(Instant::now());
            let unexcused = self.fenced_at.iter().filter(|&&at| Some(at) > self.broken_at).count();
            if unexcused < FENCINGS_MAX && self.fenced_at.len() < EXCUSED_FENCINGS_MAX {
                tracing::warn!("the group has fenced this host; joining again");
                self.is_spent = true;
                return Ok(());
            }
            return Err(Error::refused(
                "the group keeps fencing this host: another runs on a copy of its state directory; give each host its own",
            ));
        }
        if matches!(code, Code::AllBrokersDown | Code::BrokerTransportFailure) {
            self.broken_at = Some(Instant::now());
        }
        let error = classify(&format!("take part in group `{}`", self.settings.group), code);
        if error.kind == ErrorKind::Refused {
            return Err(error);
        }
        self.is_spent |= fatal.is_some();
        if Instant::now() >= self.warn_at {
            let reason = self.consumer.context().last_error.lock().take();
            tracing::warn!(
                "Kafka: {}; trying again",
                reason.map_or(code.to_string(), |(_, reason)| reason)
            );
            self.warn_at = Instant::now() + WARN_INTERVAL;
        }
        Ok(())
    }
}

impl Membership for KafkaMembership {
    fn poll(&mut self, wait: Duration) -> Result<Option<GroupEvent>> {
        // rdkafka's own wait spins through its last millisecond.
        std::thread::sleep(wait);
        for _ in 0..EVENTS_PER_POLL {
            if let Some(error) = self.consumer.poll(Duration::ZERO).and_then(Result::err) {
                self.report(&error)?;
            }
            if self.is_spent || self.consumer.context().rebalance.lock().is_some() {
                break;
            }
        }
        let rebalance = self.consumer.context().rebalance.lock().take();
        // A rebalance may wait out the session of a member that has died.
        let patience = self.settings.session_timeout() + DEADLINE;
        if rebalance.is_none() && self.joining_since.is_some_and(|it| it.elapsed() > patience) {
            // Its request may yet reach the coordinator, and fence its successor.
            (self.is_spent, self.broken_at) = (true, Some(Instant::now()));
            tracing::info!("the group has not answered; joining with a new client");
        }
        if self.is_spent {
            self.revoking |= rebalance.is_some();
            return Ok(Some(GroupEvent::Lost));
        }
        Ok(match rebalance {
            None => None,
            Some(Rebalance::Assigned(firsts)) => {
                Some(GroupEvent::Assigned(self.assigned(&firsts)?))
            }
            Some(Rebalance::Revoked) => {
                self.revoking = true;
                // It may have lost its coordinator for good.
                self.is_spent = self.consumer.assignment_lost();
                Some(if self.is_spent { GroupEvent::Lost } else { GroupEvent::Revoked })
            }
        })
    }

    fn acknowledge(&mut self) -> Result<()> {
        if self.is_spent {
            let old =
                std::mem::replace(&mut self.consumer, Arc::new(self.settings.member(&self.host)?));
            old.context().closing.store(true, Ordering::Relaxed);
            // It cannot close while a rebalance waits for its answer.
            if self.revoking {
                let _ = old.unassign();
            }
            self.is_spent = false;
            self.subscribe()?;
        } else {
            self.consumer.unassign().map_err(failed_to("rejoin the group"))?;
        }
        (self.revoking, self.assigned, self.joining_since) = (false, false, Some(Instant::now()));
        Ok(())
    }

    fn rebalance(&mut self, topology: &Topology) -> Result<()> {
        (self.topics, self.extra_topic) = subscription_of(topology);
        self.has_extra_topic = !self.has_extra_topic;
        self.joining_since.get_or_insert_with(Instant::now);
        self.subscribe()
    }
}

impl Drop for KafkaMembership {
    /// librdkafka's calls for this have no timeout, so they get a thread that can be left behind.
    fn drop(&mut self) {
        self.consumer.context().closing.store(true, Ordering::Relaxed);
        let (consumer, revoking, assigned) = (self.consumer.clone(), self.revoking, self.assigned);
        let leaving = move || {
            leave(&consumer, revoking, assigned);
            Ok(())
        };
        if within(DEADLINE + COURTESY_DEADLINE, "leave the group", leaving).is_err() {
            tracing::warn!(
                "the client is stuck in leaving the group, so its tasks move once its session ends"
            );
        }
    }
}

/// A static member that only closes keeps its place until its session ends. One that
/// unsubscribes first leaves, and its tasks move at once.
fn leave(consumer: &ConsumerHandle, revoking: bool, assigned: bool) {
    consumer.unsubscribe();
    if revoking {
        let _ = consumer.unassign();
    }
    let began = Instant::now();
    let is_member =
        || ffi::identity(consumer.client()).is_some_and(|(_, member)| !member.is_empty());
    while assigned && is_member() && began.elapsed() < DEADLINE {
        consumer.poll(Duration::from_millis(10));
    }
    // The process may end next, and its request to leave must have gone out.
    let is_closing = consumer.close_queue().is_ok();
    while is_closing && !consumer.closed() && began.elapsed() < DEADLINE {
        consumer.poll(Duration::from_millis(10));
    }
}
