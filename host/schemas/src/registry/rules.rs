//! The rules of a data contract, such as encryption. Wasmill runs none, so it takes no schema that has any.

use crate::Purpose;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RuleSet {
    domain_rules: Option<Vec<Rule>>,
    encoding_rules: Option<Vec<Rule>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rule {
    name: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    mode: Option<String>,
    disabled: Option<bool>,
}

impl RuleSet {
    /// Migration rules are for clients that ask for another version, which Wasmill never does.
    pub fn refuse(&self, purpose: Purpose) -> Result<(), String> {
        let other_side = if purpose == Purpose::Reading { "WRITE" } else { "READ" };
        let mut rules = self.domain_rules.iter().chain(&self.encoding_rules).flatten();
        let applies =
            |rule: &&Rule| rule.disabled != Some(true) && rule.mode.as_deref() != Some(other_side);
        rules.find(applies).map_or(Ok(()), |Rule { name, kind, .. }| {
            let [name, kind] = [name, kind].map(|it| it.as_deref().unwrap_or("?").escape_debug().to_string());
            Err(format!(
                "its schema has the rule `{name:.100}` ({kind:.100}), and Wasmill runs no rules; use a subject that has none"
            ))
        })
    }
}
