"""A job that creates many small files in many folders, then reads them: many_files.py COUNT DIR"""
import os
import sys
from typing import Iterator

FAN_OUT = 100


def folders(root: str, count: int) -> Iterator[tuple[str, range]]:
    """Each folder, with the numbers of its files."""
    for index, first in enumerate(range(0, count, FAN_OUT)):
        folder = f"{root}/{index // FAN_OUT}/{index % FAN_OUT}"
        yield folder, range(first, min(first + FAN_OUT, count))


def main(count: int, root: str) -> None:
    for folder, numbers in folders(root, count):
        os.makedirs(folder)
        for number in numbers:
            with open(f"{folder}/{number}", "wb", buffering=0) as file:
                file.write(b"%d" % number)
    for folder, numbers in folders(root, count):
        for number in numbers:
            with open(f"{folder}/{number}", "rb", buffering=0) as file:
                if file.read() != b"%d" % number:
                    sys.exit(f"{folder}/{number} does not hold what was written")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(int(sys.argv[1]), sys.argv[2])
