//! Another successor of `total` with state version 2, and with the flaws that its config asks for.

use serde::{Deserialize, Serialize};
use wasmill_sdk::state::Map;
use wasmill_sdk::{Aggregate, Event, Migrations, Number, Pointer, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Successor {
    #[serde(default = "amount")]
    field: Pointer,
    #[serde(default)]
    one_way: bool,
    /// A total that it cannot migrate.
    refuses: Option<Number>,
    refuses_key: Option<String>,
    /// It converts a map going up, and not going down.
    #[serde(default)]
    forgetful: bool,
    /// Amounts that it cannot fold.
    panics_on: Option<Number>,
    loops_on: Option<Number>,
}

fn amount() -> Pointer {
    "/amount".parse().expect("a valid pointer")
}

impl Aggregate for Successor {
    type Acc = [Number; 1];
    const STATE_VERSION: u32 = 2;

    fn migrations(&self) -> Migrations<[Number; 1]> {
        let (refused, refused_key) = (self.refuses, self.refuses_key.clone());
        let up = Migrations::new().up_by_key(1, move |key, total: Number| {
            if Some(total) == refused || Some(key) == refused_key.as_deref().map(str::as_bytes) {
                Err("told to refuse".into())
            } else {
                Ok([total])
            }
        });
        let up =
            if self.forgetful { up.up_in(1, &Map::new("seen"), |at: i64| Ok([at])) } else { up };
        if self.one_way { up } else { up.down(1, |[total]| Ok(total)) }
    }

    fn fold(&self, [total]: &mut [Number; 1], event: Event) -> Result<()> {
        let amount = event.number(&self.field)?;
        assert!(Some(amount) != self.panics_on, "told to panic");
        while std::hint::black_box(Some(amount) == self.loops_on) {}
        *total = total.plus(amount)?;
        Ok(())
    }

    fn result(&self, [total]: &[Number; 1]) -> impl Serialize {
        total
    }
}

wasmill_sdk::export_aggregate!(Successor);
