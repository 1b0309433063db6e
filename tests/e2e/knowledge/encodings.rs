//! Files that are not plain UTF-8 text.

use serde_json::json;

use crate::harness::World;

#[test]
fn a_file_that_is_not_utf8_is_stored_and_the_reply_names_the_cause() {
    let world = World::new();
    world.write("docs/menu.txt", [&b"plain start\n".repeat(9000)[..], b"caf\xe9 ferm\xe9\n"].concat());
    world.write("docs/fine.txt", "café \u{FFFD}\n");
    let mut server = world.server();
    server.index_path("docs").holds("not valid UTF-8").holds("iconv: docs/menu.txt");
    server.index_path("docs/menu.txt").holds("docs/menu.txt is not valid UTF-8");
    server.index_path("docs/fine.txt").lacks("UTF-8");
}

#[test]
fn a_packed_or_office_file_is_refused_as_what_it_is() {
    let world = World::new();
    world.write("docs/plan.DOCX", b"PK\x03\x04\x14\0\0\0");
    world.write("docs/app.log.gz", b"\x1f\x8b\x08\0\0\0");
    world.write("docs/paper.pdf", "%PDF-1.4\n1 0 obj\n");
    let mut server = world.server();
    for kind in ["Word document", "gzip data", "PDF document"] {
        server.index_path("docs").holds("Indexed 0 files").holds(kind);
    }
    assert!(server.index_path("docs/plan.DOCX").holds("Word document").is_error);
}

#[test]
fn escaped_json_is_found_by_its_text_and_shown_as_it_is() {
    let world = World::new();
    let lines = [
        r#""E101": "Gr\u00f6\u00dfe \u00fcberschritten""#,
        r#""E202": "\u8fde\u63a5\u8d85\u65f6""#,
        r#""E303": "upload failed\nquota\texceeded""#,
        r#""E404": "\u001b[43mforecast\u001b[49m(frame)""#,
    ];
    world.write("messages.json", format!("{{\n{}\n}}\n", lines.join(",\n")));
    let mut server = world.server();
    server.call("ctx_index", json!({"path": "messages.json"}));
    for (query, line) in ["überschritten", "超时", "quota exceeded", "forecast"].into_iter().zip(lines) {
        server.ask(query).holds(line).lacks("found nowhere").lacks("searched").lacks("weak match");
    }
}

#[test]
fn code_is_told_when_the_content_it_gets_is_not_the_files_text() {
    let world = World::new();
    world.write("orders.csv", b"M\xfcller,Z\xfcrich\n");
    world.write("app.log.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\x04\0\x43\xbe\xb7\xe8\x01\0\0\0");
    world.write("plain.csv", "Müller,Zürich\n");
    let mut server = world.server();
    let mut run = |path: &str, code: &str| {
        server.call("ctx_execute_file", serde_json::json!({"path": path, "language": "python", "code": code}))
    };
    let count = "print('count', FILE_CONTENT.count('Zürich'))";
    run("orders.csv", count).holds("count 0").holds("not valid UTF-8");
    run("app.log.gz", count).holds("count 0").holds("gzip");
    run("plain.csv", count).holds("count 1").lacks("garbled");
    run("orders.csv", "print(open(FILE_CONTENT_PATH, encoding='latin-1').read())").holds("Zürich").lacks("garbled");
}
