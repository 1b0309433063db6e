//! Source code is cut before each definition, with the comments and attributes above it.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Chunk, MAX_BYTES, TARGET_BYTES, inside_line, lines, title_of};

pub(super) const EXTENSIONS: &str = "bash c cc cjs clj cpp cs csx cxx dart el erl ex exs fish go gradle groovy h hpp hs \
    java jl js jsx kt kts lua m mjs ml mm mts nim php pl pm proto ps1 py pyi r rb rs scala sh sql svelte swift tf ts tsx \
    vue zig zsh";

static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?x-u)
        # A keyword, after any modifiers.
        ^[\ \t]{0,8} (?: (?:pub(?:\([a-z\ ]+\))?|export|default|public|private|protected|internal|static|abstract|final
                           |async|unsafe|const|extern(?:\ "C")?|override|open|data|sealed|local) \ )*
          (?:fn|def|defp|defmodule|func|fun|function|sub|class|struct|enum|trait|impl|interface|module|mod|object
            |namespace|macro_rules!|message|service|CREATE) [\ <*]
        # A name bound at the top level.
        | ^(?:pub\ |export\ )?(?:const|static|let|var|type)\ \w
        # A function or method in the manner of C, Java or the shell.
        | ^(?:\t|\ {0,4})[A-Za-z_][\w<>\[\]*&:,~\ ]*\([\w\s<>\[\]*&:,.=?@]*\)[\w\s<>\[\]:,]*\{\s*$
        | ^[A-Za-z_][\w<>*&:\ ]*[\ *]\w[\w:]*\([\w\s<>\[\]*&:,.]*\)?\s*$"#,
    )
    .expect("the pattern is fixed and tested")
});

const CONTROL_WORDS: [&str; 9] = ["if", "else", "for", "while", "switch", "match", "catch", "return", "foreach"];

/// The first line of the definition we are in.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Definition(String);

impl Definition {
    pub fn take(&mut self, text: &str) -> Chunk {
        let mut has_body = false;
        // Where the comments above the current line begin.
        let mut preamble = None;
        let mut bytes = text.len();
        for (start, line) in lines(text) {
            let trimmed = line.trim();
            if start + line.len() > MAX_BYTES {
                bytes = if start == 0 { inside_line(text, 0) } else { start };
                break;
            }
            if is_definition(line) {
                if has_body {
                    bytes = preamble.unwrap_or(start);
                    break;
                }
                self.0 = title_of(trimmed.trim_end_matches(['{', ':']));
            }
            if trimmed.is_empty() {
                if start >= 2 * TARGET_BYTES {
                    bytes = start + line.len();
                    break;
                }
                preamble = None;
            } else if ["//", "/*", "*", "#", "@", "--", "["].iter().any(|mark| trimmed.starts_with(mark)) {
                preamble = preamble.or(Some(start));
            } else {
                (has_body, preamble) = (true, None);
            }
        }
        Chunk { bytes, title: self.0.clone(), has_code: true, ..Chunk::default() }
    }
}

fn is_definition(line: &str) -> bool {
    let first_word = line.trim_start().split([' ', '(']).next().unwrap_or_default();
    !CONTROL_WORDS.contains(&first_word) && DEFINITION.is_match(line)
}

/// The words of a line that is a comment, in the usual languages and files of settings.
pub fn comment_text(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let words = line.trim_start_matches(['/', '*', '#', ';', '-', '!']);
    // Neither `#include`, `*pointer` and `--flag`, nor an item of a list or a diff's line.
    let is_comment = match &line[..line.len() - words.len()] {
        "" | "-" | "!" | "/" | "---" => false,
        marks => marks.starts_with(';') || marks.starts_with("//") || !words.starts_with(|c: char| !c.is_whitespace()),
    };
    is_comment.then(|| words.trim())
}
