//! Which neighbours a line needs in order to be understood, and how much.
//!
//! A diagnostic goes on for as long as its lines are indented under it or begin as continuations do. A verdict is
//! explained by what came before it. Each weight is a share of the line's own worth.

use std::collections::HashMap;

use super::markers::{Kind, STRONG};
use super::sample::{Line, Sample};

const LONGEST_BLOCK: usize = 100;
const SHORT_STEP: usize = 40;
/// A template that occurs more often than this is part of the run's routine.
const ROUTINE: u64 = 8;
/// For the innermost frames outside libraries.
const FRAME_SHARES: [f32; 3] = [0.8, 0.55, 0.45];
/// Most diagnostics have made their point by this many lines.
const GIST: usize = 6;
const CONTINUATIONS: [&str; 18] = [
    "|",
    "+",
    "-",
    ">",
    "^",
    "=",
    "E ",
    "#",
    "note",
    "help",
    "expected",
    "actual",
    "got",
    "received",
    "left",
    "right",
    "caused by",
    "but",
];
const LIBRARY_PATHS: [&str; 14] = [
    "node:",
    "node_modules",
    "(internal/",
    "site-packages",
    "dist-packages",
    "/lib/python",
    "<frozen",
    "/rustc/",
    "java.base",
    "org.junit",
    "reflect.",
    "/gems/",
    "/go/src/runtime",
    "/src/testing/",
];
const RUST_LIBRARY: [&str; 6] = ["core::", "std::", "alloc::", "__rustc::", "<core::", "<fn("];

pub struct Context<'a> {
    lines: &'a [&'a Line],
    sample: &'a Sample,
    shapes: HashMap<Shape<'a>, u64>,
    is_pytest_source: Vec<bool>,
}

/// A line's first word, last word and number of words. Progress lines that name different things still share these.
type Shape<'a> = (&'a str, &'a str, usize);

impl<'a> Context<'a> {
    pub fn new(lines: &'a [&'a Line], sample: &'a Sample) -> Self {
        let mut shapes = HashMap::new();
        lines.iter().filter_map(|line| shape(line)).for_each(|shape| *shapes.entry(shape).or_default() += 1);
        Self { lines, sample, shapes, is_pytest_source: pytest_source(lines).collect() }
    }

    pub fn around(&self, anchor: usize) -> Vec<(usize, f32)> {
        let mut weights = Vec::new();
        if self.lines[anchor].signal.kind == Kind::Verdict {
            self.lead_up(anchor, &mut weights);
        } else {
            self.before(anchor, &mut weights);
        }
        self.after(anchor, &mut weights);
        weights
    }

    /// The neighbours in one direction that are not blank, for as long as no line is missing between them.
    fn walk(&self, anchor: usize, step: isize) -> impl Iterator<Item = (usize, &Line)> {
        let number = self.lines[anchor].number;
        let neighbours = (1..=LONGEST_BLOCK as isize).map_while(move |distance| {
            let index = anchor.checked_add_signed(distance * step)?;
            let line = *self.lines.get(index)?;
            (line.number.abs_diff(number) == distance as u64).then_some((index, line))
        });
        neighbours.filter(|(_, line)| !body(&line.text).is_empty())
    }

    fn is_routine(&self, line: &Line) -> bool {
        matches!(line.signal.kind, Kind::Passed | Kind::StepSucceeded)
            || self.sample.repeats(line) > ROUTINE
            || shape(line).is_some_and(|shape| self.shapes[&shape] > 4 * ROUTINE)
    }

    fn after(&self, anchor: usize, weights: &mut Vec<(usize, f32)>) {
        let head = self.lines[anchor];
        if head.text.contains("most recent call last") {
            let raised = self.walk(anchor, 1).find(|(_, line)| indent(&line.text) <= indent(&head.text));
            if let Some((index, _)) = raised {
                weights.push((index, 1.0));
                self.before(index, weights);
                return;
            }
        }
        let (mut weight, mut frames) = (if head.signal.kind == Kind::Verdict { 0.75 } else { 1.0 }, 0);
        let mut is_announced = announces(head);
        for (index, line) in self.walk(anchor, 1) {
            let text = body(&line.text).trim_start();
            let is_under = indent(&line.text) > indent(&head.text);
            let continues = is_under || CONTINUATIONS.iter().any(|start| starts_with_ignoring_case(text, start));
            let is_next_item = matches!(line.signal.kind, Kind::Passed | Kind::StepSucceeded)
                || !is_under && line.signal.kind == Kind::Warning && !starts_with_ignoring_case(text, "note");
            let is_pytest_source = head.text.starts_with("___") && line.text.starts_with("    ");
            if is_next_item || is_pytest_source || !continues && !is_announced && self.is_routine(line) {
                break;
            }
            if is_frame(text) {
                let is_own = !is_library(text);
                let share = FRAME_SHARES.get(frames).filter(|_| is_own).unwrap_or(&0.2);
                frames += usize::from(is_own);
                weights.push((index, weight * share));
                weight *= 0.97;
                continue;
            }
            weight *= match (is_announced, continues) {
                _ if index > anchor + GIST && continues => 0.89,
                (true, _) => 0.97,
                (false, true) => 0.93,
                (false, false) => 0.78,
            };
            let is_filler = !text.contains(char::is_alphanumeric) || self.is_routine(line) && !is_announced;
            weights.push((index, if is_filler { weight * 0.7 } else { weight }));
            is_announced = announces(line);
        }
    }

    fn before(&self, anchor: usize, weights: &mut Vec<(usize, f32)>) {
        let head = self.lines[anchor];
        let (mut weight, mut depth, mut heading_weight) = (1.0, indent(&head.text), 0.9);
        let mut is_adjacent = true;
        for (index, line) in self.walk(anchor, -1) {
            let line_indent = indent(&line.text);
            if line_indent < depth && line.signal.kind != Kind::Passed {
                // A file's or a suite's name, under which the line is indented.
                weights.push((index, if self.is_routine(line) { heading_weight / 2.0 } else { heading_weight }));
                (depth, heading_weight) = (line_indent, heading_weight * 0.85);
            }
            // Python prints the innermost frame last, just above the exception.
            let is_trace = line_indent > indent(&head.text) && head.signal.kind != Kind::Warning;
            let is_in_trace = is_trace && self.walk(anchor, -1).take(4).any(|(_, line)| line.text.contains("File \""));
            is_adjacent &= is_in_trace || !self.is_routine(line) && line.signal.kind != Kind::Warning;
            weight *= if is_in_trace || announces(line) { 0.9 } else { 0.68 };
            if is_adjacent {
                weights.push((index, weight));
            } else if depth == 0 {
                break;
            }
        }
    }

    fn lead_up(&self, verdict: usize, weights: &mut Vec<(usize, f32)>) {
        let mut weight = if self.is_echo(verdict) { 0.6 } else { 1.0 };
        // The whole output of a short step is worth showing.
        let is_short_step = self.walk(verdict, -1).take(SHORT_STEP).any(|(_, line)| is_command(line));
        let least = if is_short_step { weight * 0.45 } else { 0.0f32 };
        for (index, line) in self.walk(verdict, -1) {
            let is_bookkeeping = !line.text.contains(' ') && self.sample.repeats(line) > 2;
            match line.signal.kind {
                Kind::StepSucceeded => break,
                Kind::Verdict => weight *= 0.99,
                _ if is_bookkeeping => {}
                _ if self.is_pytest_source[index] => weight *= 0.95,
                _ if self.is_routine(line) || is_quoted_source(&line.text) || is_frame(&line.text) => weight *= 0.95,
                kind => {
                    // Once a cause is in sight, it brings its own context.
                    weight *= if line.signal.strength >= STRONG { 0.8 } else { 0.94 };
                    weights.push((index, least.max(if kind == Kind::Warning { weight * 0.6 } else { weight })));
                }
            }
            if is_command(line) {
                break;
            }
        }
    }

    /// Whether the verdict only repeats an earlier exit status, so that what leads up to it is the cleaning up.
    fn is_echo(&self, verdict: usize) -> bool {
        let number = self.lines[verdict].number;
        let earlier = self.lines[..verdict].iter().rfind(|line| line.signal.is_exit_status());
        earlier.is_some_and(|earlier| number - earlier.number < 150 || self.sample.line_count() - number < 3)
    }
}

