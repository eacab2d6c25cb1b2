//! Removes what a stopped job has on the log, but only what Wasmill has created.

use crate::control::{Control, Message};
use crate::topics::provision::{control_topic, open_control, refuse_foreign_group};
use crate::{Clock, Error, Log, Result};
use std::sync::Arc;
use wasmill_pipeline::{EdgeKind, Pipeline};

pub struct JobReset {
    log: Arc<dyn Log>,
    pub group: String,
    /// The control topic is last, so that a removal that breaks off can be run again.
    pub topics: Vec<String>,
}

impl JobReset {
    pub fn find(
        pipeline: &Pipeline,
        log: Arc<dyn Log>,
        clock: &Arc<dyn Clock>,
    ) -> Result<JobReset> {
        let group = pipeline.name.clone();
        refuse_foreign_group(&*log, &group)?;
        let mut topics = Vec::new();
        let control = open_control(pipeline, &log, clock)?;
        if let Some(control) =
            control.filter(|it| !pipeline.topics.are_provided || it.metadata().job_id.is_some())
        {
            let declared: Vec<_> = control.metadata().shapes.keys().cloned().collect();
            let declared: Vec<_> = declared.iter().map(String::as_str).collect();
            topics.extend(log.describe(&declared)?.into_keys());
            topics.push(pipeline.control_topic());
        }
        if pipeline.topics.are_provided && !topics.is_empty() {
            return Err(Error::refused(format!(
                "with create = false under [topics], Wasmill deletes no topics. Have these deleted and created again, \
                 and then reset once more: {}",
                topics.join(", ")
            )));
        }
        let reset = JobReset { log, group, topics };
        reset.refuse_if_running()?;
        Ok(reset)
    }

    fn refuse_if_running(&self) -> Result<()> {
        match self.log.members(&self.group)?.len() {
            0 => Ok(()),
            hosts => Err(Error::refused(format!(
                "`{}` is still running on {hosts} host(s); stop them first. \
                 One that was killed counts until its session times out",
                self.group
            ))),
        }
    }

    /// After [`remove`](Self::remove): has the next run read its streams from this time. Tables need all of their rows.
    pub fn start_at(&self, pipeline: &Pipeline, clock: &Arc<dyn Clock>, at: i64) -> Result<()> {
        if !pipeline.topics.are_provided {
            self.log.create(&control_topic(pipeline))?;
        }
        let streams =
            pipeline.sources.iter().filter(|source| source.gives.kind == EdgeKind::Stream);
        let message =
            Message::Start { topics: streams.map(|source| source.topic.clone()).collect(), at };
        Control::open(&self.log, clock, &pipeline.control_topic())?
            .post(&[message.posting(&clock.wall().to_string())])
    }

    pub fn remove(&self) -> Result<()> {
        self.refuse_if_running()?;
        self.log.delete_group(&self.group)?;
        self.topics.iter().try_for_each(|topic| self.log.delete(&[topic]))
    }
}
