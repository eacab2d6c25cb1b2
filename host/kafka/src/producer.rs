//! A producer whose queue may be full, and whose deliveries may fail.

use crate::context::{self, Undelivered};
use crate::ffi::{self, Outlet};
use crate::handle::ProducerHandle;
use crate::policy::{STALL_MAX, classify, explain, failed_to};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{Producer as _, PurgeConfig};
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use wasmill_engine::{Record, Records};
use wasmill_runtime::{Error, Result};

/// rdkafka's own flush waits in steps of 100 ms, and its poll spins through the last millisecond.
const PAUSE: Duration = Duration::from_micros(500);
/// A flush ends all lingering, but only while it lasts, and it wakes the thread of every broker.
const FLUSH: Duration = Duration::from_millis(1);
const FLUSH_INTERVAL: Duration = Duration::from_millis(5);

pub(crate) struct Producer {
    outlets: Vec<(String, Outlet)>,
    flushed_at: Cell<Instant>,
    /// Last, so that it outlives the outlets.
    pub client: Arc<ProducerHandle>,
}

impl Producer {
    pub fn new(client: ProducerHandle) -> Producer {
        Producer {
            outlets: Vec::new(),
            flushed_at: Instant::now().into(),
            client: Arc::new(client),
        }
    }

    /// The number by which to send to the topic.
    pub fn outlet(&mut self, topic: &str) -> Result<usize> {
        if let Some(known) = self.outlets.iter().position(|(name, _)| name == topic) {
            return Ok(known);
        }
        let outlet = Outlet::open(self.client.client(), topic)
            .map_err(|code| classify(&format!("write to `{topic}`"), code))?;
        self.outlets.push((topic.to_owned(), outlet));
        Ok(self.outlets.len() - 1)
    }

    pub fn append(&mut self, topic: &str, records: &[(String, Option<Vec<u8>>)]) -> Result<()> {
        let outlet = self.outlet(topic)?;
        for (index, (key, value)) in records.iter().enumerate() {
            let (key, value) = (Some(key.as_bytes()), value.as_deref());
            self.send(outlet, &Record { partition: Some(0), key, value, ..Record::default() })?;
            // A partition keeps batches in order only for a producer that it knows.
            if index == 0 {
                self.drain()?;
            }
        }
        self.drain()
    }

    pub fn send(&self, outlet: usize, record: &Record) -> Result<()> {
        let ((topic, outlet), mut full_since) = (&self.outlets[outlet], None);
        while let Err(code) = outlet.send(record) {
            self.await_room(topic, code, &mut full_since)?;
        }
        Ok(())
    }

    /// Sends records that are all for one partition of a changelog, and notes where that then ends.
    pub fn send_changes(
        &self,
        outlet: usize,
        records: &Records,
        mut run: Range<usize>,
    ) -> Result<()> {
        let ((topic, outlet), first, mut full_since) =
            (&self.outlets[outlet], records.get(run.start), None);
        let (partition, tag) = (first.partition.unwrap_or(0), context::tracking(first.topic));
        while let Err((taken, code)) =
            outlet.send_run(partition, run.clone().map(|index| records.get(index)), tag)
        {
            run.start += taken;
            full_since = full_since.filter(|_| taken == 0);
            self.await_room(topic, code, &mut full_since)?;
        }
        Ok(())
    }

    fn await_room(&self, topic: &str, code: Code, full_since: &mut Option<Instant>) -> Result<()> {
        self.check_deliveries()?;
        if code != Code::QueueFull
            || full_since.get_or_insert_with(Instant::now).elapsed() > STALL_MAX
        {
            return Err(classify(&format!("write to `{topic}`"), code));
        }
        self.serve_or_pause();
        Ok(())
    }

    /// Serves the delivery reports that have come, and returns whether any had.
    pub fn serve(&self) -> bool {
        let in_flight = || self.client.in_flight_count();
        let reports = || self.client.context().reports.load(Ordering::Relaxed);
        let (first, mut before) = (reports(), i32::MAX);
        while in_flight() < before {
            before = in_flight();
            self.client.poll(Duration::ZERO);
        }
        reports() > first
    }

    pub fn serve_or_pause(&self) {
        if !self.serve() {
            self.pause();
        }
    }

    /// Whoever waits for deliveries has nothing more to add to a batch.
    fn pause(&self) {
        match self.flushed_at.get().elapsed() < FLUSH_INTERVAL {
            true => std::thread::sleep(PAUSE),
            false => self.end_lingering(),
        }
    }

    pub fn end_lingering(&self) {
        ffi::flush(self.client.client(), FLUSH);
        self.flushed_at.set(Instant::now());
    }

    pub fn drain(&self) -> Result<()> {
        let mut served_at = Instant::now();
        while self.client.in_flight_count() > 0 {
            if self.serve() {
                served_at = Instant::now();
            } else if served_at.elapsed() > STALL_MAX {
                let reason = self.client.context().last_error.lock().take().map(|(_, it)| it);
                return Err(explain("deliver records", Code::RequestTimedOut, reason.as_deref()));
            } else {
                self.pause();
            }
            self.check_deliveries()?;
        }
        self.check_deliveries()
    }

    fn check_deliveries(&self) -> Result<()> {
        match self.client.context().undelivered.lock().clone() {
            Some((topic, Undelivered::Failed(error))) => {
                Err(failed_to(&format!("write to `{topic}`"))(error))
            }
            Some((topic, Undelivered::Overtaken)) => Err(Error::retry(format!(
                "cannot write to `{topic}`: the broker accepted a batch without confirming the one before it"
            ))),
            None => Ok(()),
        }
    }
}

impl Drop for Producer {
    /// Its client is closed some time later, and must not write after its successor has.
    fn drop(&mut self) {
        self.client.purge(PurgeConfig::default().queue().inflight().non_blocking());
    }
}
