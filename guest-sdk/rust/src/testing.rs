//! Runs a plugin's logic in a plain `cargo test`, with no Wasm and no host. For windows, matching
//! and whole pipelines, use `wasmill test`.

use crate::bindings::types::{Batch, Column, Emitted};
use crate::column::{self, BYTES, JSON, NULL, SAME, TEXT, packed};
use crate::event::Names;
use crate::rows::{ColumnIn, Rows};
use crate::{
    Aggregate, Domain, Event, Join, Json, Migrations, Output, Process, Result, Timer, Timers,
    Transform, codec, host,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A record to give to a plugin.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// let payment = Input::new("ada", json!({ "amount": 30 })).at(1000);
/// # Ok(()) });
/// ```
pub struct Input {
    batch: Rows<'static>,
    names: Names,
}

fn single(kind: u8, bytes: &[u8]) -> Column {
    let mut column = Column::with_capacity(1);
    column.push(kind, bytes);
    column
}

impl Input {
    /// With this JSON value, at time 0.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(Input::new("ada", json!(30)).event().value::<i64>()?, 30);
    /// # Ok(()) });
    /// ```
    pub fn new(key: &str, value: Json) -> Input {
        Input::of(key.as_bytes(), single(JSON, value.to_string().as_bytes()))
    }

    /// As from a source with `format = "text"`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(Input::text("ada", "hello").event().value::<&str>()?, "hello");
    /// # Ok(()) });
    /// ```
    pub fn text(key: &str, value: &str) -> Input {
        Input::of(key.as_bytes(), single(TEXT, value.as_bytes()))
    }

    /// As from a source with `format = "bytes"`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(Input::bytes("ada", &[1]).event().value::<&[u8]>()?, [1]);
    /// # Ok(()) });
    /// ```
    pub fn bytes(key: &str, value: &[u8]) -> Input {
        Input::of(key.as_bytes(), single(BYTES, value))
    }

    /// With no value.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert!(Input::tombstone("ada").event().is_tombstone());
    /// # Ok(()) });
    /// ```
    pub fn tombstone(key: &str) -> Input {
        Input::of(key.as_bytes(), single(NULL, &[]))
    }

    fn of(key: &[u8], values: Column) -> Input {
        let (keys, headers) = (single(TEXT, key), single(BYTES, &[]));
        let (times, windows, inputs) = (vec![0; 8], Vec::new(), vec![0]);
        Input {
            batch: Batch { keys, values, headers, times, windows, inputs }.into(),
            names: Names::default(),
        }
        .by_way_of("in")
    }

    /// Sets its event time.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(Input::tombstone("ada").at(5).event().timestamp(), 5);
    /// # Ok(()) });
    /// ```
    pub fn at(mut self, timestamp: i64) -> Input {
        self.batch.times = timestamp.to_le_bytes().to_vec().into();
        self
    }

    /// Adds a header.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert!(Input::tombstone("ada").with_header("trace", "t1").event().header("trace").is_some());
    /// # Ok(()) });
    /// ```
    pub fn with_header(mut self, name: &str, value: impl AsRef<[u8]>) -> Input {
        column::push_header(self.batch.headers.data.to_mut(), name, value.as_ref());
        self.batch.headers = single(BYTES, &self.batch.headers.data).into();
        self
    }

    /// Puts it in a window.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert!(Input::tombstone("ada").in_window(0, 10).event().window().is_some());
    /// # Ok(()) });
    /// ```
    pub fn in_window(mut self, start: i64, end: i64) -> Input {
        self.batch.windows = [start, end].map(i64::to_le_bytes).concat().into();
        self
    }

    /// Gives it the key of its group, as a step's `group_by` does.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(Input::tombstone("ada").grouped_by("de").event().input_key()?, "ada");
    /// # Ok(()) });
    /// ```
    pub fn grouped_by(mut self, group: &str) -> Input {
        self.batch.input_keys = single(TEXT, &self.batch.keys.data).into();
        self.batch.keys = single(TEXT, group.as_bytes()).into();
        self
    }

    /// Names the step's input that it comes from.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(Input::tombstone("ada").by_way_of("refunds").event().input(), "refunds");
    /// # Ok(()) });
    /// ```
    pub fn by_way_of(self, input: &str) -> Input {
        Input { names: Names { inputs: vec![input.into()], ..self.names }, ..self }
    }

    /// As a plugin sees it.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// assert_eq!(Input::tombstone("ada").event().key()?, "ada");
    /// # Ok(()) });
    /// ```
    pub fn event(&self) -> Event<'_> {
        Event { batch: &self.batch, names: &self.names, row: 0 }
    }
}

