//! A transform with one behaviour for each thing that tests and benchmarks ask of one.

use serde::{Deserialize, Serialize};
use std::hint::black_box;
use wasmill_sdk::{Event, Output, Pointer, Result, Transform};

#[derive(Deserialize)]
#[serde(tag = "mode", rename_all = "kebab-case")]
enum Echo {
    Copy,
    Parse,
    Fields { fields: [Pointer; 3] },
    Describe,
    Stamp { timestamp: i64 },
    Shift { millis: i64 },
    Repeat { times: usize, bytes: usize },
}

#[derive(Deserialize)]
#[allow(dead_code)]
struct Payment<'a> {
    id: u64,
    user: &'a str,
    card: &'a str,
    amount: i64,
    currency: &'a str,
    at: i64,
}

#[derive(Serialize)]
struct Description<'a> {
    input: &'a str,
    key: Option<&'a str>,
    length: Option<usize>,
    trace: Option<&'a str>,
}

impl Transform for Echo {
    fn declared_fields(&self) -> Vec<Pointer> {
        if let Echo::Fields { fields } = self { fields.to_vec() } else { Vec::new() }
    }

    fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
        match *self {
            Echo::Copy => {
                out.emit_bytes(event.value_bytes().unwrap_or_default());
            }
            Echo::Parse => {
                black_box(event.value::<Payment>()?);
            }
            Echo::Fields { fields: [ref id, ref user, ref amount] } => {
                let (id, user): (u64, &str) = (event.field(id)?, event.field(user)?);
                black_box((id, user, event.field::<i64>(amount)?));
            }
            Echo::Describe => {
                let description = Description {
                    input: event.input(),
                    key: event.key().ok(),
                    length: event.value_bytes().map(<[u8]>::len),
                    trace: event.header("trace").map(str::from_utf8).transpose()?,
                };
                out.emit(&description)?.header("seen", "yes");
            }
            Echo::Stamp { timestamp } => {
                out.keep().timestamp(timestamp);
            }
            Echo::Shift { millis } => {
                out.keep().timestamp(event.timestamp() + millis);
            }
            Echo::Repeat { times, bytes } => {
                let text = "x".repeat(bytes);
                for _ in 0..times {
                    out.emit_text(&text);
                }
            }
        }
        Ok(())
    }
}

wasmill_sdk::export_transform!(Echo);
