"""Times each job on slow storage, in every way that a user could run it, side by side.

Every timed run starts on a freshly mounted client and must print the digest of the local run.
  local   the input is already on local disk: the limit
  plain   straight from the shared storage
  cp      cp -r to local disk, then run there (output is copied back)
  pcopy   the same with a tuned parallel copy (rclone, or 32 cp at once if faster)
  rclone  through an rclone mount with its full cache; rclone2 is the second run
  hither  hither run, with an empty cache, and --output for the job that writes;
          hither2 is the second run
  frozen  the second run with --frozen

The requests that the storage served stand in brackets. With --fs nfs those are the kernel client's
RPCs, in an emulated guest whose seconds mean little.
"""
import statistics
import time
from pathlib import Path
from typing import Callable, Sequence

from commands import Failure, call, finish, private_hither, started
from rows import Row
from storage import Storage, mounted, unmount
from timing import (WRITER, Timing, in_brackets, median_seconds, run_job, timed, timed_job,
                    timed_under_hither)
from workspace import scratch

Copy = Callable[[Path, Path], None]
Timings = dict[str, Timing]

PARALLEL = ["--config=", "-q", "--ignore-checksum", "--transfers=32", "--checkers=32",
            "--multi-thread-streams=16", "--multi-thread-cutoff=8M"]


def one_cp(source: Path, target: Path) -> None:
    call("cp", "-r", "--preserve=timestamps", f"{source}/.", target)


def many_cps(source: Path, target: Path) -> None:
    """For thousands of small files in one directory, where this can beat rclone."""
    folders = '(cd "$0" && find . -type d -print0) | (cd "$1" && xargs -0 mkdir -p)'
    files = 'cd "$0" && find . -type f -print0 | xargs -0 -P32 -n20 cp --parents -t "$1"'
    call("sh", "-c", f"{folders} && {files}", source, target)


def many_streams(source: Path, target: Path) -> None:
    call("rclone", "copy", *PARALLEL, source, target)


def many_streams_of_code(source: Path, target: Path) -> None:
    """An environment also needs its links and its modes."""
    call("rclone", "copy", *PARALLEL, "--links", "--metadata", source, target)


def by_copy(share: Storage, job: str, copy: Copy) -> Timing:
    def copy_and_run() -> str:
        if job != WRITER:
            copy(share.root / job, near)
        digest = run_job(job, near)
        if job == WRITER:
            copy(near, share.root / job)
        return digest

    with scratch() as near:
        return timed(share, job, copy_and_run)


def local(share: Storage, job: str) -> Timings:
    timed_job(Storage(), job)  # to fill the page cache
    return {"local": timed_job(Storage(), job)}


def plain(share: Storage, job: str) -> Timings:
    return {"plain": timed_job(share, job)}


def cp(share: Storage, job: str) -> Timings:
    return {"cp": by_copy(share, job, one_cp)}


def pcopy(share: Storage, job: str) -> Timings:
    kinds: dict[str, list[Copy]] = {"tiles": [many_streams, many_cps],
                                    "small": [many_streams, many_cps],
                                    "conda": [many_streams_of_code]}
    copies = kinds.get(job, [many_streams])
    attempts = [by_copy(share, job, copy) for copy in copies]
    return {"pcopy": min(attempts, key=lambda timing: timing.seconds)}


def through_rclone(job: str, source: Path, near: Path) -> str:
    view = near / "view"
    view.mkdir(exist_ok=True)
    try:
        with started("rclone", "mount", *PARALLEL, "--vfs-cache-mode=full", "--vfs-read-ahead=256M",
                     "--vfs-fast-fingerprint", "--no-checksum", "--attr-timeout=1m",
                     f"--cache-dir={near / 'cache'}", source, view) as mount:
            while not mounted(view):
                if mount.poll() is not None:
                    finish(mount)
                    raise Failure("rclone ended without mounting")
                time.sleep(0.01)
            digest = run_job(job, view)
            unmount(view)
            finish(mount)
            return digest
    finally:
        unmount(view)


def rclone(share: Storage, job: str) -> Timings:
    if job == WRITER:
        return {}
    with scratch() as near:
        return {name: timed(share, job, lambda: through_rclone(job, share.root / job, near))
                for name in ("rclone", "rclone2")}


def hither(share: Storage, job: str) -> Timings:
    with scratch() as near, private_hither(near):
        return {name: timed_under_hither(share, job) for name in ("hither", "hither2")}


def frozen(share: Storage, job: str) -> Timings:
    if job == WRITER:
        return {}
    with scratch() as near, private_hither(near):
        runs = [timed_under_hither(share, job, "--frozen", share.root / job) for _ in range(2)]
    return {"frozen": runs[1]}


WAYS = {way.__name__: way for way in (local, plain, cp, pcopy, rclone, hither, frozen)}


def compare(share: Storage, job: str, ways: Sequence[str], repeats: int) -> Row:
    """The ways take turns, so that a busy spell on the machine hits them all."""
    share.load(job)
    samples: dict[str, list[Timing]] = {}
    for way in list(ways) * repeats:
        for name, timing in WAYS[way](share, job).items():
            samples.setdefault(name, []).append(timing)

    seconds = {name: median_seconds(timings) for name, timings in samples.items()}
    served = {name: timings[-1].served for name, timings in samples.items() if timings[-1].served}
    text = "  ".join(f"{name} {seconds[name]:6.2f}{in_brackets(samples[name])}" for name in seconds)
    return Row(job, text, {**seconds, "served": served})


def mean_of(rows: Sequence[Row]) -> Row:
    """The geometric mean over the jobs that read."""
    times = [{name: value for name, value in row.figures.items() if isinstance(value, float)}
             for row in rows if row.job != WRITER]
    means = {name: statistics.geometric_mean(each[name] for each in times) for name in times[0]}
    return Row("mean", "  ".join(f"{name} {mean:6.2f}" for name, mean in means.items()), means)
