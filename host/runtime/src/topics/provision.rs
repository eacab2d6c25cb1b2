//! Checks a pipeline against what is on the log, and creates its internal topics. It uses no
//! others, unless the pipeline says that they have been provided.

use crate::control::roster::Roster;
use crate::control::{ClusterMetadata, Control, Message};
use crate::job::successor::PipelineFile;
use crate::job::watch::Watch;
use crate::log::{At, Denied, Partition, TopicInfo};
use crate::roster::{self, Inspection};
use crate::{Clock, Error, Job, Log, Result, homes};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use wasmill_engine::Topology;
use wasmill_pipeline::{
    EdgeKind, Homes, Partitioning, PhysicalPlan, Pipeline, Producer, Shape, Sink, Topic, TopicId,
    TopicRole, WindowForm, Work, unaliased,
};

/// A pipeline that fits the log. Validating it changes nothing there.
pub struct TopicValidation {
    pub pipeline: Pipeline,
    pub plan: PhysicalPlan,
    existing: BTreeMap<String, TopicInfo>,
    /// Provided topics that have never had a record.
    empty: BTreeSet<String>,
    control: Option<Arc<Control>>,
    /// What samples of keys have shown.
    found: Homes,
}

impl TopicValidation {
    /// `single` promises that every topic has one partition for good.
    pub fn run(
        pipeline: Pipeline,
        log: &Arc<dyn Log>,
        clock: &Arc<dyn Clock>,
        single: bool,
    ) -> Result<TopicValidation> {
        let control = open_control(&pipeline, log, clock)?;
        TopicValidation::by(control, pipeline, log, clock, single)
    }

    /// Of what a host with this file is to run: the file, unless an edit has replaced it.
    pub fn of_host(
        file: &dyn PipelineFile,
        log: &Arc<dyn Log>,
        clock: &Arc<dyn Clock>,
    ) -> Result<TopicValidation> {
        let control = open_control(&file.parse(None)?, log, clock)?;
        let metadata = control.as_deref().map(Control::metadata).unwrap_or_default();
        let applied = metadata.edits.in_place_of(file.digest()).map(|edit| metadata.applied(edit));
        let mut pipeline = file.add_schemas(file.parse(applied.transpose()?.as_ref())?)?;
        if let Some(edit) =
            metadata.edits.current.as_ref().filter(|it| it.digest == pipeline.definition.digest)
        {
            pipeline.read_anew(&edit.reads_anew);
        }
        TopicValidation::by(control, pipeline, log, clock, false)
    }

    /// Of another pipeline for a job that runs.
    pub(crate) fn beside(job: &Job, pipeline: Pipeline) -> Result<TopicValidation> {
        TopicValidation::by(
            Some(job.control.clone()),
            pipeline,
            &job.parts.log,
            &job.parts.clock,
            false,
        )
    }

    /// Gives its parts the stored names and the aliases that they have in the job.
    pub fn identify(
        pipeline: &mut Pipeline,
        log: &Arc<dyn Log>,
        clock: &Arc<dyn Clock>,
    ) -> Result<()> {
        let control = open_control(pipeline, log, clock)?;
        control.iter().try_for_each(|control| roster::resolve(pipeline, &control.metadata()))
    }

