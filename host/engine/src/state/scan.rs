use super::{Entries, State, StoreError};
use std::ops::Bound;

impl State {
    /// The first `limit` entries from `start` up to but excluding `end`, with uncommitted writes.
    pub fn scan(&mut self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        for &index in &self.dirty[self.ordered.len()..] {
            self.ordered.insert(self.entries[index as usize].key.clone(), index);
        }
        let mut found = Entries::new();
        let mut from = start.to_vec();
        while found.len() < limit && *from < *end {
            let page = (self.committed.as_ref())
                .map_or(Ok(Entries::new()), |below| below.scan(&from, end, limit))?;
            // A full page says nothing of what lies after it.
            let upto = match page.last() {
                Some((last, _)) if page.len() == limit => [last, &[0][..]].concat(),
                _ => end.to_vec(),
            };
            self.merge_page(page, &from, &upto, limit, &mut found);
            from = upto;
        }
        Ok(found)
    }

    fn merge_page(
        &self,
        page: Entries,
        from: &[u8],
        upto: &[u8],
        limit: usize,
        found: &mut Entries,
    ) {
        let mut page = page.into_iter().peekable();
        let bounds = (Bound::Included(from), Bound::Excluded(upto));
        for (key, &index) in self.ordered.range::<[u8], _>(bounds) {
            if found.len() >= limit {
                break;
            }
            found.extend(std::iter::from_fn(|| page.next_if(|(below, _)| **below < **key)));
            page.next_if(|(below, _)| **below == **key);
            let value = self.entries[index as usize].current();
            found.extend(value.map(|value| (key.to_vec(), value.to_vec())));
        }
        found.extend(page);
        found.truncate(limit);
    }
}
