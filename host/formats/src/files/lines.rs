use super::{Text, VALUE_BYTES_MAX, too_long};
use std::io::{self, BufRead, Read};

/// A value on each line.
pub(super) struct Lines {
    text: Text,
    pub number: u64,
}

impl Lines {
    pub fn new(text: Text) -> Lines {
        Lines { text, number: 0 }
    }

    pub fn read(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        self.number += 1;
        if (&mut self.text).take(VALUE_BYTES_MAX as u64 + 1).read_until(b'\n', line)? == 0 {
            return Ok(false);
        }
        line.pop_if(|last| *last == b'\n');
        if line.len() > VALUE_BYTES_MAX {
            return Err(too_long("line", "write one record on each line"));
        }
        line.pop_if(|last| *last == b'\r');
        Ok(true)
    }

    pub fn has_more_ready(&self) -> bool {
        memchr::memchr(b'\n', self.text.buffer()).is_some()
    }
}
