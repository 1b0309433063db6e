//! `examples/locked-build`, against a package index on loopback.

use serde_json::Value;

use crate::harness::{Reply, World};
use crate::site;

const WHEEL: &str = "idna-3.10-py3-none-any.whl";

/// The example as the project, and the address of an index with a stand-in for its dependency.
fn example() -> (World, String) {
    let world = World::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/locked-build/.");
    assert!(world.command("cp").args(["-R", source, "."]).status().unwrap().success());
    world.write("~/idna-3.10.dist-info/METADATA", "Metadata-Version: 2.1\nName: idna\nVersion: 3.10\n");
    world.write("~/idna-3.10.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    world.write("~/idna-3.10.dist-info/RECORD", "");
    world.bash(&format!("mkdir dist && cd && python3 -m zipfile -c {WHEEL} idna-3.10.dist-info"));
    let wheel = std::fs::read(world.home.join(WHEEL)).unwrap();

    let page = format!("<!DOCTYPE html><a href=\"/{WHEEL}\">{WHEEL}</a>").into_bytes();
    let address = site::serve(move |request| if request.contains(WHEEL) { wheel.clone() } else { page.clone() });
    (world, address)
}

fn locked(world: &World, host: &str, command: &[&str]) -> (Reply, Value) {
    let flags = ["run", "--policy", "strict", "--write", "dist", "--allow-host", host, "--report", "report.json", "--"];
    let reply = world.cli(&[&flags, command].concat());
    (reply, serde_json::from_str(&world.read("report.json")).unwrap())
}

#[test]
fn the_build_fills_its_output_folder_from_its_registry() {
    let (world, registry) = example();
    let (reply, report) = locked(&world, &registry, &["./build.sh", &format!("http://{registry}/simple")]);
    assert!(!reply.is_error, "{}", reply.text);
    assert_eq!(world.bash("python3 dist/app.py").text, "idna 3.10\n");
    assert_eq!((&report["exit_code"], &report["limits"]["timeout_s"]), (&0.into(), &300.into()));
}

#[test]
fn the_build_can_neither_change_its_sources_nor_reach_another_host() {
    let ((world, registry), (_elsewhere, other)) = (example(), example());
    let (reply, report) = locked(&world, &registry, &["sh", "-c", "echo made > dist/made; echo changed > app.py"]);
    assert!(reply.is_error && report["refusals"].to_string().contains("app.py"), "{reply:?} {report}");
    assert!(world.read("dist/made") == "made\n" && !world.read("app.py").contains("changed"));

    let fetch = |host: &str| locked(&world, &registry, &["curl", "-sSf", &format!("http://{host}/")]).0;
    fetch(&registry).holds(WHEEL);
    assert!(fetch(&other).lacks(WHEEL).is_error);
}
