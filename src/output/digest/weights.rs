//! Every tuned number of a digest, in one table. The strengths of single phrases are in `markers/phrases.txt`.
//!
//! A *worth* runs from 0 to about 10. A *share* multiplies one. After a change, `cargo test --lib corpus` scores the
//! logs in `tests/corpus`.

// What is shown, and how much of it.

/// In a failed run, worths are scaled so that the best cause has this one.
pub const BEST_CAUSE: f32 = 10.0;
/// Weak evidence is scaled up by no more than this.
pub const MOST_SCALING: f32 = 1.6;
/// No line is shown for less.
pub const LEAST_WORTH: f32 = 2.6;
/// In a failed run, no line is shown as a cause for less.
pub const LEAST_CAUSE: f32 = 3.6;
/// Lines that rank below this may fill only `ORDINARY_PERCENT` of the budget.
pub const HIGH_RANK: f32 = 3.8;
pub const ORDINARY_PERCENT: usize = 72;
/// The neighbours of a cause of `TOP_RANK` are shown down to this worth, within `SPARE_PERCENT` of the budget.
pub const LEAST_DETAIL: f32 = 1.8;
pub const SPARE_PERCENT: usize = 60;
/// Within that percentage, such a cause is shown at this width, and a gap beside it is closed if its lines are no
/// longer than `SMALL_GAP` in all.
pub const WIDEST: usize = 1000;
pub const SMALL_GAP: usize = 100;
/// From this rank on a line is shown at `WIDE`, from `HIGH_RANK` at `MEDIUM`, and else at `NARROW`, in bytes.
pub const TOP_RANK: f32 = 7.0;
pub const WIDE: usize = 520;
pub const MEDIUM: usize = 320;
pub const NARROW: usize = 180;
/// The percentage of the budget for a view: after a failure, beside an intent's matches, and otherwise.
pub const VIEW_PERCENT: [usize; 3] = [15, 35, 65];
/// The percentage of the budget for the notable records of JSON.
pub const RECORDS_PERCENT: usize = 50;

// Which lines are routine, and which are odd.

/// A line with more kin than this is part of the run's routine.
pub const ROUTINE_KIN: u64 = 12;
/// A word in no more lines than this is rare.
pub const RARE_WORD: u64 = 4;
/// A line is odd if this share of its words is rare.
pub const ODD_NOVELTY: f32 = 0.5;
/// Where this share of all lines is routine, any other line is odd.
pub const UNIFORM: f32 = 0.9;
/// The worth of the only odd line. It halves when there are `ODD_LINES_TO_HALVE`.
pub const ODD_LINE: f32 = 7.5;
pub const ODD_LINES_TO_HALVE: f32 = 15.0;
/// The worth of an odd line with at most one other within `LONE_STRETCH` lines, however varied the rest of the log.
pub const LONE_ODD_LINE: f32 = 3.8;
pub const LONE_STRETCH: usize = 30;
/// A row with a rare value in a column of few values, and one with a number far from the rest.
pub const ODD_VALUE: f32 = 8.0;
pub const ODD_NUMBER: f32 = 5.5;
/// A value is rare if at most one row in this many has it.
pub const RARE_VALUE_ONE_IN: usize = 40;
/// A column has few values if the common ones fill this share of it.
pub const FEW_VALUES: f32 = 0.85;

// The worth of a line with a marker, which starts from the marker's strength.

/// The strength of the line that ends a Python traceback.
pub const RAISED: u8 = 9;
/// The least for a line such as `a.py:3:1: unused import` in a failed run, so that each kind of them is shown once.
pub const FINDING: f32 = 3.6;
/// Added to a warning in a run that succeeded.
pub const WARNING_IN_SUCCESS: f32 = 2.0;
/// The share for a weak marker when nothing failed and the intent is not about failure.
pub const UNSOUGHT: f32 = 0.7;
/// The share for a line that has up to so many kin, and for one with more.
pub const RARITY: [(u64, f32); 4] = [(1, 1.0), (4, 0.95), (12, 0.88), (50, 0.7)];
pub const COMMON: f32 = 0.6;
/// The further share for a weak marker in a routine line, such as a test's name.
pub const WEAK_AND_ROUTINE: f32 = 0.6;
/// The share for a line without one rare word.
pub const FAMILIAR: f32 = 0.85;
/// Of a line's marker and its oddness, the lesser adds this share of itself.
pub const SECOND_SIGN: f32 = 0.25;
pub const ON_STDERR: f32 = 1.1;
/// The share for a frame, quoted source, advice or the inside of a warning, where an alarming word is chance.
pub const INCIDENTAL: f32 = 0.25;
/// The share for what a passing test printed, and for an error inside a library.
pub const CHATTER: f32 = 0.45;
pub const IN_LIBRARY: f32 = 0.8;
/// The share for a line that only carries on the report above it.
pub const CARRIED_ON: f32 = 0.6;
/// Errors within `BURST` lines of each other are a burst. The first is the likely cause: each gets `IN_BURST`, plus a
/// bonus that fades from one to the next.
pub const BURST: u64 = 30;
pub const IN_BURST: f32 = 0.9;
pub const FIRST_IN_BURST: Fade = Fade { first: 0.25, next: 0.7 };

