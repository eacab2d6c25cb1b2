//! Reads partitions once, up to where they ended at some moment.

use crate::log::{Fetch, Offsets, Partition};
use crate::{Clock, Error, Log, Result};
use std::time::Duration;
use wasmill_engine::{Record, Records};

const STALL_MAX: Duration = Duration::from_secs(75);

/// It waits out transactions that are open before `ends`.
pub(crate) fn read_through<E: From<Error>>(
    log: &dyn Log,
    clock: &dyn Clock,
    ends: &Offsets,
    take: impl FnMut(Record) -> Result<(), E>,
) -> Result<(), E> {
    read_last(log, clock, ends, None, STALL_MAX, take)
}

/// With a `span`, only that many offsets before each end.
pub(crate) fn read_last<E: From<Error>>(
    log: &dyn Log,
    clock: &dyn Clock,
    ends: &Offsets,
    span: Option<i64>,
    stall_max: Duration,
    mut take: impl FnMut(Record) -> Result<(), E>,
) -> Result<(), E> {
    let partitions: Vec<_> = ends.keys().cloned().collect();
    let mut positions = log.offsets(&partitions, crate::log::At::Start)?;
    let to_fetch = |partition: Partition| {
        let offset = span.zip(ends.get(&partition)).map(|(span, end)| end - span);
        let offset = offset.filter(|offset| Some(offset) > positions.get(&partition));
        Fetch { partition, offset, epoch: None, inbox: 0, topic: Default::default() }
    };
    let (mut reader, mut inbox, mut advanced_at) =
        (log.reader()?, [Records::default()], clock.elapsed());
    reader.assign(&partitions.into_iter().map(to_fetch).collect::<Vec<_>>())?;
    let by_index: std::collections::BTreeMap<_, _> =
        ends.iter().map(|(partition, &end)| (Some(partition.index), end)).collect();
    while let Some((behind, _)) =
        ends.iter().find(|&(partition, end)| positions.get(partition) < Some(end))
    {
        if reader.fill(&mut inbox, Duration::from_millis(20))? > 0 {
            advanced_at = clock.elapsed();
        } else if clock.elapsed() - advanced_at > stall_max {
            let stalled =
                || format!("cannot read {behind} to its end; is a transaction left open there?");
            return Err(Error::retry(reader.damage().remove(behind).unwrap_or_else(stalled)).into());
        }
        inbox[0]
            .iter()
            .filter(|record| by_index.get(&record.partition) > Some(&record.offset))
            .try_for_each(&mut take)?;
        inbox[0].clear();
        positions.extend(reader.positions()?);
    }
    Ok(())
}
