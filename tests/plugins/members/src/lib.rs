//! Lists the keys that a group's records had, or their names in the table `names`. `tests/guests` has it in the other languages.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Event, Result, Table};

const NAMES: Table<String> = Table::new("names");

#[derive(Deserialize)]
struct Members {
    #[serde(default)]
    named: bool,
}

impl Aggregate for Members {
    type Acc = Vec<String>;
    const MERGES: bool = true;
    const UNORDERED: bool = true;

    fn fold(&self, members: &mut Vec<String>, event: Event) -> Result<()> {
        let key = if event.input_key_bytes().is_some() { event.input_key()? } else { "?" };
        let name = if self.named { NAMES.get(key)? } else { None };
        self.merge(members, &vec![name.unwrap_or(key.into())])
    }

    fn merge(&self, members: &mut Vec<String>, later: &Vec<String>) -> Result<()> {
        members.extend(later.iter().cloned());
        members.sort();
        Ok(())
    }

    fn result(&self, members: &Vec<String>) -> impl Serialize {
        members
    }
}

wasmill_sdk::export_aggregate!(Members);
