//! What part a line plays in a diagnostic, as far as its own text tells.

use super::markers::starts_with_location;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Text,
    Blank,
    /// Only marks, such as a rule or a closing brace.
    Decoration,
    /// It opens the report on one test or file.
    Title,
    /// A file and a line, and little else.
    Place,
    Frame {
        is_own: bool,
    },
    /// Quoted source, other than the line that failed.
    Source,
    FailingSource,
    /// Words in the margin under quoted source, which explain it.
    Label,
    /// An expected or actual value, or a changed line of a diff.
    Comparison,
    /// How to get help or more output.
    Advice,
}

const COMPARISONS: &str = "actual|but|diff|expect|found|got|have|left|obtained|received|required|right|want";
const ADVICE: &str = "a complete log|after correcting|for more|for further|get more help|[help |hint: make sure|\
    learn more|note: run with|please read|please refer|re-run|rerun|run with|see also|see http|see the|to see|try:|you can";
const LIBRARY_PATHS: [&str; 26] = [
    "node:",
    "node_modules",
    "(internal/",
    "<anonymous>)",
    "-packages/",
    "/lib/python",
    "<frozen",
    "/rustc/",
    "/.cargo/",
    "/gems/",
    "/lib/ruby/",
    "/vendor/",
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/go/",
    "/pkg/mod/",
    "/src/runtime/",
    "/src/testing/",
    "_testmain.go",
    "libsanitizer",
    "vgpreload",
    "libc.so",
    "libc_start",
    "java.base",
    "reflect.",
    "(Native Method)",
];
/// How the names of the functions in standard libraries and test frameworks start.
const LIBRARY_NAMES: &str = "core::|std::|alloc::|__rustc::|<core::|<alloc::|<fn(|rust_begin|java.|javax.|jdk.|sun.|\
    kotlin.|scala.|junit.|org.junit|org.opentest4j|org.hamcrest|org.assertj|org.testng|org.mockito|org.gradle|\
    org.apache.maven|org.springframework|System.|Microsoft.|Xunit.|NUnit.";

/// `body` is a line without its margin.
pub fn of(body: &str) -> Form {
    let text = body.trim_start();
    if text.is_empty() {
        Form::Blank
    } else if is_frame(body) {
        Form::Frame { is_own: !is_in_library(text) }
    } else if let Some(source) = quoted_source(text) {
        source
    } else if !text.contains(char::is_alphanumeric) {
        Form::Decoration
    } else if is_title(text) {
        Form::Title
    } else if is_place(text) {
        Form::Place
    } else if starts_with_any(text.trim_start_matches(['*', '>', '-', '=', ' ']), ADVICE) {
        Form::Advice
    } else if is_comparison(text) {
        Form::Comparison
    } else {
        Form::Text
    }
}

/// The width of the blanks that the text starts with.
pub fn indent(body: &str) -> usize {
    body.bytes().map_while(|byte| [(b' ', 1), (b'\t', 8)].iter().find(|blank| blank.0 == byte)).map(|b| b.1).sum()
}

/// Whether the line only introduces the next one.
pub fn announces(body: &str) -> bool {
    body.ends_with([':', '{', '(', '[', ',']) || body.ends_with("|-")
}

/// The banner over each of pytest's reports.
pub fn is_banner(body: &str) -> bool {
    body.starts_with('_') && body.ends_with('_') && body.contains("_ ") && body.contains(char::is_alphabetic)
}

/// Whether some word of the text is a file and a line, such as `src/a.rs:12`.
pub fn names_place(text: &str) -> bool {
    text.split([' ', '[', '\'', '"']).any(|word| word.contains('.') && is_file_and_line(word.trim_start_matches('(')))
}

/// Whether some word of the text has a folder and an extension, such as `src/a.rs`.
pub fn names_file(text: &str) -> bool {
    text.split(' ')
        .filter_map(|word| word.rsplit_once(['/', '\\']))
        .any(|(_, name)| name.trim_matches('.').contains('.'))
}

pub fn is_in_library(text: &str) -> bool {
    let function = rust_function(text).or(text.strip_prefix("at ")).map(|name| name.trim_start_matches("app//"));
    LIBRARY_PATHS.iter().any(|path| text.contains(path))
        || function.is_some_and(|name| LIBRARY_NAMES.split('|').any(|start| name.starts_with(start)))
}

/// Whether the line opens with a place inside a library.
pub fn starts_in_library(text: &str) -> bool {
    text.split(' ').next().is_some_and(|place| place.ends_with(':') && is_in_library(place))
}

