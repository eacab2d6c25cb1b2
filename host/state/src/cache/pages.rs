//! A list that grows a page at a time. A `Vec` holds twice its size while it moves.

use std::ops::{Index, IndexMut};

const PAGE_ITEMS: usize = 1024;

pub(super) struct Pages<T> {
    /// All but the last are full.
    pages: Vec<Vec<T>>,
    length: usize,
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Pages { pages: Vec::new(), length: 0 }
    }
}

impl<T> Pages<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        if self.length.is_multiple_of(PAGE_ITEMS) {
            self.pages.push(Vec::with_capacity(self.length.min(PAGE_ITEMS)));
        }
        self.pages[self.length / PAGE_ITEMS].push(item);
        self.length += 1;
    }

    /// Each page is freed once it has been passed.
    pub fn into_items(self) -> impl Iterator<Item = T> {
        self.pages.into_iter().flatten()
    }
}

impl<T> Index<usize> for Pages<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.pages[index / PAGE_ITEMS][index % PAGE_ITEMS]
    }
}

impl<T> IndexMut<usize> for Pages<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.pages[index / PAGE_ITEMS][index % PAGE_ITEMS]
    }
}
