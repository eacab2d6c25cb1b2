//! A time's parts are those that the clocks of its zone show.

use super::signature::{Arguments, Function};
use crate::value::Type::{Number, Text, Time, Whole};
use crate::value::timestamp;
use crate::{Outcome, Value, arithmetic};
use jiff::Span;
use wasmill_formats::{DAY_MILLIS, Zone, excerpt, month_of, start_of_month};

const FORMAT_BYTES_MAX: usize = 200;

pub(super) static ALL: &[Function] = &[
    Function::new(&["as time"], &[Time], |it| Ok(it.0[0].clone().into_owned())),
    Function::new(&["as date"], &[Time], |it| Ok(it.zoned(0)?.date().to_string().into())),
    Function::new(&["in zone"], &[Time, Text], |it| {
        Ok(Value::Time(it.time(0).0, Zone::named(it.text(1))?))
    }),
    Function::new(&["plus interval"], &[Time, Whole, Whole, Number], plus_interval),
    Function::new(&["epoch_ms"], &[Time], |it| Ok(it.time(0).0.into())),
    Function::new(&["date_part"], &[Text, Time], date_part),
    Function::new(&["date_trunc"], &[Text, Time], date_trunc),
    Function::new(&["format_time"], &[Time, Text], format_time),
];

/// Months, days and milliseconds.
fn plus_interval(it: Arguments) -> Outcome<Value<'static>> {
    let span = Span::new().try_months(it.whole(1)).and_then(|span| span.try_days(it.whole(2)));
    let from = it.zoned(0)?;
    let moved = span.and_then(|span| from.checked_add(span)).map_err(|error| error.to_string())?;
    let time = moved.timestamp().as_millisecond().saturating_add(arithmetic::millis(it.number(3))?);
    Ok(Value::Time(timestamp(time)?.as_millisecond(), it.time(0).1))
}

fn unit(it: Arguments) -> String {
    it.text(0).to_lowercase().trim_end_matches('s').to_owned()
}

fn date_part(it: Arguments) -> Outcome<Value<'static>> {
    let time = it.zoned(1)?;
    let part: i64 = match &*unit(it) {
        "year" => time.year().into(),
        "isoyear" => time.date().iso_week_date().year().into(),
        "quarter" => ((time.month() + 2) / 3).into(),
        "month" => time.month().into(),
        "week" => time.date().iso_week_date().week().into(),
        "day" => time.day().into(),
        "doy" => time.day_of_year().into(),
        "dow" => time.weekday().to_sunday_zero_offset().into(),
        "isodow" => time.weekday().to_monday_one_offset().into(),
        "hour" => time.hour().into(),
        "minute" => time.minute().into(),
        "second" => time.second().into(),
        "millisecond" => time.millisecond().into(),
        "epoch" => return Ok(arithmetic::quotient(it.time(1).0.into(), 1000.into())?.into()),
        other => {
            return Err(format!(
                "a time has no part `{}`; use year, isoyear, quarter, month, week, day, doy, dow, isodow, hour, \
                 minute, second, millisecond or epoch",
                excerpt(other)
            ));
        }
    };
    Ok(part.into())
}

/// It agrees with the bounds of calendar windows.
fn date_trunc(it: Arguments) -> Outcome<Value<'static>> {
    let (time, zone) = it.time(1);
    let reading = time + zone.offset_at(time);
    let by_months = |count: i64| start_of_month(month_of(reading).div_euclid(count) * count);
    let start = match &*unit(it) {
        "second" => time - reading.rem_euclid(1000),
        "minute" => time - reading.rem_euclid(60_000),
        "hour" => time - reading.rem_euclid(3_600_000),
        "day" => zone.first_showing(reading - reading.rem_euclid(DAY_MILLIS)),
        "week" => {
            zone.first_showing(reading - (reading + 3 * DAY_MILLIS).rem_euclid(7 * DAY_MILLIS))
        }
        "month" => zone.first_showing(by_months(1)),
        "quarter" => zone.first_showing(by_months(3)),
        "year" => zone.first_showing(by_months(12)),
        other => {
            return Err(format!(
                "a time cannot be cut to `{}`; use year, quarter, month, week, day, hour, minute or second",
                excerpt(other)
            ));
        }
    };
    Ok(Value::Time(start, zone))
}

fn format_time(it: Arguments) -> Outcome<Value<'static>> {
    let format = it.text(1);
    if format.len() > FORMAT_BYTES_MAX || !format.contains('%') {
        return Err(format!(
            "a format is as for strftime, such as '%Y-%m-%d %H:%M', in at most {FORMAT_BYTES_MAX} bytes"
        ));
    }
    Ok(jiff::fmt::strtime::format(format, &it.zoned(0)?).map_err(|error| error.to_string())?.into())
}
