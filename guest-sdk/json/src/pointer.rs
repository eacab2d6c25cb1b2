use crate::scan::{self, DEPTH_MAX};
use crate::{Error, Number, excerpt};
use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::{fmt, str::FromStr};

/// A JSON pointer (RFC 6901), such as `/card/number`. The empty one is the whole value.
///
/// ```
/// # use wasmill_json::*;
/// let pointer: Pointer = "/card/number".parse()?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Clone, Default, Eq)]
pub struct Pointer {
    text: String,
    tokens: Vec<String>,
}

impl Pointer {
    /// The text of the value pointed at, if there is one. Checks all of `json` on the way, and
    /// builds nothing. Of duplicate names, the last counts.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!("/a/1".parse::<Pointer>()?.find(r#"{"a":[1,"x"]}"#)?, Some(r#""x""#));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn find<'a>(&self, json: &'a str) -> Result<Option<&'a str>, Error> {
        let found = scan::find(json.as_bytes(), &self.tokens).ok_or_else(|| not_json(json))?;
        Ok(found.map(|range| &json[range]))
    }

    /// As [`find`](Self::find), but finding nothing is an error.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert!("/b".parse::<Pointer>()?.require(r#"{"a":1}"#).is_err());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn require<'a>(&self, json: &'a str) -> Result<&'a str, Error> {
        self.find(json)?.ok_or_else(|| Error(format!("there is no {self} in {}", excerpt(json))))
    }

    /// The number pointed at, which may be in a string.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!("/a".parse::<Pointer>()?.number(r#"{"a":1}"#)?, 1.into());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn number(&self, json: &str) -> Result<Number, Error> {
        Number::from_json(self.require(json)?).map_err(|error| self.placed(error))
    }

    /// As [`number`](Self::number), but `None` for a null, an empty string, an empty value, or a
    /// place inside a null. A field that is absent is still an error, since its name may be misspelt.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert_eq!("/a/b".parse::<Pointer>()?.optional_number(r#"{"a":null}"#)?, None);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn optional_number(&self, json: &str) -> Result<Option<Number>, Error> {
        match self.require(json) {
            Ok(found) => self.optional_number_in(found),
            Err(_) if json.is_empty() || self.leads_into_null(json) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// As [`optional_number`](Self::optional_number), given what it points at.
    #[doc(hidden)]
    #[inline]
    pub fn optional_number_in(&self, found: &str) -> Result<Option<Number>, Error> {
        Number::from_json_or_null(found).map_err(|error| self.placed(error))
    }

    #[doc(hidden)]
    #[inline]
    pub fn tokens(&self) -> &[String] {
        &self.tokens
    }

    #[doc(hidden)]
    #[cold]
    pub fn leads_into_null(&self, json: &str) -> bool {
        let outer = |length| scan::find(json.as_bytes(), &self.tokens[..length]).flatten();
        (0..self.tokens.len()).filter_map(outer).any(|range| &json[range] == "null")
    }

    #[cold]
    fn placed(&self, error: Error) -> Error {
        if self.is_whole_value() { error } else { Error(format!("at {self}, {error}")) }
    }

    /// As [`number`](Self::number) for a whole one, but with no check that strings are UTF-8.
    #[doc(hidden)]
    #[inline]
    pub fn small_number(&self, json: &[u8]) -> Option<i64> {
        let digits = &json[scan::find(json, &self.tokens)??];
        let is_small = digits.len() <= 18 && digits.iter().all(u8::is_ascii_digit);
        is_small.then(|| digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
    }

    /// Whether this is the empty pointer.
    ///
    /// ```
    /// # use wasmill_json::*;
    /// assert!(Pointer::default().is_whole_value());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn is_whole_value(&self) -> bool {
        self.tokens.is_empty()
    }
}

impl PartialEq for Pointer {
    #[inline]
    fn eq(&self, other: &Pointer) -> bool {
        self.text == other.text
    }
}

impl FromStr for Pointer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Pointer, Error> {
        if !text.is_empty() && !text.starts_with('/') {
            let path = text.trim_start_matches(['$', '.']).replace('.', "/");
            return Err(Error(format!("a JSON pointer starts with a slash: write \"/{path}\"")));
        }
        let mut escapes = text.split('~').skip(1);
        if escapes.any(|rest| !rest.starts_with(['0', '1'])) {
            return Err(Error("in a JSON pointer, write ~ as ~0".into()));
        }
        let unescape = |token: &str| token.replace("~1", "/").replace("~0", "~");
        Ok(Pointer {
            text: text.to_owned(),
            tokens: text.split('/').skip(1).map(unescape).collect(),
        })
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Serialize for Pointer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Pointer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Pointer, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(de::Error::custom)
    }
}

