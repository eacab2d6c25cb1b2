//! A declared field of one record, as the host has found it.

use crate::column::packed;
use crate::rows::Fields;
use serde::de::{Deserializer, Visitor};

type Parser<'a> = serde_json::Deserializer<serde_json::de::SliceRead<'a>>;

const WHOLE: u8 = 1;
const PLAIN_STRING: u8 = 2;

/// It deserializes as its JSON would, and parses only what is neither a whole number nor a plain string.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub json: &'a [u8],
    pub whole: Option<i64>,
    is_plain_string: bool,
}

impl<'a> Field<'a> {
    #[inline]
    pub fn of(fields: &Fields, item: usize, value: &'a [u8]) -> Option<Field<'a>> {
        let kind = *fields.kinds.get(item).filter(|&&kind| kind != 0)?;
        let at = |index| u32::from_le_bytes(packed(fields.places, index)) as usize;
        Some(Field {
            json: &value[at(item * 2)..at(item * 2 + 1)],
            whole: (kind == WHOLE).then(|| i64::from_le_bytes(packed(fields.numbers, item))),
            is_plain_string: kind == PLAIN_STRING,
        })
    }

    fn parse<T>(
        self,
        read: impl FnOnce(&mut Parser<'a>) -> serde_json::Result<T>,
    ) -> serde_json::Result<T> {
        let mut parser = Parser::from_slice(self.json);
        let value = read(&mut parser)?;
        // A 128-bit number would else be taken from the digits before a fraction.
        parser.end().map(|()| value)
    }

    #[inline]
    fn text(self) -> Option<&'a str> {
        self.is_plain_string.then(|| str::from_utf8(&self.json[1..self.json.len() - 1]).ok())?
    }
}

macro_rules! by_parsing {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'a>>(self, $($name: $type,)* visitor: V) -> serde_json::Result<V::Value> {
            self.parse(|json| json.$method($($name,)* visitor))
        }
    )*};
}

macro_rules! unless_known {
    ($known:expr, $visit:ident: $($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> serde_json::Result<V::Value> {
            match $known(self) {
                Some(known) => visitor.$visit(known),
                None => self.parse(|json| json.$method(visitor)),
            }
        }
    )*};
}

type Names = &'static [&'static str];

impl<'a> Deserializer<'a> for Field<'a> {
    type Error = serde_json::Error;

    unless_known!(|field: Self| u64::try_from(field.whole?).ok(), visit_u64:
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    unless_known!(Field::text, visit_borrowed_str: deserialize_str deserialize_string);

    by_parsing! {
        deserialize_any() deserialize_bool() deserialize_i128() deserialize_u128() deserialize_f32()
        deserialize_f64() deserialize_char() deserialize_bytes() deserialize_byte_buf() deserialize_option()
        deserialize_unit() deserialize_seq() deserialize_map() deserialize_identifier() deserialize_ignored_any()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: Names)
        deserialize_enum(name: &'static str, variants: Names)
    }
}
