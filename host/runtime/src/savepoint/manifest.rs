//! A savepoint's **manifest**, which names all of its chunks. It is written last, so a savepoint that has one is whole.
//!
//! Its first line is `wasmill savepoint`, the format, and the SHA-256 of the rest, which is JSON. Sources and steps go
//! by their stored names. A field may be added, but never renamed.

use crate::control::roster::Roster;
use crate::control::{Build, Fork, Migration};
use crate::digest::digest;
use serde::{Deserialize, Serialize};
use wasmill_engine::InputPosition;
use wasmill_pipeline::{Home, Op, Shape};

const MARK: &str = "wasmill savepoint";
const FORMAT: u32 = 1;
const SUFFIX: &str = ".savepoint";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub job: String,
    /// Of that life of the job.
    pub job_id: String,
    /// The edition that it was taken of, and when.
    pub cut: Fork,
    /// The editions that led to that one.
    pub lineage: Vec<Fork>,
    pub is_scheduled: bool,
    pub roster: Roster,
    pub sources: Vec<SavedSource>,
    pub steps: Vec<SavedStep>,
    pub stores: Vec<SavedStore>,
    pub repartitions: Vec<SavedRepartition>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SavedSource {
    pub name: String,
    pub topic: String,
    pub topic_id: Option<String>,
    /// By partition.
    pub positions: Vec<InputPosition>,
    /// Numbers of partitions that the topic has had, and that its unread records may be placed by.
    pub earlier_counts: Vec<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SavedStep {
    pub name: String,
    pub op: Op,
    pub version: u32,
    /// A component is the chunk that has its digest.
    pub build: Build,
    /// Unless its sweep had finished.
    pub migration: Option<Migration>,
    /// The last versions before it, without their components.
    pub earlier: Vec<Build>,
    /// The fingerprints of those that it stands in for.
    #[serde(default)]
    pub stands_in_for: Vec<String>,
    /// The one for which it was first deployed.
    pub flow: Option<String>,
    /// Whether that had the saved sources and steps.
    #[serde(default)]
    pub fits_roster: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SavedStore {
    pub name: String,
    pub shape: Shape,
    pub home: Option<Home>,
    /// By partition: the chunks of its entries, in key order.
    pub partitions: Vec<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SavedRepartition {
    pub topic: String,
    /// The source or step that it leads to, the suffix of that input, and the store.
    pub reader: String,
    pub side: String,
    pub store: String,
    /// The rows that had yet to be read. A key is the partition (u32, big-endian) and the row's key, and a value its envelope.
    pub chunks: Vec<String>,
}

impl SavedStep {
    pub fn builds(&self) -> impl Iterator<Item = &Build> {
        std::iter::once(&self.build).chain(self.migration.as_ref().map(|it| &it.by))
    }
}

impl Manifest {
    pub fn name(&self) -> String {
        format!("{}-{}{SUFFIX}", self.job, self.cut.at)
    }

    /// The job and the time in a manifest's name.
    pub fn parse_name(name: &str) -> Option<(&str, i64)> {
        let (job, at) = name.strip_suffix(SUFFIX)?.rsplit_once('-')?;
        Some((job, at.parse().ok()?))
    }

    /// The digests of all, components too.
    pub fn chunks(&self) -> impl Iterator<Item = &str> {
        let entries = self.stores.iter().flat_map(|store| store.partitions.iter().flatten());
        let rows = self.repartitions.iter().flat_map(|topic| &topic.chunks);
        let components = self.steps.iter().flat_map(SavedStep::builds).filter_map(Build::digest);
        entries.chain(rows).map(String::as_str).chain(components)
    }

    pub fn store(&self, name: &str) -> Option<&SavedStore> {
        self.stores.iter().find(|store| store.name == name)
    }

    pub fn encode(&self) -> String {
        let json = format!("{:#}\n", serde_json::json!(self));
        format!("{MARK} {FORMAT} {}\n{json}", digest(json.as_bytes()))
    }

    /// The error follows the manifest's name in a sentence.
    pub fn decode(bytes: &[u8]) -> Result<Manifest, &'static str> {
        const DAMAGED: &str = "is damaged or cut short";
        let (head, json) =
            str::from_utf8(bytes).ok().and_then(|it| it.split_once('\n')).ok_or(DAMAGED)?;
        let fields = head.strip_prefix(MARK).and_then(|it| it.trim_start().split_once(' '));
        let (format, checksum) = fields.ok_or(DAMAGED)?;
        match format.parse::<u32>() {
            Ok(FORMAT) if checksum == digest(json.as_bytes()) => {}
            Ok(format) if format > FORMAT => {
                return Err("is from a newer Wasmill; upgrade this one");
            }
            _ => return Err(DAMAGED),
        }
        serde_json::from_str(json).ok().filter(Manifest::is_sound).ok_or(DAMAGED)
    }

    fn is_sound(&self) -> bool {
        let is_digest = |it: &str| it.len() == 64 && it.bytes().all(|it| it.is_ascii_hexdigit());
        let is_name = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        self.chunks().all(is_digest)
            && self.job.chars().all(is_name)
            && self.stores.iter().all(|store| !store.partitions.is_empty())
    }
}
