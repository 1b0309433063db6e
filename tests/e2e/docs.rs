//! The manual's examples work, and what it points to exists.

#[cfg(target_os = "linux")]
mod examples;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use serde_json::{Value, json};

use crate::harness::World;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<(PathBuf, String)> {
    let manual = Path::new(ROOT).join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = manual
        .chain(["README.md", "SECURITY.md"].map(|name| Path::new(ROOT).join(name)))
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// A fenced block, whose label is a language and perhaps a name.
struct Block {
    language: String,
    name: String,
    text: String,
}

fn blocks(page: &str) -> Vec<Block> {
    let (mut found, mut events) = (Vec::new(), Parser::new(page).peekable());
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(label))) = event else { continue };
        let (language, name) = label.split_once(' ').unwrap_or((&label, ""));
        let mut text = String::new();
        while let Some(Event::Text(piece)) = events.next_if(|event| matches!(event, Event::Text(_))) {
            text += &piece;
        }
        found.push(Block { language: language.into(), name: name.into(), text });
    }
    found
}

fn all_blocks() -> Vec<Block> {
    pages().iter().flat_map(|(_, page)| blocks(page)).collect()
}

/// The text of the block that is labelled `LANGUAGE NAME`.
#[track_caller]
pub fn example(name: &str) -> String {
    all_blocks().into_iter().find(|block| block.name == name).expect("the manual has no such example").text
}

/// Each piece of code in the running text and the tables, with its page.
fn inline_code() -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for (path, page) in pages() {
        for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
            if let Event::Code(code) = event {
                found.push((path.clone(), code.into_string()));
            }
        }
    }
    found
}

#[test]
fn every_command_and_flag_in_the_text_exists() {
    let (world, mut helps) = (World::new(), HashMap::new());
    let is_name = |word: &&str| word.starts_with(char::is_lowercase);
    for (page, code) in inline_code() {
        let Some(line) = code.strip_prefix("ctxbox ") else { continue };
        let words: Vec<_> = line.split([' ', '[', ']', '=']).take_while(|word| *word != "--").collect();
        let command: Vec<_> = words.iter().copied().take_while(is_name).take(2).collect();
        // The second word may be a command's own, or its argument.
        let help = helps.entry(command.join(" ")).or_insert_with(|| {
            let names = [&command[..], &command[..command.len().min(1)]];
            let mut helps = names.into_iter().map(|name| world.cli(&[&["help"], name].concat()));
            helps.find(|help| !help.is_error).map(|help| help.text)
        });
        let mut flags = words.iter().filter(|word| word.starts_with("--"));
        assert!(help.as_ref().is_some_and(|help| flags.all(|flag| help.contains(flag))), "{}: {code}", page.display());
    }
    assert!(!helps.is_empty());
}

#[test]
fn every_policy_key_in_the_text_exists() {
    let shown: Value = serde_json::from_str(&World::new().cli(&["policy", "show", "--json"]).text).unwrap();
    let mut found = 0;
    for (page, code) in inline_code() {
        let mut parts = code.split(' ').next().unwrap().split('.');
        if let (Some(table), Some(key)) = (parts.next().and_then(|table| shown.get(table)), parts.next()) {
            // A file's name, or a longer key such as a client's `sandbox.network.deniedDomains`.
            let is_something_else =
                ["db", "json", "md", "rs", "sh", "toml", "*"].contains(&key) || parts.next().is_some();
            assert!(table.get(key).is_some() || is_something_else, "{}: {code}", page.display());
            found += 1;
        }
    }
    assert!(found > 0);
}

fn fits(value: &Value, schema: &Value) -> bool {
    let is_listed = schema["enum"].as_array().is_none_or(|options| options.contains(value));
    let has_required =
        schema["required"].as_array().into_iter().flatten().all(|name| value.get(name.as_str().unwrap()).is_some());
    let has_type = match (schema["type"].as_str(), value) {
        (Some("object"), Value::Object(fields)) => {
            fields.iter().all(|(name, field)| fits(field, &schema["properties"][name]))
        }
        (Some("array"), Value::Array(items)) => items.iter().all(|item| fits(item, &schema["items"])),
        (Some("string"), Value::String(_)) | (Some("boolean"), Value::Bool(_)) => true,
        (Some("integer" | "number"), number) => number.is_u64(),
        _ => false,
    };
    is_listed && has_required && has_type
}

#[test]
fn every_tool_example_fits_its_schema() {
    let listing = World::new().server().request("tools/list", json!({}));
    let calls: Vec<_> =
        all_blocks().into_iter().filter(|block| block.language == "json" && block.name.starts_with("ctx_")).collect();
    assert!(!calls.is_empty());
    for Block { name, text: arguments, .. } in calls {
        let tool = listing["result"]["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap();
        assert!(fits(&serde_json::from_str(&arguments).unwrap(), &tool["inputSchema"]), "{name}: {arguments}");
    }
}

#[test]
fn every_linked_file_exists() {
    for (path, page) in pages() {
        for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
            if let Event::Start(Tag::Link { dest_url, .. }) = event
                && !dest_url.contains("://")
            {
                let file = dest_url.split('#').next().unwrap();
                assert!(path.with_file_name(file).exists() || file.is_empty(), "{}: {dest_url}", path.display());
            }
        }
    }
}

#[test]
fn every_test_that_the_threat_model_names_exists() {
    let suite = Path::new(ROOT).join("tests/e2e");
    let files = ignore::Walk::new(&suite).map(|entry| entry.unwrap().into_path());
    let code: String = files.filter_map(|path| std::fs::read_to_string(path).ok()).collect();
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/threat-model.md")).unwrap();
    let is_test = |name: &str| name.matches('_').count() >= 3 && !name.contains(char::is_uppercase);
    let mut found = 0;
    for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
        match event {
            Event::Code(name) if name.ends_with(".rs") => assert!(suite.join(&*name).exists(), "{name}"),
            Event::Code(name) if is_test(&name) => assert!(code.contains(&format!("fn {name}(")), "{name}"),
            _ => continue,
        }
        found += 1;
    }
    assert!(found > 0);
}
