//! What a run is given to do.

use std::ffi::OsString;
use std::path::PathBuf;

/// A command, with the files and variables that it needs.
#[derive(Default)]
pub struct Script {
    pub arguments: Vec<OsString>,
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Each link with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub environment: Vec<(String, String)>,
}

impl Script {
    pub fn with_file(mut self, path: PathBuf, text: impl Into<Vec<u8>>) -> Self {
        self.files.push((path, text.into()));
        self
    }

    pub fn with_variable(mut self, name: &str, value: impl Into<String>) -> Self {
        self.environment.push((name.to_owned(), value.into()));
        self
    }
}
