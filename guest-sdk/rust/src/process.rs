use crate::bindings::migrate::exports::wasmill::plugin::migrate;
use crate::bindings::packed;
use crate::bindings::process::exports::wasmill::plugin::process;
use crate::bindings::types::{Batch, Column, Emitted, Failure, Manifest, Setup};
use crate::bindings::{lifecycle, timers};
use crate::column::packed;
use crate::instance::{Instance, named};
use crate::rows::{Lists, Rows};
use crate::{Event, Migrations, Output, Pointer, Result, host};
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// Logic with free use of [`state`](crate::state) and timers. All records of a key reach one
/// partition of it.
///
/// Export it with [`export_process!`](crate::export_process).
///
/// ```
/// # use wasmill_sdk::*;
/// #[derive(serde::Deserialize)]
/// struct Remind {}
///
/// impl Process for Remind {
///     fn process(&self, event: Event, timers: &mut Timers, _: &mut Output) -> Result<()> {
///         timers.set(Domain::Event, event.timestamp() + 10, event.key()?);
///         Ok(())
///     }
///
///     fn on_timer(&self, timer: Timer, _: &mut Timers, out: &mut Output) -> Result<()> {
///         out.emit(&timer.at)?;
///         Ok(())
///     }
/// }
/// ```
pub trait Process: DeserializeOwned + 'static {
    /// Names the layout of the values in `state`. Raise it when they change their form.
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

    /// Handles one record.
    fn process(&self, event: Event, timers: &mut Timers, out: &mut Output) -> Result<()>;

    /// Handles a timer, after the record that moved the clock to it. What it emits has the timer's
    /// key, and the current time of its domain.
    fn on_timer(&self, _timer: Timer, _timers: &mut Timers, _out: &mut Output) -> Result<()> {
        Ok(())
    }
}

/// Which clock a timer goes by.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// timers.set(Domain::Wall, timers.now(Domain::Wall) + 5000, "flush");
/// # Ok(()) });
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    /// The step's event time. A replay fires these at the same places.
    Event,
    /// The host's clock.
    Wall,
}

/// A timer that has fallen due.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// let timer = Timer { key: b"ada", at: 61_000, domain: Domain::Event };
/// let overdue = timers.now(timer.domain) - timer.at;
/// # Ok(()) });
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Timer<'a> {
    /// The key that it was set with.
    pub key: &'a [u8],
    /// The time that it was set for. The clock may be well past it.
    pub at: i64,
    /// The clock that it went by.
    pub domain: Domain,
}

/// The step's clocks and timers, all in epoch milliseconds. Timers are kept as state is.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// timers.set(Domain::Event, event.timestamp() + 60_000, event.key()?);
/// # Ok(()) });
/// ```
pub struct Timers {
    now: i64,
    wall: i64,
    earliest_set: i64,
}

impl Timers {
    pub(crate) fn at(now: i64, wall: i64) -> Timers {
        Timers { now, wall, earliest_set: i64::MAX }
    }

    #[cfg(not(target_arch = "wasm32"))]
    pub(crate) fn advance(&mut self, domain: Domain, to: i64) {
        let clock = if domain == Domain::Event { &mut self.now } else { &mut self.wall };
        *clock = to.max(*clock);
    }

    /// The time in this domain.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(timers.now(Domain::Event), 1000);
    /// # Ok(()) });
    /// ```
    pub fn now(&self, domain: Domain) -> i64 {
        match domain {
            Domain::Event => self.now,
            Domain::Wall => self.wall,
        }
    }

    /// Sets a timer. Setting the same one again changes nothing.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// timers.set(Domain::Event, 61_000, "ada");
    /// # Ok(()) });
    /// ```
    pub fn set(&mut self, domain: Domain, at: i64, key: impl AsRef<[u8]>) {
        if domain == Domain::Event {
            self.earliest_set = self.earliest_set.min(at);
        }
        host::set(domain.into(), at, key.as_ref());
    }

    /// Cancels a timer, if it is set.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// timers.cancel(Domain::Event, 61_000, "ada");
    /// # Ok(()) });
    /// ```
    pub fn cancel(&mut self, domain: Domain, at: i64, key: impl AsRef<[u8]>) {
        host::cancel(domain.into(), at, key.as_ref());
    }
}

