//! What one column or one JSON path holds: counts if there are few values, else a range or an example.

use crate::output::size::clip;

const MOST_DISTINCT: usize = 8;
const LONGEST_VALUE: usize = 48;

#[derive(Default)]
pub struct Values {
    count: u64,
    numbers: u64,
    range: Option<(f64, f64)>,
    distinct: Vec<(String, u64)>,
    has_many: bool,
}

impl Values {
    /// An id too long for a float is shown as it is, and left out of the range.
    pub fn add_integer(&mut self, number: i128) {
        let is_exact = number.unsigned_abs() < 1 << f64::MANTISSA_DIGITS;
        if is_exact { self.add_number(number as f64) } else { self.add(&number.to_string()) }
    }

    pub fn add_number(&mut self, number: f64) {
        self.numbers += 1;
        self.range = Some(self.range.map_or((number, number), |(least, most)| (least.min(number), most.max(number))));
        if self.has_many { self.count += 1 } else { self.add(&number.to_string()) }
    }

    pub fn add(&mut self, value: &str) {
        self.count += 1;
        if self.has_many {
            return;
        }
        match self.distinct.iter_mut().find(|(known, _)| known == value) {
            Some((_, count)) => *count += 1,
            None => {
                self.has_many = self.distinct.len() == MOST_DISTINCT || value.len() > 4 * LONGEST_VALUE;
                self.distinct.push((clip(value, 4 * LONGEST_VALUE).into_owned(), 1));
            }
        }
    }

    pub fn describe(&self) -> String {
        let show = |value: &str| if value.is_empty() { "\"\"".into() } else { clip(value, LONGEST_VALUE).into_owned() };
        match (self.range, self.distinct.as_slice()) {
            (_, []) => String::new(),
            (_, [(only, _)]) if self.count == 1 => show(only),
            (Some((least, most)), _) if self.has_many && self.numbers == self.count => format!("{least} to {most}"),
            (Some((least, most)), _) if self.has_many && self.numbers * 2 > self.count => {
                format!("{least} to {most}, and {} not numbers", self.count - self.numbers)
            }
            (_, [(first, _), ..]) if self.has_many => format!("such as {}", show(first)),
            (_, distinct) => {
                let mut distinct: Vec<_> = distinct.iter().collect();
                // The rare values are the news, so they come before the row can be cut.
                distinct.sort_by_key(|(_, count)| *count);
                distinct.iter().map(|(value, count)| format!("{} ×{count}", show(value))).collect::<Vec<_>>().join(", ")
            }
        }
    }
}
