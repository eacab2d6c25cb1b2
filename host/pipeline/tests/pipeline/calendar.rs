//! Calendar windows, around the oddest changes of the clocks.

use std::path::Path;
use wasmill_formats::{Zone, parse_time};
use wasmill_pipeline::{Pipeline, Windowing};

const HOUR: i64 = 3_600_000;
const STEP: i64 = HOUR / 4;

#[test]
fn a_window_runs_from_when_the_clocks_first_reach_its_start_until_they_first_reach_its_end() {
    let changes = [
        ("Europe/Berlin", "2024-03-31"),
        ("Europe/Berlin", "2024-10-27"),
        // Midnight is skipped, or comes twice.
        ("America/Havana", "2024-03-10"),
        ("America/Havana", "2024-11-03"),
        ("America/Santiago", "2024-04-07"),
        // By half an hour, and by a whole day.
        ("Australia/Lord_Howe", "2024-04-07"),
        ("Pacific/Apia", "2011-12-30"),
    ];
    for (zone, day) in changes {
        for (size, advance, offset) in
            [(24, 24, 0), (24, 24, 150), (2, 2, 0), (48, 24, -60), (5, 2, 30)]
        {
            let text = format!(
                "name = 'j'\n[source.in]\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n\
                 window = {{ type = 'hopping', size = '{size}h', advance = '{advance}h', offset = '{offset}m', \
                 timezone = '{zone}', grace = '0s' }}\n[sink.out]\ninput = 's'"
            );
            let pipeline = Pipeline::parse(&text, Path::new("p.toml"), &|_| None).unwrap();
            let spec = pipeline.steps[0].window().unwrap();
            let Windowing::Calendar(calendar) = spec.shape else { panic!("{spec}") };

            // The furthest that the clocks have been at each time, as hours from the offset.
            let (midnight, zone) = (parse_time(day).unwrap(), Zone::named(zone).unwrap());
            let times = (-500..500).map(|step| midnight + step * STEP);
            let reached = times.scan(i64::MIN, |furthest, time| {
                *furthest =
                    (time + zone.offset_at(time) - offset * 60_000).div_euclid(HOUR).max(*furthest);
                Some((time, *furthest))
            });
            let reached: Vec<_> = reached.collect();
            let first_at = |hour: i64| reached.iter().find(|it| it.1 >= hour).unwrap().0;
            for &(time, hour) in &reached[350..650] {
                let starts = (hour - size + 1..=hour).filter(|start| start % advance == 0);
                let mut expected: Vec<_> =
                    starts.map(|start| [start, start + size].map(first_at)).collect();
                expected.dedup();
                let placement = calendar.place(time);
                assert_eq!(placement.windows, expected, "{spec} at {time}");
                assert_eq!(spec.oldest_open(time), expected[0][0], "{spec} at {time}");
                for alike in [placement.times.start, placement.times.end - 1] {
                    assert_eq!(calendar.place(alike).windows, expected, "{spec} at {alike}");
                }
            }
        }
    }
}