/// A record that a plugin has emitted.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// # #[derive(serde::Deserialize)] struct Scale { by: i64 } impl Transform for Scale {
/// # fn apply(&self, event: Event, out: &mut Output) -> Result<()> { out.emit(&(event.value::<i64>()? * self.by)).map(drop) } }
/// let emitted = Harness::new().apply(&Scale { by: 2 }, &[Input::new("ada", json!(3)).with_header("a", "b")])?;
/// let Emission { key, headers, branch, .. } = &emitted[0];
/// assert_eq!((&key[..], &headers[0].1[..], branch), ("ada", "b", &None));
/// # Ok(()) });
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Emission {
    /// Its key, as text.
    pub key: String,
    /// Text is a string, bytes are a list of numbers, and a tombstone is null.
    pub value: Json,
    /// Its event time.
    pub timestamp: i64,
    /// Its headers, as text.
    pub headers: Vec<(String, String)>,
    /// Nothing for the main output.
    pub branch: Option<String>,
}

/// Stands in for the host. [`state`](crate::state) and timers start empty, and belong to the thread.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// # #[derive(serde::Deserialize)] struct Total {} impl Aggregate for Total { type Acc = i64;
/// # fn fold(&self, total: &mut i64, event: Event) -> Result<()> { *total += event.value::<i64>()?; Ok(()) }
/// # fn result(&self, total: &i64) -> impl serde::Serialize { total } }
/// assert_eq!(Harness::new().fold(&Total {}, &[Input::new("ada", json!(3))])?, 3);
/// # Ok(()) });
/// ```
pub struct Harness {
    branches: Vec<String>,
    timers: Timers,
}

impl Default for Harness {
    fn default() -> Harness {
        Harness::new()
    }
}

impl Harness {
    /// With both clocks at 0.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let mut harness = Harness::new();
    /// # Ok(()) });
    /// ```
    pub fn new() -> Harness {
        host::reset();
        Harness { branches: Vec::new(), timers: Timers::at(0, 0) }
    }

    /// As for a step with these `outputs`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let mut harness = Harness::new().with_branches(&["large", "small"]);
    /// # Ok(()) });
    /// ```
    pub fn with_branches(self, names: &[&str]) -> Harness {
        Harness { branches: names.iter().map(|&name| name.into()).collect(), ..self }
    }

    /// Sets a row of a [`Table`](crate::Table).
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let mut harness = Harness::new().with_row("limits", "ada", json!(50));
    /// # Ok(()) });
    /// ```
    pub fn with_row(self, table: &str, key: &str, value: Json) -> Harness {
        host::tables::put(table, key, value.to_string());
        self
    }

    /// Folds all into one accumulator, which is stored after each, and gives its result.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # #[derive(serde::Deserialize)] struct Total {} impl Aggregate for Total { type Acc = i64;
    /// # fn fold(&self, total: &mut i64, event: Event) -> Result<()> { *total += event.value::<i64>()?; Ok(()) }
    /// # fn result(&self, total: &i64) -> impl serde::Serialize { total } }
    /// let inputs = [3, 4].map(|amount| Input::new("ada", json!(amount)));
    /// assert_eq!(Harness::new().fold(&Total {}, &inputs)?, 7);
    /// # Ok(()) });
    /// ```
    pub fn fold<P: Aggregate>(&mut self, plugin: &P, inputs: &[Input]) -> Result<Json> {
        let mut acc = P::Acc::default();
        for input in inputs {
            plugin.fold(&mut acc, input.event())?;
            let mut stored = Vec::new();
            P::CODEC.encode(&acc, &mut stored)?;
            acc = codec::decode(&stored)?;
        }
        Ok(serde_json::to_value(plugin.result(&acc))?)
    }

