"""A store of 100,000 sources beside one of 10,000. A search may take 3 times as long, and expiry 10 times.

Run alone as `scale.py --ctxbox BINARY`. Exits with 1 if a target is missed.
"""

import argparse
import random
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from growth import FACTOR, NOISE, Costs
from rig import Server, User, WrongReply, expect, figure, medians, milliseconds, new_user, print_table, write
from workloads import LAST_SENTENCE, VOCABULARY

SOURCES = 10_000
SEARCH_GROWTH = 3
EXPIRY = "Expiry of them all"
# The rare words are in the oldest source, which is the hardest to reach.
QUERIES = {
    "A rare word": ("wombat", "at noon"),
    "A misspelt word": ("wombta", "at noon"),
    "A word in every source": ("note", "Note"),
    "Both kinds, in a question": ("which note is about the wombat", "at noon"),
    "Three words, each in a fortieth": (" ".join(VOCABULARY[:3]), VOCABULARY[0]),
}


def fill(server: Server, count: int) -> None:
    seeded = random.Random(4)
    server.call("ctx_index", source="first", content=f"Note 0. {LAST_SENTENCE}")
    for first in range(1, count, 50):
        notes = {
            f"note-{number}": f"Note {number}. {' '.join(seeded.sample(VOCABULARY[:800], 20))}"
            for number in range(first, min(first + 50, count))
        }
        for reply in server.call_together("ctx_index", [{"source": key, "content": notes[key]} for key in notes]):
            expect(reply, "Indexed")


def expire(ctxbox: Path, user: User) -> float:
    """Makes every source a year old, and times the command that finds them so."""
    with closing(sqlite3.connect(next((user.home / "data").rglob("store.db")), isolation_level=None)) as database:
        database.execute("UPDATE sources SET updated_at = updated_at - 365 * 86400000")
        write(user.project / "new.md", "new\n")
        taken = milliseconds(partial(user.run, ctxbox, "index", "new.md"))
        if database.execute("SELECT count(*) FROM blocks").fetchone() != (1,):
            raise WrongReply("expired text is still stored")
    return taken


def measure(ctxbox: Path, count: int) -> Costs:
    with new_user() as user:
        with Server([ctxbox], user) as server:

            def ask(query: str, answer: str) -> None:
                expect(server.call("ctx_search", queries=[query]), answer)

            fill(server, count)
            # The first search waits for indexing.
            ask(*QUERIES["A rare word"])
            costs = medians(21, {name: partial(ask, *case) for name, case in QUERIES.items()})
        return costs | {EXPIRY: expire(ctxbox, user)}


def report(ctxbox: Path) -> bool:
    small, large = measure(ctxbox, SOURCES), measure(ctxbox, SOURCES * FACTOR)
    rows, holds = [], True
    for work in small:
        growth, most = large[work] / small[work], FACTOR * NOISE if work == EXPIRY else SEARCH_GROWTH
        holds &= growth <= most
        verdict = f"{figure(growth)} ×{'' if growth <= most else ', **missed**'}"
        rows.append([work, figure(small[work], "ms"), figure(large[work], "ms"), verdict])
    print_table(["Work", f"{SOURCES:,} sources", f"{SOURCES * FACTOR:,}", "Growth"], rows)
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctxbox", type=Path, required=True, help="a release build")
    sys.exit(0 if report(parser.parse_args().ctxbox.resolve()) else 1)
