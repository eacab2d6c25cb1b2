use std::fmt;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, format::Writer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Logs go to standard error. A long-running service's lines begin with the time.
pub fn start(verbose: bool, with_time: bool) {
    let level = if verbose { Level::DEBUG } else { Level::INFO };
    let lines =
        tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(std::io::stderr);
    let ours = Targets::new().with_target("wasmill", level);
    let subscriber = tracing_subscriber::registry()
        .with(lines.event_format(Line { with_time }).with_filter(ours));
    let _ = tracing::subscriber::set_global_default(subscriber);
}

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
        context: &FmtContext<'_, S, N>,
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
        context.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}
