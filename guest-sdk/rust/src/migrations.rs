use crate::Result;
pub(crate) use crate::bindings::migrate::exports::wasmill::plugin::migrate::Stale;
use crate::bindings::types::{Column, Manifest};
use crate::state::Map;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::marker::PhantomData;

/// How stored values go between earlier state versions and the plugin's own. Going up lets the plugin
/// be deployed over such state; going down lets it be rolled back, and put on probation.
///
/// Once a version is named in one direction, every value with no function for it stays as it is.
/// But if it is named in both, what is converted one way must be converted back.
///
/// ```
/// use wasmill_sdk::{Migrations, state::Map};
///
/// const LAST_SEEN: Map<(i64, u32)> = Map::new("last-seen");
///
/// let migrations: Migrations<[i64; 2]> = Migrations::new()
///     .up(1, |total: i64| Ok([total, 0]))
///     .down(1, |[total, _]| Ok(total))
///     .up_in(1, &LAST_SEEN, |at: i64| Ok((at, 1)))
///     .down_in(1, &LAST_SEEN, |(at, _)| Ok(at));
/// ```
pub struct Migrations<Acc = ()> {
    rules: Vec<Rule>,
    acc: PhantomData<Acc>,
}

/// Takes a key and a stored value.
type Convert = Box<dyn Fn(&[u8], &[u8], &mut Column) -> Result<()>>;

struct Rule {
    other: u32,
    is_up: bool,
    /// The map, or `None` for accumulators, and its function.
    conversion: Option<(Option<Cow<'static, str>>, Convert)>,
}

impl<Acc> Default for Migrations<Acc> {
    fn default() -> Self {
        Migrations { rules: Vec::new(), acc: PhantomData }
    }
}

impl<Acc: Serialize + DeserializeOwned> Migrations<Acc> {
    /// None at all.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let none: Migrations = Migrations::new();
    /// # Ok(()) });
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Converts the accumulators of state version `from`, those of windows too.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let migrations: Migrations<[i64; 2]> = Migrations::new().up(1, |total: i64| Ok([total, 0]));
    /// assert_eq!(Harness::new().migrate(&migrations, None, [1, 2], json!(5))?, json!([5, 0]));
    /// # Ok(()) });
    /// ```
    pub fn up<Old: DeserializeOwned>(
        self,
        from: u32,
        convert: impl Fn(Old) -> Result<Acc> + 'static,
    ) -> Self {
        self.with(from, true, None, move |_, value| convert(value))
    }

    /// As [`up`](Self::up), for a conversion that needs the accumulator's key.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let migrations = Migrations::new().up_by_key(1, |key, total: i64| Ok((key.len(), total)));
    /// # Ok(()) });
    /// ```
    pub fn up_by_key<Old: DeserializeOwned>(
        self,
        from: u32,
        convert: impl Fn(&[u8], Old) -> Result<Acc> + 'static,
    ) -> Self {
        self.with(from, true, None, convert)
    }

    /// Converts accumulators back to state version `to`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let migrations = Migrations::<[i64; 2]>::new().down(1, |[total, _]| Ok(total));
    /// assert_eq!(Harness::new().migrate(&migrations, None, [2, 1], json!([5, 0]))?, json!(5));
    /// # Ok(()) });
    /// ```
    pub fn down<Old: Serialize>(
        self,
        to: u32,
        convert: impl Fn(Acc) -> Result<Old> + 'static,
    ) -> Self {
        self.with(to, false, None, move |_, value| convert(value))
    }

    /// Converts the values that state version `from` kept in the map of this name.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// const SEEN: Map<i64> = Map::new("seen");
    /// let migrations: Migrations<[i64; 2]> = Migrations::new().up_in(1, &SEEN, |seconds: i64| Ok(seconds * 1000));
    /// assert_eq!(Harness::new().migrate(&migrations, Some("seen"), [1, 2], json!(5))?, json!(5000));
    /// # Ok(()) });
    /// ```
    pub fn up_in<Old: DeserializeOwned, V: Serialize>(
        self,
        from: u32,
        map: &Map<V>,
        convert: impl Fn(Old) -> Result<V> + 'static,
    ) -> Self {
        self.with(from, true, Some(map.cell()), move |_, value| convert(value))
    }

