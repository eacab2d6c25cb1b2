//! Estimates in little space. Neither depends on the order of its values, so a replay gives the same results.

use crate::{Outcome, arithmetic};
use bigdecimal::RoundingMode;
use datasketches::ddsketch::{DdSketch, DdSketchBuilder, StoreKind};
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use wasmill_formats::Number;

/// 16,384 registers, for a standard error of 0.8% in 8 KiB.
const REGISTERS_LOG: u8 = 14;
/// With the rounding of the result, the error is under 1%.
const ACCURACY: f64 = 0.009;
const SIGNIFICANT_DIGITS: i64 = 4;
const VALID: &str = "the library takes these constants";

/// A HyperLogLog.
#[derive(Clone)]
pub(super) struct Cardinality(Box<HllSketch>);

impl Cardinality {
    pub fn new() -> Cardinality {
        Cardinality(Box::new(HllSketch::new(REGISTERS_LOG, HllType::Hll4).expect(VALID)))
    }

    pub fn add(&mut self, identity: &[u8]) {
        self.0.update(raw_bytes::from_slice(identity));
    }

    pub fn merge(&mut self, other: &Cardinality) {
        let mut union = HllUnion::new(REGISTERS_LOG).expect(VALID);
        union.update(&self.0);
        union.update(&other.0);
        *self.0 = union.to_sketch(HllType::Hll4);
    }

    /// The library's usual estimate goes by the order of the values.
    pub fn estimate(&self) -> i64 {
        self.0.composite_estimate().round() as i64
    }
}

impl Serialize for Cardinality {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0.serialize())
    }
}

impl<'de> Deserialize<'de> for Cardinality {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Cardinality, D::Error> {
        let sketch = HllSketch::deserialize(<&[u8]>::deserialize(deserializer)?);
        Ok(Cardinality(Box::new(sketch.map_err(de::Error::custom)?)))
    }
}

/// A DDSketch. It is stored as its reference implementations do, since the library's own format may change.
#[derive(Clone)]
pub(super) struct Percentiles(Box<DdSketch>);

impl Percentiles {
    pub fn new() -> Percentiles {
        let builder = DdSketchBuilder::new(ACCURACY).store(StoreKind::Sparse);
        Percentiles(Box::new(builder.build().expect(VALID)))
    }

    pub fn add(&mut self, number: Number) {
        self.0.update(number.as_f64());
    }

    pub fn merge(&mut self, other: &Percentiles) -> Outcome<()> {
        self.0.merge(&other.0).map_err(|error| error.to_string())
    }

    pub fn estimate(&self, share: f64) -> Option<Number> {
        let estimate = Number::from_f64(self.0.quantile(share).ok()??)?;
        let places = SIGNIFICANT_DIGITS - 1 - arithmetic::big(estimate).order_of_magnitude();
        Some(arithmetic::rounded(estimate, places, RoundingMode::HalfEven).unwrap_or(estimate))
    }
}

impl Serialize for Percentiles {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0.serialize_compat().map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Percentiles {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Percentiles, D::Error> {
        let sketch =
            DdSketch::deserialize_compat(<&[u8]>::deserialize(deserializer)?, StoreKind::Sparse);
        Ok(Percentiles(Box::new(sketch.map_err(de::Error::custom)?)))
    }
}
