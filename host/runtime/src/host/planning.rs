//! Posts what a new generation needs in the control topic, so that the member never waits for that.

use super::chores;
use crate::control::Message;
use crate::service::Work;
use crate::{Job, Result, plan};
use std::time::Duration;

pub(super) struct Planning;

impl Work for Planning {
    fn work(&mut self, job: &Job, _: Duration) -> Result<bool> {
        let to_enter = *job.to_enter.lock();
        if to_enter.is_some() {
            job.enter_roster(|| *job.to_enter.lock() == to_enter)?;
        }
        let Some(generation) = *job.to_plan.lock() else { return Ok(false) };
        let members = job.parts.log.members(&job.blueprint.pipeline.name)?;
        job.control.catch_up()?;
        // The group may have moved on meanwhile.
        if *job.to_plan.lock() != Some(generation) {
            return Ok(true);
        }
        let ledger = job.control.ledger();
        let plan = plan::make(generation, members, &ledger);
        chores::note_departures(job, ledger.last_plan(), &plan);
        drop(ledger);
        let outcome = job.control.post(&[Message::Plan(plan).posting(&job.new_id())]);
        // One try is all: if that has not landed, the members ask for another generation.
        job.to_plan.lock().take_if(|wanted| *wanted == generation);
        outcome?;
        job.control.tidy(|| job.new_id()).map(|()| true)
    }
}
