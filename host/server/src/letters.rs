//! A dead letter as JSON, and the route that gives the latest.

use crate::answers::{Answer, Live, blocking};
use crate::api::Api;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;
use std::collections::VecDeque;
use std::sync::Arc;
use wasmill_engine::{Letter, Origin};
use wasmill_formats::{Datum, Format, printed_headers, write_json};
use wasmill_pipeline::Pipeline;

/// It takes a Kafka client of its own.
const COST_IN_QUERIES: usize = 25;
const LETTERS_MAX: usize = 100;
const LETTERS_BYTES_MAX: usize = 4 << 20;

#[derive(Serialize, JsonSchema)]
pub struct DeadLetter {
    /// Text, or else base64.
    #[schemars(with = "Option<String>")]
    key: Option<Box<RawValue>>,
    /// JSON if it is that, else text, else base64.
    #[schemars(with = "serde_json::Value")]
    value: Option<Box<RawValue>>,
    timestamp: i64,
    /// An object, or a list of names and values if a name is repeated.
    headers: serde_json::Value,
    step: String,
    version: Option<u32>,
    cause: String,
    origin: Option<Origin>,
    /// In the dead-letter topic.
    offset: i64,
    state: LetterState,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum LetterState {
    Waiting,
    Replayed,
    NotReplayable,
}

impl DeadLetter {
    pub fn new(letter: &Letter, is_replayed: bool, pipeline: &Pipeline) -> DeadLetter {
        DeadLetter {
            key: shown(letter.record.key, &[Format::Text]),
            value: shown(letter.record.value, &[Format::Json, Format::Text]),
            timestamp: letter.time,
            headers: printed_headers(&letter.headers),
            step: pipeline.name_of_stored(letter.stored).unwrap_or(letter.step).into(),
            version: letter.version,
            cause: letter.cause.into(),
            origin: letter.origin.clone(),
            offset: letter.record.offset,
            state: match (is_replayed, letter.can_replay_in(pipeline)) {
                (true, _) => LetterState::Replayed,
                (false, true) => LetterState::Waiting,
                (false, false) => LetterState::NotReplayable,
            },
        }
    }
}

fn shown(bytes: Option<&[u8]>, formats: &[Format]) -> Option<Box<RawValue>> {
    let bytes = bytes?;
    let mut readings =
        formats.iter().filter_map(|format| format.decode(bytes).ok()).chain([Datum::raw(bytes)]);
    readings.find_map(|datum| {
        let mut json = Vec::new();
        write_json(&mut json, Some(datum)).ok()?;
        serde_json::from_slice(&json).ok()
    })
}

#[derive(Serialize, JsonSchema)]
pub struct Letters {
    /// The newest first.
    letters: Vec<DeadLetter>,
}

pub async fn latest(State(api): State<Arc<Api>>, Live(job): Live) -> Answer<Letters> {
    api.gate.queries.charge(COST_IN_QUERIES - 1);
    blocking(move || {
        let (mut kept, mut bytes) = (VecDeque::new(), 0);
        job.admin().latest_letters(|letter, is_replayed| {
            let size = [letter.record.key, letter.record.value, Some(letter.record.headers)];
            let size: usize = size.into_iter().flatten().map(<[u8]>::len).sum();
            kept.push_front((DeadLetter::new(letter, is_replayed, &job.topology.pipeline), size));
            bytes += size;
            while kept.len() > LETTERS_MAX || (bytes > LETTERS_BYTES_MAX && kept.len() > 1) {
                bytes -= kept.pop_back().map_or(0, |(_, size)| size);
            }
        })?;
        Ok(Letters { letters: kept.into_iter().map(|(letter, _)| letter).collect() })
    })
    .await
}
