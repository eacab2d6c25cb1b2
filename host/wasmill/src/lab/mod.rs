//! The recovery lab: a running total on the embedded log, with a node that can be crashed from the console.

mod disk;
mod node;
mod table;
mod topics;

use wasmill_sandbox::THREAD_STACK_BYTES;
use wasmill_server::lab_view::{self, Action, View};

use crate::cli::{self, Serving};
use crate::plugin_build;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use table::Table;
use wasmill_runtime::Job;
use wasmill_server::{Listener, Subject};

const STEP_INTERVAL: Duration = Duration::from_millis(10);

struct Lab {
    table: Mutex<Table>,
    /// Apart, so that no request waits for the table just to find it.
    job: Mutex<Option<Arc<Job>>>,
}

pub fn run(arguments: &cli::Lab) -> anyhow::Result<()> {
    let listener =
        Listener::bind(&Serving { listen: arguments.listen.clone(), ..Serving::default() })?;
    let plugins =
        [plugin_build::component(&arguments.first)?, plugin_build::component(&arguments.second)?];
    let stop = crate::run::stop_signal()?;
    let folder = tempfile::Builder::new().prefix("wasmill-lab-").tempdir()?;
    let table = Table::lay(plugins, folder.path().join("state"))?;
    let lab = Arc::new(Lab { job: Mutex::new(table.job()), table: Mutex::new(table) });
    let url = listener.url();
    let _server = listener.serve(Subject::Lab(lab.clone()), THREAD_STACK_BYTES)?;
    tracing::info!("the recovery lab is at {url}/#lab; Ctrl-C ends it");
    while !stop.load(Ordering::Relaxed) {
        lab.table.lock().step()?;
        std::thread::sleep(STEP_INTERVAL);
    }
    Ok(())
}

impl lab_view::Lab for Lab {
    fn job(&self) -> Option<Arc<Job>> {
        self.job.lock().clone()
    }

    fn view(&self) -> View {
        self.table.lock().view()
    }

    fn act(&self, action: Action) -> wasmill_runtime::Result<View> {
        let mut table = self.table.lock();
        let outcome = table.act(action);
        *self.job.lock() = table.job();
        outcome.map(|()| table.view())
    }
}
