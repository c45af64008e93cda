"""query.py DATABASE COUNT: looks up random rows of `samples`, opening SQLite the default way.

Prints a checksum of the rows.
"""
import random
import sqlite3
import sys
import zlib


def main(path: str, count: int) -> None:
    database = sqlite3.connect(path)
    (last,) = database.execute("select max(id) from samples").fetchone()
    checksum = 0
    for key in random.Random(count).sample(range(1, last + 1), count):
        (body,) = database.execute("select body from samples where id = ?", (key,)).fetchone()
        checksum = zlib.crc32(body, checksum)
    print(checksum)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
