//! One pass over a JSON text that checks it all, and finds some values on the way.

use std::ops::Range;

/// How deeply arrays and objects may nest.
pub const DEPTH_MAX: usize = 256;

/// How many values one pass can find.
pub const PATHS_MAX: usize = Paths::BITS as usize;

/// Where a value starts and ends. It is empty if there is none.
pub type Place = Range<usize>;

/// A bit for each path that leads to the value at hand, or into it.
type Paths = u64;

/// Nothing if the text is not JSON, or is nested too deeply.
#[inline]
pub(crate) fn find(json: &[u8], tokens: &[String]) -> Option<Option<Place>> {
    let mut places = [Place::default()];
    let is_json = find_all(json, &[tokens], &mut places);
    let [place] = places;
    is_json.then(|| Some(place).filter(|place| !place.is_empty()))
}

/// Gives each path's place, and returns whether the text is JSON. A path is a pointer's tokens.
#[inline]
pub fn find_all(json: &[u8], paths: &[&[String]], places: &mut [Place]) -> bool {
    let all = Paths::MAX.checked_shr((PATHS_MAX - paths.len()) as u32).unwrap_or(0);
    let mut scan = Scan { json, paths, places };
    scan.descend(scan.after_space(0), all, 0).is_some_and(|end| scan.after_space(end) == json.len())
}

/// Whether it is one JSON value, given that it is UTF-8.
pub fn is_json(text: &[u8]) -> bool {
    find_all(text, &[], &mut [])
}

#[inline(always)]
fn each(mut paths: Paths) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (paths != 0).then(|| paths.trailing_zeros() as usize);
        paths &= paths.wrapping_sub(1);
        index
    })
}

/// Each method takes the position at which its part begins, and returns the one after it.
struct Scan<'a> {
    json: &'a [u8],
    paths: &'a [&'a [String]],
    places: &'a mut [Place],
}

impl Scan<'_> {
    /// JSON has no use for the zero that stands for the end.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.json.get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn after_space(&self, mut at: usize) -> usize {
        while matches!(self.byte(at), b' ' | b'\n' | b'\r' | b'\t') {
            at += 1;
        }
        at
    }

    /// Those of the paths whose token at this depth fits.
    #[inline(always)]
    fn select(&self, paths: Paths, depth: usize, fits: impl Fn(&str) -> bool) -> Paths {
        let goes_on = |&index: &usize| self.paths[index].get(depth).is_some_and(|it| fits(it));
        each(paths).filter(goes_on).fold(0, |all, index| all | 1 << index)
    }

    #[inline(always)]
    fn descend(&mut self, start: usize, paths: Paths, depth: usize) -> Option<usize> {
        // Of duplicate names, the last counts.
        each(paths).for_each(|index| self.places[index] = 0..0);
        let end = self.value(start, paths, depth)?;
        for index in each(paths).filter(|&index| self.paths[index].len() == depth) {
            self.places[index] = start..end;
        }
        Some(end)
    }

    #[inline(always)]
    fn value(&mut self, at: usize, paths: Paths, depth: usize) -> Option<usize> {
        let word = |word: &[u8]| self.json[at..].starts_with(word).then_some(at + word.len());
        match self.byte(at) {
            b'"' => self.string(at).map(|(end, _)| end),
            b'-' | b'0'..=b'9' => self.number(at),
            b'{' if depth < DEPTH_MAX => self.object(at, paths, depth),
            b'[' if depth < DEPTH_MAX => self.array(at, paths, depth),
            b't' => word(b"true"),
            b'f' => word(b"false"),
            b'n' => word(b"null"),
            _ => None,
        }
    }

    fn object(&mut self, start: usize, paths: Paths, depth: usize) -> Option<usize> {
        let mut at = self.after_space(start + 1);
        if self.byte(at) == b'}' {
            return Some(at + 1);
        }
        while self.byte(at) == b'"' {
            let (end, has_escapes) = self.string(at)?;
            let wanted = self.select(paths, depth, |token| match has_escapes {
                false => self.json[at + 1..end - 1] == *token.as_bytes(),
                true => spells(&self.json[at..end], token),
            });
            at = self.after_space(end);
            at = self.after_space((self.byte(at) == b':').then_some(at + 1)?);
            at = self.descend(at, wanted, depth + 1)?;
            at = self.after_space(at);
            match self.byte(at) {
                b',' => at = self.after_space(at + 1),
                b'}' => return Some(at + 1),
                _ => break,
            }
        }
        None
    }

    fn array(&mut self, start: usize, paths: Paths, depth: usize) -> Option<usize> {
        let mut at = self.after_space(start + 1);
        if self.byte(at) == b']' {
            return Some(at + 1);
        }
        for index in 0_usize.. {
            let wanted = self.select(paths, depth, |token| token.parse() == Ok(index));
            at = self.descend(at, wanted, depth + 1)?;
            at = self.after_space(at);
            match self.byte(at) {
                b',' => at = self.after_space(at + 1),
                b']' => return Some(at + 1),
                _ => break,
            }
        }
        None
    }

    /// Also returns whether it has escapes.
    #[inline(always)]
    fn string(&self, start: usize) -> Option<(usize, bool)> {
        let (mut at, mut has_escapes) = (start + 1, false);
        loop {
            at = self.after_plain_text(at);
            match self.byte(at) {
                b'"' => return Some((at + 1, has_escapes)),
                b'\\' => (at, has_escapes) = (self.escape(at)?, true),
                _ => return None,
            }
        }
    }

    /// Up to a quote, a backslash or a control character, eight bytes at a time.
    #[inline(always)]
    fn after_plain_text(&self, mut at: usize) -> usize {
        const ONES: u64 = u64::MAX / 255;
        let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
        while let Some(&bytes) = self.json.get(at..).and_then(<[u8]>::first_chunk) {
            let word = u64::from_le_bytes(bytes);
            // Flipping this bit makes a quote the byte just above the control characters.
            let stops = (below(word ^ (ONES * 2), b' ' + 1)
                | below(word ^ (ONES * u64::from(b'\\')), 1))
                & (ONES << 7);
            if stops != 0 {
                return at + stops.trailing_zeros() as usize / 8;
            }
            at += 8;
        }
        while !matches!(self.byte(at), b'"' | b'\\' | ..b' ') {
            at += 1;
        }
        at
    }

    fn escape(&self, at: usize) -> Option<usize> {
        match self.byte(at + 1) {
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(at + 2),
            b'u' => {
                self.json.get(at + 2..at + 6)?.iter().all(u8::is_ascii_hexdigit).then_some(at + 6)
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn number(&self, start: usize) -> Option<usize> {
        let mut at = start + usize::from(self.byte(start) == b'-');
        at = if self.byte(at) == b'0' { at + 1 } else { self.digits(at)? };
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if self.byte(at) | 0x20 == b'e' {
            at = self.digits(at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-')))?;
        }
        Some(at)
    }

    /// At least one.
    #[inline(always)]
    fn digits(&self, start: usize) -> Option<usize> {
        let mut at = start;
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        (at > start).then_some(at)
    }
}

#[cold]
fn spells(quoted: &[u8], name: &str) -> bool {
    serde_json::from_slice::<String>(quoted).is_ok_and(|text| text == name)
}
