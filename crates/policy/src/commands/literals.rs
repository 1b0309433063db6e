//! Finds the string literals that code in another language passes to a process call.

use std::sync::LazyLock;

use regex::Regex;

const STRING: &str = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"#;
const CALLS: &str = r"system2?|[pP]open3?|proc_open|passthru|shell_exec|exec(?:File)?(?:Sync)?|execl?v?p?|spawn(?:Sync)?|subprocess\.(?:run|call)|check_(?:call|output)|get(?:status)?output|capture[23]e?|exec\.Command|Command::new|System\.(?:cmd|shell)|Process\.Start";
/// What may stand between the literals of one command: list punctuation and Rust's builder calls.
const BETWEEN: &str = r"(?:[\s,\[\]()&]|\.args?|\bc\()*";

fn compiled(pattern: String) -> Regex {
    Regex::new(&pattern).expect("the pattern is fixed and tested")
}

static LITERAL: LazyLock<Regex> = LazyLock::new(|| compiled(STRING.to_owned()));
static CALL: LazyLock<Regex> =
    LazyLock::new(|| compiled(format!(r"(?-u:\b)(?:{CALLS})[\s(\[]+[frb]?((?:{STRING})(?:{BETWEEN}(?:{STRING}))*)")));

/// Each command as the literals that spell it. `has_backticks` is for languages in which backticks run a command.
pub(super) fn commands(code: &str, has_backticks: bool) -> Vec<Vec<String>> {
    let inner = |literal: &str| literal[1..literal.len() - 1].replace("\\\"", "\"").replace("\\'", "'");
    let words = |call: regex::Captures| LITERAL.find_iter(&call[1]).map(|literal| inner(literal.as_str())).collect();
    let mut commands: Vec<Vec<String>> = CALL.captures_iter(code).map(words).collect();
    // The first literal may be a whole script, with options after it.
    let scripts: Vec<_> = commands.iter().filter(|words| words.len() > 1).map(|words| words[..1].to_vec()).collect();
    commands.extend(scripts.into_iter().filter(|script| script[0].contains(' ')));
    if has_backticks {
        let quoted = LITERAL.find_iter(code).map(|literal| literal.as_str());
        commands.extend(quoted.filter(|literal| literal.starts_with('`')).map(|literal| vec![inner(literal)]));
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::commands;

    #[test]
    fn the_usual_process_calls_are_seen() {
        for code in [
            "subprocess.run(['uname', '-s'], check=True)",
            "os.system(\"uname -s\")",
            "require('child_process').execSync(`uname -s`)",
            "spawnSync('uname', ['-s'])",
            "exec.Command(\"uname\", \"-s\").Output()",
            "Command::new(\"uname\").arg(\"-s\").status()",
            "system 'uname -s'",
            "puts `uname -s`",
        ] {
            assert_eq!(commands(code, true)[0].join(" "), "uname -s", "{code}");
        }
        assert!(commands("print('uname -s'); x = `uname -s`", false).is_empty());
    }
}
