//! JavaScript and TypeScript plugins, by jco, which bundles an interpreter with the script.

use super::Language;
use super::workshop::{OUTPUT, WIT, build_if_stale, find_tool, interfaces, run_tool};
use crate::exit::usage;
use anyhow::{Result, anyhow};
use serde::Deserialize;
use std::fs;
use std::path::Path;
use std::process::Command;
use wasmill_pipeline::Op;

pub const JCO_VERSION: &str = "1.42.0";
const ENTRY: &str = ".wasmill/entry.js";
const BUNDLE: &str = ".wasmill/bundle.js";

#[derive(Deserialize)]
struct Package {
    main: String,
    wasmill: Settings,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    op: Op,
}

pub fn build(folder: &Path) -> Result<Vec<u8>> {
    let manifest = folder.join(Language::Js.manifest());
    let read = || -> Result<Package> { Ok(serde_json::from_slice(&fs::read(&manifest)?)?) };
    let Package { main, wasmill: Settings { op } } = read().map_err(|error| {
        usage(format!(
            "{}: {error}; it needs a \"main\", and \"wasmill\": {{ \"op\": \"aggregate\" }} or another",
            manifest.display()
        ))
    })?;
    let op = op.interface();
    let tools =
        find_tool(folder, &[], "node").zip(find_tool(folder, &["node_modules/.bin"], "jco"));
    let (node, jco) = tools.ok_or_else(|| {
        anyhow!(
            "a JavaScript plugin is built by jco, on Node.js 20 or later. In {}, run: npm install --save-dev @bytecodealliance/jco@{JCO_VERSION}",
            folder.display()
        )
    })?;
    let installed = [jco.clone(), folder.join("node_modules/.package-lock.json")];
    build_if_stale(folder, Language::Js, &installed, |_| {
        fs::write(folder.join(ENTRY), entry(op, &main))?;
        run_tool(
            Command::new(node).arg(".wasmill/js/bundle.mjs").arg(&jco).args([ENTRY, BUNDLE]),
            folder,
        )?;
        let mut command = Command::new(&jco);
        command.args([
            "componentize",
            BUNDLE,
            "--wit",
            WIT,
            "--world-name",
            &format!("packed-{op}-plugin"),
        ]);
        run_tool(
            command.args(["--backend", "quickjs", "--backend-qjs-disable-async", "--out", OUTPUT]),
            folder,
        )
    })
}

fn entry(op: Op, main: &str) -> String {
    let (imports, exports) = interfaces(op);
    let import = |name| format!("import {name} from 'wasmill:plugin/{name}@0.1.0';\n");
    format!(
        "{}import {{ imports }} from './js/src/host.ts';\n\
         import {{ lifecycleOf }} from './js/src/exports.ts';\n\
         import plugin from {};\n\
         Object.assign(imports, {{ {} }});\n\
         export const lifecycle = lifecycleOf(plugin, '{op}');\n\
         export {{ {} }} from './js/src/exports.ts';\n",
        imports.iter().map(import).collect::<String>(),
        serde_json::json!(format!("../{main}")),
        imports.join(", "),
        exports.join(", "),
    )
}
