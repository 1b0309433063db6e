//! `ctxbox run --report`: a JSON account of one command's confinement.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, openat, unlinkat};
use serde_json::{Value, json};

use super::CANNOT_START;
use ctxbox_policy::{Policy, Refusal};
use ctxbox_run::Finished;
use ctxbox_sandbox::Support;

pub fn of_run(words: &[String], finished: &Finished, policy: &Policy, support: &Support) -> Value {
    let redacted = |text: &str| crate::output::Redactor::new(finished.secrets.clone()).redact(text).into_owned();
    let refusal = |refusal: &Refusal| json!({"subject": redacted(&refusal.subject), "reason": refusal.reason});
    json!({
        "command": words.iter().map(|word| redacted(word)).collect::<Vec<_>>(),
        "exit_code": finished.exit_code(),
        "status": finished.status(),
        "duration_ms": finished.duration.as_millis() as u64,
        "tier": support.tier,
        "landlock_abi": support.landlock_abi,
        "not_enforced": support.exceptions(),
        "preset": policy.preset,
        "limits": policy.limits,
        "refusals": finished.refusals.iter().map(refusal).collect::<Vec<_>>(),
    })
}

pub fn of_failure(error: &anyhow::Error) -> Value {
    json!({"exit_code": CANNOT_START, "error": format!("{error:#}")})
}

/// Where the report goes. The command may be able to write there, so the folder is held from before it runs, and the
/// report replaces whatever has the name afterwards.
pub struct ReportFile {
    folder: OwnedFd,
    name: OsString,
    /// Such as `/dev/stdout`, which code cannot replace.
    is_device: bool,
}

impl ReportFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        std::fs::create_dir_all(folder)?;
        Ok(Self {
            folder: File::open(folder)?.into(),
            name: name.to_owned(),
            is_device: folder.starts_with("/dev") && !folder.starts_with("/dev/shm"),
        })
    }

    pub fn write(self, report: &Value) -> io::Result<()> {
        let mut flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CLOEXEC;
        if !self.is_device {
            let _ = unlinkat(&self.folder, &self.name, AtFlags::empty());
            flags |= OFlags::CREATE | OFlags::EXCL;
        }
        writeln!(File::from(openat(&self.folder, &self.name, flags, Mode::from(0o666))?), "{report:#}")
    }
}
