//! One instance's store: its limits, and what the host lends it for the length of a call.

use crate::abi::GuestFailure;
use crate::logging::Log;
use crate::wasi::Wasi;
use crate::{TICK, backtrace};
use std::sync::Arc;
use wasmill_engine::{Access, Cells, Column, Failure, Setup, State, Tables};
use wasmill_pipeline::{Limits, Op};
use wasmtime::{Engine, ResourceLimiter, Store, Trap};

const REPLY_BYTES_MAX: usize = 64 << 20;
const STATE_BYTES_PER_CALL_MAX: usize = 64 << 20;
const TABLE_ELEMENT_BYTES: usize = 16;

pub struct Guest {
    pub log: Option<Arc<Log>>,
    pub wasi: Option<Box<Wasi>>,
    pub limits: Limits,
    has_timers: bool,
    memory: usize,
    /// The step's state, moved in here because a store's data cannot borrow.
    lent: Option<(State, Access)>,
    state_bytes_max: usize,
    /// Those of the current call.
    pub tables: Tables,
    pub input_keys: Column,
    /// Why the call is being stopped, where the host or the guest has said so.
    pub failure: Option<Failure>,
}

impl Guest {
    pub fn store(engine: &Engine, setup: &Setup, log: Option<Arc<Log>>) -> Store<Guest> {
        let guest = Guest {
            log,
            wasi: None,
            limits: setup.limits,
            has_timers: setup.op == Op::Process,
            memory: 0,
            lent: None,
            state_bytes_max: 0,
            tables: Tables::default(),
            input_keys: Column::default(),
            failure: None,
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(REPLY_BYTES_MAX);
        store
    }

    /// Runs `call` within the limits. After a failure, the store must be dropped.
    pub fn enter<T>(
        store: &mut Store<Guest>,
        mut cells: Option<Cells>,
        call: impl FnOnce(&mut Store<Guest>) -> wasmtime::Result<T>,
    ) -> Result<T, Failure> {
        let guest = store.data_mut();
        guest.failure = None;
        if let Some(cells) = &mut cells {
            guest.state_bytes_max = cells.state.bytes() + STATE_BYTES_PER_CALL_MAX;
            guest.lent = Some((std::mem::take(cells.state), std::mem::take(cells.access)));
        }
        // One tick more, since the first may come at once.
        let ticks = guest.limits.time.as_millis().div_ceil(TICK.as_millis()) + 1;
        store.set_epoch_deadline(ticks as u64);
        let outcome = call(store);
        let guest = store.data_mut();
        if let (Some(cells), Some(lent)) = (cells, guest.lent.take()) {
            (*cells.state, *cells.access) = lent;
        }
        outcome.map_err(|error| {
            let mut failure = guest.failure.take().unwrap_or_else(|| guest.explain(&error));
            // A failed migration has its own.
            if let Some(cause) = failure.cause_mut().filter(|cause| cause.backtrace.is_empty()) {
                cause.backtrace = backtrace::of(&error);
            }
            failure
        })
    }

    fn explain(&self, error: &wasmtime::Error) -> Failure {
        match error.downcast_ref::<Trap>() {
            Some(Trap::Interrupt) => Failure::TimedOut(format!(
                "the plugin ran past its time limit of {:?}; if it is only slow, raise the step's `limits.time`",
                self.limits.time
).into()),
            Some(Trap::StackOverflow) => "the plugin overflowed its stack".to_owned().into(),
            Some(trap) => format!("the plugin crashed: {trap}").into(),
            None => format!("the call to the plugin failed: {}", error.root_cause()).into(),
        }
    }

    /// Gives an import the step's state. An error stops the guest.
    pub fn with_cells<T>(
        &mut self,
        act: impl FnOnce(&mut Cells) -> Result<T, Failure>,
    ) -> wasmtime::Result<T> {
        let outcome = match &mut self.lent {
            None => Err("the plugin used `state` where it has none: in a transform, a lookup, `init`, a migration or an unordered aggregate; an aggregate that needs it must not be declared unordered".to_owned().into()),
            Some((state, _)) if state.bytes() > self.state_bytes_max => {
                let limit = STATE_BYTES_PER_CALL_MAX >> 20;
                Err(format!("the plugin touched more than {limit} MiB of state in one call").into())
            }
            Some((state, access)) => act(&mut Cells { state, access }),
        };
        outcome.map_err(|failure| self.stop(failure))
    }

    pub fn with_tables<T>(
        &mut self,
        act: impl FnOnce(&Tables) -> Result<T, Failure>,
    ) -> wasmtime::Result<T> {
        act(&self.tables).map_err(|failure| self.stop(failure))
    }

    pub fn with_timers(
        &mut self,
        act: impl FnOnce(&mut Cells) -> Result<(), Failure>,
    ) -> wasmtime::Result<()> {
        if !self.has_timers {
            return Err(self.stop("only a step with op = \"process\" has timers".to_owned().into()));
        }
        self.with_cells(act)
    }

    fn stop(&mut self, failure: Failure) -> wasmtime::Error {
        self.failure = Some(failure);
        wasmtime::Error::msg("stopped by the host")
    }

    /// All of an instance's memories and tables count against one limit.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(bytes);
        if self.memory <= self.limits.memory {
            return Ok(true);
        }
        let limit = self.limits.memory >> 20;
        Err(self.stop(format!(
            "the plugin went past its memory limit of {limit} MiB; if it needs more, raise the step's `limits.memory`"
        ).into()))
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(TABLE_ELEMENT_BYTES))
    }

    fn instances(&self) -> usize {
        1000
    }

    fn tables(&self) -> usize {
        1000
    }

    /// Each reserves gigabytes of address space.
    fn memories(&self) -> usize {
        8
    }
}

impl From<GuestFailure> for Failure {
    fn from(GuestFailure { row, message }: GuestFailure) -> Failure {
        Failure::Record { row, cause: message.into() }
    }
}
