//! One pass of a batch through a stage's nodes.

use super::blame::{Blame, Halt};
use super::feed::Feed;
use super::node_run::NodeRun;
use super::{NodeState, Task, reading, sorting};
use crate::batch::OUTPUT_BYTES_MAX;
use crate::combined;
use crate::operators::aggregate::combining;
use crate::operators::tables::newest::Place;
use crate::operators::{Context, keys};
use crate::output::emitter::Emitter;
use crate::task::clocks::{is_table_join, timed_inputs};
use crate::time::combiner::WatermarkCombiner;
use crate::time::stream_time::StreamTime;
use crate::watermark::{Watermark, WatermarkUpdate};
use crate::{Batch, Dating, Fields, Row, Running, State, Tally, Topology};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use wasmill_formats::{Kind, Pointer};
use wasmill_pipeline::{Node, Port, Sorting, Work};
use wasmill_state::Queue;

struct Output {
    branches: Vec<Option<Batch>>,
    clock_before: Watermark,
    updates: Vec<WatermarkUpdate>,
    /// Whether rows of this pass would have come out here, but that they wait for a service.
    is_delayed: bool,
}

impl Task {
    pub(super) fn pass(
        &mut self,
        feed: Feed,
        causes: Range<usize>,
        running: &mut [Running],
        now: i64,
    ) -> Result<(), Halt> {
        let (topology, is_on_files) = (&*self.topology, self.is_on_files());
        let mut outputs: Vec<Output> = Vec::new();
        let mut no_state = State::default();
        for (index, node) in topology.plan.stages[self.stage].nodes.iter().enumerate() {
            let NodeState {
                operator,
                taken_branches,
                last_size,
                state,
                suppressed,
                clocks,
                global,
                tables,
                announced,
                may_idle,
                ..
            } = &mut self.nodes[index];
            let mut branches: Vec<_> = (taken_branches
                .iter()
                .zip([*last_size].into_iter().chain(std::iter::repeat([0; 3]))))
            .map(|(taken, size)| taken.then(|| Batch::with_room(size)))
            .collect();
            if let (Some(Some(main)), Feed::Input(_)) = (branches.first_mut(), feed) {
                let declared = declared_fields(topology, self.stage, index, running);
                main.fields = declared.map(|it| Fields::new(it, causes.len()).into());
            }
            let (clock_before, sent_before) = (clocks.time.out, self.outbox.len());
            let (mut tally, mut given) = (Tally::default(), 0);
            let out = Emitter {
                topology,
                exits: &node.exits,
                branches: &mut branches,
                outbox_bytes_max: self.outbox.bytes() + OUTPUT_BYTES_MAX,
                outbox: &mut self.outbox,
                tally: &mut tally,
                now,
                partition: self.partition,
                table_branches: topology.pipeline.table_branches(node.work),
                clock: node.keeps_time.then_some(clock_before),
                buffer: Vec::new(),
            };
            let is_behind_lookup = |port: &Port| outputs[port.node].is_delayed;
            let mut is_delayed = node.store.is_none() && node.inputs.iter().any(is_behind_lookup);
            let version = node.work.step().map(|step| running[step].version);
            let blame = Blame {
                feed,
                work: node.work,
                version,
                causes: causes.clone(),
                failures: &mut self.failures,
            };
            let updates = match node.work.step().zip(operator.as_deref()) {
                _ if index < feed.first_node() => Vec::new(),
                None => {
                    let state = state.map_or(&mut no_state, |state| &mut self.states[state].1);
                    reading::read(index, node, clocks, state, blame, out)?
                }
                Some((step, operator)) => {
                    let (combiner, cause) = (&mut clocks.combiner, causes.start as u32);
                    let (mut input, mut updates) =
                        input_clock(topology, node, &outputs, combiner, cause, now);
                    let state = state.map_or(&mut no_state, |state| &mut self.states[state].1);
                    let first_held = state.next_due(Queue::Held);
                    let step_spec = &topology.pipeline.steps[step];
                    let mut gaps = Batch::default();
                    let awaits_answers = node.sorting == Some(Sorting::ByAnswer);
                    let (rows, is_for_sorter) = match feed {
                        Feed::Letter { node, rows } if node == index => {
                            (Cow::Borrowed(rows), awaits_answers)
                        }
                        Feed::Held { node: held, rows, dues, .. } if held == index => {
                            let clock = updates.last().map_or(input, |update| update.clock);
                            (input, updates) = sorting::clocks_of_round(clock, dues, causes.len());
                            let rows = rows.part(causes.clone());
                            let place = Place {
                                plan: &topology.plan,
                                store: node.store,
                                partition: self.partition,
                            };
                            match awaits_answers {
                                true => (rows, false),
                                false => (
                                    Cow::Owned(sorting::admit(
                                        state, step_spec, place, &rows, &mut gaps,
                                    )?),
                                    false,
                                ),
                            }
                        }
                        _ => (
                            gather(topology, node, &outputs, cause, &mut gaps),
                            node.sorting.is_some(),
                        ),
                    };
                    is_delayed |= awaits_answers && is_for_sorter && !rows.is_empty();
                    let rows = keys::prepare(step_spec, node, rows);
                    if let Some(end) = combining::first_cause_beyond(&rows).filter(|&it| it > cause)
                    {
                        return Err(Halt::Cut { end: end as usize });
                    }
                    let rows = combining::admit(step_spec, node, &running[step], rows)?;
                    // Only a step's own node has its grace.
                    let is_own = node.work == Work::Step(step);
                    let lag = if is_own { topology.pipeline.steps[step].clock_lag } else { 0 };
                    if !tables.is_empty() {
                        running[step].lend_tables(tables);
                    }
                    let began = running[step].cpu.start();
                    let mut context = Context {
                        step: step_spec,
                        node,
                        running: &mut running[step],
                        state,
                        global: global.as_deref(),
                        answers: if let Feed::Held { answers, .. } = feed { answers } else { &[] },
                        stream_time: StreamTime::new(
                            clocks.time,
                            node,
                            input,
                            &updates,
                            cause,
                            now,
                            lag,
                        ),
                        former: clocks.former.clone(),
                        unplaced: Default::default(),
                        gaps: Batch::default(),
                        suppressed,
                        notices: &mut self.notices,
                        out,
                    };
                    if matches!(feed, Feed::Held { node, .. } if node == index) && !gaps.is_empty()
                    {
                        context.count_overtaken(gaps.len());
                    }
                    let is_releasing =
                        matches!(feed, Feed::Suppressed { node, .. } if node == index);
                    context.stream_time.first_held = first_held;
                    let run =
                        NodeRun { operator, cx: context, blame, may_idle: *may_idle, timeouts: 0 };
                    let outcome = run.run(index, &rows, &gaps, is_releasing, is_for_sorter);
                    running[step].cpu.stop(began);
                    let (time, updates) = outcome?;
                    clocks.time = time;
                    // Delayed rows have passed the join's barrier, so its table's initial load is over.
                    clocks.time.has_looked_up |= node.inputs.first().is_some_and(is_behind_lookup)
                        && step_spec.is_table_join()
                        && node.sorting.is_none()
                        && !is_on_files;
                    given = if matches!(feed, Feed::Held { node, .. } if node == index) {
                        0
                    } else {
                        combined::count_all(&rows)
                    };
                    updates
                }
            };
            self.tallies.count(topology, node, tally, given, &self.outbox, sent_before);
            // A record tells its reader that the sender is not quiet, which only a marker takes back.
            announced.quiet &= self.outbox.len() == sent_before;
            if let Some(Some(main)) = branches.first() {
                *last_size = main.size();
            }
            outputs.push(Output { branches, clock_before, updates, is_delayed });
        }
        Ok(())
    }
}

