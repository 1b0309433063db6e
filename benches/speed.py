"""Times ctxbox beside context-mode, bubblewrap and the bare work. Exits with 1 if a target is missed."""

import argparse
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import growth
import soak
import transfer
import work
import workloads
from rig import Server, User, describe_machine, expect, figure, isolate, medians, milliseconds, new_user, print_table

OURS, PEER = "ctxbox", "context-mode"
BASH = ("/bin/bash", "-c", workloads.ECHO)
BUBBLEWRAP = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")


@dataclass(frozen=True)
class Products:
    ctxbox: Path
    peer_package: Path

    def ours(self, user: User) -> Server:
        return Server([self.ctxbox], user)

    def peer(self, user: User) -> Server:
        return Server(["node", self.peer_package / "server.bundle.mjs"], user)


@dataclass(frozen=True)
class Row:
    """ctxbox's figure must be at most `share` of the one named `against`."""

    work: str
    unit: str
    figures: dict[str, float]
    against: str
    share: float

    @property
    def holds(self) -> bool:
        return self.figures[OURS] <= self.share * self.figures[self.against]

    def cells(self) -> list[str]:
        shown = {name: figure(value, self.unit) for name, value in self.figures.items()}
        others = ", ".join(f"{name} {value}" for name, value in shown.items() if name not in (OURS, PEER))
        ratio = figure(self.figures[OURS] / self.figures[self.against])
        verdict = f"{figure(self.share)}{'' if self.holds else ', **missed**'}"
        return [self.work, shown[OURS], shown.get(PEER, ""), others, f"{ratio} × {self.against}", verdict]


def calls(products: Products) -> Iterator[Row]:
    with new_user() as one, new_user() as other, products.ours(one) as ours, products.peer(other) as peer:
        idle = {OURS: ours.peak_mib(), PEER: peer.peak_mib()}
        contenders = {
            OURS: workloads.echo(ours),
            PEER: workloads.echo(peer),
            "bash": lambda: expect(one.run(*BASH), workloads.ECHOED),
            "bubblewrap": lambda: expect(one.run(*BUBBLEWRAP, *BASH), workloads.ECHOED),
        }
        yield Row("`echo` through `ctx_execute`, 20 ms apart", "ms", medians(60, contenders, 0.02), "bash", 1.6)
        yield Row("The same, with no pauses", "ms", medians(200, contenders), PEER, 0.8)
        yield Row("Idle memory", "MiB", idle, PEER, 1 / 5)


def start(products: Products) -> Iterator[Row]:
    def until_listed(launch: Callable[[User], Server], user: User) -> float:
        servers: list[Server] = []
        taken = milliseconds(lambda: servers.append(launch(user)))
        with servers[0] as server:
            return taken + milliseconds(lambda: expect(str(server.request("tools/list", {})), "ctx_execute"))

    with new_user() as one, new_user() as other:
        rounds = [(until_listed(products.ours, one), until_listed(products.peer, other)) for _ in range(11)]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    yield Row("Start to `tools/list`", "ms", {OURS: ours, PEER: peer}, PEER, 1 / 25)


def hooks(products: Products) -> Iterator[Row]:
    with new_user() as user:
        for event in ("PreToolUse", "PostToolUse"):
            payload: dict[str, object] = {
                "hook_event_name": event,
                "session_id": "bench",
                "cwd": str(user.project),
                "tool_name": "Bash",
                "tool_input": {"command": "git checkout -b topic"},
            }
            if event == "PostToolUse":
                payload["tool_response"] = {"stdout": "Switched to a new branch\n", "stderr": "", "interrupted": False}
            send = partial(user.run, stdin=json.dumps(payload))
            ours = partial(send, products.ctxbox, "hook", "claude-code", event)
            peer = partial(send, "node", products.peer_package / f"hooks/{event.lower()}.mjs")
            figures = medians(200, {OURS: ours, "bash": partial(user.run, *BASH)}) | medians(11, {PEER: peer})
            yield Row(f"{event} hook", "ms", figures, "bash", 2.0)
        stored = b"".join(file.read_bytes() for file in (user.home / "data/ctxbox").rglob("store.db*"))
        expect(stored.decode(errors="replace"), "git checkout -b topic")


def store(products: Products) -> Iterator[Row]:
    with new_user() as one, new_user() as other:
        size = max(workloads.write_manual(user, 10) for user in (one, other))
        with products.ours(one) as ours, products.peer(other) as peer:
            servers = {OURS: ours, PEER: peer}
            indexing = {name: partial(workloads.index_manual, server) for name, server in servers.items()}
            yield Row("Index 10 MB of Markdown, until searchable", "ms", medians(1, indexing), PEER, 1 / 6)
            searching = {name: workloads.search_common_words(server) for name, server in servers.items()}
            yield Row("Search it for three common words", "ms", medians(31, searching), PEER, 1 / 5)
        sizes = {OURS: one.stored_bytes() / 1e6, PEER: other.stored_bytes() / 1e6, "input": size / 1e6}
        yield Row("Its size on disk", "MB", sizes, "input", 2)


def flood(products: Products) -> Iterator[Row]:
    """context-mode is left out, as it needs gigabytes of memory for this."""
    with new_user() as user, products.ours(user) as server:
        workloads.write_log(user, 100)
        gzip = partial(user.run, "sh", "-c", "gzip -1 < service.log | wc -c")
        figures = medians(1, {"`gzip -1`": gzip, OURS: partial(workloads.print_log, server)})
        yield Row("Reply to 100 MB of output, with the error in the middle", "ms", figures, "`gzip -1`", 3)
        yield Row("Peak memory for that", "MiB", {OURS: server.peak_mib(), "limit": 64}, "limit", 1)


def tree(products: Products) -> Iterator[Row]:
    with new_user() as large, new_user() as empty:
        folder = workloads.write_tree(large, 100_000)
        with products.ours(large) as in_large, products.ours(empty) as in_empty:
            figures = medians(200, {OURS: workloads.echo(in_large), "empty project": workloads.echo(in_empty)})
            workloads.check_new_secret_is_hidden(in_large, folder)
        yield Row("`echo` in a project of 100,000 files", "ms", figures, "empty project", 1.5)
        projects = {OURS: large, "empty project": empty}
        runs = {name: partial(user.run, products.ctxbox, "run", "--", "true") for name, user in projects.items()}
        yield Row("`ctxbox run -- true` there", "ms", medians(31, runs), "empty project", 3)


COMPARISONS = {part.__name__: part for part in (calls, start, hooks, store, flood, tree)}
OTHER_PARTS = {"work": work.report, "transfer": transfer.report, "growth": growth.report, "soak": soak.report}


def main() -> int:
    known = [*COMPARISONS, *OTHER_PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctxbox", type=Path, required=True, help="a release build")
    parser.add_argument("--context-mode", type=Path, required=True, help="the folder of its npm package")
    parser.add_argument("--only", nargs="+", choices=known, default=known)
    options = parser.parse_args()
    isolate()
    products = Products(options.ctxbox.resolve(), options.context_mode.resolve())
    print(describe_machine())
    rows = [row for name, part in COMPARISONS.items() if name in options.only for row in part(products)]
    if rows:
        print_table(["Work", OURS, PEER, "Beside", "Ratio", "Target, at most"], map(Row.cells, rows))
    verdicts = [report(products.ctxbox) for name, report in OTHER_PARTS.items() if name in options.only]
    return 0 if all(verdicts) and all(row.holds for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
