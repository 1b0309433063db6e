//! Both sides of the converter process.
//!
//! The parent writes one line that names the job, then the document. The child answers with text on stdout, or with a
//! reason on stderr and a failing status.

use std::io::{self, BufRead, Read, Write};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;
use url::Url;

use super::{html, pdf};
use ctxbox_egress::download::MAX_BODY_MIB;

pub const CHILD_MODE: &str = "__convert";
const TIME_LIMIT: Duration = Duration::from_secs(20);
const MEMORY_MIB: u64 = 1024;
const REASON_BYTES: u64 = 300;
/// Bounds the memory of all converters together.
static RUNNING: Semaphore = Semaphore::const_new(4);

pub enum Job {
    /// UTF-8, with the URL that its links are relative to.
    Html(Url),
    Pdf,
}

pub async fn run(job: Job, document: Vec<u8>) -> Result<String, String> {
    let _turn = RUNNING.acquire().await;
    match tokio::time::timeout(TIME_LIMIT, exchange(job, document)).await {
        Ok(outcome) => outcome.map_err(|error| error.to_string()),
        Err(_) => Err(format!("it was not converted within {} s", TIME_LIMIT.as_secs())),
    }
}

async fn exchange(job: Job, document: Vec<u8>) -> io::Result<String> {
    let mut command = tokio::process::Command::from(ctxbox_sandbox::helper_command(CHILD_MODE));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three are piped")
    };
    let heading = match job {
        Job::Html(url) => format!("{url}\n"),
        Job::Pdf => "\n".to_owned(),
    };
    let send = async move {
        stdin.write_all(heading.as_bytes()).await?;
        stdin.write_all(&document).await
    };
    let limit = MAX_BODY_MIB << 20;
    // If sending fails, the child has ended and its status says why.
    let (_, text, reason) = tokio::join!(send, read_up_to(stdout, limit as u64 + 1), read_up_to(stderr, REASON_BYTES));
    let text = text?;
    if text.len() > limit {
        return Err(io::Error::other(format!("its text is larger than the limit of {MAX_BODY_MIB} MiB")));
    }
    match child.wait().await?.code() {
        Some(0) => Ok(text),
        Some(_) => Err(io::Error::other(reason?.trim().to_owned())),
        None => Err(io::Error::other(format!("it nests too deeply or needs more than {MEMORY_MIB} MiB to convert"))),
    }
}

async fn read_up_to(pipe: impl AsyncRead + Unpin, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.take(limit).read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The hidden [`CHILD_MODE`] of the binary.
pub fn child_main() -> ExitCode {
    // The PDF parser reports many faults by panicking, and they are handled page by page.
    std::panic::set_hook(Box::new(|_| ()));
    let outcome = std::panic::catch_unwind(convert_stdin).unwrap_or_else(|_| Err("it is malformed".into()));
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn convert_stdin() -> Result<(), Box<dyn std::error::Error>> {
    // The limit on processor time ends a child whose parent was killed.
    let limits = [
        (Resource::RLIMIT_CORE, 0),
        (Resource::RLIMIT_CPU, TIME_LIMIT.as_secs() + 1),
        // macOS does not enforce a limit on data.
        #[cfg(target_os = "linux")]
        (Resource::RLIMIT_DATA, MEMORY_MIB << 20),
    ];
    for (resource, wanted) in limits {
        let limit = wanted.min(getrlimit(resource)?.1);
        setrlimit(resource, limit, limit)?;
    }
    ctxbox_sandbox::confine_self().map_err(|cause| format!("the converter cannot be confined: {cause}"))?;

    let mut stdin = io::stdin().lock();
    let (mut heading, mut document) = (String::new(), Vec::new());
    stdin.read_line(&mut heading)?;
    stdin.read_to_end(&mut document)?;
    let text = match heading.trim_end() {
        "" => pdf::to_markdown(&document)?,
        url => html::to_markdown(&String::from_utf8(document)?, &url.parse()?)?,
    };
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}
