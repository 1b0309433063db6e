//! Keeps the shell parser within a stack and a time, as it recurses, backtracks and panics on some scripts.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use brush_parser::Token;

const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// Each level of recursion starts at one of these. A backslash counts, since it can split a keyword over two lines.
const OPENERS: [&str; 14] =
    ["(", "{", "[", "`", "!", "&", "|", "\\\n", "if", "while", "until", "for", "case", "coproc"];
const MAX_OPENERS: usize = 30_000;
/// Only address space, unless the script really nests that deep.
const STACK_BYTES_AN_OPENER: usize = 48 << 10;
const LEAST_STACK_BYTES: usize = 2 << 20;
/// The parser's time multiplies with each level of these.
const MAX_PARENTHESES: usize = 12;
const MAX_EXPANSIONS: usize = 6;
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// A script within these, with none of these marks, gives the parser nothing to go deep or back on.
const FLAT_BYTES: usize = 1000;
const FLAT_OPENERS: usize = 6;
const NESTING_MARKS: [&str; 5] = ["(", "{", "[", "`", "<<"];
const PANICKED: &str = "the shell parser failed on it";

pub(super) const TOO_DEEP: &str = "it is nested too deeply";

/// Runs `parse` on a thread with stack enough for `script`. One that is too slow cannot be stopped, only left behind.
pub(super) fn contained<T: Send + 'static>(
    script: &str,
    parse: impl FnOnce(&str) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    if script.len() > MAX_SCRIPT_BYTES {
        return Err(format!("it is longer than {} MiB", MAX_SCRIPT_BYTES >> 20));
    }
    let openers: usize = OPENERS.iter().map(|opener| script.matches(opener).count()).sum();
    if openers > MAX_OPENERS {
        return Err(format!("it has more than {MAX_OPENERS} brackets, operators and keywords"));
    }
    // Most commands are flat, and a thread would be a large part of a hook's time.
    if script.len() <= FLAT_BYTES && openers <= FLAT_OPENERS && !NESTING_MARKS.iter().any(|mark| script.contains(mark))
    {
        return catch_unwind(AssertUnwindSafe(|| parse(script))).unwrap_or_else(|_| Err(PANICKED.to_owned()));
    }
    let (script, (send, parsed)) = (script.to_owned(), mpsc::channel());
    std::thread::Builder::new()
        .stack_size(LEAST_STACK_BYTES + openers * STACK_BYTES_AN_OPENER)
        .spawn(move || send.send(parse(&script)).is_ok())
        .map_err(|error| format!("its parser cannot start: {error}"))?;
    parsed.recv_timeout(TIME_LIMIT).map_err(|error| match error {
        RecvTimeoutError::Timeout => format!("it was not parsed within {} s", TIME_LIMIT.as_secs()),
        RecvTimeoutError::Disconnected => PANICKED.to_owned(),
    })?
}

/// Of parentheses and `case` commands.
pub(super) fn check_depth(tokens: &[Token]) -> Result<(), String> {
    let (mut parentheses, mut cases) = (0_usize, 0_usize);
    for (at, token) in tokens.iter().enumerate() {
        match token.to_str() {
            "(" => parentheses += 1,
            ")" => parentheses = parentheses.saturating_sub(1),
            "case" if tokens.get(at + 2).is_some_and(|third| matches!(third.to_str(), "in" | "\n")) => cases += 1,
            "esac" => cases = cases.saturating_sub(1),
            _ => {}
        }
        if parentheses + cases > MAX_PARENTHESES {
            return Err(TOO_DEEP.into());
        }
    }
    Ok(())
}

/// Counts the brackets from the start of an expansion to its end. Quotes are not looked at.
pub(super) fn check_expansions(word: &str) -> Result<(), String> {
    // Whether each open bracket starts an expansion or an array's index.
    let mut open: Vec<bool> = Vec::new();
    let mut in_parameter = false;
    for (before, byte) in word.bytes().zip(word.bytes().skip(1)) {
        match byte {
            b'(' | b'{' | b'[' if before == b'$' || !open.is_empty() => {
                open.push(before == b'$' || (byte == b'[' && in_parameter));
                in_parameter = before == b'$' && byte == b'{';
                let expansions = open.iter().filter(|is_expansion| **is_expansion).count();
                if expansions > MAX_EXPANSIONS || open.len() - expansions > MAX_PARENTHESES {
                    return Err(TOO_DEEP.into());
                }
            }
            b')' | b'}' | b']' => (_, in_parameter) = (open.pop(), false),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_flat_script_is_parsed_on_the_callers_thread() {
        let caller = std::thread::current().id();
        let is_in_place = |script: &str| contained(script, move |_| Ok(std::thread::current().id() == caller)).unwrap();
        assert!(is_in_place("cd app && git log -3 | head"));
        assert!(!["echo $(date)", "cat <<A", &"! ".repeat(7), &"a ".repeat(501)].into_iter().any(is_in_place));
    }

    #[test]
    fn a_panic_is_an_error_on_either_thread() {
        for script in ["ls", "(ls)"] {
            assert_eq!(contained::<()>(script, |_| panic!("parser")), Err(PANICKED.to_owned()));
        }
    }
}
