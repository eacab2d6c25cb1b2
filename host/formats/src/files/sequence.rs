//! Cuts a JSON array into its items, or a run of JSON objects into those. The source checks each.

use super::{Text, VALUE_BYTES_MAX, too_long};
use std::io::{self, BufRead};

pub(super) struct Sequence {
    text: Text,
    state: ScanState,
    line: u64,
    pub began_at: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum ScanState {
    Outside,
    BeforeItem,
    AfterItem,
}

impl Sequence {
    pub fn new(text: Text) -> Sequence {
        Sequence { text, state: ScanState::Outside, line: 1, began_at: 1 }
    }

    pub fn read(&mut self, value: &mut Vec<u8>) -> io::Result<bool> {
        use ScanState::*;
        loop {
            self.began_at = self.line;
            let next = self.peek()?;
            self.state = match (self.state, next) {
                (state, Some(b' ' | b'\t' | b'\r' | b'\n')) => state,
                (Outside, None) => return Ok(false),
                (Outside, Some(b'[')) | (AfterItem, Some(b',')) => BeforeItem,
                (BeforeItem | AfterItem, Some(b']')) => Outside,
                (Outside, Some(b'{')) => return self.take_value(value),
                (BeforeItem, Some(byte)) if !b",}".contains(&byte) => {
                    self.state = AfterItem;
                    return self.take_value(value);
                }
                (_, None) => return Err(io::Error::other("the file ends before its array does")),
                (state, Some(byte)) => {
                    let wanted = match state {
                        Outside => "a JSON array or object",
                        BeforeItem => "an item of the JSON array",
                        AfterItem => "a comma between the items of the JSON array",
                    };
                    return Err(io::Error::other(format!(
                        "`{}` is in the place of {wanted}; if each line is a value, add --input-format lines",
                        byte.escape_ascii()
                    )));
                }
            };
            self.pass(next);
        }
    }

    fn take_value(&mut self, value: &mut Vec<u8>) -> io::Result<bool> {
        let (mut depth, mut is_in_string, mut is_escaped) = (0usize, false, false);
        while let Some(byte) = self.peek()? {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'"' => is_in_string = !is_in_string,
                _ if is_in_string => is_escaped = byte == b'\\',
                b',' | b']' | b'}' | b' ' | b'\t' | b'\r' | b'\n' if depth == 0 => break,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            value.push(byte);
            self.pass(Some(byte));
            if value.len() > VALUE_BYTES_MAX {
                return Err(too_long(
                    "value",
                    "give an array of records, not one object around it",
                ));
            }
            if depth == 0 && !is_in_string && b"}]".contains(&byte) {
                break;
            }
        }
        Ok(true)
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.text.fill_buf()?.first().copied())
    }

    fn pass(&mut self, byte: Option<u8>) {
        self.line += u64::from(byte == Some(b'\n'));
        self.text.consume(1);
    }
}
