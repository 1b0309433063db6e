//! Indexing a folder, one source a file, and saying what was left out.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::files::{NOT_UTF8, Stored, stamp, store_file};
use super::walk::{Filters, Skip, walk};
use crate::knowledge::Library;
use crate::knowledge::store::Origin;
use crate::output::{byte_size, clip, counted};
use ctxbox_policy::Opened;

/// A larger file in a folder is most likely data or a build product. It can still be indexed by its own path.
const FILE_BYTES: u64 = 20_000_000;
const LABELS_SHOWN: usize = 8;
const SKIPS_SHOWN: usize = 3;

pub struct Indexed {
    /// What was stored and what was left out, in words.
    pub summary: String,
    pub labels: Vec<String>,
    /// The paths that the policy refused.
    pub refused: Vec<String>,
}

pub fn store_folder(
    library: &Library,
    folder: Opened,
    prefix: Option<&str>,
    filters: &Filters,
) -> anyhow::Result<Indexed> {
    let mut walk = walk(library, &folder.path, filters)?;
    let (mut sources, mut garbled, mut kinds) = (Vec::new(), Vec::new(), HashMap::new());
    for path in std::mem::take(&mut walk.files) {
        let has_room = (sources.len() as u64) < filters.max_files;
        match if has_room { index_file(library, &path, prefix)? } else { Err(Skip::TooMany) } {
            Ok(Stored::Text(source)) => sources.push(source),
            Ok(Stored::Garbled(source)) => {
                garbled.push(source.label.clone());
                sources.push(source);
            }
            Ok(Stored::Binary(kind)) => {
                kinds.insert(path.clone(), format!(" ({kind})"));
                walk.skip(Skip::Binary, path);
            }
            Err(reason) => walk.skip(reason, path),
        }
    }
    let labels: Vec<_> = sources.iter().map(|source| source.label.clone()).collect();
    let (files, size) =
        (counted(sources.len() as u64, "file"), byte_size(sources.iter().map(|source| source.bytes).sum()));
    let mut text = format!("Indexed {files} ({size}) from {}", library.relative(&folder.path));
    if !labels.is_empty() {
        _ = write!(text, ", each a source: {}", first_few(labels.iter().cloned(), LABELS_SHOWN));
    }
    if !garbled.is_empty() {
        _ = write!(text, "\nStored, but {NOT_UTF8}: {}", first_few(garbled.into_iter(), SKIPS_SHOWN));
    }
    let name = |path: &PathBuf| library.relative(path) + if path.is_dir() { "/" } else { "" };
    for (&reason, paths) in &walk.skipped {
        let with_kind = |path| name(path) + kinds.get(path).map_or("", String::as_str);
        let (why, names) = (explain(reason, filters), first_few(paths.iter().map(with_kind), SKIPS_SHOWN));
        _ = write!(text, "\nSkipped {} ({why}): {names}", paths.len());
    }
    let refused = walk.skipped.get(&Skip::Refused).map_or(&[][..], Vec::as_slice);
    if let Some(Err(refusal)) = refused.first().map(|path| library.policy.open(path)) {
        _ = write!(text, "\n{refusal}");
    }
    Ok(Indexed { summary: text, labels, refused: refused.iter().map(name).collect() })
}

/// The outer error ends the whole job; the inner one skips this file.
fn index_file(library: &Library, path: &Path, prefix: Option<&str>) -> anyhow::Result<Result<Stored, Skip>> {
    let opened = match library.policy.open(path) {
        Ok(opened) if opened.is_dir || opened.path.to_str().is_none() => return Ok(Err(Skip::Unreadable)),
        Ok(opened) => opened,
        Err(error) => return Ok(Err(error.into())),
    };
    let file = opened.file.metadata()?;
    if file.len() > FILE_BYTES {
        return Ok(Err(Skip::TooLarge));
    }
    let name = library.relative(path);
    let label = prefix.map_or(name.clone(), |prefix| format!("{prefix}:{name}"));
    let store = library.store;
    let origin = Origin::File { path: opened.path.clone(), stamp: stamp(&file) };
    if let Some(unchanged) = store.source(&label)?.filter(|source| source.origin == origin) {
        store.renew(&unchanged)?;
        return Ok(Ok(Stored::Text(unchanged)));
    }
    store_file(library, opened, &label, library.session, None).map(Ok)
}

fn explain(reason: Skip, filters: &Filters) -> String {
    match reason {
        Skip::Refused => "refused by the policy".to_owned(),
        Skip::Unreadable => "not a readable file".to_owned(),
        Skip::TooMany => format!("over maxFiles, {}", filters.max_files),
        Skip::TooDeep => format!("below maxDepth, {}", filters.max_depth),
        Skip::TooLarge => format!("over {}; index each by its path", byte_size(FILE_BYTES)),
        Skip::Binary => "binary".to_owned(),
        Skip::Link if filters.follow_symlinks => "links to a folder already seen".to_owned(),
        Skip::Link => "links; see followSymlinks".to_owned(),
        Skip::Ignored => "ignored by git; see respectGitignore".to_owned(),
        Skip::Generated => "tool folders and caches".to_owned(),
        Skip::Filtered => "by include, exclude or extensions".to_owned(),
    }
}

fn first_few(names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let ending = if names.len() > most { ", …" } else { "" };
    names.take(most).map(|name| clip(&name, 100).into_owned()).collect::<Vec<_>>().join(", ") + ending
}
