//! What a step does, with the settings that apply to that and no others.

use crate::words::words;
use crate::{RequestForm, WindowSpec};
use std::time::Duration;
use wasmill_formats::KeyPath;

#[derive(Debug, Clone)]
pub enum Operation {
    Transform(Rewrites),
    Process(Rewrites, Option<TimeOrder>),
    Aggregate(Aggregation),
    Join(Join),
    Lookup(ServiceLookup),
}

/// A process that gets its records in the order of their times.
#[derive(Debug, Clone, Copy)]
pub struct TimeOrder {
    pub grace: i64,
    pub on_late: OnLate,
}

/// It joins each record to a service's answer.
#[derive(Debug, Clone)]
pub struct ServiceLookup {
    /// Among the pipeline's.
    pub service: usize,
    pub form: RequestForm,
    pub keeps: JoinType,
    pub cache: Duration,
    /// Whether a key's calls are made one after another.
    pub is_ordered: bool,
    /// It makes no calls, and holds no more records once those that it has are gone.
    pub is_bypassed: bool,
}

/// What logic that emits whole records may change, besides their values.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rewrites {
    pub keys: bool,
    /// Its output then has a clock of its own, which follows the timestamps that it sets.
    pub times: bool,
}

#[derive(Debug, Clone)]
pub struct Aggregation {
    pub group_by: Option<KeyPath>,
    pub window: Option<WindowSpec>,
    pub ttl: Option<i64>,
    pub emit: Emit,
    pub on_late: OnLate,
}

#[derive(Debug, Clone)]
pub struct Join {
    pub matching: Matching,
    pub keeps: JoinType,
    pub on_late: OnLate,
}

/// How a join finds its pairs. `on` points to the key in the left value. Outside a join of streams, a
/// `window` joins windowed results window by window.
#[derive(Debug, Clone)]
pub enum Matching {
    Streams {
        window: WindowSpec,
    },
    /// `grace` is how long the stream waits for a versioned table.
    StreamTable {
        on: Option<KeyPath>,
        window: Option<WindowSpec>,
        ttl: Option<i64>,
        grace: Option<i64>,
    },
    StreamGlobal {
        on: Option<KeyPath>,
    },
    Tables {
        window: Option<WindowSpec>,
        ttl: Option<i64>,
    },
    ForeignKey {
        on: KeyPath,
    },
}

