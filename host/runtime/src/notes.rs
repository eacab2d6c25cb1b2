//! What other tasks may be waiting for, besides offsets. A task commits it as a note on each offset,
//! which any host can read. Its entries have spaces between them: `STORE=RELEASED/HELD` for each of
//! its sorters, `@OFFSET` if it has checked that partition's keys further than it has got, `~TIME`
//! for the clock of a source that has a floor, `^EDITION` unless that is 0, `>TOPIC:PARTITION:OFFSET:OWN_OFFSET:TIME:IS_DOUBTFUL` for a [`KeyWait`], and `#DIGEST=OFFSET/EPOCH` for a position in each of its changelogs, by a digest of the topic's name.

use crate::log::{GroupOffset, Partition, Position};
use wasmill_pipeline::TopicId;

/// A task's record with its own offset and this time waits for the one at that offset, which has the same key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct KeyWait {
    pub topic: TopicId,
    pub partition: u32,
    pub offset: i64,
    pub own_offset: i64,
    pub time: i64,
    pub is_doubtful: bool,
}

impl KeyWait {
    pub fn entry(self) -> String {
        let KeyWait { topic, partition, offset, own_offset, time, is_doubtful } = self;
        format!(">{}:{partition}:{offset}:{own_offset}:{time}:{is_doubtful}", topic.0)
    }
}

pub(crate) fn noted_wait(offset: &GroupOffset) -> Option<KeyWait> {
    let mut parts = offset.note.split(' ').find_map(|entry| entry.strip_prefix('>'))?.split(':');
    Some(KeyWait {
        topic: TopicId(parts.next()?.parse().ok()?),
        partition: parts.next()?.parse().ok()?,
        offset: parts.next()?.parse().ok()?,
        own_offset: parts.next()?.parse().ok()?,
        time: parts.next()?.parse().ok()?,
        is_doubtful: parts.next()?.parse().ok()?,
    })
}

pub(crate) fn label(changelog: &Partition) -> String {
    format!("#{:.8}=", crate::digest::digest(changelog.topic.as_bytes()))
}

pub(crate) fn noted_position(offset: &GroupOffset, changelog: &Partition) -> Option<Position> {
    let label = label(changelog);
    let entry = offset.note.split(' ').find_map(|entry| entry.strip_prefix(&label))?;
    let (offset, epoch) = entry.split_once('/')?;
    Some(Position { offset: offset.parse().ok()?, epoch: Some(epoch.parse().ok()?) })
}

/// The offset before which the partition's keys have been checked.
pub(crate) fn checked_in(offset: &GroupOffset) -> i64 {
    noted_number(offset, '@').unwrap_or(offset.offset)
}

/// Of a sorter's rows: how many have gone on, and how many it has held.
pub(crate) fn noted_rows(offset: &GroupOffset, store: &str) -> Option<(i64, i64)> {
    offset.note.split(' ').find_map(|entry| {
        let (released, held) = entry.strip_prefix(store)?.strip_prefix('=')?.split_once('/')?;
        released.parse().ok().zip(held.parse().ok())
    })
}

pub(crate) fn noted_clock(offset: &GroupOffset) -> Option<i64> {
    noted_number(offset, '~')
}

pub(crate) fn noted_edition(offset: &GroupOffset) -> u32 {
    noted_number(offset, '^').unwrap_or(0) as u32
}

pub(crate) fn noted_number(offset: &GroupOffset, mark: char) -> Option<i64> {
    offset.note.split(' ').find_map(|entry| entry.strip_prefix(mark)?.parse().ok())
}
