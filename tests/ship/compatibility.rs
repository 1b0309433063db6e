//! What `released.toml` lists still works. Saved stores are opened by `tests/e2e/knowledge/formats.rs`.

use std::mem::discriminant;

use serde_json::{Value, json};

use crate::harness::World;
use crate::http_client::{Response, Service, TOKEN};
use crate::site;

fn released(part: &str) -> Value {
    toml::from_str::<Value>(include_str!("released.toml")).unwrap()[part].take()
}

fn words(line: &Value) -> Vec<String> {
    shlex::split(line.as_str().unwrap()).unwrap()
}

#[test]
fn every_command_flag_and_client_is_accepted() {
    let world = World::new();
    world.write(".ctxbox.toml", "[env]\npass = [\"MY_APP\"]\n");
    for line in released("commands").as_array().unwrap() {
        let output = world.ctxbox(&[]).args(words(line)).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    }
    for client in words(&released("clients")) {
        let works = |scope: &[&str]| !world.cli(&[&["install", &client, "--dry-run"], scope].concat()).is_error;
        assert!(works(&[]) || works(&["--project"]), "{client}");
    }
}

#[test]
fn every_tool_is_listed_and_still_reads_each_argument() {
    let world = World::new();
    let mut server = world.server();
    let listing = server.request("tools/list", json!({}));
    let schema = |name: &str| {
        let tools = listing["result"]["tools"].as_array().unwrap();
        &tools.iter().find(|tool| tool["name"] == name).expect(name)["inputSchema"]
    };
    let languages = schema("ctx_execute")["properties"]["language"]["enum"].as_array().unwrap();
    assert!(words(&released("languages")).iter().all(|name| languages.contains(&json!(name))));

    let address = format!("http://{}/", site::serve(|_| b"<p>A page</p>".to_vec()));
    let calls: Vec<Value> = serde_json::from_str(&released("calls").to_string().replace("SITE", &address)).unwrap();
    for call in calls {
        let tool = call["tool"].as_str().unwrap();
        for name in schema(tool)["required"].as_array().into_iter().flatten() {
            assert!(call["needs"].get(name.as_str().unwrap()).is_some(), "{tool} now requires {name}");
        }
        let given = [&call["needs"], &call["takes"]].into_iter().filter_map(Value::as_object);
        let arguments: serde_json::Map<_, _> = given.flat_map(Clone::clone).collect();
        // An unknown argument is ignored, so only a complaint about a wrong value shows that one is read.
        for name in arguments.keys() {
            let mut wrong = arguments.clone();
            wrong[name] = json!({"wrong": 1});
            assert!(server.call(tool, wrong.into()).holds(&format!("`{name}` must be")).is_error);
        }
        let reply = server.call(tool, arguments.into());
        assert!(!reply.is_error, "{call}: {}", reply.text);
    }
}

/// Checks that `now` has all that `then` had. Values that are neither tables nor lists are compared by `agree`.
fn keeps(now: &Value, then: &Value, agree: fn(&Value, &Value) -> bool) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, old)| keeps(&now[name], old, agree)),
        (Value::Array(items), Value::Array(old)) => {
            old.iter().all(|old| items.iter().any(|item| keeps(item, old, agree)))
        }
        _ => agree(now, then),
    }
}

#[test]
fn every_policy_key_takes_effect() {
    let (world, mut policy) = (World::new(), released("policy"));
    world.policy(&toml::to_string(&policy).unwrap());
    // A definition is not shown, but an unknown key in it would be refused.
    policy["credentials"].as_object_mut().unwrap().remove("define");
    let shown = world.cli(&["policy", "show", "--json"]).text;
    let shown: Value = serde_json::from_str(&shown).expect(&shown);
    for (table, keys) in policy.as_object().unwrap() {
        assert!(keeps(&shown[table], keys, Value::eq), "{table} is {}", shown[table]);
    }
}

#[test]
fn every_field_of_the_report_keeps_its_type() {
    let (world, mut fields) = (World::new(), released("report"));
    let report = |policy| -> Value {
        world.cli(&["run", "--policy", policy, "--report", "report.json", "--", "touch", "README.md"]);
        serde_json::from_str(&world.read("report.json")).unwrap()
    };
    let (refused, failed) = (report("strict"), report("no-such-file"));
    if refused["not_enforced"] == json!([]) {
        fields["not_enforced"] = json!([]);
    }
    assert!(keeps(&refused, &fields, |now, then| discriminant(now) == discriminant(then)), "{refused:#}");
    assert!(failed["exit_code"] == 125 && failed["error"].is_string(), "{failed:#}");
}

#[test]
fn every_route_answers_under_every_flag_of_the_server() {
    let world = World::new();
    let token = world.write("~/token", TOKEN);
    let flags = words(&released("serve_flags"));
    let flags: Vec<_> = flags.iter().map(String::as_str).chain(["--token-file", token.to_str().unwrap()]).collect();
    let service = Service::start(&world, &flags);
    assert_eq!(Response::read(service.send("GET /healthz", &[("Authorization", "")], "")).body, "ok\n");
    assert_eq!(service.initialize(&[("Host", "ctxbox"), ("Origin", "https://example.com")]).status, 200);
    assert_eq!(service.sessionless("one").shell("echo ran").text, "ran\n");
    let session = service.session();
    let ping = json!({"jsonrpc": "2.0", "id": "ping", "method": "ping"}).to_string();
    for (route, body) in [("POST /mcp", ping.as_str()), ("POST /mcp/", &ping), ("DELETE /mcp", "")] {
        assert_eq!(Response::read(session.send(route, body)).status, 200, "{route}");
    }
}
