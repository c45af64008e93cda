"""Holds the estimate and the advice of `hither why` against what then happens.

Each job runs under `hither why`, under `hither run` with an empty cache, and with the options of
the command that was advised, if it has any. All three must print the same. The cases with a memory
limit need root.
"""
import contextlib
import json
import os
import shlex
import statistics
from pathlib import Path
from typing import Iterator, NamedTuple, Optional, Sequence

from commands import HITHER, Failure, Word, call, private_hither, script
from jobs import USUAL_JOBS
from limits import memory_limit
from patterns import PATTERNS
from rows import Row
from storage import Storage
from timing import Timing, from_cold, requests
from workspace import inputs, scratch


class Case(NamedTuple):
    job: str
    cache_size: Optional[str] = None
    memory: Optional[int] = None
    is_new: bool = False  # the input has only just been written


CASES = {
    **{job: Case(job) for job in (*USUAL_JOBS, "notified", *PATTERNS)},
    "refine_10m": Case("refine", "10M"),
    "refine_no_room": Case("refine", "10M", 100 << 20),
    "queries_50m": Case("queries", "50M"),
    "mapped_new": Case("mapped", is_new=True),
}

# Megabytes a second, for the cases that need a slower link than the usual one.
LINKS = {"throttled": 3}


class Outcome(NamedTuple):
    output: str
    timing: Timing


@contextlib.contextmanager
def limited(case: Case) -> Iterator[list[Word]]:
    """The words that put a command under the case's limits."""
    words: list[Word] = ["env", f"HITHER_CACHE_SIZE={case.cache_size}"] if case.cache_size else []
    if not case.memory:
        yield words
        return
    with memory_limit(case.memory) as group:
        yield [*group.enter, *words]


def attempt(share: Storage, case: Case, *hither: Word) -> Outcome:
    """Runs the job from a cold client and an empty cache, and removes what it writes."""
    there = share.other_node / case.job
    for path in there.iterdir() if case.is_new else ():
        os.utime(path)
    job = [*script("patterns.py"), "run", case.job, share.root / case.job]
    try:
        with scratch() as near, private_hither(near), limited(case) as words:
            return Outcome(*from_cold(share, lambda: call(*words, HITHER, *hither, "--", *job)))
    finally:
        call("rm", "-rf", there / "out", there / "out.zarr")


def advised_options(command: Optional[str]) -> Optional[list[str]]:
    """What stands between `hither run` and the job, or None for any other advice."""
    words = shlex.split(command or "")
    return words[2:words.index("--")] if words[:2] == ["hither", "run"] else None


def middle(outcomes: Sequence[Outcome]) -> Timing:
    seconds = statistics.median_low(outcome.timing.seconds for outcome in outcomes)
    return next(outcome.timing for outcome in outcomes if outcome.timing.seconds == seconds)


def compare(share: Storage, name: str, repeats: int, records: Optional[Path]) -> Row:
    """The job is watched once. The runs under hither are medians of `repeats`."""
    case = CASES[name]
    inputs(case.job, "patterns.py")
    share.load(case.job)
    with scratch() as near:
        record = (records or near) / f"{name}.json"
        watched = attempt(share, case, "why", "--record", record)
        report = json.loads(call(HITHER, "why", "--json", record))
    first = report["findings"][0] if report["findings"] else {"cause": "healthy", "command": None}
    options = advised_options(first["command"])
    runs = [attempt(share, case, "run") for _ in range(repeats)]
    cures = [attempt(share, case, "run", *options) for _ in range(repeats)] if options else runs
    if any(outcome.output != watched.output for outcome in (*runs, *cures)):
        raise Failure(f"{name}: the runs did not all print the same")

    plain, run, cure = watched.timing, middle(runs), middle(cures)
    estimate = report["predicted_seconds"]
    flags = None if options is None else " ".join(["run", *options[::2]])
    text = f" {first['cause']:18} plain {plain.seconds:6.2f} s  run {run.seconds:6.2f} s  estimate "
    text += f"{estimate / run.seconds:4.2f}x" if estimate else "none "
    if flags:
        text += (f"  {flags}: {cure.seconds / plain.seconds:.2f} of the time,"
                 f" {requests(cure) / max(1, requests(plain)):.2f} of the requests")
    return Row(name, text, {
        "cause": first["cause"], "plain_seconds": plain.seconds, "run_seconds": run.seconds,
        "predicted_seconds": estimate, "advice": flags, "advised_seconds": cure.seconds,
        "plain_requests": requests(plain), "advised_requests": requests(cure)})
