//! Claude Code's `Bash(...)` deny rules. They are a guard rail: code can always spell a command another way.

mod bounds;
mod documents;
mod literals;
mod shell;

pub use self::shell::{ShellCommand, shell_commands};
use super::{Policy, Refusal, wildcard};

/// Programs that run the rest of their arguments as a command.
const WRAPPERS: [&str; 13] = [
    "timeout", "time", "nice", "nohup", "stdbuf", "command", "builtin", "noglob", "exec", "env", "xargs", "sudo",
    "setsid",
];
const MAX_WRAPPERS: usize = 16;
const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];

#[derive(Debug)]
pub enum CommandError {
    Denied { command: String, rule: String },
    Unparsed { problem: String },
}

impl From<CommandError> for Refusal {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Denied { command, rule } => Self::new(format!("`{command}`"), format!("is denied by {rule}")),
            CommandError::Unparsed { problem } => Self::new(
                "the command",
                format!("cannot be checked against your Bash deny rules: {problem}. Write it as simpler bash"),
            ),
        }
    }
}

#[derive(Debug)]
pub(super) struct CommandRule {
    pattern: String,
    pub rule: String,
}

impl CommandRule {
    pub fn new(written: &str, origin: &str) -> Self {
        let pattern = written.strip_suffix(":*").map_or(written.to_owned(), |prefix| format!("{prefix} *"));
        // A rule copied from a web page may have no-break spaces, and would then deny nothing.
        let pattern = pattern.replace(|letter: char| letter.is_whitespace() && !letter.is_ascii(), " ");
        // Commands are compared with their quoting removed, so the rule's goes too.
        let words = shlex::split(&pattern).unwrap_or_else(|| pattern.split_whitespace().map(String::from).collect());
        Self { pattern: words.join(" "), rule: format!("Bash({written}) in {origin}") }
    }

    /// `*` matches any text, and a last ` *` also matches nothing.
    fn matches(&self, command: &str) -> bool {
        wildcard::matches(&self.pattern, command)
            || self.pattern.strip_suffix(" *").is_some_and(|bare| wildcard::matches(bare, command))
    }
}

impl Policy {
    /// Checks every command of a shell script.
    pub fn check_command(&self, script: &str) -> Result<(), CommandError> {
        check_script(&self.deny_commands, script, 0)
    }

    /// Checks a command that is already split into words.
    pub fn check_words(&self, words: &[String]) -> Result<(), CommandError> {
        check_words(&self.deny_commands, words, 0)
    }

    /// Checks the literal commands that code in another language hands to a process call.
    pub fn check_literal_commands(&self, code: &str, has_backticks: bool) -> Result<(), CommandError> {
        if self.deny_commands.is_empty() {
            return Ok(());
        }
        literals::commands(code, has_backticks).iter().try_for_each(|words| match words.as_slice() {
            // A string that is not shell at all is not a command.
            [script] => self.check_command(script).or_else(|error| match error {
                CommandError::Unparsed { .. } => Ok(()),
                denied => Err(denied),
            }),
            words => self.check_words(words),
        })
    }
}

fn check_script(rules: &[CommandRule], script: &str, depth: usize) -> Result<(), CommandError> {
    if rules.is_empty() {
        return Ok(());
    }
    let commands = shell::commands(script, depth).map_err(|problem| CommandError::Unparsed { problem })?;
    commands.iter().try_for_each(|command| check_words(rules, &command.words, depth))
}

fn check_words(rules: &[CommandRule], words: &[String], depth: usize) -> Result<(), CommandError> {
    let mut words = words;
    for _ in 0..=MAX_WRAPPERS {
        let Some((program, arguments)) = words.split_first() else { return Ok(()) };
        let name = program.rsplit('/').next().unwrap_or(program);
        let command = words.join(" ");
        let by_name = &command[program.len() - name.len()..];
        if let Some(rule) = rules.iter().find(|rule| rule.matches(&command) || rule.matches(by_name)) {
            let command = command.replace(char::is_control, " ").chars().take(120).collect();
            return Err(CommandError::Denied { command, rule: rule.rule.clone() });
        }
        if name == "eval" {
            return check_script(rules, &arguments.join(" "), depth + 1);
        }
        if SHELLS.contains(&name) {
            let is_script_flag =
                |word: &String| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
            let script = arguments.iter().skip_while(|word| !is_script_flag(word)).nth(1);
            return script.map_or(Ok(()), |script| check_script(rules, script, depth + 1));
        }
        let only_looks_up = name == "command" && arguments.first().is_some_and(|flag| flag.eq_ignore_ascii_case("-v"));
        if !WRAPPERS.contains(&name) || only_looks_up {
            return Ok(());
        }
        let is_option = |word: &&String| {
            word.starts_with(|first: char| matches!(first, '-' | '{' | '0'..='9'))
                || word.contains('=')
                || is_signal(word)
        };
        words = &arguments[arguments.iter().take_while(is_option).count()..];
    }
    Err(CommandError::Unparsed { problem: bounds::TOO_DEEP.into() })
}

