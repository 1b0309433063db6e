//! Shortens a long line to its start, its end and the parts that matter.

use std::borrow::Cow;
use std::ops::Range;

use super::intent::{Intent, Terms};
use super::markers;

/// Longer lines are condensed before they are kept.
pub const LONGEST_KEPT_LINE: usize = 2000;
const ELLIPSIS: &str = " … ";
const END: usize = 400;
const AROUND_TERM: usize = 80;

/// Keeps both ends, the strongest marker and one match of each term, so the result reads and counts as the line does.
pub fn condense(line: &str, intent: Option<&Intent>) -> String {
    let mut parts = vec![0..END, line.len().saturating_sub(END)..line.len()];
    let signal = markers::read(line);
    if signal.strength > 0 {
        parts.push((signal.at as usize).saturating_sub(END / 2)..signal.at as usize + END);
    }
    let mut seen: Terms = 0;
    for (term, place) in intent.iter().flat_map(|intent| intent.matches(line)) {
        if seen >> term & 1 == 0 {
            seen |= 1 << term;
            parts.push(place.start.saturating_sub(AROUND_TERM)..place.end + AROUND_TERM);
        }
    }
    join(line, parts)
}

/// About `width` bytes of a line: its start, and what surrounds `focus` or else its end.
pub fn excerpt(line: &str, focus: Option<usize>, width: usize) -> Cow<'_, str> {
    if line.len() <= width + width / 8 {
        return Cow::Borrowed(line);
    }
    let parts = match focus {
        Some(focus) if focus > width / 2 => {
            let start = (focus - width / 4).min(line.len() - width * 3 / 4);
            vec![0..width / 4, start..start + width * 3 / 4]
        }
        _ => vec![0..width * 3 / 4, line.len() - width / 4..line.len()],
    };
    Cow::Owned(join(line, parts))
}

fn join(line: &str, mut parts: Vec<Range<usize>>) -> String {
    parts.sort_by_key(|part| part.start);
    let (mut out, mut done) = (String::new(), 0);
    for part in parts {
        let (start, end) = (line.floor_char_boundary(part.start), line.floor_char_boundary(part.end));
        if start > done {
            out += ELLIPSIS;
        }
        out += &line[start.max(done)..end.max(done)];
        done = done.max(end);
    }
    if done < line.len() {
        out += ELLIPSIS.trim_end();
    }
    out
}
