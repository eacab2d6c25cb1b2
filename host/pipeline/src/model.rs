//! A checked pipeline: every name resolves, defaults are filled in, and steps follow their inputs.

use crate::words::words;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;
use wasmill_formats::{Encoding, KeyPath, Pointer, TimeUnit};

#[derive(Debug, Clone)]
pub struct Pipeline {
    pub name: String,
    pub guarantee: Guarantee,
    pub commit_interval: Duration,
    pub threads: Option<usize>,
    pub memory: usize,
    pub kafka: Vec<KafkaProperty>,
    pub sources: Vec<Source>,
    /// In file order, except that each comes after its inputs.
    pub steps: Vec<Step>,
    pub sinks: Vec<Sink>,
}

impl Pipeline {
    pub fn step_named(&self, name: &str) -> Result<usize, String> {
        let names: Vec<_> = self.steps.iter().map(|step| step.name.as_str()).collect();
        names.iter().position(|&step| step == name).ok_or_else(|| {
            let hint = match crate::nearest(name, &names) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("its steps are: {}", names.join(", ")),
            };
            format!("`{}` has no step `{name}`; {hint}", self.name)
        })
    }

    pub fn kind_of(&self, producer: Producer) -> EdgeKind {
        match producer {
            Producer::Source(_) => EdgeKind::Stream,
            Producer::Step(step) => self.steps[step].kind,
        }
    }
}

#[derive(Clone)]
pub struct KafkaProperty {
    pub name: String,
    pub value: String,
    pub span: Range<usize>,
}

/// Leaves the value out, which may be a secret.
impl fmt::Debug for KafkaProperty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Debug, Clone)]
pub struct Source {
    pub name: String,
    pub topic: String,
    pub encoding: Encoding,
    pub key: Option<KeyPath>,
    pub timestamp: Option<(Pointer, TimeUnit)>,
    pub max_future: Duration,
    pub repartition: bool,
    pub start: Start,
    pub on_error: OnError,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub name: String,
    pub op: Op,
    pub inputs: Vec<Input>,
    pub logic: LogicSource,
    /// Where the file names the logic, for errors found when it is loaded.
    pub logic_span: Range<usize>,
    pub config: serde_json::Value,
    pub config_span: Option<Range<usize>>,
    /// Branch 0 is the main output; these are branches 1 and up.
    pub outputs: Vec<String>,
    pub rekeys: bool,
    pub kind: EdgeKind,
    pub group_by: Option<KeyPath>,
    pub emit: Emit,
    pub limits: Limits,
    pub on_error: OnError,
}

#[derive(Debug, Clone)]
pub struct Sink {
    pub name: String,
    pub topic: String,
    pub inputs: Vec<Input>,
    pub encoding: Encoding,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Input {
    /// As the file writes it.
    pub name: String,
    pub producer: Producer,
    pub branch: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Producer {
    Source(usize),
    Step(usize),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LogicSource {
    Builtin(String),
    /// A component or a source folder.
    Plugin(PathBuf),
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub memory: usize,
    pub time: Duration,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    Time(i64),
    Group(String),
}

words!(Op { Transform = "transform", Aggregate = "aggregate" });
words!(EdgeKind { Stream = "stream", Table = "table" });
words!(#[derive(Default)] Emit { #[default] Update = "update", Commit = "commit" });
words!(#[derive(Default)] Guarantee {
    #[default] ExactlyOnce = "exactly-once", AtLeastOnce = "at-least-once"
});
words!(#[derive(Default)] OnError {
    #[default] Pause = "pause", Skip = "skip", DeadLetter = "dead-letter"
});

impl Op {
    pub const ALL: &[Op] = &[Op::Transform, Op::Aggregate];

    pub fn is_stateful(self) -> bool {
        self != Op::Transform
    }
}
