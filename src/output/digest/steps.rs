//! How near each line of a failed run is to where the run gave up.

use std::ops::RangeInclusive;

use super::form::Form;
use super::markers::Kind;
use super::survey::Entry;
use super::weights::*;

const RUNNER_ERROR: &str = "##[error]";

/// A command as a CI log echoes it.
pub fn is_command(entry: &Entry<'_>) -> bool {
    entry.line.text.starts_with("$ ") || starts_runner_step(entry)
}

fn starts_runner_step(entry: &Entry<'_>) -> bool {
    ["##[group]Run ", "##[section]Starting", "Post job cleanup."].iter().any(|start| entry.line.text.starts_with(start))
}

/// A runner first echoes a step's script and settings, which hold the messages that the step might print.
pub fn find_scripts(entries: &mut [Entry<'_>]) {
    let mut start = None;
    for index in 0..entries.len() {
        let text = &entries[index].line.text;
        if text.starts_with("##[group]Run ") {
            start = Some(index + 1);
        } else if let Some(start) = start.take_if(|_| text.starts_with("##["))
            && text.starts_with("##[endgroup]")
        {
            entries[start..index].iter_mut().for_each(|entry| entry.form = Form::Source);
        }
    }
}

/// The indices of what each step printed that a CI runner marked as failed, up to the last such mark.
pub fn failed_runner_steps(entries: &[Entry<'_>]) -> Vec<RangeInclusive<usize>> {
    let (mut steps, mut start, mut is_in_script) = (Vec::<RangeInclusive<usize>>::new(), 0, false);
    for (index, entry) in entries.iter().enumerate() {
        if starts_runner_step(entry) {
            (start, is_in_script) = (index, entry.line.text.starts_with("##[group]"));
        } else if is_in_script && entry.line.text.starts_with("##[endgroup]") {
            (start, is_in_script) = (index, false);
        } else if entry.line.text.starts_with(RUNNER_ERROR) {
            steps.pop_if(|step| *step.start() == start);
            steps.push(start..=index);
        }
    }
    steps
}

/// For each line, a share of at most 1.
pub fn nearness(entries: &[Entry<'_>], line_count: u64) -> Vec<f32> {
    let mut shares = vec![0.0; entries.len()];
    let first_status = entries.iter().find(|entry| entry.line.signal.is_exit_status());
    let first_status = first_status.map_or(line_count, |entry| entry.line.number);
    let mut failed_steps = failed_runner_steps(entries);
    let has_runner = !failed_steps.is_empty();
    let (mut next_verdict, mut step_succeeded, mut step_has_status) = (line_count, false, false);
    for (index, entry) in entries.iter().enumerate().rev() {
        let number = entry.line.number;
        match entry.kind {
            Kind::Verdict => (next_verdict, step_succeeded) = (number, false),
            Kind::StepSucceeded => step_succeeded = true,
            _ => {}
        }
        step_has_status |= entry.line.signal.is_exit_status();
        failed_steps.pop_if(|step| index < *step.start());
        let step = match has_runner {
            true if failed_steps.last().is_some_and(|step| step.contains(&index)) => 1.0,
            true => OUTSIDE_FAILED_STEP,
            false if step_succeeded => IN_PASSED_STEP,
            false => 1.0,
        };
        let pull = (-((next_verdict - number) as f32) / REACH as f32).exp();
        shares[index] = step * (ANYWHERE + NEAR_VERDICT * pull + LATE * number as f32 / line_count as f32);
        if number > first_status && !has_runner {
            shares[index] *= AFTER_FAILURE;
        }
        // The run went on after the steps before this one.
        step_succeeded |= step_has_status && is_command(entry);
    }
    shares
}
