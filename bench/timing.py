"""One timed run of a job: from a cold client, and only if its result is right."""
import functools
import os
import shutil
import statistics
import time
from pathlib import Path
from typing import Callable, Iterable, NamedTuple, Sequence

from commands import HITHER, Failure, Word, call, script
from storage import Storage
from workspace import inputs, scratch

# The one job that writes, and what it must leave on the storage.
WRITER, OUTPUT, OUTPUT_FILES = "chunks", "out.zarr", 601


class Timing(NamedTuple):
    seconds: float
    served: dict[str, int]
    idle: float = 0  # the part of the time of all cores in which they had nothing to do


def run_job(job: str, directory: Path, *wrapper: Word) -> str:
    """Returns the job's digest."""
    return call(*wrapper, *script("jobs.py"), "run", job, directory)


@functools.cache
def right_digest(job: str) -> str:
    with scratch() as empty:
        return run_job(job, empty if job == WRITER else inputs(job))


def idle_seconds() -> float:
    """Since the machine started, as a mean over its cores. Waiting for a disk counts too."""
    with open("/proc/stat") as stat:
        idle, iowait = map(int, stat.readline().split()[4:6])
    return (idle + iowait) / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def from_cold(share: Storage, action: Callable[[], str]) -> tuple[str, Timing]:
    """What `action` returns on a fresh client, and what that cost."""
    share.cold()
    start, idle = time.monotonic(), idle_seconds()
    result = action()
    seconds, idle = time.monotonic() - start, idle_seconds() - idle
    return result, Timing(seconds, share.served(), min(1, idle / seconds))


def timed(share: Storage, job: str, action: Callable[[], str]) -> Timing:
    """Times `action`, which runs the job in some way and returns its digest."""
    expected = right_digest(job)
    output = share.other_node / job / OUTPUT
    shutil.rmtree(output, ignore_errors=True)  # of an interrupted run
    digest, timing = from_cold(share, action)
    if digest != expected:
        raise Failure(f"{job}: the digest {digest!r} is not the local run's {expected!r}")
    if job == WRITER:
        written = sum(len(files) for _, _, files in os.walk(output))
        if written != OUTPUT_FILES:
            raise Failure(f"{job}: {written} of {OUTPUT_FILES} files reached the storage")
        shutil.rmtree(output)
    return timing


def timed_job(share: Storage, job: str, *wrapper: Word) -> Timing:
    """Times the job straight on the storage, with `wrapper` in front of its command."""
    return timed(share, job, lambda: run_job(job, share.root / job, *wrapper))


def timed_under_hither(share: Storage, job: str, *options: Word) -> Timing:
    """The job that writes is given a local directory."""
    if job != WRITER:
        return timed_job(share, job, HITHER, "run", *options, "--")
    wrapper: list[Word] = [HITHER, "run", *options, "--output", share.root / job, "--"]
    return timed(share, job, lambda: run_job(job, Path("{output}"), *wrapper))


def median_seconds(timings: Iterable[Timing]) -> float:
    return statistics.median(timing.seconds for timing in timings)


def requests(timing: Timing) -> int:
    return sum(timing.served.get(kind, 0)
               for kind in ("lookup", "open", "read", "list", "write", "change", "lock", "rpc"))


def median_requests(timings: Iterable[Timing]) -> int:
    return statistics.median_low(map(requests, timings))


def in_brackets(timings: Sequence[Timing]) -> str:
    """Their median number of requests, to follow a time. It is empty where none are counted."""
    return f" ({median_requests(timings):,})" if timings[0].served else ""
