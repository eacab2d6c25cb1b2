//! Compiled code on disk. An interpreter takes seconds to compile, at every start and every test.
//!
//! A file is the SHA-256 of the rest, then what wasmtime serialized. Any fault only costs a compile.

use sha2::{Digest, Sha256};
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use wasmtime::Engine;
use wasmtime::component::Component;

/// Smaller ones compile in a moment. A debug build keeps more, since tests load a few again and again.
pub const COMPONENT_BYTES_MIN: usize = if cfg!(debug_assertions) { 128 << 10 } else { 512 << 10 };
const FOLDER_BYTES_MAX: u64 = 1 << 30;

pub struct Entry(PathBuf);

impl Entry {
    /// Nothing unless the folder is this user's alone: what is in it runs as native code.
    pub fn find(folder: &Path, engine: &Engine, component: &[u8]) -> Option<Entry> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).ok()?;
        let (found, own) =
            (folder.metadata().ok()?, tempfile::tempfile_in(folder).ok()?.metadata().ok()?);
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{:x}-{:x}", Sha256::digest(component), settings.finish());
        (found.uid() == own.uid() && found.mode() & 0o022 == 0).then(|| Entry(folder.join(name)))
    }

    #[allow(unsafe_code)]
    pub fn read(&self, engine: &Engine) -> Option<Component> {
        let (mut file, mut bytes) = (File::open(&self.0).ok()?, Vec::new());
        file.read_to_end(&mut bytes).ok()?;
        let (_, code) = bytes
            .split_first_chunk::<32>()
            .filter(|(sum, code)| Sha256::digest(code)[..] == sum[..])?;
        let _kept_longer = file.set_modified(SystemTime::now());
        // SAFETY: only this user can write there, and the checksum shows that `write` wrote all of it.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub fn write(&self, component: &Component) -> io::Result<()> {
        let folder = self.0.parent().unwrap_or(&self.0);
        let code = component.serialize().map_err(io::Error::other)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&Sha256::digest(&code))?;
        draft.write_all(&code)?;
        draft.persist(&self.0)?;
        drop_oldest(folder)
    }
}

fn drop_oldest(folder: &Path) -> io::Result<()> {
    let stamped = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        Some((file.modified().ok()?, file.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(stamped).collect();
    files.sort();
    let mut bytes = 0;
    for (_, length, path) in files.into_iter().rev() {
        bytes += length;
        if bytes > FOLDER_BYTES_MAX {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
