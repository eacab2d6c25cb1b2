//! Python plugins, by componentize-py, which bundles an interpreter with the modules.

use super::Language;
use super::workshop::{OUTPUT, WIT, build_if_stale, find_tool, interfaces, run_tool};
use crate::exit::usage;
use anyhow::{Result, anyhow};
use serde::Deserialize;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use wasmill_pipeline::Op;

pub const COMPONENTIZE_PY: &str = "componentize-py==0.25.1";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    op: Op,
    module: Option<String>,
}

pub fn build(folder: &Path) -> Result<Vec<u8>> {
    let Settings { op, module } = settings(&folder.join(Language::Python.manifest()))?;
    let op = op.interface();
    let tool = find_tool(folder, &[".venv/bin", "venv/bin"], "componentize-py").ok_or_else(|| {
        anyhow!(
            "a Python plugin is built by componentize-py. In {}, run: python3 -m venv .venv && .venv/bin/pip install {COMPONENTIZE_PY}",
            folder.display()
        )
    })?;
    let environment = tool.ancestors().nth(2).filter(|it| it.join("pyvenv.cfg").exists());
    let mut installed = environment.map_or(Vec::new(), site_packages);
    installed.push(tool.clone());
    build_if_stale(folder, Language::Python, &installed, |home| {
        fs::write(
            home.join("python/wasmill_entry.py"),
            entry(op, module.as_deref().unwrap_or("plugin")),
        )?;
        let mut command = Command::new(&tool);
        command.args(["--quiet", "--wit-path", WIT, "--world", &format!("packed-{op}-plugin")]);
        command.args(["componentize", "wasmill_entry", "--output", OUTPUT]);
        command.args(["--python-path", ".wasmill/python", "--python-path", "."]);
        run_tool(command.envs(environment.map(|it| ("VIRTUAL_ENV", it))), folder)
    })
}

fn settings(manifest: &Path) -> Result<Settings> {
    let read = || -> Result<Settings> {
        let table: toml::Table = fs::read_to_string(manifest)?.parse()?;
        let own = table.get("tool").and_then(|tools| tools.get("wasmill"));
        Ok(own
            .ok_or_else(|| anyhow!("add [tool.wasmill], with op = \"aggregate\" or another"))?
            .clone()
            .try_into()?)
    };
    read().map_err(|error| usage(format!("{}: {error}", manifest.display())))
}

fn site_packages(environment: &Path) -> Vec<PathBuf> {
    let versions = fs::read_dir(environment.join("lib")).into_iter().flatten().flatten();
    versions.map(|version| version.path().join("site-packages")).collect()
}

/// The module in which componentize-py looks for the exports.
fn entry(op: Op, module: &str) -> String {
    let (imports, exports) = interfaces(op);
    let classes =
        exports.iter().map(|name| format!(", {}{}", name[..1].to_uppercase(), &name[1..]));
    let imports = imports.iter().chain(&["types"]).map(|name| format!("wit_world.imports.{name}"));
    format!(
        "from importlib import import_module\n\
         from wasmill import _host\n\
         from wasmill._exports import check_export, Lifecycle{}\n\
         for name in {:?}:\n    _host.modules[name.split('.')[-1]] = import_module(name)\n\
         _host.modules['results'] = import_module('componentize_py_types')\n\
         import_module({module:?})\n\
         check_export('{op}')\n",
        classes.collect::<String>(),
        imports
            .chain([&op.to_string()[..], "packed"].map(|name| format!("wit_world.exports.{name}")))
            .collect::<Vec<_>>(),
    )
}
