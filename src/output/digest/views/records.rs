//! The records of JSON that deserve a look: those that report a failure, match the intent or have an odd value.
//!
//! A record is an item of an array, or a member of an object whose many members are all objects. Its fields are the
//! plain values in it, and in the objects in it.

use std::collections::HashMap;

use serde_json::Value;

use crate::output::digest::intent::Intent;
use crate::output::digest::markers::{self, Kind, STRONG};
use crate::output::digest::odd::{self, FEWEST_VALUES};
use crate::output::digest::weights::{BEST_CAUSE, COMMON, LEAST_CAUSE, NAMED_REPEATS, ROUTINE_KIN, SAME_MESSAGE};
use crate::output::size::{clip, one_line};

/// A tree takes many times the memory of its text, so JSON with more values gets only its shape described.
pub const MOST_VALUES: usize = 100_000;
const FEWEST_MEMBERS: usize = 8;
const LONGEST_NOTABLE_VALUE: usize = 400;
const LONGEST_OTHER_VALUE: usize = 120;
const LONGEST_ROW: usize = 700;
/// A term of the intent picks records out if at most one in this many holds it.
const SELECTIVE_ONE_IN: usize = 10;

struct Record {
    path: String,
    /// The path without its indices. Records of one kind are compared with each other.
    kind: String,
    parent: Option<usize>,
    fields: Vec<Field>,
}

struct Field {
    key: String,
    value: String,
    worth: f32,
}

#[derive(Default)]
pub struct Records(Vec<Record>);

impl Records {
    /// `name` starts the path of each record in the document.
    pub fn add_document(&mut self, name: String, document: &Value) {
        self.add_record(name, String::new(), None, document);
    }

    fn add_record(&mut self, path: String, kind: String, parent: Option<usize>, value: &Value) {
        self.0.push(Record { path, kind, parent, fields: Vec::new() });
        self.add_value(self.0.len() - 1, "", value);
    }

    fn add_value(&mut self, record: usize, key: &str, value: &Value) {
        let add_item = |records: &mut Self, step: String, item: &Value| {
            let Record { path, kind, .. } = &records.0[record];
            // Paths repeat their keys, so long keys would make them grow faster than the text.
            let path = clip(&format!("{path}{key}{step}"), LONGEST_OTHER_VALUE).into_owned();
            let kind = clip(&format!("{kind}{key}[]"), LONGEST_OTHER_VALUE).into_owned();
            records.add_record(path, kind, Some(record), item);
        };
        match value {
            Value::Array(items) if items.iter().any(Value::is_object) => {
                let objects = items.iter().enumerate().filter(|(_, item)| item.is_object());
                objects.for_each(|(index, item)| add_item(self, format!("[{index}]"), item));
            }
            Value::Object(members) if members.len() >= FEWEST_MEMBERS && members.values().all(Value::is_object) => {
                members.iter().for_each(|(name, member)| add_item(self, format!(".{name}"), member));
            }
            Value::Object(members) => members.iter().for_each(|(name, member)| {
                self.add_value(record, &clip(&format!("{key}.{name}"), LONGEST_OTHER_VALUE), member);
            }),
            Value::Null => {}
            Value::Array(items) if items.is_empty() => {}
            plain => {
                let (key, value) = (key.trim_start_matches('.').into(), plain.to_string());
                self.0[record].fields.push(Field {
                    key,
                    value: clip(&value, LONGEST_NOTABLE_VALUE).into(),
                    worth: 0.0,
                });
            }
        }
    }

