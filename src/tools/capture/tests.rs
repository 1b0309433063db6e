use proptest::prelude::*;

use super::Stream::{Stderr, Stdout};
use super::*;
use crate::tools::{Session, Workspace};
use ctxbox_policy::host::Host;
use ctxbox_policy::project::Project;

struct Scene {
    folder: tempfile::TempDir,
    call: Call,
}

impl Scene {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).to_str().unwrap().to_string();
        let host = Host::from_variables([("HOME".into(), path("home")), ("CTXBOX_DIR".into(), path("data"))]).unwrap();
        std::fs::create_dir(path("app")).unwrap();
        let project = Project::at(&host, path("app").as_ref()).unwrap();
        Self { call: Call::new(Workspace::new(host.into(), project), Session::fresh()), folder }
    }

    fn capture(&self, pieces: &[(Stream, impl AsRef<[u8]>)]) -> Capture {
        let mut capture = Capture::new(&self.call, Options { label: "run".into(), ..Options::default() });
        pieces.iter().for_each(|(stream, bytes)| capture.push(*stream, bytes.as_ref()));
        capture
    }

    fn stored(&self, reply: &Reply) -> String {
        let store = self.call.workspace.store().unwrap();
        store.text(&store.source(&reply.usage.sources[0]).unwrap().unwrap()).unwrap()
    }
}

fn failure() -> Ending {
    Ending { status: Some("exit 1".into()), failed: true, ..Ending::default() }
}

#[test]
fn a_small_run_never_opens_the_store() {
    let scene = Scene::new();
    assert_eq!(scene.capture(&[(Stdout, "a\n"), (Stdout, "b")]).finish(&Ending::default()).text, "a\nb");
    let reply = scene.capture(&[(Stdout, "a"), (Stderr, "broke\n")]).finish(&failure());
    assert_eq!(reply.text, "exit 1\na\nstderr:\nbroke\n");
    let reply = scene.capture(&[(Stdout, "a"), (Stderr, &"slow\n".repeat(100))]).finish(&Ending::default());
    assert_eq!(reply.text, format!("a\nstderr:\n{}", "slow\n".repeat(100)));
    assert!(!scene.folder.path().join("data").exists());
    scene.capture(&[(Stderr, "slow\n".repeat(101))]).finish(&Ending::default());
    assert!(scene.folder.path().join("data").exists());
}

#[test]
fn a_failed_log_is_measured_before_cleaning_unless_little_is_left() {
    let scene = Scene::new();
    let reply = |line: &str| scene.capture(&[(Stdout, line.repeat(2000) + "done\n")]).finish(&failure()).text;
    assert!(reply("\x1b[32mfine\x1b[0m\n").starts_with("exit 1, source: "));
    assert_eq!(reply("downloading\r\x1b[K"), "exit 1\ndone\n");
}

#[test]
fn partial_lines_of_the_two_streams_do_not_mix() {
    let (scene, long) = (Scene::new(), "x".repeat(300_000));
    let pieces =
        [(Stdout, "one "), (Stderr, "warn"), (Stdout, "two\n"), (Stdout, &long), (Stderr, "ing\n"), (Stdout, "y")];
    let reply = scene.capture(&pieces).finish(&failure());
    assert!(scene.stored(&reply) == format!("one two\n{long}y\nwarning\n"));
    assert!(reply.text.contains("3! warning"), "{}", reply.text);
}

#[test]
fn a_running_job_shows_its_new_output_and_counts_each_byte_once() {
    let scene = Scene::new();
    let mut capture = scene.capture(&[(Stdout, "ready\nport 80")]);
    capture.flush();
    let first = capture.reply(&Ending { status: Some("running".into()), ..Ending::default() });
    assert_eq!((first.text.as_str(), scene.stored(&first).as_str()), ("running\nready\nport 80", "ready\n"));
    capture.push(Stdout, b"80\n");
    let last = capture.finish(&Ending::default());
    assert_eq!((last.text.as_str(), scene.stored(&last).as_str()), ("port 8080\n", "ready\nport 8080\n"));
    assert_eq!(first.usage.bytes_produced + last.usage.bytes_produced, 16);
}

#[test]
fn without_a_store_stderr_is_shown_and_not_lost() {
    let scene = Scene::new();
    std::fs::write(scene.folder.path().join("data"), "a file in the folder's place").unwrap();
    let reply = scene.capture(&[(Stdout, "42\n"), (Stderr, &"slow\n".repeat(101))]).finish(&Ending::default());
    assert!(reply.text.starts_with("42\nstderr (not stored: ") && reply.text.ends_with("slow\n"), "{}", reply.text);
}

#[test]
fn a_tight_limit_still_holds_the_status_the_source_and_the_error() {
    let filler = "working\n".repeat(3000);
    let ending = Ending { digest_limit: 250, ..failure() };
    let text = Scene::new().capture(&[(Stdout, format!("{filler}error: no disk\n{filler}"))]).finish(&ending).text;
    assert!(text.starts_with("exit 1, source: run:") && text.contains("3001: error: no disk"), "{text}");
}

proptest! {
    #![proptest_config(crate::output::seeded(24))]

    #[test]
    fn any_bytes_give_a_reply_within_its_limit_that_counts_the_stored_lines(
        pieces in prop::collection::vec(
            (
                prop::sample::select(vec![Stdout, Stderr]),
                prop_oneof![
                    prop::collection::vec(any::<u8>(), 0..300),
                    ("(error: |é|世|\n|\r|\x1b\\[1m|[a-z ]{9}){0,9}", 1..200usize).prop_map(|(text, n)| text.repeat(n).into()),
                ],
            ),
            1..12,
        ),
        digest_limit in 200..DIGEST_LIMIT,
        note in "sandbox: \\PC{0,900}",
    ) {
        let scene = Scene::new();
        let mut capture = scene.capture(&pieces);
        capture.push(Stdout, b"\nthe end\n");
        let reply = capture.finish(&Ending { inline_limit: 0, digest_limit, notes: vec![note], ..failure() });
        prop_assert!(reply.text.len() <= digest_limit && reply.text.contains("sandbox:"));
        let count = format!("({}", counted(scene.stored(&reply).lines().count() as u64, "line"));
        prop_assert!(reply.text.lines().next().unwrap().contains(&count), "{}", reply.text);
    }
}
