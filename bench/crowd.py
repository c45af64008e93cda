"""Ten copies of a job at once, on a slowfs that serves four requests at a time.

  plain   straight on the storage
  hither  under hither run, with --output for the job that writes. The runs share an empty cache,
          as the plain ones share the client's.
  zip     that job with --output NAME.zip
"""
import contextlib
import os
import shutil
import statistics
import time
import zipfile
from pathlib import Path

from commands import HITHER, Failure, Word, finish, script, started
from rows import Row
from storage import Storage
from timing import OUTPUT_FILES, WRITER, Timing, median_seconds, requests, right_digest
from workspace import scratch

JOBS, SLOTS = 10, 4


def command(way: str, job: str, directory: Path, near: Path) -> list[Word]:
    run: list[Word] = [*script("jobs.py"), "run", job]
    if way == "plain":
        return [*run, directory]
    hither: list[Word] = [HITHER, "run", "--cache", near / "cache", "--state", near / "state"]
    if job != WRITER:
        return [*hither, "--", *run, directory]
    place: Word = f"{directory}.zip" if way == "zip" else directory
    return [*hither, "--output", place, "--", *run, "{output}"]


def files_in(output: Path) -> int:
    if output.is_dir():
        return sum(len(files) for _, _, files in os.walk(output))
    with zipfile.ZipFile(output) as archive:
        return sum(not name.endswith("/") for name in archive.namelist())


def together(share: Storage, job: str, way: str) -> Timing:
    expected = right_digest(job)
    outputs = share.other_node / job / "crowd"
    shutil.rmtree(outputs, ignore_errors=True)
    if job == WRITER:
        outputs.mkdir()
    share.cold()
    with scratch() as near, contextlib.ExitStack() as stack:
        start = time.monotonic()
        directories = [share.root / job / (f"crowd/{n}" if job == WRITER else "")
                       for n in range(JOBS)]
        processes = [stack.enter_context(started(*command(way, job, directory, near)))
                     for directory in directories]
        digests = {finish(process) for process in processes}
        timing = Timing(time.monotonic() - start, share.served())
    if digests != {expected}:
        raise Failure(f"{job}: the digests {digests} are not the local run's {expected!r}")
    if job == WRITER:
        if [files_in(output) for output in outputs.iterdir()] != [OUTPUT_FILES] * JOBS:
            raise Failure(f"{job}: not all files reached the storage")
        shutil.rmtree(outputs)
    return timing


def compare(share: Storage, job: str, repeats: int) -> Row:
    share.load(job)
    ways = ["plain", "hither", "zip"] if job == WRITER else ["plain", "hither"]
    samples: dict[str, list[Timing]] = {way: [] for way in ways}
    for way in ways * repeats:
        samples[way].append(together(share, job, way))
    seconds = {way: median_seconds(samples[way]) for way in ways}
    counts = {way: statistics.median(map(requests, samples[way])) for way in ways}
    text = "  ".join(f"{way} {seconds[way]:.1f} s, {counts[way]:,.0f} requests" for way in ways)
    return Row(job, text, {**seconds, "requests": counts})
