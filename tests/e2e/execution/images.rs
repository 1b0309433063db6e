//! `ctx_read` with a path.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::worlds;
use crate::harness::World;

/// One black pixel, on a screen of this width.
fn gif(width: u16) -> Vec<u8> {
    let rest = b"\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0;";
    [b"GIF89a".as_slice(), &width.to_le_bytes(), rest].concat()
}

#[test]
fn an_image_comes_back_from_the_project_and_from_the_sessions_tmp() {
    for world in worlds() {
        world.write("chart.dat", gif(1));
        let mut server = world.server();
        let copy = server.shell(r#"copy=${TMPDIR:-/tmp}/plot.gif; cp chart.dat "$copy"; printf %s "$copy""#).text;
        for path in ["chart.dat", &copy] {
            let answer = server.request("tools/call", json!({"name": "ctx_read", "arguments": {"path": path}}));
            let image = json!({"type": "image", "mimeType": "image/gif", "data": BASE64_STANDARD.encode(gif(1))});
            assert_eq!(answer["result"]["content"][1], image, "{answer}");
        }
    }
}

#[test]
fn what_code_may_not_read_or_a_model_cannot_take_is_refused() {
    let world = World::new();
    let outside = world.write("~/private.gif", gif(1));
    world.write("wide.gif", gif(8001));
    world.write("heavy.gif", [gif(1), vec![0; 3_750_000]].concat());
    world.write("empty.gif", gif(0));
    let mut server = world.server();
    let link = format!(
        r#"for at in . "${{TMPDIR:-/tmp}}"; do ln -s {} $at/link.gif; done; printf %s $at/link.gif"#,
        outside.display()
    );
    let in_tmp = server.shell(&link).text;
    for (path, cause) in [
        (outside.to_str().unwrap(), "sandbox:"),
        ("link.gif", "sandbox:"),
        (&in_tmp, "sandbox:"),
        ("wide.gif", "8001x1, over the limit"),
        ("heavy.gif", "over the limit of 3750000 bytes"),
        ("empty.gif", "is damaged"),
        ("README.md", "is not a PNG"),
        (".", "is a folder"),
    ] {
        assert!(server.call("ctx_read", json!({"path": path})).holds(cause).is_error);
    }
}
