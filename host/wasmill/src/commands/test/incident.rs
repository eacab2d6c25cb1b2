//! `wasmill test --incident`.

use crate::cli::Test;
use crate::commands::{parse_config, print};
use crate::exit::usage;
use crate::plugin_build;
use anyhow::{Result, anyhow};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use wasmill_engine::{Answer, Loader, backtrace_text, printable};
use wasmill_pipeline::{Config, Variables};
use wasmill_runtime::IncidentFile;

pub fn replay(arguments: &Test, file: &Path) -> Result<()> {
    let IncidentFile { mut setup, config_is_template, incident, .. } = read(file)?;
    let mut config = match config_is_template {
        true => Config::Template(setup.config),
        false => Config::Literal(setup.config),
    };
    if let Some(given) = parse_config(arguments.config.as_deref())? {
        config = config.replaced_by(given);
    }
    let variable = |name: &str| std::env::var(name).ok();
    setup.variables = Variables::read(config.names(), &variable);
    setup.config = config.expand(&variable).map_err(|reason| {
        usage(format!(
            "cannot complete the config: {reason}; set it, or give another with --config"
        ))
    })?;
    let program =
        crate::sandbox::open()?.load(&plugin_build::component(&arguments.path)?.bytes, &setup)?;
    let answers = incident.replay(&*program, &setup).map_err(|mut failure| {
        let backtrace = failure.cause_mut().map(|cause| backtrace_text(&cause.backtrace));
        anyhow!("the record fails: {failure}{}", backtrace.unwrap_or_default())
    })?;
    for Answer { key, input, output } in answers {
        print(format!("{{\"key\":{key},\"input\":{input},\"output\":{output}}}"))?;
    }
    tracing::info!(
        "the plugin handles the record; whether topics take its results is not checked. It had failed with: {}",
        printable(&incident.fault.cause)
    );
    Ok(())
}

fn read(path: &Path) -> Result<IncidentFile> {
    let file = File::open(path)
        .map_err(|error| usage(format!("cannot read {}: {error}", path.display())))?;
    match serde_json::from_reader(BufReader::new(file)) {
        Ok(file @ IncidentFile { format: IncidentFile::FORMAT, .. }) => Ok(file),
        Ok(_) => {
            Err(usage(format!("{} is from a newer Wasmill; upgrade this one", path.display())))
        }
        Err(error) => Err(usage(format!(
            "{} is not a file that `wasmill incident` saved: {error}",
            path.display()
        ))),
    }
}
