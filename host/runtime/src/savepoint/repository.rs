//! The savepoints in one folder or bucket. Their manifests are at its top, and they share the chunks in `chunks/`.

use super::chunk::ChunkReader;
use super::manifest::Manifest;
use crate::digest::digest;
use crate::{Archive, Error, Result};
use std::collections::BTreeSet;
use std::sync::Arc;

pub(super) const CHUNKS: &str = "chunks";
/// Has a marker for each savepoint that is being written, and for each pruning.
pub(super) const UNFINISHED: &str = "unfinished";

#[derive(Clone)]
pub struct Repository {
    pub(super) archive: Arc<dyn Archive>,
}

/// One whose manifest is whole. A chunk is checked when it is read.
pub struct Savepoint {
    archive: Arc<dyn Archive>,
    pub(super) manifest: Manifest,
}

/// A manifest, as far as its name tells.
pub(super) struct Listed {
    pub name: String,
    pub job: String,
    pub at: i64,
}

impl Repository {
    pub fn new(archive: Arc<dyn Archive>) -> Repository {
        Repository { archive }
    }

    pub fn is_manifest(name: &str) -> bool {
        name.ends_with(".savepoint")
    }

    /// The newest first.
    pub(super) fn list(&self) -> Result<Vec<Listed>> {
        let listed = |name: String| {
            let (job, at) = Manifest::parse_name(&name)?;
            Some(Listed { job: job.into(), at, name })
        };
        let mut all: Vec<_> = self.archive.list("")?.into_keys().filter_map(listed).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.at));
        Ok(all)
    }

    pub(super) fn clear(&self) -> Result<()> {
        for folder in ["", CHUNKS, UNFINISHED] {
            for name in self.archive.list(folder)?.keys() {
                self.archive.delete(format!("{folder}/{name}").trim_start_matches('/'))?;
            }
        }
        Ok(())
    }

    pub fn open(&self, name: &str) -> Result<Savepoint> {
        let refuse =
            |why: &str| Error::refused(format!("{}/{name} {why}", self.archive.location()));
        let bytes = self.archive.get(name)?.ok_or_else(|| refuse("does not exist"))?;
        let manifest = Manifest::decode(&bytes).map_err(|why| {
            refuse(&format!(
                "{why}. Nothing has been changed; copy it again, or use another savepoint"
            ))
        })?;
        Ok(Savepoint { archive: self.archive.clone(), manifest })
    }

    fn taken_back(&self, job: &str) -> Result<BTreeSet<String>> {
        let text = self.archive.get(&format!("{job}.taken-back"))?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&text).lines().map(str::to_owned).collect())
    }

    /// After a rewind to the savepoint of this time, so that none of those since stands for the folder.
    pub fn note_taken_back(&self, job: &str, at: i64) -> Result<()> {
        let before = self.taken_back(job)?;
        let own = self.list()?.into_iter().filter(|it| it.job == job);
        let names = own.filter(|it| it.at > at || before.contains(&it.name));
        let text: String = names.map(|it| it.name + "\n").collect();
        if text.is_empty() {
            Ok(())
        } else {
            self.archive.put(&format!("{job}.taken-back"), text.into())
        }
    }

    /// The newest of this job, or of the only job that has any, that no rewind has taken back. An older one never stands in for one that is damaged.
    pub fn open_newest(&self, job: &str) -> Result<Savepoint> {
        let (all, location) = (self.list()?, self.archive.location());
        let jobs: BTreeSet<_> = all.iter().map(|it| &*it.job).collect();
        let mut own = all.iter().filter(|it| it.job == job || jobs.len() == 1).peekable();
        if let Some(&newest) = own.peek() {
            let taken_back = self.taken_back(&newest.job)?;
            return self
                .open(&own.find(|it| !taken_back.contains(&it.name)).unwrap_or(newest).name);
        }
        Err(Error::refused(match all.first() {
            Some(Listed { name, .. }) => format!(
                "{location} has savepoints of `{}`; name one, such as {location}/{name}",
                Vec::from_iter(jobs).join("` and `")
            ),
            None if self.has_leftovers()? => format!(
                "the savepoint in {location} is unfinished, since it has no manifest; wait for `wasmill savepoint` to end, or take it again"
            ),
            None => format!("{location} has no savepoint; `wasmill savepoint` takes one"),
        }))
    }

    fn has_leftovers(&self) -> Result<bool> {
        Ok(!self.archive.list(UNFINISHED)?.is_empty() || !self.archive.list(CHUNKS)?.is_empty())
    }
}

impl Savepoint {
    pub fn name(&self) -> String {
        self.manifest.name()
    }

    /// When it was cut.
    pub fn at(&self) -> i64 {
        self.manifest.cut.at
    }

    pub(super) fn damaged(&self, what: &str) -> Error {
        Error::refused(format!(
            "savepoint {}/{} is damaged: {what}. Nothing has been changed; copy it again, or use another savepoint",
            self.archive.location(),
            self.name()
        ))
    }

    pub(super) fn chunk(&self, expected: &str) -> Result<Vec<u8>> {
        let name = format!("{CHUNKS}/{expected}");
        match self.archive.get(&name)? {
            Some(bytes) if digest(&bytes) == expected => Ok(bytes),
            Some(_) => Err(self.damaged(&format!("{name} does not match its checksum"))),
            None => Err(self.damaged(&format!("{name} is missing"))),
        }
    }

    pub(super) fn entries<'a>(&'a self, chunks: &'a [String]) -> Entries<'a> {
        Entries {
            savepoint: self,
            chunks: chunks.iter(),
            reader: ChunkReader::default(),
            opened: 0,
        }
    }
}

/// Those of some chunks, of which it holds one at a time.
pub(super) struct Entries<'a> {
    savepoint: &'a Savepoint,
    chunks: std::slice::Iter<'a, String>,
    reader: ChunkReader,
    opened: usize,
}

impl Entries<'_> {
    /// How many chunks it has opened since this was last asked.
    pub fn take_opened(&mut self) -> usize {
        std::mem::take(&mut self.opened)
    }

    pub fn take(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        let savepoint = self.savepoint;
        let unreadable = || savepoint.damaged("a chunk is not in format 1");
        while self.reader.is_empty() {
            let Some(digest) = self.chunks.next() else { return Ok(None) };
            self.reader = ChunkReader::open(&savepoint.chunk(digest)?).ok_or_else(unreadable)?;
            self.opened += 1;
        }
        self.reader.take().map(Some).ok_or_else(unreadable)
    }
}
