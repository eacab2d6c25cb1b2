use crate::cli::Build;
use crate::exit::usage;
use crate::plugin_build;
use anyhow::{Context, Result};

pub fn run(arguments: &Build) -> Result<()> {
    let folder = &arguments.folder;
    if folder.is_file() {
        return Err(usage(format!(
            "{} is a file; give the plugin's source folder",
            folder.display()
        )));
    }
    let component = plugin_build::component(folder)?;
    let path =
        arguments.output.clone().unwrap_or_else(|| folder.join(format!("{}.wasm", component.name)));
    std::fs::write(&path, &component.bytes)
        .with_context(|| format!("cannot write {}", path.display()))?;
    super::print(path.display())
}
