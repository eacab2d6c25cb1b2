//! The client, against a listener of the test's own.

#![allow(clippy::unwrap_used)]

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;
use wasmill_pipeline::{Login, Secret};
use wasmill_web::{Issuer, NoToken, Request, Service, TlsError, Token, tls};

/// Answers one request. Returns its URL, and what will give the request's lines, with the body as the last.
fn serve(answer: String) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/path", listener.local_addr().unwrap());
    let converse = move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head = (&mut stream).lines().map(Result::unwrap);
        let mut lines: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
        let length = lines.iter().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
        stream.read_exact(&mut body).unwrap();
        lines.push(String::from_utf8(body).unwrap());
        stream.get_mut().write_all(answer.as_bytes()).unwrap();
        lines
    };
    (url, std::thread::spawn(converse))
}

fn answer(status: u16, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} X\r\nlocation: /moved\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn service(login: Option<Login>) -> Service {
    Service::new(login.as_ref(), None, None).unwrap()
}

#[track_caller]
fn assert_heard(heard: JoinHandle<Vec<String>>, expected: &[&str]) {
    let lines = heard.join().unwrap();
    for line in expected {
        assert!(lines.iter().any(|it| it == line), "`{line}` is not in {lines:?}");
    }
}

#[test]
fn a_request_carries_its_login_headers_and_body() {
    // RFC 7617's example.
    let basic = service(Some(Login::Basic(Secret("Aladdin:open sesame".into()))));
    let (url, heard) = serve(answer(200, r#"{"id":7}"#));
    let got = basic.ask(&url, &Request::Get, &[("pool", "a")]).unwrap();
    assert_eq!((got.status, got.body), (200, json!({"id": 7})));
    let login = "authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==";
    assert_heard(heard, &["GET /path HTTP/1.1", login, "pool: a"]);

    let bearer = service(Some(Login::Bearer(Secret("abc".into()))));
    let (url, heard) = serve(answer(200, "{}"));
    bearer.ask(&url, &Request::Post("application/x+json", &json!([1])), &[]).unwrap();
    let kind = "content-type: application/x+json";
    assert_heard(heard, &["POST /path HTTP/1.1", "authorization: Bearer abc", kind, "[1]"]);
}

#[test]
fn any_whole_answer_is_handed_over_and_no_redirect_is_followed() {
    let ask = |answer| service(None).ask(&serve(answer).0, &Request::Get, &[]);
    for (status, body, json) in [
        (404, r#"{"error_code":40403}"#, json!({"error_code": 40403})),
        (502, "<html>", Value::Null),
        (302, "", Value::Null),
    ] {
        let got = ask(answer(status, body)).unwrap();
        assert_eq!((got.status, got.body), (status, json));
    }
    for cut_short in [String::new(), answer(200, "[1,2]").replace(",2]", "")] {
        assert!(ask(cut_short).is_err());
    }
}

fn fetch(status: u16, body: Value) -> Result<Token, NoToken> {
    let (url, heard) = serve(answer(status, &body.to_string()));
    let token = Issuer::new(url, Some("a&b".into()), service(None)).fetch();
    assert_heard(heard, &["grant_type=client_credentials&scope=a%26b"]);
    token
}

#[test]
fn a_tokens_claims_say_whose_it_is_and_when_it_expires() {
    let jwt = |expiry: u64| {
        let claims = json!({"sub": "ada", "exp": expiry}).to_string();
        format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims))
    };
    let value = jwt(4_000_000_000);
    let token = fetch(200, json!({"access_token": value, "expires_in": 60})).ok().unwrap();
    assert_eq!(token.expires_millis(), 4_000_000_000_000);
    assert_eq!((token.value, &*token.principal), (value, "ada"));
    let expired = fetch(200, json!({"access_token": jwt(1)}));
    assert!(matches!(expired, Err(NoToken::Unavailable(why)) if why.contains("expired")));
}

#[test]
fn a_wrong_secret_is_told_apart_from_an_issuer_that_is_down() {
    let denied = fetch(401, json!({"error": "invalid_client"}));
    assert!(matches!(denied, Err(NoToken::Denied(why)) if why.contains("invalid_client")));
    assert!(matches!(fetch(503, json!({})), Err(NoToken::Unavailable(why)) if why.contains("503")));
}

#[test]
fn the_tls_file_that_is_at_fault_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let [absent, certificate, key] =
        ["absent", "certificate", "key"].map(|it| folder.path().join(it));
    for (file, label) in [(&certificate, "CERTIFICATE"), (&key, "PRIVATE KEY")] {
        std::fs::write(file, format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n"))
            .unwrap();
    }
    assert!(
        matches!(tls(Some(&absent), None), Err(TlsError::Unreadable { path, .. }) if path == absent)
    );
    assert!(matches!(tls(Some(&key), None), Err(TlsError::NoCertificate(path)) if path == key));
    let swapped = tls(None, Some(&[key.clone(), certificate.clone()]));
    assert!(matches!(swapped, Err(TlsError::NoKey(path)) if path == certificate));
    assert!(tls(Some(&certificate), Some(&[certificate.clone(), key])).is_ok());
}
