//! How a tool call ended and what it printed, without the client's own wrapping.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Event, codex, first, text_at};
use crate::agents::install::clients::{Dialect, Moment};
use crate::agents::session::{Action, Outcome, Status};

/// `/output` is OpenCode's result, and Pi's is the event itself.
const RESULT: &[&str] =
    &["/tool_response", "/toolResult", "/tool_result", "/tool_output", "/extra/result", "/result", "/output"];
const ERROR: &[&str] = &["/error", "/error_message"];
const TEXT: &[&str] = &[
    "/stdout",
    "/llmContent",
    "/textResultForLlm",
    "/text_result_for_llm",
    "/content",
    "/output",
    "/text",
    "/message",
    "/result",
    "/plan",
];
const EXIT_CODE: &[&str] = &[
    "/metadata/exit",
    "/structuredContent/exit_code",
    "/exit_code",
    "/exitCode",
    "/details/exitCode",
    "/result/0/exit_status",
];
const SPILL: &[&str] =
    &["/persistedOutputPath", "/metadata/outputPath", "/details/fullOutputPath", "/structuredContent/full_output_path"];
/// What Gemini CLI and Qwen Code put after a command's output, last line first.
const TRAILERS: [&str; 4] = ["Process Group PGID: ", "Signal: ", "Exit Code: ", "Error: (none)"];

pub fn read(event: &Event, action: &Action) -> Outcome {
    let (payload, is_shell) = (&event.payload, matches!(action, Action::Shell(_)));
    let error = first(payload, ERROR).filter(|error| *error != "");
    let result = first(payload, RESULT).or(error).unwrap_or(payload);
    // These two send the result as a string of JSON.
    let is_encoded = matches!(event.client.dialect, Dialect::Cursor | Dialect::Hermes);
    let decoded = result.as_str().filter(|_| is_encoded).and_then(|text| serde_json::from_str::<Value>(text).ok());
    let result = decoded.as_ref().filter(|decoded| first(decoded, TEXT).is_some()).unwrap_or(result);
    let has_failed = event.moment == Moment::ToolFailed
        || error.is_some()
        || result["isError"] == true
        || result["success"] == false
        || result["error"].is_object()
        || result["resultType"].as_str().is_some_and(|kind| kind != "success");
    let mut outcome = Outcome {
        status: if has_failed { Status::Failed("failed".into()) } else { Status::Success },
        text: unwrapped(text_of(result)),
        stderr: text_at(result, &["/stderr", "/result/0/stderr"]).unwrap_or_default().to_owned(),
        spill: text_at(result, SPILL).map(PathBuf::from),
        lacks_middle: false,
        has_media: has_media(result),
        task_id: text_at(result, &["/task/id"]).map(String::from),
    };
    match action {
        Action::Shell(_) => read_shell(event, result, &mut outcome),
        Action::Own { .. } => outcome.status = own_status(&outcome),
        Action::AskUser => outcome.text = answers(result),
        // A server's result is not the client's word, so only a checked notice can name a file.
        Action::Mcp => outcome.spill = None,
        _ => {}
    }
    if outcome.spill.is_none() && (is_shell || *action == Action::Mcp) {
        outcome.spill = noticed_spill(event, &outcome.text);
    }
    outcome
}

/// The text of a string, of a list of content blocks, or of an object that holds either.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => {
            blocks.iter().filter(|block| block["synthetic"] != true).map(text_of).collect::<Vec<_>>().join("\n")
        }
        _ => first(value, TEXT).map(text_of).unwrap_or_default(),
    }
}

fn has_media(result: &Value) -> bool {
    let blocks = first(result, &["/content", "/llmContent", ""]).and_then(Value::as_array);
    result["isImage"] == true
        || result["binaryResultsForLlm"].as_array().is_some_and(|results| !results.is_empty())
        || blocks.is_some_and(|blocks| blocks.iter().any(|block| !block["text"].is_string()))
}

fn unwrapped(text: String) -> String {
    let inner = text.strip_prefix("<untrusted_context>\n").and_then(|rest| rest.strip_suffix("\n</untrusted_context>"));
    inner.map(String::from).unwrap_or(text)
}

