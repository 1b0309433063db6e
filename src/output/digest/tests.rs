use proptest::prelude::*;

use super::{Digester, decisive_line};
use crate::output::{Redactor, Sanitizer};

const BUDGET: usize = 4096;

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|n| line(n) + "\n").collect()
}

fn progress(count: usize) -> String {
    lines(count, |n| format!("step {n} of the nightly sync is done"))
}

/// A different word for each number, with no digits to fold.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'p')).collect()
}

fn digest_of(text: &str, intent: Option<&str>, file_name: Option<&str>, failed: bool) -> String {
    let mut digester = Digester::new(intent, file_name);
    digester.push(text);
    digester.render("run", failed, BUDGET)
}

fn of_failure(text: &str) -> String {
    digest_of(text, None, None, true)
}

fn of_success(text: &str) -> String {
    digest_of(text, None, None, false)
}

#[track_caller]
fn holds(digest: &str, wanted: &[&str]) {
    wanted.iter().for_each(|part| assert!(digest.contains(part), "{part:?} is not in:\n{digest}"));
}

/// `tests/corpus/make.sh` says how these logs are made.
#[test]
fn each_log_of_the_corpus_gets_a_short_digest_that_holds_its_causes() {
    let corpus = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus");
    let (mut misses, mut sizes) = (Vec::new(), Vec::new());
    for case in corpus.join("cases").read_dir().unwrap().map(Result::unwrap) {
        let script = std::fs::read_to_string(case.path()).unwrap();
        let field = |name: &'static str| script.lines().filter_map(move |line| line.strip_prefix(name));
        let log = std::fs::read_to_string(corpus.join("logs").join(case.file_name()).with_extension("log")).unwrap();
        let log = Sanitizer::new(Redactor::default()).clean(&log);
        assert!(log.len() > 2 * BUDGET && field("# wanted: ").count() > 0, "{case:?} tests nothing");
        for intent in [None, field("# intent: ").next()] {
            let digest = digest_of(&log, intent, None, field("# status: ").next() != Some("0"));
            let missed = field("# wanted: ").filter(|wanted| !digest.contains(wanted));
            misses.extend(missed.map(|wanted| format!("{case:?} with intent {intent:?} lacks {wanted:?}:\n{digest}")));
            sizes.push(digest.len());
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n\n"));
    sizes.sort_unstable();
    assert!(sizes[sizes.len() / 2] < BUDGET / 3, "{sizes:?}");
}

#[test]
fn the_source_that_pytest_quotes_does_not_crowd_out_its_findings() {
    let report = |n: usize| {
        let name = word(n + 100);
        let source = lines(20, |line| {
            format!(
                "        except {0}Error:\n            log(\"{0} failed\")\n            pass",
                word(n * 20 + line + 1000)
            )
        });
        format!(
            "_____ test_{name} _____\n\n{source}>       assert {name}\nE       assert {name} is None\n\nt.py:{n}: AssertionError\n"
        )
    };
    let digest = of_failure(&(lines(5, report) + "===== 5 failed in 0.3s =====\n"));
    holds(&digest, &["E       assert qpp is None", "E       assert qpt is None"]);
    assert!(digest.matches("except ").count() <= 5, "{digest}");
}

#[test]
fn a_diagnostic_is_shown_whole_among_warnings() {
    let warnings = |from: usize| {
        lines(300, |n| {
            format!("warning: unused `error_{0}`\n --> src/{0}.rs:1:5\n  |\n1 | let error;\n", word(from + n))
        })
    };
    let error = "error[E0308]: mismatched types\n --> src/pay.rs:9:13\n  |\n9 |     let n: u8 = \"x\";\n  |            --   \
                 ^^^ expected `u8`, found `&str`\n\n";
    let digest = of_failure(&(warnings(0) + error + &warnings(300)));
    holds(&digest, &["1501: error[E0308]", "src/pay.rs:9:13", "let n: u8", "expected `u8`, found `&str`"]);
}

#[test]
fn the_useful_end_of_a_long_traceback_is_shown() {
    let frames = lines(60, |n| format!("  File \"/app/{}.py\", line 3, in go\n    go()", word(n)));
    let trace = format!("Traceback (most recent call last):\n{frames}app.Stale: the lease ran out\n");
    let digest = of_failure(&(progress(900) + &trace + &progress(900)));
    holds(&digest, &["app.Stale: the lease ran out", &format!("/app/{}.py", word(59))]);
}

#[test]
fn a_rust_backtrace_shows_the_programs_own_frame_and_not_the_standard_librarys() {
    let frame =
        |number: usize, function: &str, file: &str| format!("   {number}: {function}\n             at {file}:7:5\n");
    let trace = "thread 'main' panicked at src/lease.rs:7:5:\nthe lease ran out\nstack backtrace:\n".to_owned()
        + &frame(0, "__rustc::rust_begin_unwind", "/rustc/0/library/std/src/panicking.rs")
        + &frame(1, "core::panicking::panic_fmt", "/rustc/0/library/core/src/panicking.rs")
        + &frame(2, "app::lease::renew", "./src/lease.rs");
    let digest = of_failure(&(progress(900) + &trace + &progress(900)));
    holds(&digest, &["the lease ran out", "app::lease::renew"]);
    assert!(!digest.contains("panic_fmt"), "{digest}");
}

#[test]
fn a_warning_is_the_cause_where_warnings_are_fatal() {
    let log = progress(500) + "Main.java:4: warning: [rawtypes] found raw type: List\n" + &progress(20);
    holds(&of_failure(&(log + "error: warnings found and -Werror specified\n" + &progress(500))), &["Main.java:4"]);
}

#[test]
fn what_leads_up_to_a_failing_status_is_shown_without_any_marker() {
    let chatter = |from: usize| lines(400, |n| format!("{} {}", word(from + n), word(n * 7919)));
    let log = chatter(1000) + "$ ./check\nregenerate the bundle\nThe command exited with 1.\n" + &chatter(5000);
    holds(&of_failure(&log), &["regenerate the bundle"]);
}

/// A job's log as GitHub Actions gives it, with these lines from the step that failed.
fn ci_log(failed_step: &str) -> String {
    let setup = lines(300, |n| format!("error: {} is not cached", word(n + 100)));
    let log = format!(
        "##[group]Run setup\n##[endgroup]\n{setup}##[group]Run make\necho 'FATAL: no compiler'\n##[endgroup]\n{}\
         {failed_step}##[error]Process completed with exit code 1.\nPost job cleanup.\nCleaning up orphan processes\n",
        progress(300)
    );
    log.lines().map(|line| format!("2025-03-04T10:11:12.1234567Z {line}\n")).collect()
}

#[test]
fn a_ci_log_shows_its_failed_step_without_timestamps_even_if_printing_it_succeeded() {
    let digest = of_success(&ci_log("the lockfile needs another look\n"));
    holds(&digest, &["timestamps left out", "606: the lockfile needs another look", "exit code 1"]);
    assert!(["2025-", "orphan", "no compiler"].iter().all(|noise| !digest.contains(noise)), "{digest}");
}

#[test]
fn a_check_that_fails_with_only_a_diff_names_each_file_and_its_first_change() {
    let file = |name: &str| {
        let added = lines(80, |n| format!("+{name} row {n}"));
        format!("diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1 +1,81 @@\n same\n{added}")
    };
    holds(
        &of_failure(&ci_log(&(file("go.sum") + &file("api.md")))),
        &["+++ b/go.sum", "+go.sum row 0", "+++ b/api.md"],
    );
}

#[test]
fn a_report_is_read_inside_a_box_or_behind_a_containers_name() {
    for margin in ["│ ", "web_1  | ", "#12 3.45 "] {
        let report = ["Error: undeclared variable", "  on main.tf line 12:"].map(|line| format!("{margin}{line}\n"));
        holds(&of_failure(&(progress(900) + &report.concat() + &progress(900))), &["undeclared", "main.tf line 12"]);
    }
}

#[test]
fn each_file_that_fails_in_a_loop_is_named() {
    let result = |n: usize| if n % 70 == 9 { "error: mapping values are not allowed here" } else { "parsed" };
    let log = lines(400, |n| format!("checking conf/{}.yaml\nreading it\n{}", word(n + 100), result(n)));
    let digest = of_failure(&log);
    (9..400).step_by(70).for_each(|n| holds(&digest, &[&format!("conf/{}.yaml", word(n + 100))]));
}

#[test]
fn what_a_passing_test_printed_does_not_crowd_out_the_test_that_failed() {
    let passing = |n: usize| {
        let name = word(n + 100);
        format!("[INFO] Running shop.{name}\nStateException: no {name}\n[INFO] Tests run: 4, Failures: 0, Errors: 0")
    };
    let failing = "[INFO] Running shop.Vat\nStateException: no rate\n[ERROR] Tests run: 1, Failures: 1 <<< FAILURE!\n";
    let digest = of_failure(&(lines(50, passing) + failing + &lines(200, |n| passing(n + 50))));
    holds(&digest, &["StateException: no rate"]);
    assert!(digest.matches("StateException").count() <= 4, "{digest}");
}

#[test]
fn repeats_fold_with_an_exact_count_and_nothing_is_padded() {
    let digest = of_success(&(progress(3000) + "the vault is sealed\n" + &progress(2000)));
    holds(&digest, &["[×5000 alike]", "3001: the vault is sealed", "5001 lines"]);
    assert!(digest.len() < 1000, "{digest}");
}

#[test]
fn a_number_that_means_failure_is_not_folded_away() {
    let log = lines(4000, |n| format!("batch {n}: {} failed", u8::from(n == 2500)));
    holds(&of_success(&log), &["2501: batch 2500: 1 failed", "[×3999 alike]"]);
    let log = lines(4000, |n| format!("\"GET /items/{n} HTTP/1.1\" {} 512", if n == 77 { 503 } else { 200 }));
    holds(&of_success(&log), &["78: \"GET /items/77 HTTP/1.1\" 503"]);
}

#[test]
fn the_lines_that_match_an_intent_are_shown_and_counted() {
    let subject = |n: usize| if n % 16 == 3 { "Fix paths on Windows for" } else { "Update" };
    let log = lines(500, |n| format!("{:07x} {} {}", n * 104_729, subject(n), word(n)));
    let digest = digest_of(&log, Some("windows fixes"), None, false);
    holds(&digest, &["intent: 32 lines match (window 32, fix 32)"]);
    assert_eq!(digest.matches("on Windows").count(), 32, "{digest}");
}

#[test]
fn an_intent_matches_in_other_scripts_and_cases() {
    let log = progress(400) + "连接超时了\nОчередь пуста\n" + &progress(400);
    holds(&digest_of(&log, Some("为什么超时"), None, false), &["intent: 1 line matches", "401: 连接超时了"]);
    holds(&digest_of(&log, Some("ОЧЕРЕДЬ"), None, false), &["intent: 1 line matches", "402: Очередь"]);
}

#[test]
fn a_flood_of_distinct_lines_is_bounded_and_hides_no_panic() {
    let mut digester = Digester::new(None, None);
    for n in 0..120_000 {
        digester.push(&format!("{}{}\n", if n % 2 == 0 { "error: " } else { "" }, word(n)));
        if n == 100_000 {
            digester.push("thread 'main' panicked at src/db.rs:42:1:\nno such column\n");
        }
    }
    assert!(digester.sample.lines().len() < 50_000);
    holds(&digester.render("run", true, BUDGET), &["100002: thread 'main' panicked", "no such column"]);
}

#[test]
fn one_endless_line_is_bounded_and_shows_its_error() {
    let (mut digester, filler) = (Digester::new(None, None), "ok lorem ipsum ".repeat(2000));
    for n in 0..40 {
        digester.push(if n == 20 { "FATAL: disk quota exceeded " } else { &filler });
        assert!(digester.partial_line.len() <= super::LONGEST_PARTIAL_LINE);
    }
    holds(&digester.render("run", true, BUDGET), &["1 line", "FATAL: disk quota exceeded"]);
}

fn record(n: usize) -> String {
    format!(r#"{{"id":{n},"level":"{}","tags":["a","b"]}}"#, if n % 100 == 7 { "error" } else { "info" })
}

#[test]
fn json_shows_its_shape_keys_and_counts() {
    let text = format!("\u{feff}{{\"items\":[{}]}}", (0..900).map(record).collect::<Vec<_>>().join(","));
    let wanted = [".items: array of 900 items", ".items[].id: number ×900; 0 to 899", "error ×9, info ×891"];
    holds(&of_success(&text), &wanted);
    holds(&of_success(&text[..9000]), &["readable only up to line 1"]);
    holds(&of_success(&"[".repeat(50_000)), &["1 line"]);
}

#[test]
fn a_record_that_stands_out_in_one_line_of_json_is_shown_with_the_name_around_it() {
    let job = |n: usize| {
        let phase = if n == 141 { "evicted" } else { "done" };
        format!(r#"{{"name":"job-{n}","runs":[{{"phase":"{phase}","errors":0}}]}}"#)
    };
    let text = format!("[{}]", (0..400).map(job).collect::<Vec<_>>().join(","));
    for text in [text.clone(), format!("asking the cluster\n{text}\n")] {
        holds(&of_success(&text), &[r#"[141].runs[0] (in name="job-141"): phase="evicted""#]);
    }
}

#[test]
fn json_lines_show_their_count_and_any_line_that_is_not_json() {
    let digest = of_success(&(lines(900, record) + "oops\n"));
    holds(&digest, &["JSON Lines, 900 records; not JSON: 1 line, first at line 901", ".level", "8: {\"id\":7"]);
}

#[test]
fn a_table_shows_its_header_row_count_and_samples() {
    for delimiter in [",", "\t", ";"] {
        let text = "id|city|zip\r\n".to_string() + &lines(900, |n| format!("{n}|{}|0{n}\r", ["Oslo", "Lima"][n % 2]));
        let digest = of_success(&text.replace('|', delimiter));
        holds(
            &digest,
            &["900 rows and a header, 3 columns", "id: 0 to 899", "Oslo ×450", "zip: such as 00", "901: 899"],
        );
    }
    let log = lines(900, |n| format!("Jan 5 10:00:01,{n} INFO started, all is well"));
    assert!(!of_success(&log).contains("Table"));
}

#[test]
fn the_figures_of_a_table_are_true_however_it_is_written() {
    let table = |header: &str, row: &dyn Fn(usize) -> String| of_success(&format!("{header}\n{}", lines(900, row)));
    holds(&table("id,sum", &|n| format!("{n},\"{},250.00\"", n + 1)), &["sum: 1,250.00 to 900,250.00"]);
    holds(
        &table("id,p", &|n| format!("{n},{}", if n == 70 { "1e-09".into() } else { format!("{n}.5") })),
        &["1e-09 to"],
    );
    holds(&table("id,python", &|n| format!("{n},{}", ["3.1", "3.10"][n % 2])), &["3.1 ×450, 3.10 ×450"]);
    holds(&table("id,sum", &|n| format!("{n},{}{n}", if n == 800 { "$9" } else { "" })), &["sum: such as 0"]);
    for digest in [
        table("id, name", &|n| format!("{n}, \"{}\"", if n == 500 { "Smith, Jr" } else { "Smith" })),
        table("id\tnote", &|n| format!("{n}\t{}", if n == 500 { "\"two\nlines\"" } else { "none" })),
        table("id,size", &|n| format!("{n},{}", if n == 500 { "\"5 inch" } else { "none" })),
    ] {
        holds(&digest, &["Table, 900 rows and a header, 2 columns\n"]);
    }
    let query = format!(" id | sum\n----+-----\n{}(900 rows)\n", lines(900, |n| format!(" {n:3} | {n}")));
    holds(&of_success(&query), &["900 rows and a header, 2 columns; not counted: 1 line", "sum: 0 to 899"]);
}

#[test]
fn a_diff_shows_its_files_and_line_counts() {
    let file = |name: &str| {
        let hunk = format!("@@ -1,2 +1,301 @@\n same\n--- error: a comment\n{}", lines(300, |n| format!("+row {n}")));
        format!("diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n{hunk}")
    };
    let digest = of_success(&(file("a.sql") + &file("my b.sql")));
    holds(&digest, &["Diff, 2 files, +600 -2", "1: a.sql +300 -1", "307: my b.sql +300 -1"]);
}

#[test]
fn markdown_and_source_show_an_outline_whose_numbers_count_stderr() {
    let mut digester = Digester::new(None, None);
    digester.push("# Guide\n\n## Errors\n\n```sh\n# no heading\n```\n");
    digester.push_stderr("slow disk\n");
    digester.push("\nLimits\n------\n");
    let digest = digester.render("run", false, BUDGET);
    holds(&digest, &["Markdown, 3 headings", "3: ## Errors", "10: ## Limits", "8! slow disk"]);

    let code = lines(9, |n| {
        format!("pub fn {}() {{\n    if failed() {{\n        panic!(\"error: no\");\n    }}\n}}", word(n))
    });
    for file_name in [None, Some("LIB.RS")] {
        let digest = digest_of(&code, None, file_name, false);
        holds(&digest, &["Source, 9 definitions", "6: pub fn q()"]);
        assert!(!digest.contains("panic"), "{digest}");
    }
}

#[test]
fn a_failure_shows_its_error_whatever_the_output_looks_like() {
    let table = "id,city\n".to_string() + &lines(900, |n| format!("{n},Oslo"));
    let markdown = "# Report\n\n".to_string() + &lines(300, |n| format!("## Part {n}\n\nText.\n"));
    let diff = "--- a/x\n+++ b/x\n@@ -0,0 +1,900 @@\n".to_string() + &lines(900, |n| format!("+{n}"));
    for text in [lines(900, record), table, markdown, diff] {
        holds(&of_failure(&format!("{text}fatal: the remote hung up\n{text}")), &["fatal: the remote hung up"]);
    }
}

#[test]
fn the_decisive_line_names_the_cause_and_not_the_verdict() {
    let output = "cc -c a.c\na.c:3:1: error: unknown type name 'foo'\nmake: *** [a.o] Error 1\n";
    assert_eq!(decisive_line(output), Some("a.c:3:1: error: unknown type name 'foo'"));
    assert_eq!(decisive_line("test result: ok. 5 passed; 0 failed\n"), None);
}

fn any_text() -> impl Strategy<Value = String> {
    let words = "(error: |FAILED|ok|warning: |exited with |[0-9]{1,3}|  |\t|,|é|世界|needle|at |[a-z]{1,6} |\\PC|: |# |\"){0,12}";
    let line = (words, prop_oneof![9 => Just(1), 1 => 20..200usize]).prop_map(|(line, times)| line.repeat(times));
    let opening =
        prop::sample::select(vec!["", "", "{\"a\":[1,", "a,b\n", "diff --git a b\n", "# T\n\n## U\n\n## V\n"]);
    (opening, prop::collection::vec(line, 0..80)).prop_map(|(opening, lines)| opening.to_string() + &lines.join("\n"))
}

proptest! {
    #![proptest_config(crate::output::seeded(40))]

    #[test]
    fn a_digest_keeps_to_any_budget_however_the_text_arrives(
        text in any_text(), intent in "\\PC{0,12}", budget in 0..5000usize, failed: bool, step in 1..300usize,
    ) {
        let (mut whole, mut pieces) = (Digester::new(Some(&intent), None), Digester::new(Some(&intent), None));
        whole.push(&text);
        text.chars().collect::<Vec<_>>().chunks(step).for_each(|piece| pieces.push(&String::from_iter(piece)));
        let digest = whole.render("run", failed, budget);
        prop_assert!(digest.len() <= budget);
        prop_assert_eq!(digest, pieces.render("run", failed, budget));
    }

    #[test]
    fn each_line_is_shown_under_its_number_or_lies_in_a_marked_gap(text in any_text(), budget in 1000..5000usize) {
        let text = format!("start\n{text}");
        let mut digester = Digester::new(None, Some("run.log"));
        digester.push(&text);
        let (source, mut next): (Vec<_>, _) = (text.lines().collect(), 1);
        for row in digester.render("run", true, budget).lines().skip(1) {
            if let Some(gap) = row.strip_prefix("… line") {
                let numbers: Vec<usize> = gap.trim_start_matches(['s', ' ']).split('-').map(|n| n.parse().unwrap()).collect();
                prop_assert_eq!(numbers[0], next);
                next = numbers[numbers.len() - 1] + 1;
            } else {
                let shown = row.strip_prefix(&format!("{next}:")).unwrap();
                let start = shown.split(" …").next().unwrap().split(" [×").next().unwrap();
                prop_assert!(source[next - 1].starts_with(start.strip_prefix(' ').unwrap_or(start)), "{row}");
                next += 1;
            }
        }
        prop_assert_eq!(next, source.len() + 1);
    }

    #[test]
    fn the_count_of_an_intent_is_that_of_grep(text in any_text()) {
        let count = text.lines().filter(|line| line.contains("世界")).count();
        let wanted = format!("(世界 {count})");
        prop_assert!(digest_of(&text, Some("世界"), None, false).contains(&wanted));
    }
}
