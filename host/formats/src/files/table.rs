//! CSV and its like, with a header.

use super::cells::{Decimals, is_number};
use super::{Hints, Next, Text, VALUE_BYTES_MAX, too_long};
use crate::time::is_compact_date;
use csv::{ByteRecord, ReaderBuilder, Trim};
use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};
use wasmill_json::excerpt;

/// Of two that fit equally well, the later is taken, since commas also stand in text and numbers.
pub(super) const SEPARATORS: [u8; 4] = *b"|,;\t";
const SAMPLE_ROWS: usize = 50;
/// How a spreadsheet holds the dates of 1982 to 2064.
const DAY_COUNTS: std::ops::Range<f64> = 30_000.0..60_000.0;
const COLUMNS_MAX: usize = 16_384;

pub(super) struct Table {
    rows: csv::Reader<Tidied<Text>>,
    row: ByteRecord,
    /// Whether `row` has been read ahead of its turn.
    is_ahead: bool,
    header: ByteRecord,
    names: Vec<String>,
    /// By column.
    decimals: Vec<Decimals>,
    /// A column of dates such as `20260301`, which must not become numbers.
    compact_dates: Option<usize>,
    pub began_at: u64,
}

fn rows_of<R: BufRead>(text: R, separator: u8) -> csv::Reader<Tidied<R>> {
    let tidied = Tidied {
        text,
        separator,
        state: ScanState::CellStart,
        last: b'\n',
        row_bytes: 0,
        cells: 0,
    };
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(tidied)
}

fn filled_cells(row: &ByteRecord) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

fn sample_rows(sample: &[u8], separator: u8) -> Vec<ByteRecord> {
    let rows = rows_of(sample, separator).into_byte_records().map_while(Result::ok);
    rows.filter(|row| filled_cells(row) > 0).take(SAMPLE_ROWS).collect()
}

/// How many rows have the most usual width above 1.
fn regularity(rows: &[ByteRecord]) -> usize {
    let widths = || rows.iter().map(ByteRecord::len).filter(|&width| width > 1);
    widths().map(|width| widths().filter(|&other| other == width).count()).max().unwrap_or(0)
}

/// Titles and export details may stand above it.
fn find_header(rows: &[ByteRecord], columns: &[String]) -> usize {
    let has = |row: &ByteRecord, name: &String| {
        row.iter().any(|it| it.eq_ignore_ascii_case(name.as_bytes()))
    };
    let by_name = rows
        .iter()
        .position(|row| !columns.is_empty() && columns.iter().all(|name| has(row, name)));
    let mut widths: Vec<_> = rows.iter().map(filled_cells).collect();
    widths.sort_unstable();
    let usual = widths.get(widths.len().saturating_sub(1) / 2).copied().unwrap_or(0).max(2);
    // An index column may have no name.
    let is_full = |row: &ByteRecord| filled_cells(row) + usize::from(row[0].is_empty()) >= usual;
    by_name.or_else(|| rows.iter().position(is_full)).unwrap_or(0)
}

fn names_in(header: &ByteRecord, columns: &[String]) -> Result<Vec<String>, String> {
    let mut names: Vec<_> = cells_of(header)?.into_iter().map(str::to_owned).collect();
    let lowered: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
    if columns.iter().any(|wanted| !names.contains(wanted) && lowered.contains(wanted)) {
        names = lowered;
    }
    let mut seen = BTreeSet::new();
    if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        return Err(format!("two columns are called `{}`; rename one", excerpt(name)));
    }
    if names.iter().filter(|name| !name.is_empty()).all(|name| is_number(name)) {
        return Err("the first row is no header; add one that names the columns".into());
    }
    Ok(names)
}

fn cells_of(row: &ByteRecord) -> Result<Vec<&str>, String> {
    let not_text = |cell| {
        format!(
            "`{}` is not UTF-8 text; save the file as UTF-8",
            excerpt(&String::from_utf8_lossy(cell))
        )
    };
    row.iter().map(|cell| str::from_utf8(cell).map_err(|_| not_text(cell))).collect()
}

impl Table {
    pub fn open(
        text: Text,
        sample: &[u8],
        hints: &Hints,
        remark: &mut Option<String>,
    ) -> io::Result<Table> {
        let tried = SEPARATORS.map(|separator| (separator, sample_rows(sample, separator)));
        let best = tried
            .iter()
            .filter(|(_, rows)| regularity(rows) > 0)
            .max_by_key(|(_, rows)| regularity(rows));
        let (separator, rows) = best.unwrap_or(&tried[1]);

        let mut table = Table {
            rows: rows_of(text, *separator),
            row: ByteRecord::new(),
            is_ahead: false,
            header: ByteRecord::new(),
            names: Vec::new(),
            decimals: Vec::new(),
            compact_dates: None,
            began_at: 1,
        };
        let above = find_header(rows, &hints.columns);
        for _ in 0..=above {
            if !table.next_row()? {
                return Ok(table);
            }
        }
        table.names = names_in(&table.row, &hints.columns).map_err(io::Error::other)?;
        let is_doubtful = above > 0 || table.names.iter().any(|name| is_number(name));
        *remark = is_doubtful.then(|| format!("line {} is taken as the header", table.began_at));
        table.header = table.row.clone();
        let body: Vec<_> = rows.iter().skip(above + 1).flat_map(cells_of).collect();
        let column = |index: usize| body.iter().filter_map(move |cells| cells.get(index).copied());
        table.decimals =
            (0..table.names.len()).map(|index| Decimals::of(column(index), *separator)).collect();
        if let Some(index) =
            table.names.iter().position(|name| Some(name) == hints.time_column.as_ref())
        {
            let times: Vec<_> = column(index).filter(|cell| !cell.is_empty()).collect();
            let is_day_count = |cell: &&str| {
                cell.replace(',', ".").parse().is_ok_and(|days| DAY_COUNTS.contains(&days))
            };
            if !times.is_empty() && times.iter().all(is_day_count) {
                return Err(io::Error::other(format!(
                    "`{}` in column `{}` may be a spreadsheet's count of days; format that column as \
                     dates and save it again, or if it has milliseconds, set timestamp_unit = \"ms\"",
                    excerpt(times[0]),
                    table.names[index]
                )));
            }
            table.compact_dates =
                times.first().is_some_and(|cell| is_compact_date(cell)).then_some(index);
        }
        Ok(table)
    }

