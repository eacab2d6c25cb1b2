//! A record is folded into each of its windows in turn. This spares reading it again for each.

use crate::Pointer;
use std::cell::RefCell;

struct Last {
    /// Where the value lies, which within one call tells it from all others.
    place: Option<(usize, usize)>,
    pointer: Pointer,
    number: Option<i64>,
}

thread_local! {
    static LAST: RefCell<Option<Last>> = const { RefCell::new(None) };
}

/// Call at the start of each call.
pub(crate) fn forget() {
    LAST.with_borrow_mut(|last| last.iter_mut().for_each(|last| last.place = None));
}

/// It remembers only for the first pointer that it is ever asked for.
#[inline]
pub(crate) fn small_number(pointer: &Pointer, json: &[u8]) -> Option<i64> {
    // Outside Wasm there are no calls.
    if !cfg!(target_arch = "wasm32") {
        return pointer.small_number(json);
    }
    LAST.with_borrow_mut(|last| {
        let last = last.get_or_insert_with(|| Last {
            place: None,
            pointer: pointer.clone(),
            number: None,
        });
        if last.pointer != *pointer {
            return pointer.small_number(json);
        }
        let place = Some((json.as_ptr().addr(), json.len()));
        if last.place != place {
            (last.place, last.number) = (place, pointer.small_number(json));
        }
        last.number
    })
}
