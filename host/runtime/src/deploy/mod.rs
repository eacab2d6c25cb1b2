//! The versions of each step: checking a new one, posting it, and running those that the metadata names.

mod candidate;
mod changes;
mod follower;
mod history;
mod loading;
mod maintenance;
mod shadow;
mod succession;

pub use candidate::{COMPONENT_BYTES_MAX, Candidate, Code};
pub use changes::{Deployed, Manner};
pub use follower::DeployFollower;
pub use history::{History, Takeover, VersionStatus};
pub(crate) use loading::{Version, Versions};
pub(crate) use maintenance::VersionMaintenance;
pub use shadow::{Difference, ShadowRunner, ShadowStatus};

use sha2::{Digest, Sha256};

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
