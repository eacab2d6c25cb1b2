use crate::bindings::join::exports::wasmill::plugin::join;
use crate::bindings::lifecycle;
use crate::bindings::migrate::exports::wasmill::plugin::migrate;
use crate::bindings::packed;
use crate::bindings::types::{Batch, Column, Failure, Manifest, Setup};
use crate::column::{NULL, packed};
use crate::instance::{Instance, enter_row, named};
use crate::rows::{Lists, Rows};
use crate::{Event, Migrations, Pointer, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// Combines the pairs of records that the host has matched.
///
/// Export it with [`export_join!`](crate::export_join).
///
/// ```
/// # use wasmill_sdk::*;
/// #[derive(serde::Deserialize)]
/// struct Unmatched {}
///
/// impl Join for Unmatched {
///     fn join(&self, left: Option<Event>, right: Option<Event>) -> Result<Option<impl serde::Serialize>> {
///         left.filter(|_| right.is_none()).map(|left| left.verbatim()).transpose()
///     }
/// }
/// ```
pub trait Join: DeserializeOwned + 'static {
    /// Names the layout of the values in `state`, if it uses that.
    const STATE_VERSION: u32 = 1;

    /// How stored values go between earlier state versions and this one.
    fn migrations(&self) -> Migrations {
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

    /// The result's value, or `None` to drop the pair. A side is missing only where the join's
    /// `type` keeps the other one without a partner.
    fn join(&self, left: Option<Event>, right: Option<Event>) -> Result<Option<impl Serialize>>;
}

/// Makes the crate a plugin that runs this [`Join`].
///
/// ```
/// # use wasmill_sdk::*;
/// # #[derive(serde::Deserialize)] struct Unmatched {} impl Join for Unmatched {
/// # fn join(&self, left: Option<Event>, right: Option<Event>) -> Result<Option<impl serde::Serialize>> {
/// # left.filter(|_| right.is_none()).map(|left| left.verbatim()).transpose() } }
/// wasmill_sdk::export_join!(Unmatched);
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! export_join {
    ($plugin:ty) => {
        $crate::export_part!($crate::ExportedJoin<$plugin>: join, migrate);
    };
}

#[doc(hidden)]
pub struct ExportedJoin<P>(PhantomData<P>);

impl<P: Join> lifecycle::Guest for ExportedJoin<P> {
    fn init(setup: Setup) -> Result<Manifest, String> {
        Instance::init(setup, P::check_config, P::declared_fields, |plugin| {
            plugin.migrations().manifest(P::STATE_VERSION, Vec::new())
        })
    }
}

impl<P: Join> join::Guest for ExportedJoin<P> {
    fn run(left: Batch, right: Batch, pairs: Vec<u8>) -> Result<Column, Failure> {
        Self::join(&left.into(), &right.into(), &pairs)
    }
}

impl<P: Join> packed::Guest for ExportedJoin<P> {
    fn fields() -> Vec<String> {
        Instance::<P>::fields()
    }

    fn run(lists: Vec<u8>) -> Result<packed::Answer, Failure> {
        let mut lists = Lists(&lists);
        Self::join(&lists.rows(), &lists.rows(), lists.take()).map(packed::Answer::Join)
    }
}

impl<P: Join> ExportedJoin<P> {
    fn join(left: &Rows, right: &Rows, pairs: &[u8]) -> Result<Column, Failure> {
        Instance::<P>::call(|instance| {
            let pairs = pairs.as_chunks::<8>().0;
            let mut results = Column::with_capacity(pairs.len());
            for (number, pair) in pairs.iter().enumerate() {
                let [left, right] = [(left, 0), (right, 1)].map(|(batch, side)| {
                    let row = u32::from_le_bytes(packed(pair, side));
                    (row != u32::MAX).then(|| instance.take_event(batch, row as usize))
                });
                enter_row(number);
                match named(P::join)(&instance.plugin, left, right)? {
                    Some(value) => results.push_json(&value)?,
                    None => results.end_row(NULL),
                }
            }
            Ok(results)
        })
    }
}

impl<P: Join> migrate::Guest for ExportedJoin<P> {
    fn run(stale: migrate::Stale, source: u32, target: u32) -> Result<Column, Failure> {
        Instance::<P>::call(|instance| {
            instance.plugin.migrations().run(P::STATE_VERSION, [source, target], stale)
        })
    }
}
