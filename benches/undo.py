"""Measures what the record of changes costs, by the same work with undo on and off."""

import argparse
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import workloads
from rig import Server, User, describe_machine, expect, figure, medians, new_user, print_table, write

OFF = "[undo]\nenabled = false\n"
C_FILES = 60


@dataclass(frozen=True)
class Row:
    work: str
    ours_ms: float
    beside: str
    beside_ms: float
    most_ms: float | None

    @property
    def holds(self) -> bool:
        return self.most_ms is None or self.ours_ms <= self.most_ms

    def cells(self) -> list[str]:
        target = "" if self.most_ms is None else figure(self.most_ms, "ms") + ("" if self.holds else ", **missed**")
        beside = f"{self.beside}: {figure(self.beside_ms, 'ms')}"
        return [self.work, figure(self.ours_ms, "ms"), beside, f"{self.ours_ms / self.beside_ms:.2f}", target]


@dataclass(frozen=True)
class Bench:
    ctxbox: Path
    variables: dict[str, str]

    @contextmanager
    def user(self, policy: str = "") -> Iterator[User]:
        with new_user() as user:
            user.environment.update(self.variables)
            user.set_policy(policy)
            yield user

    def on_and_off(self, rounds: int, code: str, lay_out: Callable[[User], object]) -> tuple[float, float]:
        with ExitStack() as stack:
            work = {}
            for name, policy in (("on", ""), ("off", OFF)):
                user = stack.enter_context(self.user(policy))
                lay_out(user)
                server = stack.enter_context(Server([self.ctxbox], user))
                # An undo that recorded nothing would be quick too.
                server.shell("echo x >probe")
                expect(server.call("ctx_changes"), "1 added" if name == "on" else "not recorded")
                work[name] = partial(succeed, server, code)
            figures = medians(rounds, work, pause_s=0.02)
        return figures["on"], figures["off"]


def succeed(server: Server, code: str) -> None:
    expect(server.shell(f"{code} && {workloads.ECHO}"), workloads.ECHOED)


def calls(bench: Bench) -> Iterator[Row]:
    on, off = bench.on_and_off(400, "true", lambda _: None)
    yield Row("A call that changes nothing", on, "undo off", off, off * 1.05)


def tree(bench: Bench) -> Iterator[Row]:
    with bench.user() as large, bench.user() as empty:
        workloads.write_tree(large, 100_000)

        def first_call(policy: str) -> None:
            shutil.rmtree(large.home / "data", ignore_errors=True)
            large.set_policy(policy)
            with Server([bench.ctxbox], large) as server:
                succeed(server, "true")

        on, off = medians(5, {"on": partial(first_call, ""), "off": partial(first_call, OFF)}).values()
        yield Row("The first call on 100,000 files", on, "undo off", off, off + 1000)
        large.set_policy("")
        with Server([bench.ctxbox], large) as in_large, Server([bench.ctxbox], empty) as in_empty:
            for work, code in (("Later calls there", "true"), ("Later calls that edit a file", "echo x >>notes")):
                contenders = {"large": partial(succeed, in_large, code), "empty": partial(succeed, in_empty, code)}
                ours, beside = medians(101, contenders, pause_s=0.02).values()
                yield Row(work, ours, "empty project", beside, beside * 1.5)


def write_program(user: User) -> None:
    """Objects are built beside their sources, where they are recorded. A build folder would be left out."""
    for number in range(C_FILES):
        functions = (f'int f{number}_{n}(char *s) {{ return sprintf(s, "%d", rand() % {n + 2}); }}' for n in range(40))
        write(user.project / f"part{number}.c", "\n".join(["#include <stdio.h>", "#include <stdlib.h>", *functions]))
    write(user.project / "main.c", "int main(void) { return 0; }\n")
    write(user.project / "Makefile", "CFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n")


def build(bench: Bench) -> Iterator[Row]:
    on, off = bench.on_and_off(9, "make -sB -j2", write_program)
    yield Row(f"Building {C_FILES} C files in place", on, "undo off", off, off * 1.03)


def write_archive(user: User) -> None:
    for number in range(10_000):
        write(user.home / f"files/{number // 100}/{number}.txt", f"line {number}\n" * 50)
    user.run("tar", "-cf", "files.tar", "-C", user.home, "files")


def unpack(bench: Bench) -> Iterator[Row]:
    on, off = bench.on_and_off(5, 'tar -xf files.tar -C "$(mktemp -d -p .)"', write_archive)
    yield Row("Unpacking 10,000 small files", on, "undo off", off, None)


PARTS = {part.__name__: part for part in (calls, tree, build, unpack)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctxbox", type=Path, required=True, help="an optimised build")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--tier", default="", help="a value for CTXBOX_TIER")
    parser.add_argument("--without-broker", action="store_true", help="the targets are for the broker")
    options = parser.parse_args()
    variables = {"CTXBOX_TIER": options.tier, "CTXBOX_BROKER": "off" if options.without_broker else ""}
    bench = Bench(options.ctxbox.resolve(), variables)
    print(describe_machine())
    rows = [row for name in options.only for row in PARTS[name](bench)]
    print_table(["Work", "With undo", "Beside", "Ratio", "Target, at most"], map(Row.cells, rows))
    return 0 if options.without_broker or all(row.holds for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
