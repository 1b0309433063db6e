//! `policy/toolchains.toml`, which explains each key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::wildcard;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Known {
    pub prefix_markers: Vec<PathBuf>,
    pub prefix_parts: Vec<PathBuf>,
    pub prefix_hidden: Vec<PathBuf>,
    pub prefix_scrubbed: Vec<PathBuf>,
    pub commands: Vec<String>,
    pub hoisted: Vec<PathBuf>,
    pub environments: Vec<PathBuf>,
    pub project_programs: Vec<PathBuf>,
    pub toolchain: Vec<Layout>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Layout {
    pub variable: Option<String>,
    pub home: Vec<String>,
    pub read: Vec<String>,
    pub caches: Vec<String>,
    pub scrubbed: Vec<String>,
    pub prefixes: Vec<String>,
    pub set: BTreeMap<String, String>,
    pub private: Option<Private>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Private {
    pub folder: PathBuf,
    pub set: BTreeMap<String, String>,
    pub linked: Vec<String>,
    pub copied: Vec<PathBuf>,
    pub skipped: Vec<String>,
}

pub(crate) static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../policy/toolchains.toml")).expect("the embedded file is tested")
});

/// The paths that `parts` name below `root`. What follows the last wildcard need not exist.
pub(crate) fn expand(root: &Path, parts: &[String]) -> Vec<PathBuf> {
    let step = |paths: Vec<PathBuf>, name: &str| -> Vec<PathBuf> {
        match name {
            "" | "." => paths,
            "**" => paths.iter().flat_map(|folder| files_below(folder)).collect(),
            _ if name.contains('*') => {
                let entries = paths.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
                let named = entries.filter(|entry| wildcard::matches(name, &entry.file_name().to_string_lossy()));
                named.map(|entry| entry.path()).collect()
            }
            _ => paths.into_iter().map(|path| path.join(name)).collect(),
        }
    };
    parts.iter().flat_map(|part| part.split('/').fold(vec![root.to_owned()], step)).collect()
}

fn files_below(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let found = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    found.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir())).map(|entry| entry.into_path())
}
