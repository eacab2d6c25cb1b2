//! A key's one spelling, and its partition.

use crate::assert_refused;
use wasmill_formats::{Datum, KeyPath, Keying, Kind, Partitioner, Partitioners};

#[test]
fn json_keys_that_are_equal_by_value_get_one_spelling() {
    for (written, spelled) in [
        (r#"{"b":1,"a":2}"#, r#"{"a":2,"b":1}"#),
        (r#" { "b" : "\u00e9", "\u0061" : [ 1 ] } "#, r#"{"a":[1],"b":"é"}"#),
        (r#"[{"z":{"y":1,"x":2}}]"#, r#"[{"z":{"x":2,"y":1}}]"#),
        (r#"{"a":1,"a":2}"#, r#"{"a":2}"#),
        (r#""a \/ \u000a""#, r#""a / \n""#),
        // Every digit counts.
        ("[ 18446744073709551617, 1.50 ]", "[18446744073709551617,1.50]"),
    ] {
        let spell = |keying: Keying| keying.spell(Datum::json(written)).into_bytes();
        assert_eq!(str::from_utf8(&spell(Keying::ByValue)), Ok(spelled));
        assert_eq!(str::from_utf8(&spell(Keying::AsSpelled)), Ok(written));
    }
}

#[test]
fn a_key_is_taken_from_one_field_or_several() {
    let value = r#"{"name":"c\u0037","id":7,"at":{"y":1, "x":2},"none":null}"#;
    let path = |json| serde_json::from_str::<KeyPath>(json).unwrap();
    for (pointers, kind, key) in [
        (r#""/name""#, Kind::Text, "c7"),
        (r#""/id""#, Kind::Json, "7"),
        (r#""/at""#, Kind::Json, r#"{"x":2,"y":1}"#),
        (r#"["/name","/id","/none"]"#, Kind::Json, r#"["c7",7,null]"#),
    ] {
        let found = path(pointers).extract(value.into(), Keying::ByValue).unwrap().unwrap();
        assert_eq!(found.datum(), Datum { kind, bytes: key.as_bytes() });
    }
    assert!(path(r#""/none""#).extract(value.into(), Keying::ByValue).unwrap().is_none());
    let absent = path(r#""/absent""#);
    assert!(absent.find(value, Keying::ByValue).unwrap().is_none());
    assert_refused(absent.extract(value.into(), Keying::ByValue).map(drop), "there is no /absent");
}

/// Each hash is a published check value, and each rule is that of the partitioner's clients.
#[test]
fn partitioners_agree_with_their_clients() {
    for partitions in [1, 7, 12, i32::MAX] {
        let of = |partitioner: Partitioner, key: &str| {
            partitioner.partition_of(key.as_bytes(), partitions as u32) as i32
        };
        for (key, hash) in [
            ("21", -973_932_308),
            ("abc", 479_470_107),
            ("foobar", -790_332_482),
            ("a-little-bit-long-string", -985_981_536),
        ] {
            assert_eq!(of(Partitioner::Murmur2, key), (hash & i32::MAX) % partitions, "{key}");
        }
        assert_eq!(of(Partitioner::Crc32, "123456789") as u32, 0xcbf4_3926 % partitions as u32);
        assert_eq!(of(Partitioner::Fnv1a, "foobar"), (0xbf9c_f968_u32 as i32 % partitions).abs());
    }
}

#[test]
fn keys_narrow_the_partitioners_to_the_one_that_placed_them() {
    for placer in [Partitioner::Murmur2, Partitioner::Crc32, Partitioner::Fnv1a] {
        let fitting = (0..20).fold(Partitioners::ALL, |fitting, byte| {
            fitting.fitting(&[byte], placer.partition_of(&[byte], 6), 6)
        });
        assert_eq!(fitting, Partitioners::only(placer));
        assert!(fitting.fitting(b"k", (placer.partition_of(b"k", 6) + 1) % 6, 6).is_empty());
    }
}