    fn by(
        control: Option<Arc<Control>>,
        mut pipeline: Pipeline,
        log: &Arc<dyn Log>,
        clock: &Arc<dyn Clock>,
        single: bool,
    ) -> Result<TopicValidation> {
        pipeline.forget_stored_partitions();
        control
            .iter()
            .try_for_each(|control| roster::resolve(&mut pipeline, &control.metadata()))?;
        let existing = describe_ends(&pipeline, &**log)?;
        let stored =
            control.as_deref().map(Control::metadata).filter(|_| !log.capabilities().is_local);
        let count = |topic: &str| {
            let Some(info) = existing.get(topic) else { return 1 };
            let read = stored.as_ref().and_then(|it| stored_count(&pipeline, it, topic));
            read.map_or(info.partitions, |read| read.min(info.partitions))
        };
        let partitioning = if single { Partitioning::Single } else { Partitioning::Counts(&count) };
        let mut plan = PhysicalPlan::new(&pipeline, partitioning);
        for topic in plan.topics.iter().filter(|topic| !topic.role.is_internal()) {
            let info = existing.get(&topic.name);
            info.map_or(Ok(()), |info| refuse_denial(&topic.name, topic.role, info))?;
        }
        let (held, no_metadata) = (control.as_deref().map(Control::metadata), Default::default());
        let metadata = held.as_deref().unwrap_or(&no_metadata);
        await_first_edition(metadata, &**clock)?;
        if pipeline.keep_stored_keying(&plan, |topic| metadata.shapes.get(topic)) {
            plan = plan.replan(&pipeline, Homes::default());
        }
        let plan = pipeline.keep_stored_partitions(plan, |topic| metadata.shapes.get(topic));
        let found = homes::find(&pipeline, &plan, metadata, &**log)?;
        let plan = plan.replan(&pipeline, metadata.homes.narrowed_by(&found));
        let declared = metadata.shapes.len();
        drop(held);
        let empty = BTreeSet::new();
        let mut validation = TopicValidation { pipeline, plan, existing, empty, control, found };
        validation.find_internal(log, clock)?;
        let metadata = validation.control.as_deref().map(Control::metadata).unwrap_or_default();
        let TopicValidation { pipeline, plan, .. } = &mut validation;
        if metadata.editions.current != pipeline.edition {
            return Err(Error::restart("the job's state has just been replaced by a savepoint's"));
        }
        keep_stored_graces(pipeline, plan, |topic| metadata.shapes.get(topic));
        if metadata.shapes.len() != declared {
            validation.yield_to_other_declarations(&metadata)?;
        }
        validation.plan.topic_ids().try_for_each(|id| validation.check_internal(id, &**log))?;
        if let TopicValidation { pipeline, plan, existing, control: Some(_), .. } = &validation {
            let (metadata, log, clock) = (&*metadata, &**log, &**clock);
            Inspection { pipeline, plan, existing, metadata, log, clock }.check()?;
        }
        Ok(validation)
    }

    /// For an edition that is to be seeded, and has been planned with these homes.
    pub(crate) fn of_plan(
        pipeline: Pipeline,
        plan: PhysicalPlan,
        existing: BTreeMap<String, TopicInfo>,
        found: Homes,
        log: &Arc<dyn Log>,
        clock: &Arc<dyn Clock>,
    ) -> Result<TopicValidation> {
        let (empty, control) = (BTreeSet::new(), None);
        let mut validation = TopicValidation { pipeline, plan, existing, empty, control, found };
        validation.find_internal(log, clock)?;
        validation.plan.topic_ids().try_for_each(|id| validation.check_internal(id, &**log))?;
        Ok(validation)
    }

    fn find_internal(&mut self, log: &Arc<dyn Log>, clock: &Arc<dyn Clock>) -> Result<()> {
        let TopicValidation { pipeline, plan, existing, empty, control, .. } = self;
        // Topics first: one that another host is creating has been declared by the time it shows.
        let internal = plan.topics.iter().filter(|topic| topic.role.is_internal());
        existing
            .extend(log.describe(&internal.map(|topic| topic.name.as_str()).collect::<Vec<_>>())?);
        for (Topic { name, role, .. }, info) in
            plan.topics.iter().filter_map(|it| Some((it, existing.get(&it.name)?)))
        {
            refuse_denial(name, *role, info)?;
            if pipeline.topics.are_provided && role.is_internal() {
                let partitions: Vec<_> =
                    (0..info.partitions).map(|index| Partition::new(name, index)).collect();
                empty.extend(
                    log.offsets(&partitions, At::End)?
                        .values()
                        .all(|&end| end == 0)
                        .then(|| name.clone()),
                );
            }
        }
        match control {
            Some(control) => control.catch_up(),
            None => open_control(pipeline, log, clock).map(|opened| *control = opened),
        }
    }

    pub fn exists(&self, topic: &str) -> bool {
        self.existing.contains_key(topic)
            || (self.control.is_some() && topic == self.pipeline.control_topic())
    }

    /// Whether a version of this step has been deployed.
    pub fn has_history(&self, step: usize) -> bool {
        let step = &self.pipeline.steps[step];
        self.control
            .as_ref()
            .is_some_and(|control| control.metadata().history(step).current().is_some())
    }

