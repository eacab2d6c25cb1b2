//! A job's pipeline and plan, with what its topics take.

use wasmill_pipeline::{PhysicalPlan, Pipeline, TopicId};

/// All that is fixed while a job runs.
#[derive(Debug)]
pub struct Topology {
    pub pipeline: Pipeline,
    pub plan: PhysicalPlan,
    /// One for each of the plan's topics.
    pub limits: Vec<TopicLimits>,
}

impl Topology {
    /// For tasks that no log stands behind: only the size of a record is limited.
    pub fn without_broker(
        pipeline: Pipeline,
        plan: PhysicalPlan,
        record_bytes_max: usize,
    ) -> Topology {
        let limits = TopicLimits {
            record_bytes_max,
            millis_ahead_max: i64::MAX,
            millis_behind_max: i64::MAX,
            retention_millis: None,
            compacted: false,
        };
        Topology { limits: vec![limits; plan.topics.len()], pipeline, plan }
    }

    pub fn limits_of(&self, topic: TopicId) -> TopicLimits {
        self.limits[topic.0 as usize]
    }
}

/// What a topic would reject. One such record would abort its transaction for ever, so it is
/// caught in the step that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TopicLimits {
    /// Key, value and packed headers together.
    pub record_bytes_max: usize,
    pub millis_ahead_max: i64,
    pub millis_behind_max: i64,
    /// It would take an older record, and then delete it.
    pub retention_millis: Option<i64>,
    pub compacted: bool,
}
