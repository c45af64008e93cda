"""A job that creates small files in many directories, then reads them: many_files.py COUNT DIR"""
import os
import sys
from typing import Iterator

FAN_OUT = 100


def directories(root: str, count: int) -> Iterator[tuple[str, range]]:
    """Each directory, with the numbers of its files."""
    for index, first in enumerate(range(0, count, FAN_OUT)):
        directory = f"{root}/{index // FAN_OUT}/{index % FAN_OUT}"
        yield directory, range(first, min(first + FAN_OUT, count))


def main(count: int, root: str) -> None:
    for directory, numbers in directories(root, count):
        os.makedirs(directory)
        for number in numbers:
            with open(f"{directory}/{number}", "wb", buffering=0) as file:
                file.write(b"%d" % number)
    for directory, numbers in directories(root, count):
        for number in numbers:
            with open(f"{directory}/{number}", "rb", buffering=0) as file:
                if file.read() != b"%d" % number:
                    sys.exit(f"{directory}/{number} does not hold what was written")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(int(sys.argv[1]), sys.argv[2])
