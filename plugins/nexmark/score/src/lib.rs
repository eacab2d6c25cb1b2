//! Nexmark's queries 5 and 7: scores auctions, and finds the best.

use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use wasmill_sdk::{Aggregate, Codec, Event, Result};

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

#[derive(Default, Serialize, Deserialize)]
struct Score {
    auction: u64,
    score: u64,
}

#[derive(Deserialize)]
struct Bid {
    auction: u64,
    price: u64,
}

impl Aggregate for Scoring {
    type Acc = Score;
    const CODEC: Codec = Codec::Compact;

    fn fold(&self, best: &mut Score, event: Event) -> Result<()> {
        let next = match self {
            Scoring::Bids if best.score > 0 => Score { score: best.score + 1, ..*best },
            Scoring::Bids => Score { auction: event.key()?.parse()?, score: 1 },
            Scoring::Price => {
                let Bid { auction, price } = event.value()?;
                Score { auction, score: price }
            }
            Scoring::Best => event.value()?,
        };
        if (next.score, Reverse(next.auction)) > (best.score, Reverse(best.auction)) {
            *best = next;
        }
        Ok(())
    }

    fn result(&self, best: &Score) -> impl Serialize {
        best
    }
}

wasmill_sdk::export_aggregate!(Scoring);
