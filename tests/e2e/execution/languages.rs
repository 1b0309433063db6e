//! Every language really runs: as a snippet, over a file, and with its errors on the right line.

use serde_json::json;

use crate::harness::World;

struct Sample {
    language: &'static str,
    /// Prints 42.
    snippet: &'static str,
    /// Prints the path, `|`, the other path variable, `|` and the content.
    over_file: &'static str,
    /// Fails on its second line, which the error names as `line_two`.
    failing: &'static str,
    line_two: &'static str,
}

fn check(world: &World, sample: &Sample) {
    let Sample { language, snippet, over_file, failing, line_two } = sample;
    let path = world.write("sub/a b'\"$(x)@{y}\\é.txt", b"\xef\xbb\xbfcaf\xe9\r\n\xe6\x97\xa5");
    let mut server = world.server();
    let reply = server.run(language, snippet);
    assert!(reply.text.trim() == "42" && !reply.is_error, "{}", reply.text);
    let reply = server.call("ctx_execute_file", json!({"path": path, "language": language, "code": over_file}));
    let (printed, _) = reply.holds("not valid UTF-8").text.split_once("FILE_CONTENT is garbled").unwrap();
    assert_eq!(printed.trim_end(), format!("{0}|{0}|caf\u{fffd}\n日", path.display()));
    assert!(server.run(language, failing).holds("exit ").holds(line_two).lacks("node:internal").is_error);
}

fn lacks_runtime(name: &str) -> bool {
    let language = ctxbox::languages::LANGUAGES.iter().find(|language| language.name == name).unwrap();
    let general = language.runtimes.iter().filter(|runtime| runtime.needs_version.is_none());
    crate::harness::is_missing(&general.map(|runtime| runtime.program).collect::<Vec<_>>())
}

macro_rules! samples {
    ($($name:ident: $snippet:expr, $over_file:expr, $failing:expr, $line_two:expr;)*) => {
        mod sample {
            $(pub(super) const fn $name() -> super::Sample {
                super::Sample { language: stringify!($name), snippet: $snippet, over_file: $over_file, failing: $failing, line_two: $line_two }
            })*
        }
        $(#[test]
        fn $name() {
            if !lacks_runtime(stringify!($name)) {
                check(&World::new(), &sample::$name());
            }
        })*
    };
}

samples! {
    shell: "for n in 42; do echo $n; done", r#"echo "$file_path|$FILE_CONTENT_PATH|$FILE_CONTENT""#, "true\nnope", "line 2";
    javascript: "require('fs'); await 0; console.log(42)",
        "await 0; console.log([file_path, FILE_CONTENT_PATH, FILE_CONTENT].join('|'))", "1;\nthrow new Error('x')", "js:2";
    typescript: "interface N { n: number }\nconst a: N = await { n: 42 }; require('fs'); console.log(a.n)",
        "import fs from 'fs'\nconst all: string[] = [file_path, FILE_CONTENT_PATH, FILE_CONTENT]; console.log(all.join('|'))",
        "const a: number = 1;\nthrow new Error('x')", "ts:2";
    python: "from __future__ import annotations\nprint(42)",
        "if __name__ == '__main__': print(file_path, FILE_CONTENT_PATH, FILE_CONTENT, sep='|')", "1\n1 / 0", "line 2";
    ruby: "puts 42", "puts [file_path, FILE_CONTENT_PATH, FILE_CONTENT].join('|')", "1\nraise 'x'", "rb:2";
    go: "fmt.Println(strings.ToUpper(\"42\"))",
        "package main\nimport \"fmt\"\nfunc main() { fmt.Print(file_path, \"|\", FILE_CONTENT_PATH, \"|\", FILE_CONTENT) }",
        "_ = 1\npanic(1)", "go:2";
    rust: "fn main() { println!(\"42\"); }",
        "fs::metadata(&file_path).unwrap(); print!(\"{file_path}|{file_content_path}|{file_content}\");", "let a = 1;\npanic!();", "rs:2";
    php: "echo 42;", "<?php declare(strict_types=1); echo \"$file_path|$FILE_CONTENT_PATH|$FILE_CONTENT\";", "1;\nnope();", "php:2";
    perl: "print 42", "use strict; print \"$file_path|$FILE_CONTENT_PATH|$FILE_CONTENT\"", "1;\ndie", "line 2";
    r: "cat(42)", "cat(file_path, FILE_CONTENT_PATH, FILE_CONTENT, sep = '|')", "a <- 1\nstop('second')", "second";
    elixir: "IO.puts(42)", "IO.puts(Enum.join([file_path, file_content_path, file_content], \"|\"))", "_ = 1\nraise \"x\"", "exs:2";
    csharp: "Console.WriteLine(42);", "Console.Write(file_path + \"|\" + FILE_CONTENT_PATH + \"|\" + FILE_CONTENT);",
        "var a = 1;\nConsole.Write(nope);", "CS0103";
}

