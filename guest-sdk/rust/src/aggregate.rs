use crate::bindings::aggregate::exports::wasmill::plugin::aggregate;
use crate::bindings::lifecycle;
use crate::bindings::migrate::exports::wasmill::plugin::migrate;
use crate::bindings::packed;
use crate::bindings::types::{Batch, Column, Failure, Manifest, Setup};
use crate::codec::{self, Codec};
use crate::column::packed;
use crate::instance::{Instance, leave_row, named};
use crate::rows::{ColumnIn, Lists, Rows};
use crate::{Event, Migrations, Pointer, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// Folds the records of each key into an accumulator, which the host stores.
///
/// Export it with [`export_aggregate!`](crate::export_aggregate).
///
/// ```
/// # use wasmill_sdk::*;
/// #[derive(serde::Deserialize)]
/// struct Total {}
///
/// impl Aggregate for Total {
///     type Acc = i64;
///     const CODEC: Codec = Codec::Compact;
///     const MERGES: bool = true;
///     const SUBTRACTS: bool = true;
///
///     fn fold(&self, total: &mut i64, event: Event) -> Result<()> {
///         self.merge(total, &event.value()?)
///     }
///
///     fn subtract(&self, total: &mut i64, event: Event) -> Result<()> {
///         self.merge(total, &-event.value::<i64>()?)
///     }
///
///     fn merge(&self, total: &mut i64, later: &i64) -> Result<()> {
///         *total += later;
///         Ok(())
///     }
///
///     fn result(&self, total: &i64) -> impl serde::Serialize {
///         total
///     }
/// }
/// ```
pub trait Aggregate: DeserializeOwned + 'static {
    /// What is kept for each key, starting from its default. It must come back from its
    /// [`CODEC`](Self::CODEC) unchanged.
    type Acc: Default + Serialize + DeserializeOwned;

    /// How accumulators are stored.
    const CODEC: Codec = Codec::Json;

    /// Names the stored layout. Raise it when `Acc` or a value in `state` changes its form.
    const STATE_VERSION: u32 = 1;

    /// Set this when you implement [`merge`](Self::merge).
    const MERGES: bool = false;

    /// Set this when you implement [`subtract`](Self::subtract).
    const SUBTRACTS: bool = false;

    /// Set this if the result is the same in whatever order records are folded and merged, as for a count or
    /// an exact sum. The host may then fold a key's records before a repartition, and once for several hopping
    /// windows. It needs [`merge`](Self::merge), and cannot use `state`.
    const UNORDERED: bool = false;

    /// How stored values go between earlier state versions and this one.
    fn migrations(&self) -> Migrations<Self::Acc> {
        Migrations::new()
    }

    /// The parts of a JSON value that it reads with [`Event::field`] or [`Event::number`], up to 32. The host then
    /// finds them as it checks the record, so the plugin parses nothing. It may still read any other.
    fn declared_fields(&self) -> Vec<Pointer> {
        Vec::new()
    }

    /// Refuses a config that deserialized but makes no sense.
    fn check_config(&self) -> Result<()> {
        Ok(())
    }

    /// Adds one record. After an error or a panic, the host undoes whatever the record did.
    fn fold(&self, acc: &mut Self::Acc, event: Event) -> Result<()>;

    /// What the step emits, and what a query shows.
    fn result(&self, acc: &Self::Acc) -> impl Serialize;

    /// Adds in an accumulator that holds later records.
    fn merge(&self, _acc: &mut Self::Acc, _later: &Self::Acc) -> Result<()> {
        Err("this aggregate cannot merge".into())
    }

    /// Takes away a record that was folded in earlier.
    fn subtract(&self, _acc: &mut Self::Acc, _event: Event) -> Result<()> {
        Err("this aggregate cannot subtract".into())
    }
}

/// Makes the crate a plugin that runs this [`Aggregate`].
///
/// ```
/// # use wasmill_sdk::*;
/// # #[derive(serde::Deserialize)] struct Total {} impl Aggregate for Total { type Acc = i64;
/// # fn fold(&self, total: &mut i64, event: Event) -> Result<()> { *total += event.value::<i64>()?; Ok(()) }
/// # fn result(&self, total: &i64) -> impl serde::Serialize { total } }
/// wasmill_sdk::export_aggregate!(Total);
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! export_aggregate {
    ($plugin:ty) => {
        $crate::export_part!($crate::ExportedAggregate<$plugin>: aggregate, migrate);
    };
}

