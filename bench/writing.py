"""Times jobs that write at their own paths: on local disk, plainly, and with --write-back.

Each run starts on a fresh client with an empty cache, and must leave the files of the local run.
  plate         ten Parsl tasks at once turn PNGs into one OME-Zarr plate with its pyramid, under
                `hither env`, on storage with 8 slots. Only the tasks are timed.
  mosaic        the same with four images to a chunk, so that each chunk is rewritten
  extract       relion_preprocess --extract, for 1000 particles from 20 micrographs
  untar         tar unpacks 5000 files of 2 kB into 100 directories
  untar_flat    the same into one directory
  checkpoints   torch.save of 300 MB in each of four epochs. Only the saving is timed.
  synced_log    1000 writes to one file, each with an fsync
  synced_files  400 small files, each with an fsync

The requests that the storage served stand in brackets.
"""
import os
import shlex
import shutil
import zlib
from pathlib import Path

from commands import HITHER, Failure, Word, call, private_hither, script
from rows import Row
from storage import Storage
from timing import Timing, from_cold, in_brackets, median_seconds
from workspace import conda_python, inputs, scratch

SLOTS = {"plate": 8, "mosaic": 8}  # of the jobs that Parsl runs
MRC_HEADER = 1024  # which tells the time


def command(job: str, root: Path, near: Path, writes_back: bool) -> list[Word]:
    options = ["--write-back", str(root / "out")]
    if job not in SLOTS:
        wrapper: list[Word] = [HITHER, "run", *options, "--"] if writes_back else []
        return [*wrapper, *script("writers.py"), "run", job, root]
    line = f'eval "$({shlex.join([str(HITHER), "env", *options])})"' if writes_back else ""
    python = conda_python("parsl", "parsl", "zarr<3", "pillow")
    return ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", "env",
            f"PATH={python.parent}:{os.environ['PATH']}", f"WORKER_INIT={line}",
            f"RUN_DIR={near}/runs", *script("writers.py", python), "run", job, root]


def digests(directory: Path) -> dict[Path, int]:
    return {path.relative_to(directory):
            zlib.crc32(path.read_bytes()[MRC_HEADER if path.suffix == ".mrcs" else 0:])
            for path in directory.rglob("*") if path.is_file()}


def once(share: Storage, job: str, writes_back: bool) -> tuple[Timing, dict[Path, int]]:
    out = share.other_node / job / "out"
    shutil.rmtree(out, ignore_errors=True)  # of an interrupted run
    out.mkdir()
    with scratch() as near, private_hither(near):
        words = command(job, share.root / job, near, writes_back)
        printed, timing = from_cold(share, lambda: call(*words))
    left = digests(out)
    shutil.rmtree(out)
    return timing._replace(seconds=float(printed)) if printed else timing, left


def compare(share: Storage, job: str, repeats: int) -> Row:
    inputs(job, "writers.py")
    share.load(job)
    ways = {"local": (Storage(), False), "plain": (share, False), "hither": (share, True)}
    samples: dict[str, list[Timing]] = {name: [] for name in ways}
    expected = None
    for name, (storage, writes_back) in list(ways.items()) * repeats:
        timing, left = once(storage, job, writes_back)
        expected = expected or left
        if left != expected:
            raise Failure(f"{job}: the {name} run did not leave the files of the local run")
        samples[name].append(timing)
    seconds = {name: median_seconds(timings) for name, timings in samples.items()}
    text = "  ".join(f"{name} {seconds[name]:6.2f}{in_brackets(samples[name])}" for name in ways)
    served = {name: timings[-1].served for name, timings in samples.items()}
    return Row(job, text, {**seconds, "served": served})
