use crate::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// No JSON text begins with it.
const COMPACT: u8 = 0xff;

/// How a plugin's stored values are written. Values in either form can always be read, so a plugin
/// may change its codec and keep its state version.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// const SEEN: Map<(i64, u32)> = Map::new("seen").with_codec(Codec::Compact);
/// # Ok(()) });
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    /// Readable, and shared with built-ins and with plugins in other languages.
    Json,
    /// [Postcard](https://docs.rs/postcard) after the byte 0xff: smaller, and several times faster.
    /// It has no field names, so any change to the type needs a new state version. It cannot hold
    /// what only JSON can describe: [`Json`](crate::Json), [`Verbatim`](crate::Verbatim), or
    /// serde's `flatten` and `untagged`.
    Compact,
}

impl Codec {
    #[inline]
    pub(crate) fn encode(self, value: &impl Serialize, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Codec::Json => serde_json::to_writer(out, value)?,
            Codec::Compact => {
                out.push(COMPACT);
                postcard::serialize_with_flavor(value, Appending(out))?;
            }
        }
        Ok(())
    }
}

#[inline]
pub(crate) fn decode<T: DeserializeOwned>(stored: &[u8]) -> Result<T> {
    let [COMPACT, compact @ ..] = stored else {
        return Ok(serde_json::from_slice(stored)?);
    };
    match postcard::take_from_bytes(compact)? {
        (value, []) => Ok(value),
        _ => Err("it is longer than this type".into()),
    }
}

struct Appending<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appending<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        crate::column::append(self.0, bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Number;

    #[test]
    fn compact_numbers_keep_every_digit_and_stored_floats_open() -> Result<()> {
        for text in ["-7", "24.98", "0.3333333333333333333333333333333333", "1e300"] {
            let mut stored = Vec::new();
            Codec::Compact.encode(&text.parse::<Number>()?, &mut stored)?;
            assert_eq!(decode::<Number>(&stored)?.to_string(), text);
        }
        assert_eq!(decode::<Number>(&[COMPACT, 0, 84])?, 42.into());
        let float = [&[COMPACT, 1][..], &(19.99_f64 + 4.99).to_le_bytes()].concat();
        assert_eq!(decode::<Number>(&float)?.to_string(), "24.979999999999997");
        Ok(())
    }
}
