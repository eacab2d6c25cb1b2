//! Entries in **chunks**, each of which is an object that is named by its digest.
//!
//! A chunk is the byte 1, the length of its entries (u32, little-endian), and those as one LZ4 block. An entry is how
//! many bytes its key shares with the one before, the rest of its key, and its value. Numbers are LEB128, and bytes
//! follow their length.
//!
//! Keys decide where a chunk ends, so a change to some entries leaves the other chunks as they were.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use wasmill_formats::Partitioner;
use wasmill_state::encoding::{push_number, take_bytes, take_number};

const FORMAT: u8 = 1;
/// On average, before compression.
const TARGET_BYTES: usize = 512 << 10;
const END_BYTES: usize = 4 * TARGET_BYTES;
/// No entry is this large, since Kafka has carried each.
const BYTES_MAX: usize = 256 << 20;

/// An object's bytes. In JSON they are base64.
#[derive(Debug, Clone, schemars::JsonSchema)]
pub struct Chunk(#[schemars(with = "String")] pub Vec<u8>);

impl Serialize for Chunk {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Chunk {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Chunk, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        bytes.map(Chunk).map_err(serde::de::Error::custom)
    }
}

#[derive(Default)]
pub(super) struct ChunkWriter {
    entries: Vec<u8>,
    key: Vec<u8>,
}

impl ChunkWriter {
    /// Returns the chunk that this entry ends, if it does.
    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Option<Chunk> {
        let shared = self.key.iter().zip(key).take_while(|(a, b)| a == b).count();
        push_number(&mut self.entries, shared as u64);
        for part in [&key[shared..], value] {
            push_number(&mut self.entries, part.len() as u64);
            self.entries.extend_from_slice(part);
        }
        self.key.truncate(shared);
        self.key.extend_from_slice(&key[shared..]);
        let hash = Partitioner::Murmur2.partition_of(key, TARGET_BYTES as u32) as usize;
        let is_last = hash < key.len() + value.len() || self.entries.len() >= END_BYTES;
        is_last.then(|| self.finish()).flatten()
    }

    /// Nothing if no entry has been added since the last.
    pub fn finish(&mut self) -> Option<Chunk> {
        let entries = Some(std::mem::take(self).entries).filter(|it| !it.is_empty())?;
        Some(Chunk([&[FORMAT], &lz4_flex::compress_prepend_size(&entries)[..]].concat()))
    }
}

#[derive(Default)]
pub(super) struct ChunkReader {
    entries: Vec<u8>,
    read: usize,
    key: Vec<u8>,
}

impl ChunkReader {
    /// Nothing unless it is a chunk.
    pub fn open(chunk: &[u8]) -> Option<ChunkReader> {
        let (length, block) = chunk.strip_prefix(&[FORMAT])?.split_first_chunk()?;
        let length = Some(u32::from_le_bytes(*length) as usize).filter(|&it| it <= BYTES_MAX)?;
        let entries = lz4_flex::decompress(block, length).ok()?;
        Some(ChunkReader { entries, ..ChunkReader::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.read == self.entries.len()
    }

    /// The next key and value. Nothing at its end, or if they cannot be read.
    pub fn take(&mut self) -> Option<(&[u8], &[u8])> {
        let mut rest = &self.entries[self.read..];
        let shared = take_number(&mut rest).filter(|&it| it <= self.key.len() as u64)?;
        self.key.truncate(shared as usize);
        self.key.extend_from_slice(take_bytes(&mut rest)?);
        let value = take_bytes(&mut rest)?;
        self.read = self.entries.len() - rest.len();
        Some((&self.key, value))
    }
}
