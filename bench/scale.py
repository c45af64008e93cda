"""hither run on large inputs, from an empty cache and again: seconds beside the local run's, the
requests in brackets, and the most memory that the helper had, of its own and of the shared
index.

The inputs take 27 GB. Compare JOB_x10 with JOB to see how time grows.
"""
import contextlib
import re
import threading
from pathlib import Path
from typing import Callable, Iterable, Iterator

from commands import private_hither
from rows import Row
from storage import Storage
from timing import in_brackets, requests, timed_job, timed_under_hither
from workspace import scratch

JOBS = [job + ending for job in ("particles", "stream", "tiles", "database", "mapped", "frames",
                                 "small") for ending in ("", "_x10")]
JOBS += ["workers", "terabyte", "epochs"]


def children(pid: str) -> list[str]:
    return " ".join(path.read_text() for path in Path("/proc", pid).glob("task/*/children")).split()


def grandchildren() -> list[str]:
    return [inner for outer in children("self") for inner in children(outer)]


def note_memory(pids: Iterable[str], peaks: dict[str, int]) -> None:
    """Several helpers each have memory of their own, but share the rest."""
    own = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            status = Path("/proc", pid, "status").read_text()
            if status.startswith("Name:\thither-helper"):
                sizes = dict(re.findall(r"^(Rss\w+):\s*(\d+)", status, re.M))
                own += int(sizes.get("RssAnon", 0)) * 1024
                peaks["RssShmem"] = max(peaks["RssShmem"], int(sizes.get("RssShmem", 0)) * 1024)
    peaks["RssAnon"] = max(peaks["RssAnon"], own)


@contextlib.contextmanager
def helper_peaks(pids: Callable[[], list[str]] = grandchildren) -> Iterator[dict[str, int]]:
    def watch() -> None:
        while not over.wait(0.1):
            with contextlib.suppress(OSError):
                note_memory(pids(), peaks)

    peaks, over = {"RssAnon": 0, "RssShmem": 0}, threading.Event()
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        over.set()
        watcher.join()


def measure(share: Storage, job: str) -> Row:
    share.load(job)
    local = timed_job(Storage(), job).seconds
    with scratch() as near, private_hither(near), helper_peaks() as peaks:
        first, second = (timed_under_hither(share, job) for _ in range(2))
    text = (f"local {local:6.2f}  hither {first.seconds:6.2f}{in_brackets([first])}  "
            f"hither2 {second.seconds:6.2f}{in_brackets([second])}  "
            f"helper {peaks['RssAnon'] / 1e6:.0f} MB  "
            f"shared index {peaks['RssShmem'] / 1e6:.0f} MB")
    return Row(job, text, {"local": local, "hither": first.seconds, "hither2": second.seconds,
                           "requests2": requests(second), "helper_bytes": peaks["RssAnon"],
                           "shm_bytes": peaks["RssShmem"]})
