//! Sinks that choose each record's topic.

use crate::records;
use crate::support::{Job, Outcome};

fn routing(source: &str, sink: &str) -> Job {
    Job::new(&format!("[source.in]\n{source}\n[sink.out]\ninput = 'in'\n{sink}"))
}

fn routes(outcome: Outcome) -> Vec<String> {
    let topics = outcome.json().into_iter().map(|row| row["topic"].as_str().unwrap().to_owned());
    topics.zip(outcome.pairs()).map(|(topic, pair)| format!("{topic} {pair}")).collect()
}

const BY_WORD: &str = "topic_by = '/0'\ntopics = { de = 'eu', fr = 'eu', 1 = 'us' }";

#[test]
fn a_record_goes_only_to_a_topic_that_is_listed() {
    let input = records(&[r#"a ["fr"]"#, "b [1]", "a null", r#"c ["eu"]"#, "d [null]"]);
    let outcome = routing("", &format!("{BY_WORD}\ntopic = 'rest'")).run(&input, &[]).succeeds();
    let deletes = ["us a=null", "eu a=null", "rest a=null"];
    let expected =
        [&[r#"eu a=["fr"]"#, "us b=[1]"], &deletes[..], &[r#"rest c=["eu"]"#, "rest d=[null]"]];
    assert_eq!(routes(outcome), expected.concat());
    routing("", BY_WORD)
        .run(&input, &[])
        .exits(1)
        .says(&["input:4", "says `eu`; add that to the sink's `topics`"]);
    let lacking = records(&["a []"]);
    routing("", BY_WORD).run(&lacking, &[]).exits(1).says(&["/0"]);
    let outcome = routing("", &format!("{BY_WORD}\ntopic = 'rest'")).run(&lacking, &[]);
    assert_eq!(routes(outcome.succeeds()), ["rest a=[]"]);

    let by_header = routing("", "topic_by = { header = 'to' }\ntopics = ['one', 'two']");
    let input = r#"{"key":"a","value":null,"headers":{"to":"two"}}"#;
    assert_eq!(routes(by_header.run(input, &[]).succeeds()), ["two a=null"]);
}

#[test]
fn a_tables_row_leaves_the_topic_that_it_was_in() {
    let outcome = routing("kind = 'table'", BY_WORD).run(&records(&[r#"a ["de"]"#, "a [1]"]), &[]);
    assert_eq!(
        routes(outcome.succeeds()),
        [r#"eu a=["de"]"#, "us a=null", "us a=[1]", "eu a=null"]
    );
}

#[test]
fn a_choice_that_cannot_work_is_refused() {
    for (sink, phrase) in [
        ("topics = ['a']", "add topic_by"),
        ("topic_by = '/a'", "only to topics that it lists"),
        ("topic_by = 'a'\ntopics = ['a']", "a JSON pointer such as"),
        ("topic_by = '/a'\ntopics = []", "1 to 256"),
        ("topic_by = '/a'\ntopics = ['a', 'in']", "a topic that it reads"),
        ("topic_by = '/a'\ntopics = ['NAME-control']", "internal topics"),
    ] {
        routing("", sink).call("check", &[]).exits(2).says(&[phrase]);
    }
}
