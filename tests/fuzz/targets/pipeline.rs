#![no_main]

use std::path::Path;
use wasmill_pipeline::{Partitioning, PhysicalPlan, Pipeline};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Pipeline::parse(text, Path::new("p.toml"), &|name| Some(name.into())) {
        Ok(pipeline) => drop(
            [Partitioning::Single, Partitioning::Counts(&|name| name.len() as u32 % 3 + 1)]
                .map(|it| PhysicalPlan::new(&pipeline, it)),
        ),
        Err(diagnostic) => drop(diagnostic.render(text, Path::new("p.toml"))),
    }
});
