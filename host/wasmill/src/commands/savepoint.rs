use super::print;
use crate::clock::SystemClock;
use crate::{cli, savepoints};
use anyhow::{Result, bail};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use wasmill_formats::time_text;
use wasmill_runtime::{ErrorKind, Repository, Saved, Upload};
use wasmill_server::{Begun, Client};

const PRUNING_WAIT_MAX: Duration = Duration::from_secs(330);
/// Where there is no terminal for a bar.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub fn run(arguments: &cli::Savepoint) -> Result<()> {
    if Repository::is_manifest(&arguments.dest) {
        return Err(crate::exit::usage(
            "give a folder; each savepoint in it gets a name of its own",
        ));
    }
    let repository = savepoints::repository(&savepoints::location(&arguments.dest)?)?;
    let client = Client::new(&arguments.remote)?;
    let begun = client.begin_savepoint()?;
    let saved = fetch(&client, &begun, &repository).inspect_err(|_| {
        let _expires = client.abandon_savepoint(&begun);
    })?;
    if arguments.json {
        return print(serde_json::to_string(&saved)?);
    }
    let Saved { savepoint, job, at, bytes, uploaded_bytes } = saved;
    print(format!(
        "saved `{job}` as of {} in {savepoint}: {}, of which {} is new",
        time_text(at),
        ByteSize(bytes),
        ByteSize(uploaded_bytes)
    ))
}

fn begin_upload(repository: &Repository) -> Result<Upload> {
    let (clock, id, began) = (SystemClock::shared(), savepoints::unique_name()?, Instant::now());
    loop {
        match Upload::begin(repository, &clock, &id) {
            Err(error) if error.kind == ErrorKind::Retry && began.elapsed() < PRUNING_WAIT_MAX => {
                std::thread::sleep(Duration::from_millis(200));
            }
            outcome => return Ok(outcome?),
        }
    }
}

fn fetch(client: &Client, begun: &Begun, repository: &Repository) -> Result<Saved> {
    let (mut upload, stop) = (begin_upload(repository)?, crate::run::stop_signal()?);
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("{bar:30} {msg}")?);
    let mut logged_at = Instant::now();
    while !stop.load(Ordering::Relaxed) {
        let piece = client.next_piece(begun)?;
        upload.add(piece.chunks)?;
        if let Some(manifest) = piece.manifest {
            bar.finish_and_clear();
            return Ok(upload.finish(manifest)?);
        }
        let progress = match piece.waiting {
            Some(cause) => format!("waiting: {cause}"),
            None => format!("{} of {} parts, {}", piece.done, piece.of, ByteSize(upload.bytes())),
        };
        if bar.is_hidden() && logged_at.elapsed() > PROGRESS_INTERVAL {
            tracing::info!("{progress}");
            logged_at = Instant::now();
        }
        bar.set_length(piece.of as u64);
        bar.set_position(piece.done as u64);
        bar.set_message(progress);
    }
    bail!("stopped; no savepoint has been added")
}