    fn shape_of(&self, id: TopicId) -> Shape {
        let store = self.plan.stores.iter().find(|store| store.changelog == id);
        let mut shape = store.map(|store| store.shape.clone()).unwrap_or_default();
        // Offsets mean something only in the very topic that they were read from.
        let nodes = self.plan.stages.iter().flat_map(|stage| &stage.nodes);
        let mut sources = nodes.filter(|node| matches!(node.work, Work::Source(_)));
        if let Some(topic) = sources
            .find(|node| node.store.map(|it| self.plan.stores[it].changelog) == Some(id))
            .and_then(|node| node.topic)
        {
            let name = &self.plan.topic(topic).name;
            shape.insert("topic".into(), name.clone());
            shape
                .extend(self.existing[name].id.map(|id| ("topic id".into(), format!("{id:032x}"))));
        }
        shape.insert("partitions".into(), self.plan.topic(id).partitions.to_string());
        shape
    }

    /// A topic's first declaration stands, and a plan that was made before it may differ.
    fn yield_to_other_declarations(&self, metadata: &ClusterMetadata) -> Result<()> {
        let differs = |id: TopicId| {
            let Topic { name, role, .. } = self.plan.topic(id);
            let stored = metadata.shapes.get(name).filter(|_| *role != TopicRole::DeadLetters);
            stored.is_some_and(|stored| difference(stored, &self.shape_of(id)).is_some())
        };
        match self.plan.topic_ids().any(differs) {
            true => Err(Error::restart("another host has just started the job from another file")),
            false => Ok(()),
        }
    }

    fn check_internal(&self, id: TopicId, log: &dyn Log) -> Result<()> {
        let Topic { name, role, partitions } = self.plan.topic(id);
        if !role.is_internal() {
            return Ok(());
        }
        let metadata = self.control.as_deref().map(Control::metadata);
        let metadata = metadata.as_deref();
        let Some(stored) = metadata.and_then(|metadata| metadata.shapes.get(name)) else {
            return match self.existing.get(name) {
                None => Ok(()),
                Some(_) if !self.pipeline.topics.are_provided => Err(not_ours(name)),
                Some(info) => self.check_provided(self.plan.topic(id), info),
            };
        };
        if *role == TopicRole::DeadLetters {
            return Ok(());
        }
        if let Some(difference) = difference(stored, &self.shape_of(id)) {
            let remedy = match stored.contains_key("topic") {
                true => {
                    "That source's topic has been changed or recreated. Rename the source, with no `renamed_from`, to go on with it"
                }
                false => {
                    "Undo the change, give that step a new name and fresh = true to start it empty"
                }
            };
            return Err(Error::refused(format!(
                "the pipeline no longer fits the state in `{name}`: {difference}. {remedy}, or start over with `wasmill reset`"
            )));
        }
        let was_created = metadata.is_some_and(|metadata| metadata.created.contains(name));
        match self.existing.get(name) {
            None if was_created && log.confirms_absence(name)? => Err(Error::refused(format!(
                "topic `{name}` has been deleted, and the job's state with it; start over with `wasmill reset`"
            ))),
            Some(info) if info.partitions != *partitions => Err(Error::refused(format!(
                "topic `{name}` has {} partitions, but Wasmill created it with {partitions}; \
                 start over with `wasmill reset`",
                info.partitions
            ))),
            Some(info) => refuse_expiry(name, info),
            None => Ok(()),
        }
    }

    fn check_provided(
        &self,
        Topic { name, role, partitions }: &Topic,
        info: &TopicInfo,
    ) -> Result<()> {
        let need = match () {
            () if !self.empty.contains(name) => "be new and empty".into(),
            () if info.partitions != *partitions => format!("have {partitions} partition(s)"),
            () if info.limits.compacted != role.is_compacted() => {
                format!(
                    "have cleanup.policy={}",
                    if role.is_compacted() { "compact" } else { "delete" }
                )
            }
            () if let Some(safe) = unaccepted_hazard(&self.pipeline, info) => safe,
            () if *role == TopicRole::DeadLetters => return Ok(()),
            () => return refuse_expiry(name, info),
        };
        Err(Error::refused(format!(
            "topic `{name}` must {need}; `wasmill check --brokers` lists how each is to be created"
        )))
    }

