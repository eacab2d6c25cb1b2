//! Keeps passwords and keys out of messages.

use serde::{Deserialize, Deserializer, de};
use std::fmt;

#[derive(Clone)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Secret, D::Error> {
        // serde's own message would quote the value.
        String::deserialize(deserializer)
            .map(Secret)
            .map_err(|_| de::Error::custom("write this in quotes"))
    }
}

const TELLING_WORDS: [&str; 18] = [
    "pwd",
    "api_key",
    "api.key",
    "apikey",
    "api-key",
    "authorization",
    "passw",
    "pasw",
    "passphrase",
    "secret",
    "token",
    "jaas",
    ".pem",
    "oauthbearer.config",
    "assertion",
    "user.info",
    "private",
    "credential",
];

/// The text of a pipeline file, which need not be valid, with a star for each byte that may be secret.
pub(crate) fn masked(text: &str) -> String {
    let mut is_in_long_secret = false;
    let mut mask_line = |line: &str| {
        let lower = line.to_ascii_lowercase();
        // From the end of the word's name on, whatever follows, since a line that is shown is often malformed.
        let after_name = |word| {
            let start = lower.find(word).filter(|_| !lower.trim_start().starts_with('['))?;
            let name =
                lower[start..].find(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c))?;
            let rest = lower[start + name..]
                .trim_start_matches(['"', '\''])
                .trim_start()
                .trim_start_matches('=');
            Some(lower.len() - rest.len())
        };
        let in_url =
            lower.find("://").map(|start| start + 3).filter(|&start| lower[start..].contains('@'));
        let from = TELLING_WORDS.into_iter().filter_map(after_name).chain(in_url).min();
        let Some(from) = is_in_long_secret.then_some(0).or(from) else { return line.to_owned() };
        is_in_long_secret ^=
            (line.matches("\"\"\"").count() + line.matches("\'\'\'").count()) % 2 == 1;
        let hidden = line[from..]
            .bytes()
            .map(|byte| if byte.is_ascii_whitespace() { byte as char } else { '*' });
        line[..from].chars().chain(hidden).collect()
    };
    text.split_inclusive('\n').map(&mut mask_line).collect()
}
