//! Undoes gzip, and the encoding that a byte-order mark names.

use super::{Bytes, Hints, peek};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use std::io::{self, Read};

/// A gzip file may unpack to this much, and to `RATIO_MAX` times its own size on top.
const ALLOWANCE_BYTES: u64 = 64 << 20;
const RATIO_MAX: u64 = 200;

pub fn unpacked(bytes: Bytes, hints: &Hints) -> io::Result<Bytes> {
    let (mut start, mut bytes) = peek(bytes, hints)?;
    if start.starts_with(&[0x1f, 0x8b, 8]) {
        let decoder = MultiGzDecoder::new(bytes.take(u64::MAX));
        (start, bytes) = peek(Box::new(Gunzip { decoder, unpacked: 0 }), hints)?;
    }
    let other = match &start[..] {
        _ if hints.is_binary => return Ok(bytes),
        [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            let mut decoding = DecodeReaderBytesBuilder::new();
            return Ok(Box::new(decoding.utf8_passthru(true).strip_bom(true).build(bytes)));
        }
        [b'P', b'K', 3, 4, ..] => "a zip archive or a workbook",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "packed with zstd",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "packed with xz",
        [b'O', b'b', b'j', 1, ..] => "an Avro container",
        _ => return Ok(bytes),
    };
    Err(io::Error::other(format!("the file is {other}; give JSON or CSV, plain or in gzip")))
}

struct Gunzip {
    /// Its limit counts the packed bytes.
    decoder: MultiGzDecoder<io::Take<Bytes>>,
    unpacked: u64,
}

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => io::Error::other(format!("the gzip file is damaged or cut short: {error}")),
        })?;
        self.unpacked += count as u64;
        if self.unpacked > ALLOWANCE_BYTES + RATIO_MAX * (u64::MAX - self.decoder.get_ref().limit())
        {
            return Err(io::Error::other(format!(
                "the file unpacks to more than {RATIO_MAX} times its size; if it should, unpack it first"
            )));
        }
        Ok(count)
    }
}