fn is_file_and_line(word: &str) -> bool {
    let Some((file, rest)) = word.split_once([':', '(']) else { return false };
    let has_extension = file.rsplit_once('.').is_some_and(|(_, end)| end.starts_with(char::is_alphabetic));
    has_extension && rest.starts_with(|first: char| first.is_ascii_digit())
}

fn is_frame(body: &str) -> bool {
    let text = body.trim_start();
    let is_numbered = |rest: &str| rest.starts_with(|first: char| first.is_ascii_digit());
    let is_numbered_call = |rest: &str| is_numbered(rest) && (rest.contains(" 0x") || rest.contains("): "));
    text.starts_with("at ") && text.contains([':', '('])
        || ["from /", "In file included from /", "File \"", "... "].iter().any(|start| text.starts_with(start))
        || text.contains(":in ") && !text.contains("': ")
        || text.strip_prefix('#').is_some_and(is_numbered_call)
        || text.starts_with("❯ ") && names_place(text)
        || [" (node:", " at 0x", " by 0x"].iter().any(|part| text.contains(part)) && text.ends_with(')')
        || starts_with_location(text) && text.split_once(": in ").is_some_and(|(_, function)| !function.contains(' '))
        || ["note: ", "  required ", ": In instantiation"].iter().any(|part| text.contains(part))
            && starts_in_library(text)
        || is_go_frame(body)
        || rust_function(text).is_some()
}

/// The second line of a frame in Go, which follows the line that names the function.
pub fn is_go_frame(body: &str) -> bool {
    let mut words = body.split_whitespace();
    body.starts_with('\t')
        && words.next().is_some_and(|place| place.contains(".go:") && !place.ends_with(':'))
        && words.next().is_none_or(|offset| offset.starts_with("+0x"))
}

/// The function in a numbered frame of a Rust backtrace, such as `4: app::load`.
fn rust_function(text: &str) -> Option<&str> {
    let (number, function) = text.split_once(": ")?;
    let is_path = function.starts_with(['<', '_']) || function.split(' ').next()?.contains("::");
    (is_path && number.parse::<u16>().is_ok()).then_some(function)
}

/// A line in a compiler's margin, or the marks under it.
fn quoted_source(text: &str) -> Option<Form> {
    let rest = text.trim_start_matches(|letter: char| letter == ' ' || letter == '>' || letter.is_ascii_digit());
    let quoted = rest.strip_prefix(['|', '│']).or(rest.starts_with('^').then_some(rest))?;
    if quoted.ends_with(['|', '│']) && quoted.matches(['|', '│']).count() > 1 {
        return None;
    }
    let has_label = rest.len() == text.len() && quoted.contains(char::is_alphabetic) && quoted.trim().contains(' ');
    Some(match has_label {
        true => Form::Label,
        false if text.starts_with('>') => Form::FailingSource,
        false => Form::Source,
    })
}

/// Whether the line points at a part of the line above it.
pub fn is_pointer(body: &str) -> bool {
    let text = body.trim_start_matches([' ', '\t', '|', '│', '~', '-']);
    text.starts_with('^') && text.len() < body.len() || body == "^"
}

fn is_title(text: &str) -> bool {
    let is_numbered = text.split_once(") ").is_some_and(|(number, _)| number.parse::<u8>().is_ok());
    let is_ruled = |rule: &str| text.starts_with(rule) && text.ends_with(rule);
    is_numbered
        || is_banner(text)
        || is_ruled("----")
        || is_ruled("====")
        || text.starts_with("● ")
        || text.starts_with("==> ")
}

fn is_place(text: &str) -> bool {
    let is_told_in_words =
        text.starts_with("In ") && text.contains(" line ") || text.starts_with("on ") && text.contains(" line ");
    is_told_in_words
        || text.starts_with("--> ")
        || text.ends_with("required from here")
        || text.split_whitespace().count() <= 2 && names_place(text) && !text.contains("Error")
}

fn is_comparison(text: &str) -> bool {
    let text = text.strip_prefix('#').map_or(text, str::trim_start);
    let is_changed = (text.starts_with(['+', '-']) || text.starts_with("< "))
        && !["-- ", "---", "++", "->"].iter().any(|no| text.starts_with(no));
    is_changed || text.starts_with("E  ") || starts_with_any(text, COMPARISONS)
}

fn starts_with_any(text: &str, starts: &str) -> bool {
    starts.split('|').any(|start| text.get(..start.len()).is_some_and(|text| text.eq_ignore_ascii_case(start)))
}
