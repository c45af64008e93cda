"""hither run on data that does not fit, beside a plain run (needs root).

Each run has a fresh client and a memory limit of a third of the data or less. The cache is empty,
and holds 10 MiB unless the case says otherwise.

  shuffled       4000 particles of 315 MB in shuffled order, each with an open of its stack
  unbuffered     the same with no buffer, which Python would make as large as st_blksize
  stacks         20,000 small stacks, each opened three times, by 10 threads under ulimit -n 1024
  stacks_soft    the same under ulimit -Sn 1024, which leaves the hard limit as it is
  image_handler  relion_image_handler --stats on 3000 shuffled particles of 0.9 GB
  refine         relion_refine with two threads: two iterations on 1800 of those particles
  refine_mpi     the same in three MPI ranks, each under a hither run; also with --frozen
  loader         PyTorch's DataLoader: two epochs on 10,000 PNGs, with a cache of half of them
  sizes          particles, with a cache of 10%, 50% and 90% of the data
  tenfold        shuffled on one and on ten times the data and the reads, in the same memory
  stream         stream, which is meant for --fs moosefs and cephfs
  dependent      a linked file, in which each record says where the next is
  lookups        database: SQLite's B-tree

A ratio is to the first line of its case. "waiting" is (hither - local) / (plain - local).
"busy" is the part of the time of all cores that was used, by the storage's servers too.
"helper" is the most memory that the helpers had of their own, and "shared" the most shared memory
that one had touched.
"""
import functools
import statistics
from pathlib import Path
from typing import Callable, Iterator, Mapping, NamedTuple, Optional, Sequence

import relion
from commands import HITHER, Failure, Word, call, private_hither
from jobs import Shuffled
from limits import memory_limit, size_of
from rows import Row
from scale import helper_peaks
from storage import Storage
from timing import Timing, from_cold, requests, run_job
from workspace import WORK, inputs, scratch

SMALL_CACHE, SMALL_MEMORY = 10 << 20, 100 << 20
RESULTS = WORK / "results"


class Bench(NamedTuple):
    """What the command line asked for."""
    share: Storage
    repeats: int
    only_hither: bool
    options: Sequence[str]


class Program:
    """One of jobs.py. `limits` is a command that goes in front of hither's."""

    def __init__(self, job: str, *limits: Word) -> None:
        self.name, self.job, self.limits = job, job, limits

    def run(self, directory: Path, limit: Sequence[Word], hither: Sequence[Word]) -> str:
        """Returns the result."""
        return run_job(self.job, directory, *limit, *self.limits, *hither)

    def agrees(self, result: str, expected: str) -> bool:
        return result == expected


class Refine(Program):
    """Its output goes to local disk, so that all its waiting is for input."""

    def __init__(self, name: str, *launcher: Word) -> None:
        self.name, self.job, self.launcher = name, "relion", launcher

    def run(self, directory: Path, limit: Sequence[Word], hither: Sequence[Word]) -> str:
        with scratch() as output:
            call(*limit, "env", "-C", directory, *self.launcher, *hither,
                 *relion.classify(self.name, output))
            return relion.classified(output)

    def agrees(self, result: str, expected: str) -> bool:
        return relion.alike(result, expected)


class Way(NamedTuple):
    program: Program
    share: Storage
    cache: Optional[int] = None  # without one, hither is not used
    is_frozen: bool = False


class Sample(NamedTuple):
    timing: Timing
    peaks: Mapping[str, int]


@functools.cache
def right_result(program: Program, reuse: bool) -> str:
    """That of a run on local disk, which also warms it. It is kept for --only-hither."""
    kept = RESULTS / program.name
    if not (reuse and kept.exists()):
        result = program.run(inputs(program.job), [], [])
        RESULTS.mkdir(exist_ok=True)
        kept.write_text(result)
    return kept.read_text()


def sample(bench: Bench, way: Way, memory: int) -> Sample:
    program, share, cache, is_frozen = way
    expected = right_result(program, bench.only_hither)
    options = [*bench.options, *[f"--frozen={share.root / program.job}"] * is_frozen]
    hither = [HITHER, "run", f"--cache-size={cache}", *options, "--"] if cache else []
    with scratch() as near, private_hither(near), memory_limit(memory) as group, \
            helper_peaks(group.pids) as peaks:
        result, timing = from_cold(
            share, lambda: program.run(share.root / program.job, group.enter, hither))
    if not program.agrees(result, expected):
        raise Failure(f"{program.name}: the result is not that in {RESULTS / program.name}")
    return Sample(timing, peaks)


def figures_of(samples: Sequence[Sample]) -> dict[str, float]:
    figures = {"seconds": statistics.median(each.timing.seconds for each in samples),
               "busy": 1 - statistics.median(each.timing.idle for each in samples)}
    if samples[0].timing.served:
        figures["requests"] = statistics.median_low(requests(each.timing) for each in samples)
        figures["read_bytes"] = statistics.median_low(each.timing.served["read_bytes"]
                                                      for each in samples)
    for name, field in ("helper_bytes", "RssAnon"), ("shm_bytes", "RssShmem"):
        if peak := max(each.peaks[field] for each in samples):
            figures[name] = peak
    return figures


