use crate::{one_step, parse};
use wasmill_formats::{Partitioner, Partitioners};
use wasmill_pipeline::{Homes, Partitioning, PhysicalPlan, Pipeline, TopicRole};

const JOIN: &str = "[source.a]\n[source.b]\nkind = 'table'\n[step.s]\nop = 'join'\nleft = 'a'\nright = 'b'\nbuiltin = 'pair'\n";

fn plan(body: &str, partitions: &dyn Fn(&str) -> u32) -> (Pipeline, PhysicalPlan) {
    let pipeline = parse(body).unwrap();
    let plan = PhysicalPlan::new(&pipeline, Partitioning::Counts(partitions));
    (pipeline, plan)
}

fn repartitions(plan: &PhysicalPlan) -> Vec<&str> {
    let topics = plan.topics.iter().filter(|topic| topic.role == TopicRole::Repartition);
    topics.map(|topic| topic.name.as_str()).collect()
}

fn count(settings: &str) -> String {
    one_step("aggregate", &format!("builtin = 'count'\n{settings}"))
}

#[test]
fn only_new_keys_or_unlike_partition_counts_cut_a_stage() {
    let stages =
        |body: &str, partitions: &dyn Fn(&str) -> u32| plan(body, partitions).1.stages.len();
    assert_eq!(stages(&count(""), &|_| 4), 1);
    assert_eq!(stages(&count("group_by = '/user'"), &|_| 4), 2);
    assert_eq!(stages(JOIN, &|_| 4), 1);
    assert_eq!(stages(JOIN, &|topic| if topic == "a" { 2 } else { 4 }), 2);
    let single =
        PhysicalPlan::new(&parse(&count("group_by = '/user'")).unwrap(), Partitioning::Single);
    assert_eq!(single.stages.len(), 1);
}

#[test]
fn a_stream_by_another_partitioner_moves_to_its_table_for_good() {
    let (pipeline, first) = plan(JOIN, &|_| 4);
    let found = |a| {
        let fits = [("job-a-changelog", a), ("job-b-changelog", Partitioner::Murmur2)];
        Homes {
            sources: fits.map(|(name, it)| (name.into(), Partitioners::only(it))).into(),
            ..Homes::default()
        }
    };
    let with = |a| first.replan(&pipeline, first.homes.narrowed_by(&found(a)));
    assert!(with(Partitioner::Murmur2).runs_like(&first));
    let moved = with(Partitioner::Crc32);
    assert_eq!(repartitions(&moved), ["job-s.left-repartition"]);
    assert!(moved.replan(&pipeline, moved.homes.clone()).runs_like(&moved));
}

#[test]
fn a_window_in_place_has_a_floor_unless_it_emits_on_close_or_its_retention_is_written() {
    let has_floor =
        |settings: &str, partitions| plan(&count(settings), &|_| partitions).1.has_floor(0);
    assert!(has_floor("window = { type = 'tumbling', size = '1m' }", 2));
    assert!(has_floor("window = { type = 'tumbling', size = '1m', grace = '0s' }", 2));
    assert!(!has_floor("window = { type = 'tumbling', size = '1m' }", 1));
    assert!(!has_floor("window = { type = 'tumbling', size = '1m', retain = '1m' }", 2));
    assert!(!has_floor(
        "window = { type = 'tumbling', size = '1m', grace = '0s' }\nemit = 'close'",
        2
    ));
    assert!(!has_floor("", 2));
}

#[test]
fn a_window_over_times_that_a_step_has_stamped_goes_by_the_lookout_and_not_by_a_floor() {
    let body = "[source.in]\n[step.t]\nop = 'transform'\ninput = 'in'\nplugin = 't.wasm'\nretimes = true\n\
        [step.s]\nop = 'aggregate'\ninput = 't'\nbuiltin = 'count'\nwindow = { type = 'tumbling', size = '1m' }\n\
        [sink.out]\ninput = 's'";
    let (pipeline, plan) = plan(body, &|_| 2);
    assert!(!plan.has_floor(0));
    assert!(plan.is_timed_in_place(&pipeline, 0));
}

#[test]
fn ids_outlast_an_edit_that_shifts_every_position() {
    let body = count("group_by = '/user'");
    let (old, old_plan) = plan(&body, &|_| 4);
    let added =
        "[source.more]\n[step.first]\nop = 'aggregate'\ninput = 'more'\nbuiltin = 'count'\n";
    let (new, new_plan) = plan(&format!("{added}{body}"), &|_| 4);
    assert_eq!(new.steps.iter().position(|step| step.id() == old.steps[0].id()), Some(1));
    let position =
        |stage: usize| new_plan.stages.iter().position(|it| it.id == old_plan.stages[stage].id);
    assert_eq!([position(0), position(1)], [Some(1), Some(2)]);
}

#[test]
fn stages_that_share_a_name_have_ids_of_their_own() {
    let body = "[source.a]\nkind = 'table'\nrepartition = true\n[source.b]\nkind = 'table'\nrepartition = true\n\
        [step.s]\nop = 'join'\nleft = 'a'\nright = 'b'\non = '/b'\nbuiltin = 'pair'\n";
    let stages = plan(body, &|_| 4).1.stages;
    let ids: Vec<_> =
        stages.iter().filter(|stage| stage.name == "s").map(|stage| stage.id).collect();
    assert!(ids.len() == 2 && ids[0] != ids[1]);
}
