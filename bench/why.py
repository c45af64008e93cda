"""Measures `hither why`.

  cost      each job plain, under hither why and under strace -f -c -w, on slow storage and on
            local disk: the plain seconds, and the others as multiples of them
  size      the record of a job that creates and reads a million small files (4 GB) on local disk
"""
import shutil
import time
from pathlib import Path
from typing import Optional, Sequence

from commands import HITHER, Word, call, private_hither, script
from rows import Row
from storage import Storage
from timing import Timing, median_seconds, timed_job
from workspace import scratch

WAYS = ("plain", "why", "strace")


def wrapper(way: str, record: Path) -> Sequence[Word]:
    wrappers: dict[str, Sequence[Word]] = {
        "plain": [],
        "why": [HITHER, "why", "--json", "--record", record, "--"],
        "strace": ["strace", "-f", "-c", "-w", "-o", "/dev/null"],
    }
    return wrappers[way]


def keep(record: Path, records: Optional[Path]) -> None:
    """Records are written to local disk and copied, in case `records` is on slow storage."""
    if records:
        records.mkdir(parents=True, exist_ok=True)
        shutil.copy(record, records)


def cost(share: Storage, place: str, job: str, ways: Sequence[str], repeats: int,
         records: Optional[Path]) -> Row:
    """The ways take turns, and each round starts with another, so that none has the best place."""
    share.load(job)
    if place == "local":
        timed_job(share, job)  # to fill the page cache
    timings: dict[str, list[Timing]] = {way: [] for way in ways}
    for repeat in range(repeats):
        first = repeat % len(ways)
        for way in (*ways[first:], *ways[:first]):
            with scratch() as near, private_hither(near):
                record = near / f"{job}.{place}.{repeat + 1}.record"
                timings[way].append(timed_job(share, job, *wrapper(way, record)))
                if way == "why":
                    keep(record, records)
    plain = median_seconds(timings["plain"])
    ratios = {way: median_seconds(timings[way]) / plain for way in ways if way != "plain"}
    text = f"{place:9} plain {plain:7.2f} s"
    text += "".join(f"  {way} {ratio:.3f}x" for way, ratio in ratios.items())
    return Row(job, text, {"measure": "cost", "on": place, "plain_seconds": plain,
                           **{f"{way}_ratio": ratio for way, ratio in ratios.items()}})


def size(files: int, records: Optional[Path]) -> Row:
    with scratch() as near, private_hither(near):
        record = near / "many_files.record"
        start = time.monotonic()
        call(*wrapper("why", record), *script("many_files.py"), str(files), near / "files")
        seconds = time.monotonic() - start
        keep(record, records)
        call(HITHER, "why", record)  # a small record is worth nothing if it cannot be read
        length = record.stat().st_size
    text = f"size      {files:,} files in {seconds:.1f} s  record {length:,} bytes"
    return Row("many_files", text,
               {"measure": "size", "files": files, "seconds": seconds, "record_bytes": length})
