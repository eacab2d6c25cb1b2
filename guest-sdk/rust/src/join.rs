use crate::bindings::join::exports::wasmill::plugin::join;
use crate::bindings::lifecycle;
use crate::bindings::types::{Batch, Column, Failure, Manifest, Setup};
use crate::column::{NULL, packed};
use crate::instance::{Instance, enter_row};
use crate::{Event, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// Combines the pairs of records that the host has matched.
///
/// Export it with [`export_join!`](crate::export_join).
pub trait Join: DeserializeOwned + 'static {
    /// Names the layout of the values in `state`, if it uses that.
    const STATE_VERSION: u32 = 1;

    /// Refuses a config that deserialized but makes no sense.
    fn check_config(&self) -> Result<()> {
        Ok(())
    }

    /// The result's value, or `None` to drop the pair. A side is missing only where the join's
    /// `type` keeps the other one without a partner.
    fn join(&self, left: Option<Event>, right: Option<Event>) -> Result<Option<impl Serialize>>;
}

/// Makes the crate a plugin that runs this [`Join`].
#[macro_export]
macro_rules! export_join {
    ($plugin:ty) => {
        $crate::export_part!(join, $crate::ExportedJoin<$plugin>);
    };
}

#[doc(hidden)]
pub struct ExportedJoin<P>(PhantomData<P>);

impl<P: Join> lifecycle::Guest for ExportedJoin<P> {
    fn init(setup: Setup) -> Result<Manifest, String> {
        Instance::init(setup, P::check_config)?;
        Ok(Manifest { state_version: P::STATE_VERSION, abilities: Vec::new() })
    }
}

impl<P: Join> join::Guest for ExportedJoin<P> {
    fn run(left: Batch, right: Batch, pairs: Vec<u8>) -> Result<Column, Failure> {
        Instance::<P>::call(|instance| {
            let pairs = pairs.as_chunks::<8>().0;
            let mut results = Column::with_capacity(pairs.len());
            for (number, pair) in pairs.iter().enumerate() {
                let [left, right] = [(&left, 0), (&right, 1)].map(|(batch, side)| {
                    let row = u32::from_le_bytes(packed(pair, side));
                    (row != u32::MAX).then(|| instance.take_event(batch, row as usize))
                });
                enter_row(number);
                match instance.plugin.join(left, right)? {
                    Some(value) => results.push_json(&value)?,
                    None => results.end_row(NULL),
                }
            }
            Ok(results)
        })
    }
}
