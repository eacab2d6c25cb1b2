//! A key's rows that are in the same hopping windows are a **slice**. Within a call, all but its first row are
//! folded once, into a slot of its own, which is then merged into each window.
//!
//! A slice ends before any other row goes into one of its windows, so each window gets its rows in their order.

use std::ops::Range;

#[derive(Default)]
pub(super) struct Slices {
    all: Vec<Slice>,
    /// The slots of each one's windows, end to end.
    windows: Vec<usize>,
    /// By a window's slot: the number of the last slice that it has been in.
    latest: Vec<usize>,
}

struct Slice {
    windows: Range<usize>,
    is_open: bool,
    rest: Option<Rest>,
}

/// The rows of a slice after its first.
#[derive(Clone, Copy)]
pub(super) struct Rest {
    pub slot: usize,
    pub last_row: usize,
}

impl Slices {
    /// The rest of the open slice whose windows begin with this one, and are this many.
    #[inline]
    pub fn find(&mut self, first: usize, count: usize) -> Option<&mut Option<Rest>> {
        let slice = self.all.get_mut(*self.latest.get(first)?)?;
        let fits = slice.windows.len() == count && self.windows[slice.windows.start] == first;
        (slice.is_open && fits).then_some(&mut slice.rest)
    }

    pub fn begin(&mut self) {
        let start = self.windows.len();
        self.all.push(Slice { windows: start..start, is_open: true, rest: None });
    }

    /// Gives the newest slice a window. Returns the slice that has to [`end`](Self::end) for that.
    #[inline]
    pub fn add_window(&mut self, slot: usize) -> usize {
        let number = self.all.len() - 1;
        self.windows.push(slot);
        self.all[number].windows.end += 1;
        self.latest.resize(self.latest.len().max(slot + 1), usize::MAX);
        std::mem::replace(&mut self.latest[slot], number)
    }

    /// Returns what is left to merge, and the windows that it goes into.
    #[inline]
    pub fn end(&mut self, number: usize) -> Option<(Rest, &[usize])> {
        let slice = self.all.get_mut(number)?;
        slice.is_open = false;
        Some((slice.rest.take()?, &self.windows[slice.windows.clone()]))
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }
}
