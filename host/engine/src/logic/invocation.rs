//! One call to logic, apart from its task, and what came of it in a form that people can read.

use crate::batch::OUTPUT_BYTES_MAX;
use crate::{Setup, *};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use wasmill_formats::{Datum, Format, headers};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Invocation {
    Transform { rows: Batch },
    Aggregate { rows: Batch, plan: Plan },
    Join { pairing: Pairing },
    Process { rows: Batch, clocks: Vec<i64>, wall: i64 },
    Timer { rows: Batch, domain: Domain, at: i64, clocks: Vec<i64>, wall: i64 },
}

#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Outcome {
    /// For this many rows.
    Emitted(Emitted, usize),
    Values(Column),
}

/// What logic made of one row, pair or accumulator. All three are JSON texts.
#[derive(Debug)]
pub struct Answer {
    pub key: String,
    pub input: String,
    pub output: String,
}

impl Invocation {
    pub fn bytes(&self) -> usize {
        match self {
            Invocation::Aggregate { rows, plan } => {
                rows.bytes() + plan.accumulators.parts().0.len()
            }
            Invocation::Join { pairing } => pairing.sides.iter().map(Batch::bytes).sum(),
            Invocation::Transform { rows }
            | Invocation::Process { rows, .. }
            | Invocation::Timer { rows, .. } => rows.bytes(),
        }
    }

    /// It fails where the step would refuse the outcome.
    pub fn answers(&self, outcome: &Outcome, setup: &Setup) -> Result<Vec<Answer>, Failure> {
        Ok(match (self, outcome) {
            (Invocation::Aggregate { rows, plan }, Outcome::Values(results)) => {
                of_plan(rows, &with_results(plan), results)
            }
            (Invocation::Join { pairing }, Outcome::Values(values)) => of_pairs(pairing, values),
            (
                Invocation::Transform { rows }
                | Invocation::Process { rows, .. }
                | Invocation::Timer { rows, .. },
                Outcome::Emitted(emitted, taken),
            ) => {
                emitted.check_shape(*taken, setup.outputs.len())?;
                let mut bytes = 0;
                for (index, &origin) in emitted.origins.iter().enumerate() {
                    let row = emitted.row(index, rows.row(origin as usize), setup.rekeys)?;
                    bytes += [row.key, row.value]
                        .iter()
                        .flatten()
                        .map(|datum| datum.bytes.len())
                        .sum::<usize>()
                        + row.headers.len();
                    if bytes > OUTPUT_BYTES_MAX {
                        return Err(format!(
                            "it led to more than {} MiB of output",
                            OUTPUT_BYTES_MAX >> 20
                        )
                        .into());
                    }
                }
                (0..*taken).map(|origin| of_row(rows, origin, emitted, &setup.outputs)).collect()
            }
            _ => Vec::new(),
        })
    }
}

/// Where results are held back, it shows what they would be.
pub(super) fn with_results(plan: &Plan) -> Cow<'_, Plan> {
    if plan.asks_for(Plan::RESULT) > 0 {
        return Cow::Borrowed(plan);
    }
    let mut plan = plan.clone();
    plan.steps
        .iter_mut()
        .filter(|step| step[0] == Plan::KEEP)
        .for_each(|step| step[0] = Plan::RESULT);
    Cow::Owned(plan)
}

fn json_text(datum: Option<Datum>) -> String {
    let json = datum.map_or(Ok(b"null".into()), |datum| Format::Json.encode(datum));
    match json {
        Ok(json) => String::from_utf8_lossy(&json).replace(['\n', '\r'], ""),
        Err(reason) => serde_json::json!({ "unreadable": reason }).to_string(),
    }
}

/// The row may be absent, or out of range in a file that has been edited.
fn shown(column: &Column, row: u32) -> String {
    json_text(((row as usize) < column.len()).then(|| column.get(row as usize)).flatten())
}

fn of_plan(rows: &Batch, plan: &Plan, results: &Column) -> Vec<Answer> {
    let (mut last_rows, mut answers) = (hashbrown::HashMap::new(), Vec::new());
    for &[operation, slot, argument] in &plan.steps {
        match operation {
            Plan::FOLD | Plan::SUBTRACT => drop(last_rows.insert(slot, argument)),
            Plan::RESULT => answers.push(Answer {
                key: shown(&plan.keys, slot),
                input: shown(&rows.values, last_rows.get(&slot).copied().unwrap_or(u32::MAX)),
                output: shown(results, answers.len() as u32),
            }),
            _ => {}
        }
    }
    answers
}

fn of_pairs(pairing: &Pairing, values: &Column) -> Vec<Answer> {
    let answer = |(pair, index): (&[u32; 2], u32)| {
        let [left, right] = [0, 1].map(|side| shown(&pairing.sides[side].values, pair[side]));
        let keyed = usize::from(pair[0] == Pairing::ABSENT);
        Answer {
            key: shown(&pairing.sides[keyed].keys, pair[keyed]),
            input: format!("{{\"left\":{left},\"right\":{right}}}"),
            output: shown(values, index),
        }
    };
    pairing.pairs.iter().zip(0..).map(answer).collect()
}

/// A list of records, each with its value and whatever else differs from the input.
fn of_row(rows: &Batch, origin: usize, emitted: &Emitted, branches: &[String]) -> Answer {
    let row = rows.row(origin);
    let record = |index: usize| {
        let part = |column| -> Option<Option<Datum>> {
            (!Column::is_same(column, index)).then(|| Column::get(column, index))
        };
        let mut fields = vec![("value", json_text(part(&emitted.values).unwrap_or(row.value)))];
        fields.extend(
            part(&emitted.keys).filter(|key| *key != row.key).map(|key| ("key", json_text(key))),
        );
        fields.extend(
            (emitted.times[index] != row.time)
                .then(|| ("timestamp", emitted.times[index].to_string())),
        );
        fields.extend(part(&emitted.headers).map(|packed| {
            let all = headers::iter(packed.map_or(&[], |packed| packed.bytes));
            let all: Vec<_> =
                all.map(|(name, value)| (name, value.map(String::from_utf8_lossy))).collect();
            ("headers", serde_json::json!(all).to_string())
        }));
        let branch = usize::from(emitted.branches[index]).checked_sub(1);
        fields.extend(branch.map(|branch| ("branch", format!("\"{}\"", branches[branch]))));
        let fields: Vec<_> =
            fields.iter().map(|(name, json)| format!("\"{name}\":{json}")).collect();
        format!("{{{}}}", fields.join(","))
    };
    let [first, end] = [origin, origin + 1]
        .map(|bound| emitted.origins.partition_point(|&of| (of as usize) < bound));
    let records: Vec<_> = (first..end).map(record).collect();
    Answer {
        key: json_text(row.key),
        input: json_text(row.value),
        output: format!("[{}]", records.join(",")),
    }
}
