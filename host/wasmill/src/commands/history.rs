use super::{logic_text, print, table, time_text};
use crate::cli::OnStep;
use anyhow::Result;
use wasmill_runtime::{History, Reason, VersionStatus};
use wasmill_server::Client;

pub fn run(arguments: &OnStep) -> Result<()> {
    let history: History = Client::new(&arguments.remote)?.get(&arguments.step, "history", [])?;
    if arguments.json {
        return print(serde_json::to_string(&history)?);
    }
    let titles = ["VERSION", "AT", "BY", "LOGIC", "STATE", "CONFIG", "FROM OFFSETS"];
    print(table(titles, history.versions.iter().map(row)))?;
    if !history.is_complete {
        tracing::warn!(
            "this may be incomplete, since a host is restoring, or it or Kafka did not answer"
        );
    }
    for version in &history.versions {
        if let Reason::Fallback { fault, .. } = &version.reason {
            print(format!("\nversion {} is a fall-back: {fault}", version.version))?;
        }
    }
    Ok(())
}

fn row(version: &VersionStatus) -> [String; 7] {
    let mut reason = match &version.reason {
        Reason::Deploy => "deploy".into(),
        Reason::Savepoint { at, .. } => format!("savepoint of {}", time_text(*at)),
        Reason::Promote => "promote".into(),
        Reason::Rollback { to } => format!("rollback to {to}"),
        Reason::Fallback { to, .. } => format!("fall-back to {to}"),
    };
    reason.extend(version.probation_until.map(|_| " on probation"));
    let inputs = version.took_over.chunk_by(|a, b| a.topic == b.topic).map(|of_topic| {
        let offsets: Vec<_> =
            of_topic.iter().map(|it| format!("{}@{}", it.partition, it.offset)).collect();
        format!("{} {}", of_topic[0].topic, offsets.join(" "))
    });
    [
        version.version.to_string(),
        time_text(version.at),
        reason,
        logic_text(&version.logic, version.digest.as_deref()),
        version.state_version.to_string(),
        wasmill_formats::excerpt(&version.config.to_string()),
        inputs.collect::<Vec<_>>().join(", "),
    ]
}
