"""A job whose files tell of each other, and the checks that a reader of them can make.

    pipeline.py write DIR NAME STAGES [PAUSE]   writes them, and logs each stage that it has closed
    pipeline.py watch DIR NAME STAGES           looks until all stages are there
    pipeline.py check DIR NAME STAGES           looks once, and at least that many must be there

A stage is a directory of chunks, then a marker in another directory, then a manifest that is
replaced by a rename, and last a checkpoint, after which the one before it is removed. Jobs with
different names share all directories but those of their chunks.
"""
import os
import random
import sys
import time
from pathlib import Path
from typing import Optional

CHUNKS = 6


def content(name: str) -> bytes:
    chance = random.Random(name)
    return chance.randbytes(chance.choice([1, 3000, 70_000, 300_000]))


def chunks(name: str, stage: int) -> list[str]:
    return [f"plate/{stage}/{name}/{chunk // 3}/{chunk}" for chunk in range(CHUNKS)]


def put(top: Path, name: str) -> None:
    (top / name).parent.mkdir(parents=True, exist_ok=True)
    with open(top / name, "wb") as file:
        file.write(content(name)[:1000])
        file.flush()
        file.write(content(name)[1000:])


def write(top: Path, name: str, stages: int, pause: str = "0") -> None:
    for stage in range(stages):
        for chunk in chunks(name, stage):
            put(top, chunk)
        (top / "markers").mkdir(exist_ok=True)
        (top / f"markers/{name}-{stage}").write_bytes(b"")
        (top / f"{name}.tmp").write_text(f"{stage + 1}\n")
        os.replace(top / f"{name}.tmp", top / f"{name}.manifest")
        put(top, f"{name}-{stage}.checkpoint")
        if stage:
            os.remove(top / f"{name}-{stage - 1}.checkpoint")
        print("closed", stage + 1, file=sys.stderr, flush=True)
        time.sleep(float(pause))


def read(path: Path) -> Optional[bytes]:
    """A client of NFS may find that a file which it has just looked up has been replaced."""
    try:
        return path.read_bytes()
    except OSError as error:
        if error.errno not in (2, 116):
            raise
        return None


def names_in(directory: Path) -> list[str]:
    return os.listdir(directory) if directory.is_dir() else []


def look(top: Path, name: str, stages: int, checked: set[int]) -> int:
    """Returns how many stages the manifest tells of. What tells is read before what it tells of."""
    told = int(read(top / f"{name}.manifest") or 0)
    marked = [int(marker.split("-")[1]) for marker in names_in(top / "markers")
              if marker.startswith(name + "-")]
    for stage in {*range(told), *marked} - checked:
        for chunk in chunks(name, stage):
            assert read(top / chunk) == content(chunk), f"{chunk} is not there, or not whole"
        checked.add(stage)
    saved = [read(top / f"{name}-{stage}.checkpoint") for stage in range(stages + 1)]
    for stage, found in enumerate(saved):
        assert found in (None, content(f"{name}-{stage}.checkpoint")), "a part of a checkpoint"
    assert told < 2 or any(saved), "there is no checkpoint"
    return told


def main(verb: str, top: Path, name: str, stages: int, *rest: str) -> None:
    checked: set[int] = set()
    if verb == "write":
        write(top, name, stages, *rest)
    elif verb == "watch":
        deadline = time.monotonic() + 150
        while look(top, name, stages, checked) < stages:
            assert time.monotonic() < deadline
    else:
        told = look(top, name, 1000, checked)
        assert told >= stages, f"only {told} of {stages} stages are there"


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]), *sys.argv[5:])
