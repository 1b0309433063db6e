//! What stands out without any marker: a line unlike the others, and a row whose value is rare in its column.

use std::collections::{HashMap, HashSet};

use super::form::Form;
use super::steps;
use super::survey::Entry;
use super::template::hash_word;
use super::weights::*;

/// Fewer values than this do not show what is usual.
pub const FEWEST_VALUES: usize = 20;
const MOST_COLUMNS: usize = 40;
const MOST_COMMON_VALUES: usize = 12;
/// An odd row often has a few more or fewer words than the rest, as in `17 (2m ago)`.
const WIDTH_SLACK: usize = 4;

/// The share of each line's words that few other lines have.
pub fn novelty(entries: &[Entry<'_>]) -> Vec<f32> {
    fn words(text: &str) -> impl Iterator<Item = u64> {
        text.split(|letter: char| !letter.is_alphabetic()).filter(|word| word.len() > 2).map(hash_word)
    }
    let (mut counted, mut counts) = (HashSet::new(), HashMap::<u64, u64>::new());
    for entry in entries.iter().filter(|entry| counted.insert(entry.line.template)) {
        words(entry.body).for_each(|word| *counts.entry(word).or_default() += entry.repeats);
    }
    let share = |entry: &Entry<'_>| {
        if entry.repeats > RARE_WORD {
            return 0.0;
        }
        let is_rare = |word| counts.get(&word).is_none_or(|count| *count <= RARE_WORD);
        let (rare, all) =
            words(entry.body).fold((0u16, 0u16), |(rare, all), w| (rare + u16::from(is_rare(w)), all + 1));
        f32::from(rare) / f32::from(all.max(3))
    };
    entries.iter().map(share).collect()
}

/// The worth of each line for being unlike the others.
pub fn lines(entries: &[Entry<'_>], novelty: &[f32], failed: bool) -> Vec<f32> {
    let has_words = |entry: &&Entry<'_>| !matches!(entry.form, Form::Blank | Form::Decoration);
    let routine = entries.iter().filter(has_words).filter(|entry| entry.is_routine()).count();
    let is_uniform = routine as f32 >= UNIFORM * entries.iter().filter(has_words).count() as f32;
    let is_odd = |(entry, novelty): (&Entry<'_>, &f32)| {
        let is_unlike = *novelty >= ODD_NOVELTY || is_uniform && entry.kin <= RARE_WORD && has_words(&entry);
        is_unlike && !entry.is_routine()
    };
    let mut odd: Vec<bool> = entries.iter().zip(novelty).map(is_odd).collect();
    // A CI job's other steps print much that is odd, which says nothing of the steps that failed.
    let failed_steps = steps::failed_runner_steps(entries);
    if let Some(last) = failed_steps.last() {
        let ends = std::iter::once(0).chain(failed_steps.iter().map(|step| step.end() + 1));
        ends.zip(&failed_steps).for_each(|(end, next)| odd[end..*next.start()].fill(false));
        odd[last.end() + 1..].fill(false);
    }
    let count = |odd: &[bool]| odd.iter().filter(|is_odd| **is_odd).count();
    let usual = ODD_LINE / (1.0 + count(&odd) as f32 / ODD_LINES_TO_HALVE);
    let worth = |index: usize| {
        let is_lone = || count(&odd[index.saturating_sub(LONE_STRETCH)..odd.len().min(index + LONE_STRETCH)]) <= 2;
        match odd[index] {
            true if failed && is_lone() => usual.max(LONE_ODD_LINE),
            true => usual,
            false => 0.0,
        }
    };
    (0..entries.len()).map(worth).collect()
}

/// The worth of each line as an odd row, if most lines are rows of one width, however their fields are parted.
pub fn rows(entries: &[Entry<'_>]) -> Vec<f32> {
    fn fields(text: &str) -> impl Iterator<Item = &str> {
        text.split([' ', '\t', ',', ';', '|', '│', '"', '=']).filter(|field| field.contains(char::is_alphanumeric))
    }
    let mut worths = vec![0.0f32; entries.len()];
    let widths: Vec<_> = entries.iter().map(|entry| fields(&entry.line.text).count()).collect();
    let mut counts = [0; MOST_COLUMNS];
    widths.iter().filter(|width| (2..MOST_COLUMNS).contains(*width)).for_each(|width| counts[*width] += 1);
    let width = (0..MOST_COLUMNS).max_by_key(|width| counts[*width]).unwrap_or_default();
    if counts[width] < FEWEST_VALUES.max(entries.len() / 2) {
        return worths;
    }
    let rows: Vec<_> =
        (0..entries.len()).filter(|row| widths[*row] > 1 && widths[*row].abs_diff(width) <= WIDTH_SLACK).collect();
    let mut cells: Vec<_> = rows.iter().map(|row| fields(&entries[*row].line.text)).collect();
    for _ in 0..width {
        let column: Vec<_> = cells.iter_mut().map(|row| row.next().unwrap_or_default()).collect();
        for (row, worth) in rows.iter().zip(values(&column)) {
            worths[*row] = worths[*row].max(worth);
        }
    }
    worths
}

/// The worth of each value of one column for being rare, or far from the others.
pub fn values(column: &[&str]) -> Vec<f32> {
    if column.len() < FEWEST_VALUES {
        return vec![0.0; column.len()];
    }
    let mut counts = HashMap::<&str, usize>::new();
    column.iter().for_each(|value| *counts.entry(value).or_default() += 1);
    let most_rare = (column.len() / RARE_VALUE_ONE_IN).max(2);
    let common: Vec<_> = counts.values().filter(|count| **count > most_rare).copied().collect();
    let rare_kinds = counts.len() - common.len();
    let has_few =
        common.len() <= MOST_COMMON_VALUES && common.iter().sum::<usize>() as f32 >= FEW_VALUES * column.len() as f32;
    // Among many numbers, the one that happens to be rare is no news.
    let (usual, is_measure) = (usual_range(column), common.len() > 2 || !has_few);
    let worth = |value: &&str| match (usual, amount(value)) {
        (Some((least, most)), Some(number)) if is_measure && (number < least || number > most) => ODD_NUMBER,
        (Some(_), Some(_)) if is_measure => 0.0,
        _ if has_few && counts[value] <= most_rare => ODD_VALUE / (1.0 + rare_kinds as f32 / ODD_LINES_TO_HALVE),
        _ => 0.0,
    };
    column.iter().map(worth).collect()
}

/// A number, with or without a unit.
fn amount(value: &str) -> Option<f64> {
    let digits = value.trim_end_matches(|letter: char| letter.is_ascii_alphabetic() || letter == '%');
    digits.parse().ok().filter(|_| value.len() - digits.len() <= 2)
}

/// For a column of numbers: the range of all but the outermost fiftieths, widened by half of itself at each end.
fn usual_range(column: &[&str]) -> Option<(f64, f64)> {
    let mut numbers: Vec<_> = column.iter().filter_map(|value| amount(value)).collect();
    if (numbers.len() as f32) < FEW_VALUES * column.len() as f32 {
        return None;
    }
    numbers.sort_by(f64::total_cmp);
    let edge = (numbers.len() / 50).max(1);
    let (low, high) = (numbers[edge], numbers[numbers.len() - 1 - edge]);
    Some((low - (high - low) / 2.0, high + (high - low) / 2.0))
}
