use crate::bindings::types::{Column, Emitted};
use crate::column::{BYTES, NULL, SAME, TEXT, push_header};
use crate::rows::Rows;
use crate::{Event, Result};
use serde::Serialize;

impl Emitted {
    pub(crate) fn for_rows(rows: &Rows) -> Emitted {
        let count = rows.values.len();
        let mut emitted = Emitted {
            keys: Column::with_capacity(count),
            values: Column::with_capacity(count),
            headers: Column::with_capacity(count),
            times: Vec::with_capacity(count * 8),
            origins: Vec::with_capacity(count * 4),
            branches: Vec::with_capacity(count),
        };
        emitted.values.data.reserve(rows.values.data.len());
        emitted
    }
}

/// Where a plugin puts its records. Each starts as a copy of the input record, and can
/// then be changed: `out.emit(&count)?.key(word)`.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// out.keep();
/// out.emit(&1)?.key("all");
/// # Ok(()) });
/// ```
pub struct Output<'a> {
    pub(crate) emitted: &'a mut Emitted,
    pub(crate) event: Event<'a>,
    pub(crate) branches: &'a [String],
}

impl Output<'_> {
    /// Emits the input record as it is. Its value is not copied.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.keep();
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn keep(&mut self) -> Record<'_> {
        self.emitted.values.end_row(SAME);
        self.finish_row()
    }

    /// Emits a record with this value, as JSON.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.emit(&json!({ "user": event.key()? }))?;
    /// # Ok(()) });
    /// ```
    pub fn emit(&mut self, value: &impl Serialize) -> Result<Record<'_>> {
        self.emitted.values.push_json(value)?;
        Ok(self.finish_row())
    }

    /// Emits a record whose value is plain text.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.emit_text("seen");
    /// # Ok(()) });
    /// ```
    pub fn emit_text(&mut self, text: &str) -> Record<'_> {
        self.emitted.values.push(TEXT, text.as_bytes());
        self.finish_row()
    }

    /// Emits a record whose value is raw bytes.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.emit_bytes(&30u64.to_be_bytes());
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn emit_bytes(&mut self, bytes: &[u8]) -> Record<'_> {
        self.emitted.values.push(BYTES, bytes);
        self.finish_row()
    }

    /// Emits a record with no value.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.emit_tombstone();
    /// # Ok(()) });
    /// ```
    pub fn emit_tombstone(&mut self) -> Record<'_> {
        self.emitted.values.end_row(NULL);
        self.finish_row()
    }

    /// Whether the step lists this branch in its `outputs`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert!(out.has_branch("large"));
    /// # Ok(()) });
    /// ```
    pub fn has_branch(&self, name: &str) -> bool {
        self.branches.iter().any(|branch| branch == name)
    }

    #[inline]
    fn finish_row(&mut self) -> Record<'_> {
        let emitted = &mut *self.emitted;
        emitted.keys.end_row(SAME);
        emitted.headers.end_row(SAME);
        emitted.times.extend(self.event.timestamp().to_le_bytes());
        emitted.origins.extend((self.event.row as u32).to_le_bytes());
        emitted.branches.push(0);
        Record { emitted, event: self.event, branches: self.branches }
    }
}

/// The record just emitted.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// out.keep().key("bo").header("checked", "yes").branch("large")?;
/// # Ok(()) });
/// ```
pub struct Record<'a> {
    emitted: &'a mut Emitted,
    event: Event<'a>,
    branches: &'a [String],
}

impl Record<'_> {
    /// Gives it another key. The step must say `rekeys = true`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.keep().key("bo");
    /// # Ok(()) });
    /// ```
    pub fn key(self, key: &str) -> Self {
        self.emitted.keys.pop();
        self.emitted.keys.push(TEXT, key.as_bytes());
        self
    }

    /// As [`key`](Self::key), for a key that is not text.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.keep().key_bytes(&7u32.to_be_bytes());
    /// # Ok(()) });
    /// ```
    pub fn key_bytes(self, key: &[u8]) -> Self {
        self.emitted.keys.pop();
        self.emitted.keys.push(BYTES, key);
        self
    }

    /// Gives it another event time, in epoch milliseconds.
    /// To set an earlier one ahead of a step that goes by time, the step must say `retimes = true`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.keep().timestamp(event.timestamp() + 500);
    /// # Ok(()) });
    /// ```
    pub fn timestamp(self, timestamp: i64) -> Self {
        if let Some(last) = self.emitted.times.last_chunk_mut() {
            *last = timestamp.to_le_bytes();
        }
        self
    }

    /// Adds a header after those that it has.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.keep().header("checked", "yes");
    /// # Ok(()) });
    /// ```
    pub fn header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let headers = &mut self.emitted.headers;
        let last = headers.len() - 1;
        let so_far = match headers.kinds[last] {
            SAME => self.event.batch.headers.get(self.event.row),
            _ => headers.get(last),
        };
        let mut packed = so_far.unwrap_or_default().to_vec();
        push_header(&mut packed, name, value.as_ref());
        headers.pop();
        headers.push(BYTES, &packed);
        self
    }

    /// Sends it to one of the step's `outputs`, in place of the main output.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.keep().branch("large")?;
    /// assert!(out.keep().branch("other").is_err());
    /// # Ok(()) });
    /// ```
    pub fn branch(self, name: &str) -> Result<Self> {
        let index = (self.branches.iter().position(|branch| branch == name))
            .ok_or_else(|| format!("no branch `{name}`: add it to the step's `outputs`"))?;
        if let Some(last) = self.emitted.branches.last_mut() {
            *last = u8::try_from(index + 1)?;
        }
        Ok(self)
    }
}
