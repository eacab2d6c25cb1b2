pub mod apply;
pub mod bench;
pub mod build;
pub mod check;
pub mod dead_letters;
pub mod deploy;
pub mod erase;
pub mod history;
pub mod import;
pub mod incident;
pub mod inspect;
pub mod new;
pub mod query;
pub mod reset;
pub mod rewind;
pub mod savepoint;
pub mod status;
pub mod test;

use std::io::{self, BufRead, Read, Write};

pub fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let (mut command, mut script) =
        (<crate::cli::Cli as clap::CommandFactory>::command(), Vec::new());
    clap_complete::generate(shell, &mut command, "wasmill", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub fn schema() -> anyhow::Result<()> {
    print(serde_json::to_string_pretty(&wasmill_pipeline::schema())?)
}

/// Unlike `println!`, it does not panic on a closed pipe.
fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Asks on standard error, and returns whether the answer is yes.
fn confirm(question: &str) -> anyhow::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().lock().take(256).read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Left-aligned columns, the first row being their titles.
fn table<const N: usize>(titles: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(titles.map(str::to_owned)).chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn parse_config(text: Option<&str>) -> anyhow::Result<Option<serde_json::Value>> {
    let config = text.map(serde_json::from_str).transpose();
    let config = config
        .map_err(|error| crate::exit::usage(format!("--config is not a JSON object: {error}")))?;
    Ok(config.map(serde_json::Value::Object))
}

fn time_text(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis)
        .map_or(millis.to_string(), |time| format!("{time:.0}"))
}

fn logic_text(name: &str, digest: Option<&str>) -> String {
    digest.map_or(name.to_owned(), |digest| format!("{name} ({digest:.8})"))
}
