use crate::cli::Deploy;
use crate::exit::usage;
use crate::http::{Client, DeployRequest, Upload};
use crate::plugin_build;
use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};
use wasmill_runtime::Deployed;

pub fn run(arguments: &Deploy) -> Result<()> {
    let client = Client::new(&arguments.remote)?;
    let config = arguments.config.as_deref().map(serde_json::from_str::<Map<_, _>>).transpose();
    let config =
        config.map_err(|error| usage(format!("--config is not a JSON object: {error}")))?;
    let component = arguments.plugin.as_deref().map(plugin_build::component).transpose()?;
    let request = DeployRequest {
        component: component
            .map(|built| Upload { name: built.name, base64: BASE64_STANDARD.encode(built.bytes) }),
        config: config.map(Value::Object),
    };
    let deployed =
        client.deploy(&arguments.step, &request).with_context(|| match &arguments.plugin {
            Some(path) => format!("cannot deploy {}", path.display()),
            None => "cannot deploy the config".into(),
        })?;
    let Deployed { step, version, logic, changed } = &deployed;
    super::print(match (arguments.json, changed) {
        (true, _) => serde_json::to_string(&deployed)?,
        (false, true) => format!("step `{step}` now runs version {version} ({logic})"),
        (false, false) => {
            format!("step `{step}` already runs this, as version {version} ({logic})")
        }
    })
}
