//! One pass over a record's JSON checks it, and finds its key, its time and the fields that logic has declared.

use smallvec::SmallVec;
use wasmill_formats::{Document, PATHS_MAX, Place, Pointer, find_all};
use wasmill_pipeline::Source;

/// For the records of one source. The default looks for nothing.
#[derive(Default)]
pub(crate) struct Scanner<'a> {
    /// Those of the declared fields come first.
    paths: SmallVec<[&'a [String]; 8]>,
    places: SmallVec<[Place; 8]>,
}

impl<'a> Scanner<'a> {
    pub fn new(source: &'a Source, declared: &'a [Pointer]) -> Scanner<'a> {
        let key = source.key.iter().flat_map(|key| key.pointers());
        let time = source.timestamp.iter().map(|time| &time.pointer);
        let pointers = declared.iter().chain(time).chain(key).take(PATHS_MAX);
        let paths: SmallVec<_> = pointers.map(Pointer::tokens).collect();
        Scanner { places: paths.iter().map(|_| Place::default()).collect(), paths }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    #[inline]
    pub fn scan<'j>(&mut self, json: &'j str) -> Result<Document<'j, '_>, String> {
        if !self.is_empty() && !find_all(json.as_bytes(), &self.paths, &mut self.places) {
            Pointer::default().find(json)?;
        }
        Ok(Document { json, paths: &self.paths, places: &self.places })
    }
}
