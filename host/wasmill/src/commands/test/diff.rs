use similar::TextDiff;
use std::time::Duration;

const LINES_MAX: usize = 60;

/// Each side has a title and JSON Lines. Spacing, line ends and blank lines do not count.
pub fn between((old_title, old): (&str, &str), (new_title, new): (&str, &str)) -> Option<String> {
    let (old, new) = (compact(old), compact(new));
    if old == new {
        return None;
    }
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
    let text = diff.unified_diff().context_radius(2).header(old_title, new_title).to_string();
    let mut lines: Vec<_> = text.lines().take(LINES_MAX).map(wasmill_engine::printable).collect();
    let more = text.lines().count() - lines.len();
    lines.extend((more > 0).then(|| format!("… and {more} more lines")));
    Some(lines.join("\n"))
}

fn compact(text: &str) -> String {
    let mut compact = String::with_capacity(text.len());
    for line in text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty()) {
        let (mut is_quoted, mut is_escaped) = (false, false);
        for c in line.chars() {
            is_quoted ^= c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            compact.extend((is_quoted || !c.is_ascii_whitespace()).then_some(c));
        }
        compact.push('\n');
    }
    compact
}
