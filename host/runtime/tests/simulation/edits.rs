//! The edits that an operator applies during a storm. The steps that the model checks are in all of them.

use crate::model;
use std::path::Path;
use wasmill_pipeline::Pipeline;
use wasmill_runtime::*;

pub struct File {
    pub text: String,
    pub pipeline: Pipeline,
}

impl PipelineFile for File {
    fn digest(&self) -> &str {
        &self.pipeline.definition.digest
    }

    fn parse(&self, applied: Option<&Applied>) -> Result<Pipeline> {
        let parse = |it: &Applied| {
            Pipeline::parse_applied(&self.text, &it.pipeline, Path::new(""), &|_| None)
        };
        Ok(applied.map_or(self.pipeline.clone(), |it| parse(it).unwrap()))
    }

    fn add_schemas(&self, pipeline: Pipeline) -> Result<Pipeline> {
        Ok(pipeline)
    }
}

/// Has the step `recount`, whose own source reads the input from its beginning.
pub const RECOUNTS: usize = 1;
pub const VARIANTS: usize = 16;

/// Each bit of `variant` stands for one difference from the model's pipeline.
fn definition(variant: usize) -> String {
    let mut text = model::pipeline(0);
    if variant & RECOUNTS > 0 {
        // Before the other, so that the places of stages and topics shift.
        text = text
            .replace("[source.in]", "[source.history]\ntopic = 'in'\nkey = '/user'\n[source.in]");
        text += "[step.recount]\nop = 'aggregate'\ninput = 'history'\nplugin = 'counter'\nfresh = true\n";
    }
    if variant & 2 > 0 {
        text += "[step.again]\nop = 'aggregate'\ninput = 'totals'\nbuiltin = 'count'\nfresh = true\n\
                 [sink.copy]\ninput = 'again'\n";
    }
    if variant & 4 > 0 {
        text = text
            .replace("[step.totals]\n", "[step.totals]\non_error = 'skip'\nlimits.time = '2s'\n");
    }
    if variant & 8 > 0 {
        text = text.replace("grace = '0s'", "grace = '5ms'");
    }
    text
}

pub fn digest(variant: usize) -> String {
    Pipeline::parse(&definition(variant), Path::new(""), &|_| None).unwrap().definition.digest
}

/// It may lose a race, or break off at any point.
pub fn apply(job: &Job, variant: usize) -> Result<()> {
    let counter = Code::Component { name: "counter".into(), bytes: vec![1] };
    let outcome = job.edits().propose(Proposal {
        applied: Applied { pipeline: definition(variant), schemas: Default::default() },
        digests: Default::default(),
        components: [("recount".into(), counter)].into(),
        drops: ["history", "recount", "again"].map(String::from).into(),
        manner: Manner::Live,
    });
    if let Err(Error { kind: ErrorKind::Refused, message }) = &outcome {
        assert!(message.contains("landed first"), "{message}");
    }
    outcome.map(drop)
}
