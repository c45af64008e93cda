"""query.py DATABASE COUNT [HOW]: looks up random rows of `samples`, opening SQLite the default way.

Prints a checksum of the rows. HOW is `map`, `reconnect` (for each row), `workers` (two forked ones)
or `print` (each row's checksum).
"""
import multiprocessing
import random
import sqlite3
import sys
import zlib
from contextlib import closing
from typing import List


def look_up(path: str, keys: List[int], how: str) -> int:
    database = sqlite3.connect(path, timeout=60)
    if how == "map":
        database.execute("pragma mmap_size = 1000000000")
    checksum = 0
    for key in keys:
        [(body,)] = database.execute("select body from samples where id = ?", (key,))
        checksum = zlib.crc32(body, checksum)
        if how == "print":
            print(checksum, flush=True)
        if how == "reconnect":
            database.close()
            database = sqlite3.connect(path, timeout=60)
    database.close()
    return checksum


def main(path: str, count: int, how: str) -> None:
    with closing(sqlite3.connect(path)) as database:
        [(last,)] = database.execute("select max(id) from samples")
    keys = random.Random(count).sample(range(1, last + 1), count)
    if how == "workers":
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.starmap(look_up, [(path, keys[::2], how), (path, keys[1::2], how)]))
    else:
        print(look_up(path, keys, how))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), "".join(sys.argv[3:]))