// Where a line is in a failed run. The first three add up to 1.

pub const ANYWHERE: f32 = 0.66;
pub const NEAR_VERDICT: f32 = 0.21;
pub const LATE: f32 = 0.13;
/// Over this many lines, the pull of a verdict or of the end falls to a third.
pub const REACH: u64 = 60;
/// The shares for a step that the run went on after, for what follows the first failing status, and for what a CI
/// runner printed outside the steps that it marked as failed.
pub const IN_PASSED_STEP: f32 = 0.75;
pub const AFTER_FAILURE: f32 = 0.85;
pub const OUTSIDE_FAILED_STEP: f32 = 0.42;
/// The share for any line of a run that succeeded.
pub const IN_SUCCESS: f32 = 0.9;
/// The worth of a tool's complaint in what was only guessed to be a document.
pub const IN_DOCUMENT: f32 = 4.0;

// A line's neighbours, as shares of its own worth.

/// The lines of a message: those that are indented or announced, and those that merely follow or precede.
pub const MESSAGE: Fade = Fade { first: 0.92, next: 0.87 };
pub const FOLLOWING: Fade = Fade { first: 0.72, next: 0.72 };
pub const PRECEDING: Fade = Fade { first: 0.55, next: 0.65 };
/// Expected and actual values, and the changed lines of a diff. The unchanged ones get `UNCHANGED` of a message's share.
pub const COMPARISON: Fade = Fade { first: 0.92, next: 0.95 };
pub const UNCHANGED: f32 = 0.4;
/// The further share for a line of a message that is like many others.
pub const ROUTINE_NEIGHBOUR: f32 = 0.6;
/// Frames outside libraries, from the innermost.
pub const OWN_FRAME: Fade = Fade { first: 0.86, next: 0.58 };
pub const PLACE: Fade = Fade { first: 0.9, next: 0.55 };
/// The line of source that failed. Other quoted source is left out.
pub const FAILING_SOURCE: Fade = Fade { first: 0.62, next: 0.7 };
/// What a compiler writes under that line.
pub const LABEL: Fade = Fade { first: 0.85, next: 0.8 };
/// What a failed test printed before the run went on, from the last line.
pub const INTERRUPTION: Fade = Fade { first: 0.6, next: 0.85 };
/// The names of the test, the suite and the file, from the nearest.
pub const HEADING: Fade = Fade { first: 0.92, next: 0.8 };
/// The line that names the file which a loop was working on.
pub const SUBJECT: f32 = 0.8;
/// What came before a verdict, which gets `EXPLAINED` of that if a cause is within reach, or the verdict is an echo.
pub const LEAD_UP: Fade = Fade { first: 0.95, next: 0.93 };
pub const EXPLAINED: f32 = 0.55;
/// The routine lines before a verdict that nothing explains.
pub const LAST_ROUTINE: Fade = Fade { first: 0.55, next: 0.7 };
/// Every line of a failed step of at most `SHORT_STEP` lines gets this much.
pub const IN_SHORT_STEP: f32 = 0.45;
pub const SHORT_STEP: usize = 40;
/// The share of all these for the neighbours of a verdict, and of an intent's match.
pub const AFTER_VERDICT: f32 = 0.75;
pub const AROUND_MATCH: f32 = 0.5;
/// A repeat brings only neighbours of this share or more: its name, its place and its values.
pub const ESSENTIAL: f32 = 0.8;

// How a line's rank falls with what is on the page already.

