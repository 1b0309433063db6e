//! What an answer shows, how sure it says it is, and how a caller gets from a miss to the text.

use serde_json::{Value, json};

use crate::harness::{Server, World};

const SECTIONS: [(&str, &str); 8] = [
    ("Idle clients", "The server closes a client connection that has been idle for the timeout."),
    ("Reading", "Open the file with O_EXCL and read it in parts. A file may be read twice."),
    ("Parsing", "<!-- YAML\nadded: v1\n-->\n\nParse the path of a file into its parts."),
    ("Terminals", "A signal is sent on each resize of the window."),
    ("Downloads", "The response may be an image or a page."),
    ("Internals", "The internal API is private. Each threat is listed. Invert the colours at night."),
    ("Links", "A symbolic link is followed once."),
    ("Clocks", "The timezone comes from the environment."),
];

fn guide() -> (World, Server) {
    let world = World::new();
    let mut server = world.server();
    server.index_text("guide", &SECTIONS.map(|(title, text)| format!("## {title}\n\n{text}\n\n")).concat());
    (world, server)
}

#[test]
fn the_best_passage_is_whole_and_one_read_reaches_a_lower_hit() {
    let world = World::new();
    let filler = |n: usize| (0..8).map(|m| format!("Remark {m} on part {n} is of no account.\n")).collect::<String>();
    let section = |n| format!("## Part {n}\n\nThe valve {n} is opened\nby hand.\n\n{}\n", filler(n));
    world.write("plant.md", format!("# Plant\n\nWelcome.\n\n{}", (0..12).map(section).collect::<String>()));
    let mut server = world.server();
    server.index_path("plant.md");
    let reply = server.ask("valve opened");
    reply.holds(&format!("The valve 0 is opened\nby hand.\n\n{}", filler(0))).holds("\n--- more in plant.md\n");
    let listed = reply.text.lines().find(|line| line.ends_with("(Part 10): The valve 10 is opened by hand.")).unwrap();
    let lines = listed.split(' ').nth(1).unwrap();
    server
        .call("ctx_read", json!({"source": "plant.md", "lines": lines}))
        .holds(filler(10).trim_end())
        .lacks("part 11");
    let answer: Value = serde_json::from_str(&world.cli(&["search", "valve opened", "--json"]).text).unwrap();
    assert!(answer["more"].as_array().unwrap().iter().any(|hit| hit["title"] == "Part 11"), "{answer}");
}

#[test]
fn a_question_on_something_that_the_text_does_not_cover_is_a_weak_match() {
    let (_world, mut server) = guide();
    for question in [
        "how do I close a redis client connection",
        "how to read an excel file",
        "how do I resize an image",
        "parse a yaml file",
    ] {
        server.ask(question).holds("weak match");
    }
    server.ask("how do I terminate idle client connections").holds("has been idle").lacks("weak match");
}

#[test]
fn a_weak_match_gives_the_words_with_which_to_ask_again() {
    let (_world, mut server) = guide();
    let reply = server.ask("how do I kick clients that sit there");
    let advice = reply.holds("weak match").holds("found nowhere: kick, sit").text.lines().nth(1).unwrap();
    let (headings, terms) = advice.split_once("Nearest terms").unwrap();
    assert!(headings.starts_with("Ask again in the text's own words. Nearest headings: Idle clients"), "{advice}");
    assert!(terms.contains("timeout") && !terms.contains("client"), "{advice}");
    server.ask("idle client timeout").lacks("weak match").lacks("Ask again");
}

#[test]
fn a_passage_that_several_phrasings_find_comes_first_and_once() {
    let world = World::new();
    let mut server = world.server();
    server.index_text("first", "Purge the cache. Purge it daily, as a cache grows.");
    server.index_text("second", "Discard entries. Discard them when entries are stale.");
    server.index_text("both", "To purge one cache is to discard its entries.");
    server.ask("purge cache").holds("passages\n--- first");
    let reply = server.call("ctx_search", json!({"queries": ["purge cache", "discard entries"]}));
    reply.holds("passages\n--- both").holds("1 shown above\n--- second").holds("--- first");
    assert_eq!(reply.text.matches("To purge one cache").count(), 1);
}

#[test]
fn a_word_that_may_be_right_as_typed_is_repaired_only_on_evidence() {
    let (_world, mut server) = guide();
    for (typed, near) in [("interval", "Internals"), ("thread", "threat"), ("insert", "Invert")] {
        server.ask(typed).holds("weak match").holds(&format!("searched {near} for {typed}"));
        server.ask(&format!("what is the {typed} of the window")).holds(&format!("nowhere: {typed}")).lacks("searched");
    }
    server.ask("signel window").holds("searched signal for signel");
    server.ask("simbolic link").holds("searched symbolic for simbolic").lacks("weak match");
    server.ask("what is in the enviroment").holds("searched environment for enviroment").lacks("weak match");
}

#[test]
fn two_words_find_the_one_that_they_make() {
    let (_world, mut server) = guide();
    server.ask("time zone").holds("The timezone").lacks("weak match");
}

#[test]
fn a_version_is_found_by_its_numbers_in_order() {
    let world = World::new();
    let mut server = world.server();
    let section = |version| format!("## {version}\n\nChanges of {version} and notes.\n\n");
    server.index_text("history", &["1.5.0", "0.1.5", "5.1.0", "5.0.1"].map(section).concat());
    server.ask("changes in 5.1.0").holds("passages\n--- history lines 11-11");
}

#[test]
fn a_files_name_is_a_title_of_all_its_passages() {
    let world = World::new();
    for name in ["billing", "cache", "queue"] {
        world.write(
            &format!("docs/{name}.md"),
            format!("# About\n\nWords.\n\n# Limits\n\nIt takes {} items.\n", name.len()),
        );
    }
    let mut server = world.server();
    server.index_path("docs");
    server.ask("billing limits").holds("passages\n--- docs/billing.md lines 7-7").lacks("weak match");
}

#[test]
fn a_comment_is_prose_and_a_setting_is_its_title() {
    let world = World::new();
    let filler = "# Some other words stand here, and they go on for a long while.\n".repeat(10);
    let setting =
        |n| format!("# The pump number {n} is stopped by the guard when it\n# runs dry.\n{filler}pump-{n} yes\n\n");
    world.write("plant.conf", (0..14).map(setting).collect::<String>());
    let mut server = world.server();
    server.index_path("plant.conf");
    let reply = server.ask("when is a pump stopped");
    reply.holds("(pump-12): The pump number 12 is stopped by the guard when it runs dry.");
}

#[test]
fn an_old_passage_is_found_among_more_matches_than_are_ranked() {
    let world = World::new();
    let old = "# a\nred blue\n# b\nred quokka\n# c\nsky red\n# d\nquokka\n# e\nsky\n";
    world.write("many.md", format!("{old}{}", "# f\nred sky\n# g\nblue\n".repeat(10_100)));
    let mut server = world.server();
    server.index_path("many.md");
    server.ask("red").holds("of the newest 10001 matching passages");
    for (query, line) in [("blue red", 2), ("quokka red", 4), ("\"sky red\"", 6)] {
        let reply = server.ask(query);
        let first = reply.text.lines().nth(1).unwrap();
        assert!(first.starts_with(&format!("--- many.md lines {line}-")), "{query}: {}", reply.text);
    }
}
