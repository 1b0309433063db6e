//! Reads a Seatbelt profile and says what it allows. It is a model of macOS, built from the sources that
//! `profiles/base.sb` cites, and it rejects whatever it does not know.

use std::iter::Peekable;
use std::str::Chars;

use regex::Regex;

/// Allowed unless a rule names them, whatever the default.
const BEYOND_THE_DEFAULT: [&str; 5] =
    ["process-info-pidinfo", "file-link", "file-clone", "file-map-executable", "system-fcntl"];
const OPERATIONS: &str = "default file-clone file-ioctl file-link file-map-executable file-read* file-read-data \
    file-read-metadata file-write* file-write-create file-write-data file-write-unlink ipc-posix-sem mach-lookup \
    network-bind network-inbound network-outbound process-exec process-fork process-info* pseudo-tty signal \
    sysctl-read sysctl-write system-fcntl system-socket";

/// One question to the profile. Each fact is a filter's name and the value that it would compare.
#[derive(Debug, Clone)]
pub struct Step {
    pub operation: &'static str,
    pub facts: Vec<(&'static str, String)>,
}

/// Sources agree that the last matching rule wins, but not on whether one for `file-write*` can undo an earlier one for
/// `file-write-unlink`. The profile has to hold either way.
#[derive(Clone, Copy)]
pub enum Order {
    LastWins,
    NamedOperationWins,
}

enum Form {
    Word(String),
    Text(String),
    List(Vec<Form>),
}

enum Filter {
    All(Vec<Filter>),
    Matches(&'static str, Regex),
}

struct Rule {
    allows: bool,
    operations: Vec<String>,
    filters: Vec<Filter>,
}

pub struct Profile(Vec<Rule>);

impl Profile {
    pub fn parse(text: &str) -> Self {
        let mut letters = text.chars().peekable();
        let forms = read_forms(&mut letters);
        assert!(letters.next().is_none(), "a bracket closes nothing");
        Self(forms.iter().filter_map(rule).collect())
    }

    pub fn allows(&self, step: &Step, order: Order) -> bool {
        let last = |names: &dyn Fn(&str) -> bool| {
            let applies = |rule: &&Rule| {
                rule.operations.iter().any(|name| names(name))
                    && (rule.filters.is_empty() || rule.filters.iter().any(|filter| filter.matches(step)))
            };
            self.0.iter().rfind(applies).map(|rule| rule.allows)
        };
        let named = |name: &str| name == step.operation;
        let covered = |name: &str| name.strip_suffix('*').is_some_and(|family| step.operation.starts_with(family));
        let by_rule = match order {
            Order::LastWins => last(&|name| named(name) || covered(name)),
            Order::NamedOperationWins => last(&named).or_else(|| last(&covered)),
        };
        by_rule.unwrap_or(BEYOND_THE_DEFAULT.contains(&step.operation) || last(&|name| name == "default").unwrap())
    }
}

impl Filter {
    fn matches(&self, step: &Step) -> bool {
        match self {
            Self::All(filters) => filters.iter().all(|filter| filter.matches(step)),
            Self::Matches(fact, pattern) => step.facts.iter().any(|(name, is)| name == fact && pattern.is_match(is)),
        }
    }
}

/// Up to a closing bracket, which it leaves.
fn read_forms(letters: &mut Peekable<Chars>) -> Vec<Form> {
    let mut forms = Vec::new();
    while let Some(letter) = letters.next_if(|letter| *letter != ')') {
        match letter {
            ';' => drop(letters.find(|letter| *letter == '\n')),
            '(' => {
                forms.push(Form::List(read_forms(letters)));
                assert_eq!(letters.next(), Some(')'));
            }
            '"' => forms.push(read_text(letters, true)),
            '#' if letters.next() == Some('"') => forms.push(read_text(letters, false)),
            _ if letter.is_whitespace() => {}
            _ => {
                let rest = std::iter::from_fn(|| letters.next_if(|next| !next.is_whitespace() && *next != ')'));
                forms.push(Form::Word([letter].into_iter().chain(rest).collect()));
            }
        }
    }
    forms
}

fn read_text(letters: &mut Peekable<Chars>, has_escapes: bool) -> Form {
    let mut text = String::new();
    loop {
        match letters.next().expect("a string is not closed") {
            '"' => break,
            '\\' if has_escapes => text.push(letters.next().filter(|next| "\\\"".contains(*next)).unwrap()),
            letter => text.push(letter),
        }
    }
    assert!(text.len() <= 1025, "sandbox-exec would reject {text}");
    Form::Text(text)
}

fn rule(form: &Form) -> Option<Rule> {
    let Form::List(parts) = form else { panic!("a word or a string stands outside any rule") };
    let mut words = parts.iter().map_while(|part| if let Form::Word(word) = part { Some(word.clone()) } else { None });
    let allows = match words.next().unwrap().as_str() {
        "version" => return None,
        "allow" => true,
        "deny" => false,
        other => panic!("unknown form {other}"),
    };
    let operations: Vec<_> = words.collect();
    assert!(operations.iter().all(|name| OPERATIONS.split(' ').any(|known| known == name)), "{operations:?}");
    Some(Rule { allows, filters: parts[1 + operations.len()..].iter().map(filter).collect(), operations })
}

fn filter(form: &Form) -> Filter {
    use Form::{List, Text, Word};
    let List(parts) = form else { panic!("a filter is a list") };
    let [Word(name), arguments @ ..] = &parts[..] else { panic!("a filter starts with its name") };
    let like = |fact, pattern: String| Filter::Matches(fact, Regex::new(&format!("(?s){pattern}")).unwrap());
    let equal = |fact, value: &str| like(fact, format!("^{}$", regex::escape(value)));
    match (name.as_str(), arguments) {
        ("require-all", filters) => Filter::All(filters.iter().map(filter).collect()),
        ("literal", [Text(path)]) => equal("path", path),
        ("subpath", [Text(path)]) if !path.ends_with('/') => like("path", format!("^{}(/|$)", regex::escape(path))),
        ("regex", [Text(pattern)]) => like("path", pattern.clone()),
        ("local" | "remote", [Word(kind), inner]) if kind == "unix-socket" => filter(inner),
        ("local" | "remote", [Word(kind), Text(address)]) if kind == "ip" => {
            assert!(address.starts_with("localhost:") || address.starts_with("*:"), "{address}");
            like(if name == "local" { "local" } else { "remote" }, format!("^{}$", address.replace('*', ".*")))
        }
        ("sysctl-name-prefix", [Text(start)]) => like("name", format!("^{}", regex::escape(start))),
        ("sysctl-name" | "global-name" | "extension", [Text(value)]) => equal("name", value),
        ("target" | "vnode-type" | "socket-domain", [Word(value)]) => equal("kind", value),
        ("fcntl-command", [Word(one), Word(other)]) => like("kind", format!("^({one}|{other})$")),
        _ => panic!("unknown filter {name}"),
    }
}
