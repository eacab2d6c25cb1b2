//! Adds a savepoint to a repository, and prunes old ones.
//!
//! A new savepoint may rely on a chunk that only an old one names. So an upload and a pruning each put a marker
//! first, and then look for the other's. A marker holds the time of its last sign of life.

use super::chunk::Chunk;
use super::manifest::Manifest;
use super::repository::{CHUNKS, Repository, UNFINISHED};
use crate::digest::digest;
use crate::{Archive, Clock, Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const PRUNING: &str = "pruning-";
const RENEW_MILLIS: i64 = 20_000;
/// After this long, a marker's writer is taken for dead.
const STALE_MILLIS: i64 = 300_000;

struct Marker {
    archive: Arc<dyn Archive>,
    clock: Arc<dyn Clock>,
    name: String,
    at: i64,
}

impl Marker {
    fn put(repository: &Repository, clock: &Arc<dyn Clock>, name: String) -> Result<Marker> {
        let (archive, clock) = (repository.archive.clone(), clock.clone());
        let at = clock.wall();
        archive.put(&format!("{UNFINISHED}/{name}"), at.to_string().into())?;
        Ok(Marker { archive, clock, name, at })
    }

    /// Call before each change.
    fn renew(&mut self) -> Result<()> {
        let now = self.clock.wall();
        if now - self.at > STALE_MILLIS / 2 {
            return Err(Error::retry(
                "it has stalled for minutes, so others may have gone on without it",
            ));
        }
        if now - self.at > RENEW_MILLIS {
            self.archive.put(&format!("{UNFINISHED}/{}", self.name), now.to_string().into())?;
            self.at = now;
        }
        Ok(())
    }

    /// The names of the others that are live, and of those that are stale.
    fn others(&self) -> Result<(Vec<String>, Vec<String>)> {
        let (mut live, mut stale) = (Vec::new(), Vec::new());
        for name in self.archive.list(UNFINISHED)?.into_keys().filter(|it| *it != self.name) {
            let Some(text) = self.archive.get(&format!("{UNFINISHED}/{name}"))? else { continue };
            let at = String::from_utf8_lossy(&text).parse().unwrap_or(0_i64);
            let is_live = self.clock.wall().saturating_sub(at) < STALE_MILLIS;
            if is_live { &mut live } else { &mut stale }.push(name);
        }
        Ok((live, stale))
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        let _goes_stale = self.archive.delete(&format!("{UNFINISHED}/{}", self.name));
    }
}

/// Give it each chunk, and then the manifest. If it is dropped before that, no savepoint has been added.
pub struct Upload {
    marker: Marker,
    /// With their sizes.
    stored: BTreeMap<String, u64>,
    saved: Saved,
}

#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Saved {
    /// What `--from-savepoint` takes for this very one.
    pub savepoint: String,
    pub job: String,
    pub at: i64,
    pub bytes: u64,
    /// The rest was there already.
    pub uploaded_bytes: u64,
}

impl Upload {
    /// `id` is unique among writers. It answers `Retry` during a pruning.
    pub fn begin(repository: &Repository, clock: &Arc<dyn Clock>, id: &str) -> Result<Upload> {
        let marker = Marker::put(repository, clock, id.into())?;
        if marker.others()?.0.iter().any(|name| name.starts_with(PRUNING)) {
            let location = repository.archive.location();
            return Err(Error::retry(format!("a host is deleting old savepoints from {location}")));
        }
        Ok(Upload { stored: repository.archive.list(CHUNKS)?, marker, saved: Saved::default() })
    }

    /// Of all chunks so far.
    pub fn bytes(&self) -> u64 {
        self.saved.bytes
    }

    pub fn add(&mut self, chunks: Vec<Chunk>) -> Result<()> {
        self.marker.renew()?;
        for Chunk(chunk) in chunks {
            let (name, bytes) = (digest(&chunk), chunk.len() as u64);
            self.saved.bytes += bytes;
            if self.stored.get(&name) != Some(&bytes) {
                self.marker.renew()?;
                self.marker.archive.put(&format!("{CHUNKS}/{name}"), chunk)?;
                self.stored.insert(name, bytes);
                self.saved.uploaded_bytes += bytes;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, manifest: String) -> Result<Saved> {
        let read = Manifest::decode(manifest.as_bytes())
            .map_err(|why| Error::refused(format!("the manifest from the host {why}")))?;
        let (archive, name) = (self.marker.archive.clone(), read.name());
        let stored = archive.list(CHUNKS)?;
        if let Some(missing) = read.chunks().find(|&digest| !stored.contains_key(digest)) {
            let location = archive.location();
            return Err(Error::retry(format!(
                "{location}/{CHUNKS}/{missing} has been deleted meanwhile"
            )));
        }
        self.marker.renew()?;
        archive.put(&name, manifest.into())?;
        let savepoint = format!("{}/{name}", archive.location());
        Ok(Saved { savepoint, job: read.job, at: read.cut.at, ..self.saved })
    }
}

impl Repository {
    /// Deletes the scheduled savepoints of one life of a job but for the newest, and then the chunks that no savepoint has.
    pub(super) fn prune(
        &self,
        clock: &Arc<dyn Clock>,
        id: &str,
        job_id: &str,
        keep: usize,
    ) -> Result<()> {
        let mut marker = Marker::put(self, clock, format!("{PRUNING}{id}"))?;
        let (live, stale) = marker.others()?;
        let (mut needed, mut is_all_known, mut scheduled) = (BTreeSet::new(), live.is_empty(), 0);
        for name in
            self.archive.list("")?.into_keys().rev().filter(|it| Repository::is_manifest(it))
        {
            marker.renew()?;
            let Some(bytes) = self.archive.get(&name)? else { continue };
            let Ok(manifest) = Manifest::decode(&bytes) else {
                tracing::warn!("{name} cannot be read, so no chunk is deleted until it is gone");
                is_all_known = false;
                continue;
            };
            let is_own =
                manifest.is_scheduled && manifest.job_id == job_id && manifest.name() == name;
            scheduled += usize::from(is_own);
            match is_own && scheduled > keep {
                true => self.archive.delete(&name)?,
                false => needed.extend(manifest.chunks().map(str::to_owned)),
            }
        }
        if !is_all_known {
            return Ok(());
        }
        let is_digest = |it: &String| it.len() == 64 && it.bytes().all(|it| it.is_ascii_hexdigit());
        let chunks = self.archive.list(CHUNKS)?.into_keys().filter(is_digest);
        let unused = chunks.filter(|it| !needed.contains(it)).map(|it| format!("{CHUNKS}/{it}"));
        for name in unused.chain(stale.iter().map(|it| format!("{UNFINISHED}/{it}"))) {
            marker.renew()?;
            self.archive.delete(&name)?;
        }
        Ok(())
    }
}
