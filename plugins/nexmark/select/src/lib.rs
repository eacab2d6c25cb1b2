//! The filters and projections of the Nexmark queries.

use serde::{Deserialize, Serialize};
use std::sync::LazyLock;
use wasmill_sdk::{Event, Output, Pointer, Result, Transform};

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

static NAME: LazyLock<Pointer> = LazyLock::new(|| pointer("/name"));
static CITY: LazyLock<Pointer> = LazyLock::new(|| pointer("/city"));
static STATE: LazyLock<Pointer> = LazyLock::new(|| pointer("/state"));
static SELLER: LazyLock<Pointer> = LazyLock::new(|| pointer("/seller"));
static CATEGORY: LazyLock<Pointer> = LazyLock::new(|| pointer("/category"));
static RESERVE: LazyLock<Pointer> = LazyLock::new(|| pointer("/reserve"));
static BIDDER: LazyLock<Pointer> = LazyLock::new(|| pointer("/bidder"));

fn pointer(text: &str) -> Pointer {
    text.parse().expect("a valid pointer")
}

#[derive(Serialize)]
struct Person {
    name: String,
    city: String,
    state: String,
}

impl Transform for Select {
    fn declared_fields(&self) -> Vec<Pointer> {
        match self {
            Select::Residents { .. } => vec![STATE.clone(), NAME.clone(), CITY.clone()],
            Select::Category { .. } => vec![CATEGORY.clone(), SELLER.clone()],
            Select::Names => vec![NAME.clone()],
            Select::Sellers => vec![RESERVE.clone(), SELLER.clone()],
            Select::Bidders => vec![BIDDER.clone()],
        }
    }

    fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
        let number = |field| event.field::<u64>(field);
        match self {
            Select::Residents { states } => {
                let state = event.field(&STATE)?;
                if states.contains(&state) {
                    out.emit(&Person {
                        name: event.field(&NAME)?,
                        city: event.field(&CITY)?,
                        state,
                    })?;
                }
            }
            Select::Category { category } => {
                if number(&CATEGORY)? == u64::from(*category) {
                    out.emit(&number(&SELLER)?)?;
                }
            }
            Select::Names => _ = out.emit(&event.field::<String>(&NAME)?)?,
            Select::Sellers => _ = out.emit(&number(&RESERVE)?)?.key(&number(&SELLER)?.to_string()),
            Select::Bidders => _ = out.emit_bytes(&[]).key(&number(&BIDDER)?.to_string()),
        }
        Ok(())
    }
}

wasmill_sdk::export_transform!(Select);
