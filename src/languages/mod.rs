//! How each language is run: one table of runtimes, file names and wrapping.
//!
//! Whatever is added to the code goes on its first line, after its last or in another file, so that the line numbers in
//! errors are those of the code as sent. A file's path reaches the code in a variable, and never as source text.

mod table;
mod wrap;

pub use ctxbox_run::Script;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use table::LANGUAGES;

/// The variable with the path that `ctx_execute_file` was given.
pub const PATH_VARIABLE: &str = "FILE_CONTENT_PATH";
/// The variable with the path of that file's text, decoded to UTF-8.
pub const TEXT_VARIABLE: &str = "CTXBOX_FILE_TEXT";

pub struct Language {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// In order of preference.
    pub runtimes: &'static [Runtime],
    pub install: &'static str,
    /// Whether `` `text` `` runs a command.
    pub has_backticks: bool,
    variables: Variables,
}

pub struct Runtime {
    pub program: &'static str,
    /// Where versions still in common use are too old.
    pub needs_version: Option<&'static str>,
    build: fn(&Source) -> Script,
}

/// How a language declares `FILE_CONTENT` and its siblings.
struct Variables {
    lower_case: bool,
    /// With `{name}` and `{value}`.
    declare: &'static str,
    /// An expression for the environment variable `{name}`.
    environment: &'static str,
    /// An expression for the text of the file at `{path}`.
    read: &'static str,
}

/// Which of the file variables a script gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileVariables {
    None,
    Paths,
    PathsAndContent,
}

/// What a runtime's `build` works from.
struct Source<'a> {
    code: &'a str,
    /// The declarations of the file variables, on one line. Empty without a file.
    prelude: String,
    program: &'a Path,
    places: &'a Places<'a>,
}

/// As the code sees them.
pub struct Places<'a> {
    pub script_folder: &'a Path,
    pub project: &'a Path,
    pub working_folder: &'a Path,
}

#[derive(Debug, thiserror::Error)]
#[error("no runtime for {language} is on PATH; install {install}")]
pub struct MissingRuntime {
    language: &'static str,
    install: &'static str,
}

impl Language {
    /// By its name or an alias, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        let is_it = |known: &&str| known.eq_ignore_ascii_case(name.trim());
        LANGUAGES.iter().find(|language| is_it(&language.name) || language.aliases.iter().any(is_it))
    }

    pub fn shell() -> &'static Self {
        &LANGUAGES[0]
    }

    pub fn is_shell(&self) -> bool {
        self.name == Self::shell().name
    }

    /// The first runtime that `find` can place, with its path. A `preferred` program is tried first.
    pub fn runtime(
        &self,
        preferred: Option<&str>,
        find: impl Fn(&str) -> Option<PathBuf>,
    ) -> Result<(&Runtime, PathBuf), MissingRuntime> {
        let first = self.runtimes.iter().filter(|runtime| Some(runtime.program) == preferred);
        let found = first.chain(self.runtimes).find_map(|runtime| Some((runtime, find(runtime.program)?)));
        found.ok_or(MissingRuntime { language: self.name, install: self.install })
    }

    pub fn script(
        &self,
        runtime: &Runtime,
        program: &Path,
        code: &str,
        file: FileVariables,
        places: &Places,
    ) -> Script {
        // An editor's byte order mark is a syntax error in most languages, and its line ends are in the shell.
        let code = code.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        (runtime.build)(&Source { code: &code, prelude: self.variables.prelude(file), program, places })
    }
}

impl FileVariables {
    /// A file's text is loaded only for code that names it, so that a huge file can be streamed by its path.
    pub fn needed_by(code: &str, is_folder: bool) -> Self {
        let code = code.to_ascii_lowercase();
        let names_content = code.split("file_content").skip(1).any(|after| !after.starts_with("_path"));
        if names_content && !is_folder { Self::PathsAndContent } else { Self::Paths }
    }
}

impl Variables {
    fn prelude(&self, file: FileVariables) -> String {
        let variable = |name| self.environment.replace("{name}", name);
        let path = variable(PATH_VARIABLE);
        let text = self.read.replace("{path}", &variable(TEXT_VARIABLE));
        let all = [("file_path", &path), ("FILE_CONTENT_PATH", &path), ("FILE_CONTENT", &text)];
        let declared = match file {
            FileVariables::None => &all[..0],
            FileVariables::Paths => &all[..2],
            FileVariables::PathsAndContent => &all[..],
        };
        let spelt = |name: &str| if self.lower_case { name.to_ascii_lowercase() } else { name.to_owned() };
        declared
            .iter()
            .map(|(name, value)| self.declare.replace("{name}", &spelt(name)).replace("{value}", value))
            .collect()
    }
}

impl Source<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.places.script_folder.join(name)
    }

    /// Runs `program FLAGS SCRIPT`, with `text` as the script.
    fn interpret(&self, flags: &[&str], name: &str, text: impl Into<Vec<u8>>) -> Script {
        let script = self.path(name);
        let arguments =
            [self.program.into()].into_iter().chain(flags.iter().map(OsString::from)).chain([script.clone().into()]);
        Script { arguments: arguments.collect(), files: vec![(script, text.into())], ..Script::default() }
    }

    /// Runs a fixed shell `driver`, which gets the program as `$0` and the script as `$1`.
    fn drive(&self, driver: &str, name: &str, text: String) -> Script {
        let mut script = self.interpret(&[], name, text);
        script.arguments.splice(..0, ["/bin/sh", "-c", driver].map(OsString::from));
        script
    }

    fn with_prelude(&self) -> String {
        format!("{}{}", self.prelude, self.code)
    }

    /// The working folder, the project and their `lib` folders, as a search path.
    fn module_path(&self, subfolder: &str) -> String {
        let tops = [self.places.working_folder, self.places.project];
        let folders =
            tops.iter().flat_map(|top| [top.to_path_buf(), top.join(subfolder)]).filter(|folder| folder.is_dir());
        let mut names: Vec<_> = Vec::new();
        for name in folders.map(|folder| folder.display().to_string()).filter(|name| !name.contains(':')) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names.join(":")
    }
}
