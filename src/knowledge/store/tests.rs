use std::io::Read;

use proptest::prelude::*;

use super::*;

impl Store {
    fn put(&self, new: NewSource, text: &str) -> Result<Source> {
        let mut writer = self.create(new)?;
        writer.append(text)?;
        writer.finish()
    }

    pub(crate) fn text(&self, source: &Source) -> std::io::Result<String> {
        std::io::read_to_string(self.reader(source, 1)?)
    }
}

fn new(label: Label) -> NewSource {
    NewSource { label, session: "s".to_owned(), origin: Origin::Run(RunOrigin::default()), format: Format::Markdown }
}

fn exact(label: &str) -> NewSource {
    new(Label::Exact(label.to_owned()))
}

fn store() -> (tempfile::TempDir, Store) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    (dir, store)
}

fn stored(store: &Store, label: &str) -> Option<String> {
    store.source(label).unwrap().map(|source| store.text(&source).unwrap())
}

/// The text of all chunks, in order.
fn chunked(store: &Store) -> String {
    let ids =
        |db: &Connection| db.prepare("SELECT id FROM chunks")?.query_map([], |row| row.get(0).map(ChunkId))?.collect();
    let ids: Vec<_> = store.read(ids).unwrap();
    store.snapshot(|snapshot| snapshot.chunks(&ids)).unwrap().into_iter().map(|chunk| chunk.text).collect()
}

#[test]
fn a_replacement_appears_all_at_once_or_not_at_all() {
    let (_dir, store) = store();
    store.put(exact("notes"), "old").unwrap();
    for finishes in [false, true] {
        let mut writer = store.create(exact("notes")).unwrap();
        writer.append("new").unwrap();
        writer.flush().unwrap();
        assert_eq!(stored(&store, "notes").unwrap(), "old");
        if finishes {
            writer.finish().unwrap();
        }
    }
    assert_eq!(stored(&store, "notes").unwrap(), "new");
    assert_eq!(store.sources().unwrap().len(), 1);
}

#[test]
fn a_runs_label_has_no_spaces_and_is_never_used_again() {
    let (_dir, store) = store();
    let label = || store.put(new(Label::Unique("batch:my tests".to_owned())), "x").unwrap().label;
    assert_eq!(label(), "batch:my_tests:1");
    store.purge(Purge::Project).unwrap();
    assert_eq!(label(), "batch:my_tests:2");
}

#[test]
fn a_writer_cannot_bring_back_what_was_purged() {
    let (_dir, store) = store();
    let mut writer = store.create(new(Label::Unique("run".to_owned()))).unwrap();
    store.purge(Purge::Session("s")).unwrap();
    writer.append("late").unwrap();
    assert!(matches!(writer.finish(), Err(StoreError::Removed(_))));
    assert!(store.sources().unwrap().is_empty());
}

#[test]
fn indexing_that_is_cut_short_or_raced_gives_each_chunk_once() {
    let (dir, store) = store();
    let text = "## Part\n\nSome words of the part, é語.\n\n".repeat(30_000);
    let source = store.put(exact("doc"), &text).unwrap();
    store.index(&source, |done| done == 0).unwrap();
    assert!((1..source.bytes).contains(&store.source("doc").unwrap().unwrap().indexed));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| Store::open(dir.path()).unwrap().index(&source, |_| true).unwrap());
        }
    });
    let scope = Scope { sources: SourceSet::Only([source.id].into()), has_code: None };
    assert_eq!(
        store.snapshot(|snapshot| snapshot.matches(&Pattern::phrase("word"), &scope, usize::MAX)).unwrap().len(),
        30_000
    );
    assert_eq!(store.source("doc").unwrap().unwrap().indexed, source.bytes);
}

#[test]
fn the_log_is_bounded_while_much_is_written_and_emptied_afterwards() {
    let (dir, store) = store();
    let log_mib = || files::Files::new(dir.path()).log_bytes() >> 20;
    let grow = |_| {
        let sql = "CREATE TABLE IF NOT EXISTS filler (data); INSERT INTO filler VALUES (zeroblob(4000000))";
        store.write(|tx| tx.execute_batch(sql)).unwrap();
        log_mib()
    };
    let sizes: Vec<_> = (0..9).map(grow).collect();
    assert!(sizes.iter().all(|size| *size < 24) && sizes[8] > 4, "{sizes:?}");
    store.tidy_log();
    assert_eq!(log_mib(), 0);
}

#[test]
fn the_log_stays_short_when_each_write_comes_from_a_new_process() {
    let (dir, first) = store();
    drop(first);
    for _ in 0..200 {
        Store::open(dir.path())
            .unwrap()
            .record_call(&CallRecord { subject: Some("x"), ..CallRecord::default() })
            .unwrap();
        assert!(files::Files::new(dir.path()).log_bytes() < 300_000);
    }
    assert_eq!(Store::open(dir.path()).unwrap().recent_runs(None, 500).unwrap().len(), 200);
}

#[test]
fn the_check_finds_damage_that_nothing_has_read_yet() {
    let (_dir, store) = store();
    store.index(&store.put(exact("notes"), "words").unwrap(), |_| true).unwrap();
    let healthy = store.check().unwrap();
    assert_eq!((healthy.sources, healthy.damage, healthy.set_aside.len()), (1, None, 0));
    store.write(|tx| tx.execute("UPDATE terms_data SET block = x'00000000ffff' WHERE id > 10", [])).unwrap();
    let damaged = store.check().unwrap();
    assert!(damaged.damage.unwrap().contains("set aside"));
    assert_eq!((damaged.sources, damaged.set_aside.len()), (0, 1));
}

proptest! {
    #![proptest_config(crate::output::seeded(16))]

    #[test]
    fn chunks_and_readers_rebuild_what_was_appended(
        appends in prop::collection::vec(("[a-c é語😀#`\n]{1,20}", prop_oneof![1..5usize, 1..4000usize], any::<bool>()), 1..8),
        line in 1..3000usize,
    ) {
        let (_dir, store) = store();
        let mut writer = store.create(new(Label::Unique("run".to_owned()))).unwrap();
        let mut text = String::new();
        for (piece, times, is_searched) in appends {
            text += &piece.repeat(times);
            writer.append(&piece.repeat(times)).unwrap();
            if is_searched {
                writer.flush().unwrap();
                store.index(&store.source(writer.label()).unwrap().unwrap(), |_| true).unwrap();
            }
        }
        let source = writer.finish().unwrap();
        store.index(&source, |_| true).unwrap();
        prop_assert!(chunked(&store) == text);
        prop_assert_eq!(source.lines as usize, text.lines().count());
        let mut rest = String::new();
        store.reader(&source, line as u64).unwrap().read_to_string(&mut rest).unwrap();
        prop_assert!(rest == text.split_inclusive('\n').skip(line - 1).collect::<String>());
    }
}
