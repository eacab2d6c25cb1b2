//! A host starts with the steps from before an edit, at each moment of that edit.

use crate::world::{World, files_logic};
use wasmill_runtime::{Applied, Job, Manner, Proposal, TopicValidation};

#[test]
fn the_earlier_steps_are_refused_from_the_moment_that_an_edits_logic_has_landed() {
    let file = |field: &str, rest: &str| {
        format!(
            "name = 'sim'\n[source.in]\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'sum'\n\
             config.field = '{field}'\n{rest}"
        )
    };
    // With other limits, it is not the file that the edit replaces.
    let world = World::new(0, 2, 2, &[file("/a", ""), file("/a", "limits.time = '2s'")]);
    world.start(0, 0, 1);
    world.pass(5000);
    let running = world.process(0).unwrap();
    let pipeline =
        file("/b", "[step.n]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nfresh = true");
    let proposal = Proposal {
        applied: Applied { pipeline, schemas: Default::default() },
        digests: Default::default(),
        components: Default::default(),
        drops: Default::default(),
        manner: Manner::Live,
    };
    running.job().edits().propose(proposal).unwrap();

    let mut refusals = 0;
    for _ in 0..2000 {
        world.step_one_thread(None);
        let (parts, _) = world.parts(&world.machines[1].lock(), 1);
        let validation = TopicValidation::of_host(&*world.files[1], &parts.log, &parts.clock);
        let job = Job::open(validation.unwrap(), parts).unwrap();
        let logic = [(0, files_logic(&job.topology.pipeline.steps[0]))];
        let is_refused = job.deploys().adopt_file(&logic, false).is_err();
        // As its refusal advises. The logic must then wait until this file takes over.
        job.deploys().adopt_file(&logic, true).unwrap();
        assert_eq!(job.deploys().history(0).unwrap().versions.len(), 1 + usize::from(is_refused));
        refusals += usize::from(is_refused);
    }
    assert!((1..2000).contains(&refusals));
}
