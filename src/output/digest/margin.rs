//! What other programs put before a line: a CI runner's timestamp, a clock, a container's name, a build tool's tag.

use std::borrow::Cow;

/// `0` stands for any digit. GitHub Actions and Azure Pipelines start each line so.
const RUNNER_STAMP: &[u8] = b"0000-00-00T00:00:00.0000000Z";
const LONGEST_TAG: usize = 24;

/// The line as the job printed it, if it has a runner's timestamp. With `has_names`, the stamp may follow the names of
/// the job and the step, as in `gh run view --log`.
pub fn without_runner_stamp(line: &str, has_names: bool) -> Option<Cow<'_, str>> {
    let text = after_stamp(line).or_else(|| after_stamp(has_names.then(|| line.splitn(3, '\t').nth(2))??))?;
    Some(without_spelled_colours(text))
}

fn after_stamp(line: &str) -> Option<&str> {
    let (stamp, rest) = line.trim_start_matches('\u{feff}').split_at_checked(RUNNER_STAMP.len())?;
    let fits = |(byte, wanted): (u8, &u8)| byte == *wanted || *wanted == b'0' && byte.is_ascii_digit();
    (stamp.ends_with('Z') && stamp.bytes().zip(RUNNER_STAMP).all(fits)).then(|| rest.strip_prefix(' ').unwrap_or(rest))
}

/// `gh` writes the escape character as `^[`, so cleaning has left these colours in.
fn without_spelled_colours(text: &str) -> Cow<'_, str> {
    if memchr::memchr(b'^', text.as_bytes()).is_none() {
        return text.into();
    }
    let mut parts = text.split("^[[");
    let mut plain = parts.next().unwrap_or_default().to_string();
    for part in parts {
        match part.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ';').strip_prefix(['m', 'K'])
        {
            Some(rest) => plain += rest,
            None => plain.extend(["^[[", part]),
        }
    }
    plain.into()
}

/// The line without a clock and without the name of the container or task that printed it.
pub fn message(line: &str) -> &str {
    let line = after_clock(line).unwrap_or(line);
    after_speaker(line).map_or(line, |rest| after_clock(rest).unwrap_or(rest))
}

/// A message without a tag that a tool puts before each of its lines, such as `[INFO]` or the edge of a box.
pub fn body(message: &str) -> &str {
    let bracketed = message.trim_start_matches([' ', '#']).strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let is_tag = |tag: &str| tag.len() < LONGEST_TAG && tag.contains(char::is_alphabetic) && !tag.contains(['"', ',']);
    let rest = bracketed.filter(|(tag, _)| is_tag(tag)).map(|(_, rest)| rest);
    let rest =
        rest.or_else(|| ["npm ERR!", "npm error", "│", "➤ YN0000:"].iter().find_map(|tag| message.strip_prefix(tag)));
    rest.map_or(message, |rest| rest.strip_prefix(' ').unwrap_or(rest))
}

pub fn after_clock(line: &str) -> Option<&str> {
    let inner = line.strip_prefix('[').unwrap_or(line);
    if !inner.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let length = |text: &str| text.bytes().take_while(|byte| b"0123456789-/:.,+TZ".contains(byte)).count();
    let mut end = length(inner);
    if !inner[..end].contains(':') {
        end += 1 + length(inner[end..].strip_prefix(' ')?);
    }
    let rest = inner[end..].strip_prefix(']').unwrap_or(&inner[end..]);
    (inner[..end].matches(':').count() >= 2).then_some(rest.strip_prefix(' ').or(rest.is_empty().then_some(rest))?)
}

/// `web_1  | ` from Compose, `#12 3.45 ` from BuildKit, and `web:test: ` from a monorepo's task runner.
fn after_speaker(line: &str) -> Option<&str> {
    let (first, rest) = line.split_once(' ')?;
    if first.strip_prefix('#').is_some_and(|step| step.parse::<u16>().is_ok()) {
        let (seconds, rest) = rest.split_once(' ').unwrap_or((rest, ""));
        return (seconds.contains('.') && seconds.parse::<f32>().is_ok()).then_some(rest);
    }
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_lowercase() || first == '@')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@/_-".contains(&byte))
    };
    match first.strip_suffix(':').and_then(|task| task.split_once(':')) {
        Some((package, task)) => (is_name(package) && is_name(task) && task != "error").then_some(rest),
        None if first.ends_with(|last: char| last.is_ascii_digit()) && is_name(first) => {
            rest.trim_start().strip_prefix('|').map(|rest| rest.strip_prefix(' ').unwrap_or(rest))
        }
        None => None,
    }
}