#[doc(hidden)]
pub struct ExportedAggregate<P>(PhantomData<P>);

impl<P: Aggregate> lifecycle::Guest for ExportedAggregate<P> {
    fn init(setup: Setup) -> Result<Manifest, String> {
        let abilities =
            [("merge", P::MERGES), ("subtract", P::SUBTRACTS), ("unordered", P::UNORDERED)];
        let abilities =
            abilities.into_iter().filter(|(_, able)| *able).map(|(name, _)| name.to_owned());
        Instance::init(setup, P::check_config, P::declared_fields, |plugin| {
            plugin.migrations().manifest(P::STATE_VERSION, abilities.collect())
        })
    }
}

const EMPTY: u32 = 0;
const COPY: u32 = 1;
const MERGE: u32 = 2;
const FOLD: u32 = 3;
const SUBTRACT: u32 = 4;
const RESULT: u32 = 5;
const KEEP: u32 = 6;
const MOVE: u32 = 7;

impl<P: Aggregate> aggregate::Guest for ExportedAggregate<P> {
    fn run(
        rows: Batch,
        slots: aggregate::Slots,
        plan: Vec<u8>,
    ) -> Result<aggregate::Reply, Failure> {
        Self::follow(&rows.into(), &slots.accumulators.into(), &plan)
    }
}

impl<P: Aggregate> packed::Guest for ExportedAggregate<P> {
    fn fields() -> Vec<String> {
        Instance::<P>::fields()
    }

    fn run(lists: Vec<u8>) -> Result<packed::Answer, Failure> {
        let mut lists = Lists(&lists);
        let (rows, _keys, _windows) = (lists.rows(), lists.column(), lists.take());
        let reply = Self::follow(&rows, &lists.column(), lists.take())?;
        Ok(packed::Answer::Aggregate((reply.results, reply.kept)))
    }
}

impl<P: Aggregate> ExportedAggregate<P> {
    fn follow(rows: &Rows, stored: &ColumnIn, plan: &[u8]) -> Result<aggregate::Reply, Failure> {
        Instance::<P>::call(|instance| {
            let plugin = &instance.plugin;
            let [fold, subtract] =
                named([P::fold as fn(&P, &mut P::Acc, Event) -> Result<()>, P::subtract]);
            let mut accs = (0..stored.len())
                .map(|slot| stored.get(slot).map_or(Ok(Default::default()), decode))
                .collect::<Result<Vec<P::Acc>>>()?;
            let mut results = Column::with_capacity(rows.values.len());
            let (mut kept, mut copy) = (Column::with_capacity(accs.len()), Vec::new());
            for triple in plan.as_chunks::<12>().0 {
                let word = |index| u32::from_le_bytes(packed(triple, index));
                let (slot, argument) = (word(1) as usize, word(2) as usize);
                let event = || instance.take_event(rows, argument);
                match word(0) {
                    FOLD => fold(plugin, &mut accs[slot], event())?,
                    RESULT => results.push_json(&plugin.result(&accs[slot]))?,
                    SUBTRACT => subtract(plugin, &mut accs[slot], event())?,
                    KEEP => {
                        leave_row();
                        kept.push_stored(P::CODEC, &accs[slot])?;
                    }
                    EMPTY => accs[slot] = Default::default(),
                    // Through the stored form, so that `Acc` need not be `Clone`.
                    COPY => {
                        copy.clear();
                        P::CODEC.encode(&accs[argument], &mut copy)?;
                        accs[slot] = decode(&copy)?;
                    }
                    MOVE => accs.swap(slot, argument),
                    MERGE => {
                        let [acc, later] = accs.get_disjoint_mut([slot, argument])?;
                        plugin.merge(acc, later)?;
                    }
                    other => return Err(format!("unknown plan operation {other}").into()),
                }
            }
            Ok(aggregate::Reply { results, kept })
        })
    }
}

fn decode<A: DeserializeOwned>(stored: &[u8]) -> Result<A> {
    codec::decode(stored).map_err(|error| {
        let stored = wasmill_json::excerpt(&String::from_utf8_lossy(stored));
        format!("cannot read the stored accumulator {stored}: {error}").into()
    })
}

impl<P: Aggregate> migrate::Guest for ExportedAggregate<P> {
    fn run(stale: migrate::Stale, source: u32, target: u32) -> Result<Column, Failure> {
        Instance::<P>::call(|instance| {
            instance.plugin.migrations().run(P::STATE_VERSION, [source, target], stale)
        })
    }
}