/// A command as a CI log echoes it.
pub fn is_command(line: &Line) -> bool {
    line.text.starts_with("$ ")
}

fn shape(line: &Line) -> Option<Shape<'_>> {
    let mut words = body(&line.text).split_ascii_whitespace().filter(|word| word.contains(char::is_alphabetic));
    Some((words.next()?, words.next_back()?, words.count())).filter(|_| line.signal.strength == 0)
}

/// Whether the line only introduces the next one.
fn announces(line: &Line) -> bool {
    line.text.ends_with([':', '{', '(', '[', ',']) || line.text.ends_with("|-")
}

/// The line without a tag that a build tool puts before every line, such as `[info]`.
fn body(text: &str) -> &str {
    let tagged = text.strip_prefix('[').and_then(|rest| rest.split_once(']')).filter(|(tag, _)| tag.len() < 24);
    tagged.map_or(text, |(_, rest)| rest.strip_prefix(' ').unwrap_or(rest))
}

pub fn indent(text: &str) -> usize {
    body(text).bytes().map_while(|byte| [(b' ', 1), (b'\t', 8)].iter().find(|blank| blank.0 == byte)).map(|b| b.1).sum()
}

pub fn is_frame(line: &str) -> bool {
    let text = body(line).trim_start();
    ["at ", "from /", "File \"", "... "].iter().any(|start| text.starts_with(start))
        || text.contains(":in ") && !text.contains("': ")
        || text.strip_prefix('#').is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
        || text.contains(" (node:")
        || rust_function(text).is_some()
}

/// The function in a numbered frame of a Rust backtrace, such as `4: app::load`.
fn rust_function(text: &str) -> Option<&str> {
    let (number, function) = text.split_once(": ")?;
    let is_path = function.starts_with('<') || function.split(' ').next()?.contains("::");
    (is_path && number.parse::<u16>().is_ok()).then_some(function)
}

/// A line of source in a compiler's margin, or the marks under it.
pub fn is_quoted_source(line: &str) -> bool {
    body(line).trim_start_matches(|letter: char| letter == ' ' || letter.is_ascii_digit()).starts_with(['|', '^'])
}

/// For each line, whether it is source in a report of pytest, which quotes each function of the stack up to the failing
/// line and marks what matters with `>` and `E`.
pub fn pytest_source(lines: &[&Line]) -> impl Iterator<Item = bool> {
    lines.iter().scan(false, |is_in_report, line| {
        if ["___", "===", "---"].iter().any(|rule| line.text.starts_with(rule)) {
            *is_in_report = line.text.starts_with("___") && line.text.contains("_ ");
        }
        Some(*is_in_report && line.text.starts_with("    "))
    })
}

fn is_library(text: &str) -> bool {
    let is_standard = |function: &str| RUST_LIBRARY.iter().any(|start| function.starts_with(start));
    LIBRARY_PATHS.iter().any(|path| text.contains(path)) || rust_function(text).is_some_and(is_standard)
}

fn starts_with_ignoring_case(text: &str, start: &str) -> bool {
    text.get(..start.len()).is_some_and(|text| text.eq_ignore_ascii_case(start))
}
