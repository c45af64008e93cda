"""hit.py FILE COUNT SEED: opens the file, reads 4 KiB at a random place and closes it, COUNT times.

Prints a checksum of all that it read.
"""
import os
import random
import sys
import zlib

PIECE = 4096


def main(path: str, count: int, seed: int) -> None:
    chance = random.Random(seed)
    places = os.stat(path).st_size - PIECE
    checksum = 0
    for _ in range(count):
        fd = os.open(path, os.O_RDONLY)
        checksum = zlib.crc32(os.pread(fd, PIECE, chance.randrange(places)), checksum)
        os.close(fd)
    print(checksum)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
