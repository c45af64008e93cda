"""An SQLite database in which every commit adds one to each row, so that a mixed read shows.

    ledger.py create DATABASE JOURNAL_MODE
    ledger.py add DATABASE COUNT    commits; prints when each had ended, and the new value
    ledger.py stamp DATABASE        prints the same for now
    ledger.py watch DATABASE HOW [N]    reads until stdin ends; prints when each read began, and
                                    what it saw. HOW is `keep` or `reopen`, said of the connection.
                                    It makes N reads without pause, and then prints them.
    ledger.py audit COMMITS READS SECONDS    every read was whole, and no older than that
"""
import select
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import List

ROWS = 200


def connect(path: str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=60, isolation_level=None)


def create(path: str, mode: str) -> None:
    with closing(connect(path)) as database:
        database.execute(f"pragma journal_mode = {mode}")
        database.execute("create table ledger (value, padding)")
        database.execute(f"""with n(i) as (select 1 union all select i + 1 from n where i < {ROWS})
                             insert into ledger select 0, randomblob(1000) from n""")


def add(path: str, count: int) -> None:
    with closing(connect(path)) as database:
        for _ in range(count):
            rows = database.execute("update ledger set value = value + 1 returning value")
            value = rows.fetchall()[0][0]
            print(time.monotonic(), value, flush=True)
            time.sleep(0.05)


def stamp(path: str) -> None:
    with closing(connect(path)) as database:
        print(time.monotonic(), *database.execute("select max(value) from ledger").fetchone())


def watch(path: str, how: str, burst: int = 1) -> None:
    database = connect(path)
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        lines = []
        for _ in range(burst):
            began = time.monotonic()
            if how == "reopen":
                database.close()
                database = connect(path)
            database.execute("pragma shrink_memory")  # so that pages are read, and not remembered
            (seen,) = database.execute("select min(value), max(value), sum(value) from ledger")
            lines.append(" ".join(map(str, (began, *seen))))
        print("\n".join(lines), flush=True)


def table(path: str) -> List[List[float]]:
    return [[float(word) for word in line.split()] for line in Path(path).read_text().splitlines()]


def audit(commits: List[List[float]], reads: List[List[float]], allowed: float) -> None:
    previous = 0.0
    for began, least, most, total in reads:
        due = max((value for ended, value in commits if ended + allowed < began), default=0)
        if least != most or total != most * ROWS or most > commits[-1][1]:
            sys.exit(f"at {began}, a state that never existed: {least} to {most}, sum {total}")
        if most < max(due, previous):
            sys.exit(f"at {began}, {most} was read, after {previous} and with {due} due")
        previous = most


def main(verb: str, path: str, *rest: str) -> None:
    if verb == "create":
        create(path, rest[0])
    elif verb == "add":
        add(path, int(rest[0]))
    elif verb == "stamp":
        stamp(path)
    elif verb == "watch":
        watch(path, rest[0], *map(int, rest[1:]))
    else:
        audit(table(path), table(rest[0]), float(rest[1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
