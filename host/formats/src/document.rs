//! A JSON text, with what one pass over it has found.

use wasmill_json::{Error, Place, Pointer};

/// Any other pointer than those of that pass takes one of its own.
#[derive(Clone, Copy)]
pub struct Document<'a, 'f> {
    pub json: &'a str,
    pub paths: &'f [&'f [String]],
    pub places: &'f [Place],
}

impl<'a> From<&'a str> for Document<'a, '_> {
    fn from(json: &'a str) -> Self {
        Document { json, paths: &[], places: &[] }
    }
}

impl<'a> Document<'a, '_> {
    #[inline]
    fn known(self, pointer: &Pointer) -> Option<&'a str> {
        let index = self.paths.iter().position(|&path| std::ptr::eq(path, pointer.tokens()))?;
        Some(&self.json[self.places[index].clone()]).filter(|found| !found.is_empty())
    }

    /// As [`Pointer::require`].
    #[inline]
    pub fn require(self, pointer: &Pointer) -> Result<&'a str, Error> {
        self.known(pointer).map_or_else(|| pointer.require(self.json), Ok)
    }
}
