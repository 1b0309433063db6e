//! The file or folder that `ctx_execute_file` works on, and how it reaches the code.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Component, Path};

use anyhow::{Context, ensure};
use rustix::fs::OFlags;

use crate::knowledge::index::{START_BYTES, Utf8Check, describe_non_text};
use crate::knowledge::store::{RunLabel, RunOrigin};
use crate::languages::{FileVariables, Language, PATH_VARIABLE, TEXT_VARIABLE};
use crate::tools::Call;
use ctxbox_policy::{OpenError, Opened, Policy};
use ctxbox_run::{Options, Prepared, Reach};
use ctxbox_sandbox::nofollow;

/// Above this, a script should read the file by its path, a piece at a time.
const MAX_CONTENT_BYTES: u64 = 512 << 20;

pub struct Input {
    opened: Opened,
    /// An earlier run left it in the session's `/tmp`, which a read-only run does not get.
    is_private: bool,
}

impl Input {
    pub fn open(call: &Call, policy: &Policy, path: &Path) -> anyhow::Result<Self> {
        let refusal = match policy.open(path) {
            Err(OpenError::Refused(refusal)) => refusal,
            opened => return Ok(Self { opened: opened?, is_private: false }),
        };
        let may_be_private = path.is_absolute()
            && !path.starts_with(&call.workspace.project.root)
            && policy.rule_against_reading(path).is_none();
        let file = may_be_private.then(|| in_private_tmp(call, path)).flatten().ok_or(refusal)?;
        ensure!(
            file.metadata()?.is_file(),
            "{} is in this session's own /tmp, and is not a file; use ctx_execute",
            path.display()
        );
        Ok(Self { opened: Opened { file, path: path.to_owned(), is_dir: false }, is_private: true })
    }

    pub fn is_folder(&self) -> bool {
        self.opened.is_dir
    }

    pub fn into_file(self) -> File {
        self.opened.file
    }

    pub fn label(&self, language: &Language, typed: &Path) -> RunLabel {
        if self.is_private {
            return format!("execute:{}", language.name).into();
        }
        let inputs = [typed, &self.opened.path].map(|path| path.to_string_lossy().into_owned()).into();
        RunLabel { stem: format!("file:{}", typed.display()), origin: RunOrigin { name: None, inputs } }
    }

    /// Why `FILE_CONTENT` is not the text that the file holds, if `code` uses it and that is so.
    pub fn misreading(&mut self, code: &str) -> io::Result<Option<String>> {
        let Opened { file, path, is_dir } = &mut self.opened;
        let size = file.metadata()?.len();
        if FileVariables::needed_by(code, *is_dir) != FileVariables::PathsAndContent || size > MAX_CONTENT_BYTES {
            return Ok(None);
        }
        let mut start = Vec::new();
        file.take(START_BYTES).read_to_end(&mut start)?;
        let cause = if let Some(kind) = describe_non_text(path, &start, size) {
            Some(format!("not text ({kind}); unpack or convert it"))
        } else {
            let mut check = Utf8Check::new(start.chain(file.take(MAX_CONTENT_BYTES)));
            io::copy(&mut check, &mut io::sink())?;
            check.has_errors.then(|| "not valid UTF-8, so some characters read as \u{FFFD}; decode it".to_owned())
        };
        file.rewind()?;
        Ok(cause.map(|cause| format!("FILE_CONTENT is garbled, as the file is {cause} in code, from {PATH_VARIABLE}.")))
    }

    /// Makes the copies that `run` needs, and returns the variables that lead to them.
    pub fn hand_to(self, run: &Prepared, with_text: bool) -> anyhow::Result<Vec<(String, String)>> {
        // The folders are this run's alone and no code has run in them, so nothing there can be a link.
        let (on_host, seen) = run.private_folders();
        let Opened { mut file, mut path, .. } = self.opened;
        let failed = format!("cannot load {}", path.display());
        if self.is_private {
            let name = path.file_name().unwrap_or_default().to_owned();
            let length = file.metadata()?.len();
            io::copy(&mut (&file).take(length), &mut File::create_new(on_host.tmp.join(&name))?)
                .context(failed.clone())?;
            file.rewind()?;
            path = seen.tmp.join(name);
        }
        let mut variables = vec![(PATH_VARIABLE, path)];
        if with_text {
            copy_as_text(file, &on_host.cache.join("text")).context(failed)?;
            variables.push((TEXT_VARIABLE, seen.cache.join("text")));
        }
        Ok(variables.into_iter().map(|(name, path)| (name.into(), path.to_string_lossy().into_owned())).collect())
    }
}

/// Code may be at work in that folder, so neither a link nor `..` is followed.
fn in_private_tmp(call: &Call, path: &Path) -> Option<File> {
    let run = Prepared::new(&call.caller(), Options::for_tool(Reach::Policy)).ok()?;
    let (on_host, seen) = run.private_folders();
    let below = path.strip_prefix(seen.tmp).ok()?;
    if !below.components().all(|part| matches!(part, Component::Normal(_))) {
        return None;
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    nofollow::open(File::open(&on_host.tmp).ok()?, below, flags).ok().map(File::from)
}

/// Writes the file as UTF-8 with LF line ends and no byte order mark, so that every language sees the same text.
fn copy_as_text(file: File, copy: &Path) -> anyhow::Result<()> {
    let most = MAX_CONTENT_BYTES >> 20;
    ensure!(file.metadata()?.len() <= MAX_CONTENT_BYTES, "it is over {most} MiB; read it in pieces by {PATH_VARIABLE}");
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    let decoded = decoder
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .strip_bom(true)
        .build(file.take(MAX_CONTENT_BYTES));
    let (mut input, mut output) = (BufReader::with_capacity(1 << 16, decoded), BufWriter::new(File::create_new(copy)?));
    // A CRLF may be split between two reads.
    let mut after_return = false;
    while let piece @ [_, ..] = input.fill_buf()? {
        for part in piece.split_inclusive(|byte| *byte == b'\r') {
            let part = if after_return { part.strip_prefix(b"\n").unwrap_or(part) } else { part };
            let line = part.strip_suffix(b"\r");
            output.write_all(line.unwrap_or(part))?;
            after_return = line.is_some();
            if after_return {
                output.write_all(b"\n")?;
            }
        }
        let length = piece.len();
        input.consume(length);
    }
    Ok(output.flush()?)
}
