//! What a transform or a process step emits, and the checks that it has to pass.

use crate::{Column, Failure, Row, TIME_MAX};
use wasmill_formats::{Keying, headers};

/// As `emitted` in the WIT.
#[derive(Debug, Default)]
pub struct Emitted {
    pub keys: Column,
    pub values: Column,
    pub headers: Column,
    pub times: Vec<i64>,
    pub origins: Vec<u32>,
    pub branches: Vec<u8>,
}

impl Emitted {
    pub(crate) fn check_shape(&self, inputs: usize, outputs: usize) -> Result<(), Failure> {
        let Emitted { keys, values, headers, times, origins, branches } = self;
        let lengths = [keys.len(), values.len(), headers.len(), times.len(), branches.len()];
        if lengths.iter().any(|&length| length != origins.len()) {
            return Err(Failure::malformed("its columns differ in length"));
        }
        if !origins.is_sorted() || origins.last().is_some_and(|&last| last as usize >= inputs) {
            return Err(Failure::malformed("its origins are out of order or out of range"));
        }
        if branches.iter().any(|&branch| usize::from(branch) > outputs) {
            return Err(Failure::malformed(
                "it names a branch that is not in the step's `outputs`",
            ));
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn row<'a>(
        &'a self,
        index: usize,
        origin: Row<'a>,
        rekeys: bool,
    ) -> Result<Row<'a>, Failure> {
        let mut row = origin;
        if !self.keys.is_same(index) {
            let key = self.keys.get(index);
            let is_origins = |bytes: Option<&[u8]>| bytes == origin.key.map(|key| key.bytes);
            if is_origins(key.map(|key| key.bytes)) {
                row.key = key;
            } else if rekeys {
                (row.key, row.spelling) = (key, &[]);
            } else if !key
                .is_some_and(|key| is_origins(Some(Keying::ByValue.spell(key).datum().bytes)))
            {
                let message = "the plugin changed a record's key; if it should, add `rekeys = true` \
                           to the step, so that records move to their new key's partition";
                return Err(message.to_owned().into());
            }
        }
        if !self.values.is_same(index) {
            row.value = self.values.get(index);
        }
        if !self.headers.is_same(index) {
            row.headers = self.headers.get(index).map_or(&[], |packed| packed.bytes);
            if !headers::is_well_formed(row.headers) {
                return Err(Failure::malformed("its headers are not packed as the WIT says"));
            }
        }
        row.time = self.times[index];
        if !(0..=TIME_MAX).contains(&row.time) {
            return Err(format!(
                "the plugin set a negative timestamp, or one after the year 9999: {}",
                row.time
            )
            .into());
        }
        Ok(row)
    }
}
