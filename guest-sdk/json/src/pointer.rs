use crate::{Error, Number, excerpt};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use std::{fmt, str::FromStr};

/// A JSON pointer (RFC 6901), such as `/card/number`. The empty one is the whole value.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pointer {
    text: String,
    tokens: Vec<String>,
}

impl Pointer {
    /// The text of the value pointed at, if there is one. Checks all of `json` on the way, and
    /// builds nothing. Of duplicate names, the last counts.
    pub fn find<'a>(&self, json: &'a str) -> Result<Option<&'a str>, Error> {
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let found = Descent(&self.tokens).deserialize(&mut deserializer);
        found.and_then(|found| deserializer.end().map(|()| found)).map_err(|error| {
            let reason = error.to_string().replace(" at line 1 column", " at column");
            Error(format!("`{}` is not JSON: {reason}", excerpt(json)))
        })
    }

    /// As [`find`](Self::find), but finding nothing is an error.
    pub fn require<'a>(&self, json: &'a str) -> Result<&'a str, Error> {
        self.find(json)?.ok_or_else(|| Error(format!("there is no {self} in {}", excerpt(json))))
    }

    /// The number pointed at.
    pub fn number(&self, json: &str) -> Result<Number, Error> {
        self.require(json)?.parse().map_err(|Error(reason)| {
            if self.is_whole_value() {
                Error(reason)
            } else {
                Error(format!("at {self}, {reason}"))
            }
        })
    }

    /// Whether this is the empty pointer.
    pub fn is_whole_value(&self) -> bool {
        self.tokens.is_empty()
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

/// The tokens still to follow.
#[derive(Clone, Copy)]
struct Descent<'p>(&'p [String]);

impl<'de> DeserializeSeed<'de> for Descent<'_> {
    type Value = Option<&'de str>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        match self.0.split_first() {
            None => <&RawValue>::deserialize(deserializer).map(|raw| Some(raw.get())),
            Some((token, rest)) => deserializer.deserialize_any(Child(token, Descent(rest))),
        }
    }
}

/// Looks for one member or element, and descends into it.
struct Child<'p>(&'p str, Descent<'p>);

macro_rules! scalars_have_no_children {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Self::Value, E> {
            Ok(None)
        }
    )*};
}

impl<'de> Visitor<'de> for Child<'_> {
    type Value = Option<&'de str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(wanted) = members.next_key_seed(NameIs(self.0))? {
            if wanted {
                found = members.next_value_seed(self.1)?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let wanted = self.0.parse::<usize>().ok();
        let mut found = None;
        for index in 0.. {
            if Some(index) == wanted {
                let Some(element) = elements.next_element_seed(self.1)? else {
                    break;
                };
                found = element;
            } else if elements.next_element::<IgnoredAny>()?.is_none() {
                break;
            }
        }
        Ok(found)
    }

    scalars_have_no_children!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}

struct NameIs<'p>(&'p str);

impl<'de> DeserializeSeed<'de> for NameIs<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for NameIs<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E>(self, name: &str) -> Result<bool, E> {
        Ok(name == self.0)
    }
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
    fn a_dotted_path_gets_its_pointer_suggested() {
        let error = find("$.card.id", "{}").unwrap_err();
        assert!(error.to_string().contains("\"/card/id\""), "{error}");
    }
}