fn read_shell(event: &Event, result: &Value, outcome: &mut Outcome) {
    let number = |text: &str| text.trim().parse().ok();
    let text = outcome.text.as_str();
    let (before_last, last_line) = text.trim_end().rsplit_once('\n').unwrap_or(("", text.trim_end()));
    if let Some(code) = first(result, EXIT_CODE).and_then(|code| code.as_i64().or_else(|| number(code.as_str()?))) {
        outcome.status = Status::from_exit(code);
        if last_line.starts_with("Command exited with code ") {
            outcome.text = before_last.to_owned();
        }
    } else if event.client.dialect == Dialect::Codex {
        codex::complete(event, outcome);
    } else if result["interrupted"] == true || event.payload["is_interrupt"] == true {
        outcome.status = Status::Failed("interrupted".into());
    } else if last_line.starts_with(TRAILERS[0]) {
        (outcome.status, outcome.text) = without_trailers(text);
    } else if event.client.dialect == Dialect::Copilot {
        let code =
            last_line.strip_prefix('<').and_then(|line| number(line.strip_suffix('>')?.rsplit_once("exit code ")?.1));
        outcome.status = code.map_or(Status::Unknown, Status::from_exit);
        outcome.text = before_last.to_owned();
    } else if outcome.status != Status::Success {
        let (first_line, rest) = text.split_once('\n').unwrap_or((text, ""));
        let at_start = first_line.strip_prefix("Exit code ").and_then(number).map(|code| (code, rest));
        let at_end = || {
            Some((number(last_line.trim_end_matches('.').rsplit_once("code")?.1.trim_start_matches(':'))?, before_last))
        };
        if let Some((code, output)) = at_start.or_else(at_end) {
            (outcome.status, outcome.text) = (Status::from_exit(code), output.to_owned());
        }
    } else if first(result, &["/backgroundTaskId", "/llmContent", "/metadata"]).is_some() {
        // Without the exit status that these clients give, the command has not run to its end.
        outcome.status = Status::Unknown;
    }
}

fn without_trailers(text: &str) -> (Status, String) {
    let (mut status, mut output) = (Status::Success, text.trim_end());
    for label in TRAILERS {
        let Some((rest, value)) =
            output.rsplit_once('\n').and_then(|(rest, line)| Some((rest, line.strip_prefix(label)?)))
        else {
            continue;
        };
        output = rest;
        match (label, value.parse()) {
            ("Exit Code: ", Ok(code)) if status == Status::Success => status = Status::from_exit(code),
            ("Signal: ", _) if !["(none)", "0"].contains(&value) => {
                status = Status::Failed(format!("killed by signal {value}"))
            }
            _ => {}
        }
    }
    // A command that left processes behind has more to say between these lines, which is left as it is.
    if output.lines().next_back().is_some_and(|line| line.starts_with("Background PIDs: ")) {
        status = Status::Unknown;
    }
    (status, output.split_once("Output: ").map_or(output, |(_, output)| output).to_owned())
}

/// Our replies start with the status unless the run succeeded.
fn own_status(outcome: &Outcome) -> Status {
    let start = outcome.text.lines().next().and_then(|line| line.split(',').next()).unwrap_or_default();
    match start.strip_prefix("exit ").and_then(|code| code.parse().ok()) {
        Some(code) => Status::from_exit(code),
        None if start.starts_with("killed by ") || start.starts_with("timed out ") => Status::Failed(start.to_owned()),
        None if outcome.status != Status::Success || start.starts_with("job ") => Status::Unknown,
        None => Status::Success,
    }
}

fn answers(result: &Value) -> String {
    let answers = result["answers"].as_object().into_iter().flatten();
    answers
        .map(|(question, answer)| format!("{} {}\n", question.replace('\n', " "), text_of(answer).replace('\n', " ")))
        .collect()
}

/// A file named in the text of a result. The tool's own output could imitate such a notice to have us read any file,
/// so only the places where that client saves output count.
fn noticed_spill(event: &Event, text: &str) -> Option<PathBuf> {
    let notice = text.lines().next()?;
    let named = |marker: &str| Path::new(notice.split_once(marker)?.1.trim_end_matches('.')).canonicalize().ok();
    match event.client.dialect {
        Dialect::Claude => named("Output has been saved to ").filter(|path| {
            path.parent().is_some_and(|folder| folder.ends_with(Path::new(event.session()).join("tool-results")))
        }),
        Dialect::Copilot => named("Saved to: ").filter(|path| {
            path.parent() == std::env::temp_dir().canonicalize().ok().as_deref()
                && path.file_name().is_some_and(|name| name.to_string_lossy().contains("-copilot-tool-output-"))
        }),
        _ => None,
    }
}