    pub(crate) fn refuse_unprovided(&self) -> Result<()> {
        let control = control_topic(&self.pipeline);
        let internal = self.plan.topics.iter().chain([&control]).filter(|it| it.role.is_internal());
        let missing: Vec<_> = internal.filter(|topic| !self.exists(&topic.name)).collect();
        if !self.pipeline.topics.are_provided || missing.is_empty() {
            return Ok(());
        }
        let describe = |it: &&Topic| match self.pipeline.edition {
            0 => it.name.clone(),
            _ => format!("{} with {} partition(s)", it.name, it.partitions),
        };
        Err(Error::refused(format!(
            "with create = false under [topics], these must exist: {}; `wasmill check --brokers` lists how each is to be created",
            missing.iter().map(describe).collect::<Vec<_>>().join(", ")
        )))
    }

    /// Creates what is missing.
    pub(crate) fn provision(
        mut self,
        log: &Arc<dyn Log>,
        clock: &Arc<dyn Clock>,
        new_id: impl Fn() -> String,
    ) -> Result<(Topology, Arc<Control>, Watch)> {
        let missing: Vec<_> =
            (self.plan.topics.iter()).filter(|topic| !self.exists(&topic.name)).collect();
        let (internal, sinks): (Vec<&Topic>, Vec<_>) =
            missing.iter().partition(|topic| topic.role.is_internal());
        self.refuse_unprovided()?;
        sinks.into_iter().try_for_each(|topic| log.create(topic))?;
        let control = match self.control.take() {
            Some(control) => control,
            None => {
                log.create(&control_topic(&self.pipeline))?;
                Control::open(log, clock, &self.pipeline.control_topic())?.into()
            }
        };
        let (mut before, mut after) = (Vec::new(), Vec::new());
        if control.metadata().job_id.is_none() {
            before.push(Message::Job { name: self.pipeline.name.clone() }.posting(&new_id()));
        }
        let (plan, _) = homes::settle(&control, &self.pipeline, &self.plan, &self.found, &new_id)?;
        if !plan.runs_like(&self.plan) {
            return Err(Error::restart(
                "another host has just found that an input must be repartitioned",
            ));
        }
        if control.metadata().roster.is_none() {
            // Before this file's topics are declared, which it would take for those of a run.
            let roster = Roster::of(&control.metadata(), &self.pipeline);
            before.push(Message::Roster(roster).posting(&new_id()));
        }
        for id in self.plan.topic_ids().filter(|&id| self.plan.topic(id).role.is_internal()) {
            let topic = self.plan.topic(id).name.clone();
            if !control.metadata().created.contains(&topic) {
                let shape = self.shape_of(id);
                before.push(Message::Topic { topic: topic.clone(), shape }.posting(&new_id()));
                after.push(Message::Created { topic }.posting(&new_id()));
            }
        }
        control.post(&before)?;
        self.yield_to_other_declarations(&control.metadata())?;
        internal.into_iter().try_for_each(|topic| log.create(topic))?;
        control.post(&after)?;

        let names: Vec<_> = missing.iter().map(|topic| topic.name.as_str()).collect();
        self.existing.extend(log.describe(&names)?);
        let limits = self.plan.topics.iter().map(|Topic { name, .. }| {
            let info = self.existing.get(name);
            Ok(info.ok_or_else(|| Error::retry(format!("topic `{name}` is not ready yet")))?.limits)
        });
        let limits = limits.collect::<Result<_>>()?;
        warn_of_hazards(&self.pipeline, &self.plan, &self.existing);
        let watch = Watch::new(&self.plan, self.existing);
        Ok((Topology { pipeline: self.pipeline, plan: self.plan, limits }, control, watch))
    }
}

/// How many of a source's partitions the state is of. A job opens with those, and takes up any others from there.
fn stored_count(pipeline: &Pipeline, metadata: &ClusterMetadata, topic: &str) -> Option<u32> {
    let source = pipeline.sources.iter().find(|it| it.topic == topic)?;
    let shape = metadata.shapes.get(&pipeline.changelog_topic(&source.identity.stored))?;
    let is_read = source.gives.kind != EdgeKind::Global && shape.get("topic")? == topic;
    shape.get("partitions").filter(|_| is_read)?.parse().ok()
}

