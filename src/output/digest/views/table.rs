//! The columns and row count of CSV and its relatives.

use std::collections::HashSet;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::values::Values;
use super::{Opening, Summary};
use crate::output::size::counted;

const PROBED_ROWS: usize = 20;
const LONGEST_COLUMN_NAME: usize = 60;
const MOST_COLUMNS: usize = 1000;

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    // Tab-separated values are not quoted, so a stray quote must not swallow the rows after it.
    let quoting = delimiter != b'\t';
    ReaderBuilder::new().delimiter(delimiter).quoting(quoting).flexible(true).from_reader(text.as_bytes())
}

/// The delimiter under which the text has a header and rows of one width. Unless `is_named` a table, it must be plain.
pub fn delimiter(probe: &str, is_named: bool) -> Option<u8> {
    let width = |delimiter: &u8| {
        let mut reader = reader(probe, *delimiter);
        let header = reader.headers().ok()?.clone();
        let rows: Vec<_> = reader.records().take(PROBED_ROWS).map_while(Result::ok).collect();
        let even_rows = rows.iter().filter(|row| row.len() == header.len()).count();
        let is_plain = rows.len() >= 3 && even_rows + 1 >= rows.len() && is_header(&header, &rows[0]);
        (header.len() >= 2 && (is_named || is_plain)).then_some(header.len())
    };
    let widths = [b'|', b';', b'\t', b','].into_iter().filter_map(|delimiter| Some((width(&delimiter)?, delimiter)));
    widths.max_by_key(|(width, _)| *width).map(|(_, delimiter)| delimiter)
}

fn is_header(header: &StringRecord, first_row: &StringRecord) -> bool {
    let is_name =
        |name: &str| name.len() <= LONGEST_COLUMN_NAME && !name.trim().starts_with(|c: char| c.is_ascii_digit());
    let letters = |text: &str| text.replace(|letter: char| letter.is_ascii_digit(), "");
    let is_like_a_row =
        header.iter().zip(first_row).any(|(name, value)| name.contains(' ') && letters(name) == letters(value));
    header.iter().all(is_name) && header.iter().collect::<HashSet<_>>().len() == header.len() && !is_like_a_row
}

pub fn summarize(opening: &Opening, delimiter: u8) -> Summary {
    let mut reader = reader(opening.text(), delimiter);
    let header = reader.headers().cloned().unwrap_or_default();
    let mut columns: Vec<_> = header.iter().take(MOST_COLUMNS).map(|name| (name, Values::default())).collect();
    let (mut row, mut rows, mut uneven) = (StringRecord::new(), 0, 0);
    while reader.read_record(&mut row).unwrap_or(false) {
        rows += 1;
        uneven += u64::from(row.len() != header.len());
        for ((_, values), field) in columns.iter_mut().zip(&row) {
            // Postcodes and the like keep their leading zeros.
            let is_code = field.len() > 1 && field.starts_with('0') && !field.starts_with("0.");
            match (field.parse::<i128>(), field.parse::<f64>()) {
                (Ok(integer), _) if !is_code => values.add_integer(integer),
                (_, Ok(number)) if !is_code && number.is_finite() && field.contains('.') => values.add_number(number),
                _ => values.add(field),
            }
        }
    }
    let mut title = format!("Table, {} and a header, {}", counted(rows, "row"), counted(header.len() as u64, "column"));
    if uneven > 0 {
        title += &format!("; {} of another width", counted(uneven, "row"));
    }
    Summary {
        title,
        rows: columns.iter().map(|(name, values)| (0, format!("{name}: {}", values.describe()))).collect(),
    }
}
