use super::{Kind, STRONG, read};

#[test]
fn the_complaints_of_common_tools_are_strong() {
    for line in [
        "main.c:3:1: error: expected ';' before '}' token",
        "error[E0308]: mismatched types",
        "app.ts(4,7): error TS2322: Type 'string' is not assignable to type 'number'.",
        "  12:5  error  'x' is not defined  no-undef",
        "test db::migrate ... FAILED",
        "--- FAIL: TestSum (0.00s)",
        "not ok 7 - adds",
        "  ✗ renders the page",
        "thread 'main' panicked at src/db.rs:42:5:",
        "ModuleNotFoundError: No module named 'yaml'",
        "java.io.IOException: Stream closed",
        "E   assert 1 == 2",
        "ERROR in ./src/index.js",
        "CMake Error at CMakeLists.txt:4 (find_package):",
        "{\"level\":\"error\",\"msg\":\"upstream closed\"}",
        "guide.md:3:1 error MD042 No empty links",
        "^-- SC1046 (error): Couldn't find 'fi' for this 'if'.",
        " 41/152 Test  #41: refund .......***Failed    0.01 sec",
        "bash: line 1: frob: command not found",
    ] {
        let signal = read(line);
        assert!(signal.kind == Kind::Failure && signal.strength >= STRONG, "{line}: {signal:?}");
    }
}

#[test]
fn the_same_words_in_names_flags_and_zero_counts_mean_nothing() {
    for line in [
        "gcc -Werror -c src/error.c -o error.o",
        "Installing libgpg-error-1.47",
        "test api::error::reports_failure ... ok",
        "tests/test_api.py::test_error[timeout] PASSED [ 12%]",
        "  ✔ throws an error when the login failed",
        "ok 12 - exits with exit code 1",
        "# Subtest: handles a fatal error",
        "Tests run: 9, Failures: 0, Errors: 0",
        "12 passed; 0 failed",
        "batch 4 loaded, 0 rejected",
        "{\"error\":null,\"status\":200}",
        "checking for error handling support... no",
    ] {
        assert_eq!(read(line).strength, 0, "{line}");
    }
}

#[test]
fn totals_and_exit_statuses_are_verdicts_unless_they_are_zero() {
    for line in ["3 failed, 20 passed in 0.3s", "make: *** [all] Error 2", "The command \"make\" exited with 2."] {
        assert_eq!(read(line).kind, Kind::Verdict, "{line}");
    }
    assert_eq!(read("The command \"make\" exited with 0.").kind, Kind::StepSucceeded);
    assert_eq!(read("a.c:1:5: warning: unused variable 'error'").kind, Kind::Warning);
    assert_ne!(read("Stack trace:").kind, Kind::Warning);
}
