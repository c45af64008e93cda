"""Checks that files appear at the destination in the order in which the job closed them.

    arrivals.py job SEED DIRECTORY    writes files, each with the name of the one before it
    arrivals.py watch DIRECTORY       until DIRECTORY/END is there, fails if such a one is missing
"""
import random
import sys
import time
from pathlib import Path
from typing import Set


def job(seed: int, top: Path) -> None:
    """New and old directories take turns. Names without digits keep them from being alike."""
    rng, before = random.Random(seed), ""
    directory = Path()
    for number in range(60):
        if rng.random() < 0.4:
            directory = Path(*rng.choices("abcdef", k=rng.randrange(3)))
        name = directory / "".join(chr(ord("k") + int(digit)) for digit in str(number))
        (top / directory).mkdir(parents=True, exist_ok=True)
        size = 34_000_000 if number in (20, 22) else rng.choice([0, 0, 1_000_000])
        (top / name).write_bytes(f"{before}\n".encode() + bytes(size))
        before = str(name)
        time.sleep(rng.choice([0, 0, 0, 0.05]))
    (top / "END").write_text(f"{before}\n")


def watch(top: Path) -> None:
    checked: Set[Path] = set()
    while top / "END" not in checked:
        try:
            paths = {path for path in top.rglob("*") if ".hither-" not in str(path)}
        except FileNotFoundError:  # a temporary directory has been renamed
            continue
        for path in filter(Path.is_file, paths - checked):
            with path.open("rb") as file:
                before = file.readline().decode().strip()
            assert (top / before).exists(), f"{path} has appeared before {before}"
            checked.add(path)
        time.sleep(0.002)


if __name__ == "__main__":
    if sys.argv[1] == "job":
        job(int(sys.argv[2]), Path(sys.argv[3]))
    else:
        watch(Path(sys.argv[2]))
