/// A flag or a variable is wrong, so the command exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(String);

pub(crate) fn usage(message: impl Into<String>) -> anyhow::Error {
    Misuse(message.into()).into()
}