def describe(figures: Mapping[str, float]) -> str:
    forms = {"seconds": "{:6.2f} s", "ratio": "ratio {:.3f}", "waiting": "waiting {:.3f}",
             "busy": "cores {:.0%} busy",
             "requests": "{:,} requests", "requests_ratio": "({:.2f})", "read_bytes": "{:.0f} MB",
             "needed_ratio": "({:.2f} of the needed)", "helper_bytes": "helper {:.0f} MB",
             "shm_bytes": "shared {:.0f} MB", "limit_bytes": "limit {:.0f} MB"}
    return "  ".join(form.format(figures[name] / 1e6 if name.endswith("_bytes") else figures[name])
                     for name, form in forms.items() if name in figures)


def race(case: str, bench: Bench, ways: Mapping[str, Way], memory: int,
         needed: int = 0) -> Iterator[Row]:
    """The ways take turns, and each gets a row. `needed` is the bytes that the job asks for."""
    ways = {name: way for name, way in ways.items() if way.cache or not bench.only_hither}
    for job in {way.program.job for way in ways.values()}:
        bench.share.load(job)
    samples: dict[str, list[Sample]] = {name: [] for name in ways}
    for name in list(ways) * bench.repeats:
        samples[name].append(sample(bench, ways[name], memory))

    measured = {name: figures_of(samples[name]) for name in ways}
    first = next(iter(measured.values()))
    for name, figures in measured.items():
        if figures is not first:
            figures["ratio"] = figures["seconds"] / first["seconds"]
            if "requests" in figures:
                figures["requests_ratio"] = figures["requests"] / first["requests"]
        if ways[name].cache and "local" in measured:
            local = measured["local"]["seconds"]
            figures["waiting"] = (figures["seconds"] - local) / (first["seconds"] - local)
        if needed and "read_bytes" in figures:
            figures["needed_ratio"] = figures["read_bytes"] / needed
        figures["limit_bytes"] = memory
        yield Row(case, f"{name:7}{describe(figures)}", {"way": name, **figures})


def against_plain(case: str, bench: Bench, program: Program, memory: int = 0,
                  needed: int = 0) -> Iterator[Row]:
    ways = {"plain": Way(program, bench.share), "hither": Way(program, bench.share, SMALL_CACHE)}
    return race(case, bench, ways, memory or size_of(program.job) // 3, needed)


def against_local(case: str, bench: Bench, program: Program, cache: int = SMALL_CACHE,
                  also_frozen: bool = False) -> Iterator[Row]:
    ways = {"plain": Way(program, bench.share), "local": Way(program, Storage()),
            "hither": Way(program, bench.share, cache)}
    if also_frozen:
        ways["frozen"] = Way(program, bench.share, cache, is_frozen=True)
    return race(case, bench, ways, size_of(program.job) // 3)


def shuffled(case: str, bench: Bench) -> Iterator[Row]:
    return against_plain(case, bench, Program(case), SMALL_MEMORY, Shuffled.needed)


def stacks(flag: str, case: str, bench: Bench) -> Iterator[Row]:
    program = Program("stacks", "sh", "-c", f'ulimit {flag} 1024 && exec "$@"', "sh")
    return against_plain(case, bench, program)


def loader(case: str, bench: Bench) -> Iterator[Row]:
    return against_local(case, bench, Program("loader"), size_of("loader") // 2)


def sizes(case: str, bench: Bench) -> Iterator[Row]:
    program, size = Program("particles"), size_of("particles")
    caches = {f"{part}%": Way(program, bench.share, size * part // 100) for part in (10, 50, 90)}
    return race(case, bench, {"plain": Way(program, bench.share), **caches}, size // 3)


def tenfold(case: str, bench: Bench) -> Iterator[Row]:
    return race(case, bench, {"x1": Way(Program("shuffled"), bench.share, SMALL_CACHE),
                              "x10": Way(Program("shuffled_x10"), bench.share, SMALL_CACHE)},
                SMALL_MEMORY)


CASES: dict[str, Callable[[str, Bench], Iterator[Row]]] = {
    "shuffled": shuffled,
    "unbuffered": shuffled,
    "stacks": functools.partial(stacks, "-n"),
    "stacks_soft": functools.partial(stacks, "-Sn"),
    "image_handler": functools.partial(against_local, program=Program("relion")),
    "refine": functools.partial(against_local, program=Refine("relion_refine")),
    "refine_mpi": functools.partial(against_local, also_frozen=True,
                                    program=Refine("relion_refine_mpi", *relion.MPIRUN)),
    "loader": loader,
    "sizes": sizes,
    "tenfold": tenfold,
    "stream": functools.partial(against_plain, program=Program("stream")),
    "dependent": functools.partial(against_plain, program=Program("linked")),
    "lookups": functools.partial(against_plain, program=Program("database")),
}
