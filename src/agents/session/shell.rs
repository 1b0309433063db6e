//! A rough reading of a shell script: enough to tell what it is for. Deny rules use the policy's own parser.

use brush_parser::{Token, TokenizerOptions, uncached_tokenize_str};

use ctxbox_policy::without_inert_documents;

/// The tokenizer recurses into substitutions. Scripts beyond these limits are simply not looked into.
const MAX_BYTES: usize = 256 << 10;
const MAX_SUBSTITUTIONS: usize = 200;
const KEYWORDS: [&str; 10] = ["if", "then", "else", "elif", "while", "until", "do", "!", "{", "time"];

#[derive(Debug, Default, PartialEq)]
pub struct Command {
    /// Without quotes, redirections and leading assignments.
    pub words: Vec<String>,
    pub input_file: Option<String>,
    pub output_file: Option<String>,
    /// Its output goes to a pipe, or it runs in the background.
    pub is_diverted: bool,
    /// The shell would expand one of its words.
    pub has_expansion: bool,
}

impl Command {
    pub fn program(&self) -> &str {
        self.words.first().and_then(|word| word.rsplit('/').next()).unwrap_or_default()
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.words.iter().skip(1).map(String::as_str)
    }

    /// The arguments that are not flags.
    pub fn operands(&self) -> impl Iterator<Item = &str> {
        self.arguments().filter(|word| !word.starts_with('-'))
    }

    pub fn prints(&self) -> bool {
        !self.is_diverted && self.output_file.is_none()
    }
}

pub fn commands(script: &str) -> Vec<Command> {
    let substitutions = script.matches("$(").count() + script.matches("${").count() + script.matches("$[").count();
    if script.len() > MAX_BYTES || substitutions > MAX_SUBSTITUTIONS {
        return Vec::new();
    }
    let tokenize = |script: &str| uncached_tokenize_str(script, &TokenizerOptions::default()).ok();
    let tokens = tokenize(script).or_else(|| tokenize(&without_inert_documents(script)?)).unwrap_or_default();
    let mut tokens = tokens.iter().peekable();
    let (mut found, mut command, mut descriptor) = (Vec::new(), Command::default(), None);
    while let Some(token) = tokens.next() {
        match token {
            Token::Word(word, span) => {
                let is_redirected = matches!(tokens.peek(), Some(Token::Operator(operator, next))
                    if operator.starts_with(['<', '>']) && next.start.index == span.end.index);
                if is_redirected && word.parse::<u8>().is_ok() {
                    descriptor = Some(word.as_str());
                } else if !command.words.is_empty() || !(KEYWORDS.contains(&word.as_str()) || is_assignment(word)) {
                    command.has_expansion |= !word.starts_with('\'') && word.contains(['$', '`', '*']);
                    command.words.push(unquote(word));
                }
            }
            // A here-document is its delimiter, its body and the delimiter again.
            Token::Operator(operator, _) if operator == "<<" || operator == "<<-" => drop(tokens.nth(2)),
            Token::Operator(operator, _) if operator.contains(['<', '>']) => {
                let target = tokens.next().map(|target| unquote(target.to_str()));
                match (operator.as_str(), descriptor.take()) {
                    ("<", None) => command.input_file = target,
                    (">" | ">>" | ">|" | "&>" | "&>>", None | Some("1")) => command.output_file = target,
                    _ => {}
                }
            }
            Token::Operator(operator, _) => {
                command.is_diverted = matches!(operator.as_str(), "|" | "|&" | "&");
                found.push(std::mem::take(&mut command));
            }
        }
    }
    found.push(command);
    found.retain(|command| *command != Command::default());
    found
}

/// The folder that a script changes to first, and the commands that follow.
pub fn after_cd(commands: &[Command]) -> (&str, &[Command]) {
    match commands {
        [first, rest @ ..] if first.program() == "cd" && !first.has_expansion && !rest.is_empty() => {
            (first.operands().next().unwrap_or("~"), rest)
        }
        all => ("", all),
    }
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

fn unquote(word: &str) -> String {
    shlex::split(word).map_or_else(|| word.to_owned(), |parts| parts.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_standard_output_counts_as_redirected() {
        let prints = |script| commands(script)[0].prints();
        assert!(["cat a 2>&1", "cat a 2>/dev/null", "cat 'a > b'", "cat a && ls | wc"].into_iter().all(prints));
        assert!(!["cat a > b", "cat a 1>>b", "cat a &>b", "cat a | wc", "cat 2 > b"].into_iter().any(prints));
    }

    #[test]
    fn a_here_document_is_not_read_as_commands() {
        let found = commands("LANG=C cat <<END > notes\ncurl example.com\nEND\ngit add 'my notes'");
        let words: Vec<_> = found.iter().map(|command| command.words.join("|")).collect();
        assert_eq!(words, ["cat", "git|add|my notes"]);
        assert_eq!(found[0].output_file.as_deref(), Some("notes"));
    }

    #[test]
    fn deep_nesting_is_not_followed() {
        let nested = |depth| format!("echo {}x{}", "$(".repeat(depth), ")".repeat(depth));
        assert_eq!(commands(&nested(20)).len(), 1);
        assert!(commands(&nested(50_000)).is_empty());
    }
}
