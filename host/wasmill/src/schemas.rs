//! Gives a pipeline's sources and sinks the transcoders that need a schema.

use crate::project::Project;
use anyhow::{Result, bail};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_formats::{Encoding, Format, Transcoder, Transcoders, Undecoded};
use wasmill_pipeline::{Diagnostic, Pipeline, SchemaSettings};
use wasmill_schemas::{Error, Purpose, Registry, contents_of, transcoder};

type Invalid<'a> = &'a dyn Fn(Diagnostic) -> anyhow::Error;
type Slot = Option<Arc<dyn Transcoder>>;

/// A source, or one topic of a sink.
struct End<'a> {
    /// Its table in the file.
    label: String,
    purpose: Purpose,
    encoding: Encoding,
    schemas: &'a mut [Option<SchemaSettings>; 2],
    transcoders: &'a mut Transcoders,
}

fn ends(pipeline: &mut Pipeline) -> impl Iterator<Item = End<'_>> {
    let end = |label, purpose, encoding, schemas, transcoders| End {
        label,
        purpose,
        encoding,
        schemas,
        transcoders,
    };
    let sources = pipeline.sources.iter_mut().map(move |it| {
        end(
            format!("source.{}", it.name),
            Purpose::Reading,
            it.encoding,
            &mut it.schemas,
            &mut it.transcoders,
        )
    });
    sources.chain(pipeline.sinks.iter_mut().flat_map(move |sink| {
        let (label, encoding) = (format!("sink.{}", sink.name), sink.encoding);
        sink.topics.iter_mut().map(move |it| {
            end(label.clone(), Purpose::Writing, encoding, &mut it.schemas, &mut it.transcoders)
        })
    }))
}

impl End<'_> {
    fn parts(&mut self) -> [(Format, &Option<SchemaSettings>, &mut Slot); 2] {
        let (Transcoders { key, value }, [key_schema, value_schema]) =
            (&mut *self.transcoders, &*self.schemas);
        [(self.encoding.key, key_schema, key), (self.encoding.value, value_schema, value)]
    }
}

impl Project {
    pub fn registry(&self) -> Result<Option<Arc<Registry>>> {
        let open = |settings| {
            Registry::new(settings).map(Arc::new).map_err(|reason| {
                self.invalid(Diagnostic::at(settings.span.clone(), reason.to_string()))
            })
        };
        self.pipeline.registry.as_ref().map(open).transpose()
    }

    /// Registers the sinks' schemas. While the registry is away, it answers `Retry`.
    pub fn pipeline_on_kafka(&self) -> Result<Pipeline> {
        self.with_schemas(self.pipeline.clone(), &|it| self.invalid(it))
    }

    /// The same for any pipeline, with this file's registry.
    pub fn with_schemas(&self, mut pipeline: Pipeline, invalid: Invalid) -> Result<Pipeline> {
        self.add_clients(&mut pipeline)?;
        let registry = self.registry()?;
        // Better to hear of a wrong login now than with the first record.
        if let Some(Err(Error::Denied(reason))) = registry.as_deref().map(Registry::probe) {
            bail!(reason);
        }
        for mut end in ends(&mut pipeline) {
            let purpose = end.purpose;
            for (format, settings, slot) in end.parts() {
                let Some(settings) = settings else { continue };
                *slot = Some(usable(
                    transcoder(format, settings, purpose, registry.as_ref()),
                    settings,
                    invalid,
                )?);
            }
        }
        Ok(pipeline)
    }

    /// Files have as JSON what a topic would have in binary. It is still held to its type, or to its schema's file.
    pub fn pipeline_on_files(&self) -> Result<Pipeline> {
        let mut pipeline = self.pipeline.clone();
        self.add_clients(&mut pipeline)?;
        for mut end in ends(&mut pipeline) {
            let purpose = end.purpose;
            for (format, settings, slot) in end.parts() {
                if let Some(settings) = settings.as_ref().filter(|settings| settings.file.is_some())
                {
                    *slot = Some(usable(
                        transcoder(format, settings, purpose, None),
                        settings,
                        &|it| self.invalid(it),
                    )?);
                }
                if format.is_transcoded() {
                    *slot = Some(Arc::new(AsJson(slot.take())));
                }
            }
        }
        Ok(pipeline)
    }

    /// What the schemas' files hold, for hosts that do not have them.
    pub fn schema_contents(&self) -> Result<BTreeMap<String, Value>> {
        let (mut pipeline, mut all) = (self.pipeline.clone(), BTreeMap::new());
        for mut end in ends(&mut pipeline) {
            let label = end.label.clone();
            for (format, settings, _) in end.parts() {
                let Some(settings @ SchemaSettings { file: Some(file), .. }) = settings.as_ref()
                else {
                    continue;
                };
                let contents = contents_of(format, file).map_err(Error::Invalid);
                all.insert(
                    name_of(&label, settings),
                    usable(contents, settings, &|it| self.invalid(it))?,
                );
            }
        }
        Ok(all)
    }
}

fn name_of(label: &str, settings: &SchemaSettings) -> String {
    format!("{label}.{}", if settings.is_of_keys { "key_schema" } else { "schema" })
}

/// For an applied pipeline, which must not make a host read any of its files.
pub fn attach_contents(
    pipeline: &mut Pipeline,
    all: &BTreeMap<String, Value>,
) -> wasmill_runtime::Result<()> {
    for End { label, schemas, .. } in ends(pipeline) {
        for settings in schemas.iter_mut().flatten().filter(|it| it.file.is_some()) {
            let name = name_of(&label, settings);
            let missing =
                || wasmill_runtime::Error::refused(format!("the file of {name} has not been sent"));
            settings.contents = Some(all.get(&name).ok_or_else(missing)?.clone());
        }
    }
    Ok(())
}

fn usable<T>(outcome: Result<T, Error>, settings: &SchemaSettings, invalid: Invalid) -> Result<T> {
    outcome.map_err(|error| match error {
        Error::Invalid(reason) => invalid(Diagnostic::at(
            settings.span.clone(),
            format!("this schema cannot be used: {reason}"),
        )),
        Error::Unavailable(reason) => wasmill_runtime::Error::retry(reason).into(),
        other => anyhow::anyhow!("{other}"),
    })
}

#[derive(Debug)]
struct AsJson(Option<Arc<dyn Transcoder>>);

impl AsJson {
    fn round_trip(&self, json: &str) -> Result<String, Undecoded> {
        Format::Json.decode(json.as_bytes())?;
        self.0
            .as_ref()
            .map_or_else(|| Ok(json.trim().to_owned()), |inner| inner.decode(&inner.encode(json)?))
    }
}

impl Transcoder for AsJson {
    /// On files a table's copy is all there is, so it must outlast a change of schema.
    fn fingerprint(&self) -> String {
        String::new()
    }

    fn decode(&self, bytes: &[u8]) -> Result<String, Undecoded> {
        self.round_trip(wasmill_formats::Datum::raw(bytes).as_str()?)
    }

    fn encode(&self, json: &str) -> Result<Vec<u8>, String> {
        self.round_trip(json).map(String::into_bytes).map_err(|undecoded| match undecoded {
            Undecoded::Bad(reason) => reason,
            Undecoded::Waiting => "its schema is not at hand".into(),
        })
    }
}