/// The topics of its sources, which must exist, and of those sinks that do.
pub(crate) fn describe_ends(
    pipeline: &Pipeline,
    log: &dyn Log,
) -> Result<BTreeMap<String, TopicInfo>> {
    let named: Vec<_> = (pipeline.sources.iter().map(|source| source.topic.as_str()))
        .chain(pipeline.sink_topics().map(String::as_str))
        .collect();
    let existing = log.describe(&named)?;
    if let Some(source) =
        pipeline.sources.iter().find(|source| !existing.contains_key(&source.topic))
    {
        if !log.confirms_absence(&source.topic)? {
            return Err(Error::retry(format!("topic `{}` is not ready yet", source.topic)));
        }
        return Err(Error::refused(format!(
            "topic `{}` does not exist; create it, or correct the `topic` of source `{}`",
            unaliased(&source.topic),
            source.name
        )));
    }
    refuse_foreign_group(log, &pipeline.name)?;
    for sink in &pipeline.sinks {
        let is_compacted = |it: &&String| existing.get(*it).is_some_and(|it| it.limits.compacted);
        if let Some(topic) = sink.topic_names().find(is_compacted) {
            refuse_compaction(pipeline, sink, topic)?;
        }
    }
    Ok(existing)
}

/// `stored` gives the shape that a changelog was declared with.
pub(crate) fn keep_stored_graces<'a>(
    pipeline: &mut Pipeline,
    plan: &mut PhysicalPlan,
    stored: impl Fn(&str) -> Option<&'a Shape>,
) {
    for node in plan.stages.iter().flat_map(|stage| &stage.nodes) {
        let Some((step, store)) = node.work.step().zip(node.store) else { continue };
        let store = &mut plan.stores[store];
        if let Some(stored) = stored(&plan.topics[store.changelog.0 as usize].name) {
            pipeline.steps[step].keep_stored_grace(stored, &mut store.shape);
        }
    }
}

/// A host that started from nothing meanwhile would emit totals that lack the savepoint's.
pub(crate) fn await_first_edition(metadata: &ClusterMetadata, clock: &dyn Clock) -> Result<()> {
    match &metadata.editions {
        editions if !editions.awaits_first() => Ok(()),
        editions if editions.is_being_seeded(clock.wall()) => {
            Err(Error::retry("another host is starting the job from a savepoint"))
        }
        _ => Err(Error::refused(
            "the job's start from a savepoint has not finished; run with --from-savepoint again, or use `wasmill reset`",
        )),
    }
}

pub(crate) fn difference(stored: &Shape, wanted: &Shape) -> Option<String> {
    let [old, new] =
        [stored, wanted].map(|shape| shape.get("sides").and_then(|sides| sides.split_once(' ')));
    // A join's input may be renamed or replaced, but its stored records cannot change sides.
    let has_crossed = old.zip(new).is_some_and(|(old, new)| {
        (old.0 == new.1 && old.1 != new.1) || (old.1 == new.0 && old.0 != new.0)
    });
    // A cluster that begins to give topics ids has not recreated them.
    let differs = |&key: &&String| match (key.as_str(), stored.get(key), wanted.get(key)) {
        ("sides", ..) => has_crossed,
        ("topic id", None, _) | ("topic id", _, None) => false,
        (_, was, now) => was != now,
    };
    let key = stored.keys().chain(wanted.keys()).find(differs)?;
    let [was, now] = [stored, wanted].map(|shape| shape.get(key).map_or("not set", String::as_str));
    let [was, now] = [was, now].map(|it| if key == "topic" { unaliased(it) } else { it });
    let cause = match key.as_str() {
        "repartitioned" => {
            ", which its `group_by`, or a `key`, `repartition` or `rekeys` before the step decides"
        }
        _ => "",
    };
    Some(format!("`{key}` was {was} and is now {now}{cause}"))
}

pub fn control_topic(pipeline: &Pipeline) -> Topic {
    Topic { name: pipeline.control_topic(), role: TopicRole::Control, partitions: 1 }
}

fn refuse_denial(topic: &str, role: TopicRole, info: &TopicInfo) -> Result<()> {
    let Denied { read, write, describe_configs } = info.denied;
    let lacks = [
        ("Read", read && role != TopicRole::Sink),
        ("Write", write && role != TopicRole::Source),
        ("DescribeConfigs", describe_configs && role.is_internal()),
    ];
    lacks.into_iter().find(|(_, lacks)| *lacks).map_or(Ok(()), |(operation, _)| {
        Err(Error::refused(format!("this client lacks the ACL for {operation} on topic `{topic}`; `wasmill check` lists all that it needs")))
    })
}

