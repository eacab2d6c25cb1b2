//! A plugin's cells and timers, as entries of its step's store.

use crate::{Access, Cells, Column, Domain, Failure, TIME_MAX, stored};
use std::borrow::Cow;
use wasmill_formats::Datum;
use wasmill_state::{CELLS, Queue};

const SCAN_ROWS_MAX: usize = 64;
/// Few, since each may have megabytes.
const SCAN_PAGE_ROWS: usize = 8;
const SCAN_BYTES_TARGET: usize = 1 << 20;
const RECORDED_READS_MAX: usize = 10_000;

fn key_of(cell: &str, key: &[u8]) -> Result<Vec<u8>, Failure> {
    let length = u8::try_from(cell.len())
        .map_err(|_| "the name of a state cell is longer than 255 bytes".to_owned())?;
    Ok([&[CELLS.space, length], cell.as_bytes(), key].concat())
}

fn queue_of(domain: Domain) -> Queue {
    match domain {
        Domain::Event => Queue::DueLeft,
        Domain::Wall => Queue::DueWall,
    }
}

impl Access {
    fn read<'a>(&mut self, key: &[u8], value: &'a [u8]) -> Result<Cow<'a, [u8]>, Failure> {
        if let Some(reads) = self.reads.as_mut().filter(|reads| reads.len() < RECORDED_READS_MAX) {
            reads.push(key.to_vec());
        }
        self.in_own_layout(key, value)
    }
}

impl Cells<'_> {
    pub fn get(&mut self, cell: &str, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, Failure> {
        let key = key_of(cell, key)?;
        self.state.get(&key)?.map(|value| self.access.read(&key, value)).transpose()
    }

    pub fn put(&mut self, cell: &str, key: &[u8], value: &[u8]) -> Result<(), Failure> {
        let header = stored::header(self.access.state_version);
        Ok(self.state.put(&key_of(cell, key)?, &[&header, value])?)
    }

    pub fn delete(&mut self, cell: &str, key: &[u8]) -> Result<(), Failure> {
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
        Ok(self.state.enqueue(queue_of(domain), at, key, &[])?)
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
        let mut from = key_of(cell, start)?;
        loop {
            let rows = SCAN_PAGE_ROWS.min(limit - keys.len());
            let page = self.state.scan(&from, &end, rows)?;
            for (key, value) in &page {
                keys.push(Some(Datum::raw(&key[prefix.len()..])));
                values.push(Some(Datum::raw(&self.access.read(key, value)?)));
                // The guest's time limit cannot interrupt this call, so it migrates one value at most.
                let has_migrated = stored::state_version(value) != self.access.state_version;
                if has_migrated || keys.parts().0.len() + values.parts().0.len() > SCAN_BYTES_TARGET
                {
                    return Ok((keys, values));
                }
            }
            match page.last() {
                Some((last, _)) if page.len() == rows && keys.len() < limit => {
                    from = stored::after(last)
                }
                _ => return Ok((keys, values)),
            }
        }
    }
}
