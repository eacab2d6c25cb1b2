//! Gathers pairs for the logic, and emits what it makes of them, in order.

use crate::operators::Context;
use crate::{Batch, Failure, Pairing, Row};
use wasmill_pipeline::JoinKind;

const PAIRS_PER_CALL_MAX: usize = 512;
const BYTES_PER_CALL_MAX: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Pairs {
    pairing: Pairing,
    /// The results, so far without their values.
    results: Batch,
    /// For each result: its input row, and whether it has a pair or is a tombstone.
    origins: Vec<(usize, bool)>,
    origin: usize,
    /// For a stored key and its value, to save an allocation for each row.
    pub buffers: [Vec<u8>; 2],
}

impl Pairs {
    /// With room for a pair for each of these rows.
    pub fn for_rows(rows: &Batch) -> Pairs {
        let [count, key_bytes, _] = rows.size();
        Pairs {
            pairing: Pairing {
                sides: [0, 1].map(|_| Batch::with_room(rows.size())),
                pairs: Vec::with_capacity(count),
            },
            results: Batch::with_room([count, key_bytes, 0]),
            origins: Vec::with_capacity(count),
            ..Pairs::default()
        }
    }

    /// Has `pair` take rows until something falls due, and emits the results. Returns how many it took.
    #[inline]
    pub fn find(
        cx: &mut Context,
        rows: &Batch,
        mut pair: impl FnMut(&mut Context, &mut Pairs, Row) -> Result<(), Failure>,
    ) -> Result<usize, Failure> {
        let mut pairs = Pairs::for_rows(rows);
        let taken = cx.each_row(rows, |cx, index, row| {
            pairs.begin(index);
            pair(cx, &mut pairs, row)
        })?;
        pairs.flush(cx).map(|()| taken)
    }

    pub fn begin(&mut self, origin: usize) {
        self.origin = origin;
    }

    /// `own` is on `side`. `result` gives all but the value.
    #[inline]
    pub fn add(
        &mut self,
        cx: &mut Context,
        side: usize,
        own: Option<Row>,
        other: Option<Row>,
        result: Row,
    ) -> Result<(), Failure> {
        let rows = if side == 0 { [own, other] } else { [other, own] };
        let pair = [0, 1].map(|side| {
            let batch = &mut self.pairing.sides[side];
            rows[side].map_or(Pairing::ABSENT, |row| {
                batch.push(Row { input: side as u8, member: None, ..row });
                batch.len() as u32 - 1
            })
        });
        self.pairing.pairs.push(pair);
        self.push(cx, result, true)
    }

    pub fn retract(&mut self, cx: &mut Context, result: Row) -> Result<(), Failure> {
        self.push(cx, result, false)
    }

    fn push(&mut self, cx: &mut Context, result: Row, has_pair: bool) -> Result<(), Failure> {
        let window = result.window.filter(|_| cx.step.gives.window.is_some());
        self.results.push(Row { value: None, window, input: 0, member: None, ..result });
        self.origins.push((self.origin, has_pair));
        let bytes: usize = self.pairing.sides.iter().map(Batch::bytes).sum();
        if self.results.len() < PAIRS_PER_CALL_MAX && bytes < BYTES_PER_CALL_MAX {
            return Ok(());
        }
        self.flush(cx)
    }

    pub fn flush(&mut self, cx: &mut Context) -> Result<(), Failure> {
        let Pairs { pairing, results, origins, .. } =
            std::mem::replace(self, Pairs { origin: self.origin, ..Pairs::default() });
        let values = cx.running.join(&pairing, cx.state).map_err(|mut failure| {
            if let Failure::Record { row, .. } = &mut failure {
                let mut of_pairs = origins.iter().filter(|(_, has_pair)| *has_pair);
                *row = row.and_then(|pair| Some(of_pairs.nth(pair as usize)?.0 as u32));
            }
            failure
        })?;
        // In a table, a dropped pair must take away the result that was there before.
        let retracts = cx
            .step
            .join()
            .is_some_and(|join| matches!(join.kind(), JoinKind::Tables | JoinKind::ForeignKey));
        let mut values = (0..values.len()).map(|index| values.get(index));
        for (result, (origin, has_pair)) in results.rows().zip(origins) {
            let value = if has_pair { values.next().flatten() } else { None };
            if value.is_some() || retracts {
                cx.out.push(0, Row { value, ..result }).map_err(|failure| failure.or_at(origin))?;
            }
        }
        Ok(())
    }
}
