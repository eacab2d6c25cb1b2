//! The route that erases a key.

use crate::answers::{Answer, Live, blocking, from_base64, step_named};
use crate::changes::wait_for;
use axum::Json;
use axum::extract::Path;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmill_engine::{Erased, Topology, printable};
use wasmill_pipeline::TopicRole;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EraseRequest {
    pub key: String,
    /// Whether the key is in base64.
    #[serde(default)]
    pub base64: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ErasedKey {
    pub step: String,
    /// How many accumulators, rows, timers and values have been deleted.
    pub entries: u64,
    /// In words: where the key's data may still be.
    pub may_remain_in: Vec<String>,
}

pub async fn erase(
    Live(job): Live,
    Path(name): Path<String>,
    Json(EraseRequest { key, base64 }): Json<EraseRequest>,
) -> Answer<ErasedKey> {
    blocking(move || {
        let step = step_named(&job, &name)?;
        let key = if base64 { from_base64("the key", Some(key))? } else { Some(key.into_bytes()) };
        let mut erasing = job.admin().begin_erasing(step, key.unwrap_or_default())?;
        let otherwise = "not every task has erased the key yet, so erase it again".into();
        let erased = wait_for(&job, otherwise, || job.admin().erase(&mut erasing))?;
        let may_remain_in = copies(&job.topology, step, &erased);
        Ok(ErasedKey { step: name, entries: erased.entries, may_remain_in })
    })
    .await
}

fn copies(Topology { pipeline, plan, .. }: &Topology, step: usize, erased: &Erased) -> Vec<String> {
    let listed = |what: &str, names: Vec<&str>| {
        (!names.is_empty()).then(|| format!("{what}: {}", printable(&names.join(", "))))
    };
    let topics =
        |role| plan.topics.iter().filter(|it| it.role == role).map(|it| &*it.name).collect();
    let others =
        pipeline.steps.iter().enumerate().filter(|&(index, it)| index != step && it.holds_state());
    let url = pipeline.savepoints.as_ref().map(|it| format!(", such as those in {}", it.location));
    let cells = erased.unscoped_cells.iter().map(String::as_str).collect();
    let places = [
        listed("the input", topics(TopicRole::Source)),
        listed("the sinks", topics(TopicRole::Sink)),
        listed("dead letters", topics(TopicRole::DeadLetters)),
        Some(format!("savepoints{}, from which a rewind would bring it back", url.unwrap_or_default())),
        pipeline.steps[step].group_by().map(|_| {
            "this step, under other keys, since it keeps a record under its group or the key that it refers to".into()
        }),
        listed("the state of other steps", others.map(|(_, it)| &*it.name).collect()),
        listed("other entries of the cells that are not scoped to keys", cells),
        Some("the changelog and the hosts' disks, unread, until they are compacted and its windows have expired".into()),
    ];
    places.into_iter().flatten().collect()
}
