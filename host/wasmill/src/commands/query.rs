use crate::cli::Query;
use crate::http::{Client, RowsRequest};
use anyhow::Result;
use std::io::{self, BufWriter, Write};

pub fn run(arguments: &Query) -> Result<()> {
    let client = Client::new(&arguments.remote)?;
    let mut request =
        RowsRequest { from: arguments.from, to: arguments.to, ..RowsRequest::default() };
    *(if arguments.base64 { &mut request.key_base64 } else { &mut request.key }) =
        arguments.key.clone();
    let mut out = BufWriter::new(io::stdout());
    loop {
        let page = client.rows(&arguments.step, &request)?;
        page.rows.iter().try_for_each(|row| writeln!(out, "{row}"))?;
        request.after = page.next;
        if request.after.is_none() {
            return Ok(out.flush()?);
        }
    }
}
