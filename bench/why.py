"""Measures `hither why`.

  cost      each job plain, under hither why and under strace -f -c -w, on slow storage and on
            local disk: the plain seconds, and the others as multiples of them
  accuracy  on slow storage: the first finding against the job's known cause, the sum of the parts
            over the time seen from outside, and the prediction over what a cold hither run takes
  size      the record of a job that creates and reads a million small files (4 GB) on local disk
"""
import json
import shutil
import statistics
import time
from pathlib import Path
from typing import NamedTuple, Optional, Sequence

from commands import HITHER, Failure, Word, call, private_hither, script
from rows import Row
from storage import Storage
from timing import Timing, median_seconds, timed_job, timed_under_hither
from workspace import scratch

CAUSES = {
    "particles": "slow-opens",
    "stream": "single-stream",
    "tiles": "slow-opens",
    "database": "lock-wait",
    "mapped": "page-faults",
    "frames": "random-reads",
    "imports": "slow-opens",
    "chunks": "small-writes",
}

# What each measurement needs the job to be run under.
COST_WAYS = ("plain", "why", "strace")
ACCURACY_WAYS = ("why", "run")


class Report(NamedTuple):
    first_cause: Optional[str]
    parts_seconds: float
    predicted_seconds: Optional[float]


class Samples(NamedTuple):
    timings: dict[str, list[Timing]]
    reports: list[Report]  # one for each timing of `why`


def wrapper(way: str, record: Path) -> Sequence[Word]:
    wrappers: dict[str, Sequence[Word]] = {
        "plain": [],
        "why": [HITHER, "why", "--json", "--record", record, "--"],
        "strace": ["strace", "-f", "-c", "-w", "-o", "/dev/null"],
    }
    return wrappers[way]


def read_report(record: Path) -> Report:
    """From the record, since on stderr the report is mixed with whatever the job said."""
    text = call(HITHER, "why", "--json", record)
    try:
        report = json.loads(text)
        first = report["findings"][0]["cause"] if report["findings"] else None
        return Report(first, sum(report["parts"].values()), report["predicted_seconds"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Failure(f"hither why printed no report ({error!r}):\n{text}") from error


def keep(record: Path, records: Optional[Path]) -> None:
    """Records are written to local disk and copied, in case `records` is on slow storage."""
    if records:
        records.mkdir(parents=True, exist_ok=True)
        shutil.copy(record, records)


def sample(share: Storage, place: str, job: str, ways: Sequence[str], repeats: int,
           records: Optional[Path]) -> Samples:
    """The ways take turns, and each round starts with another, so that none has the best place."""
    share.load(job)
    if place == "local":
        timed_job(share, job)  # to fill the page cache
    samples = Samples({way: [] for way in ways}, [])
    for repeat in range(repeats):
        first = repeat % len(ways)
        for way in (*ways[first:], *ways[:first]):
            with scratch() as near, private_hither(near):
                record = near / f"{job}.{place}.{repeat + 1}.record"
                samples.timings[way].append(timed_under_hither(share, job) if way == "run" else
                                            timed_job(share, job, *wrapper(way, record)))
                if way == "why":
                    keep(record, records)
                    samples.reports.append(read_report(record))
    return samples


def cost(job: str, place: str, samples: Samples) -> Row:
    plain, why, strace = (median_seconds(samples.timings[way]) for way in COST_WAYS)
    text = f"{place:9} plain {plain:7.2f} s  why {why / plain:.3f}x  strace {strace / plain:.3f}x"
    return Row(job, text, {"measure": "cost", "on": place, "plain_seconds": plain,
                           "why_ratio": why / plain, "strace_ratio": strace / plain})


def accuracy(job: str, samples: Samples) -> Row:
    causes = [report.first_cause for report in samples.reports]
    right = causes.count(CAUSES[job])
    parts = statistics.median(report.parts_seconds / timing.seconds
                              for report, timing in zip(samples.reports, samples.timings["why"]))
    run = median_seconds(samples.timings["run"])
    predictions = [report.predicted_seconds for report in samples.reports
                   if report.predicted_seconds is not None]
    predicted = statistics.median(predictions) if predictions else None
    ratio = None if predicted is None else predicted / run

    text = f"accuracy  {CAUSES[job]:13} {right}/{len(causes)}  parts {parts:.3f}x  run {run:.2f} s"
    text += "  no prediction" if ratio is None else f"  predicted {ratio:.2f}x"
    if wrong := sorted({cause or "nothing" for cause in causes if cause != CAUSES[job]}):
        text += f"  WRONG: found {', '.join(wrong)}"
    return Row(job, text, {"measure": "accuracy", "expected": CAUSES[job], "found": causes,
                           "parts_ratio": parts, "run_seconds": run,
                           "predicted_seconds": predicted, "predicted_ratio": ratio})


def size(files: int, records: Optional[Path]) -> Row:
    with scratch() as near, private_hither(near):
        record = near / "many_files.record"
        start = time.monotonic()
        call(*wrapper("why", record), *script("many_files.py"), str(files), near / "files")
        seconds = time.monotonic() - start
        keep(record, records)
        read_report(record)  # a small record is worth nothing if it cannot be read
        length = record.stat().st_size
    text = f"size      {files:,} files in {seconds:.1f} s  record {length:,} bytes"
    return Row("many_files", text,
               {"measure": "size", "files": files, "seconds": seconds, "record_bytes": length})