/// What a topic must have so as not to lose records, unless the pipeline file has that setting itself.
fn unaccepted_hazard(pipeline: &Pipeline, info: &TopicInfo) -> Option<String> {
    let (name, safe) = info.unsafe_setting?;
    (!pipeline.topics.settings.contains_key(name)).then(|| format!("have {name}={safe}"))
}

/// Those that are in use must still open. What they lose stops a task.
fn warn_of_hazards(
    pipeline: &Pipeline,
    plan: &PhysicalPlan,
    existing: &BTreeMap<String, TopicInfo>,
) {
    for Topic { name, .. } in plan.topics.iter().filter(|topic| topic.role.is_internal()) {
        if let Some(safe) = existing.get(name).and_then(|it| unaccepted_hazard(pipeline, it)) {
            tracing::warn!("topic `{name}` should {safe}, or a broker's failure can truncate it");
        }
    }
}

fn not_ours(topic: &str) -> Error {
    Error::refused(format!(
        "topic `{topic}` exists, but this pipeline did not create it; give the pipeline another `name`, or if it was created for this one, set create = false under [topics]"
    ))
}

fn refuse_expiry(topic: &str, info: &TopicInfo) -> Result<()> {
    if !info.expires {
        return Ok(());
    }
    let remedy = if info.limits.compacted {
        "cleanup.policy=compact"
    } else {
        "retention.ms=-1 and retention.bytes=-1"
    };
    Err(Error::refused(format!(
        "topic `{topic}` is set to drop old records, which would lose state; set {remedy} on it"
    )))
}

pub(crate) fn open_control(
    pipeline: &Pipeline,
    log: &Arc<dyn Log>,
    clock: &Arc<dyn Clock>,
) -> Result<Option<Arc<Control>>> {
    let topic = pipeline.control_topic();
    let found = log.describe(&[&topic])?.remove(&topic);
    found.iter().try_for_each(|info| refuse_denial(&topic, TopicRole::Control, info))?;
    match &found {
        None => Ok(None),
        Some(info)
            if pipeline.topics.are_provided && (info.partitions != 1 || !info.limits.compacted) =>
        {
            Err(Error::refused(format!(
                "topic `{topic}` must have 1 partition and cleanup.policy=compact"
            )))
        }
        Some(info) if info.partitions != 1 || !info.limits.compacted => Err(not_ours(&topic)),
        Some(info) => {
            refuse_expiry(&topic, info)?;
            let control = Control::open(log, clock, &topic)?;
            let is_new = pipeline.topics.are_provided && control.metadata().job_id.is_none();
            match unaccepted_hazard(pipeline, info).filter(|_| is_new) {
                Some(safe) => Err(Error::refused(format!("topic `{topic}` must {safe}"))),
                None => Ok(Some(control.into())),
            }
        }
    }
}

/// For a sink whose topic is compacted.
fn refuse_compaction(pipeline: &Pipeline, sink: &Sink, topic: &str) -> Result<()> {
    let name = &sink.name;
    for input in &sink.inputs {
        if pipeline.edge(input).window.is_some() && sink.window != WindowForm::Key {
            return Err(Error::refused(format!(
                "topic `{topic}` is compacted, so it would keep one window of each key; add window = \"key\" to sink `{name}`"
            )));
        }
        if let Producer::Step(step) = input.producer
            && pipeline.steps[step].drops_deletes
        {
            return Err(Error::refused(format!(
                "topic `{topic}` is compacted, so it would keep the rows that are deleted, or filtered \
                 out, on their way to sink `{name}`; write kind = \"table\" in the steps on that way \
                 to delete them, or kind = \"stream\" to keep them"
            )));
        }
    }
    Ok(())
}

pub(crate) fn refuse_foreign_group(log: &dyn Log, group: &str) -> Result<()> {
    let foreign_offset = log.group_offsets(group, None)?.into_iter().find(|offset| !offset.ours);
    let evidence = match foreign_offset {
        Some(offset) => {
            format!("it has an offset on {} that Wasmill did not commit", offset.partition)
        }
        None if log.members(group)?.iter().any(|member| member.host.is_none()) => {
            "it has members that are not Wasmill hosts".into()
        }
        None => return Ok(()),
    };
    Err(Error::refused(format!(
        "`{group}` is another application's consumer group: {evidence}. Give the pipeline another \
         `name`; to go on from that group's offsets, add start = {{ group = \"{group}\" }} to the sources"
    )))
}
