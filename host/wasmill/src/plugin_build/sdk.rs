//! The SDKs, which are on no registry. The binary carries them.

use super::Language;
use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};
use sha2::{Digest, Sha256};
use std::path::Path;
use std::{fs, io};

static SDKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk");

/// In the folder of a plugin in any language but Rust. It is made anew when it is missing or out of date.
pub const WORKSHOP: &str = ".wasmill";

fn files(
    folder: &'static Dir,
    visit: &mut dyn FnMut(&Path, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    folder.entries().iter().try_for_each(|entry| match entry {
        DirEntry::Dir(folder) => files(folder, visit),
        DirEntry::File(file) => visit(file.path(), file.contents()),
    })
}

pub fn wit_files() -> impl Iterator<Item = (&'static Path, &'static str)> {
    let files = SDKS.get_dir("rust/wit").into_iter().flat_map(Dir::files);
    files.filter_map(|file| Some((file.path(), file.contents_utf8()?)))
}

pub fn add_to_digest(digest: &mut Sha256) -> io::Result<()> {
    files(&SDKS, &mut |_, contents| {
        digest.update(contents);
        Ok(())
    })
}

/// Puts the language's SDK into a plugin's folder. Files that are already right stay untouched.
pub fn write_sdk(folder: &Path, language: Language) -> Result<()> {
    let (home, parts) = match language {
        Language::Rust => ("wasmill-sdk", &["rust", "json"][..]),
        Language::Go => ("wasmill-sdk", &["go"][..]),
        Language::Python => (WORKSHOP, &["python", "rust/wit"][..]),
        Language::Js => (WORKSHOP, &["js", "rust/wit"][..]),
    };
    let home = folder.join(home);
    let mut write = |path: &Path, contents: &[u8]| {
        let file = home.join(path);
        if !parts.iter().any(|part| path.starts_with(part))
            || fs::read(&file).is_ok_and(|old| old == contents)
        {
            return Ok(());
        }
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(file, contents)
    };
    files(&SDKS, &mut write).with_context(|| format!("cannot write the SDK to {}", home.display()))
}
