//! The aggregate functions that a step calls, and the names under which their state is stored.

use crate::expr::Expr;
use sha2::{Digest, Sha256};

/// Each has state of its own in every key and window.
const CALLS_MAX: usize = 64;

/// A digest of what a piece of state means. So it outlasts a column's name and place, and is never read as something else.
pub type StateId = [u8; 4];

pub fn state_id(meaning: &str) -> StateId {
    let digest = Sha256::digest(meaning);
    std::array::from_fn(|index| digest[index])
}

/// The numbers are in [`StateId`]s.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    Count = 0,
    Distinct = 1,
    Sum = 2,
    Mean = 3,
    Min = 4,
    Max = 5,
    First = 6,
    Last = 7,
    Cardinality = 8,
    Percentile = 9,
}

pub(crate) const FOLDS: &[(&str, Fold)] = &[
    ("count", Fold::Count),
    ("sum", Fold::Sum),
    ("avg", Fold::Mean),
    ("min", Fold::Min),
    ("max", Fold::Max),
    ("first", Fold::First),
    ("first_value", Fold::First),
    ("last", Fold::Last),
    ("last_value", Fold::Last),
    ("approx_count_distinct", Fold::Cardinality),
    ("approx_percentile", Fold::Percentile),
];

impl Fold {
    /// Nothing if it is exact over a table.
    pub fn remedy_for_tables(self) -> Option<&'static str> {
        match self {
            Fold::First | Fold::Last => Some("use min or max, or give the input kind = \"stream\""),
            Fold::Cardinality => Some("use count(DISTINCT …)"),
            Fold::Percentile => {
                Some("to count each update as an event, give the input kind = \"stream\"")
            }
            _ => None,
        }
    }
}

pub(crate) struct Call {
    pub fold: Fold,
    /// `count(*)` has none.
    pub argument: Option<Expr>,
    pub filter: Option<Expr>,
}

/// Equal calls share their state, and so do percentiles of one value.
#[derive(Default)]
pub(crate) struct Calls {
    /// The meaning of the step's `where`, which is part of each one's.
    pub condition: String,
    pub all: Vec<(StateId, Call)>,
    /// For each place where one is written: which it is, and a percentile's share.
    pub uses: Vec<(usize, f64)>,
}

impl Calls {
    /// Returns the number of this use.
    pub fn add(&mut self, call: Call, share: f64) -> Result<usize, String> {
        let [argument, filter] = [&call.argument, &call.filter]
            .map(|it| it.as_ref().map(Expr::meaning).unwrap_or_default());
        let id = state_id(&format!("{};{argument};{filter};{}", call.fold as u8, self.condition));
        let number = self.all.iter().position(|(known, _)| *known == id).unwrap_or(self.all.len());
        if number == CALLS_MAX {
            return Err(format!("a step may have at most {CALLS_MAX} aggregate functions"));
        }
        if number == self.all.len() {
            self.all.push((id, call));
        }
        self.uses.push((number, share));
        Ok(self.uses.len() - 1)
    }
}
