//! Path rules, edits of a policy file, Bash rules with the shell walker, and host lists.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use ctxbox_policy::edit::Editor;
use ctxbox_policy::hosts::{HostList, HostName};
use ctxbox_policy::{CommandError, Policy};

use crate::stretched;
use crate::world::World;

static WORLD: LazyLock<World> = LazyLock::new(World::create);

/// A rule that covers a folder covers all below it, and a plain name is covered by the rule that spells it.
pub fn paths(input: &[u8]) {
    let text = String::from_utf8_lossy(&stretched(input, 300)).into_owned();
    let (rule, path) = text.split_once('\n').unwrap_or((&text, &text));
    WORLD.deny(&[&format!("Read({rule})")]);
    let policy = match WORLD.call.workspace.policy() {
        Ok(policy) => policy,
        Err(error) => return assert!(error.to_string().contains("settings.json"), "{error}"),
    };
    if policy.rule_against_reading(Path::new(path)).is_some() {
        assert!(policy.rule_against_reading(&Path::new(path).join("below")).is_some());
        assert!(policy.rule_against_editing(Path::new(path)).is_some());
    }
    if !rule.is_empty() && rule.chars().all(char::is_alphanumeric) {
        assert!(policy.rule_against_reading(&Path::new("above").join(rule)).is_some());
    }
}

/// The first line is a value, and the rest a policy file.
pub fn edits(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (value, file) = text.split_once('\n').unwrap_or((&text, ""));
    let Ok(editor) = Editor::parse(file, "input") else { return };
    let again = |editor: &Editor| Editor::parse(&editor.to_string(), "output").unwrap();
    for key in [&["env", "pass"][..], &["projects", "/p", "filesystem", "read"]] {
        let mut editor = editor.clone();
        let is_new = editor.add(key, value, None).unwrap();
        let mut editor = again(&editor);
        assert!(editor.list(key).contains(&value) && editor.remove(key, value));
        let editor = again(&editor);
        assert!(!editor.list(key).contains(&value));
        assert!(!is_new || editor.to_string().matches('#').count() == file.matches('#').count());
    }
}

/// No script hides a denied command that comes before it, and quoted text is never a command.
pub fn shell(input: &[u8]) {
    static POLICY: LazyLock<Arc<Policy>> = LazyLock::new(|| {
        WORLD.deny(&["Bash(uname *)", "Bash(git * main)"]);
        WORLD.call.workspace.policy().unwrap()
    });
    let script = String::from_utf8_lossy(&stretched(input, 40)).into_owned();
    assert!(POLICY.check_command(&format!("uname -s\n{script}")).is_err());
    if let Ok(quoted) = shlex::try_quote(&script) {
        assert!(!matches!(POLICY.check_command(&format!("echo {quoted}")), Err(CommandError::Denied { .. })));
    }
    assert!(POLICY.check_literal_commands(&format!("system('uname -s');\n{script}"), true).is_err());
    // Hooks walk the same script to see what it reads and writes.
    let commands = ctxbox::agents::session::shell::commands(&script);
    assert!(ctxbox::agents::session::shell::after_cd(&commands).1.len() <= commands.len());
}

/// An entry and a host mean the same when written out again, a denial wins, and a covered entry allows nothing new.
pub fn hosts(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines().cycle();
    let [first, second, host] = [(); 3].map(|()| lines.next().unwrap_or_default());
    let Ok(list) = HostList::parse([first]) else { return };
    let written: Vec<_> = list.entries().collect();
    assert_eq!(HostList::parse(written.iter().map(String::as_str)).unwrap(), list);
    assert!(list.covers(first));
    let Some(host) = HostName::parse(host) else { return };
    assert_eq!(HostName::parse(&host.to_string()).as_ref(), Some(&host));
    for port in [80, 443].into_iter().chain(list.ports()).map(Some) {
        assert!(!list.clone().except(list.clone()).allows(&host, port));
        if list.covers(second) && HostList::parse([second]).unwrap().allows(&host, port) {
            assert!(list.allows(&host, port));
        }
    }
}