impl From<Domain> for timers::Domain {
    fn from(domain: Domain) -> timers::Domain {
        match domain {
            Domain::Event => timers::Domain::Event,
            Domain::Wall => timers::Domain::Wall,
        }
    }
}

/// Makes the crate a plugin that runs this [`Process`].
///
/// ```
/// # use wasmill_sdk::*;
/// # #[derive(serde::Deserialize)] struct Remind {} impl Process for Remind {
/// # fn process(&self, event: Event, timers: &mut Timers, _: &mut Output) -> Result<()> { Ok(timers.set(Domain::Event, event.timestamp() + 10, event.key()?)) }
/// # fn on_timer(&self, timer: Timer, _: &mut Timers, out: &mut Output) -> Result<()> { out.emit(&timer.at).map(drop) } }
/// wasmill_sdk::export_process!(Remind);
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! export_process {
    ($plugin:ty) => {
        $crate::export_part!($crate::ExportedProcess<$plugin>: process, migrate);
    };
}

#[doc(hidden)]
pub struct ExportedProcess<P>(PhantomData<P>);

impl<P: Process> lifecycle::Guest for ExportedProcess<P> {
    fn init(setup: Setup) -> Result<Manifest, String> {
        Instance::init(setup, P::check_config, P::declared_fields, |plugin| {
            plugin.migrations().manifest(P::STATE_VERSION, Vec::new())
        })
    }
}

impl<P: Process> process::Guest for ExportedProcess<P> {
    fn run(rows: Batch, clocks: Vec<u8>, wall: i64) -> Result<process::Progress, Failure> {
        Self::process(&rows.into(), &clocks, wall)
    }

    fn fire(
        timer: Batch,
        domain: timers::Domain,
        at: i64,
        clocks: Vec<u8>,
        wall: i64,
    ) -> Result<Emitted, Failure> {
        Instance::<P>::call(|instance| {
            let timer = timer.into();
            let mut emitted = Emitted::for_rows(&timer);
            let mut timers = Timers::at(i64::from_le_bytes(packed(&clocks, 0)), wall);
            let event = instance.take_event(&timer, 0);
            let domain = if domain == timers::Domain::Event { Domain::Event } else { Domain::Wall };
            let timer = Timer { key: event.key_bytes().unwrap_or_default(), at, domain };
            let mut out = Output { emitted: &mut emitted, event, branches: &instance.outputs };
            named(P::on_timer as fn(&P, Timer, &mut Timers, &mut Output) -> Result<()>)(
                &instance.plugin,
                timer,
                &mut timers,
                &mut out,
            )?;
            Ok(emitted)
        })
    }
}

impl<P: Process> packed::Guest for ExportedProcess<P> {
    fn fields() -> Vec<String> {
        Instance::<P>::fields()
    }

    fn run(lists: Vec<u8>) -> Result<packed::Answer, Failure> {
        let mut lists = Lists(&lists);
        let (rows, clocks) = (lists.rows(), lists.take());
        let progress = Self::process(&rows, clocks, i64::from_le_bytes(packed(lists.take(), 0)))?;
        Ok(packed::Answer::Process((progress.emitted, progress.taken)))
    }
}

impl<P: Process> ExportedProcess<P> {
    fn process(rows: &Rows, clocks: &[u8], wall: i64) -> Result<process::Progress, Failure> {
        Instance::<P>::call(|instance| {
            let mut emitted = Emitted::for_rows(rows);
            let mut timers = Timers::at(0, wall);
            let mut taken = 0;
            let process =
                named(P::process as fn(&P, Event, &mut Timers, &mut Output) -> Result<()>);
            while taken < rows.values.len() {
                timers.now = i64::from_le_bytes(packed(clocks, taken));
                if timers.earliest_set.max(0) <= timers.now {
                    break;
                }
                let event = instance.take_event(rows, taken);
                let mut out = Output { emitted: &mut emitted, event, branches: &instance.outputs };
                process(&instance.plugin, event, &mut timers, &mut out)?;
                taken += 1;
            }
            Ok(process::Progress { emitted, taken: taken as u32 })
        })
    }
}

impl<P: Process> migrate::Guest for ExportedProcess<P> {
    fn run(stale: migrate::Stale, source: u32, target: u32) -> Result<Column, Failure> {
        Instance::<P>::call(|instance| {
            instance.plugin.migrations().run(P::STATE_VERSION, [source, target], stale)
        })
    }
}
