"""Times real programs with their default settings, in four ways side by side.

The programs come from the system and from conda-forge, and stay on local disk. Only their data is
on the slow storage. Every run there starts on a fresh client, and must print the local digest.
  local   the input is on local disk and in the page cache
  plain   straight from the shared storage
  first   hither run, with an empty cache
  second  hither run, once more

The seconds include the program's start, and the requests that the storage served stand in brackets.
second/local is 1 at local speed, and first/plain is below 1 if even the first run gains. The last
line has the geometric means. An input that a run has changed rests for 3 s before the next one.
"""
import contextlib
import shutil
import time
from pathlib import Path
from typing import Iterator

from commands import HITHER, Failure, Word, call, private_hither, script
from rows import Row
from storage import Storage
from timing import Timing, from_cold, in_brackets, median_requests, median_seconds
from workload import WORKLOADS, summary
from workloads.common import PREPARED, WRITTEN
from workspace import conda_python, inputs, scratch

PACKAGES = ("python=3.12", "astropy-base", "dask-core", "datasets", "h5py", "netcdf4", "pandas",
            "pillow", "pyarrow", "python-duckdb", "python-lmdb", "pytorch-cpu", "rasterio",
            "safetensors", "tifffile", "xarray", "zarr>=3")
REST_SECONDS = 3
WAYS = ("local", "plain", "first", "second")
RATIOS = {"second/local": ("second", "local"), "first/plain": ("first", "plain")}
MARKDOWN_HEAD = ("| Job | What it does | Local | Plain | First run | Second run | Second / local "
                 "| First / plain |\n|---|---|--:|--:|--:|--:|--:|--:|")


def python() -> Path:
    return conda_python("programs", *PACKAGES)


def make_input(name: str) -> None:
    inputs(name, "workload.py", python())


def command(action: str, storage: Storage, name: str) -> list[Word]:
    return [*script("workload.py", python()), action, name, storage.root / name]


def let_rest(directory: Path) -> None:
    """Waits until nothing in the directory has changed for a while, which is often so already."""
    changed = max(path.lstat().st_ctime for path in (directory, *directory.rglob("*")))
    time.sleep(min(REST_SECONDS, max(0, changed + REST_SECONDS - time.time())))


@contextlib.contextmanager
def without(directory: Path) -> Iterator[None]:
    """Removes the directory afterwards, and also before, in case a killed run has left it."""
    shutil.rmtree(directory, ignore_errors=True)
    try:
        yield
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def once(storage: Storage, name: str, *wrapper: Word) -> tuple[str, Timing]:
    words = [*wrapper, *command("run", storage, name)]
    with without(storage.other_node / name / WRITTEN):
        let_rest(storage.other_node / name)
        return from_cold(storage, lambda: call(*words))


def each_way(share: Storage, name: str) -> dict[str, tuple[str, Timing]]:
    with without(Storage.root / name / WRITTEN):
        call(*command("run", Storage(), name))  # This fills the page cache.
    runs = {"local": once(Storage(), name), "plain": once(share, name)}
    with scratch() as near, private_hither(near):
        return runs | {way: once(share, name, HITHER, "run", "--") for way in ("first", "second")}


def sample(share: Storage, name: str, repeats: int) -> dict[str, list[Timing]]:
    """The ways take turns, so that a busy spell on the machine hits them all."""
    samples: dict[str, list[Timing]] = {way: [] for way in WAYS}
    expected = None
    with without(Storage.root / name / PREPARED), without(share.other_node / name / PREPARED):
        share.load(name)
        if hasattr(WORKLOADS[name], "prepare"):
            for storage in (Storage(), share):
                storage.cold()
                call(*command("prepare", storage, name))
        for _ in range(repeats):
            for way, (digest, timing) in each_way(share, name).items():
                expected = expected or digest
                if digest != expected:
                    raise Failure(f"{name}: the {way} run's digest {digest!r} is not the local "
                                  f"run's {expected!r}")
                samples[way].append(timing)
    return samples


def compare(share: Storage, name: str, repeats: int) -> Row:
    samples = sample(share, name, repeats)
    seconds = {way: median_seconds(samples[way]) for way in WAYS}
    ratios = {ratio: seconds[above] / seconds[below] for ratio, (above, below) in RATIOS.items()}
    counted = [way for way in WAYS if samples[way][-1].served]
    brackets = {way: f"{in_brackets(samples[way]):9}" for way in counted}
    cells = [f"{way} {seconds[way]:6.2f}{brackets.get(way, '')}" for way in WAYS]
    cells += [f"{ratio} {value:6.2f}" for ratio, value in ratios.items()]
    return Row(name, "  ".join(cells),
               {**seconds, **ratios,
                "requests": {way: median_requests(samples[way]) for way in counted},
                "served": {way: samples[way][-1].served for way in counted}})


def show_as_markdown(row: Row) -> None:
    """Prints a line of the table under MARKDOWN_HEAD, for a program or for the mean."""
    requests = row.figures.get("requests", {})
    assert isinstance(requests, dict)
    cells = [f"`{row.job}`", summary(row.job)] if row.job in WORKLOADS else ["Geometric mean", ""]
    cells += [f"{row.figures[way]:.2f} s" + (f" ({requests[way]:,})" if way in requests else "")
              for way in WAYS]
    cells += [f"{row.figures[ratio]:.2f}" for ratio in RATIOS]
    print(f"| {' | '.join(cells)} |", flush=True)
