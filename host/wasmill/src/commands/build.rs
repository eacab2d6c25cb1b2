use crate::cli::Build;
use crate::exit::usage;
use crate::plugin_build::{self, Language};
use anyhow::{Context, Result};

pub fn run(arguments: &Build) -> Result<()> {
    let folder = &arguments.folder;
    if folder.is_file() {
        return Err(usage(format!(
            "{} is a file; give the plugin's source folder",
            folder.display()
        )));
    }
    if arguments.update_sdk {
        plugin_build::write_sdk(folder, Language::of(folder)?)?;
    }
    let component = plugin_build::component(folder)?;
    let path =
        arguments.output.clone().unwrap_or_else(|| folder.join(format!("{}.wasm", component.name)));
    std::fs::write(&path, &component.bytes)
        .with_context(|| format!("cannot write {}", path.display()))?;
    super::print(path.display())
}
