//! The `lines` argument.

use std::str::FromStr;

#[derive(Debug, thiserror::Error)]
#[error("`lines` must be a range such as \"120-180\", \"120-\", \"120\" or \"-20\" (the last 20), counted from 1")]
pub struct RangeError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LineRange {
    first: First,
    last: u64,
    /// Where to start in the first line, as in `7:16000-9`, for a line that is longer than a page.
    pub(super) byte: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum First {
    Line(u64),
    FromEnd(u64),
}

impl Default for LineRange {
    fn default() -> Self {
        Self { first: First::Line(1), last: u64::MAX, byte: 0 }
    }
}

impl LineRange {
    /// The first and last line in a text of `lines` lines. The first may be past the end.
    pub(super) fn within(self, lines: u64) -> (u64, u64) {
        let first = match self.first {
            First::Line(line) => line,
            First::FromEnd(count) => lines.saturating_sub(count) + 1,
        };
        (first, self.last.min(lines))
    }
}

impl FromStr for LineRange {
    type Err = RangeError;

    fn from_str(text: &str) -> Result<Self, RangeError> {
        let number = |text: &str| text.trim().parse::<u64>().map_err(|_| RangeError);
        let line = |text: &str| number(text).and_then(|line| if line > 0 { Ok(line) } else { Err(RangeError) });
        let (start, end) = text.split_once(['-', '–']).map_or((text, None), |(start, end)| (start, Some(end.trim())));
        if start.trim().is_empty() {
            return Ok(Self { first: First::FromEnd(line(end.ok_or(RangeError)?)?), ..Self::default() });
        }
        let (first, byte) = match start.split_once(':') {
            // Without a dash, `120:180` is more likely a slice than an offset.
            Some((first, last)) if end.is_none() => return format!("{first}-{last}").parse(),
            Some((first, byte)) => (line(first)?, number(byte)?),
            None => (line(start)?, 0),
        };
        let last = match end {
            None => first,
            Some("") => u64::MAX,
            Some(last) => line(last)?,
        };
        if first <= last { Ok(Self { first: First::Line(first), last, byte }) } else { Err(RangeError) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_as_people_write_them() {
        let within = |text: &str| text.parse::<LineRange>().ok().map(|range| range.within(100));
        let good = [
            ("5-9", (5, 9)),
            (" 5 - 9 ", (5, 9)),
            ("5:9", (5, 9)),
            ("5", (5, 5)),
            ("90-", (90, 100)),
            ("-3", (98, 100)),
        ];
        for (text, expected) in good {
            assert_eq!(within(text), Some(expected), "{text}");
        }
        for text in ["", "-", "0-4", "9-5", "a-b", "1-2-3"] {
            assert_eq!(within(text), None, "{text}");
        }
    }
}
