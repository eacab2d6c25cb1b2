//! Nexmark's query 3: gives an auction the name and address of its seller.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Event, Join, Result};

#[derive(Deserialize)]
struct LocalItem {}

impl Join for LocalItem {
    fn join(&self, _: Option<Event>, seller: Option<Event>) -> Result<Option<impl Serialize>> {
        seller.map(|seller| seller.verbatim()).transpose()
    }
}

wasmill_sdk::export_join!(LocalItem);