/// For each shown line with the same message, which puts every distinct cause before any repeat.
pub const SAME_MESSAGE: Fade = Fade { first: 0.55, next: 0.97 };
/// The first line with a message stands for the later ones, if it has this share of their worth.
pub const FIRST_OF_ITS_KIND: f32 = 0.65;
/// A message is shown up to `NAMED_REPEATS` times if it has at most twice as many lines, and else `SAMPLED_REPEATS`.
pub const NAMED_REPEATS: u32 = 14;
pub const SAMPLED_REPEATS: u32 = 2;
/// For each shown line of the same routine layout, with the same marker, that is a verdict, and with the same template.
pub const SAME_LAYOUT: f32 = 0.88;
pub const SAME_MARKER: f32 = 0.945;
pub const ANOTHER_VERDICT: f32 = 0.85;
pub const SAME_TEMPLATE: f32 = 0.93;
/// For a line with a weak marker or none, for each shown line that opens with the same word.
pub const SAME_OPENING: f32 = 0.85;
/// For a neighbour whose text or complaint is on the page, and for one too long to show whole.
pub const COPIED_NEIGHBOUR: f32 = 0.2;
pub const LONG_NEIGHBOUR: f32 = 0.7;

// An intent's matches: a base, plus a worth that is multiplied by the match's relevance.

pub const MATCH: (f32, f32) = (3.0, 6.0);
/// When failure is the question, for a line that passed and for any other, which also gains a share of its strength.
pub const PASSED_MATCH: f32 = 4.0;
pub const FAILURE_MATCH: f32 = 6.5;
pub const MATCH_STRENGTH: f32 = 0.33;
/// The share for a term such as "fail" or "test" in a question about failure.
pub const GENERIC_TERM: f32 = 0.125;
/// The rarity, as a logarithm, from which terms pick lines out: about one line in 20.
pub const SELECTIVE: f32 = 3.0;

// The first and last lines, as worths from the outermost inwards.

pub const NO_EDGE: Fade = Fade { first: 0.0, next: 0.0 };
pub const SUCCESS_EDGES: [Fade; 2] = [Fade { first: 6.5, next: 0.89 }, Fade { first: 7.5, next: 0.85 }];
pub const RECORD_EDGES: [Fade; 2] = [Fade { first: 6.5, next: 0.77 }, Fade { first: 5.0, next: 0.4 }];
pub const FAILURE_TAIL: Fade = Fade { first: 7.0, next: 0.8 };
/// When the log states an exit status of its own, what ends it is mostly cleaning up.
pub const TAIL_AFTER_STATUS: Fade = Fade { first: 7.0, next: 0.55 };
pub const SUCCESS_STDERR_EDGES: [Fade; 2] = [Fade { first: 4.5, next: 0.7 }, Fade { first: 5.5, next: 0.8 }];
/// For a failure's stderr of at most `BRIEF_STDERR` lines, and for a longer one, such as a compiler's whole log.
pub const BRIEF_STDERR: u64 = 24;
pub const BRIEF_STDERR_EDGES: [Fade; 2] = [Fade { first: 10.0, next: 0.89 }, Fade { first: 12.0, next: 0.9 }];
pub const LONG_STDERR_EDGES: [Fade; 2] = [Fade { first: 4.0, next: 0.6 }, Fade { first: 11.0, next: 0.72 }];
/// Each line of a stderr that is short enough to be shown whole.
pub const WHOLE_STDERR: f32 = 20.0;
/// The share for an edge line that is routine, passed or a frame, unless it is the outermost.
pub const DULL_EDGE: f32 = 0.55;
/// A line that stands for a template: its worth, and the least share of all lines that the template must have.
pub const EXAMPLE_IN_SUCCESS: (f32, f32) = (6.5, 0.1);
pub const EXAMPLE_IN_FAILURE: (f32, f32) = (3.0, 0.5);

/// A weight for the first of a series, and the share of it that each next one keeps.
#[derive(Clone, Copy)]
pub struct Fade {
    pub first: f32,
    pub next: f32,
}

impl Fade {
    pub fn at(self, step: u32) -> f32 {
        self.first * self.next.powi(step as i32)
    }

    /// The weight for the next of the series.
    pub fn take(&mut self) -> f32 {
        let weight = self.first;
        self.first *= self.next;
        weight
    }
}
