use super::Queue;
use super::stored::{self, CELL};
use crate::{Access, Cells, Column, Domain, Failure, TIME_MAX};
use std::borrow::Cow;
use wasmill_formats::Datum;

const SCAN_ROWS_MAX: usize = 64;
const RECORDED_READS_MAX: usize = 10_000;

fn key_of(cell: &str, key: &[u8]) -> Result<Vec<u8>, Failure> {
    let length = u8::try_from(cell.len())
        .map_err(|_| "the name of a state cell is longer than 255 bytes".to_owned())?;
    Ok([&[CELL, length], cell.as_bytes(), key].concat())
}

fn queue_of(domain: Domain) -> Queue {
    match domain {
        Domain::Event => Queue::DueLeft,
        Domain::Wall => Queue::DueWall,
    }
}

impl Access {
    fn read<'a>(
        &mut self,
        cell: &str,
        key: &[u8],
        value: &'a [u8],
    ) -> Result<Cow<'a, [u8]>, Failure> {
        if let Some(reads) = self.reads.as_mut().filter(|reads| reads.len() < RECORDED_READS_MAX) {
            reads.push(key.to_vec());
        }
        self.in_own_layout(Some(cell), stored::state_version(value), stored::payload(value)?)
    }
}

impl Cells<'_> {
    pub fn get(&mut self, cell: &str, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, Failure> {
        let key = key_of(cell, key)?;
        self.state.get(&key)?.map(|value| self.access.read(cell, &key, value)).transpose()
    }

    pub fn put(&mut self, cell: &str, key: &[u8], value: &[u8]) -> Result<(), Failure> {
        self.state.has_written_cells = true;
        let header = stored::header(self.access.state_version);
        self.state.put(&key_of(cell, key)?, &[&header, value])
    }

    pub fn delete(&mut self, cell: &str, key: &[u8]) -> Result<(), Failure> {
        self.state.has_written_cells = true;
        self.state.delete(&key_of(cell, key)?);
        Ok(())
    }

    /// There is one timer for each time and key, however often it is set.
    pub fn set_timer(&mut self, domain: Domain, at: i64, key: &[u8]) -> Result<(), Failure> {
        if !(0..=TIME_MAX).contains(&at) {
            return Err(format!(
                "a timer cannot be set for {at}: that is before 1970 or after 9999"
            )
            .into());
        }
        self.state.enqueue(queue_of(domain), at, key, &[])
    }

    pub fn cancel_timer(&mut self, domain: Domain, at: i64, key: &[u8]) -> Result<(), Failure> {
        if at >= 0 {
            self.state.dequeue(queue_of(domain), at, key)?;
        }
        Ok(())
    }

    /// Keys and values, at most `limit` of them.
    pub fn scan(
        &mut self,
        cell: &str,
        start: &[u8],
        end: Option<&[u8]>,
        limit: u32,
    ) -> Result<(Column, Column), Failure> {
        let prefix = key_of(cell, &[])?;
        let end = end.map_or_else(|| Ok(stored::end_of(&prefix)), |end| key_of(cell, end))?;
        let limit = SCAN_ROWS_MAX.min(limit as usize);
        let (mut keys, mut values) = (Column::default(), Column::default());
        for (key, value) in self.state.scan(&key_of(cell, start)?, &end, limit)? {
            keys.push(Some(Datum::raw(&key[prefix.len()..])));
            values.push(Some(Datum::raw(&self.access.read(cell, &key, &value)?)));
        }
        Ok((keys, values))
    }
}
