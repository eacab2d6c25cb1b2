#![no_main]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use wasmill_formats::{Format, Transcoder};
use wasmill_pipeline::{RegistrySettings, SchemaSettings};
use wasmill_schemas::{Purpose, Registry, transcoder};

/// By id.
const REGISTERED: [(&str, &str); 3] = [
    ("AVRO", include_str!("../../shop/order.avsc")),
    ("AVRO", include_str!("../seeds/any.avsc")),
    ("PROTOBUF", include_str!("../../shop/customer.proto")),
];

fn start_registry() -> Arc<Registry> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let urls = vec![format!("http://{}", listener.local_addr().unwrap())];
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let id: usize = head[0].split(['/', ' ', '?']).find_map(|it| it.parse().ok()).unwrap();
            let body =
                serde_json::json!({ "schemaType": REGISTERED[id].0, "schema": REGISTERED[id].1 });
            write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    let settings = RegistrySettings { urls, credentials: Default::default(), span: 0..0 };
    Arc::new(Registry::new(&settings).unwrap())
}

fn load(
    format: Format,
    file: &str,
    is_framed: bool,
    registry: Option<&Arc<Registry>>,
) -> Arc<dyn Transcoder> {
    let settings = SchemaSettings {
        contents: None,
        file: Some(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)),
        message: file.ends_with("order.proto").then(|| "Order".into()),
        subject: String::new(),
        id: Some(1),
        is_framed,
        is_of_keys: false,
        span: 0..0,
    };
    transcoder(format, &settings, Purpose::Reading, registry).unwrap()
}

static BY_FILE: LazyLock<Vec<Arc<dyn Transcoder>>> = LazyLock::new(|| {
    let mut all = vec![
        load(Format::Avro, "../shop/order.avsc", true, None),
        load(Format::Avro, "seeds/any.avsc", false, None),
        load(Format::Protobuf, "../shop/order.proto", true, None),
    ];
    all.extend(
        [Format::Int, Format::Long, Format::Double].into_iter().filter_map(Format::transcoder),
    );
    all
});

/// Each reads the registered schema of its index into a schema of its own.
static EVOLVING: LazyLock<[Arc<dyn Transcoder>; 3]> = LazyLock::new(|| {
    let registry = start_registry();
    [
        (Format::Avro, "seeds/evolved.avsc"),
        (Format::Avro, "seeds/any.avsc"),
        (Format::Protobuf, "../shop/order.proto"),
    ]
    .map(|(format, file)| load(format, file, true, Some(&registry)))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for (transcoder, id) in EVOLVING.iter().zip(0..) {
        if let Ok(json) = transcoder.decode(&[&[0, 0, 0, 0, id], bytes].concat()) {
            assert!(Format::Json.decode(json.as_bytes()).is_ok(), "{json}");
        }
    }
    for transcoder in BY_FILE.iter() {
        if let Ok(json) = transcoder.decode(bytes) {
            assert!(Format::Json.decode(json.as_bytes()).is_ok(), "{json}");
            let _ = transcoder.encode(&json);
        }
        let json = Format::Json.decode(bytes).and_then(|json| json.as_str());
        if let Ok(encoded) = json.and_then(|json| transcoder.encode(json)) {
            let _ = transcoder.decode(&encoded);
        }
    }
});
