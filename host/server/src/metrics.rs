//! This host's metrics, in Prometheus's text format. No label holds anything from a record.

use crate::answers::{Live, blocking};
use crate::api::Api;
use crate::rejection::Rejection;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType,
};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use wasmill_pipeline::PartKind;
use wasmill_runtime::report::{PartStatus, Phase, TaskStatus};
use wasmill_runtime::{Job, Latencies, Meters};

/// A scrape matters most while the broker is away, so it does not wait for that.
const LAG_WAIT_MAX: Duration = Duration::from_secs(3);

pub async fn scrape(
    State(api): State<Arc<Api>>,
    Live(job): Live,
) -> Result<impl IntoResponse, Rejection> {
    let with_lag = tasks_with_lag(&api, job.clone()).await;
    let text = blocking(move || {
        let mut sheet = Sheet { pipeline: &job.topology.pipeline.name, families: Vec::new() };
        sheet.gauge(
            "broker_up",
            "Whether the log has just given the ends of this host's inputs.",
            [([], f64::from(with_lag.is_some()))],
        );
        sheet.tasks(&with_lag.unwrap_or_else(|| job.tasks()));
        sheet.host(&job);
        sheet.records(&job.statuses().part_statuses());
        sheet.workers(&job, &job.statuses().meters());
        let text = prometheus::TextEncoder::new().encode_to_string(&sheet.families);
        text.map_err(|error| Rejection(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    });
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await?.0))
}

async fn tasks_with_lag(api: &Api, job: Arc<Job>) -> Option<Vec<TaskStatus>> {
    let lookup = async {
        let place = api.lag_lookups.clone().acquire_owned().await.ok()?;
        let look_up = move || {
            let (_place, mut tasks) = (place, job.tasks());
            job.statuses().fill_in_lag(&mut tasks, LAG_WAIT_MAX).ok().map(|()| tasks)
        };
        tokio::task::spawn_blocking(look_up).await.ok()?
    };
    tokio::time::timeout(LAG_WAIT_MAX, lookup).await.ok()?
}

