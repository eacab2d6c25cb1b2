//! What the control topic holds. Every decision has a key of its own, so that compaction can never
//! reverse a decision. Sources and steps go by their stored names. A value is JSON with a `format`, except for a component's chunks.

use super::editions::Edition;
use super::placement::{Assignment, Subscription};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use wasmill_engine::{Fault, Manifest};
use wasmill_pipeline::{Config, Homes, Op, Shape};

const FORMAT: u8 = 1;
const CHUNK_PREFIX: &str = "chunk/";
const CHUNK_BYTES: usize = 512 << 10;

pub(crate) type Posting = (String, Option<Vec<u8>>);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum Message {
    /// The first one names this life of the job.
    Job {
        name: String,
    },
    /// Posted before an internal topic is created. The first one for a topic fixes its shape.
    Topic {
        topic: String,
        shape: Shape,
    },
    /// From here on, a missing topic has been lost.
    Created {
        topic: String,
    },
    /// Void unless it is the next revision. A store's home is posted before its changelog is declared.
    Homes {
        revision: u32,
        homes: Homes,
    },
    Deploy(Deploy),
    /// Replaces the step's shadow. The next deploy ends it.
    Shadow(Deploy),
    Discard {
        step: String,
        op: Op,
        shadow: String,
    },
    /// An upload has taken too long, and its chunks will be deleted. Should its deploy still land, it is void.
    Abandon {
        upload: String,
    },
    /// These partitions, of so many, have committed a finished sweep.
    Swept {
        #[serde(default)]
        edition: u32,
        step: String,
        op: Op,
        since: u32,
        partitions: Vec<u32>,
        of: u32,
    },
    /// A reset has put the start of these source topics at this time.
    Start {
        topics: Vec<String>,
        at: i64,
    },
    /// Posted before a store is seeded from a topic, and again after. No host starts in between.
    Import {
        step: String,
        topic: String,
        is_done: bool,
        /// The old group's, by topic and partition, which its state goes with.
        offsets: Vec<(String, u32, i64)>,
    },
    /// The dead letters of these sources and steps are to be replayed, up to this offset.
    Replay {
        names: Vec<String>,
        until: i64,
    },
    Roster(super::roster::Roster),
    /// A file begins to run, with this logic. Void unless the roster and the deploys can all land.
    Changeover {
        roster: super::roster::Roster,
        deploys: Vec<Deploy>,
    },
    /// Void unless that edition is the next.
    Claim {
        edition: u32,
        /// No record is processed while it is open.
        halts: bool,
        at: i64,
    },
    /// Keyed by its edition. The claim is still in use.
    Seeding {
        edition: u32,
        at: i64,
    },
    /// No producer goes by an earlier number of partitions any more.
    Settled {
        edition: u32,
    },
    /// The steps' state cannot move, for as long as the job has the topology and the versions that this is a digest of.
    Unmovable {
        digest: String,
        reason: String,
    },
    /// Withdraws the claim with this key, for which nothing has been written, so that its edition is the next again.
    Release {
        claim: String,
    },
    Withdraw {
        edition: u32,
    },
    /// Its deploys follow whatever the steps run, and are void with it.
    Edition {
        edition: Edition,
        deploys: Vec<Deploy>,
    },
    Propose(Edit),
    /// Every host has prepared this edit. It is recalled instead if one of its deploys can no longer land.
    Enact {
        edit: u32,
    },
    Recall {
        edit: u32,
        reason: String,
    },
    /// Each host runs its own file again. Void unless its deploys can all land.
    Unapply {
        deploys: Vec<Deploy>,
    },
    /// These sources and steps have read their history.
    CaughtUp {
        names: BTreeSet<String>,
    },
    /// Keyed by its host, since only the latest counts.
    #[serde(rename = "hello")]
    Subscription(Subscription),
    #[serde(rename = "plan")]
    Assignment(Assignment),
}

/// Void unless its number is the next, and no other is pending.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub number: u32,
    /// That of the chunks with its [`Applied`](super::Applied), which are deleted once another edit has taken its place.
    pub id: String,
    pub digest: String,
    /// The digests of the files that stand for it: a host that has one of those runs this instead.
    pub replaces: Vec<String>,
    /// The stored names of the sources and steps that it adds, and of those that it removes for good.
    pub adds: BTreeSet<String>,
    pub drops: BTreeSet<String>,
    /// The names of the new sources that begin at their `start`, whatever the job has read of their topics.
    pub reads_anew: BTreeSet<String>,
    /// By stored name: the [fingerprint](Build::fingerprint) of each step's logic, once its deploys have landed.
    #[serde(default)]
    pub logic: BTreeMap<String, String>,
    pub deploys: Vec<Deploy>,
}

impl Edit {
    pub fn replaces(&self, file: &str) -> bool {
        self.replaces.iter().any(|it| it == file)
    }
}

