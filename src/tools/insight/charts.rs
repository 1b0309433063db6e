//! Bars of bytes withheld and returned, drawn with plain elements so that they scale and follow the theme.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::page::{NOTHING, escape, utc};
use crate::knowledge::store::{Counts, DAY_MS, HOUR_MS};
use crate::output::{byte_size, counted};

/// The lengths of time that a column may stand for.
const STEPS: [(i64, &str); 4] = [(HOUR_MS, "hour"), (6 * HOUR_MS, "6 hours"), (DAY_MS, "day"), (7 * DAY_MS, "week")];
const FEWEST_COLUMNS: i64 = 12;
const MOST_COLUMNS: i64 = 48;

pub fn over_time(by_hour: &[(i64, Counts)]) -> String {
    let (Some((first, _)), Some((last, _))) = (by_hour.first(), by_hour.last()) else { return NOTHING.to_owned() };
    let columns = |step: i64| last / step - first / step + 1;
    let (step, unit) = STEPS.into_iter().find(|(step, _)| columns(*step) <= MOST_COLUMNS).unwrap_or(STEPS[3]);
    let start = last / step + 1 - columns(step).clamp(FEWEST_COLUMNS, MOST_COLUMNS);
    let in_column = |column| by_hour.iter().filter(move |(hour, _)| hour / step == column).map(|(_, counts)| *counts);
    let sums: Vec<(i64, Counts)> =
        (start..=last / step).map(|column| (column * step, in_column(column).sum())).collect();
    let most = sums.iter().map(|(_, counts)| height(counts)).max().unwrap_or(0);
    let mut html = format!("<p class=scale>{} per {unit}</p><div class=columns>", byte_size(most));
    for (time, counts) in &sums {
        let title = format!("{}: {}", utc(*time), describe(counts));
        _ = write!(html, "<div role=img title=\"{title}\">{}</div>", bars(counts, most, "height"));
    }
    _ = write!(
        html,
        "</div><p class=axis><span>{}</span><span>{} UTC</span></p>",
        utc(start * step),
        utc(last / step * step)
    );
    html
}

pub fn by_tool(tools: &BTreeMap<String, Counts>) -> String {
    let mut tools: Vec<_> = tools.iter().filter(|(_, counts)| counts.calls > 0).collect();
    tools.sort_by_key(|(_, counts)| std::cmp::Reverse(height(counts)));
    let Some(most) = tools.first().map(|(_, counts)| height(counts)) else { return NOTHING.to_owned() };
    let row = |(tool, counts): &(&String, &Counts)| {
        format!(
            "<code>{}</code><div>{}</div><span>{}</span>",
            escape(tool),
            bars(counts, most, "width"),
            describe(counts)
        )
    };
    format!("<div class=rows>{}</div>", tools.iter().map(row).collect::<String>())
}

fn height(counts: &Counts) -> u64 {
    counts.bytes_withheld + counts.bytes_returned
}

fn bars(counts: &Counts, most: u64, direction: &str) -> String {
    let parts = [("returned", counts.bytes_returned), ("withheld", counts.bytes_withheld)];
    let bar = |(class, bytes): (&str, u64)| {
        format!("<i class={class} style=\"{direction}:{:.2}%\"></i>", 100.0 * bytes as f64 / most as f64)
    };
    parts.into_iter().filter(|(_, bytes)| *bytes > 0).map(bar).collect()
}

fn describe(counts: &Counts) -> String {
    let (withheld, returned) = (byte_size(counts.bytes_withheld), byte_size(counts.bytes_returned));
    format!("{}, {withheld} withheld, {returned} returned", counted(counts.calls, "call"))
}
