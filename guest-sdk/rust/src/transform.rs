use crate::bindings::lifecycle;
use crate::bindings::packed;
use crate::bindings::transform::exports::wasmill::plugin::transform;
use crate::bindings::types::{Batch, Emitted, Failure, Manifest, Setup};
use crate::instance::{Instance, named};
use crate::rows::{Lists, Rows};
use crate::{Event, Migrations, Output, Pointer, Result};
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// Turns each record into any number of records: a filter, a map, a flat-map or a router.
///
/// Export it with [`export_transform!`](crate::export_transform).
///
/// ```
/// # use wasmill_sdk::*;
/// #[derive(serde::Deserialize)]
/// struct Scale {
///     by: i64,
/// }
///
/// impl Transform for Scale {
///     fn check_config(&self) -> Result<()> {
///         if self.by == 0 { Err("`by` cannot be 0".into()) } else { Ok(()) }
///     }
///
///     fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
///         out.emit(&(event.value::<i64>()? * self.by))?;
///         Ok(())
///     }
/// }
/// ```
pub trait Transform: DeserializeOwned + 'static {
    /// The parts of a JSON value that it reads with [`Event::field`] or [`Event::number`], up to 32. The host then
    /// finds them as it checks the record, so the plugin parses nothing. It may still read any other.
    fn declared_fields(&self) -> Vec<Pointer> {
        Vec::new()
    }

    /// Refuses a config that deserialized but makes no sense.
    fn check_config(&self) -> Result<()> {
        Ok(())
    }

    /// Handles one record. To drop it, emit nothing.
    fn apply(&self, event: Event, out: &mut Output) -> Result<()>;
}

/// Makes the crate a plugin that runs this [`Transform`].
///
/// ```
/// # use wasmill_sdk::*;
/// # #[derive(serde::Deserialize)] struct Scale { by: i64 } impl Transform for Scale {
/// # fn apply(&self, event: Event, out: &mut Output) -> Result<()> { out.emit(&(event.value::<i64>()? * self.by)).map(drop) } }
/// wasmill_sdk::export_transform!(Scale);
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! export_transform {
    ($plugin:ty) => {
        $crate::export_part!($crate::ExportedTransform<$plugin>: transform);
    };
}

#[doc(hidden)]
pub struct ExportedTransform<P>(PhantomData<P>);

impl<P: Transform> lifecycle::Guest for ExportedTransform<P> {
    fn init(setup: Setup) -> Result<Manifest, String> {
        Instance::init(setup, P::check_config, P::declared_fields, |_| {
            Migrations::<()>::new().manifest(1, Vec::new())
        })
    }
}

impl<P: Transform> transform::Guest for ExportedTransform<P> {
    fn run(rows: Batch) -> Result<Emitted, Failure> {
        Self::apply(&rows.into())
    }
}

impl<P: Transform> packed::Guest for ExportedTransform<P> {
    fn fields() -> Vec<String> {
        Instance::<P>::fields()
    }

    fn run(lists: Vec<u8>) -> Result<packed::Answer, Failure> {
        let mut lists = Lists(&lists);
        Self::apply(&lists.rows()).map(packed::Answer::Transform)
    }
}

impl<P: Transform> ExportedTransform<P> {
    fn apply(rows: &Rows) -> Result<Emitted, Failure> {
        Instance::<P>::call(|instance| {
            let mut emitted = Emitted::for_rows(rows);
            let apply = named(P::apply as fn(&P, Event, &mut Output) -> Result<()>);
            for row in 0..rows.values.len() {
                let event = instance.take_event(rows, row);
                let mut out = Output { emitted: &mut emitted, event, branches: &instance.outputs };
                apply(&instance.plugin, event, &mut out)?;
            }
            Ok(emitted)
        })
    }
}
