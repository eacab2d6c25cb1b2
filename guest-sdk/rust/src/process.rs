use crate::bindings::process::exports::wasmill::plugin::process;
use crate::bindings::types::{Batch, Emitted, Failure, Manifest, Setup};
use crate::bindings::{lifecycle, timers};
use crate::column::packed;
use crate::instance::Instance;
use crate::{Event, Output, Result};
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// Logic with free use of [`state`](crate::state) and timers. All records of a key reach one
/// partition of it.
///
/// Export it with [`export_process!`](crate::export_process).
pub trait Process: DeserializeOwned + 'static {
    /// Names the layout of the values in `state`. Raise it when they change their form.
    const STATE_VERSION: u32 = 1;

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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    /// The step's event time. A replay fires these at the same places.
    Event,
    /// The host's clock.
    Wall,
}

/// A timer that has fallen due.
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
pub struct Timers {
    now: i64,
    wall: i64,
    earliest_set: i64,
}

impl Timers {
    /// The time in this domain.
    pub fn now(&self, domain: Domain) -> i64 {
        match domain {
            Domain::Event => self.now,
            Domain::Wall => self.wall,
        }
    }

    /// Sets a timer. Setting the same one again changes nothing.
    pub fn set(&mut self, domain: Domain, at: i64, key: impl AsRef<[u8]>) {
        if domain == Domain::Event {
            self.earliest_set = self.earliest_set.min(at);
        }
        timers::set(domain.into(), at, key.as_ref());
    }

    /// Cancels a timer, if it is set.
    pub fn cancel(&mut self, domain: Domain, at: i64, key: impl AsRef<[u8]>) {
        timers::cancel(domain.into(), at, key.as_ref());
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
#[macro_export]
macro_rules! export_process {
    ($plugin:ty) => {
        $crate::export_part!(process, $crate::ExportedProcess<$plugin>);
    };
}

#[doc(hidden)]
pub struct ExportedProcess<P>(PhantomData<P>);

impl<P: Process> lifecycle::Guest for ExportedProcess<P> {
    fn init(setup: Setup) -> Result<Manifest, String> {
        Instance::init(setup, P::check_config)?;
        Ok(Manifest { state_version: P::STATE_VERSION, abilities: Vec::new() })
    }
}

impl<P: Process> process::Guest for ExportedProcess<P> {
    fn run(rows: Batch, clocks: Vec<u8>, wall: i64) -> Result<process::Progress, Failure> {
        Instance::<P>::call(|instance| {
            let mut emitted = Emitted::for_rows(&rows);
            let mut timers = Timers { now: 0, wall, earliest_set: i64::MAX };
            let mut taken = 0;
            while taken < rows.values.len() {
                timers.now = i64::from_le_bytes(packed(&clocks, taken));
                if timers.earliest_set.max(0) <= timers.now {
                    break;
                }
                let event = instance.take_event(&rows, taken);
                let mut out = Output { emitted: &mut emitted, event, branches: &instance.outputs };
                instance.plugin.process(event, &mut timers, &mut out)?;
                taken += 1;
            }
            Ok(process::Progress { emitted, taken: taken as u32 })
        })
    }

    fn fire(
        timer: Batch,
        domain: timers::Domain,
        at: i64,
        clocks: Vec<u8>,
        wall: i64,
    ) -> Result<Emitted, Failure> {
        Instance::<P>::call(|instance| {
            let mut emitted = Emitted::for_rows(&timer);
            let mut timers = Timers {
                now: i64::from_le_bytes(packed(&clocks, 0)),
                wall,
                earliest_set: i64::MAX,
            };
            let event = instance.take_event(&timer, 0);
            let domain = if domain == timers::Domain::Event { Domain::Event } else { Domain::Wall };
            let timer = Timer { key: event.key_bytes().unwrap_or_default(), at, domain };
            let mut out = Output { emitted: &mut emitted, event, branches: &instance.outputs };
            instance.plugin.on_timer(timer, &mut timers, &mut out)?;
            Ok(emitted)
        })
    }
}