type Labels<const N: usize> = [(&'static str, String); N];

struct Sheet<'a> {
    pipeline: &'a str,
    families: Vec<MetricFamily>,
}

impl Sheet<'_> {
    fn host(&mut self, job: &Job) {
        let (pipeline, plan) = (&job.topology.pipeline, &job.topology.plan);
        self.gauge(
            "build_info",
            "Always 1.",
            [([("version", env!("CARGO_PKG_VERSION").into())], 1.0)],
        );
        self.gauge(
            "ready",
            "Whether all of this host's tasks have been restored.",
            [([], f64::from(job.is_ready()))],
        );
        self.gauge(
            "generation",
            "The group's generation, which each rebalance raises.",
            job.generation().map(|number| ([], f64::from(number))),
        );
        let versions = pipeline.steps.iter().zip(job.deploys().live_versions());
        let versions = versions
            .filter_map(|(step, live)| Some(([("step", step.name.clone())], f64::from(live?))));
        self.gauge("step_version", "The live version of a step's logic.", versions);
        let stores = plan.stores.iter().zip(job.statuses().store_bytes());
        let stores = stores.map(|(store, bytes)| ([("store", store.name.clone())], bytes as f64));
        self.gauge(
            "store_bytes",
            "A store's table files on this host, standbys included, as RocksDB estimates them.",
            stores,
        );
        self.gauge(
            "standbys_wanted",
            "How many standbys each task should have.",
            [([], job.statuses().standbys_wanted() as f64)],
        );
        let standbys = job.statuses().host_status().standbys.into_iter();
        let standbys = standbys.filter_map(|it| {
            Some((task_labels(&it.stage, it.partition), it.staleness_ms? as f64 / 1e3))
        });
        self.gauge(
            "standby_staleness_seconds",
            "A standby has all that was committed this long ago.",
            standbys,
        );
    }

    fn records(&mut self, parts: &[PartStatus]) {
        let given = parts.iter().map(|it| {
            ([("kind", it.kind.to_string()), ("name", it.name.clone())], it.records as f64)
        });
        self.counter(
            "records_total",
            "Records that a source, step or sink has been given, once committed.",
            given,
        );
        let fallible = parts.iter().filter(|it| it.kind != PartKind::Sink);
        let each = |count: fn(&PartStatus) -> u64| {
            fallible.clone().map(move |it| ([("name", it.name.clone())], count(it) as f64))
        };
        self.counter(
            "late_records_total",
            "Records that came after their window had closed.",
            each(|it| it.late),
        );
        self.counter(
            "partly_late_records_total",
            "Records that came after some of their windows had closed.",
            each(|it| it.partly_late),
        );
        self.counter("missed_lookups_total", "Lookups that found no row.", each(|it| it.missed));
        self.counter(
            "dropped_records_total",
            "Records left out for having no key or no value.",
            each(|it| it.dropped),
        );
        let failed = fallible.clone().flat_map(|it| {
            [("skipped", it.skipped), ("dead-lettered", it.dead_lettered)].map(
                |(outcome, count)| {
                    ([("name", it.name.clone()), ("outcome", outcome.into())], count as f64)
                },
            )
        });
        self.counter("failed_records_total", "Records that failed and were passed over.", failed);
    }

    fn tasks(&mut self, tasks: &[TaskStatus]) {
        let phases = [
            (Phase::Starting, "starting"),
            (Phase::Restoring, "restoring"),
            (Phase::Running, "running"),
            (Phase::Paused, "paused"),
            (Phase::Stopped, "stopped"),
        ];
        let count = |(phase, word): (Phase, &str)| {
            ([("phase", word.into())], tasks.iter().filter(|it| it.phase == phase).count() as f64)
        };
        self.gauge("tasks", "This host's tasks.", phases.map(count));
        let paused = tasks.iter().filter_map(|task| {
            let [stage, partition] = task_labels(&task.stage, task.partition);
            Some(([stage, partition, ("name", task.error.as_ref()?.step.clone())], 1.0))
        });
        self.gauge(
            "task_paused",
            "1 for a task that is paused, with the source or step that failed.",
            paused,
        );
        let restoring = tasks.iter().filter(|task| task.phase == Phase::Restoring).map(|task| {
            let share = task.restore.offsets_read as f64 / task.restore.offsets_total.max(1) as f64;
            (task_labels(&task.stage, task.partition), share)
        });
        self.gauge(
            "restore_progress_ratio",
            "How much of its changelogs a restoring task has read.",
            restoring,
        );
        let inputs = tasks.iter().flat_map(|task| {
            let [stage, partition] = task_labels(&task.stage, task.partition);
            task.inputs.iter().map(move |input| {
                ([stage.clone(), partition.clone(), ("topic", input.topic.clone())], input)
            })
        });
        let lags = inputs.clone().filter_map(|(labels, input)| Some((labels, input.lag? as f64)));
        self.gauge("lag_records", "Offsets of an input that have yet to be committed.", lags);
        let now = jiff::Timestamp::now().as_millisecond();
        let clocks = inputs.filter_map(|(labels, input)| {
            let time = input.event_time.filter(|&time| time >= 0 && !input.quiet)?;
            Some((labels, now.saturating_sub(time) as f64 / 1e3))
        });
        self.gauge(
            "event_time_lag_seconds",
            "How far an input's clock is behind the wall clock, unless it is quiet.",
            clocks,
        );
    }

    fn workers(&mut self, job: &Job, meters: &[Meters]) {
        let sum = |of: &dyn Fn(&Meters) -> u64| meters.iter().map(of).sum::<u64>();
        let mut cpu = BTreeMap::<_, Duration>::new();
        meters
            .iter()
            .flat_map(|it| &it.cpu)
            .for_each(|(&key, &time)| *cpu.entry(key).or_default() += time);
        let steps = &job.topology.pipeline.steps;
        let name_of =
            |id| steps.iter().filter(|it| it.id() == id).map(|it| it.name.as_str()).collect();
        let cpu = cpu.into_iter().map(|((step, version), time)| {
            ([("step", name_of(step)), ("version", version.to_string())], time.as_secs_f64())
        });
        self.counter(
            "step_cpu_seconds_total",
            "CPU that a step has used: its logic, and the host's work on its state.",
            cpu,
        );
        self.counter(
            "restarts_total",
            "Times that a thread has gone back to its last commit.",
            [([], sum(&|it| it.restarts) as f64)],
        );
        self.gauge(
            "cache_bytes",
            "State that tasks hold in memory.",
            [([], sum(&|it| it.cached_bytes as u64) as f64)],
        );
        let ages = job.statuses().commit_ages().into_iter().enumerate();
        let ages = ages
            .filter_map(|(index, age)| Some(([("thread", index.to_string())], age?.as_secs_f64())));
        self.gauge(
            "commit_age_seconds",
            "Time since a thread with tasks committed, or found nothing to commit.",
            ages,
        );

        let bucket = |(index, millis): (usize, u64)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(millis as f64 / 1e3);
            bucket.set_cumulative_count(sum(&|it| it.commits.within[index]));
            bucket
        };
        let (mut histogram, mut metric) = (Histogram::default(), self.labelled([]));
        histogram
            .set_bucket(Latencies::BOUNDS_MILLIS.into_iter().enumerate().map(bucket).collect());
        histogram.set_sample_count(sum(&|it| it.commits.count));
        histogram.set_sample_sum(meters.iter().map(|it| it.commits.sum.as_secs_f64()).sum());
        metric.set_histogram(histogram);
        self.add("commit_seconds", "How long commits take.", MetricType::HISTOGRAM, vec![metric]);
    }

    fn gauge<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<N>, f64)>,
    ) {
        let metric = |(labels, value)| {
            let (mut metric, mut gauge) = (self.labelled(labels), Gauge::default());
            gauge.set_value(value);
            metric.set_gauge(gauge);
            metric
        };
        self.add(name, help, MetricType::GAUGE, samples.into_iter().map(metric).collect());
    }

    fn counter<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<N>, f64)>,
    ) {
        let metric = |(labels, value)| {
            let (mut metric, mut counter) = (self.labelled(labels), Counter::default());
            counter.set_value(value);
            metric.set_counter(counter);
            metric
        };
        self.add(name, help, MetricType::COUNTER, samples.into_iter().map(metric).collect());
    }

    fn labelled<const N: usize>(&self, labels: Labels<N>) -> Metric {
        let pair = |(name, value): (&str, String)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value);
            pair
        };
        Metric::from_label(
            [("pipeline", self.pipeline.to_owned())].into_iter().chain(labels).map(pair).collect(),
        )
    }

    fn add(&mut self, name: &str, help: &str, kind: MetricType, metrics: Vec<Metric>) {
        if metrics.is_empty() {
            return;
        }
        let mut family = MetricFamily::default();
        family.set_name(format!("wasmill_{name}"));
        family.set_help(help.into());
        family.set_field_type(kind);
        family.set_metric(metrics);
        self.families.push(family);
    }
}

fn task_labels(stage: &str, partition: u32) -> Labels<2> {
    [("stage", stage.to_owned()), ("partition", partition.to_string())]
}