/// If the node is a source of JSON: the fields of the first step that takes its rows as they are, and has declared any.
fn declared_fields<'a>(
    topology: &Topology,
    stage: usize,
    index: usize,
    running: &'a [Running],
) -> Option<&'a Arc<[Pointer]>> {
    let (pipeline, nodes) = (&topology.pipeline, &topology.plan.stages[stage].nodes);
    let Work::Source(source) = nodes[index].work else { return None };
    let is_json = pipeline.sources[source].encoding.value.kind() == Kind::Json;
    let takers =
        nodes.iter().filter(|it| is_json && it.inputs == [Port { node: index, branch: 0 }]);
    let fields = |node: &Node| match node.work {
        Work::Step(step) => Some(&running[step].declared.fields).filter(|it| !it.is_empty()),
        _ => None,
    };
    takers.filter_map(fields).next()
}

/// Gaps are set apart, with the pass's first cause. No logic sees them, and no sorter holds them.
fn gather<'a>(
    topology: &Topology,
    node: &Node,
    outputs: &'a [Output],
    cause: u32,
    gaps: &mut Batch,
) -> Cow<'a, Batch> {
    let inputs: Vec<_> = (node.inputs.iter())
        .filter_map(|port| outputs[port.node].branches[usize::from(port.branch)].as_ref())
        .collect();
    let rows = match inputs[..] {
        [first, ref others @ ..]
            if others.is_empty()
                || (others.iter().all(|it| it.is_empty())
                    && first.inputs.iter().all(|&input| input == 0)) =>
        {
            Cow::Borrowed(first)
        }
        _ => Cow::Owned(Batch::merge(&inputs)),
    };
    if !rows.has_any(Dating::Past) {
        return rows;
    }
    *gaps = rows.rows().filter(Row::is_gap).map(|gap| Row { cause, ..gap }).collect();
    let passes_past_rows = node.gives_past_rows && node.store.is_none();
    let is_taken = |row: &Row| match row.dating {
        Dating::Past if row.is_gap() => false,
        Dating::Past => passes_past_rows || (row.input == 1 && is_table_join(topology, node)),
        _ => true,
    };
    Cow::Owned(rows.rows().filter(is_taken).collect())
}

/// The input's clock before this pass, and how it moves during it.
fn input_clock<'a>(
    topology: &Topology,
    node: &Node,
    outputs: &'a [Output],
    combiner: &mut WatermarkCombiner,
    first_cause: u32,
    wall: i64,
) -> (Watermark, Cow<'a, [WatermarkUpdate]>) {
    match timed_inputs(topology, node) {
        _ if !node.keeps_time => Default::default(),
        [only] => (outputs[only.node].clock_before, Cow::Borrowed(&outputs[only.node].updates)),
        ports => {
            let (clocks, updates): (Vec<_>, Vec<_>) = ports
                .iter()
                .map(|port| (outputs[port.node].clock_before, &outputs[port.node].updates[..]))
                .unzip();
            let before = combiner.current(&clocks);
            let merged = match updates.iter().all(|it| it.is_empty()) && combiner.is_due(wall) {
                true => {
                    let clock = combiner.update(&clocks, false, wall, node.patience);
                    vec![WatermarkUpdate { cause: first_cause, clock }]
                }
                false => combiner.merge_updates(clocks, &updates, wall, node.patience),
            };
            (before, Cow::Owned(merged))
        }
    }
}
