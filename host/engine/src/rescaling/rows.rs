//! Rows that were in a repartition topic when a savepoint was taken.

use crate::envelope::Envelope;
use crate::{StoreError, Watermark, combined};
use wasmill_pipeline::Home;

/// How one repartition topic's rows go into its successor.
pub struct RowTransfer {
    /// Whether the senders' clocks still hold, because they go on in the same input partitions.
    pub keeps_clocks: bool,
    /// If the keys have other partitions now: their home, and how many there are.
    pub moves_to: Option<(Home, u32)>,
}

impl RowTransfer {
    /// Hands over each partition, key and envelope that a row of `partition` becomes.
    pub fn take(
        &self,
        partition: u32,
        (key, value): (&[u8], &[u8]),
        mut out: impl FnMut(u32, &[u8], &[u8]),
    ) -> Result<(), StoreError> {
        let envelope = Envelope::decode(key, value).ok_or(StoreError::Unreadable)?;
        let Some(row) = envelope.row else {
            // Its key is a generation of another group, and must not vouch for a sender's silence.
            if self.keeps_clocks {
                out(partition, &0_i32.to_le_bytes(), value);
            }
            return Ok(());
        };
        let partitions = match (self.moves_to, row.key) {
            (None, _) => partition..partition + 1,
            (Some((_, count)), None) if row.is_gap() => 0..count,
            (Some((_, count)), None) => partition % count..partition % count + 1,
            (Some((home, count)), Some(key)) => {
                let own = home.partition_of(key.bytes, count);
                own..own + 1
            }
        };
        // The sender stays, since it tells a table's rows from different partitions apart.
        let clock = envelope.clock.map(|(sender, clock)| {
            (sender, if self.keeps_clocks { clock } else { Watermark::default() })
        });
        // The number of the version that combined them will mean another.
        let (rows, mut encoded) = (combined::open(row)?, Vec::new());
        for (index, row) in rows.rows().enumerate() {
            let clock = clock.map(|(sender, clock)| match index + 1 == rows.len() {
                true => (sender, clock),
                false => (sender, Watermark::default()),
            });
            encoded.clear();
            Envelope { row: Some(row), clock, ..envelope }.encode(&mut encoded);
            partitions.clone().for_each(|partition| out(partition, key, &encoded));
        }
        Ok(())
    }
}
