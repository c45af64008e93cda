"""BENCH_DIR, on local disk: the jobs' inputs, which are kept, and scratch directories."""
import contextlib
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator

from commands import Failure, Word, call, script, uninterrupted

WORK = Path(os.environ.get("BENCH_DIR", "/var/tmp/hither-bench")).resolve()
DATA = WORK / "data"


def prepare() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    # The default is a name that anyone can take first, and `imports` runs the code that it holds.
    if WORK.stat().st_uid != os.geteuid():
        raise Failure(f"{WORK} is another user's; set BENCH_DIR to a directory of your own")
    DATA.mkdir(exist_ok=True)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    disk = os.environ.get("NFS_EXPORT", WORK)  # kernelnfs's guest has no other of its own
    directory = Path(tempfile.mkdtemp(prefix="scratch.", dir=disk))
    try:
        yield directory
    finally:
        with uninterrupted():
            call("rm", "-rf", "--one-file-system", directory)


def settle() -> None:
    """hither leaves alone what was written a moment ago."""
    time.sleep(5)


def conda_python(name: str, *packages: str) -> Path:
    """The interpreter of an environment from conda-forge, which is made on first use."""
    prefix = WORK / name
    if not (prefix / "bin/python").exists():
        if not shutil.which("micromamba"):
            raise Failure(f"micromamba is needed to make the environment {prefix}")
        try:
            call("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge",
                 "--override-channels", *packages)
        except BaseException:
            with uninterrupted():  # Half an environment would pass for a whole one next time.
                shutil.rmtree(prefix, ignore_errors=True)
            raise
    return prefix / "bin/python"


def inputs(job: str, maker: str = "jobs.py", python: Word = sys.executable) -> Path:
    """The job's input, made on first use."""
    directory = DATA / job
    if not directory.exists():
        with scratch() as draft:
            call(*script(maker, python), "make", job, draft / job)
            call("sync", "--file-system", draft)  # or the first timing would share the disk
            (draft / job).rename(directory)
        settle()
    return directory