    /// What a transform emits for these.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # #[derive(serde::Deserialize)] struct Scale { by: i64 } impl Transform for Scale {
    /// # fn apply(&self, event: Event, out: &mut Output) -> Result<()> { out.emit(&(event.value::<i64>()? * self.by)).map(drop) } }
    /// assert_eq!(Harness::new().apply(&Scale { by: 2 }, &[Input::new("ada", json!(3))])?[0].value, 6);
    /// # Ok(()) });
    /// ```
    pub fn apply(&mut self, plugin: &impl Transform, inputs: &[Input]) -> Result<Vec<Emission>> {
        let mut all = Vec::new();
        for input in inputs {
            all.extend(self.capture(input, |event, _, out| plugin.apply(event, out))?);
        }
        Ok(all)
    }

    /// What a join makes of one pair.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # #[derive(serde::Deserialize)] struct Unmatched {} impl Join for Unmatched {
    /// # fn join(&self, left: Option<Event>, right: Option<Event>) -> Result<Option<impl serde::Serialize>> {
    /// # left.filter(|_| right.is_none()).map(|left| left.verbatim()).transpose() } }
    /// let order = Input::new("ada", json!(3));
    /// assert_eq!(Harness::new().join(&Unmatched {}, Some(&order), None)?, Some(json!(3)));
    /// # Ok(()) });
    /// ```
    pub fn join(
        &mut self,
        plugin: &impl Join,
        left: Option<&Input>,
        right: Option<&Input>,
    ) -> Result<Option<Json>> {
        let value = plugin.join(left.map(Input::event), right.map(Input::event))?;
        Ok(value.map(serde_json::to_value).transpose()?)
    }

    /// What a process emits for these, and for the event-time timers that they bring due.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # #[derive(serde::Deserialize)] struct Remind {} impl Process for Remind {
    /// # fn process(&self, event: Event, timers: &mut Timers, _: &mut Output) -> Result<()> { Ok(timers.set(Domain::Event, event.timestamp() + 10, event.key()?)) }
    /// # fn on_timer(&self, timer: Timer, _: &mut Timers, out: &mut Output) -> Result<()> { out.emit(&timer.at).map(drop) } }
    /// let inputs = [0, 12].map(|time| Input::tombstone("ada").at(time));
    /// assert_eq!(Harness::new().process(&Remind {}, &inputs)?[0].value, 10);
    /// # Ok(()) });
    /// ```
    pub fn process(&mut self, plugin: &impl Process, inputs: &[Input]) -> Result<Vec<Emission>> {
        let mut all = Vec::new();
        for input in inputs {
            let time = input.event().timestamp();
            self.timers.advance(Domain::Event, time);
            all.extend(
                self.capture(input, |event, timers, out| plugin.process(event, timers, out))?,
            );
            all.extend(self.advance(plugin, Domain::Event, time)?);
        }
        Ok(all)
    }