    /// It passes over empty rows, and the header where files have been joined.
    fn next_row(&mut self) -> io::Result<bool> {
        loop {
            self.began_at = self.rows.position().line();
            if !std::mem::take(&mut self.is_ahead) && !self.rows.read_byte_record(&mut self.row)? {
                return Ok(false);
            }
            let breaks = self.row.as_slice().iter().filter(|&&byte| byte == b'\n').count();
            self.began_at = self.rows.position().line().saturating_sub(1 + breaks as u64);
            let cells = self
                .row
                .iter()
                .map(|cell| cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell));
            if filled_cells(&self.row) > 0 && !cells.eq(&self.header) {
                return Ok(true);
            }
        }
    }

    pub fn read(&mut self, json: &mut Vec<u8>) -> io::Result<Next> {
        if !self.next_row()? {
            return Ok(Next::End);
        }
        if let Err(reason) = self.write_row(json) {
            return Ok(Next::Malformed(reason));
        }
        let mut filled = self.row.iter().filter(|cell| !cell.is_empty());
        let label = filled.next().unwrap_or_default().to_ascii_lowercase();
        if matches!(&label[..], b"total" | b"totals" | b"grand total" | b"sum")
            && filled.all(|cell| cell.iter().all(|byte| b"0123456789.,- ".contains(byte)))
        {
            let line = self.began_at;
            (self.is_ahead, self.began_at) = (self.next_row()?, line);
            if !self.is_ahead {
                return Ok(Next::Malformed(
                    "the last row seems to hold totals, which are no record; remove it".into(),
                ));
            }
        }
        Ok(Next::Value)
    }

    fn write_row(&mut self, json: &mut Vec<u8>) -> Result<(), String> {
        let cells = cells_of(&self.row)?;
        let width = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if cells.len() < width || cells[width..].iter().any(|cell| !cell.is_empty()) {
            return Err(format!(
                "the row has {} cell(s), and the header {width}; put a cell in quotes if it holds the separator",
                cells.len()
            ));
        }
        let columns = self.names.iter().zip(&mut self.decimals).zip(cells).enumerate();
        for (index, ((name, decimals), cell)) in
            columns.filter(|(_, ((name, _), _))| !name.is_empty())
        {
            json.push(if json.is_empty() { b'{' } else { b',' });
            serde_json::to_writer(&mut *json, name).map_err(|error| error.to_string())?;
            json.push(b':');
            if self.compact_dates == Some(index) && is_compact_date(cell) {
                serde_json::to_writer(&mut *json, cell).map_err(|error| error.to_string())?;
                continue;
            }
            decimals
                .write_cell(cell, json)
                .map_err(|reason| format!("in column `{name}`, {reason}"))?;
        }
        json.push(b'}');
        Ok(())
    }
}

/// Does what the `csv` crate does not: it bounds a row, notices an open quote, drops spaces before
/// a quote, and ends each row with one `\n`, by which lines are counted.
struct Tidied<R> {
    text: R,
    separator: u8,
    state: ScanState,
    last: u8,
    row_bytes: usize,
    cells: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum ScanState {
    CellStart,
    Plain,
    Quoted,
    AfterQuote,
}

impl<R> Tidied<R> {
    fn tidy(&mut self, byte: u8) -> Option<u8> {
        use ScanState::*;
        let last = std::mem::replace(&mut self.last, byte);
        let byte = match byte {
            _ if self.state == Quoted => byte,
            b'\n' if last == b'\r' => return None,
            b'\r' => b'\n',
            b' ' if self.state == CellStart => return None,
            byte => byte,
        };
        self.row_bytes += 1;
        self.state = match (self.state, byte) {
            (Quoted, b'"') => AfterQuote,
            (Quoted, _) | (CellStart | AfterQuote, b'"') => Quoted,
            (_, b'\n') => {
                (self.row_bytes, self.cells) = (0, 0);
                CellStart
            }
            _ if byte == self.separator => {
                self.cells += 1;
                CellStart
            }
            _ => Plain,
        };
        Some(byte)
    }
}

impl<R: BufRead> Read for Tidied<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut kept = 0;
        while kept == 0 && !buffer.is_empty() {
            if self.row_bytes > VALUE_BYTES_MAX {
                return Err(too_long("row", "is a quote left open?"));
            }
            if self.cells > COLUMNS_MAX {
                return Err(io::Error::other(format!("the row has more than {COLUMNS_MAX} cells")));
            }
            let mut count = self.text.read(buffer)?;
            match count {
                0 if self.state == ScanState::Quoted => {
                    return Err(io::Error::other("a quote is left open"));
                }
                0 if self.row_bytes == 0 => break,
                0 => (buffer[0], count) = (b'\n', 1),
                _ => {}
            }
            for index in 0..count {
                if let Some(byte) = self.tidy(buffer[index]) {
                    buffer[kept] = byte;
                    kept += 1;
                }
            }
        }
        Ok(kept)
    }
}
