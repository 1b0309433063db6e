//! Copying a file into the store, and keeping the copy true to it.

use std::fs::Metadata;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::mpsc::sync_channel;

use anyhow::{Context, ensure};

use super::kinds::{START_BYTES, Utf8Check, describe_non_text};
use crate::knowledge::Library;
use crate::knowledge::store::{Format, Label, NewSource, Origin, Source};
use crate::output::{Digester, Redactor, Sanitizer, byte_size};
use ctxbox_policy::Opened;
use ctxbox_sandbox::lock::locked;

const FILE_BYTES: u64 = 512_000_000;
/// How far storing may run ahead of the digest, in pieces of about 64 KiB.
const PIECES_AHEAD: usize = 16;

pub const NOT_UTF8: &str = "not valid UTF-8, so some characters read as \u{FFFD} and their words cannot be found; convert \
                            the encoding, as with iconv";

pub enum Stored {
    Text(Source),
    /// Stored, but see [`NOT_UTF8`].
    Garbled(Source),
    /// Nothing was stored. This says what the file is.
    Binary(String),
}

pub fn store_file(
    library: &Library,
    Opened { mut file, path, .. }: Opened,
    label: &str,
    session: &str,
    digester: Option<&mut Digester>,
) -> anyhow::Result<Stored> {
    let context = || format!("cannot index {}", path.display());
    let metadata = file.metadata().with_context(context)?;
    ensure!(path.to_str().is_some(), "{}: its name is not UTF-8", context());
    let limit = byte_size(FILE_BYTES);
    ensure!(
        metadata.len() <= FILE_BYTES,
        "{}: it is larger than the limit of {limit}; use ctx_execute_file",
        context()
    );
    let mut start = Vec::new();
    file.by_ref().take(START_BYTES).read_to_end(&mut start).with_context(context)?;
    if let Some(kind) = describe_non_text(&path, &start, metadata.len()) {
        return Ok(Stored::Binary(kind));
    }
    let new = NewSource {
        label: Label::Exact(label.to_owned()),
        session: session.to_owned(),
        origin: Origin::File { path: path.clone(), stamp: stamp(&metadata) },
        format: Format::of_file(&path),
    };
    let mut reader = Utf8Check::new(start.chain(file).take(FILE_BYTES));
    let source = copy_text(library, &mut reader, new, digester).with_context(context)?;
    Ok(if reader.has_errors { Stored::Garbled(source) } else { Stored::Text(source) })
}

/// Cleans, redacts and stores what `reader` gives.
pub fn copy_text(
    library: &Library,
    reader: impl Read,
    new: NewSource,
    digester: Option<&mut Digester>,
) -> anyhow::Result<Source> {
    let mut writer = library.store.create(new)?;
    std::thread::scope(|scope| {
        // Digesting a large text takes about as long as storing it, so the two go side by side.
        let mut to_digest = None;
        if let Some(digester) = digester {
            let (sender, texts) = sync_channel::<String>(PIECES_AHEAD);
            std::thread::Builder::new()
                .spawn_scoped(scope, move || texts.iter().for_each(|text| digester.push(&text)))?;
            to_digest = Some(sender);
        }
        Sanitizer::for_files(Redactor::of(&library.policy)).stream(reader, |text| {
            library.check_cancelled()?;
            to_digest.iter().try_for_each(|sender| sender.send(text.to_owned()))?;
            anyhow::Ok(writer.append(text)?)
        })
    })?;
    Ok(writer.finish()?)
}

/// The change time is part of it because a program can set the modification time back.
pub fn stamp(file: &Metadata) -> String {
    format!(
        "{}:{}:{}.{}:{}.{}",
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec()
    )
}

/// False if the source is a file that has changed since it was stored.
pub fn is_fresh(source: &Source) -> bool {
    let Origin::File { path, stamp: stored } = &source.origin else { return true };
    path.symlink_metadata().is_ok_and(|file| stamp(&file) == *stored)
}

/// The same sources, with changed files stored again and deleted ones dropped. A file that cannot be read now is left
/// out rather than served stale.
pub fn refresh<'a>(library: &Library, sources: impl Iterator<Item = &'a Source>) -> anyhow::Result<Vec<Source>> {
    let mut fresh = Vec::new();
    for source in sources {
        let Origin::File { path, stamp: stored } = &source.origin else {
            fresh.push(source.clone());
            continue;
        };
        match path.symlink_metadata() {
            Ok(file) if stamp(&file) == *stored => fresh.push(source.clone()),
            Ok(file) => fresh.extend(store_again(library, source, path, &file)?),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                library.store.remove(source)?;
            }
            Err(_) => {}
        }
    }
    Ok(fresh)
}

fn store_again(library: &Library, source: &Source, path: &Path, file: &Metadata) -> anyhow::Result<Option<Source>> {
    // Searches that arrive together would otherwise each replace the copy that the others are reading.
    static REFRESHING: Mutex<()> = Mutex::new(());
    let _turn = locked(&REFRESHING);
    let store = library.store;
    match store.source(&source.label)? {
        Some(current) if current.origin == (Origin::File { path: path.to_owned(), stamp: stamp(file) }) => {
            return Ok(Some(current));
        }
        Some(Source { origin: Origin::File { path: current, .. }, .. }) if current == path => {}
        _ => return Ok(None),
    }
    let Ok(opened) = library.policy.open(path) else { return Ok(None) };
    if !opened.is_dir
        && file.len() <= FILE_BYTES
        && let Stored::Text(fresh) | Stored::Garbled(fresh) =
            store_file(library, opened, &source.label, &source.session, None)?
    {
        return Ok(Some(fresh));
    }
    store.remove(source)?;
    Ok(None)
}
