"""Times real commands through `ctx_execute` beside the same commands unconfined, in each Linux tier."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rig import Server, User, expect, figure, medians, new_user, print_table, write

FILES, UNITS, ROUNDS = 10_000, 30, 7
BARE, FALLBACK = "bare", "`namespaces`, no broker"
SANDBOXES = {
    "`namespaces`": {"CTXBOX_TIER": "namespaces"},
    "`landlock`": {"CTXBOX_TIER": "landlock"},
    FALLBACK: {"CTXBOX_TIER": "namespaces", "CTXBOX_BROKER": "off"},
}


@dataclass(frozen=True)
class Work:
    name: str
    command: str
    target: float
    has_hidden_file: bool = False


WORK = (
    Work(f"`make` of {UNITS} C files", "make -sB -C c", 1.1),
    Work(f"`git status` on {FILES:,} files", "git status --short", 1.3),
    Work("`grep -r` through them", "! grep -r quokka lib", 1.5),
    Work("Unpacking them", "tar xf lib.tar -C $(mktemp -d -p out)", 2.5),
    Work("`grep -r`, with a hidden file in the project", "! grep -r quokka lib", 3, has_hidden_file=True),
    Work("`make`, with one", "make -sB -C c", 1.1, has_hidden_file=True),
)


def furnish(user: User) -> None:
    for number in range(FILES):
        write(user.project / f"lib/{number % 200}/{number}.txt", f"line {number}\n" * 100)
    for number in range(UNITS):
        code = f"#include <stdio.h>\n#include <stdlib.h>\nint f{number}(char *s) {{ return puts(s) + atoi(s); }}\n"
        write(user.project / f"c/unit{number}.c", code)
    write(user.project / "c/Makefile", "CFLAGS = -O2\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n")
    write(user.project / ".gitignore", "*.o\n*.tar\n.env\nout\n")
    commit = "git -c user.name=Bench -c user.email=bench@example.com commit -qm files"
    # Git reads each file again while it is as new as the index.
    user.run("sh", "-c", f"git add . && {commit} && tar cf lib.tar lib && mkdir out && sleep 1 && git status")


def measure(work: Work, user: User, servers: dict[str, Server]) -> dict[str, float]:
    if work.has_hidden_file:
        write(user.project / ".env", "KEY=value\n")
    code = f"{work.command} && echo fin''ished"
    runners = {BARE: partial(user.run, "bash", "-c", code)}
    runners |= {name: partial(server.shell, code) for name, server in servers.items()}
    checked = {name: partial(lambda run: expect(run(), "finished"), run) for name, run in runners.items()}
    return medians(ROUNDS, checked)


def report(ctxbox: Path) -> bool:
    rows, holds = [], True
    with new_user() as user, ExitStack() as stack:
        furnish(user)
        servers = {
            name: stack.enter_context(Server(["env", *map("=".join, variables.items()), ctxbox], user))
            for name, variables in SANDBOXES.items()
        }
        for work in WORK:
            taken = measure(work, user, servers)
            ratios = {name: taken[name] / taken[BARE] for name in SANDBOXES}
            is_met = all(ratio <= work.target for name, ratio in ratios.items() if name != FALLBACK)
            verdict = f"{work.target:g}{'' if is_met else ', **missed**'}"
            rows.append([work.name, figure(taken[BARE], "ms"), *(f"{ratio:.2f} ×" for ratio in ratios.values()), verdict])
            holds &= is_met
    print_table(["Work", "Bare", *SANDBOXES, "Target, at most"], rows)
    return holds
