//! Gives each payment its user's country.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Event, Join, Number, Result};

/// The step's `config`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Locate {}

#[derive(Deserialize)]
struct Payment {
    amount: Number,
}

#[derive(Deserialize)]
struct Profile {
    country: String,
}

#[derive(Serialize)]
struct Located {
    amount: Number,
    country: Option<String>,
}

impl Join for Locate {
    fn join(&self, left: Option<Event>, right: Option<Event>) -> Result<Option<impl Serialize>> {
        let Some(left) = left else { return Ok(None) };
        let Payment { amount } = left.value()?;
        let profile: Option<Profile> = right.map(|right| right.value()).transpose()?;
        Ok(Some(Located { amount, country: profile.map(|profile| profile.country) }))
    }
}

wasmill_sdk::export_join!(Locate);

#[cfg(test)]
mod tests {
    use super::*;
    use wasmill_sdk::json;
    use wasmill_sdk::testing::{Harness, Input};

    #[test]
    fn a_user_may_have_no_profile() -> Result<()> {
        let payment = Input::new("bo", json!({ "amount": 5 }));
        let located = Harness::new().join(&Locate {}, Some(&payment), None)?;
        assert_eq!(located, Some(json!({ "amount": 5, "country": null })));
        Ok(())
    }
}