/// A world whose PATH holds the basic tools and one runtime, taken from the folders in `CTXBOX_TEST_RUNTIMES` or PATH.
fn with_only(program: &str) -> World {
    let mut world = World::new();
    let folders = format!("{}:$PATH", std::env::var("CTXBOX_TEST_RUNTIMES").unwrap_or("/usr/bin".into()));
    let link = format!(
        "mkdir ~/bin && for p in {program} bash cat grep tail; do ln -s \"$(PATH={folders} command -v $p)\" ~/bin/ || exit; done"
    );
    assert!(!world.bash(&link).is_error, "{program} is not installed");
    world.set("PATH", world.path("~/bin"));
    world
}

#[test]
#[ignore = "needs Bun, Mono and Node.js 22.6 or later, which .ci/run installs"]
fn the_other_runtimes_run_the_same_samples() {
    check(&with_only("bun"), &sample::javascript());
    check(&with_only("bun"), &sample::typescript());
    check(&with_only("node"), &sample::typescript());
    check(&with_only("csharp"), &sample::csharp());
}

#[test]
#[cfg(target_os = "linux")]
fn the_landlock_tier_runs_every_language() {
    use sample::*;
    let world = crate::sandbox::landlock_world();
    for sample in [shell, javascript, typescript, python, ruby, go, rust, php, perl, r, elixir, csharp] {
        if !lacks_runtime(sample().language) {
            check(&world, &sample());
        }
    }
}

#[test]
fn a_missing_runtime_says_what_to_install() {
    assert!(with_only("sed").server().run("ruby", "puts 1").holds("install Ruby").is_error);
}

#[test]
fn scripts_import_the_projects_modules() {
    if crate::harness::is_missing(&["ruby"]) || crate::harness::is_missing(&["tsx", "bun"]) {
        return;
    }
    let world = World::new();
    world.write("mine.py", "VALUE = 42");
    world.write("m.cjs", "module.exports = 40");
    world.write("src/e.mjs", "export default 1");
    world.write("src/t.ts", "export const t: number = 42");
    world.write("node_modules/package/index.js", "module.exports = 1");
    world.write("lib/mine.rb", "VALUE = 42");
    world.write("lib/Mine.pm", "package Mine; sub value { 42 } 1");
    let mut server = world.server();
    for (language, code) in [
        ("py", "import mine; print(mine.VALUE)"),
        (
            "js",
            "if (require.main === module) console.log(require('../m.cjs') + require('package') + (await import('./e.mjs')).default)",
        ),
        ("js", "import e from './e.mjs'; import p from 'package'; console.log(require('../m.cjs') + e + p)"),
        ("ts", "console.log(require('./t.ts').t)"),
        ("ts", "import { t } from './t'; console.log(t)"),
        ("rb", "require 'mine'; puts VALUE"),
        ("perl", "use Mine; print Mine::value(), \"\\n\""),
    ] {
        assert_eq!(
            server.call("ctx_execute", json!({"language": language, "code": code, "cwd": "src"})).text,
            "42\n",
            "{code}"
        );
    }
}

#[test]
fn node_gets_nothing_preloaded_and_survives_an_emptied_tmp() {
    let world = World::new();
    let mut server = world.server();
    for _ in 0..2 {
        assert_eq!(server.run("js", "console.log(process.execArgv, process.env.NODE_OPTIONS)").text, "[] undefined\n");
        server.shell("rm -rf $TMPDIR/* ~/.[a-z]*");
    }
}

#[test]
fn code_over_a_file_can_change_and_keep_nothing() {
    let mut world = World::new();
    world.write("src/a", "");
    world.policy("[filesystem]\nwrite = [\"~/out\"]\n[credentials]\ngrant = [\"gh\"]");
    let mut server = world.set("GH_TOKEN", "granted-value").server();
    let code = "ls \"$FILE_CONTENT_PATH\"; cat $TMPDIR/mark; echo marked > $TMPDIR/mark; printenv GH_TOKEN | wc -l; touch new ~/out/a";
    server.shell("echo session > $TMPDIR/mark; printenv GH_TOKEN | wc -l").holds("1\n");
    for _ in 0..2 {
        let reply = server.call("ctx_execute_file", json!({"path": "src", "language": "shell", "code": code}));
        reply.holds("a\n").holds("0\n").holds("sandbox: new").lacks("session").lacks("marked");
    }
    assert!(!world.path("new").exists() && !world.path("~/out/a").exists());
}
