//! What expressions give, and which are refused.
#![allow(clippy::unwrap_used)]

use wasmill_formats::{Datum, Kind, headers};
use wasmill_sql::{Aggregation, Input, Mistake, Projection, Query, Record, Scope, Value, sort_key};

const ORDER: &str = r#"{"n":7,"price":10.50,"text":"12.50","none":null,"empty":"","yes":true,"user":"Zoë",
    "shop":{"country":"de","a/b":1},"items":[{"sku":"x"},{"sku":"y"}],"at":"2024-03-30T23:30:00Z",
    "seconds":1711841400,"order id":3,"date":"today","big":123456789012345678901234567890}"#;

fn query(select: &str) -> Query {
    Query { select: Some(select.into()), condition: None }
}

fn selected(select: &str) -> Result<String, String> {
    let projection = Projection::compile(&query(select), Input::default())
        .unwrap_or_else(|mistake| panic!("{select}: {}", mistake.reason));
    let mut packed = Vec::new();
    headers::push(&mut packed, "trace", Some(b"t1"));
    let records = [Record {
        key: Some(Datum { kind: Kind::Text, bytes: br#"{"id":5}"# }),
        value: Some(Datum::json(ORDER)),
        headers: &packed,
        time: Some(1_711_841_400_250),
        ..Record::default()
    }];
    let mut buffer = Vec::new();
    let json = projection.value(&Scope::new(&records, None), &mut buffer)?;
    Ok(String::from_utf8(json.unwrap().to_vec()).unwrap())
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(expression, expected)| {
        let found = selected(&format!("{expression} AS x"));
        (found != Ok(format!(r#"{{"x":{expected}}}"#)))
            .then(|| format!("{expression} gives {found:?}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn fields_and_the_parts_of_a_record() {
    check(&[
        ("price", "10.50"),
        ("user", r#""Zoë""#),
        ("date", r#""today""#),
        ("shop.country", r#""de""#),
        ("shop['a/b']", "1"),
        ("items[1].sku", r#""y""#),
        (r#""order id" + `order id`"#, "6"),
        ("absent.deeper", "null"),
        ("cardinality(items)", "2"),
        ("record_key().id", "5"),
        ("record_value().n", "7"),
        ("record_time()", r#""2024-03-30T23:30:00.25Z""#),
        ("header('trace')", r#""t1""#),
        ("header('other')", "null"),
    ]);
}

#[test]
fn arithmetic_is_exact() {
    check(&[
        ("0.1 + 0.2 * n", "1.5"),
        ("text + 1", "13.5"),
        ("empty + 1", "null"),
        ("-n - -1", "-6"),
        ("big + 1", "123456789012345678901234567891"),
        ("n / 2", "3.5"),
        ("n / -0.3", "-23.33333333333333333333333333333333"),
        ("1 / (n / 3)", "0.4285714285714285714285714285714286"),
        ("n / 0", "null"),
        ("-n % 4", "-3"),
        ("price % 0.4", "0.1"),
        ("n % 0", "null"),
        ("round(price)", "11"),
        ("round(-2.675 * n / n, 2)", "-2.68"),
        ("round(n * 70, -2)", "500"),
        ("trunc(-price)", "-10"),
        ("floor(-price)", "-11"),
        ("ceil(price)", "11"),
        ("abs(-price) * sign(-n)", "-10.5"),
        ("power(1.1, n)", "1.9487171"),
        ("sqrt(n + 9)", "4"),
        ("ln(-n)", "null"),
        ("greatest(none, n, text, 9)", r#""12.50""#),
        ("least(none, n, 9)", "7"),
    ]);
}

#[test]
fn logic_has_three_values() {
    check(&[
        ("none > 1", "null"),
        ("none > 1 AND n < 1", "false"),
        ("none > 1 AND yes", "null"),
        ("none > 1 OR yes", "true"),
        ("NOT none > 1", "null"),
        ("n IN (1, none)", "null"),
        ("n IN (none, 7)", "true"),
        ("n NOT IN (1, 2)", "true"),
        ("n BETWEEN none AND 3", "false"),
        ("n BETWEEN 7 AND 9 AND yes", "true"),
        ("absent IS NULL", "true"),
        ("empty IS NULL", "false"),
        ("none IS NOT TRUE", "true"),
        ("none IS DISTINCT FROM absent OR yes", "true"),
        ("none IS DISTINCT FROM n AND NOT yes", "false"),
        ("text = 12.5", "true"),
        ("text = '12.5'", "false"),
        ("text > '9'", "true"),
        ("at < '2025'", "true"),
        ("user <> 5", "true"),
        ("empty <> 0", "null"),
        ("at < '2024-03-30T23:30:00.25Z'", "true"),
        ("at > '2024-03-31T00:15:00+01:00'", "true"),
        ("CASE WHEN n > 9 THEN user + 1 WHEN yes THEN 'b' END", r#""b""#),
        ("CASE n WHEN 1 THEN 'a' ELSE 'z' END", r#""z""#),
        ("coalesce(none, absent, n, user + 1)", "7"),
        ("nullif(n, 7)", "null"),
        ("if(none, 1, 2)", "2"),
    ]);
}

#[test]
fn text() {
    check(&[
        ("upper(user) || n", r#""ZOË7""#),
        ("user || none", "null"),
        ("concat(user, none, '\"')", r#""Zoë\"""#),
        ("length(user)", "3"),
        ("substring(user FROM 2 FOR 5)", r#""oë""#),
        ("substr(user, 0, 2)", r#""Z""#),
        ("substr(user, -1)", r#""ë""#),
        ("left(user, 2) || right(user, 9)", r#""ZoZoë""#),
        ("position('ë' IN user || 'ë')", "3"),
        ("trim(' ' || user || ' ')", r#""Zoë""#),
        ("trim(TRAILING '0' FROM text)", r#""12.5""#),
        ("replace(at, ':', '')", r#""2024-03-30T233000Z""#),
        ("split_part(at, '-', 2) || split_part(at, ':', -1)", r#""0300Z""#),
        ("lpad(n, 3, '0')", r#""007""#),
        ("user LIKE 'Z__'", "true"),
        ("user LIKE 'z%'", "false"),
        ("user ILIKE '%OË'", "true"),
        ("at LIKE '%3%3%0Z'", "true"),
        ("user NOT LIKE 'Z!%' ESCAPE '!'", "true"),
    ]);
}

#[test]
fn casts() {
    check(&[
        ("CAST(text AS INT)", "12"),
        ("CAST(price / 4 AS DECIMAL(5, 2))", "2.63"),
        ("price::text", r#""10.5""#),
        ("CAST(user AS VARCHAR(2))", r#""Zo""#),
        ("CAST(n AS BOOLEAN)", "true"),
        ("TRY_CAST(user AS INT)", "null"),
        ("TRY_CAST('x' AS INT)", "null"),
        ("CAST(CAST(at AS TIMESTAMP) AS BIGINT)", "1711841400000"),
    ]);
}

#[test]
fn times_go_by_their_zone() {
    let berlin = |expression: &str| expression.replace('@', "(at AT TIME ZONE 'Europe/Berlin')");
    check(&[
        ("CAST(at AS DATE)", r#""2024-03-30""#),
        (&berlin("CAST(@ AS DATE)"), r#""2024-03-31""#),
        (&berlin("@ + INTERVAL '1' DAY"), r#""2024-04-01T00:30:00+02:00""#),
        (&berlin("@ + INTERVAL '24 hours'"), r#""2024-04-01T01:30:00+02:00""#),
        (&berlin("@ - INTERVAL '1' MONTH"), r#""2024-02-29T00:30:00+01:00""#),
        (&berlin("date_trunc('week', @)"), r#""2024-03-25T00:00:00+01:00""#),
        (&berlin("date_trunc('quarter', @)"), r#""2024-01-01T00:00:00+01:00""#),
        (&berlin("EXTRACT(ISODOW FROM @)"), "7"),
        (&berlin("format_time(@, '%d.%m. %H:%M')"), r#""31.03. 00:30""#),
        ("EXTRACT(EPOCH FROM record_time())", "1711841400.25"),
        ("record_time() - at", "250"),
        ("at - '2024-03-30T23:29:00Z'", "60000"),
        ("EXTRACT(DAY FROM '1970-01-20')", "20"),
        ("record_time() - at < INTERVAL '1' SECOND", "true"),
        ("record_time() > TIMESTAMP '2024-03-30 23:30:00'", "true"),
        ("epoch_ms(seconds * 1000)", "1711841400000"),
    ]);
}

#[test]
fn a_star_gives_all_members_and_a_named_column_replaces_one() {
    let expected = r#"{"a/b":1,"country":"DE","n":7}"#;
    assert_eq!(selected("shop.*, upper(shop.country) AS country, n,").unwrap(), expected);
    assert_eq!(selected("none.*").unwrap(), "{}");
}

#[test]
fn a_bad_record_is_explained() {
    for (select, reason) in [
        ("user * 2 AS x", "column `x`: in `user`, 'Zoë' is not a number"),
        ("user > 2 AS x", "in `user`, 'Zoë' is not a number"),
        ("CAST(seconds AS DATE) AS x", "multiply it by 1000"),
        ("CAST(price AS DECIMAL(3, 2)) AS x", "does not fit DECIMAL(3, 2)"),
        ("lpad(user, 2000000000) AS x", "over 16 MiB"),
        ("items.*", "a * needs an object"),
    ] {
        let found = selected(select).unwrap_err();
        assert!(found.contains(reason), "{select}: {found}");
    }
}

fn placed(mistake: Mistake) -> String {
    format!("[{}] {}", &mistake.text[mistake.place], mistake.reason)
}

#[test]
fn a_mistake_is_refused_at_its_place() {
    let cases = [
        ("é, uper(user) AS x", "[uper] there is no function `uper`; did you mean `upper`?"),
        ("a,\n  b c", "[c] expected a comma, or AS"),
        ("a + 1", "[a + 1] give this column a name"),
        ("a, b.a", "[b.a] two columns are called `a`"),
        ("a +", "[] expected an expression, found the end"),
        ("'open", "['open] unterminated"),
        ("SELECT a", "[SELECT] leave this word out"),
        ("a FROM t", "[FROM] this is no whole query"),
        ("a = NULL AS x", "[NULL] a comparison with NULL"),
        ("a IN ('x', \"de\") AS x", "[\"de\"] text goes in single quotes"),
        ("a * 'x' AS x", "['x'] 'x' is not a number"),
        ("a + 'x' AS x", "['x'] 'x' is not a number"),
        ("upper(a, b) AS x", "[upper] this takes one argument"),
        ("sum(a) AS x", "[sum] this needs a step with op = \"aggregate\""),
        ("now() AS x", "[now] a result must be the same"),
        ("window_end() AS x", "[window_end] these records come with no windows"),
        ("a AT TIME ZONE 'Mars' AS x", "['Mars'] this machine knows no time zone"),
        ("date_trunc('eon', a) AS x", "[date_trunc] a time cannot be cut to `eon`"),
        ("CAST(a AS BLOB) AS x", "[a] there is no type BLOB"),
        ("CASE WHEN a THEN b AS x", "[AS] expected END"),
        ("(SELECT 1) AS x", "[(SELECT 1)] there are no subqueries"),
    ];
    let wrong = cases.iter().filter_map(|(select, expected)| {
        let found = Projection::compile(&query(select), Input::default()).err().map(placed);
        found
            .as_ref()
            .is_none_or(|it| !it.starts_with(expected))
            .then(|| format!("{select}: {found:?}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn size_and_nesting_have_limits() {
    let refusal = |select: String| {
        Projection::compile(&query(&select), Input::default()).err().map(|it| it.reason)
    };
    for (open, close) in
        [("(", ")"), ("abs(", ")"), ("CASE WHEN ", " THEN 1 END"), ("NOT ", ""), ("- ", "")]
    {
        let nested = |depth| format!("{}a{} AS x", open.repeat(depth), close.repeat(depth));
        assert_eq!(refusal(nested(10)), None, "{open}");
        assert!(refusal(nested(300)).is_some(), "{open}");
    }
    assert!(refusal(format!("a{} AS x", "+a".repeat(990))).unwrap().contains("48 levels"));
    assert_eq!(refusal(format!("a{} AS x", "+a".repeat(46))), None);
    assert_eq!(refusal(format!("a{} AS x", " OR a".repeat(990))), None);
    assert!(refusal(format!("a{} AS x", " OR a".repeat(1000))).unwrap().contains("2000 words"));
    assert!(refusal(format!("'{}' AS x", "a".repeat(1 << 16))).unwrap().contains("64 KiB"));
}

#[test]
fn sort_keys_are_in_the_order_of_their_numbers() {
    let rising = [
        "-1e300", "-10", "-9.99", "-9.9", "-1e-300", "0", "1e-300", "0.5", "9", "9.01", "10",
        "1e39",
    ];
    let keys = |is_descending| {
        rising.map(|it| sort_key(&Value::Number(it.parse().unwrap()), is_descending))
    };
    assert!(keys(false).is_sorted_by(|a, b| a < b) && keys(true).is_sorted_by(|a, b| a > b));
}

#[test]
fn sort_keys_of_written_times_are_in_the_order_of_those() {
    let rising = ["2024-01-01T00:30:00+01:00", "2024-01-01T00:00:00Z", "2024-01-01T00:00:00.25Z"];
    assert!(rising.map(|it| sort_key(&Value::Text(it.into()), false)).is_sorted());
}

/// Folds the values in this many parts, each stored and read again, and merges those.
fn aggregated(
    select: &str,
    values: impl Iterator<Item = i64>,
    parts: usize,
) -> Result<serde_json::Value, String> {
    let logic = Aggregation::compile(&query(select), Input::default(), false).unwrap();
    let (mut accumulators, mut buffer) = (vec![logic.empty(); parts], Vec::new());
    for (index, value) in values.enumerate() {
        let json = format!(r#"{{"n":{value}}}"#);
        logic.fold(
            &mut accumulators[index % parts],
            &Record { value: Some(Datum::json(&json)), ..Record::default() },
        )?;
    }
    let mut all = logic.empty();
    for part in &accumulators {
        buffer.clear();
        logic.write(part, 0, &mut buffer)?;
        logic.merge(&mut all, &logic.read(&buffer, &Default::default())?)?;
    }
    Ok(serde_json::from_slice(logic.result(&all, (None, None), &mut buffer)?.unwrap()).unwrap())
}

#[test]
fn sketches_keep_to_their_error_in_any_order() {
    let select = "approx_count_distinct(n) AS count, approx_percentile(n, 0.5) AS p50, approx_percentile(n, 0.99) AS p99";
    for count in [101, 1501, 60_001] {
        let result = aggregated(select, 1..=count, 1).unwrap();
        assert_eq!(aggregated(select, (1..=count).rev(), 7).unwrap(), result);
        let at = |share: f64| 1.0 + share * (count - 1) as f64;
        for (name, exact, error) in
            [("count", at(1.0), 0.025), ("p50", at(0.5), 0.01), ("p99", at(0.99), 0.01)]
        {
            assert!(
                (result[name].as_f64().unwrap() / exact - 1.0).abs() <= error,
                "{name} in {result}"
            );
        }
    }
}

#[test]
fn a_distinct_count_is_exact_up_to_its_limit() {
    let count = |upto| aggregated("count(DISTINCT n) AS n", (0..upto).chain(0..100), 3);
    assert_eq!(count(50_000).unwrap()["n"], 50_000);
    assert!(count(50_001).unwrap_err().contains("approx_count_distinct"));
}

#[test]
fn stored_state_keeps_its_names_and_its_format() {
    let query = Query {
        select: Some("SUM( price * 2 ) FILTER (WHERE shop.country IN ('de')) AS a, count(*) AS b, max(user) AS c".into()),
        condition: Some("n >= 1".into()),
    };
    let logic = Aggregation::compile(&query, Input::default(), false).unwrap();
    let (mut accumulator, mut stored) = (logic.empty(), Vec::new());
    logic
        .fold(&mut accumulator, &Record { value: Some(Datum::json(ORDER)), ..Record::default() })
        .unwrap();
    logic.write(&accumulator, 0, &mut stored).unwrap();
    assert_eq!(
        stored.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
        "8100010369b24a0902002a01e05150e801010b26d1830303045a6fc3ab"
    );
}
