//! The wrapping that some languages need to run a snippet as a program.

use std::collections::BTreeSet;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use super::{Places, Script, Source};

/// Bun would otherwise read `.env` files and download missing packages.
pub(super) const BUN_FLAGS: &[&str] = &["--no-install", "--env-file=/dev/null"];
/// Of a folder with more names, only its subfolders, its settings and what the code can ask for are mirrored.
const MAX_MIRRORED_NAMES: usize = 2_000;
/// What Node and TypeScript look for without being asked.
const MODULE_SETTINGS: [&str; 4] = ["node_modules", "package.json", "tsconfig", "jsconfig"];

/// A snippet may use these packages without importing them. Each comes with a name that proves the import used.
const GO_PACKAGES: [(&str, &str); 14] = [
    ("fmt", "Sprint"),
    ("os", "Args"),
    ("io", "EOF"),
    ("bufio", "NewReader"),
    ("bytes", "Equal"),
    ("errors", "New"),
    ("math", "Abs"),
    ("regexp", "Compile"),
    ("sort", "Ints"),
    ("strconv", "Itoa"),
    ("strings", "Split"),
    ("time", "Now"),
    ("encoding/json", "Marshal"),
    ("path/filepath", "Join"),
];

fn has_line_starting(code: &str, starts: &[&str]) -> bool {
    code.lines().any(|line| starts.iter().any(|start| line.starts_with(start)))
}

/// `extensions` are those of a CommonJS file and of a module. In both, `require` and `await` work together. Where the
/// two are the same, the code is always a module.
pub(super) fn javascript(source: &Source, flags: &[&str], extensions: [&str; 2]) -> Script {
    let (folder, links) = mirror(source.places, source.code);
    let code = source.code.strip_prefix("#!").map_or(source.code.to_owned(), |rest| format!("//{rest}"));
    let is_module = code.split(['\n', ';']).map(str::trim_start).any(|statement| {
        ["import ", "import{", "import*", "export ", "declare ", "namespace "].iter().any(|start| statement.starts_with(start))
            // Embedded Python, as in a template string, has imports too.
            && (!statement.starts_with("import ") || statement.contains(['\'', '"', '{']))
    }) || code.contains("import.meta") || extensions[0] == extensions[1];
    let name = folder.join(format!("ctxbox-script.{}", extensions[usize::from(is_module)]));
    // Frames inside the runtime say nothing about the code.
    let prelude = format!(
        "globalThis.require??=require;process.on('uncaughtExceptionMonitor',e=>{{if(typeof e?.stack=='string')\
         try{{e.stack=e.stack.replace(/\\n +at .*node:internal.*/g,'')}}catch{{}}}});{}",
        source.prelude
    );
    // Imports are hoisted and functions are too, so the prelude can come last and still run first.
    let text = if is_module {
        format!("{code}\nimport './ctxbox-prelude.cjs';\n")
    } else {
        format!("async function _(){{{code}\n}}\nrequire('./ctxbox-prelude.cjs');_();\n")
    };
    let script =
        source.interpret(flags, &name.to_string_lossy(), text).with_file(folder.join("ctxbox-prelude.cjs"), prelude);
    Script { links, ..script }
}

/// Node resolves imports from the script's own folder, and the script may not be written into the project. So it goes
/// in a copy of the path from the project to the working folder, in which every other name is a link to the real one.
fn mirror(places: &Places, code: &str) -> (PathBuf, Vec<(PathBuf, PathBuf)>) {
    let Places { working_folder, project, .. } = *places;
    let own = if working_folder.starts_with(project) { project } else { working_folder };
    // A monorepo keeps its packages' modules further up.
    let hoisted: Vec<_> = own.ancestors().skip(1).map(|up| up.join("node_modules")).filter(|it| it.is_dir()).collect();
    let top = hoisted.last().and_then(|modules| modules.parent()).unwrap_or(own).to_owned();
    let copy_of = |real: &Path| places.script_folder.join(real.strip_prefix(&top).unwrap_or(real));
    let folders = working_folder.ancestors().take_while(|folder| folder.starts_with(own));
    let names = folders.flat_map(|folder| mirrored_names(folder, code)).chain(hoisted);
    let others = names.filter(|real| !working_folder.starts_with(real));
    (copy_of(working_folder).components().collect(), others.map(|real| (copy_of(&real), real)).collect())
}

fn mirrored_names(folder: &Path, code: &str) -> Vec<PathBuf> {
    let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().collect();
    if entries.len() > MAX_MIRRORED_NAMES {
        // The fixed start of each relative path in the code, such as `m` of `./m${number}.js`.
        let paths = code.split("./").skip(1).filter_map(|rest| rest.split(['\'', '"', '`', '$', '/', '.']).next());
        let starts: BTreeSet<_> = paths.chain(MODULE_SETTINGS).collect();
        let is_asked_for = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            (0..=name.len()).filter_map(|end| name.get(..end)).any(|start| starts.contains(start))
        };
        let (asked_for, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_asked_for);
        let subfolders = others.into_iter().filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
        entries = subfolders.take(MAX_MIRRORED_NAMES).chain(asked_for).collect();
    }
    entries.iter().map(DirEntry::path).collect()
}

