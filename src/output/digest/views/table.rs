//! The columns and row count of CSV and its relatives.

use std::cmp::Reverse;
use std::collections::HashSet;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::values::Values;
use super::{Opening, Summary};
use crate::output::size::counted;

const PROBED_ROWS: usize = 20;
const LONGEST_COLUMN_NAME: usize = 60;
const MOST_COLUMNS: usize = 1000;

fn reader(text: &str, delimiter: u8, quoting: bool) -> Reader<&[u8]> {
    ReaderBuilder::new().delimiter(delimiter).quoting(quoting).flexible(true).from_reader(text.as_bytes())
}

/// The delimiter under which the text has a header and rows of one width. Unless `is_named` a table, it must be plain.
pub fn delimiter(probe: &str, is_named: bool) -> Option<u8> {
    let width = |delimiter: &u8| {
        let mut reader = reader(probe, *delimiter, *delimiter != b'\t');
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
    let text = opening.whole_lines();
    let mut table = Table::read(text, delimiter, delimiter != b'\t');
    if text.contains('"') && (table.uneven > 0 || table.spans_lines) {
        // Writers differ in whether they quote, and some put a space before the quote. The best fit is the right one.
        let delimiter_text = char::from(delimiter);
        let unspaced = text.replace(&format!("{delimiter_text} \""), &format!("{delimiter_text}\""));
        let readings = [table, Table::read(&unspaced, delimiter, true), Table::read(text, delimiter, false)];
        table = readings.into_iter().min_by_key(|table| (table.uneven, Reverse(table.rows))).unwrap_or_default();
    }
    let mut title = format!("Table, {} and a header, {}", counted(table.rows, "row"), counted(table.width, "column"));
    if table.uneven > 0 {
        title += &format!("; not counted: {} of another width", counted(table.uneven, "line"));
    }
    let rows = table.columns.iter().map(|(name, values)| (0, format!("{name}: {}", values.describe())));
    Summary { title, rows: rows.collect() }
}

#[derive(Default)]
struct Table {
    columns: Vec<(String, Values)>,
    width: u64,
    rows: u64,
    /// Lines with more or fewer fields than the header, such as the footer of a query's result.
    uneven: u64,
    spans_lines: bool,
}

impl Table {
    fn read(text: &str, delimiter: u8, quoting: bool) -> Self {
        let mut reader = reader(text, delimiter, quoting);
        let header = reader.headers().cloned().unwrap_or_default();
        let columns = header.iter().take(MOST_COLUMNS).map(|name| (name.trim().into(), Values::default())).collect();
        let (mut table, mut row) =
            (Self { columns, width: header.len() as u64, ..Self::default() }, StringRecord::new());
        while reader.read_record(&mut row).unwrap_or(false) {
            table.spans_lines |= row.as_slice().contains('\n');
            if is_rule(&row) || row == header {
                continue;
            }
            if row.len() != header.len() {
                table.uneven += 1;
                continue;
            }
            table.rows += 1;
            for ((_, values), field) in table.columns.iter_mut().zip(row.iter().map(str::trim)) {
                match number(field, delimiter) {
                    Some(number) => values.add_number(number, field),
                    None => values.add(field),
                }
            }
        }
        table
    }
}

/// A line such as `---+---` under a header.
fn is_rule(row: &StringRecord) -> bool {
    let is_drawn = |field: &str| field.len() >= 3 && field.bytes().all(|byte| b"-=+: ".contains(&byte));
    row.as_slice().contains("--") && row.iter().all(is_drawn)
}

fn number(field: &str, delimiter: u8) -> Option<f64> {
    let whole = field.trim_start_matches(['-', '+']).split(['.', 'e', 'E']).next()?;
    // Postcodes and the like have leading zeros, and are no amounts.
    if whole.len() > 1 && whole.starts_with('0') {
        return None;
    }
    let parsed = match whole.split_once(',') {
        None => field.parse(),
        // Where semicolons part the fields, a comma is the decimal mark.
        Some((first, rest))
            if delimiter != b';' && first.len() <= 3 && rest.split(',').all(|group| group.len() == 3) =>
        {
            field.replace(',', "").parse()
        }
        Some(_) => return None,
    };
    parsed.ok().filter(|number: &f64| number.is_finite())
}
