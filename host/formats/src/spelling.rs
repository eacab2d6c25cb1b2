//! One spelling for each JSON value, so that keys which are equal by value are equal byte for byte.
//! Stored keys have it, so it must not change.

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

/// With no spaces, the fewest escapes, fields in the order of their names, and numbers as written.
/// What is not JSON stays as it is.
#[inline]
pub(crate) fn by_value(json: &str) -> Cow<'_, str> {
    let json = json.trim_ascii();
    let is_plain = match json.as_bytes() {
        bytes @ [b'{' | b'[', ..] => {
            let may_be_unsorted = bytes.contains(&b',') && bytes.contains(&b'{');
            !may_be_unsorted && !bytes.iter().any(|&byte| byte == b'\\' || byte <= b' ')
        }
        bytes => !bytes.contains(&b'\\'),
    };
    // The check also bounds the depth.
    if is_plain || !wasmill_json::is_json(json.as_bytes()) {
        return json.into();
    }
    let mut spelled = String::with_capacity(json.len());
    match write(json, &mut spelled) {
        Some(()) if spelled != json => spelled.into(),
        _ => json.into(),
    }
}

fn write(json: &str, out: &mut String) -> Option<()> {
    match json.as_bytes().first()? {
        b'{' => {
            // Of duplicate names the last counts, as for a pointer.
            let fields: BTreeMap<_, _> = fields_of(json)?.into_iter().collect();
            out.push('{');
            for (index, (name, value)) in fields.into_iter().enumerate() {
                out.extend([if index > 0 { "," } else { "" }, &quoted(&name), ":"]);
                write(value, out)?;
            }
            out.push('}');
        }
        b'[' => {
            out.push('[');
            for (index, item) in items_of(json)?.into_iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write(item, out)?;
            }
            out.push(']');
        }
        b'"' if json.contains('\\') => *out += &quoted(&serde_json::from_str::<String>(json).ok()?),
        _ => out.push_str(json),
    }
    Some(())
}

pub(crate) fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

/// An array's items, as written.
pub(crate) fn items_of(json: &str) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}

/// An object's fields in their order, with the values as written.
pub(crate) fn fields_of(json: &str) -> Option<Vec<(Cow<'_, str>, &str)>> {
    #[derive(Deserialize)]
    struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

    struct Fields;
    impl<'a> Visitor<'a> for Fields {
        type Value = Vec<(Cow<'a, str>, &'a str)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut fields = Vec::new();
            while let Some((Name(name), value)) = map.next_entry::<Name, &RawValue>()? {
                fields.push((name, value.get()));
            }
            Ok(fields)
        }
    }
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.deserialize_map(Fields).ok().filter(|_| reader.end().is_ok())
}