pub(super) fn typescript_on_node(source: &Source) -> Script {
    const DRIVER: &str = r#"for flag in --experimental-transform-types --experimental-strip-types; do
        "$0" $flag -e '' 2>/dev/null && exec "$0" $flag --no-warnings "$1"
    done
    echo 'this Node.js cannot run typescript; install tsx (npm install -g tsx), Bun, or Node.js 22.6 or later' >&2
    exit 127"#;
    let mut script = javascript(source, &[], ["cts", "mts"]);
    script.arguments.splice(..0, ["/bin/sh", "-c", DRIVER].map(Into::into));
    script
}

pub(super) fn python(source: &Source) -> Script {
    // Nothing can share the first line with a compound statement, so the variables are set before the file is run.
    let start = format!(
        "{}__file__=__import__('sys').argv.pop();exec(compile(open(__file__,'rb').read(),__file__,'exec'))",
        source.prelude
    );
    let flags: &[&str] = if source.prelude.is_empty() { &[] } else { &["-c", &start] };
    source.interpret(flags, "ctxbox_script.py", source.code).with_variable("PYTHONPATH", source.module_path("."))
}

pub(super) fn go(source: &Source) -> Script {
    let code = source.code;
    let text = if has_line_starting(code, &["package "]) {
        code.to_owned()
    } else {
        let is_missing = |(path, _): &&(&str, &str)| {
            let name = path.rsplit('/').next().unwrap_or(path);
            code.contains(&format!("{name}.")) && !code.contains(&format!("\"{path}\""))
        };
        let missing: Vec<_> = GO_PACKAGES.iter().filter(is_missing).collect();
        let imports: String = missing.iter().map(|(path, _)| format!("import \"{path}\"; ")).collect();
        let used =
            |(path, name): &&(&str, &str)| format!("var _ = {}.{name}\n", path.rsplit('/').next().unwrap_or(path));
        let (open, close) = if code.contains("func main(") { ("", "") } else { ("func main() { ", "}") };
        format!("package main; {imports}{open}{code}\n{close}\n{}", missing.iter().map(used).collect::<String>())
    };
    // `go run` would turn every exit status into 1.
    let driver = r#"program=${1%.go}; "$0" build -buildvcs=false -o "$program" "${1%/*}"/*.go && exec "$program""#;
    let variables = format!("package main\nimport \"os\"\nvar _ = os.Args\n{}\n", source.prelude);
    source.drive(driver, "script.go", text).with_file(source.path("variables.go"), variables)
}

pub(super) fn rust(source: &Source) -> Script {
    let (code, prelude) = (source.code, &source.prelude);
    let body = code.find("fn main(").and_then(|start| Some(start + code[start..].find('{')? + 1));
    let text = match body {
        Some(body) => format!("{}{prelude}{}", &code[..body], &code[body..]),
        // A glob import gives way to the code's own `use std::fs`.
        None => format!("fn main() {{ {prelude}{code}\n}}\nmod usual {{ pub use std::fs; }}\nuse usual::*;\n"),
    };
    source.drive(r#""$0" --edition 2021 -A warnings -o "${1%.rs}" "$1" && exec "${1%.rs}""#, "script.rs", text)
}

pub(super) fn php(source: &Source) -> Script {
    let tag = if source.code.trim_start().starts_with("<?") { "" } else { "<?php " };
    let prelude = source.path("prelude.php");
    let settings = ["display_errors=stderr", "log_errors=0", "memory_limit=-1", "auto_prepend_file=${CTXBOX_PRELUDE}"];
    let flags: Vec<_> = settings.into_iter().flat_map(|setting| ["-d", setting]).collect();
    let script = source.interpret(&flags, "script.php", format!("{tag}{}", source.code));
    script
        .with_variable("CTXBOX_PRELUDE", prelude.to_string_lossy())
        .with_file(prelude, format!("<?php {}", source.prelude))
}

pub(super) fn dotnet_script(source: &Source) -> Script {
    let text = format!("#load \"prelude.csx\"\n#line 1\n{}", source.code);
    source.interpret(&[], "script.csx", text).with_file(source.path("prelude.csx"), source.prelude.as_str())
}

/// Calls the SDK's compiler directly. `dotnet run` takes seconds longer and wants the network.
pub(super) fn dotnet(source: &Source) -> Script {
    let usings = ["", ".IO", ".Linq", ".Collections.Generic", ".Threading.Tasks"]
        .map(|name| format!("global using System{name};"));
    let prelude =
        format!("{} global using static CtxboxFile; static class CtxboxFile {{ {} }}", usings.concat(), source.prelude);
    let script = source.drive(include_str!("dotnet.sh"), "script.cs", source.code.to_owned());
    // Without this, .NET refuses to start where ICU is not installed.
    script.with_file(source.path("prelude.cs"), prelude).with_variable("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
}

/// Mono's shell carries on after an error and exits with 0, so its messages decide the status.
pub(super) fn mono(source: &Source) -> Script {
    const DRIVER: &str = r#""$0" "${1%/*}/prelude.cs" "$1" 2>"$1.errors"; status=$?; cat "$1.errors" >&2
    grep -Eq '\): error CS|<InteractiveExpressionClass>' "$1.errors" && exit 1; exit $status"#;
    // It crashes on an empty file.
    let prelude = format!("{};\n", source.prelude.replace("public static ", ""));
    source.drive(DRIVER, "script.cs", source.code.to_owned()).with_file(source.path("prelude.cs"), prelude)
}
