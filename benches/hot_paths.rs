//! The code that runs for every byte of output or on every call: `cargo bench`.

use std::fmt::Write;
use std::hint::black_box;
use std::sync::Arc;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use ctxbox::output::{Digester, Redactor, Sanitizer};
use ctxbox::tools::{Call, Session, Workspace, index, search};
use ctxbox_policy::host::Host;
use ctxbox_policy::plan::{Additions, Planner};
use ctxbox_policy::project::Project;
use ctxbox_sandbox::Capabilities;
use tempfile::TempDir;

const INPUT_BYTES: usize = 1 << 20;
/// As much as one read of a pipe gives.
const PIECE_BYTES: usize = 64 << 10;

/// Spreads consecutive numbers over the whole range, the same way each time.
fn scatter(number: usize) -> usize {
    (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) as usize >> 8
}

fn generate(line: impl Fn(usize) -> String) -> String {
    let mut text = String::new();
    for number in 0.. {
        _ = writeln!(text, "{}", line(number));
        if text.len() >= INPUT_BYTES {
            break;
        }
    }
    text
}

fn log(level: &str) -> String {
    generate(|number| match number {
        5000 => "error: could not extend the journal".into(),
        _ => format!("10:00:{:02} {level} GET /v2/items status=200 request={:x}", number % 60, scatter(number)),
    })
}

/// Low-numbered words are common and high-numbered ones rare.
fn manual() -> String {
    generate(|section| {
        let word = |place: usize| format!("word{} ", scatter(section * 128 + place) % (2 << (place % 14)));
        format!("## Topic {section}\n\n{}\n", (0..128).map(word).collect::<String>())
    })
}

fn new_project() -> (TempDir, Call) {
    let home = TempDir::new().expect("there is a temporary folder");
    let root = home.path().join("project");
    std::fs::create_dir_all(root.join(".claude")).expect("the folder is ours");
    let settings = r#"{"permissions": {"deny": ["Bash(git push:*)", "Bash(sudo:*)", "Read(**/*.pem)"]}}"#;
    std::fs::write(root.join(".claude/settings.json"), settings).expect("the folder is ours");
    let host = Host::from_variables([("HOME".into(), home.path().display().to_string())]).expect("HOME is absolute");
    let project = Project::at(&host, &root).expect("the project exists");
    (home, Call::new(Workspace::new(Arc::new(host), project), Session::fresh()))
}

fn output(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("output");
    group.throughput(Throughput::Bytes(INPUT_BYTES as u64));
    let plain = log("INFO");
    for (name, text) in [("clean and redact", &plain), ("clean and redact, with colours", &log("\x1b[32mINFO\x1b[0m"))]
    {
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                let (mut sanitizer, mut clean) = (Sanitizer::new(Redactor::default()), String::new());
                text.as_bytes().chunks(PIECE_BYTES).for_each(|piece| sanitizer.push(piece, &mut clean));
                sanitizer.finish(&mut clean);
                clean
            });
        });
    }
    for (name, intent) in [("digest", None), ("digest, with an intent", Some("why the journal is full"))] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                let mut digester = Digester::new(intent, None);
                digester.push(&plain);
                digester.render("exit 1", true, 4096)
            });
        });
    }
}

fn find(call: &Call, query: &str) -> String {
    let answer = search::answer(call, &[query.into()], None, 4096).expect("the store is ours");
    assert!(answer.contains("Topic"), "{answer}");
    answer
}

fn store(criterion: &mut Criterion) {
    let text = manual();
    let fill = |call: &Call| {
        let request = index::Request { content: Some(text.clone()), ..Default::default() };
        index::run(call, request).expect("the store is ours");
        find(call, "word1")
    };
    let mut group = criterion.benchmark_group("store");
    group.sample_size(20).bench_function("index 1 MiB, until searchable", |bencher| {
        bencher.iter_batched_ref(new_project, |(_, call)| fill(call), BatchSize::PerIteration);
    });
    let (_home, call) = new_project();
    fill(&call);
    group.bench_function("search for three common words", |bencher| bencher.iter(|| find(&call, "word0 word1 word2")));
}

fn policy(criterion: &mut Criterion) {
    let (_home, call) = new_project();
    let load = || call.workspace.policy().expect("the settings are valid");
    let (policy, mut planner) = (load(), Planner::default());
    let mut group = criterion.benchmark_group("policy");
    group.bench_function("check for edits", |bencher| bencher.iter(load));
    group.bench_function("plan a run", |bencher| {
        bencher.iter(|| {
            planner.plan(&policy, Capabilities::ALL, &Additions::default(), true).expect("nothing is refused")
        });
    });
    group.bench_function("check a command", |bencher| {
        let script = "cd api && cargo test 2>&1 | tail -n \"$(nproc)\"; git status";
        bencher.iter(|| policy.check_command(black_box(script)).expect("no rule denies it"));
    });
}

criterion_group!(benches, output, store, policy);
criterion_main!(benches);