/// Void unless `parent` is the step's current version when it lands, and each of its components is
/// still kept or came with it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Deploy {
    pub id: String,
    pub parent: Option<String>,
    pub step: String,
    pub op: Op,
    pub build: Build,
    pub migration: Option<Migration>,
    pub probation_until: Option<i64>,
    /// How many versions before it are kept for rollbacks.
    pub keeps: usize,
    /// Its logic came with other sources, steps or sinks than the version before it ran with.
    #[serde(default)]
    pub came_with_flow: bool,
    /// The [flow](wasmill_pipeline::Pipeline::flow_digest) for which its logic was first deployed. 0.1.0 did not say.
    pub flow: Option<String>,
    pub reason: Reason,
    pub at: i64,
}

/// Logic with its config.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Build {
    pub logic: LogicRef,
    #[serde(flatten)]
    pub config: Config,
    pub manifest: Manifest,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LogicRef {
    Builtin(String),
    /// `upload` is the deploy that its chunks came with.
    Component {
        name: String,
        digest: String,
        upload: String,
    },
}

/// Until the sweep that began with version `since` ends, values may have the state version `other`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Migration {
    pub other: u32,
    /// The last logic to write that layout.
    pub left_by: LogicRef,
    pub by: Build,
    pub since: u32,
}

/// How a version came about.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Reason {
    Deploy,
    Promote,
    Rollback {
        to: u32,
    },
    Fallback {
        to: u32,
        fault: Box<Fault>,
    },
    /// It came with a savepoint from this time, where it had this number.
    Savepoint {
        at: i64,
        version: u32,
    },
}

impl Reason {
    /// The version whose logic it brings back.
    pub(crate) fn returns_to(&self) -> Option<u32> {
        match self {
            Reason::Rollback { to } | Reason::Fallback { to, .. } => Some(*to),
            _ => None,
        }
    }
}

impl Deploy {
    pub fn builds(&self) -> impl Iterator<Item = &Build> {
        std::iter::once(&self.build).chain(self.migration.as_ref().map(|migration| &migration.by))
    }
}

impl Build {
    pub fn name(&self) -> String {
        match &self.logic {
            LogicRef::Builtin(name) => format!("built-in {name}"),
            LogicRef::Component { name, .. } => name.clone(),
        }
    }

    pub fn digest(&self) -> Option<&str> {
        match &self.logic {
            LogicRef::Builtin(_) => None,
            LogicRef::Component { digest, .. } => Some(digest),
        }
    }

    pub fn upload(&self) -> Option<&str> {
        match &self.logic {
            LogicRef::Builtin(_) => None,
            LogicRef::Component { upload, .. } => Some(upload),
        }
    }

    pub fn has_code(&self, other: &LogicRef) -> bool {
        match other {
            LogicRef::Builtin(_) => self.logic == *other,
            LogicRef::Component { digest, .. } => self.digest() == Some(digest),
        }
    }

    /// Of its code and its config as written.
    pub fn fingerprint(&self) -> String {
        let code = self.digest().map_or_else(|| self.name(), str::to_owned);
        let mut json = serde_json::json!([code, self.config]);
        json.sort_all_objects();
        crate::digest::digest(json.to_string().as_bytes())
    }

    pub fn is_same_as(&self, other: &Build) -> bool {
        // Other values for a template may make the same code store another layout.
        self.has_code(&other.logic)
            && self.config == other.config
            && (!self.config.is_template()
                || self.manifest.state_version == other.manifest.state_version)
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u8,
    #[serde(flatten)]
    body: T,
}

impl Message {
    pub fn posting(&self, id: &str) -> Posting {
        let value = serde_json::json!(Versioned { format: FORMAT, body: self });
        let kind = value["type"].as_str().unwrap_or_default();
        (format!("{kind}/{id}"), Some(value.to_string().into_bytes()))
    }
}

#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub(crate) enum Entry<'a> {
    Message(Message),
    Chunk { deploy: &'a str, bytes: &'a [u8] },
}

pub(crate) enum Unreadable {
    Foreign,
    Newer,
}

impl<'a> Entry<'a> {
    pub fn read(key: &'a str, value: &'a [u8]) -> Result<Entry<'a>, Unreadable> {
        if let Some(name) = key.strip_prefix(CHUNK_PREFIX) {
            return match (name.split('/').nth(1), value) {
                (Some(deploy), [FORMAT, bytes @ ..]) => Ok(Entry::Chunk { deploy, bytes }),
                _ => Err(Unreadable::Newer),
            };
        }
        match serde_json::from_slice::<Versioned<Message>>(value) {
            Ok(Versioned { format: FORMAT, body }) => Ok(Entry::Message(body)),
            _ if serde_json::from_slice::<Versioned<()>>(value).is_ok() => Err(Unreadable::Newer),
            _ => Err(Unreadable::Foreign),
        }
    }
}

/// The deploy is in the key too, so that deleting one's chunks cannot harm another's.
pub(crate) fn chunks(digest: &str, deploy: &str, component: &[u8]) -> Vec<Posting> {
    (component.chunks(CHUNK_BYTES).enumerate())
        .map(|(index, bytes)| {
            let key = format!("{CHUNK_PREFIX}{digest}/{deploy}/{index:06}");
            (key, Some([&[FORMAT], bytes].concat()))
        })
        .collect()
}
