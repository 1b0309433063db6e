use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use crate::harness::{Server, World};

/// Texts of up to a few blocks, with blank lines, very long lines and characters of every width.
fn texts() -> impl Strategy<Value = String> {
    let words = [
        "\n",
        "\n\n",
        "ab ",
        "error ",
        "é語😀",
        "# ab\n",
        "```\n",
        "x.",
        "语言。",
        "<!-- ab -->",
        "* ab\n",
        "{\"ab\":[1,",
    ];
    let run =
        (prop::sample::select(words.to_vec()), prop_oneof![12 => 1..4usize, 2 => 1..200usize, 1 => 3000..7000usize]);
    prop::collection::vec(run.prop_map(|(word, times)| word.repeat(times)), 1..60).prop_map(|runs| runs.concat())
}

/// Gives `check` each text, indexed as a file whose name it is told.
fn for_each_text<T: std::fmt::Debug>(
    extra: impl Strategy<Value = T>,
    check: impl Fn(&World, &mut Server, &str, &str, T),
) {
    let world = World::new();
    let server = RefCell::new(world.server());
    let names = prop::sample::select(vec!["t.md", "t.log", "t.rs", "t.json"]);
    let config = Config {
        cases: 24,
        max_shrink_iters: 50,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(texts(), names, extra), |(text, name, extra)| {
        world.write(name, &text);
        let mut server = server.borrow_mut();
        server.index_path(name).holds("Indexed");
        check(&world, &mut server, name, &text, extra);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn pages_are_within_budget_and_rebuild_the_text() {
    for_each_text(Just(()), |_, server, name, text, ()| {
        let (mut next, mut rebuilt) = (Some("1-".to_owned()), String::new());
        while let Some(lines) = next {
            let reply = server.call("ctx_read", json!({"source": name, "lines": lines}));
            assert!(reply.text.len() <= 16_384);
            let body = reply.text.split_once('\n').unwrap().1;
            let (page, rest) =
                body.split_once("… next page: lines ").map_or((body, None), |(page, rest)| (page, Some(rest)));
            next = rest.map(|rest| rest.trim_matches('"').to_owned());
            let is_inside_line = next.as_ref().is_some_and(|next| next.contains(':'));
            rebuilt.push_str(if is_inside_line { &page[..page.len() - 1] } else { page });
        }
        assert!(rebuilt == text);
    });
}

#[test]
fn counts_equal_those_of_grep() {
    let patterns = prop::sample::select(vec!["error", "^$", "ab $", "^# ", "語😀é", "x\\.|```", "^", "absent"]);
    for_each_text(patterns, |world, server, name, _, pattern| {
        let count = world.command("grep").args(["-cE", pattern, name]).output().unwrap().stdout;
        let reply = server.call("ctx_read", json!({"source": name, "pattern": pattern}));
        assert!(reply.text.len() <= 4096);
        assert_eq!(reply.text.split_once(" matching lines").unwrap().0, String::from_utf8(count).unwrap().trim());
    });
}

#[test]
fn a_search_is_within_budget_and_shows_only_stored_words() {
    let queries = prop::sample::select(vec!["ab", "what is the error in ab", "语言", "x", "\"ab error\""]);
    for_each_text(queries, |_, server, name, text, query| {
        let reply = server.call("ctx_search", json!({"source": name, "query": query}));
        assert!(!reply.is_error && reply.text.len() <= 4096, "{}", reply.text);
        assert!(!reply.text.starts_with("0 of"), "{}", reply.text);
        let is_ours =
            |line: &&str| ["--- ", "[… line ", "Ask again", "Tip: "].iter().any(|mark| line.starts_with(mark));
        let lines = reply.text.lines().skip(1).filter(|line| !is_ours(line));
        let (listed, whole): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with("lines "));
        // A listed hit's lines are joined into one.
        let words = listed.iter().flat_map(|line| line.split_once(": ").unwrap().1.split(' '));
        for piece in whole.iter().flat_map(|line| line.split("[…] ")).chain(words) {
            assert!(text.contains(piece), "{piece:?}");
        }
    });
}
