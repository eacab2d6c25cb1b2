//! The filters and projections of the Nexmark queries.

use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use wasmill_sdk::{Event, Output, Result, Transform};

#[derive(Deserialize)]
#[serde(tag = "select", rename_all = "kebab-case")]
enum Select {
    /// People in one of these states.
    Residents { states: Vec<String> },
    /// The seller of each auction in this category.
    Category { category: u32 },
    /// Each person's name.
    Names,
    /// Each auction's reserve, keyed by its seller.
    Sellers,
    /// An empty record for each bid, keyed by its bidder.
    Bidders,
}

#[derive(Deserialize, Serialize)]
struct Person<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    city: Cow<'a, str>,
    #[serde(borrow)]
    state: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Auction {
    seller: u64,
    category: u32,
    reserve: u64,
}

#[derive(Deserialize)]
struct Bid {
    bidder: u64,
}

impl Transform for Select {
    fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
        match self {
            Select::Residents { states } => {
                let person: Person = event.value()?;
                if states.iter().any(|state| *state == person.state) {
                    out.emit(&person)?;
                }
            }
            Select::Category { category } => {
                let auction: Auction = event.value()?;
                if auction.category == *category {
                    out.emit(&auction.seller)?;
                }
            }
            Select::Names => _ = out.emit(&event.value::<Person>()?.name)?,
            Select::Sellers => {
                let auction: Auction = event.value()?;
                out.emit(&auction.reserve)?.key(&auction.seller.to_string());
            }
            Select::Bidders => {
                out.emit_bytes(&[]).key(&event.value::<Bid>()?.bidder.to_string());
            }
        }
        Ok(())
    }
}

wasmill_sdk::export_transform!(Select);
