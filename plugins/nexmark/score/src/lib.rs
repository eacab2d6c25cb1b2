//! Nexmark's queries 5 and 7: scores auctions, and finds the best.

use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::sync::LazyLock;
use wasmill_sdk::{Aggregate, Codec, Event, Pointer, Result};

#[derive(Deserialize)]
#[serde(tag = "by", rename_all = "kebab-case")]
enum Scoring {
    /// How many bids an auction has had.
    Bids,
    /// Its highest bid.
    Price,
    /// The best of the scores that come in. Of equal ones, the oldest auction's.
    Best,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Score {
    auction: u64,
    score: u64,
}

static AUCTION: LazyLock<Pointer> = LazyLock::new(|| pointer("/auction"));
static PRICE: LazyLock<Pointer> = LazyLock::new(|| pointer("/price"));
static SCORE: LazyLock<Pointer> = LazyLock::new(|| pointer("/score"));

fn pointer(text: &str) -> Pointer {
    text.parse().expect("a valid pointer")
}

impl Score {
    fn keep_better(&mut self, other: &Score) {
        if (other.score, Reverse(other.auction)) > (self.score, Reverse(self.auction)) {
            *self = *other;
        }
    }
}

impl Aggregate for Scoring {
    type Acc = Score;
    const CODEC: Codec = Codec::Compact;
    const MERGES: bool = true;
    const UNORDERED: bool = true;

    fn declared_fields(&self) -> Vec<Pointer> {
        match self {
            Scoring::Bids => Vec::new(),
            Scoring::Price => vec![AUCTION.clone(), PRICE.clone()],
            Scoring::Best => vec![AUCTION.clone(), SCORE.clone()],
        }
    }

    fn fold(&self, best: &mut Score, event: Event) -> Result<()> {
        let (auction, score) = match self {
            Scoring::Bids if best.score > 0 => (best.auction, 1),
            Scoring::Bids => (event.key()?.parse()?, 1),
            Scoring::Price => (event.field(&AUCTION)?, event.field(&PRICE)?),
            Scoring::Best => (event.field(&AUCTION)?, event.field(&SCORE)?),
        };
        self.merge(best, &Score { auction, score })
    }

    fn merge(&self, best: &mut Score, later: &Score) -> Result<()> {
        match self {
            Scoring::Bids => best.keep_better(&Score { score: best.score + later.score, ..*later }),
            Scoring::Price | Scoring::Best => best.keep_better(later),
        }
        Ok(())
    }

    fn result(&self, best: &Score) -> impl Serialize {
        best
    }
}

wasmill_sdk::export_aggregate!(Scoring);
