//! The experiment: what has been paid, what the node has made of it, and what has happened.

use super::node::Node;
use super::topics::LabLog;
use crate::plugin_build::Component;
use serde_json::Value;
use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_engine::{Loader, Selection};
use wasmill_pipeline::Pipeline;
use wasmill_runtime::{Code, Error, Job, Manner, Result};
use wasmill_server::lab_view::{Action, Happening, NodeState, User, View};

/// It commits slowly enough for a crash to fall between two commits.
const PIPELINE: &str = "name = 'recovery-lab'\ncommit_interval = '1s'\nmemory = '64MiB'\n\
    [source.payments]\n[step.totals]\nop = 'aggregate'\ninput = 'payments'\nplugin = ''\n[sink.totals]\ninput = 'totals'";
const REGULARS: [&str; 5] = ["ada", "bo", "chen", "dara", "eli"];
const CROWD: u32 = 5000;
const USERS_MAX: usize = 10_000;
const USERS_SHOWN: usize = 8;
const NAME_CHARS_MAX: usize = 64;
const WAITING_MAX: u64 = 100_000;
const STORY_MAX: usize = 12;
const TRAFFIC_INTERVAL: Duration = Duration::from_millis(200);
/// A restore is slowed down, or it would be over before the page had shown it.
const RESTORE_STEP_INTERVAL: Duration = Duration::from_millis(300);

pub struct Table {
    pipeline: Pipeline,
    plugins: [Component; 2],
    loader: Arc<dyn Loader>,
    folder: PathBuf,
    log: LabLog,
    node: Option<Node>,
    state: NodeState,
    stepped_at: Instant,
    /// With traffic on: when it last paid.
    traffic: Option<Instant>,
    paid: BTreeMap<String, u64>,
    shown: VecDeque<String>,
    /// Results by user, as last read from the store, and the version that gave them.
    stored: BTreeMap<String, String>,
    read_with: Option<u32>,
    live_plugin: String,
    story: VecDeque<Happening>,
}

impl Table {
    pub fn lay(plugins: [Component; 2], folder: PathBuf) -> anyhow::Result<Table> {
        let pipeline = Pipeline::parse(PIPELINE, Path::new(""), &|_| None);
        let mut table = Table {
            pipeline: pipeline.map_err(|diagnostic| anyhow::anyhow!(diagnostic.message))?,
            live_plugin: plugins[0].name.clone(),
            plugins,
            loader: Arc::new(crate::sandbox::open()?),
            folder,
            log: LabLog::create()?,
            node: None,
            state: NodeState::Down,
            stepped_at: Instant::now(),
            traffic: None,
            paid: BTreeMap::new(),
            shown: VecDeque::new(),
            stored: BTreeMap::new(),
            read_with: None,
            story: VecDeque::new(),
        };
        let job = table.start()?;
        table.log.watch(&job.topology.plan)?;
        Ok(table)
    }

    pub fn job(&self) -> Option<Arc<Job>> {
        self.node.as_ref().map(|node| node.job.clone())
    }

    pub fn act(&mut self, action: Action) -> Result<()> {
        match (action, self.job()) {
            (Action::Pay { user, amount }, _) => self.pay(&user, amount, true)?,
            (Action::Crowd {}, _) => {
                (0..CROWD).try_for_each(|number| {
                    self.pay(&format!("customer-{number:04}"), 1 + number % 97, false)
                })?;
                self.tell("5,000 customers each made a payment.".into());
            }
            (Action::Traffic { on }, _) => self.traffic = on.then(Instant::now),
            (Action::Crash {}, Some(_)) => {
                (self.node, self.state) = (None, NodeState::Down);
                self.log.read_on()?;
                self.tell(format!("The node crashed, with {} payment(s) not yet committed. They stay in the input topic.", self.log.waiting()));
            }
            (Action::Wipe {}, None) => {
                if self.folder.exists() {
                    std::fs::remove_dir_all(&self.folder).map_err(|error| {
                        Error::damaged(format!("cannot wipe the disk: {error}"))
                    })?;
                }
                self.stored.clear();
                self.tell("The disk was wiped. The state is now in the changelog alone.".into());
            }
            (Action::Start {}, None) => {
                drop(self.start().map_err(|error| Error::retry(format!("{error:#}")))?)
            }
            (Action::Swap {}, Some(job)) => drop(job.deploys().deploy(
                0,
                Some(code(self.other_plugin())),
                None,
                Manner::Live,
            )?),
            (Action::Wipe {} | Action::Start {}, Some(_)) => {
                return Err(Error::refused("the node is up; crash it first"));
            }
            (Action::Crash {} | Action::Swap {}, None) => {
                return Err(Error::refused("the node is down; start it first"));
            }
        }
        Ok(())
    }

    fn start(&mut self) -> anyhow::Result<Arc<Job>> {
        let (log, disk) = (
            Arc::new(self.log.log.clone()),
            if self.folder.exists() { "its old" } else { "an empty" },
        );
        let node = Node::start(
            &self.pipeline,
            log,
            self.loader.clone(),
            &self.folder,
            code(&self.plugins[0]),
        )?;
        let job = node.job.clone();
        (self.node, self.state, self.read_with) = (Some(node), NodeState::Restoring, None);
        self.tell(format!("The node started, on {disk} disk."));
        Ok(job)
    }

