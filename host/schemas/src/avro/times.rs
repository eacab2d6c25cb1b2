//! Avro's dates and times as ISO 8601 text.

use apache_avro::Schema;
use apache_avro::types::Value;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;

/// Times are reckoned from it, since jiff's instants end a day before its calendar does.
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const DAY_NANOS: i128 = 86_400_000_000_000;

#[derive(Clone, Copy)]
enum Shape {
    Instant,
    Local,
    Date,
    Time,
}

/// With the nanoseconds in its unit.
fn shape_of(schema: &Schema) -> Option<(Shape, i128)> {
    Some(match schema {
        Schema::Date => (Shape::Date, DAY_NANOS),
        Schema::TimeMillis => (Shape::Time, 1_000_000),
        Schema::TimeMicros => (Shape::Time, 1000),
        Schema::TimestampMillis => (Shape::Instant, 1_000_000),
        Schema::TimestampMicros => (Shape::Instant, 1000),
        Schema::TimestampNanos => (Shape::Instant, 1),
        Schema::LocalTimestampMillis => (Shape::Local, 1_000_000),
        Schema::LocalTimestampMicros => (Shape::Local, 1000),
        Schema::LocalTimestampNanos => (Shape::Local, 1),
        _ => return None,
    })
}

/// Nothing for another type, or a number that is no such time.
pub(super) fn to_text(number: i64, schema: &Schema) -> Option<String> {
    let (shape, unit) = shape_of(schema)?;
    let nanos = i128::from(number) * unit;
    let local = EPOCH.checked_add(SignedDuration::try_from_nanos_i128(nanos)?).ok()?;
    Some(match shape {
        Shape::Instant => format!("{local}Z"),
        Shape::Local => local.to_string(),
        Shape::Date => local.date().to_string(),
        Shape::Time => (0..DAY_NANOS).contains(&nanos).then(|| local.time().to_string())?,
    })
}

/// From such text, which is cut to the type's unit, or from a number in that unit.
pub(super) fn from_json(json: &str, schema: &Schema) -> Option<Value> {
    let (shape, unit) = shape_of(schema)?;
    let number = match serde_json::from_str::<String>(json) {
        Ok(text) => {
            let local = match shape {
                Shape::Instant => {
                    let pieces = Pieces::parse(&text).ok()?;
                    let offset =
                        SignedDuration::from_secs(pieces.to_numeric_offset()?.seconds().into());
                    pieces.date().to_datetime(pieces.time()?).checked_sub(offset).ok()?
                }
                // Each would take more than it can hold, and drop the rest.
                Shape::Local if Pieces::parse(&text).ok()?.offset().is_some() => return None,
                Shape::Time if text.contains(['+', '-']) => return None,
                Shape::Local => text.parse::<DateTime>().ok()?,
                Shape::Date => text.parse::<Date>().ok().filter(|_| !text.contains(':'))?.into(),
                Shape::Time => Date::constant(1970, 1, 1).to_datetime(text.parse::<Time>().ok()?),
            };
            local.duration_since(EPOCH).as_nanos().div_euclid(unit).try_into().ok()?
        }
        Err(_) => wasmill_formats::whole_in(json)?,
    };
    Some(match schema {
        Schema::Date | Schema::TimeMillis => Value::Int(i32::try_from(number).ok()?),
        _ => Value::Long(number),
    })
}
