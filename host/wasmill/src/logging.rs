use std::fmt;
use std::io::{self, Write};
use std::sync::OnceLock;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

/// Logs go to standard error. A long-running service's lines begin with the time.
pub fn start(verbose: bool, format: LogFormat, with_time: bool) {
    let level = if verbose { Level::DEBUG } else { Level::INFO };
    let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(io::stderr);
    let lines = match FORMAT.get_or_init(|| format) {
        LogFormat::Text => lines.event_format(Line { with_time }).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_thread_names(true).boxed(),
    };
    let ours = Targets::new().with_target("wasmill", level);
    let subscriber = tracing_subscriber::registry().with(lines.with_filter(ours));
    let _ = tracing::subscriber::set_global_default(subscriber);
}

/// The error that ends the process.
pub fn last_words(error: &anyhow::Error) {
    match FORMAT.get() {
        Some(LogFormat::Json) => tracing::error!("{error:#}"),
        _ => drop(writeln!(io::stderr(), "error: {error:#}")),
    }
}

/// Only the message: an event's other fields repeat it for programs.
struct Line {
    with_time: bool,
}

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        if self.with_time {
            write!(out, "{:.3} ", jiff::Timestamp::now())?;
        }
        out.write_str(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "",
            _ => "debug: ",
        })?;
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            message.extend((field.name() == "message").then(|| format!("{value:?}")));
        });
        for c in message.chars() {
            match c.is_control() && !c.is_whitespace() {
                true => write!(out, "{}", c.escape_default())?,
                false => out.write_char(c)?,
            }
        }
        writeln!(out)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}
