//! What a tool call does, from the names that clients give their tools and arguments.

use std::path::PathBuf;

use serde_json::Value;

use super::{first, text_at};
use crate::agents::session::{Action, Task};
use crate::languages::Language;

const COMMAND: &[&str] = &["/command", "/cmd", "/CommandLine"];
const PATH: &[&str] = &[
    "/file_path",
    "/filePath",
    "/path",
    "/absolute_path",
    "/notebook_path",
    "/AbsolutePath",
    "/TargetFile",
    "/dir_path",
    "/targetFile",
    "/dirPath",
];
/// Lists of paths, or of objects that each have one of [`PATH`].
const PATHS: &[&str] = &["/paths", "/filePaths", "/include", "/image_paths", "/operations", "/replacements"];
const RANGE: &[&str] = &[
    "/offset",
    "/limit",
    "/start_line",
    "/end_line",
    "/startLine",
    "/endLine",
    "/StartLine",
    "/EndLine",
    "/view_range",
    "/line_offset",
    "/n_lines",
    "/pages",
    "/operations/0/start_line",
    "/operations/0/end_line",
];
const QUESTION: &[&str] = &["/prompt", "/query"];
const PATCH_HEADERS: [&str; 4] = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

pub fn read(name: &str, input: &Value, is_mcp: bool) -> Action {
    let text = |pointers| text_at(input, pointers).map(String::from);
    let paths = paths(input);
    let name = name.to_ascii_lowercase();
    if let Some(tool) = own_tool(&name) {
        let language = input["language"].as_str().and_then(Language::named);
        let is_shell = tool == "ctx_execute" && language.is_some_and(Language::is_shell);
        return Action::Own { tool: tool.to_owned(), script: text(&["/code"]).filter(|_| is_shell) };
    }
    if is_mcp || ["mcp_", "mcp:", "@"].iter().any(|prefix| name.starts_with(prefix)) {
        return Action::Mcp;
    }
    let known = match name.replace('_', "").as_str() {
        "bash" | "shell" | "runshellcommand" | "runinterminal" | "runcommand" | "execcommand" | "executebash"
        | "exec" | "terminal" | "monitor" => command(input),
        "read" | "readfile" | "view" | "viewfile" | "fsread" => match paths.as_slice() {
            [path] => Some(Action::Read { path: path.clone(), is_whole: first(input, RANGE).is_none() }),
            _ => None,
        },
        "strreplaceeditor" if input["command"] != "view" => Some(Action::Edit(paths.clone())),
        "edit"
        | "multiedit"
        | "write"
        | "notebookedit"
        | "writefile"
        | "editfile"
        | "replace"
        | "create"
        | "createfile"
        | "strreplace"
        | "strreplacefile"
        | "replacestringinfile"
        | "inserteditintofile"
        | "multireplacestringinfile"
        | "editnotebookfile"
        | "createdirectory"
        | "fswrite"
        | "fsappend"
        | "delete"
        | "deletefile"
        | "multireplacefilecontent"
        | "writetofile"
        | "replacefilecontent"
        | "patch"
        | "applypatch" => Some(Action::Edit(paths.iter().cloned().chain(patched_files(input)).collect())),
        "webfetch" | "fetchurl" | "fetchwebpage" | "readurlcontent" | "webextract" => fetch(input),
        "todowrite" | "writetodos" | "todolist" | "todo" | "updateplan" | "managetodolist" => tasks(input),
        "taskcreate" => text(&["/subject"]).map(Action::AddTask),
        "taskupdate" => {
            first(input, &["/taskId"]).zip(input["status"].as_str()).map(|(id, status)| Action::UpdateTask {
                id: id.as_str().map_or_else(|| id.to_string(), String::from),
                is_open: is_open(status),
            })
        }
        "exitplanmode" => Some(Action::Plan(text(&["/plan"]).unwrap_or_default())),
        "askuserquestion" => Some(Action::AskUser),
        "agent" | "task" | "runsubagent" | "delegatetask" => Some(Action::Subagent {
            description: text(&["/description", "/goal"]).unwrap_or_else(|| "subagent".into()),
        }),
        _ => None,
    };
    known.unwrap_or(Action::Other(paths))
}

/// The command that a tool is given, whatever the tool is called: Kilo's `background_process`, say.
pub fn command(input: &Value) -> Option<Action> {
    let command = first(input, COMMAND).or_else(|| first(input, &["/task/command"]));
    command.and_then(script).map(|script| in_folder(script, input))
}

fn paths(input: &Value) -> Vec<PathBuf> {
    let listed = PATHS.iter().filter_map(|pointer| input.pointer(pointer)?.as_array()).flatten();
    let listed = listed.filter_map(|item| item.as_str().or_else(|| text_at(item, PATH)));
    text_at(input, PATH).into_iter().chain(listed).map(PathBuf::from).collect()
}

/// The tool's own name, after whatever prefix the client gives the server.
fn own_tool(name: &str) -> Option<&str> {
    let (prefix, tool) = name.split_at(name.rfind("ctx_")?);
    (!prefix.ends_with(char::is_alphanumeric)).then_some(tool)
}

fn script(command: &Value) -> Option<String> {
    match command {
        Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
        command => command.as_str().map(String::from),
    }
}

/// A working folder is spelled as the `cd` that it stands for.
fn in_folder(script: String, input: &Value) -> Action {
    let folder = text_at(input, &["/workdir", "/dir_path", "/directory", "/working_directory", "/cwd", "/Cwd"]);
    Action::Shell(match folder.and_then(|folder| shlex::try_quote(folder).ok()) {
        Some(folder) => format!("cd {folder} && {script}"),
        None => script,
    })
}

fn patched_files(input: &Value) -> impl Iterator<Item = PathBuf> {
    let patch = text_at(input, &["", "/command", "/patchText", "/patch", "/input"]).unwrap_or_default();
    patch
        .lines()
        .filter_map(|line| PATCH_HEADERS.iter().find_map(|header| line.strip_prefix(header)))
        .map(PathBuf::from)
}

fn fetch(input: &Value) -> Option<Action> {
    let url = *urls(input).first()?;
    let question = text_at(input, QUESTION).map(|question| question.replace(url, "").trim().to_owned());
    Some(Action::Fetch { url: url.to_owned(), question })
}

/// Every address that a fetch tool is given.
pub fn urls(input: &Value) -> Vec<&str> {
    let listed = input["urls"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let given: Vec<_> = text_at(input, &["/url", "/Url"]).into_iter().chain(listed).collect();
    if !given.is_empty() {
        return given;
    }
    // Gemini CLI has them inside the prompt.
    let words = text_at(input, QUESTION).unwrap_or_default().split_whitespace();
    words.filter(|word| is_url(word)).map(|url| url.trim_end_matches(['.', ','])).collect()
}

pub fn is_url(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

fn tasks(input: &Value) -> Option<Action> {
    let task = |item: &Value| {
        let text = text_at(item, &["/content", "/step", "/description", "/title"])?.to_owned();
        Some(Task { text, is_open: is_open(item["status"].as_str().unwrap_or_default()) })
    };
    Some(Action::SetTasks(
        first(input, &["/todos", "/plan", "/todoList"])?.as_array()?.iter().filter_map(task).collect(),
    ))
}

fn is_open(status: &str) -> bool {
    !["completed", "done", "cancelled", "deleted"].contains(&status)
}
