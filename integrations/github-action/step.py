"""The script of action.yml: installs ctxbox, runs one step under a policy and writes the job's summary."""

import json
import os
import secrets
import signal
import string
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[2]
# GitHub drops a summary above 1 MiB. The report itself has every row.
MAX_ROWS = 50
MAX_CHARACTERS = 200


def given(name: str) -> str:
    return os.environ[f"INPUT_{name}"].strip()


def repeated(flag: str, name: str) -> list[str]:
    return [f"{flag}={line.strip()}" for line in given(name).splitlines() if line.strip()]


def install() -> Path:
    """Builds once for the job."""
    root = Path(os.environ["RUNNER_TEMP"], "ctxbox")
    if not (root / "bin/ctxbox").exists():
        # Not from the project's folder, where its own files could choose the compiler.
        subprocess.run(["cargo", "install", "--locked", "--path", ".", "--root", root], cwd=SOURCE, check=True)
    return root / "bin/ctxbox"


def run_step(report: Path) -> int:
    if given("TRUST").lower() not in ("true", "false"):
        raise SystemExit(f"ctxbox: `trust` must be true or false, not {given('TRUST')!r}")
    if not given("RUN"):
        raise SystemExit("ctxbox: `run` is empty")
    project = Path(given("WORKING_DIRECTORY")).resolve(strict=True)
    program = Path(given("BINARY")).absolute() if given("BINARY") else install()
    options = [f"--project={project}", f"--policy={given('POLICY')}"]
    if given("TRUST").lower() == "true":
        subprocess.run([program, "trust", *options], cwd=project, check=True)
    options += [f"--report={report}", *repeated("--write", "WRITE"), *repeated("--allow-host", "ALLOW_HOSTS")]
    shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", given("RUN")]

    # The runner obeys lines such as `::set-output` in a step's output, so it is told to ignore the confined code's.
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    step = subprocess.Popen([program, "run", *options, "--", *shell], cwd=project, stderr=subprocess.STDOUT)
    for cancel in (signal.SIGINT, signal.SIGTERM):
        signal.signal(cancel, lambda number, _: step.send_signal(number))
    status = step.wait()
    print(f"\n::{resume}::", flush=True)
    return status


def text(value: object) -> str:
    """Code chooses the names in a report, so nothing in one may count as Markdown or HTML."""
    whole = str(value)
    short = whole if len(whole) <= MAX_CHARACTERS else whole[:MAX_CHARACTERS] + "…"
    shown = (letter if letter.isprintable() else "?" for letter in short)
    # Inside `code`, GitHub makes no link of an address or a mention.
    return "<code>" + "".join(f"&#{ord(c)};" if c in string.punctuation else c for c in shown) + "</code>"


def table(title: str, heads: list[str], rows: list[list[object]]) -> list[str]:
    if not rows:
        return [f"**{title}:** none", ""]
    lines = [f"### {title}", "", "| " + " | ".join(heads) + " |", "|---" * len(heads) + "|"]
    lines += ["| " + " | ".join(text(cell) if cell else "" for cell in row) + " |" for row in rows[:MAX_ROWS]]
    more = [f"And {len(rows) - MAX_ROWS} more, which are in the report.", ""] if len(rows) > MAX_ROWS else []
    return [*lines, "", *more]


def summary(report: dict[str, Any]) -> list[str]:
    if "error" in report:
        return ["## ctxbox: the step did not run", "", text(report["error"]), ""]
    lines = [f"## ctxbox: {text(report['status'])}", ""]
    lines += [f"Preset {text(report['preset'])}, in the {text(report['tier'])} tier.", ""]
    refusals: list[list[object]] = [[one["subject"], one["reason"], one["allow"]] for one in report["refusals"]]
    lines += table("Refused", ["What", "Why", "To allow it"], refusals)
    lines += table("Hosts reached", ["Host", "Connections"], [list(one) for one in report["hosts"].items()])
    if changes := report["changes"]:
        paths = [[path, kind] for kind in ("removed", "changed", "added") for path in changes[kind]]
        lines += table("Paths changed", ["Path", "How"], paths)
    limits = [f"- Not seen: {gap}" for gap in report["not_seen"]]
    limits += [f"- Not enforced: {gap}" for gap in report["not_enforced"]]
    return [*lines, *limits, ""]


def append(variable: str, lines: list[str]) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def main() -> int:
    report = Path(tempfile.mkdtemp(prefix="ctxbox-", dir=os.environ["RUNNER_TEMP"]), "report.json")
    try:
        status = run_step(report)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"ctxbox: the step did not run: {error}") from None
    if not report.exists():
        raise SystemExit(f"ctxbox: it ended with status {status} and wrote no report")
    append("GITHUB_OUTPUT", [f"report={report}"])
    append("GITHUB_STEP_SUMMARY", summary(json.loads(report.read_text(encoding="utf-8"))))
    return status


if __name__ == "__main__":
    sys.exit(main())