    /// Moves a clock on, and gives what the timers emit that then fall due.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # #[derive(serde::Deserialize)] struct Remind {} impl Process for Remind {
    /// # fn process(&self, event: Event, timers: &mut Timers, _: &mut Output) -> Result<()> { Ok(timers.set(Domain::Event, event.timestamp() + 10, event.key()?)) }
    /// # fn on_timer(&self, timer: Timer, _: &mut Timers, out: &mut Output) -> Result<()> { out.emit(&timer.at).map(drop) } }
    /// let mut harness = Harness::new();
    /// harness.process(&Remind {}, &[Input::tombstone("ada")])?;
    /// assert_eq!(harness.advance(&Remind {}, Domain::Event, 10)?.len(), 1);
    /// # Ok(()) });
    /// ```
    pub fn advance(
        &mut self,
        plugin: &impl Process,
        domain: Domain,
        to: i64,
    ) -> Result<Vec<Emission>> {
        self.timers.advance(domain, to);
        let (now, mut all) = (self.timers.now(domain), Vec::new());
        while let Some((at, key)) = host::take_due(domain.into(), now) {
            let (input, timer) =
                (Input::of(&key, single(NULL, &[])), Timer { key: &key, at, domain });
            all.extend(
                self.capture(&input.at(now), |_, timers, out| plugin.on_timer(timer, timers, out))?,
            );
        }
        Ok(all)
    }

    /// Takes an accumulator, or with `map` a value in that, from one state version to another.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let migrations: Migrations<[i64; 2]> = Migrations::new().up(1, |total: i64| Ok([total, 0]));
    /// assert_eq!(Harness::new().migrate(&migrations, None, [1, 2], json!(5))?, json!([5, 0]));
    /// # Ok(()) });
    /// ```
    pub fn migrate<Acc: Serialize + DeserializeOwned>(
        &mut self,
        migrations: &Migrations<Acc>,
        map: Option<&str>,
        [source, target]: [u32; 2],
        value: Json,
    ) -> Result<Json> {
        let stale = crate::migrations::Stale {
            cell: map.map(str::to_owned),
            keys: single(BYTES, &[]),
            windows: Vec::new(),
            values: single(JSON, value.to_string().as_bytes()),
        };
        let migrated = migrations.run(source.max(target), [source, target], stale)?;
        Ok(serde_json::from_slice(&migrated.data)?)
    }

    fn capture(
        &mut self,
        input: &Input,
        call: impl FnOnce(Event, &mut Timers, &mut Output) -> Result<()>,
    ) -> Result<Vec<Emission>> {
        let (event, mut emitted) = (input.event(), Emitted::for_rows(&input.batch));
        call(
            event,
            &mut self.timers,
            &mut Output { emitted: &mut emitted, event, branches: &self.branches },
        )?;
        let text =
            |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
        let emission = |row: usize| {
            let part = |own: &Column, origin: &ColumnIn<'static>| match own.kinds[row] {
                SAME => origin.clone(),
                kind => single(kind, own.get(row).unwrap_or_default()).into(),
            };
            let (origin, values) = (&input.batch, part(&emitted.values, &input.batch.values));
            let batch = Rows { headers: part(&emitted.headers, &origin.headers), ..origin.clone() };
            let headers = Event { batch: &batch, ..event }.headers();
            Ok(Emission {
                key: text(part(&emitted.keys, &origin.keys).get(0)),
                value: match values.kinds[0] {
                    NULL => Json::Null,
                    JSON => serde_json::from_slice(&values.data)?,
                    TEXT => text(values.get(0)).into(),
                    _ => values.data.into_owned().into(),
                },
                timestamp: i64::from_le_bytes(packed(&emitted.times, row)),
                headers: headers.map(|(name, value)| (name.into(), text(value))).collect(),
                branch: usize::from(emitted.branches[row])
                    .checked_sub(1)
                    .map(|it| self.branches[it].clone()),
            })
        };
        (0..emitted.values.len()).map(emission).collect()
    }
}

/// Runs the body of a documentation example on a payment.
#[doc(hidden)]
pub fn example(body: impl FnOnce(Event, &mut Timers, &mut Output) -> Result<()>) {
    let input = Input::new("ada", crate::json!({ "amount": 30 })).at(1000);
    let input = input.with_header("trace", "t1").by_way_of("payments");
    let mut harness = Harness::new().with_branches(&["large"]);
    harness.timers.advance(Domain::Event, 1000);
    harness.capture(&input, body).expect("the example runs");
}