words!(Op {
    Transform = "transform", Aggregate = "aggregate", Join = "join", Process = "process",
    Lookup = "lookup"
});
words!(JoinType { Inner = "inner", Left = "left", Outer = "outer" });
words!(JoinKind {
    Streams = "stream-stream", StreamTable = "stream-table", StreamGlobal = "stream-global",
    Tables = "table-table", ForeignKey = "foreign-key"
});
words!(OnLate { DeadLetter = "dead-letter", Skip = "skip" });
words!(#[derive(Default)] Emit { #[default] Update = "update", Commit = "commit", Close = "close" });

impl Op {
    /// Those that have an interface of their own.
    pub const ALL: &[Op] = &[Op::Transform, Op::Aggregate, Op::Join, Op::Process];

    pub fn is_stateful(self) -> bool {
        !matches!(self, Op::Transform | Op::Lookup)
    }

    /// The op whose plugins and built-ins it runs.
    pub fn interface(self) -> Op {
        if self == Op::Lookup { Op::Join } else { self }
    }
}

impl JoinType {
    /// Whether a record of this side (0 left, 1 right) is emitted with no partner.
    pub fn keeps(self, side: usize) -> bool {
        self == JoinType::Outer || (self == JoinType::Left && side == 0)
    }
}

impl Join {
    #[inline]
    pub fn kind(&self) -> JoinKind {
        match self.matching {
            Matching::Streams { .. } => JoinKind::Streams,
            Matching::StreamTable { .. } => JoinKind::StreamTable,
            Matching::StreamGlobal { .. } => JoinKind::StreamGlobal,
            Matching::Tables { .. } => JoinKind::Tables,
            Matching::ForeignKey { .. } => JoinKind::ForeignKey,
        }
    }

    #[inline]
    pub fn grace(&self) -> Option<i64> {
        if let Matching::StreamTable { grace, .. } = self.matching { grace } else { None }
    }
}

/// The settings that several operations have, for code that treats them alike.
impl Operation {
    #[inline]
    pub fn op(&self) -> Op {
        match self {
            Operation::Transform(_) => Op::Transform,
            Operation::Process(..) => Op::Process,
            Operation::Lookup(_) => Op::Lookup,
            Operation::Aggregate(_) => Op::Aggregate,
            Operation::Join(_) => Op::Join,
        }
    }

    #[inline]
    pub fn join(&self) -> Option<&Join> {
        if let Operation::Join(join) = self { Some(join) } else { None }
    }

    #[inline]
    pub fn rewrites(&self) -> Rewrites {
        match self {
            Operation::Transform(rewrites) | Operation::Process(rewrites, _) => *rewrites,
            _ => Rewrites::default(),
        }
    }

    #[inline]
    pub fn window(&self) -> Option<WindowSpec> {
        match (self, self.join().map(|join| &join.matching)) {
            (Operation::Aggregate(aggregation), _) => aggregation.window,
            (_, Some(Matching::Streams { window })) => Some(*window),
            (_, Some(Matching::StreamTable { window, .. } | Matching::Tables { window, .. })) => {
                *window
            }
            _ => None,
        }
    }

    pub(crate) fn window_mut(&mut self) -> Option<&mut WindowSpec> {
        match self {
            Operation::Aggregate(aggregation) => aggregation.window.as_mut(),
            Operation::Join(Join { matching, .. }) => match matching {
                Matching::Streams { window } => Some(window),
                Matching::StreamTable { window, .. } | Matching::Tables { window, .. } => {
                    window.as_mut()
                }
                Matching::StreamGlobal { .. } | Matching::ForeignKey { .. } => None,
            },
            Operation::Transform(_) | Operation::Process(..) | Operation::Lookup(_) => None,
        }
    }

    #[inline]
    pub fn ttl(&self) -> Option<i64> {
        match (self, self.join().map(|join| &join.matching)) {
            (Operation::Aggregate(aggregation), _) => aggregation.ttl,
            (_, Some(Matching::StreamTable { ttl, .. } | Matching::Tables { ttl, .. })) => *ttl,
            _ => None,
        }
    }

    /// An aggregate's `group_by`, or a join's `on`.
    #[inline]
    pub fn group_by(&self) -> Option<&KeyPath> {
        match (self, self.join().map(|join| &join.matching)) {
            (Operation::Aggregate(aggregation), _) => aggregation.group_by.as_ref(),
            (_, Some(Matching::StreamTable { on, .. } | Matching::StreamGlobal { on })) => {
                on.as_ref()
            }
            (_, Some(Matching::ForeignKey { on })) => Some(on),
            _ => None,
        }
    }

    #[inline]
    pub fn emit(&self) -> Emit {
        if let Operation::Aggregate(aggregation) = self { aggregation.emit } else { Emit::Update }
    }

    /// Nothing if no record can be late for it.
    pub fn on_late(&self) -> Option<OnLate> {
        match self {
            Operation::Aggregate(Aggregation { on_late, .. })
            | Operation::Join(Join { on_late, .. }) => Some(*on_late),
            Operation::Process(_, order) => order.map(|order| order.on_late),
            Operation::Transform(_) | Operation::Lookup(_) => None,
        }
    }

    #[inline]
    pub fn time_order(&self) -> Option<TimeOrder> {
        if let Operation::Process(_, order) = self { *order } else { None }
    }

    #[inline]
    pub fn service_lookup(&self) -> Option<&ServiceLookup> {
        if let Operation::Lookup(lookup) = self { Some(lookup) } else { None }
    }
}
