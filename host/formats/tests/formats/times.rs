use crate::assert_refused;
use wasmill_formats::{Spelling, TimeField, TimeUnit, parse_time};

fn field(unit: Option<TimeUnit>, pattern: Option<&str>) -> TimeField {
    let mut spelling = Spelling::default();
    spelling.pattern = pattern.map(str::to_owned);
    TimeField { pointer: Default::default(), unit, spelling }
}

fn time_in(field: &TimeField, text: &str) -> Result<i64, String> {
    field.find(&format!("\"{text}\""))
}

#[test]
fn each_unit_is_rounded_down_to_milliseconds() {
    for (unit, json, millis) in [
        (TimeUnit::S, "1.001", 1001),
        (TimeUnit::Ms, "5.9", 5),
        (TimeUnit::Us, "1999", 1),
        (TimeUnit::Ns, "1700000000123999999", 1_700_000_000_123),
        (TimeUnit::Ms, "\"1970-01-01T01:00:01.5+01:00\"", 1500),
    ] {
        assert_eq!(field(Some(unit), None).find(json), Ok(millis), "{json}");
    }
}

#[test]
fn the_usual_spellings_are_read() {
    let plain = field(None, None);
    for text in [
        "2024-03-13 19:30:00",
        "2024-03-13T19:30",
        "2024-03-13 19:30:00 UTC",
        "2024-03-13 20:30:00 +0100",
        "2024/03/13 19:30:00.000",
        "13.03.2024 19:30",
        "13/03/2024 19:30",
        "3/13/2024 7:30:00 PM",
        "13-03-2024 19:30",
        "3/13/2024, 7:30:00 PM",
        "Mar 13 2024 19:30",
        "13 Mar 2024 19:30",
        "March 13, 2024 7:30 PM",
        "Wed, 13 Mar 2024 19:30:00 GMT",
        "20240313T193000Z",
        "20240313193000",
        "1710358200000",
    ] {
        assert_eq!(time_in(&plain, text), Ok(1_710_358_200_000), "{text}");
    }
    assert_eq!(time_in(&plain, "2024-03-13"), Ok(1_710_288_000_000));
    assert_eq!(time_in(&field(None, Some("%d/%m/%y")), "01/02/70"), Ok(31 * 86_400_000));
}

#[test]
fn a_zone_counts_only_for_a_time_with_no_offset() {
    let mut zoned = field(None, None);
    zoned.spelling.set_zone("+01:00").unwrap();
    for text in ["2024-03-13 20:30", "2024-03-13 19:30Z", "2024-03-13 19:30:00 UTC"] {
        assert_eq!(time_in(&zoned, text), Ok(1_710_358_200_000), "{text}");
    }
}

#[test]
fn fractions_of_a_second_are_kept_in_every_spelling() {
    const TIME: i64 = 1_700_000_000_250;
    let guessed = [
        "2023-11-14T22:13:20,25Z",
        "2023-11-14 22:13:20.2509999999999 UTC",
        "2023-11-14 23:13:20.25 +01:00",
        "2023/11/14 22:13:20,250",
        "14.11.2023, 22:13:20.25",
        "Nov 14, 2023, 10:13:20.25 PM",
        "11/14/2023 10:13:20.250 PM",
        "Tue, 14 Nov 2023 22:13:20.25 GMT",
        "20231114221320.25",
        "20231114T221320.25Z",
        "1700000000.25",
    ];
    let by_pattern = |pattern| field(None, Some(pattern));
    for (field, texts) in [
        (field(Some(TimeUnit::S), None), &guessed[..]),
        (field(Some(TimeUnit::S), None), &["1700000000,25", "1700000000.250999999"]),
        (by_pattern("%s"), &["1700000000.25"]),
        (by_pattern("%s%.f"), &["1700000000.25", "1700000000,25"]),
        (by_pattern("%d/%m/%y %I:%M:%S %p"), &["14/11/23 10:13:20.25 PM"]),
        (by_pattern("%d/%m/%y %H:%M:%S,%f"), &["14/11/23 22:13:20,25"]),
    ] {
        for text in texts {
            assert_eq!(time_in(&field, text), Ok(TIME), "{text} by {field:?}");
        }
    }
    for text in guessed.into_iter().chain(["1700000000250.5"]) {
        assert_eq!(parse_time(text), Ok(TIME), "{text}");
    }
}

#[test]
fn what_may_mean_two_times_or_none_is_refused() {
    let plain = field(None, None);
    for json in ["1700000000", "1700000000.25", "\"1700000000\"", "\"1700000000.25\""] {
        assert_refused(plain.find(json), "timestamp_unit = \"s\"");
    }
    for (json, cause) in [
        ("\"01-03-2024\"", "the day or the month first"),
        ("\"01/03/2024\"", "the day or the month first"),
        ("\"noon\"", "RFC 3339"),
        ("null", "null or empty"),
        ("1e300", "too large"),
    ] {
        assert_refused(plain.find(json), cause);
    }
    assert_eq!(field(Some(TimeUnit::Ms), None).find("1700000000"), Ok(1_700_000_000));
    for millis in [1000, 3_600_000, 1_700_000_000_000] {
        assert_eq!(plain.find(&millis.to_string()), Ok(millis));
    }
}
