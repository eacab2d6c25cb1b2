#![no_main]

use std::path::Path;
use std::sync::{Arc, LazyLock};
use wasmill_formats::{Format, Transcoder};
use wasmill_pipeline::SchemaSettings;
use wasmill_schemas::{Purpose, transcoder};

static ALL: LazyLock<Vec<Arc<dyn Transcoder>>> = LazyLock::new(|| {
    let load = |format, file: &str, message: Option<&str>, is_framed| {
        let (file, message) =
            (Some(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)), message.map(Into::into));
        let settings = SchemaSettings {
            file,
            message,
            subject: String::new(),
            id: Some(1),
            is_framed,
            span: 0..0,
        };
        transcoder(format, &settings, Purpose::Reading, None).unwrap()
    };
    let mut all = vec![
        load(Format::Avro, "../shop/order.avsc", None, true),
        load(Format::Avro, "seeds/any.avsc", None, false),
        load(Format::Protobuf, "../shop/order.proto", Some("Order"), true),
    ];
    all.extend(
        [Format::Int, Format::Long, Format::Double].into_iter().filter_map(Format::transcoder),
    );
    all
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for transcoder in ALL.iter() {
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
