//! The shape of JSON and JSON Lines: each path with its types, count and values. No tree of the data is built.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::values::Values;
use super::{Opening, Summary};
use crate::output::digest::weights::WIDE;
use crate::output::size::counted;

/// Further keys of one object are taken for data, and share the path `*`.
const MOST_KEYS: usize = 60;
const MOST_PATHS: usize = 5000;
const TYPES: [&str; 6] = ["object", "array", "string", "number", "boolean", "null"];

#[derive(Clone, Copy)]
enum Type {
    Object,
    Array,
    String,
    Number,
    Boolean,
    Null,
}

#[derive(Default)]
struct Shape {
    counts: [u64; TYPES.len()],
    values: Values,
    keys: Vec<(String, Shape)>,
    items: Option<Box<Shape>>,
}

pub fn fits(probe: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(probe).into_iter::<IgnoredAny>();
    probe.trim_start().starts_with(['{', '['])
        && values.by_ref().take(3).all(|value| value.err().is_none_or(|e| e.is_eof()))
}

/// Whether the line looks like JSON, and is too long for a digest to show.
pub fn is_long_line(line: &str) -> bool {
    line.len() > 2 * WIDE && (line.starts_with("{\"") || line.starts_with("[{\""))
}

pub fn is_lines(text: &str) -> bool {
    let mut lines = text.lines().filter(|line| !line.trim().is_empty());
    lines.next().zip(lines.next()).is_some_and(|(first, _)| serde_json::from_str::<IgnoredAny>(first).is_ok())
}

pub fn summarize(opening: &Opening) -> Summary {
    let (text, mut root, mut paths) = (opening.text(), Shape::default(), 0);
    let mut read = |text: &str| {
        let mut parser = serde_json::Deserializer::from_str(text);
        loop {
            Reader { shape: &mut root, paths: &mut paths }.deserialize(&mut parser)?;
            if parser.end().is_ok() {
                return Ok::<_, serde_json::Error>(());
            }
        }
    };
    let mut title;
    if is_lines(text) {
        let records = || opening.whole_lines().lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
        let invalid: Vec<_> = records().filter(|(_, line)| read(line).is_err()).map(|(index, _)| index).collect();
        title = format!("JSON Lines, {}", counted((records().count() - invalid.len()) as u64, "record"));
        if let Some(first) = invalid.first() {
            let (count, first) = (counted(invalid.len() as u64, "line"), opening.line_number(*first));
            title += &format!("; not JSON: {count}, first at line {first}");
        }
    } else {
        title = "JSON".to_string();
        if let Some(error) = read(text).err().filter(|error| !(opening.is_cut && error.is_eof())) {
            let line = opening.line_number(error.line().saturating_sub(1));
            title += &format!(", readable only up to line {line}, column {}", error.column());
        }
    }
    let mut rows = Vec::new();
    root.list("", 0, &mut rows);
    Summary { title, rows }
}

impl Shape {
    fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    fn list(&self, path: &str, depth: usize, rows: &mut Vec<(usize, String)>) {
        let types: Vec<_> = TYPES.iter().zip(self.counts).filter(|(_, count)| *count > 0).collect();
        let name =
            |(name, count): &(&&str, u64)| if *count > 1 { format!("{name} ×{count}") } else { name.to_string() };
        let mut row = format!("{}: ", if path.is_empty() { "." } else { path });
        row += &types.iter().map(name).collect::<Vec<_>>().join(", ");
        if self.counts[Type::Array as usize] > 0 {
            row += &format!(" of {}", counted(self.items.as_ref().map_or(0, |items| items.count()), "item"));
        }
        let values = self.values.describe();
        rows.push((depth, if values.is_empty() { row } else { format!("{row}; {values}") }));
        for (key, shape) in &self.keys {
            shape.list(&format!("{path}.{key}"), depth + 1, rows);
        }
        if let Some(items) = self.items.as_ref().filter(|items| items.count() > 0) {
            items.list(&format!("{}[]", if path.is_empty() { "." } else { path }), depth, rows);
        }
    }
}

/// Adds one value to a shape. The parser refuses nesting deeper than 128, which bounds the recursion.
struct Reader<'a> {
    shape: &'a mut Shape,
    paths: &'a mut usize,
}

impl Reader<'_> {
    fn saw(&mut self, kind: Type) -> &mut Values {
        self.shape.counts[kind as usize] += 1;
        &mut self.shape.values
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_unit<E>(mut self) -> Result<(), E> {
        self.saw(Type::Null);
        Ok(())
    }

    fn visit_bool<E>(mut self, value: bool) -> Result<(), E> {
        self.saw(Type::Boolean).add(if value { "true" } else { "false" });
        Ok(())
    }

    fn visit_i64<E>(mut self, value: i64) -> Result<(), E> {
        self.saw(Type::Number).add_number(value as f64, &value.to_string());
        Ok(())
    }

    fn visit_u64<E>(mut self, value: u64) -> Result<(), E> {
        self.saw(Type::Number).add_number(value as f64, &value.to_string());
        Ok(())
    }

    fn visit_f64<E>(mut self, value: f64) -> Result<(), E> {
        self.saw(Type::Number).add_number(value, &format!("{value:?}"));
        Ok(())
    }

    fn visit_str<E>(mut self, value: &str) -> Result<(), E> {
        self.saw(Type::String).add(value);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<(), A::Error> {
        self.saw(Type::Array);
        let items = self.shape.items.get_or_insert_default();
        while array.next_element_seed(Reader { shape: items, paths: self.paths })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<(), A::Error> {
        self.saw(Type::Object);
        let keys = &mut self.shape.keys;
        while let Some(key) = object.next_key::<String>()? {
            let find = |wanted: &str| keys.iter().position(|(known, _)| known == wanted);
            let is_full = keys.len() >= MOST_KEYS;
            let index = match find(&key).or_else(|| find("*").filter(|_| is_full)) {
                Some(index) => index,
                None if *self.paths >= MOST_PATHS => {
                    object.next_value::<IgnoredAny>()?;
                    continue;
                }
                None => {
                    *self.paths += 1;
                    keys.push((if is_full { "*".into() } else { key }, Shape::default()));
                    keys.len() - 1
                }
            };
            object.next_value_seed(Reader { shape: &mut keys[index].1, paths: self.paths })?;
        }
        Ok(())
    }
}