    /// Whole lines, of at most `budget` bytes in all, and nothing if no record is notable.
    pub fn describe(mut self, intent: Option<&Intent>, budget: usize) -> String {
        const TITLE: &str = "Records that stand out:\n";
        self.weigh(intent);
        let mut seen = HashMap::<(&str, &str), u32>::new();
        let mut ranked = Vec::new();
        for record in &self.0 {
            let Some(best) = record.fields.iter().max_by(|a, b| a.worth.total_cmp(&b.worth)) else { continue };
            let repeats = seen.entry((&best.key, &best.value)).or_default();
            if best.worth >= LEAST_CAUSE && *repeats < NAMED_REPEATS {
                ranked.push((best.worth * if *repeats > 0 { SAME_MESSAGE.at(*repeats) } else { 1.0 }, record));
                *repeats += 1;
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut out = TITLE.to_string();
        for (_, record) in ranked.into_iter().take(2 * NAMED_REPEATS as usize) {
            let row = self.row(record);
            if out.len() + row.len() < budget {
                out.extend([&row, "\n"]);
            }
        }
        if out == TITLE { String::new() } else { out }
    }

    fn weigh(&mut self, intent: Option<&Intent>) {
        let (mut columns, mut sizes) = (HashMap::<(&str, &str), Vec<(usize, usize)>>::new(), HashMap::new());
        for (index, record) in self.0.iter().enumerate() {
            *sizes.entry(record.kind.as_str()).or_insert(0) += 1;
            for (at, field) in record.fields.iter().enumerate() {
                columns.entry((&record.kind, &field.key)).or_default().push((index, at));
            }
        }
        let mut worths = Vec::new();
        for ((kind, key), cells) in columns {
            let mut values: Vec<_> =
                cells.iter().map(|(index, at)| self.0[*index].fields[*at].value.as_str()).collect();
            let complaints: Vec<_> = values.iter().map(|value| complaint(key, value)).collect();
            let is_usual = complaints.iter().filter(|worth| **worth > 0.0).count() as u64 > 2 * ROUTINE_KIN;
            let holds_term = |value: &str| intent.is_some_and(|intent| intent.matches(value).next().is_some());
            let matching = values.iter().filter(|value| holds_term(value)).count();
            let is_selective = sizes[kind] >= FEWEST_VALUES && matching * SELECTIVE_ONE_IN <= sizes[kind];
            // A field that few records have is odd too. The padding is bounded, as there may be many such fields.
            values.resize(sizes[kind].clamp(values.len(), values.len() * 2 * FEWEST_VALUES), "");
            for (((cell, value), odd), complaint) in
                cells.into_iter().zip(&values).zip(odd::values(&values)).zip(complaints)
            {
                let wanted = if is_selective && holds_term(value) { BEST_CAUSE } else { 0.0 };
                worths.push((cell, odd + wanted + complaint * if is_usual { COMMON } else { 1.0 }));
            }
        }
        worths.into_iter().for_each(|((index, at), worth)| self.0[index].fields[at].worth = worth);
    }

    /// The record's path and fields, and the first text of each record around it, which is mostly its name.
    fn row(&self, record: &Record) -> String {
        let show = |field: &Field, width| format!("{}={}", field.key, clip(&field.value, width));
        let outer = std::iter::successors(record.parent, |index| self.0[*index].parent);
        let names = outer.filter_map(|index| self.0[index].name()).take(2);
        let names: String = names.map(|name| format!(" (in {})", show(name, LONGEST_OTHER_VALUE))).collect();
        let mut fields: Vec<_> = record.fields.iter().collect();
        fields.sort_by_key(|field| (field.worth < LEAST_CAUSE, !field.value.starts_with('"')));
        let width = |field: &Field| if field.worth < LEAST_CAUSE { LONGEST_OTHER_VALUE } else { LONGEST_NOTABLE_VALUE };
        let name = record.name().map(|name| show(name, width(name)));
        let others =
            fields.into_iter().map(|field| show(field, width(field))).filter(|text| Some(text) != name.as_ref());
        let fields: Vec<_> = name.iter().cloned().chain(others).collect();
        let dot = if record.path.is_empty() || record.path.starts_with('[') { "." } else { "" };
        one_line(&format!("{dot}{}{names}: {}", record.path, fields.join(", ")), LONGEST_ROW)
    }
}

impl Record {
    fn name(&self) -> Option<&Field> {
        let texts = || self.fields.iter().filter(|field| field.value.starts_with('"'));
        let is_name = |field: &&Field| {
            ["name", "path", "file", "title", "id"].iter().any(|end| field.key.to_ascii_lowercase().ends_with(end))
        };
        texts().find(is_name).or(texts().next())
    }
}

/// The strength of a field that reports a failure, by its value or as in `"error": "…"` and `"failures": 2`.
fn complaint(key: &str, value: &str) -> f32 {
    let key = key.rsplit('.').next().unwrap_or(key);
    let signal = markers::read(&format!("{key}: {}", value.trim_matches(['[', ']', '"'])));
    let is_reported = matches!(signal.kind, Kind::Failure | Kind::Verdict) && signal.strength >= STRONG - 1;
    if is_reported && value != "\"\"" { f32::from(signal.strength) } else { 0.0 }
}
