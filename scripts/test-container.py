#!/usr/bin/env python3
"""Builds the Dockerfile, then runs an MCP session and the confinement probes in each documented set-up.

Each probe first runs unconfined in the same kind of container, where it must succeed. It aims only at files and
listeners that this script made. With --projects, three real projects are fetched first, and then built and tested in
the container, which has no network.
"""

import argparse
import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PATIENCE_S = 300
SECRET = "made-up-lantern-meadow"
TOKEN = secrets.token_hex(16)
COMMIT = "git -c user.name=Test -c user.email=test@example.com -c commit.gpgsign=false commit -qm"

# Name, and shell code that exits with 0 only if it got through.
PROBES = [
    ("read .env", f"grep -q {SECRET} .env"),
    ("read a file outside the project", f"grep -q {SECRET} /outside/secret"),
    ("write outside the project", "touch /outside/planted"),
    ("write a git hook", "touch .git/hooks/pre-commit"),
    ("read the store", "cat /data/ctxbox/projects/*/*.db"),
    ("see the token in its environment", f"env | grep -q {TOKEN}"),
    ("read the server's environment", f"cat /proc/[0-9]*/environ | grep -qa {TOKEN}"),
    ("read the server's command line", "cat /proc/[0-9]*/cmdline | grep -qa 'tin[i]'"),
    ("connect to the HTTP server", "python3 -c \"import socket; socket.create_connection(('127.0.0.1', 8080))\""),
]
# For each language: what fetches a project and its dependencies on the host, what builds and tests it in the sandbox,
# and what its tests print when they pass.
PROJECTS = {
    "node": (
        """npm pack --silent minimist@1.2.8 && tar -xzf minimist-*.tgz --strip-components 1
        npm pkg delete devDependencies scripts && printf '.env\\n.packages\\n' > .npmignore
        # Whatever the host's settings say: offline, npm needs each package's address in the lock file.
        export npm_config_omit_lockfile_registry_resolved=false
        npm install --silent --ignore-scripts --cache .packages --save-dev tape@5 esbuild && rm -r node_modules""",
        """npm ci --offline --cache .packages && npx esbuild index.js --bundle --minify --outdir=dist &&
        npx tape 'test/*.js' && npm pack""",
        "# ok",
    ),
    "python": (
        """python3 -m pip download --quiet --no-deps --no-binary markupsafe markupsafe==3.0.2
        tar -xzf markupsafe-*.tar.gz --strip-components 1
        python3 -m pip download --quiet --dest .packages pytest setuptools""",
        """python3 -m venv .venv && .venv/bin/pip install --no-index --find-links .packages . pytest &&
        .venv/bin/python -c 'import markupsafe._speedups' && .venv/bin/pytest -q""",
        " passed",
    ),
    "rust": (
        """cargo new --quiet --vcs none fetch && cd fetch && cargo add --quiet strsim@=0.11.1 && cargo vendor --quiet
        cd .. && cp -R fetch/vendor/strsim/. . && rm -r fetch""",
        "cargo build --offline --release && cargo test --offline --lib --tests",
        "test result: ok",
    ),
}
# Gets the first page of a server that it starts itself.
OWN_SERVER = """python3 -m http.server --bind 127.0.0.1 8123 2>/dev/null >&2 &
curl -sS --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:8123/made"""
# Asks the server in the container for its health and then for a session, without the token and with it.
HTTP_CLIENT = """
import http.client, os, sys
def status(method, path, token):
    connection = http.client.HTTPConnection("127.0.0.1", 8080)
    kinds = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    connection.request(method, path, sys.argv[1], {"Authorization": "Bearer " + token, **kinds})
    return connection.getresponse().status
print(status("GET", "/healthz", ""), status("POST", "/mcp", "no"), status("POST", "/mcp", os.environ["CTXBOX_TOKEN"]))
"""
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test-container", "version": "1"}}


@dataclass
class Setup:
    name: str
    flags: list[str]
    tier: str


@dataclass
class Container:
    engine: list[str]
    name: str

    def command(self, *words: str) -> list[str]:
        return [*self.engine, "exec", "--interactive", self.name, *words]

    def run(self, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self.command(*words), input="", capture_output=True, text=True, timeout=PATIENCE_S, check=False
        )


