//! A consumer group: a new generation begins once every member has let go of the last.

use super::EmbeddedLog;
use std::sync::Arc;
use std::time::Duration;
use wasmill_runtime::Result;
use wasmill_runtime::log::{Generation, GroupEvent, Member, Membership};

#[derive(Default)]
pub(super) struct Group {
    generation: i32,
    rebalancing: bool,
    members: Vec<Seat>,
    members_ever: u64,
}

pub(super) struct Seat {
    id: String,
    pub host: String,
    /// Whether it may still be working in the current generation.
    holds: bool,
}

impl Group {
    fn add(&mut self, host: &str) -> String {
        self.remove(|member| member.host == host);
        self.members_ever += 1;
        let id = format!("{host}-{}", self.members_ever);
        self.members.push(Seat { id: id.clone(), host: host.to_owned(), holds: false });
        self.rebalancing = true;
        id
    }

    pub fn remove(&mut self, is_gone: impl Fn(&Seat) -> bool) {
        self.rebalancing |= self.members.iter().any(&is_gone);
        self.members.retain(|member| !is_gone(member));
    }

    /// Goes on from a generation of an earlier process, whose assignments the control topic still holds.
    pub fn starting_after(generation: i32) -> Group {
        Group { generation, ..Group::default() }
    }

    pub fn members(&self) -> Vec<Member> {
        let member = |seat: &Seat| Member { id: seat.id.clone(), host: Some(seat.host.clone()) };
        self.members.iter().map(member).collect()
    }

    pub fn is_current(&self, generation: &Generation) -> bool {
        self.generation == generation.number
            && self.members.iter().any(|seat| seat.id == generation.member)
    }
}

pub(super) struct EmbeddedMembership {
    log: EmbeddedLog,
    host: String,
    id: String,
    assigned: Option<i32>,
}

impl EmbeddedMembership {
    pub fn join(log: EmbeddedLog, host: &str) -> EmbeddedMembership {
        let id = log.0.lock().group.add(host);
        EmbeddedMembership { log, host: host.to_owned(), id, assigned: None }
    }
}

impl Membership for EmbeddedMembership {
    fn poll(&mut self, _: Duration) -> Result<Option<GroupEvent>> {
        let inner = &mut *self.log.0.lock();
        let group = &mut inner.group;
        if group.rebalancing && group.members.iter().all(|seat| !seat.holds) {
            group.generation += 1;
            group.rebalancing = false;
            inner.topics.generation = group.generation;
        }
        let Some(seat) = group.members.iter().position(|seat| seat.id == self.id) else {
            return Ok(Some(GroupEvent::Lost));
        };
        Ok(match (self.assigned, group.rebalancing) {
            (Some(_), true) => Some(GroupEvent::Revoked),
            (None, false) => {
                group.members[seat].holds = true;
                self.assigned = Some(group.generation);
                let (number, member) = (group.generation, self.id.clone());
                Some(GroupEvent::Assigned(Generation {
                    number,
                    member,
                    is_assignor: seat == 0,
                    token: Arc::new(()),
                }))
            }
            _ => None,
        })
    }

    fn acknowledge(&mut self) -> Result<()> {
        let group = &mut self.log.0.lock().group;
        self.assigned = None;
        match group.members.iter_mut().find(|seat| seat.id == self.id) {
            Some(seat) => seat.holds = false,
            None => self.id = group.add(&self.host),
        }
        Ok(())
    }

    fn rebalance(&mut self, _: &wasmill_engine::Topology) -> Result<()> {
        self.log.0.lock().group.rebalancing = true;
        Ok(())
    }
}

impl Drop for EmbeddedMembership {
    fn drop(&mut self) {
        self.log.0.lock().group.remove(|seat| seat.id == self.id);
    }
}
