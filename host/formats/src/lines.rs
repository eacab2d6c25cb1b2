use std::io::{self, BufRead, BufReader, Read};

pub const LINE_BYTES_MAX: usize = 16 << 20;

/// Reads a file line by line in bounded memory, without line ends or a byte-order mark.
pub struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    number: u64,
}

impl<R: Read> Lines<R> {
    pub fn new(reader: R) -> Lines<R> {
        Lines { reader: BufReader::with_capacity(256 << 10, reader), line: Vec::new(), number: 0 }
    }

    pub fn next_line(&mut self) -> io::Result<Option<&[u8]>> {
        self.line.clear();
        self.number += 1;
        let mut bounded = (&mut self.reader).take(LINE_BYTES_MAX as u64 + 1);
        if bounded.read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        let mut line = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
        if line.len() > LINE_BYTES_MAX {
            let limit = LINE_BYTES_MAX >> 20;
            return Err(io::Error::other(format!(
                "the line is longer than {limit} MiB; write one record on each line"
            )));
        }
        if self.number == 1 {
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        }
        Ok(Some(line.strip_suffix(b"\r").unwrap_or(line)))
    }

    /// The number of the line last asked for, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether another line can be had without waiting.
    pub fn has_line_ready(&self) -> bool {
        memchr::memchr(b'\n', self.reader.buffer()).is_some()
    }
}
