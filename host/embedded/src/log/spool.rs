//! The lines of output that have been committed and not yet printed. They are stored in the write
//! that commits them, so a later run prints what an earlier one could not.
//!
//! They are kept as text, since the pipeline may have other sinks by then.

use super::topics::{PartitionIndex, Topics};
use super::{EmbeddedLog, Inner};
use std::collections::BTreeSet;
use std::sync::Arc;
use wasmill_engine::Record;
use wasmill_pipeline::TopicRole;
use wasmill_runtime::{Result, Store, WriteBatch};

/// In the archive's store. A piece's number follows it.
const SPACE: u8 = b'o';
/// A pipe takes this much whole or not at all, so a kill tears no such piece.
const LASTING_PIECE_BYTES: usize = 4096;
const PASSING_PIECE_BYTES: usize = 256 << 10;
const PIECES_PER_READ_MAX: usize = 32;

/// Appends the line for a record of the topic that it is given.
pub type Render = Box<dyn Fn(&str, Record, &mut Vec<u8>) + Send>;

/// Whole lines.
pub struct Piece {
    key: Vec<u8>,
    pub text: Vec<u8>,
}

pub(super) struct Spool {
    store: Arc<dyn Store>,
    render: Render,
    piece_bytes: usize,
    /// All pieces before this key have been printed.
    cursor: Vec<u8>,
}

impl Spool {
    /// Moves the output among a transaction's entries from its topics to the batch.
    pub fn take(
        &self,
        entries: &[(PartitionIndex, i64)],
        topics: &mut Topics,
        batch: &mut WriteBatch,
    ) {
        let (mut text, mut places) = (Vec::new(), BTreeSet::new());
        let mut store = |text: &[u8], topics: &mut Topics| {
            batch.set(&[&[SPACE], &topics.pieces_spooled.to_be_bytes()], Some(text));
            topics.pieces_spooled += 1;
        };
        for &(place, offset) in entries {
            let (topic, log) = (&topics.list[place.0], &topics[place]);
            let entry = usize::try_from(offset - log.start).ok().and_then(|at| log.entries.get(at));
            let is_output = matches!(topic.role, TopicRole::Sink | TopicRole::DeadLetters);
            let Some(entry) = entry.filter(|_| is_output) else { continue };
            let before = text.len();
            (self.render)(&topic.name, entry.record(), &mut text);
            if before > 0 && text.len() > self.piece_bytes {
                store(&text[..before], topics);
                text.drain(..before);
            }
            places.insert(place);
        }
        if !text.is_empty() {
            store(&text, topics);
        }
        for place in places {
            let log = &mut topics[place];
            log.purge(log.end);
        }
    }
}

impl EmbeddedLog {
    /// From now on, what its one worker commits to sinks and dead letters becomes text to be printed.
    pub fn spool_output(&self, render: Render) {
        let Inner { spool, archive, options, .. } = &mut *self.0.lock();
        let piece_bytes =
            if options.is_lasting { LASTING_PIECE_BYTES } else { PASSING_PIECE_BYTES };
        *spool = Some(Spool { store: archive.store(), render, piece_bytes, cursor: vec![SPACE] });
    }

    /// The first few pieces that have yet to be printed.
    pub fn unprinted(&self) -> Result<Vec<Piece>> {
        let Some(spool) = &self.0.lock().spool else { return Ok(Vec::new()) };
        let pieces = spool.store.scan(&spool.cursor, &[SPACE + 1], PIECES_PER_READ_MAX)?;
        Ok(pieces.into_iter().map(|(key, text)| Piece { key, text }).collect())
    }

    /// Drops so many bytes from the start of the first piece.
    pub fn mark_printed(&self, piece: &Piece, bytes: usize) -> Result<()> {
        let Some(spool) = &mut self.0.lock().spool else { return Ok(()) };
        let mut batch = WriteBatch::default();
        batch.set(&[&piece.key], piece.text.get(bytes..).filter(|rest| !rest.is_empty()));
        spool.store.write(&batch)?;
        spool.cursor.clone_from(&piece.key);
        Ok(())
    }
}