#[cold]
fn not_json(json: &str) -> Error {
    let reason = match serde_json::from_str::<IgnoredAny>(json) {
        Err(error) => {
            format!("is not JSON: {}", error.to_string().replace(" at line 1 column", " at column"))
        }
        Ok(_) => format!("is nested more than {DEPTH_MAX} levels deep, the most for JSON"),
    };
    Error(format!("`{}` {reason}", excerpt(json)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find<'a>(pointer: &str, json: &'a str) -> Result<Option<&'a str>, Error> {
        pointer.parse::<Pointer>()?.find(json)
    }

    #[test]
    fn finds_values_as_written() {
        let json = r#" {"a/b": [1, {"\u0063": 1.50}], "n": null, "d": 1, "d": 2} "#;
        assert_eq!(find("/a~1b/1/c", json), Ok(Some("1.50")));
        assert_eq!(find("/n", json), Ok(Some("null")));
        assert_eq!(find("/d", json), Ok(Some("2")));
        assert_eq!(find("", json), Ok(Some(json.trim())));
        for absent in ["/x", "/n/x", "/d/0", "/a~1b/2", "/a~1b/x"] {
            assert_eq!(find(absent, json), Ok(None), "{absent}");
        }
    }

    #[test]
    fn checks_what_follows_the_value() {
        for json in [r#"{"a":1,"#, r#"{"a":1} x"#, r#"{"a":1,"b":tru}"#, ""] {
            assert!(find("/a", json).is_err(), "{json}");
        }
    }

    #[test]
    fn agrees_with_serde_json_on_every_one_byte_change() {
        let sound = r#"{"a":[1,-0.5e+10,true,{"b":"x\n\u00e9 and some more"}], "c" : null,"\u0064":false,"e":{}}"#;
        let mut accepted = 0;
        for (at, byte) in (0..sound.len()).flat_map(|at| (0..128).map(move |byte| (at, byte))) {
            for cut in [0, 1] {
                let json = format!("{}{}{}", &sound[..at], byte as u8 as char, &sound[at + cut..]);
                for json in [&json, &json[..=at]] {
                    assert_eq!(
                        find("", json).is_ok(),
                        serde_json::from_str::<IgnoredAny>(json).is_ok(),
                        "{json:?}"
                    );
                    let Ok(whole) = serde_json::from_str::<serde_json::Value>(json) else {
                        continue;
                    };
                    for pointer in ["/a/1", "/a/3/b", "/c", "/d", "/e/a"] {
                        let found = find(pointer, json)
                            .unwrap()
                            .map(|part| serde_json::from_str(part).unwrap());
                        assert_eq!(found.as_ref(), whole.pointer(pointer), "{pointer} in {json:?}");
                    }
                    accepted += 1;
                }
            }
        }
        assert!(accepted > 1000);
    }

    #[test]
    fn one_pass_finds_what_each_pointer_finds_alone() {
        let json = r#"{"a":{"b":1,"c":[2,{"d":3}]},"e":{"f":4},"e":{"g":"x"},"h":null}"#;
        let texts = ["/a/c/1/d", "", "/e/f", "/e/g", "/a", "/a/c/0", "/h/i", "/a/b", "/a/b", "/z"];
        let pointers = texts.map(|text| text.parse::<Pointer>().unwrap());
        let mut places = texts.map(|_| 1..2);
        let paths = pointers.each_ref().map(Pointer::tokens);
        assert!(scan::find_all(json.as_bytes(), &paths, &mut places));
        let whole: serde_json::Value = serde_json::from_str(json).unwrap();
        for (text, place) in texts.into_iter().zip(places) {
            let found = serde_json::from_str::<serde_json::Value>(&json[place]).ok();
            assert_eq!(found.as_ref(), whole.pointer(text), "{text}");
        }
    }

    #[test]
    fn refuses_nesting_past_its_limit() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(find("/0", &nested(DEPTH_MAX)).is_ok());
        assert!(find("", &nested(DEPTH_MAX + 1)).unwrap_err().to_string().contains("256 levels"));
    }

    #[test]
    fn a_dotted_path_gets_its_pointer_suggested() {
        let error = find("$.card.id", "{}").unwrap_err();
        assert!(error.to_string().contains("\"/card/id\""), "{error}");
    }
}
