//! The steps of a shell script: enough for a hook to tell what it is for.

pub use ctxbox_policy::ShellCommand as Command;

/// A hook cannot wait for a longer script to be parsed.
const MAX_BYTES: usize = 256 << 10;

/// None for a script that cannot be read.
pub fn commands(script: &str) -> Vec<Command> {
    let found = (script.len() <= MAX_BYTES).then(|| ctxbox_policy::shell_commands(script).ok()).flatten();
    found.into_iter().flatten().filter(|command| !command.is_inner).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_standard_output_counts_as_redirected() {
        let prints = |script| commands(script)[0].prints();
        assert!(["cat a 2>&1", "cat a 2>/dev/null", "cat 'a > b'", "cat a && ls | wc"].into_iter().all(prints));
        assert!(
            !["cat a > b", "cat a 1>>b", "cat a &>b", "cat a | wc", "cat 2 > b", "(cat a) | wc", "{ cat a; } > b"]
                .into_iter()
                .any(prints)
        );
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
        assert_eq!(commands(&nested(4)).len(), 1);
        assert!(commands(&nested(50_000)).is_empty());
    }
}
