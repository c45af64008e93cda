"""hither run where the cache is short, or where it cannot help, beside a plain run.

  half      particles, with a cache of half the data
  memory    particles, with no local disk and a memory limit of twice the data (needs root)
  overflow  a stream ten times the cache, beside 32 readers with O_DIRECT that share it out
  headers   the first KiB of 2000 large files: time and bytes
  notified  particles with a message from outside before every open, also with --frozen
  local     particles on local disk
  spin      a job that only computes
  shell     a shell script of 2000 short processes
  start     hither run -- true, with an empty cache and with 100,000 files in it
"""
import contextlib
import functools
import mmap
import os
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator, Mapping, NamedTuple

from commands import HITHER, Failure, Word, call, private_hither
from rows import Row
from storage import Storage
from timing import Timing, in_brackets, median_seconds, requests, timed_job, timed_under_hither
from workspace import inputs, scratch

Way = Callable[[], Timing]

LOCAL_REPEATS = 8  # more than were asked for, since the differences are small
STARTS, READERS, PIECE = 100, 32, 4 << 20


def size_of(job: str) -> int:
    return sum(path.stat().st_size for path in inputs(job).rglob("*") if path.is_file())


def cold(share: Storage, job: str, *options: Word) -> Timing:
    with scratch() as near, private_hither(near):
        return timed_under_hither(share, job, *options)


def side_by_side(case: str, ways: Mapping[str, Way], repeats: int) -> Row:
    """Two ways take turns. The ratio is the median over those pairs, of the second to the first."""
    samples: dict[str, list[Timing]] = {name: [] for name in ways}
    for name in list(ways) * repeats:
        samples[name].append(ways[name]())
    seconds = {name: median_seconds(timings) for name, timings in samples.items()}
    read = {name: timings[-1].served.get("read_bytes", 0) for name, timings in samples.items()}
    sizes = {name: f", {count / 1e6:.0f} MB" if count else "" for name, count in read.items()}
    text = "  ".join(f"{name} {seconds[name]:.3f} s{in_brackets(samples[name])}{sizes[name]}"
                     for name in ways)
    ratio = statistics.median(b.seconds / a.seconds for a, b in zip(*samples.values()))
    return Row(case, f"{text}  ratio {ratio:.3f}", {**seconds, "ratio": ratio, "read_bytes": read})


def against_plain(case: str, share: Storage, job: str, repeats: int, *options: Word) -> Row:
    share.load(job)
    return side_by_side(case, {"plain": lambda: timed_job(share, job),
                               "hither": lambda: cold(share, job, *options)}, repeats)


def half(share: Storage, repeats: int) -> Row:
    return against_plain("half", share, "particles", repeats,
                         f"--cache-size={size_of('particles') // 2}")


class Cgroup(NamedTuple):
    path: Path

    @property
    def enter(self) -> list[Word]:
        """The words that put a command in it."""
        return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.path]

    def pids(self) -> list[str]:
        return (self.path / "cgroup.procs").read_text().split()


@contextlib.contextmanager
def memory_limit(limit: int) -> Iterator[Cgroup]:
    """Fails if anything in the group is killed for memory."""
    own = Path("/proc/self/cgroup").read_text()
    first = re.search(r"^\d+:memory:(.*)", own, re.M)
    above = f"memory{first[1]}" if first else own.strip().rpartition("::")[2]
    group = Path(f"/sys/fs/cgroup/{above}/hither-bench.{os.getpid()}")
    group.mkdir()
    try:
        (group / ("memory.limit_in_bytes" if first else "memory.max")).write_text(str(limit))
        yield Cgroup(group)
        events = (group / ("memory.oom_control" if first else "memory.events")).read_text()
        if "oom_kill 0" not in events:
            raise Failure("a process was killed for memory")
    finally:
        while Cgroup(group).pids():
            time.sleep(0.05)
        group.rmdir()


def memory(share: Storage, repeats: int) -> Row:
    def limited(with_hither: bool) -> Timing:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as near, private_hither(Path(near)), \
                memory_limit(2 * size_of("particles")) as group:
            return timed_job(share, "particles", *group.enter, *[HITHER, "run", "--"] * with_hither)

    share.load("particles")
    return side_by_side("memory", {"plain": lambda: limited(False),
                                   "hither": lambda: limited(True)}, repeats)


def read_in_parallel(share: Storage) -> Timing:
    def read(offset: int) -> None:
        with mmap.mmap(-1, PIECE) as aligned:
            os.preadv(file.fileno(), [aligned], offset)

    def direct(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_DIRECT)

    share.cold()
    start = time.monotonic()
    with open(share.root / "stream/movie.bin", "rb", opener=direct) as file, \
            ThreadPoolExecutor(READERS) as pool:
        list(pool.map(read, range(0, size_of("stream"), PIECE)))
    return Timing(time.monotonic() - start, share.served())


def overflow(share: Storage, repeats: int) -> Row:
    share.load("stream")
    size = f"--cache-size={size_of('stream') // 10}"
    return side_by_side("overflow", {"readers": lambda: read_in_parallel(share),
                                     "hither": lambda: cold(share, "stream", size)}, repeats)


def headers(share: Storage, repeats: int) -> Row:
    return against_plain("headers", share, "headers", repeats)


def notified(share: Storage, repeats: int) -> Row:
    share.load("notified")
    ways: dict[str, list[str]] = {"hither": [], "frozen": [f"--frozen={share.root / 'notified'}"]}
    samples: dict[str, list[Timing]] = {}
    for _ in range(repeats):
        samples.setdefault("plain", []).append(timed_job(share, "notified"))
        for way, options in ways.items():
            with scratch() as near, private_hither(near):
                for name in way, f"{way}2":
                    timed = timed_under_hither(share, "notified", *options)
                    samples.setdefault(name, []).append(timed)
    seconds = {name: median_seconds(timings) for name, timings in samples.items()}
    asked = {name: requests(timings[-1]) for name, timings in samples.items()}
    text = "  ".join(f"{name} {seconds[name]:.2f} s, {asked[name]} requests" for name in samples)
    return Row("notified", text, {**seconds, "requests": asked})


def on_local_disk(case: str, job: str, _: Storage, repeats: int) -> Row:
    return against_plain(case, Storage(), job, repeats + LOCAL_REPEATS)


def start_time() -> float:
    times = []
    for _ in range(STARTS):
        began = time.monotonic()
        os.waitpid(os.posix_spawn(HITHER, [HITHER, "run", "-q", "--", "true"], os.environ), 0)
        times.append(time.monotonic() - began)
    return statistics.median(times)


def start(share: Storage, _: int) -> Row:
    share.load("small")
    with scratch() as near, private_hither(near):
        empty = start_time()
        call(HITHER, "stage", "--path", inputs("small"), inputs("small"))
        call("sync", "--file-system", near)
        full = start_time()
        os.environ["HITHER_CACHE_SIZE"] = "10G"
        limited = start_time()
    times = {"empty": empty, "full": full, "with_size": limited}
    text = "  ".join(f"{way} {seconds * 1e3:.1f} ms" for way, seconds in times.items())
    return Row("start", text, times)


CASES: dict[str, Callable[[Storage, int], Row]] = {
    "half": half,
    "memory": memory,
    "overflow": overflow,
    "headers": headers,
    "notified": notified,
    "local": functools.partial(on_local_disk, "local", "particles"),
    "spin": functools.partial(on_local_disk, "spin", "spin"),
    "shell": functools.partial(on_local_disk, "shell", "shell"),
    "start": start,
}
