use crate::Verbatim;
use crate::column::{JSON, decode, packed};
use crate::field::Field;
use crate::memo::small_number;
use crate::rows::Rows;
use crate::{Number, Pointer, Result};
use serde::Deserialize;

/// One input record. Nothing in it is decoded until asked for.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// let (user, time) = (event.key()?, event.timestamp());
/// let payment: Json = event.value()?;
/// # Ok(()) });
/// ```
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub(crate) batch: &'a Rows<'a>,
    pub(crate) names: &'a Names,
    pub(crate) row: usize,
}

/// What a call's numbers stand for.
#[derive(Default)]
pub(crate) struct Names {
    pub inputs: Vec<String>,
    pub fields: Vec<Pointer>,
}

/// The bounds of a window, in epoch milliseconds.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// let minutes = event.window().map(|Window { start, end }| (end - start) / 60_000);
/// # Ok(()) });
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    /// When it starts.
    pub start: i64,
    /// When it ends.
    pub end: i64,
}

impl<'a> Event<'a> {
    /// The value as any serde type. A `text` value reads as a string, a `bytes` value as bytes.
    /// A tombstone is an error: see [`is_tombstone`](Self::is_tombstone).
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// #[derive(serde::Deserialize)]
    /// struct Payment { amount: i64 }
    /// assert_eq!(event.value::<Payment>()?.amount, 30);
    /// # Ok(()) });
    /// ```
    pub fn value<T: Deserialize<'a>>(&self) -> Result<T> {
        let bytes = self.value_bytes().ok_or("the record is a tombstone")?;
        decode(self.batch.values.kinds[self.row], bytes)
    }

    /// The value as JSON to pass on, with every digit of its numbers. A tombstone is `null`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// out.emit(&[event.verbatim()?])?;
    /// # Ok(()) });
    /// ```
    pub fn verbatim(&self) -> Result<Verbatim> {
        match self.value_bytes() {
            None => Ok(Verbatim::default()),
            Some(_) if self.batch.values.kinds[self.row] == JSON => self.value(),
            Some(_) => Ok(serde_json::value::to_raw_value(self.value_text()?)?),
        }
    }

    /// One part of a JSON value, as any serde type. A place inside a null is null, and any other that is absent is an error.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(event.field::<u32>(&"/amount".parse()?)?, 30);
    /// # Ok(()) });
    /// ```
    pub fn field<T: Deserialize<'a>>(&self, pointer: &Pointer) -> Result<T> {
        if pointer.is_whole_value() {
            return self.value();
        }
        let read = match self.declared(pointer) {
            Some(field) => T::deserialize(field),
            None => serde_json::from_str(match pointer.require(self.value_text()?) {
                Err(_) if pointer.leads_into_null(self.value_text()?) => "null",
                found => found?,
            }),
        };
        read.map_err(|error| format!("at {pointer}: {error}").into())
    }

    /// Nothing unless the plugin has declared it, and the host has found it.
    #[inline]
    fn declared(&self, pointer: &Pointer) -> Option<Field<'a>> {
        let declared = &self.names.fields;
        let index = declared.iter().position(|it| it == pointer)?;
        Field::of(&self.batch.fields, self.row * declared.len() + index, self.value_bytes()?)
    }

    /// The exact number at `pointer`, which may be in a string. It is an error if none is there.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert!(event.number(&"/amount".parse()?)? > Number::from(29));
    /// # Ok(()) });
    /// ```
    pub fn number(&self, pointer: &Pointer) -> Result<Number> {
        match self.optional_number(pointer) {
            Ok(Some(number)) => Ok(number),
            // For its words.
            _ => Ok(pointer.number(self.value_text()?)?),
        }
    }

    /// As [`number`](Self::number), but `None` for a tombstone, a null or an empty string. A field
    /// that is absent is still an error.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let amount = event.optional_number(&"/amount".parse()?)?.unwrap_or_default();
    /// # Ok(()) });
    /// ```
    pub fn optional_number(&self, pointer: &Pointer) -> Result<Option<Number>> {
        match self.declared(pointer) {
            Some(Field { whole: Some(whole), .. }) => return Ok(Some(whole.into())),
            Some(field) => return Ok(pointer.optional_number_in(str::from_utf8(field.json)?)?),
            None => {}
        }
        let Some(json) = self.value_bytes() else { return Ok(None) };
        match small_number(pointer, json) {
            Some(small) => Ok(Some(small.into())),
            None => Ok(pointer.optional_number(str::from_utf8(json)?)?),
        }
    }

    fn value_text(&self) -> Result<&'a str> {
        let bytes = self.value_bytes().ok_or("the record is a tombstone")?;
        Ok(str::from_utf8(bytes)?)
    }

    /// The value as it came; `None` for a tombstone.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(event.value_bytes(), Some(&br#"{"amount":30}"#[..]));
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn value_bytes(&self) -> Option<&'a [u8]> {
        self.batch.values.get(self.row)
    }

    /// Whether the record has no value at all. An empty value and JSON's `null` are values.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert!(Input::tombstone("ada").event().is_tombstone());
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn is_tombstone(&self) -> bool {
        self.value_bytes().is_none()
    }

    /// The key. It is an error if the record has none, or if it is not UTF-8.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(event.key()?, "ada");
    /// # Ok(()) });
    /// ```
    pub fn key(&self) -> Result<&'a str> {
        let bytes = self.key_bytes().ok_or("the record has no key")?;
        Ok(str::from_utf8(bytes)?)
    }

    /// The key as it came, if there is one.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(event.key_bytes(), Some(&b"ada"[..]));
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn key_bytes(&self) -> Option<&'a [u8]> {
        self.batch.keys.get(self.row)
    }

    /// In an aggregate with `group_by`, the key that the record had before. Elsewhere it is the [`key`](Self::key).
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let order = Input::new("order-1", json!({ "shop": "berlin" })).grouped_by("berlin");
    /// assert_eq!((order.event().key()?, order.event().input_key()?), ("berlin", "order-1"));
    /// # Ok(()) });
    /// ```
    pub fn input_key(&self) -> Result<&'a str> {
        Ok(str::from_utf8(self.input_key_bytes().ok_or("the record had no key")?)?)
    }

    /// The same as it came, if there was one.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(event.input_key_bytes(), Some(&b"ada"[..]));
    /// # Ok(()) });
    /// ```
    pub fn input_key_bytes(&self) -> Option<&'a [u8]> {
        self.batch.input_key(self.row)
    }

    /// Event time, in epoch milliseconds.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(event.timestamp(), 1000);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn timestamp(&self) -> i64 {
        i64::from_le_bytes(packed(&self.batch.times, self.row))
    }

    /// The window that the record belongs to, if it has one.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let input = Input::new("ada", json!(1)).in_window(0, 10);
    /// assert_eq!(input.event().window(), Some(Window { start: 0, end: 10 }));
    /// # Ok(()) });
    /// ```
    pub fn window(&self) -> Option<Window> {
        let bound = |index| i64::from_le_bytes(packed(&self.batch.windows, index));
        (!self.batch.windows.is_empty())
            .then(|| Window { start: bound(self.row * 2), end: bound(self.row * 2 + 1) })
    }

    /// Which of the step's inputs the record came from, as the pipeline file names it.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(event.input(), "payments");
    /// # Ok(()) });
    /// ```
    pub fn input(&self) -> &'a str {
        &self.names.inputs[usize::from(self.batch.inputs[self.row])]
    }

    /// Random bits that are the same whenever this record is replayed: a hash of its key, value and time.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// if event.seed() % 100 == 0 {
    ///     out.keep();
    /// }
    /// # Ok(()) });
    /// ```
    pub fn seed(&self) -> u64 {
        let parts = [self.key_bytes(), self.value_bytes()].map(Option::unwrap_or_default);
        let bytes = parts.into_iter().flatten().copied().chain(self.timestamp().to_le_bytes());
        // FNV-1a, then SplitMix64's finish. Written out, since it must never change.
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        let hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        hash ^ (hash >> 31)
    }

    /// The headers in order, as names and values. A name may repeat, and a value may be null.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(event.headers().next(), Some(("trace", Some(&b"t1"[..]))));
    /// # Ok(()) });
    /// ```
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, Option<&'a [u8]>)> + use<'a> {
        fn take<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
            let length = u32::from_le_bytes(*rest.first_chunk()?);
            *rest = &rest[4..];
            match length {
                u32::MAX => Some(None),
                _ => rest.split_off(..length as usize).map(Some),
            }
        }
        let mut rest = self.batch.headers.get(self.row).unwrap_or_default();
        std::iter::from_fn(move || {
            let name = str::from_utf8(take(&mut rest)??).ok()?;
            Some((name, take(&mut rest)?))
        })
    }

    /// The value of the last header with this name.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(event.header("trace"), Some(&b"t1"[..]));
    /// # Ok(()) });
    /// ```
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.headers().filter(|header| header.0 == name).last()?.1
    }
}
