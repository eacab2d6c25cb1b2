//! From the text of a table's cell to JSON.

/// How a column writes fractions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Decimals {
    Point,
    Comma,
    /// Its separator allows both, and no cell has shown which.
    Unknown,
}

impl Decimals {
    /// From a column's first cells. Only with semicolons are commas as likely as points.
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>, separator: u8) -> Decimals {
        let mut decimals = if separator == b',' { Decimals::Point } else { Decimals::Unknown };
        cells.for_each(|cell| decimals.note(cell));
        if decimals == Decimals::Unknown && separator != b';' { Decimals::Point } else { decimals }
    }

    /// Learns from a cell that only one of the two can read.
    fn note(&mut self, cell: &str) {
        if *self == Decimals::Unknown {
            *self = match (is_number(cell), with_comma(cell).is_some()) {
                (true, false) if cell.contains('.') => Decimals::Point,
                (false, true) if cell.contains(',') && !is_grouped(cell, &[',']) => Decimals::Comma,
                _ => Decimals::Unknown,
            };
        }
    }

    pub fn write_cell(&mut self, cell: &str, json: &mut Vec<u8>) -> Result<(), String> {
        self.note(cell);
        let has_one_mark = cell.matches(['.', ',']).count() == 1;
        if *self == Decimals::Unknown && has_one_mark && is_grouped(cell, &['.', ',']) {
            return Err(format!(
                "`{cell}` may have a thousands mark or a fraction; save the file with commas between cells, and a point before fractions"
            ));
        }
        if *self == Decimals::Comma
            && cell.contains('.')
            && is_number(cell)
            && with_comma(cell).is_none()
        {
            return Err(format!(
                "`{cell}` has a point before its fraction, and others have a comma; write all in one way"
            ));
        }
        let flag = ["true", "false"].into_iter().find(|flag| cell.eq_ignore_ascii_case(flag));
        let signed = cell.strip_prefix('\u{2212}').map(|rest| format!("-{rest}"));
        let number = signed.as_deref().unwrap_or(cell);
        let respelled =
            if *self == Decimals::Comma { with_comma(number) } else { with_thousands(number) };
        match respelled.or(signed.clone().filter(|number| is_number(number))) {
            Some(number) => json.extend(number.bytes()),
            None if cell.is_empty() => json.extend(b"null"),
            None if is_number(cell) || flag.is_some() => json.extend(flag.unwrap_or(cell).bytes()),
            None => serde_json::to_writer(json, cell).map_err(|error| error.to_string())?,
        }
        Ok(())
    }
}

/// As JSON writes one. So `007` is none, and keeps its zeros.
pub(super) fn is_number(cell: &str) -> bool {
    cell.starts_with(|c: char| c.is_ascii_digit() || c == '-')
        && wasmill_json::is_json(cell.as_bytes())
}

/// Whether it is a whole number with these marks between its thousands.
fn is_grouped(text: &str, marks: &[char]) -> bool {
    let groups: Vec<_> = text.strip_prefix('-').unwrap_or(text).split(marks).collect();
    let [first, rest @ ..] = &groups[..] else { return false };
    groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && !rest.is_empty()
        && rest.iter().all(|group| group.len() == 3)
}

/// The number, if it is written as in `1.234,5`.
fn with_comma(cell: &str) -> Option<String> {
    const MARKS: [char; 3] = ['.', '\u{a0}', '\u{202f}'];
    let whole = cell.split(',').next()?;
    if cell.contains(MARKS) && (!is_grouped(whole, &MARKS) || cell[whole.len()..].contains(MARKS)) {
        return None;
    }
    Some(cell.replace(MARKS, "").replace(',', ".")).filter(|number| is_number(number))
}

/// The number, if it is written as in `1,234.5`.
fn with_thousands(cell: &str) -> Option<String> {
    let (whole, fraction) = cell.split_once('.').filter(|(whole, _)| is_grouped(whole, &[',']))?;
    Some(format!("{}.{fraction}", whole.replace(',', ""))).filter(|number| is_number(number))
}
