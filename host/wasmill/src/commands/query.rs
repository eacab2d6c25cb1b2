use crate::cli::Query;
use anyhow::Result;
use std::io::{self, BufWriter, Write};
use wasmill_server::{Client, RowsRequest};

pub fn run(arguments: &Query) -> Result<()> {
    let client = Client::new(&arguments.remote)?;
    let mut request = RowsRequest {
        state: arguments.state,
        cell: arguments.cell.clone(),
        key: arguments.key.clone(),
        prefix: arguments.prefix.clone(),
        from_key: arguments.from_key.clone(),
        to_key: arguments.to_key.clone(),
        base64: arguments.base64,
        standby: arguments.standby,
        from: arguments.from,
        to: arguments.to,
        ..RowsRequest::default()
    };
    let mut staleness = None;
    let mut out = BufWriter::new(io::stdout());
    loop {
        let page = client.rows(&arguments.step, &request)?;
        page.rows.iter().try_for_each(|row| writeln!(out, "{row}"))?;
        (request.after, staleness) = (page.next, staleness.max(page.staleness_ms));
        if request.after.is_none() {
            if let Some(millis) = staleness {
                tracing::info!("from a standby, at most {millis} ms stale");
            }
            return Ok(out.flush()?);
        }
    }
}
