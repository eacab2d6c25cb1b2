//! Kerberos tickets. librdkafka would run `kinit` through a shell for each client, and would not say why it failed.

use super::{Perishable, keep_fresh};
use crate::ffi;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use wasmill_runtime::{Error, Result};

pub(super) const RELOGIN: &str = "sasl.kerberos.min.time.before.relogin";

pub(super) struct Tickets {
    keytab: String,
    principal: String,
    interval: Duration,
}

/// A file that the release archive has beside the program.
fn bundled(path: &str) -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.parent()?.parent()?.join(path)).filter(|it| it.exists())
}

/// Call it before the first client is created.
pub(super) fn find_plugins() {
    bundled("lib/sasl2").as_deref().into_iter().for_each(ffi::set_sasl_plugins);
}

impl Tickets {
    /// Nothing with no keytab. Something else then has to keep the ticket cache filled.
    pub fn start(property: impl Fn(&str) -> Option<String>) -> Result<Option<Arc<Tickets>>> {
        let millis = property(RELOGIN).and_then(|it| it.parse().ok()).unwrap_or(60_000);
        let keytab = property("sasl.kerberos.keytab").filter(|_| millis > 0);
        let principal = property("sasl.kerberos.principal").unwrap_or_else(|| "kafkaclient".into());
        let interval = Duration::from_millis(millis);
        keytab.map(|keytab| keep_fresh(Tickets { keytab, principal, interval })).transpose()
    }
}

impl Perishable for Tickets {
    fn renew(&self) -> Result<()> {
        let mut kinit = Command::new(bundled("libexec/kinit").unwrap_or_else(|| "kinit".into()));
        kinit.args(["-k", "-t", &self.keytab, "--", &self.principal]).stdin(Stdio::null());
        let output = kinit.env("LC_ALL", "C").output().map_err(|error| {
            Error::refused(format!("cannot run kinit: {error}; install Kerberos's client programs"))
        })?;
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = format!("cannot get a Kerberos ticket: {}", said.trim());
        match output.status.success() {
            true => Ok(()),
            false if said.contains("Cannot contact") => Err(Error::retry(cause)),
            false => Err(Error::refused(format!(
                "{cause}; check sasl.kerberos.keytab and sasl.kerberos.principal under [kafka], and krb5.conf"
            ))),
        }
    }

    fn delay(&self) -> Duration {
        self.interval
    }
}
