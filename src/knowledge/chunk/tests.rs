use proptest::prelude::*;

use super::*;

const FORMATS: [Format; 4] = [Format::Markdown, Format::Code, Format::Json, Format::Lines];

/// Saves and restores the chunker after every chunk, as the store may.
fn cut(format: Format, mut text: &str) -> Vec<(Chunk, &str)> {
    let mut chunker = Chunker::new(format);
    let mut chunks = Vec::new();
    while !text.is_empty() {
        let chunk = chunker.take(text);
        assert!((1..=MAX_BYTES).contains(&chunk.bytes), "{chunk:?}");
        let (taken, rest) = text.split_at(chunk.bytes);
        chunks.push((chunk, taken));
        text = rest;
        chunker = serde_json::from_str(&serde_json::to_string(&chunker).unwrap()).unwrap();
    }
    chunks
}

fn titles(format: Format, text: &str) -> Vec<String> {
    cut(format, text).into_iter().map(|(chunk, _)| chunk.title).collect()
}

#[test]
fn a_heading_stays_with_the_text_below_it() {
    let text = "# Guide\n\n## Install\n\nRun it.\n\nC#\n---\n\nSharp.\n\n## The end\n";
    assert_eq!(titles(Format::Markdown, text), ["Guide > Install", "Guide > C#"]);
}

#[test]
fn a_fence_stays_whole_and_its_comments_are_not_headings() {
    let fence = format!("````sh\n{}```\n````\n", "# step\n\nmake all\n".repeat(180));
    let text = format!("# Build\n\n{}\n\n{fence}\n# Next\n\nWords.\n", "Some words. ".repeat(150));
    let chunks = cut(Format::Markdown, &text);
    let with_code: Vec<_> = chunks.iter().filter(|(chunk, _)| chunk.has_code).collect();
    assert_eq!(with_code.len(), 1);
    assert!(with_code[0].1.contains(&fence));
    assert_eq!(titles(Format::Markdown, &text), ["Build", "Build", "Next"]);
}

#[test]
fn tildes_underline_a_title_or_open_a_fence() {
    let text = "Guide\n=====\n\nA.\n\nLoops\n~~~~~\n\nB.\n\nElse\n^^^^\n\nC.\n\nMacros\n------\n\nD.\n";
    assert_eq!(titles(Format::Markdown, text), ["Guide", "Guide > Loops", "Guide > Loops > Else", "Guide > Macros"]);
    for (words, fence) in [("Try", "~~~"), ("Run:", "~~~~"), ("Then run", "~~~~")] {
        let text = format!("# Build\n\n{words}\n{fence}\n# step\nmake\n{fence}\n\n# Next\n\nWords.\n");
        assert_eq!(titles(Format::Markdown, &text), ["Build", "Next"]);
    }
}

#[test]
fn a_title_may_have_stars_below_it_or_marks_above_it_too() {
    let text = "#####\nGuide\n#####\n\nA.\n\nLoops\n*****\n\nB.\n\nElse\n====\n\nC.\n\nNot a title\n***\n\nD.\n";
    assert_eq!(titles(Format::Markdown, text), ["Guide", "Guide > Loops", "Guide > Loops > Else"]);
}

#[test]
fn settings_are_the_title_of_their_comments_but_not_of_a_log() {
    let settings = "; How long to wait.\n;wait_ms = 5\n# The same in words.\nmax-wait long\n";
    assert_eq!(titles(Format::Lines, settings), ["wait_ms, max-wait"]);
    assert_eq!(titles(Format::Lines, "started\nwait_ms = 5\n"), [""]);
}

#[test]
fn code_is_cut_before_the_comment_on_each_definition() {
    let text = "use a::b;\n\n/// Adds.\n#[inline]\npub fn add() {\n    if (x) {\n    }\n}\n\nstatic int sub(int a)\n{\n}\n\
                class A:\n    def go(self):\n        pass\n  public void run() throws E {\n  }\n";
    let expected =
        ["", "pub fn add()", "static int sub(int a)", "class A", "def go(self)", "public void run() throws E"];
    assert_eq!(titles(Format::Code, text), expected);
    assert!(cut(Format::Code, text)[1].1.starts_with("/// Adds."));
}

#[test]
fn json_is_cut_between_items_and_titled_by_path() {
    let items: Vec<_> = (0..200).map(|id| serde_json::json!({"id": id, "note": "a \"quoted\", {odd} text"})).collect();
    let text = serde_json::json!({"data": {"items": items}}).to_string();
    let chunks = cut(Format::Json, &text);
    assert!(chunks.len() > 3);
    assert_eq!(cut(Format::Lines, &text), chunks);
    for (chunk, text) in &chunks[1..] {
        let id = text.strip_prefix("{\"id\":").unwrap().split(',').next().unwrap();
        assert_eq!(chunk.title, format!(".data.items[{id}]"));
    }
}

fn pieces() -> impl Strategy<Value = String> {
    let marks =
        ["\n", "\n\n", "# a\n", "```\n", "===\n", "<!--", "-->", "fn a() {\n", "// b\n", "{\"k\":[", "]},", "\""];
    let mark = prop::sample::select(marks.to_vec()).prop_map(str::to_owned);
    let piece = (prop_oneof![3 => mark, 1 => "[a-c é語。\\\\]{1,12}"], prop_oneof![6 => 1..3usize, 1 => 1..900usize]);
    prop::collection::vec(piece.prop_map(|(text, times)| text.repeat(times)), 0..40).prop_map(|all| all.concat())
}

proptest! {
    #![proptest_config(crate::output::seeded(100))]

    #[test]
    fn chunks_rebuild_the_text_and_know_their_lines(text in pieces()) {
        for format in FORMATS {
            let mut rebuilt = String::new();
            let mut line = 1;
            for (chunk, taken) in cut(format, &text) {
                prop_assert_eq!(chunk.line, line);
                line += taken.matches('\n').count() as u64;
                rebuilt.push_str(taken);
            }
            prop_assert_eq!(&rebuilt, &text);
        }
    }
}
