//! Bearer tokens, and the right that each gives.

use crate::flags::Serving;
use crate::misuse::usage;
use anyhow::Result;
use std::io::Read;
use std::path::Path;

const TOKEN_CHARS: std::ops::RangeInclusive<usize> = 16..=1024;
const FILE_BYTES_MAX: u64 = 64 << 10;

/// The second includes the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    Read,
    Deploy,
}

/// Several for one right let a token be replaced without a gap.
#[derive(Clone)]
pub struct Tokens(Vec<(Right, String)>);

impl Tokens {
    pub fn of_host(serving: &Serving) -> Result<Tokens> {
        let read = given(serving.read_token_file.as_deref(), "WASMILL_READ_TOKEN")?;
        let deploy = given(serving.deploy_token_file.as_deref(), "WASMILL_DEPLOY_TOKEN")?;
        if read.iter().any(|token| deploy.contains(token)) {
            return Err(usage("a read token is also a deploy token; give each right its own"));
        }
        let read = read.into_iter().map(|token| (Right::Read, token));
        Ok(Tokens(read.chain(deploy.into_iter().map(|token| (Right::Deploy, token))).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn right_of(&self, shown: &[u8]) -> Option<Right> {
        self.0.iter().filter(|(_, token)| is_same(shown, token)).map(|(right, _)| *right).max()
    }

    /// The first of the weakest that will do.
    pub fn to_show(&self, needed: Right) -> Option<&str> {
        self.0.iter().find(|(right, _)| *right >= needed).map(|(_, token)| &**token)
    }
}

/// In a time that does not tell how much of it is right.
pub fn is_same(shown: &[u8], secret: &str) -> bool {
    shown.len() == secret.len() && openssl::memcmp::eq(shown, secret.as_bytes())
}

/// From the file, or else from the environment.
pub fn given(file: Option<&Path>, variable: &str) -> Result<Vec<String>> {
    let (mut text, place) =
        (String::new(), file.map_or(variable.into(), |it| it.display().to_string()));
    match (file, std::env::var_os(variable)) {
        (Some(file), _) => {
            (std::fs::File::open(file)
                .and_then(|it| it.take(FILE_BYTES_MAX).read_to_string(&mut text)))
            .map_err(|error| usage(format!("cannot read the token in {place}: {error}")))?;
        }
        (None, Some(value)) => text = value.to_string_lossy().into_owned(),
        (None, None) => return Ok(Vec::new()),
    }
    let tokens: Vec<_> =
        text.trim_start_matches('\u{feff}').split_whitespace().map(str::to_owned).collect();
    let is_fit = |token: &String| {
        TOKEN_CHARS.contains(&token.len()) && token.bytes().all(|it| it.is_ascii_graphic())
    };
    if tokens.is_empty() || !tokens.iter().all(is_fit) {
        return Err(usage(format!(
            "a token in {place} must have {} to {} ASCII characters; `openssl rand -hex 24` makes one",
            TOKEN_CHARS.start(),
            TOKEN_CHARS.end()
        )));
    }
    Ok(tokens)
}