    /// Converts a map's values back to state version `to`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// const SEEN: Map<i64> = Map::new("seen");
    /// let migrations: Migrations<[i64; 2]> = Migrations::new().down_in(1, &SEEN, |millis| Ok(millis / 1000));
    /// assert_eq!(Harness::new().migrate(&migrations, Some("seen"), [2, 1], json!(5000))?, json!(5));
    /// # Ok(()) });
    /// ```
    pub fn down_in<Old: Serialize, V: DeserializeOwned>(
        self,
        to: u32,
        map: &Map<V>,
        convert: impl Fn(V) -> Result<Old> + 'static,
    ) -> Self {
        self.with(to, false, Some(map.cell()), move |_, value| convert(value))
    }

    /// Names a state version in both directions, where nothing needs converting.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// let migrations: Migrations<[i64; 2]> = Migrations::new().compatible_with(1);
    /// assert_eq!(Harness::new().migrate(&migrations, None, [1, 2], json!([5, 0]))?, json!([5, 0]));
    /// # Ok(()) });
    /// ```
    pub fn compatible_with(mut self, other: u32) -> Self {
        self.rules.extend([true, false].map(|is_up| Rule { other, is_up, conversion: None }));
        self
    }

    fn with<A: DeserializeOwned, B: Serialize>(
        mut self,
        other: u32,
        is_up: bool,
        map: Option<Cow<'static, str>>,
        convert: impl Fn(&[u8], A) -> Result<B> + 'static,
    ) -> Self {
        let convert: Convert = Box::new(move |key, stored, out| {
            let with_value = |error: crate::Error| {
                let [key, stored] = [key, stored]
                    .map(|bytes| wasmill_json::excerpt(&String::from_utf8_lossy(bytes)));
                format!("key `{key}` holds {stored}: {error}")
            };
            let value = crate::codec::decode(stored).and_then(|value| convert(key, value));
            out.push_json(&value.map_err(with_value)?)
        });
        self.rules.push(Rule { other, is_up, conversion: Some((map, convert)) });
        self
    }

    pub(crate) fn manifest(&self, state_version: u32, abilities: Vec<String>) -> Result<Manifest> {
        self.rules.iter().try_for_each(|rule| self.check_way_back(rule))?;
        let [migrates_from, migrates_to] = [true, false].map(|is_up| {
            let mut others: Vec<_> = self
                .rules
                .iter()
                .filter(|rule| rule.is_up == is_up)
                .map(|rule| rule.other)
                .collect();
            others.sort_unstable();
            others.dedup();
            others
        });
        Ok(Manifest { state_version, abilities, migrates_from, migrates_to })
    }

    /// A value left as it is would be taken for one in the other layout.
    fn check_way_back(&self, rule: &Rule) -> Result<()> {
        let Some((map, _)) = &rule.conversion else { return Ok(()) };
        let mut back = self
            .rules
            .iter()
            .filter(|back| back.other == rule.other && back.is_up != rule.is_up)
            .peekable();
        if back.peek().is_none()
            || back.any(|back| back.conversion.as_ref().is_some_and(|(other, _)| other == map))
        {
            return Ok(());
        }
        let (what, suffix) = map
            .as_ref()
            .map_or(("accumulators".into(), ""), |name| (format!("the map `{name}`"), "_in"));
        let missing = if rule.is_up { "down" } else { "up" };
        Err(format!("its migrations convert {what} only one way; add `{missing}{suffix}` for state version {}", rule.other).into())
    }

    pub(crate) fn run(
        &self,
        own: u32,
        [source, target]: [u32; 2],
        Stale { cell, keys, values, .. }: Stale,
    ) -> Result<Column> {
        let way = if target == own { (source, true) } else { (target, false) };
        let rules = self.rules.iter().filter(|rule| (rule.other, rule.is_up) == way);
        let Some((_, convert)) = rules
            .filter_map(|rule| rule.conversion.as_ref())
            .find(|(map, _)| map.as_deref() == cell.as_deref())
        else {
            return Ok(values);
        };
        let mut migrated = Column::with_capacity(values.len());
        (0..values.len()).try_for_each(|row| {
            convert(
                keys.get(row).unwrap_or_default(),
                values.get(row).unwrap_or_default(),
                &mut migrated,
            )
        })?;
        Ok(migrated)
    }
}
