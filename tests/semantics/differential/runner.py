"""Runs a program on a fresh tree, plainly or under hither, and returns what it printed and left."""

import contextlib
import os
import random
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from generator import names_of
from other_node import OtherNode
from trees import DIRECTORIES, FILES, SYMLINKS, TreeSupply, describe_and_remove

STORAGES = ["local", "slowfs", "uncached", "nfs"]
CACHES = ["cold", "partial", "warm"]
TIMEOUT = 60  # seconds; only turns a hang into a failure
# Attributes outlast a program, or are never kept. Were they to expire in it, whether fstat works on
# a removed file would hang on the clock, also without hither.
SLOWFS_CACHE_SECONDS = {"slowfs": TIMEOUT, "uncached": 0}
UNITS = {"B": 1, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9}


@dataclass(frozen=True)
class Setting:
    cache: str
    recheck: str  # the run's own changes must show at once, whatever this is
    seed: int  # decides what a partial cache holds


def warming(setting: Setting) -> tuple[list[str], list[str]]:
    """The steps of an earlier run, and those with which the run itself begins.

    A map waits until its file is whole in the cache. Mapping a byte by each name then has hither
    accept those names, which is when a missed change does most harm. Stray reads leave large files
    with some blocks cached. A link gets its record at the second look.
    """
    if setting.cache == "cold":
        return [], []
    files = list(FILES)
    rng = random.Random(setting.seed)
    whole = files if setting.cache == "warm" else rng.sample(files, len(files) // 3)
    earlier = [f"view /{name} 1048576" for file in whole for name in names_of(file)]
    first = [f"fork: view /{name} 1" for file in whole for name in names_of(file)]
    first += [f"fork: cat /{file} 1 {rng.randint(0, FILES[file])}"
              for file in files if file not in whole]
    looks = [f"list /{name} readdir" for name in DIRECTORIES + [".", "way"]]
    looks += [f"lstat /{name}" for name in SYMLINKS]
    return earlier + looks, first + looks + looks + ["nap 1"]


class Runner:
    def __init__(self, build: Path, hither: Path, work: Path, kind: str, stock: int) -> None:
        self.interpreter = build / "tests/semantics/differential/interpreter"
        self.small_index = build / "tests/small_index"
        self.index_capacity = 0  # in files; 0 leaves it to hither
        self.scout_log: Path | None = None  # with one, scouts are eager and the cache is too small
        self.writes_back = False
        self.files_written_back = 0
        self.hither, self.work = hither, work
        self.backing = work / "backing"
        self.storage = view = self.backing
        if kind in SLOWFS_CACHE_SECONDS:
            self.storage = work / "mnt"
        elif kind == "nfs":
            exported = self.backing.relative_to(os.environ["NFS_EXPORT"])
            self.storage, view = os.environ["NFS_A"] / exported, os.environ["NFS_B"] / exported
        self.forced = ["--path", str(self.backing)] if kind == "local" else []
        meeting_place = Path(tempfile.mkdtemp(prefix="other-node.", dir=work))
        self.other_node = OtherNode(meeting_place, self.storage, view)
        # To the kernel, each name of a file on slowfs is a file with caches of its own.
        self.supply = TreeSupply(self.backing, kind not in SLOWFS_CACHE_SECONDS, stock)
        self.environment = {"LC_ALL": "C", "HOME": str(work), "XDG_CONFIG_DIRS": str(work)} | {
            name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        self.launcher = self.without_privilege()
        self.bytes_read: Counter[str] = Counter()
        self.bytes_cached: Counter[str] = Counter()

    def without_privilege(self) -> list[str]:
        """What makes root heed the modes of files, unless it could then not reach the build."""
        launcher = [shutil.which("setpriv") or "", "--bounding-set=-dac_override,-dac_read_search"]
        works = os.geteuid() == 0 and launcher[0] and subprocess.run(
            launcher + [str(self.hither), "--version"], capture_output=True).returncode == 0
        return launcher if works else []

    def interpret(self, wrapper: list[str], parent: str, steps: list[str]) -> tuple[list[str], str]:
        root = self.storage / parent / "tree"
        interpreter = [str(self.interpreter), str(root), str(self.other_node.directory), "-"]
        done = subprocess.run(
            self.launcher + wrapper + interpreter + steps,
            cwd=root, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True,
            text=True, timeout=TIMEOUT)
        ending = f"exit status {done.returncode}: {done.stderr}" if done.returncode else "done"
        return done.stdout.replace(str(root.parent), "").splitlines() + [ending], done.stderr

    def plainly(self, program: list[str]) -> list[str]:
        parent = self.supply.take()
        lines, _ = self.interpret([], parent, program)
        if lines[-1] != "done":
            raise RuntimeError(f"the interpreter failed without hither: {lines[-1]}")
        return lines + describe_and_remove(self.backing / parent)

    def under_hither(self, program: list[str], setting: Setting) -> list[str]:
        parent = self.supply.take()
        earlier, first = warming(setting)
        with tempfile.TemporaryDirectory(dir=self.work) as own:
            wrapper = [str(self.hither), "run", "--cache", f"{own}/cache"]
            wrapper += ["--state", f"{own}/state", "--cache-reserve", "0", *self.forced]
            wrapper += [] if setting.recheck == "default" else ["--recheck", setting.recheck]
            if self.writes_back:
                wrapper += ["--write-back", str(self.storage / parent)]
            if self.scout_log:
                wrapper += ["--lookahead", "eager", "--debug-log", str(self.scout_log)]
                wrapper += ["--cache-size", "64K" if setting.cache == "cold" else "300K"]
            elif setting.cache == "partial" and setting.seed % 3 == 0:
                wrapper += ["--cache-size", "700K"]  # about half of the tree
            if self.index_capacity:
                wrapper[:0] = [str(self.small_index), f"{own}/cache", str(self.index_capacity)]
            if earlier:
                self.interpret(wrapper + ["--"], parent, earlier)
            lines, summary = self.interpret(wrapper + ["--"], parent, first + program)
        self.count(setting.cache, summary)
        return lines[min(len(first), len(lines) - 1):] + describe_and_remove(self.backing / parent)

    def count(self, cache: str, summary: str) -> None:
        self.files_written_back += sum(map(int, re.findall(r"wrote back (\d+) file", summary)))
        found = re.search(r"read ([\d.]+) (\w?B) from .*, (\d+)% of it from the cache", summary)
        if found:
            size = int(float(found[1]) * UNITS[found[2]])
            self.bytes_read[cache] += size
            self.bytes_cached[cache] += size * int(found[3]) // 100

    def percent_cached(self, cache: str) -> int:
        return 100 * self.bytes_cached[cache] // max(1, self.bytes_read[cache])


@contextlib.contextmanager
def set_up(build: Path, hither: Path, kind: str, stock: int) -> Iterator[Runner]:
    with contextlib.ExitStack() as stack:
        top = os.environ.get("TEST_TMPDIR") or os.environ.get("NFS_EXPORT", "/var/tmp")
        work = Path(stack.enter_context(
            tempfile.TemporaryDirectory(prefix="hither-differential.", dir=top)))
        runner = Runner(build, hither, work.resolve(), kind, stock)
        runner.backing.mkdir()
        if kind in SLOWFS_CACHE_SECONDS:
            runner.storage.mkdir()
            options = f"owner={os.getpid()},rtt_us=200,stream_mbs=1000"
            options += f",cache_s={SLOWFS_CACHE_SECONDS[kind]}"
            subprocess.run([build / "tests/slowfs", runner.backing, runner.storage, "-o", options],
                           check=True)
            stack.callback(lambda: subprocess.run(["fusermount3", "-uz", runner.storage]))
        yield runner