fn is_signal(word: &str) -> bool {
    word.chars().all(|letter| letter.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(rule: &str, script: &str) -> Result<(), CommandError> {
        check_script(&[CommandRule::new(rule, "settings")], script, 0)
    }

    #[test]
    fn a_denied_command_is_found_wherever_the_shell_would_run_it() {
        for script in [
            "uname",
            "true && uname -s | cat",
            "LC_ALL=C uname -s",
            "if true; then uname -s; fi",
            "for x in $(uname -s); do :; done",
            "echo \"a `uname -s`\"",
            "x=$(uname -s)",
            "diff <(uname -s) a",
            "f() { uname -s; }",
            "case a in a) uname -s;; esac",
            "cat <<E\n$(uname -s)\nE",
            "echo ${x:-$(uname -s)}",
            "[[ $(uname -s) == a ]]",
            "echo $((1 + $(uname -r)))",
            "timeout -s KILL 5 nice -n 3 /bin/uname -s",
            "'un'ame -s",
            "bash -lc 'uname -s'",
            "eval uname -s",
            "noglob uname -s",
        ] {
            assert!(matches!(verdict("uname *", script), Err(CommandError::Denied { .. })), "{script}");
        }
    }

    #[test]
    fn text_is_not_a_command() {
        for script in
            ["echo uname -s", "cat <<E\nuname -s\nE", "cat <<'E'\n$(uname)\nE", "# uname", "unamex", "echo '$(uname)'"]
        {
            assert!(verdict("uname:*", script).is_ok(), "{script}");
        }
    }

    #[test]
    fn a_commit_message_may_hold_any_brackets_and_quotes() {
        for (open, text) in [
            ("'EOF'", "1) one"),
            ("'EOF'", "a 5\" disk"),
            ("'EOF'", "it's :( and `uname -s`"),
            ("\"EOF\"", ":) $(uname -s)"),
            ("'EOF'", "don't run `uname -s`"),
            ("-EOF", "a) uname -s"),
        ] {
            let commit = format!("git commit -m \"$(cat <<{open}\n{text}\nEOF\n)\"");
            assert!(verdict("uname *", &commit).is_ok(), "{commit}");
            for script in [format!("{commit} && uname -s"), commit.replace("EOF\n)", "EOF\nuname -s)")] {
                assert!(matches!(verdict("uname *", &script), Err(CommandError::Denied { .. })), "{script}");
            }
        }
        for script in ["x=$(cat <<E\n1) $(uname -s)\nE\n)", "echo '$(cat <<E\n'\nuname -s\necho '\nE\n'"] {
            assert!(verdict("uname *", script).is_err(), "{script}");
        }
    }

    #[test]
    fn wildcards_match_as_claude_code_documents() {
        assert!(verdict("git * main", "git push origin main").is_err());
        assert!(verdict("git * main", "git push origin dev").is_ok());
        assert!(verdict("npm publish", "npm publish --dry-run").is_ok());
        assert!(verdict("ls*", "lsof").is_err());
    }

    #[test]
    fn a_rule_with_no_break_spaces_still_denies() {
        assert!(verdict("git\u{a0}push\u{a0}*", "git push origin").is_err());
        assert!(verdict("git\u{a0}push\u{a0}*", "git pull origin").is_ok());
    }

    #[test]
    fn no_script_exhausts_the_stack_or_the_time() {
        let nested = |open: &str, close: &str, depth| format!("{}a{}", open.repeat(depth), close.repeat(depth));
        for script in [nested("if a; then ", "; fi", 3000), format!("[[ {} ]]", nested("! ", " && a", 5000))] {
            assert!(verdict("uname *", &script).is_ok());
            assert!(matches!(verdict("a", &format!("a; {script}")), Err(CommandError::Denied { .. })));
        }
        for (script, problem) in [
            (nested("( ", "", 40), "nested too deeply"),
            (nested("case a in a) ", "\nesac", 25), "nested too deeply"),
            (nested("$( \\) ", "", 5000), "unterminated"),
            (format!("echo $(a){}", nested("${a[", "]}", 20)), "nested too deeply"),
            (nested("env ", "", 10_000), "nested too deeply"),
            (nested("! ", "", 30_001), "more than 30000"),
            ("echo 99999999999999999999>a".to_owned(), "parser failed"),
        ] {
            let refusal = Refusal::from(verdict("uname *", &script).unwrap_err()).to_string();
            assert!(refusal.contains(problem), "{refusal}");
        }
    }

    #[test]
    fn what_cannot_be_parsed_is_refused() {
        for script in ["echo 'open".to_owned(), "$(".repeat(5000) + &")".repeat(5000), "( ".repeat(5000)] {
            assert!(matches!(verdict("uname *", &script), Err(CommandError::Unparsed { .. })));
        }
    }
}
