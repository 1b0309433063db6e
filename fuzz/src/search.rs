//! Queries, patterns and line ranges, against a real store.

use std::sync::LazyLock;

use ctxbox::tools::{index, read, search};

use crate::with_knob;
use crate::world::World;

const TEXT: &str = "# Install\n\nRun `cargo build --release` and set max_retries = 3.\n\n## Größe\n\n数据库连接失败 \
                    parseHttpHeader C++ v1.2.3 src/main.rs\n\n```sh\nerror[E0308]: mismatched types\n```\n";

static WORLD: LazyLock<World> = LazyLock::new(|| {
    let world = World::create();
    let content = Some(format!("{TEXT}{}\n{TEXT}", "a long línea 語 ".repeat(400)));
    index::run(&world.call, index::Request { content, source: Some("guide".into()), ..Default::default() }).unwrap();
    world
});

/// No query is a syntax error, an answer keeps to its budget, and a page keeps to its size.
pub fn queries(input: &[u8]) {
    let (knob, bytes) = with_knob(input);
    let text = String::from_utf8_lossy(bytes);
    let query = &text[..text.floor_char_boundary(2000)];
    let budget = 200 + knob * 16;
    let answer = search::answer(&WORLD.call, &[query.to_owned()], None, budget).unwrap();
    assert!(!answer.is_empty() && answer.len() <= budget, "{answer:?}");

    let (lines, pattern) = query.split_once('\n').map_or((query, None), |(lines, rest)| (lines, Some(rest.to_owned())));
    let request = read::Request { source: Some("guide".into()), lines: lines.parse().ok(), pattern, whole: false };
    match read::run(&WORLD.call, request) {
        Ok(reply) => assert!(reply.text.len() <= read::PAGE_BYTES),
        Err(error) => assert!(["`pattern`", "line"].iter().any(|word| error.to_string().contains(word)), "{error}"),
    }
}
