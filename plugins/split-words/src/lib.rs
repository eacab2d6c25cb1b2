//! Emits each lower-cased word of a text, keyed by the word.

use serde::Deserialize;
use wasmill_sdk::{Event, Output, Pointer, Result, Transform};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SplitWords {
    #[serde(default)]
    field: Pointer,
}

impl Transform for SplitWords {
    fn declared_fields(&self) -> Vec<Pointer> {
        vec![self.field.clone()]
    }

    fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
        if event.is_tombstone() {
            return Ok(());
        }
        let text = event.field::<String>(&self.field)?.to_lowercase();
        for word in text.split(|c: char| !c.is_alphanumeric() && c != '_') {
            if !word.is_empty() {
                out.emit_text(word).key(word);
            }
        }
        Ok(())
    }
}

wasmill_sdk::export_transform!(SplitWords);