    fn pay(&mut self, user: &str, amount: u32, is_shown: bool) -> Result<()> {
        if !(1..=NAME_CHARS_MAX).contains(&user.chars().count()) {
            return Err(Error::refused(format!(
                "a user's name has 1 to {NAME_CHARS_MAX} characters"
            )));
        }
        if self.log.waiting() >= WAITING_MAX
            || (self.paid.len() >= USERS_MAX && !self.paid.contains_key(user))
        {
            return Err(Error::refused(format!(
                "the lab holds {USERS_MAX} users, and {WAITING_MAX} payments that wait"
            )));
        }
        self.log.pay(user, amount)?;
        *self.paid.entry(user.into()).or_default() += u64::from(amount);
        if is_shown && !self.shown.iter().any(|known| known == user) {
            self.shown.truncate(USERS_SHOWN - 1);
            self.shown.push_front(user.into());
        }
        Ok(())
    }

    pub fn step(&mut self) -> anyhow::Result<()> {
        if self.traffic.is_some_and(|at| at.elapsed() >= TRAFFIC_INTERVAL) {
            let has_paid = self
                .pay(REGULARS[fastrand::usize(..REGULARS.len())], fastrand::u32(1..50), true)
                .is_ok();
            self.traffic = has_paid.then(Instant::now);
        }
        let is_slowed =
            self.state == NodeState::Restoring && self.stepped_at.elapsed() < RESTORE_STEP_INTERVAL;
        let Some(node) = self.node.as_mut().filter(|_| !is_slowed) else { return Ok(()) };
        node.step()?;
        let job = node.job.clone();
        self.stepped_at = Instant::now();
        if self.log.read_on()? {
            self.read_with = None;
        }
        if job.is_ready()
            && self.read_with != job.deploys().live_versions().first().copied().flatten()
        {
            self.read_store(&job);
        }
        Ok(())
    }

    /// As any query would. One that has to wait is tried again at the next step.
    fn read_store(&mut self, job: &Job) {
        let (step, found) = (
            job.statuses().local_status().steps.pop(),
            job.queries().query(0, &Selection::first(USERS_MAX), false),
        );
        let (Some(step), Ok(found)) = (step, found) else { return };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        self.stored = found.rows.iter().map(|row| (text(&row.key), text(&row.value))).collect();
        self.read_with = Some(step.version);
        if std::mem::replace(&mut self.state, NodeState::Running) == NodeState::Restoring {
            let records: u64 = job.tasks().iter().map(|task| task.restore.records).sum();
            self.tell(format!(
                "It replayed {records} changelog record(s), and runs with {} total(s).",
                self.stored.len()
            ));
        }
        if step.logic != self.live_plugin {
            self.tell(format!(
                "The plugin is now {}, with no restart. All {} total(s) carry on.",
                step.logic,
                self.stored.len()
            ));
            self.live_plugin = step.logic;
        }
    }

    fn other_plugin(&self) -> &Component {
        &self.plugins[usize::from(self.live_plugin == self.plugins[0].name)]
    }

    fn tell(&mut self, text: String) {
        self.story.truncate(STORY_MAX - 1);
        self.story.push_front(Happening { at: crate::clock::now(), text });
    }

    pub fn view(&self) -> View {
        let tasks = self.job().map(|job| job.tasks()).unwrap_or_default();
        let (read, total) = tasks.iter().fold((0, 0), |(read, total), it| {
            (read + it.restore.offsets_read, total + it.restore.offsets_total)
        });
        let is_settled =
            self.state == NodeState::Running && self.read_with.is_some() && self.log.waiting() == 0;
        let is_wrong = |&(user, &paid): &(&String, &u64)| {
            self.stored.get(user).and_then(|json| total_in(json)) != Some(paid)
        };
        let user = |name: &String| User {
            name: name.clone(),
            paid: self.paid.get(name).copied().unwrap_or(0),
            stored: self.stored.get(name).cloned(),
        };
        View {
            node: self.state,
            has_disk: self.folder.exists(),
            has_traffic: self.traffic.is_some(),
            plugins: [self.live_plugin.clone(), self.other_plugin().name.clone()],
            restored: read as f64 / total.max(1) as f64,
            topics: self.log.view(),
            stored_users: self.stored.len(),
            wrong_totals: is_settled.then(|| self.paid.iter().filter(is_wrong).count()),
            users: self.shown.iter().map(user).collect(),
            story: self.story.iter().cloned().collect(),
        }
    }
}

fn code(Component { name, bytes }: &Component) -> Code {
    Code::Component { name: name.clone(), bytes: bytes.clone() }
}

/// The first plugin gives a number, and its successor an object.
fn total_in(json: &str) -> Option<u64> {
    let result: Value = serde_json::from_str(json).ok()?;
    result.get("total").unwrap_or(&result).as_u64()
}
