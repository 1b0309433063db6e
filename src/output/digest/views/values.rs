//! What one column or one JSON path holds: counts if there are few values, else a range or an example.

use crate::output::size::clip;

const MOST_DISTINCT: usize = 8;
const LONGEST_VALUE: usize = 48;

#[derive(Default)]
pub struct Values {
    count: u64,
    numbers: u64,
    /// The least and the greatest number, each with its spelling.
    range: Option<[(f64, String); 2]>,
    /// Some value holds a digit and was not read as a number, so a range might leave it out.
    has_unread_number: bool,
    distinct: Vec<(String, u64)>,
    has_many: bool,
}

impl Values {
    pub fn add_number(&mut self, number: f64, spelling: &str) {
        // Past this size a float cannot tell neighbouring integers apart.
        if number.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64 {
            return self.add(spelling);
        }
        self.numbers += 1;
        let [least, most] = self.range.get_or_insert_with(|| [(); 2].map(|()| (number, spelling.into())));
        if number < least.0 {
            *least = (number, spelling.into());
        } else if number > most.0 {
            *most = (number, spelling.into());
        }
        self.tally(spelling);
    }

    pub fn add(&mut self, value: &str) {
        self.has_unread_number = self.has_unread_number || value.contains(char::is_numeric);
        self.tally(value);
    }

    fn tally(&mut self, value: &str) {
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
        let range = self.range.as_ref().filter(|_| self.has_many && !self.has_unread_number);
        match (range.map(|[least, most]| format!("{} to {}", least.1, most.1)), self.distinct.as_slice()) {
            (_, []) => String::new(),
            (_, [(only, _)]) if self.count == 1 => show(only),
            (Some(range), _) if self.numbers == self.count => range,
            (Some(range), _) if self.numbers * 2 > self.count => {
                format!("{range}, and {} not numbers", self.count - self.numbers)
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
