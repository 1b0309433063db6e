//! One query's answer, and its text.

use std::fmt;

use serde::Serialize;

use super::EVENTS_LABEL;
use super::doubt::Nearest;
use crate::knowledge::store::LABEL_BYTES;
use crate::output::{clip, counted, one_line};

#[derive(Debug, Default, Serialize)]
pub struct Answer {
    pub query: String,
    /// How many passages hold any of the query's words.
    pub total: u64,
    /// A word is in so many passages that only the newest of them were counted and ranked.
    pub capped: bool,
    pub weak: bool,
    /// The share of the query, by rarity, that the best hits hold.
    pub coverage: f64,
    /// The words and phrases that occur nowhere.
    pub missing: Vec<String>,
    /// Each word as typed, and what was searched for in its place.
    pub repaired: Vec<(String, String)>,
    /// For a weak match, the words with which to ask again.
    pub nearest: Nearest,
    pub hits: Vec<Hit>,
    /// Lower hits, each with one line of its text.
    pub more: Vec<Hit>,
    /// What hooks recorded of the caller's session, one line an event.
    pub events: Vec<String>,
    /// How many hits were left out because an earlier answer in this reply shows them.
    pub shown_above: usize,
    #[serde(skip)]
    pub(super) names_query: bool,
    #[serde(skip)]
    pub(super) has_words: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Hit {
    pub source: String,
    pub first_line: u64,
    pub last_line: u64,
    pub title: String,
    pub text: String,
    pub stored_at: i64,
    /// The time, in a timeline, and the mark on fetched text.
    #[serde(rename = "note", skip_serializing_if = "String::is_empty")]
    pub(super) marks: String,
}

impl Answer {
    fn write_first_line(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.total {
            0 if !self.events.is_empty() => write!(out, "{}", counted(self.events.len() as u64, "matching event"))?,
            0 if self.has_words => write!(out, "no results")?,
            0 => write!(out, "no results: only words are indexed; ctx_read with `pattern` finds symbols")?,
            total => {
                let weak = if self.weak { "weak match: " } else { "" };
                let newest = if self.capped { "the newest " } else { "" };
                let shown = self.hits.len() + self.more.len();
                write!(out, "{weak}{shown} of {newest}{}", counted(total, "matching passage"))?;
            }
        }
        if self.shown_above > 0 {
            write!(out, ", {} shown above", self.shown_above)?;
        }
        if !self.repaired.is_empty() {
            let changes: Vec<_> = self.repaired.iter().map(|(typed, meant)| format!("{meant} for {typed}")).collect();
            write!(out, "; searched {}", changes.join(", "))?;
        }
        if !self.missing.is_empty() {
            write!(out, "; found nowhere: {}", clip(&self.missing.join(", "), 120))?;
        }
        Ok(())
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.names_query {
            writeln!(out, "## {}", one_line(&self.query, 100))?;
        }
        self.write_first_line(out)?;
        if self.weak {
            write!(out, "\nAsk again in the text's own words.")?;
        }
        for (name, words, between) in [("headings", &self.nearest.headings, "; "), ("terms", &self.nearest.terms, ", ")]
        {
            if !words.is_empty() {
                write!(out, " Nearest {name}: {}.", words.join(between))?;
            }
        }
        if !self.events.is_empty() {
            write!(out, "\n--- {}\n{}", EVENTS_LABEL, self.events.join("\n"))?;
        }
        self.hits.iter().try_for_each(|hit| hit.fmt(out))?;
        for (index, first) in self.more.iter().enumerate() {
            let is_beside = |other: &&Hit| other.source == first.source;
            if !self.more[..index].iter().any(|earlier| is_beside(&earlier)) {
                out.write_str(&first.list_heading())?;
                self.more.iter().filter(is_beside).try_for_each(|hit| out.write_str(&hit.list_line()))?;
            }
        }
        Ok(())
    }
}

impl Hit {
    /// What stands above the lower hits of this one's source.
    pub(super) fn list_heading(&self) -> String {
        format!("\n--- more in {}{}", clip(&self.source, LABEL_BYTES), self.marks)
    }

    pub(super) fn list_line(&self) -> String {
        let title = if self.title.is_empty() { String::new() } else { format!(" ({})", one_line(&self.title, 40)) };
        format!("\nlines {}-{}{title}: {}", self.first_line, self.last_line, self.text)
    }
}

impl fmt::Display for Hit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let source = clip(&self.source, LABEL_BYTES);
        write!(out, "\n--- {source} lines {}-{}{}", self.first_line, self.last_line, self.marks)?;
        if !self.title.is_empty() {
            write!(out, ": {}", clip(&self.title, 140))?;
        }
        write!(out, "\n{}", self.text)
    }
}
