//! The versions of each step: checking a new one, posting it, and running those that the ledger names.

mod candidate;
mod deploy;
mod duties;
mod follower;
mod history;
mod loading;
mod shadow;
mod succession;

pub use candidate::{COMPONENT_BYTES_MAX, Candidate, Code};
pub use deploy::{Deployed, Manner};
pub(crate) use duties::Duties;
pub use follower::DeployFollower;
pub use history::{History, Takeover, VersionStatus};
pub(crate) use loading::{Version, Versions};
pub use shadow::{Difference, ShadowRunner, ShadowStatus};

use sha2::{Digest, Sha256};

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
