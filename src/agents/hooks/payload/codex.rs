//! Codex gives a hook no exit status and only the two ends of a long output. Its transcript has more of both.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::Event;
use crate::agents::session::{Outcome, Status};

/// Codex writes the transcript from another task, which may be a moment behind.
const ATTEMPTS: u32 = 10;
const PAUSE: Duration = Duration::from_millis(5);
/// Room for a few records, each with up to 64 KiB of output.
const TAIL_BYTES: u64 = 512 << 10;

pub fn complete(event: &Event, outcome: &mut Outcome) {
    outcome.status = Status::Unknown;
    outcome.lacks_middle = outcome.text.starts_with("Warning: truncated output");
    let Some(transcript) = event.transcript().filter(|path| path.is_file()) else { return };
    let record = (0..ATTEMPTS).find_map(|attempt| {
        std::thread::sleep(PAUSE * attempt.min(1));
        find(&transcript, event.call_id())
    });
    let Some(record) = record else { return };
    outcome.status = record["exit_code"].as_i64().map_or(Status::Unknown, Status::from_exit);
    if let Some(output) = record["aggregated_output"].as_str().filter(|_| outcome.lacks_middle) {
        outcome.lacks_middle = output.contains("... command output truncated");
        outcome.text = output.to_owned();
    }
}

fn find(transcript: &Path, call_id: &str) -> Option<Value> {
    let (mut file, mut tail) = (File::open(transcript).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL_BYTES))).ok()?;
    file.read_to_end(&mut tail).ok()?;
    let lines =
        tail.rsplit(|&byte| byte == b'\n').filter(|line| memchr::memmem::find(line, call_id.as_bytes()).is_some());
    let mut items =
        lines.filter_map(|line| Some(serde_json::from_slice::<Value>(line).ok()?.pointer_mut("/payload/item")?.take()));
    items.find(|item| item["type"] == "CommandExecution" && item["id"] == call_id)
}
