//! Go plugins, by the stock toolchain, which rebuilds only what has changed. It makes a module for
//! WASI 0.1, and the SDK in it speaks the canonical ABI, so a component needs only the WIT added.

use super::Language;
use super::sdk::wit_files;
use super::workshop::{find_tool, interfaces, lock, run_tool};
use crate::exit::usage;
use anyhow::{Context, Result, anyhow};
use std::fs;
use std::path::Path;
use std::process::Command;
use wasmill_pipeline::Op;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::{Resolve, SourceMap};

const DIRECTIVE: &str = "//wasmill:op";
const MODULE: &str = ".wasmill/module.wasm";

pub fn build(folder: &Path) -> Result<Vec<u8>> {
    let op = op_in(&folder.join(Language::Go.manifest()))?.interface();
    let go = find_tool(folder, &[], "go").ok_or_else(|| {
        anyhow!("a Go plugin is built by Go 1.24 or later; install it from https://go.dev/dl")
    })?;
    let _lock = lock(folder)?;
    let mut command = Command::new(go);
    command.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    command.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-o", MODULE]);
    run_tool(command.arg(format!("-ldflags=-w -X wasmill.builtFor={op}")), folder)?;
    let module = fs::read(folder.join(MODULE)).with_context(|| format!("cannot read {MODULE}"))?;
    component(module, op).with_context(|| {
        format!(
            "cannot make a component of {}, which must be a `package main` that imports \"wasmill\"",
            folder.display()
        )
    })
}

fn op_in(manifest: &Path) -> Result<Op> {
    let read = || -> Result<Op> {
        let text = fs::read_to_string(manifest)?;
        let word = text.lines().find_map(|line| Some(line.split_once(DIRECTIVE)?.1.trim()));
        let word = word.ok_or_else(|| anyhow!("add a line such as `{DIRECTIVE} aggregate`"))?;
        Ok(toml::Value::from(word).try_into()?)
    };
    read().map_err(|error| usage(format!("{}: {}", manifest.display(), error.to_string().trim())))
}

/// The SDK has every op's exports, and the world picks this one's.
fn component(mut module: Vec<u8>, op: Op) -> Result<Vec<u8>> {
    let imports =
        ["log", "state", "timers", "tables", "grouping"].map(|it| format!("import {it};"));
    let exports = interfaces(op).1.iter().map(|it| format!("export {it};"));
    let items: String = imports.into_iter().chain(exports).collect();
    let mut sources = SourceMap::new();
    wit_files().for_each(|(path, text)| sources.push(path, text));
    sources.push(Path::new("go.wit"), format!("world go {{ export lifecycle; {items} }}"));
    let mut resolve = Resolve::new();
    let package = resolve.push_group(sources.parse().map_err(|(_, error)| error)?)?;
    let world = resolve.select_world(&[package], Some("go"))?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    let system = wat::parse_str(include_str!("go_system.wat"))?;
    let encoder = ComponentEncoder::default().validate(true).module(&module)?;
    encoder.adapter("wasi_snapshot_preview1", &system)?.encode()
}