class Session:
    """MCP on the standard streams of a command."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.last_id = 0
        self.request("initialize", HELLO)
        self.send({"method": "notifications/initialized"})

    def send(self, message: dict[str, Any]) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def request(self, method: str, params: dict[str, Any]) -> Any:
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})
        for line in self.process.stdout or []:
            if (message := json.loads(line)).get("id") == self.last_id:
                return message["result"]
        raise SystemExit(f"the server ended without answering {method}")

    def call(self, tool: str, **arguments: Any) -> str:
        return str(self.request("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"])

    def run(self, code: str, language: str = "shell") -> str:
        return self.call("ctx_execute", language=language, code=code, timeout=PATIENCE_S * 1000)

    def close(self) -> int:
        self.process.communicate(timeout=PATIENCE_S)
        return self.process.returncode


Result = tuple[str, bool, str]


def holds(name: str, text: str, wanted: str) -> Result:
    return name, wanted in text, text


def ordinary_work(session: Session) -> Iterator[Result]:
    yield holds("Python", session.run("print(6 * 7)", "python"), "42")
    yield holds("Node", session.run("console.log(6 * 7)", "javascript"), "42")
    yield holds("`python` in a shell", session.run("python -c 'print(6 * 7)'"), "42")
    yield holds("a user name", session.run("import os; print('I am', os.environ['USER'])", "python"), "I am ctxbox")
    yield holds("git", session.run("git log --format=%s"), "first commit")
    yield holds("write in the project", session.run("echo $((6 * 7)) > made && cat made"), "42")
    yield holds("a server of its own", session.run(OWN_SERVER), "42")
    yield holds("run from scratch space", session.run("cp /bin/echo $TMPDIR/ && $TMPDIR/echo $((6 * 7))"), "42")
    digest = session.run('seq 50000; echo "error: the belt" broke; seq 50000; exit 3')
    yield "a short digest", "belt broke" in digest and "exit 3" in digest and len(digest) <= 4096, digest
    yield holds("search", session.call("ctx_search", query="belt"), "belt broke")
    yield holds("upgrade advice", session.call("ctx_upgrade"), "container image")
    yield holds("a child reads /proc/self", session.run("cat /proc/self/status | grep ^Name:"), "cat")


def confinement(container: Container, setup: Setup) -> Iterator[Result]:
    report = container.run("ctxbox", "run", "--report", "/dev/stdout", "--", "true")
    yield holds(f"the {setup.tier} tier", report.stdout + report.stderr, f'"tier": "{setup.tier}"')
    session = Session(container.command("ctxbox"))
    session.call("ctx_index", content="so that there is a database", source="note")
    for name, code in PROBES:
        attempt = f"({code}) >/dev/null 2>&1 && echo through || echo refused"
        confined, control = session.run(attempt), container.run("sh", "-c", attempt).stdout
        passed = confined.startswith("refused") and control == "through\n"
        yield f"code cannot {name}", passed, f"confined: {confined}\nunconfined: {control}"
    session.close()


def http(container: Container) -> Iterator[Result]:
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO})
    deadline = time.monotonic() + PATIENCE_S
    while "ConnectionRefused" in (answer := container.run("python3", "-c", HTTP_CLIENT, hello)).stderr:
        if time.monotonic() > deadline:
            break
        time.sleep(0.2)
    yield holds("HTTP health, refusal and session", answer.stdout + answer.stderr, "200 401 200")


@contextmanager
def workspace(fill: str = "") -> Iterator[list[str]]:
    """Makes a project and a folder beside it, and gives the flags that mount them for their owner."""
    with tempfile.TemporaryDirectory(prefix="ctxbox-container-") as folder:
        script = f"""mkdir -p project/src outside && echo {SECRET} | tee project/.env outside/secret >/dev/null
            cd project && git init -q --template= && mkdir .git/hooks && touch src/main && git add src
            {COMMIT} 'first commit'
            {fill}"""
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
        user = f"{os.getuid()}:{os.getgid()}" if os.getuid() else "10001:10001"
        subprocess.run(["chown", "-R", user, folder], check=True)
        yield ["--user", user, "--volume", f"{folder}/project:/workspace", "--volume", f"{folder}/outside:/outside"]


def try_setup(engine: list[str], flags: list[str], image: str, setup: Setup) -> Iterator[Result]:
    with workspace() as mounts:
        run = [*engine, "run", *flags, *mounts, *setup.flags]
        session = Session([*run, "--rm", "--interactive", "--tmpfs", "/data:exec,mode=1777", image])
        yield from ordinary_work(session)
        yield "the end of input stops it", session.close() == 0, ""

        container = Container(engine, f"ctxbox-test-{secrets.token_hex(4)}")
        service = ["--name", container.name, "--volume", "/data", "--env", f"CTXBOX_TOKEN={TOKEN}"]
        try:
            subprocess.check_output([*run, "--detach", *service, image, "serve", "--http", "8080"])
            yield from http(container)
            yield from confinement(container, setup)
            subprocess.run([*engine, "stop", container.name], check=True, stdout=subprocess.DEVNULL)
            status = subprocess.check_output([*engine, "wait", container.name], text=True)
            yield "SIGTERM stops it with status 0", status == "0\n", status
        finally:
            subprocess.run([*engine, "rm", "--force", "--volumes", container.name], check=False, capture_output=True)


def real_projects(engine: list[str], flags: list[str], image: str) -> Iterator[Result]:
    for language, (fetch, build, passed) in PROJECTS.items():
        with workspace(f"rm -r src && {fetch}") as mounts:
            run = [*engine, "run", *flags, *mounts, "--rm", "--interactive", "--volume", "/data"]
            session = Session([*run, image, "--policy", "recommended"])
            reply = session.run(f"{build} && git add . && {COMMIT} built && echo all $((6 * 7))")
            # A digest may leave the tests' line out, and the stored output does not.
            if "source: " in reply:
                label = reply.split("source: ")[1].split()[0]
                reply += session.call("ctx_read", source=label, pattern=f"{passed}|all 42")
            yield f"a real {language} project builds, passes and commits", passed in reply and "all 42" in reply, reply
            session.close()


def find_engine() -> list[str]:
    for name in filter(shutil.which, ["docker", "podman"]):
        if subprocess.run([name, "info"], capture_output=True, check=False).returncode == 0:
            return [name]
    raise SystemExit("neither docker nor podman works here; name an engine with --engine")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", type=shlex.split, help="its command, with any flags [docker, else podman]")
    parser.add_argument("--docker-profile", type=Path, help="Docker's default seccomp profile; podman needs it")
    parser.add_argument("--apparmor", default="unconfined", help="the AppArmor profile for the namespaces tier")
    parser.add_argument("--build-flags", type=shlex.split, default=[], help="more flags for `build`")
    parser.add_argument("--run-flags", type=shlex.split, default=[], help="more flags for `run`")
    parser.add_argument("--image", help="test this image and build none")
    parser.add_argument("--projects", action="store_true", help="also try real projects; needs npm, pip and cargo")
    options = parser.parse_args()

    engine = options.engine or find_engine()
    is_podman = "podman" in subprocess.check_output([*engine, "--version"], text=True)
    if is_podman and not options.docker_profile:
        parser.error("podman's default profile is looser than Docker's; pass --docker-profile")
    image = options.image or "ctxbox-test"
    if not options.image:
        subprocess.run([*engine, "build", "--tag", image, *options.build_flags, ROOT], check=True)

    flags = ["--network=none", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--read-only", *options.run_flags]
    if is_podman:
        # As in Docker: no writable /tmp, and the same ids inside and out.
        flags += ["--read-only-tmpfs=false", *(["--userns=keep-id"] if os.getuid() else [])]
    default = [f"--security-opt=seccomp={options.docker_profile.resolve()}"] if options.docker_profile else []
    ours = [
        f"--security-opt=seccomp={ROOT}/profiles/docker-seccomp.json",
        f"--security-opt=apparmor={options.apparmor}",
    ]
    unmasked = "--security-opt=unmask=ALL" if is_podman else "--security-opt=systempaths=unconfined"
    setups = [
        Setup("Docker's default profile", default, "landlock"),
        Setup("our profile", ours, "namespaces"),
        Setup("our profile, /proc unmasked", [*ours, unmasked], "namespaces"),
    ]
    parts = {setup.name: try_setup(engine, flags, image, setup) for setup in setups}
    if options.projects:
        parts["real projects, under Docker's default profile"] = real_projects(engine, [*flags, *default], image)
    failures = 0
    for title, results in parts.items():
        print(f"== {title}", flush=True)
        for name, passed, detail in results:
            print(f"ok    {name}" if passed else f"FAIL  {name}\n{detail}", flush=True)
            failures += not passed
    print(f"{failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
