use super::Checked;
use crate::calendar::{Calendar, Unit};
use crate::file::{WindowTable, WindowType};
use crate::values::Span;
use crate::{Diagnostic, Edge, OnLate, Op, WindowSpec, Windowing};
use toml::Spanned;
use wasmill_formats::Zone;

/// Each costs a fold, a write and perhaps a result, for every record.
const WINDOWS_PER_RECORD_MAX: i64 = 1000;
const RETAIN_MILLIS: i64 = 3_600_000;

/// What aggregates and joins both say of time.
pub(super) struct Settings {
    pub window: Option<WindowSpec>,
    pub ttl: Option<i64>,
    pub on_late: OnLate,
}

pub(super) fn check(
    spanned: &Spanned<WindowTable>,
    op: Op,
    takes: [Edge; 2],
) -> Checked<WindowSpec> {
    let table = spanned.get_ref();
    let refuse = |message: &str| Diagnostic::at(spanned.span(), message);
    let [size, advance] = [table.size, table.advance].map(|length| length.map(|it| it.0));
    let [gap, before, after, within] =
        [table.gap, table.before, table.after, table.within].map(|span| span.map(Span::millis));
    let shape = match (op, table.window_type, [size, advance, gap, before, after, within]) {
        (_, Some(WindowType::Input), [None, None, None, None, None, None]) => {
            match takes.map(|edge| edge.window) {
                [Some(left), Some(right)] if left == right => Windowing::Input(left),
                _ => {
                    return Err(refuse(
                        "type = \"input\" needs every input to have windows of one type",
                    ));
                }
            }
        }
        (Op::Join, None, [None, None, None, None, None, Some(within)]) => {
            Windowing::Between { before: within, after: within }
        }
        (Op::Join, None, [None, None, None, before, after, None]) if before.or(after).is_some() => {
            Windowing::Between { before: before.unwrap_or(0), after: after.unwrap_or(0) }
        }
        (Op::Join, ..) => {
            return Err(refuse("this is not a join's window")
                .help("write { within = \"5m\" }, { before = \"0s\", after = \"5m\" } or { type = \"input\" }"));
        }
        (_, Some(WindowType::Tumbling), [Some(size), None, None, None, None, None]) => {
            Windowing::Hopping { size, advance: size }
        }
        (_, Some(WindowType::Hopping), [Some(size), Some(advance), None, None, None, None]) => {
            Windowing::Hopping { size, advance }
        }
        (_, Some(WindowType::Sliding), [Some(size), None, None, None, None, None]) => {
            Windowing::Sliding { size }
        }
        (_, Some(WindowType::Session), [None, None, Some(gap), None, None, None]) => {
            Windowing::Session { gap }
        }
        (_, window_type, _) => {
            return Err(refuse("this window lacks a setting, or has one of another type").help(
                match window_type {
                    Some(WindowType::Hopping) => {
                        "write { type = \"hopping\", size = \"30m\", advance = \"5m\" }"
                    }
                    Some(WindowType::Sliding) => "write { type = \"sliding\", size = \"1m\" }",
                    Some(WindowType::Session) => "write { type = \"session\", gap = \"30m\" }",
                    Some(WindowType::Input) => "write { type = \"input\" }",
                    Some(WindowType::Tumbling) | None => {
                        "write { type = \"tumbling\", size = \"1m\" }"
                    }
                },
            ));
        }
    };
    if table.size.zip(table.advance).is_some_and(|(size, advance)| size.1 != advance.1) {
        return Err(refuse("`size` and `advance` must both be in months, or neither"));
    }
    if let Windowing::Hopping { size, advance } = shape {
        if !(1..=size).contains(&advance) {
            return Err(refuse(
                "a window's size must be above 0, and it cannot advance by more than that",
            ));
        }
        let windows = (size + advance - 1) / advance;
        if windows > WINDOWS_PER_RECORD_MAX {
            let message = format!(
                "this puts each record into {windows} windows; the most is {WINDOWS_PER_RECORD_MAX}"
            );
            return Err(refuse(&message).help("raise `advance`"));
        }
    }
    if op == Op::Join && table.retain.is_some() {
        return Err(refuse("only an aggregate's windows take `retain`"));
    }
    let retain = table.retain.map_or(if op == Op::Join { 0 } else { RETAIN_MILLIS }, Span::millis);
    // With no `grace`, a window is open for as long as it is retained.
    let (grace, retain) = table.grace.map_or((retain, 0), |grace| (grace.millis(), retain));
    Ok(WindowSpec { shape: by_calendar(spanned, shape)?, grace, retain })
}

fn by_calendar(spanned: &Spanned<WindowTable>, shape: Windowing) -> Checked<Windowing> {
    let table = spanned.get_ref();
    let unit = table.size.map_or(Unit::Millis, |size| size.1);
    if unit == Unit::Millis && table.timezone.is_none() && table.offset.is_none() {
        return Ok(shape);
    }
    let Windowing::Hopping { size, advance } = shape else {
        return Err(Diagnostic::at(
            spanned.span(),
            "only tumbling and hopping windows take `timezone`, `offset` or months",
        )
        .help("the others start and end with their records"));
    };
    let zone = table.timezone.as_ref().map_or(Ok(Zone::UTC), |name| {
        Zone::named(name.get_ref()).map_err(|reason| Diagnostic::at(name.span(), reason))
    })?;
    let offset = table.offset.map_or(0, |shift| shift.0);
    Ok(Windowing::Calendar(Calendar::new(unit, [size, advance], offset, zone)))
}
