//! A record's headers, packed as the WIT describes them.

const NULL_LENGTH: u32 = u32::MAX;

pub fn push(packed: &mut Vec<u8>, name: &str, value: Option<&[u8]>) {
    for part in [Some(name.as_bytes()), value] {
        let length = part.map_or(NULL_LENGTH, |bytes| bytes.len() as u32);
        packed.extend(length.to_le_bytes());
        packed.extend_from_slice(part.unwrap_or_default());
    }
}

/// Names and values in order. It ends early at anything malformed.
pub fn iter(mut packed: &[u8]) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
    std::iter::from_fn(move || next(&mut packed))
}

pub fn is_well_formed(mut packed: &[u8]) -> bool {
    while !packed.is_empty() {
        if next(&mut packed).is_none() {
            return false;
        }
    }
    true
}

fn next<'a>(rest: &mut &'a [u8]) -> Option<(&'a str, Option<&'a [u8]>)> {
    let mut part = || {
        let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        match length {
            NULL_LENGTH => Some(None),
            _ => rest.split_off(..length as usize).map(Some),
        }
    };
    Some((str::from_utf8(part()??).ok()?, part()?))
}
