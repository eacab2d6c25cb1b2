use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

/// What a commit does to one key.
#[derive(Debug, Clone, Copy)]
pub struct Change<'a> {
    pub key: &'a [u8],
    /// `None` deletes.
    pub value: Option<&'a [u8]>,
    /// Whether the key is known to have been absent.
    pub is_new: bool,
}

type Keys<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// Puts and deletes, in order.
#[derive(Debug, Default)]
pub struct WriteBatch {
    data: Vec<u8>,
    writes: Vec<Write>,
}

#[derive(Debug, Clone, Copy)]
struct Write {
    start: usize,
    key_bytes: u32,
    value_bytes: u32,
    deletes: bool,
    is_new: bool,
}

/// Part of a key, and the number of its write.
type Ranked = (u64, u32);

const WARMED_AT_ONCE: usize = 64;
const DROPPED: u32 = u32::MAX;

/// The rest of a word holds how many of these the key has.
const KEY_BYTES_PER_WORD: usize = 7;

impl WriteBatch {
    /// Sets or deletes the key that is made of these parts.
    #[inline]
    pub fn set(&mut self, key: &[&[u8]], value: Option<&[u8]>) {
        self.push(key, value, false);
    }

    #[inline]
    pub fn apply(&mut self, prefix: &[u8], change: Change) {
        self.push(&[prefix, change.key], change.value, change.is_new);
    }

    #[inline]
    fn push(&mut self, key: &[&[u8]], value: Option<&[u8]>, is_new: bool) {
        let start = self.data.len();
        key.iter().for_each(|part| self.data.extend_from_slice(part));
        let key_bytes = (self.data.len() - start) as u32;
        let bytes = value.unwrap_or_default();
        self.data.extend_from_slice(bytes);
        self.writes.push(Write {
            start,
            key_bytes,
            value_bytes: bytes.len() as u32,
            deletes: value.is_none(),
            is_new,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// The memory that it takes, sorting included.
    pub fn bytes(&self) -> usize {
        self.data.len() + self.writes.len() * (size_of::<Write>() + size_of::<Ranked>())
    }

    pub fn clear(&mut self) {
        self.data.clear();
        self.writes.clear();
    }

    #[inline]
    fn key(&self, number: u32) -> &[u8] {
        let write = &self.writes[number as usize];
        &self.data[write.start..][..write.key_bytes as usize]
    }

    /// Ranges that hold all keys between them, each with about as many writes.
    pub fn shares(&self, count: usize) -> Vec<Keys<'_>> {
        const SAMPLES: usize = 1024;
        let numbers = (0..self.writes.len()).step_by(self.writes.len() / SAMPLES + 1);
        let mut sample: Vec<_> = numbers.map(|number| self.key(number as u32)).collect();
        sample.sort_unstable();
        let cut = |share| sample.get(sample.len() * share / count).filter(|_| share > 0).copied();
        let bounds = |share| {
            (cut(share).map_or(Unbounded, Included), cut(share + 1).map_or(Unbounded, Excluded))
        };
        (0..count).map(bounds).collect()
    }

    /// The last write of each key, in key order, but for keys that have come and gone.
    pub fn sorted(&self) -> impl ExactSizeIterator<Item = (&[u8], Option<&[u8]>)> + Clone {
        self.sorted_within((Unbounded, Unbounded))
    }

    pub fn sorted_within(
        &self,
        keys: Keys,
    ) -> impl ExactSizeIterator<Item = (&[u8], Option<&[u8]>)> + Clone + use<'_> {
        let numbers = 0..self.writes.len() as u32;
        let mut send_command: Vec<Ranked> = Vec::with_capacity(numbers.len());
        let is_within = |&number: &u32| RangeBounds::<[u8]>::contains(&keys, self.key(number));
        send_command.extend(numbers.filter(is_within).map(|number| (0, number)));
        // A word at a time, so that a comparison makes no trip to the data. The keys of a part begin
        // alike, and its writes are in order.
        let mut parts = vec![(0..send_command.len(), 0)];
        while let Some((range, depth)) = parts.pop() {
            let (mut start, part) = (range.start, &mut send_command[range]);
            part.iter_mut().for_each(|(word, number)| *word = word_of(&self.key(*number)[depth..]));
            part.sort_unstable_by_key(|&(word, number)| {
                u128::from(word) << 32 | u128::from(number)
            });
            for alike in part.chunk_by_mut(|a, b| a.0 == b.0) {
                let ((word, first), (_, last)) = (alike[0], alike[alike.len() - 1]);
                if alike.len() > 1 && usize::from(word as u8) == KEY_BYTES_PER_WORD {
                    parts.push((start..start + alike.len(), depth + KEY_BYTES_PER_WORD));
                } else {
                    alike.fill((0, DROPPED));
                    let has_come_and_gone =
                        self.writes[first as usize].is_new && self.writes[last as usize].deletes;
                    alike[0].1 = if has_come_and_gone { DROPPED } else { last };
                }
                start += alike.len();
            }
        }
        send_command.retain(|&(_, number)| number != DROPPED);
        (0..send_command.len()).map(move |place| {
            if place % WARMED_AT_ONCE == 0 {
                self.warm(&send_command[place..send_command.len().min(place + WARMED_AT_ONCE)]);
            }
            let write = &self.writes[send_command[place].1 as usize];
            let (key, rest) = self.data[write.start..].split_at(write.key_bytes as usize);
            (key, (!write.deletes).then(|| &rest[..write.value_bytes as usize]))
        })
    }

    /// In key order every write misses the CPU's cache twice. In a tight loop those misses overlap.
    fn warm(&self, next: &[Ranked]) {
        for &(_, number) in next {
            let write = &self.writes[number as usize];
            let end = write.start + write.key_bytes as usize + write.value_bytes as usize;
            let ends = [write.start, end.saturating_sub(1)];
            std::hint::black_box(ends.map(|index| self.data.get(index).copied()));
        }
    }
}

#[inline]
fn word_of(rest: &[u8]) -> u64 {
    let mut bytes = rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    bytes[KEY_BYTES_PER_WORD] = rest.len().min(KEY_BYTES_PER_WORD) as u8;
    u64::from_be_bytes(bytes)
}
