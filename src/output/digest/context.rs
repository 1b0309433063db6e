//! Which neighbours a line needs in order to be understood, each with a share of the line's own worth.
//!
//! A diagnostic is whole with its message, its place, the innermost frame outside libraries, the values that it
//! compares and the name of its test or file. A verdict is explained by what came before it.

use super::form::{self, Form};
use super::margin;
use super::markers::Kind;
use super::steps::is_command;
use super::survey::Entry;
use super::weights::*;

/// No diagnostic is followed for more lines than this.
const LONGEST_BLOCK: usize = 500;
/// A loop prints no more lines than this for one file.
const LONGEST_ROUND: usize = 12;
/// A status within this many lines of an earlier one only repeats it.
const ECHO: u64 = 150;

pub type Neighbours = Vec<(usize, f32)>;

pub fn around(entries: &[Entry<'_>], anchor: usize) -> Neighbours {
    let mut neighbours = Vec::new();
    after(entries, anchor, &mut neighbours);
    if entries[anchor].kind == Kind::Verdict {
        neighbours.iter_mut().for_each(|(_, share)| *share *= AFTER_VERDICT);
        lead_up(entries, anchor, &mut neighbours);
    } else {
        let is_named = headings(entries, anchor, &mut neighbours);
        before(entries, anchor, is_named, &mut neighbours);
        neighbours.extend(subject(entries, anchor).map(|index| (index, SUBJECT)));
        if entries[anchor].is_strong_failure() {
            interruption(entries, anchor, &mut neighbours);
        }
    }
    neighbours
}

/// The lines in one direction that are not blank, for as long as no line is missing between them.
fn walk<'a>(entries: &'a [Entry<'a>], anchor: usize, step: isize) -> impl Iterator<Item = (usize, &'a Entry<'a>)> {
    let number = entries[anchor].line.number;
    let neighbours = (1..=LONGEST_BLOCK as isize).map_while(move |distance| {
        let index = anchor.checked_add_signed(distance * step)?;
        let entry = entries.get(index)?;
        (entry.line.number.abs_diff(number) == distance as u64).then_some((index, entry))
    });
    neighbours.filter(|(_, entry)| entry.form != Form::Blank)
}

/// The shares that the next frame, place, line of source and compared value of one diagnostic get.
struct Parts {
    frame: Fade,
    place: Fade,
    source: Fade,
    label: Fade,
    comparison: Fade,
    is_in_library: bool,
}

impl Parts {
    fn new() -> Self {
        Self {
            frame: OWN_FRAME,
            place: PLACE,
            source: FAILING_SOURCE,
            label: LABEL,
            comparison: COMPARISON,
            is_in_library: false,
        }
    }

    /// `None` for plain text, whose share depends on where it stands.
    fn share(&mut self, entry: &Entry<'_>) -> Option<f32> {
        if let Form::Frame { is_own } = entry.form {
            self.is_in_library = !is_own;
        }
        Some(match entry.form {
            Form::Text | Form::Title => return None,
            Form::Frame { is_own: true } => self.frame.take(),
            Form::Place if !form::is_in_library(entry.body) => self.place.take(),
            Form::FailingSource if !self.is_in_library => self.source.take(),
            Form::Label if !self.is_in_library => self.label.take(),
            Form::Comparison => self.comparison.take(),
            _ => 0.0,
        })
    }
}

fn after(entries: &[Entry<'_>], anchor: usize, neighbours: &mut Neighbours) {
    let head = &entries[anchor];
    if form::is_banner(head.body) {
        // The report's findings come last, and bring their own frames.
        let report = walk(entries, anchor, 1).take_while(|(_, entry)| !form::is_banner(entry.body));
        return neighbours.extend(
            report.filter(|(_, entry)| entry.body.starts_with("E  ")).map(|(index, _)| (index, MESSAGE.first)).take(1),
        );
    }
    let (mut parts, mut message, mut following) = (Parts::new(), MESSAGE, FOLLOWING);
    let (mut is_announced, mut is_in_diff) = (form::announces(head.body) || head.form == Form::Title, false);
    // The layout of the items of a list that the report announced.
    let mut list = None;
    for (index, entry) in walk(entries, anchor, 1) {
        list = if is_announced { Some(entry.layout) } else { list.filter(|layout| *layout == entry.layout) };
        is_announced |= list.is_some();
        let is_under = entry.indent > head.indent;
        let is_note = entry.body.contains("note:") || entry.body.contains("help:");
        let is_next_report = !is_under && (entry.form == Form::Title || entry.kind == Kind::Warning && !is_note);
        let is_routine = entry.is_routine() && !is_announced && entry.strength == 0;
        // A list of commands or files can look like a diff.
        let is_plain = entry.form == Form::Text || entry.form == Form::Comparison && entry.kin > 4 * ROUTINE_KIN;
        let is_back_to_routine =
            is_routine && is_plain && !is_in_diff && (!is_under || is_unrelated(entries, anchor, entry));
        if entry.has_passed() || is_command(entry) || is_next_report || is_back_to_routine || is_sibling(head, entry) {
            break;
        }
        let share = parts.share(entry).unwrap_or_else(|| match is_under || is_announced {
            true if is_in_diff && !is_announced => message.first * UNCHANGED,
            true if is_routine => message.take() * ROUTINE_NEIGHBOUR,
            true => message.take(),
            false => following.take(),
        });
        neighbours.push((index, share));
        if let Form::Frame { is_own: true } = entry.form
            && form::is_go_frame(entry.body)
        {
            neighbours.push((index - 1, share * MESSAGE.first));
        }
        let is_another = entry.is_strong_failure() && !is_under && entry.form == Form::Text;
        if is_another && index > anchor + 1 || following.first < UNCHANGED * FOLLOWING.first / 2.0 {
            break;
        }
        is_in_diff = entry.body.trim_start().starts_with(['+', '-']) && entry.form == Form::Comparison
            || entry.body.trim_start().starts_with("@@ -")
            || is_in_diff && entry.form != Form::Source && entry.indent > 0;
        is_announced = form::announces(entry.body) && !is_in_diff && !entry.is_incidental();
        if is_announced {
            // A report may hold several stacks, such as where memory was used and where it was freed.
            parts.frame.first = parts.frame.first.max(OWN_FRAME.at(1));
        }
    }
}

/// Whether both lines are whole diagnostics in one tool's list, so that neither explains the other.
fn is_sibling(head: &Entry<'_>, entry: &Entry<'_>) -> bool {
    let is_listed = |entry: &Entry<'_>| entry.is_finding() || entry.is_strong_failure() && entry.form == Form::Text;
    head.indent == entry.indent
        && (head.is_finding() && entry.is_finding() || is_listed(head) && is_listed(entry) && entry.is_routine())
}

/// For a complaint that names no file: the routine line that last said which file the run was working on.
fn subject(entries: &[Entry<'_>], anchor: usize) -> Option<usize> {
    let head = &entries[anchor];
    if head.kind != Kind::Failure || form::names_file(head.body) || margin::after_clock(&head.line.text).is_some() {
        return None;
    }
    let is_of_loop = |entry: &Entry<'_>| entry.kin > RARE_WORD && entry.kind == Kind::Plain && entry.form == Form::Text;
    let mut round = walk(entries, anchor, -1).take(LONGEST_ROUND).take_while(|(_, entry)| is_of_loop(entry));
    round.find(|(_, entry)| form::names_file(entry.body)).map(|(index, _)| index)
}

/// What a failed test or step printed: the lines between it and the run's return to its routine, the last first.
fn interruption(entries: &[Entry<'_>], anchor: usize, neighbours: &mut Neighbours) {
    let routine: Vec<_> = walk(entries, anchor, -1).take(2).filter(|(_, above)| above.is_routine()).collect();
    let resumes =
        |entry: &Entry<'_>| routine.iter().any(|(_, above)| above.layout == entry.layout && entry.is_routine());
    let Some((end, _)) = walk(entries, anchor, 1).find(|(_, entry)| resumes(entry)) else { return };
    let is_news =
        |index: &usize| !entries[*index].is_routine() && matches!(entries[*index].form, Form::Text | Form::Comparison);
    let mut share = INTERRUPTION;
    neighbours.extend((anchor + 1..end).rev().filter(is_news).map(|index| (index, share.take())));
}

/// Whether lines like this one also come before the anchor, so that its indent does not tie it to the anchor.
fn is_unrelated(entries: &[Entry<'_>], anchor: usize, entry: &Entry<'_>) -> bool {
    walk(entries, anchor, -1).take(2).any(|(_, above)| above.layout == entry.layout)
}

/// Adds the names under which the line is indented, and the title of its report. Says whether there was any.
fn headings(entries: &[Entry<'_>], anchor: usize, neighbours: &mut Neighbours) -> bool {
    let (head, known) = (&entries[anchor], neighbours.len());
    let (mut depth, mut heading, mut wants_title) = (head.indent, HEADING, head.form != Form::Title);
    for (index, entry) in walk(entries, anchor, -1) {
        let is_outer = entry.indent < depth && matches!(entry.form, Form::Text | Form::Title | Form::Place);
        if is_outer || wants_title && entry.form == Form::Title && entry.indent <= depth {
            if !entry.has_passed() {
                neighbours.push((index, heading.take()));
            }
            depth = entry.indent;
        }
        wants_title &= entry.form != Form::Title && !entry.has_passed() && entry.kind != Kind::Verdict;
        if depth == 0 && !wants_title {
            break;
        }
    }
    neighbours.len() > known
}

fn before(entries: &[Entry<'_>], anchor: usize, is_named: bool, neighbours: &mut Neighbours) {
    let head = &entries[anchor];
    let has_place_below = entries.get(anchor + 1).is_some_and(|below| below.body.trim_start().starts_with("--> "));
    if head.form == Form::Title || has_place_below {
        return;
    }
    // A line that names nothing itself, and is like others, is told from them by the line above.
    let needs_name = !is_named && head.repeats > 1 && margin::after_clock(&head.line.text).is_none();
    let (mut parts, mut message, mut preceding) = (Parts::new(), MESSAGE, PRECEDING);
    // Python prints the innermost frame last, just above the exception. Any other frames belong to an earlier error.
    let is_python = |entry: &Entry<'_>| entry.body.contains("File \"") || entry.body.contains(".py:");
    // One row of a table, or one event of a log, does not explain the next.
    let is_peer = |entry: &Entry<'_>| entry.layout == head.layout || margin::after_clock(&entry.line.text).is_some();
    for (index, entry) in walk(entries, anchor, -1) {
        let is_adjacent = index + 1 == anchor;
        if entry.has_passed() || entry.kind == Kind::Warning || entry.form == Form::Title || is_sibling(head, entry) {
            break;
        }
        let share = match entry.form {
            Form::Frame { .. } if !is_python(entry) => break,
            Form::FailingSource if index > 0 && entries[index - 1].form == Form::Frame { is_own: false } => 0.0,
            Form::FailingSource => parts.source.take(),
            Form::Text if is_adjacent && needs_name => HEADING.first,
            // Some runners print a test's messages, indented, before its result.
            Form::Text if entry.indent > head.indent && entry.strength > 0 => message.take(),
            Form::Text | Form::Comparison if entry.is_routine() && (!is_adjacent || is_peer(entry)) => break,
            Form::Text | Form::Comparison => preceding.take(),
            _ => parts.share(entry).unwrap_or_default(),
        };
        neighbours.push((index, share));
        if entry.is_strong_failure() && !entry.is_incidental() || preceding.first < PRECEDING.at(2) {
            break;
        }
    }
}

fn lead_up(entries: &[Entry<'_>], verdict: usize, neighbours: &mut Neighbours) {
    let number = entries[verdict].line.number;
    let earlier = || entries[..verdict].iter().rev().map(|entry| (number - entry.line.number, entry));
    let is_echo = earlier().take_while(|(back, _)| *back < ECHO).any(|(_, entry)| entry.line.signal.is_exit_status());
    let in_step = earlier().take_while(|(back, entry)| *back < REACH && !is_command(entry));
    let has_cause = in_step.into_iter().any(|(_, entry)| entry.is_strong_failure() && !entry.is_incidental());
    let scale = if is_echo || has_cause { EXPLAINED } else { 1.0 };
    let is_short_step = walk(entries, verdict, -1).take(SHORT_STEP).any(|(_, entry)| is_command(entry));
    let (mut lead, least) = (LEAD_UP, if is_short_step && !is_echo { IN_SHORT_STEP } else { 0.0 });
    let mut doing = LAST_ROUTINE;
    for (index, entry) in walk(entries, verdict, -1) {
        let is_bookkeeping = !entry.body.contains(' ') && entry.repeats > 2;
        match entry.kind {
            Kind::StepSucceeded => break,
            Kind::Verdict => {}
            _ if is_bookkeeping => {}
            _ if entry.is_incidental() || entry.form == Form::Decoration => _ = lead.take(),
            // With no cause in sight, the last routine lines at least say what the run was doing.
            _ if entry.is_routine() && !is_echo && !has_cause => neighbours.push((index, doing.take())),
            _ if entry.is_routine() => _ = lead.take(),
            Kind::Warning => neighbours.push((index, least.max(lead.take() * EXPLAINED))),
            _ => neighbours.push((index, least.max(lead.take() * scale))),
        }
        if is_command(entry) {
            break;
        }
    }
}
