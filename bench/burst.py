"""A burst of eight jobs on three workstations, over real ssh (as root).

Each job reads 100 MB of its own, and then computes on half of a host's CPUs. The data is on the
disk of n1. The other hosts reach it at the same path through slowfs, over a link of 1 Gbit/s. The
hosts share this machine's cores, so the computing is a sleep. The time is to the last job's end.

submit  `hither submit --cpus` for all at once
pinned  all on n1, two at a time
spread  dealt out to the hosts in turn, two at a time on each

The last two also run under `hither run`, so only the choice of host differs.
"""
import contextlib
import os
import random
import shlex
import shutil
import statistics
import time
from collections import Counter
from pathlib import Path

from commands import Failure, Word, call, finish, started
from rows import Row
from storage import Model
from three_nodes import CLUSTER, three_nodes
from workspace import settle

HOSTS = ("n1", "n2", "n3")
HOLDER = HOSTS[0]
JOBS, AT_A_TIME = 8, 2
FILES, FILE_BYTES = 50, 2_000_000
LINK_MBS = 115
WAYS = ("submit", "pinned", "spread")
JOB = 'sum=$(cat "$0"/* | cksum) && sleep "$1" && echo "$(hostname) $0 $sum"'


def make_data(root: Path) -> None:
    for job in range(JOBS):
        (root / f"{job}").mkdir(parents=True)
        for number in range(FILES):
            content = random.Random(job * FILES + number).randbytes(FILE_BYTES)
            (root / f"{job}" / f"{number:02}.mrc").write_bytes(content)
    call("chmod", "-R", "a+rX", root)
    call("sync", "--file-system", root)
    settle()


def launchers(way: str, settings: list[str], data: Path, compute: int) -> list[list[Word]]:
    """The commands that are started side by side on the login node."""
    jobs = [["sh", "-c", JOB, f"{data}/{job}", f"{compute}"] for job in range(JOBS)]
    if way == "submit":
        cpus = len(os.sched_getaffinity(0)) // (AT_A_TIME + 1) + 1  # one more job would not fit
        return [["env", *settings, "hither", "submit", "--hosts", ",".join(HOSTS), "--cpus",
                 f"{cpus}", "--data", job[3], "--", *job] for job in jobs]
    hosts = HOSTS if way == "spread" else (HOLDER,)
    lanes = len(hosts) * AT_A_TIME
    remote = [shlex.join(["env", *settings, "hither", "run", "--", *job]) for job in jobs]
    return [["sh", "-c", " && ".join(shlex.join(["ssh", hosts[lane % len(hosts)], command])
                                     for command in remote[lane::lanes])]
            for lane in range(lanes)]


def run_burst(cluster: Path, share: Model, way: str, compute: int) -> tuple[float, list[str]]:
    """Gives the time and the jobs' lines. Each burst has empty caches and a cold mount."""
    name = f"{time.monotonic_ns()}"
    settings = [f"HITHER_CACHE={cluster}/scratch/{name}", f"HITHER_STATE={cluster}/shared/{name}"]
    login: list[Word] = [CLUSTER, "login", cluster, "env", "-C", cluster / "shared"]
    on_holder: list[Word] = [CLUSTER, "root", cluster, HOLDER]
    share.cold()
    call(*on_holder, "mount", "--bind", share.other_node, share.root)
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        running = [stack.enter_context(started(*login, *words))
                   for words in launchers(way, settings, share.root, compute)]
        lines = [line for process in running for line in finish(process).splitlines()]
    seconds = time.monotonic() - began
    call(*on_holder, "umount", "--lazy", share.root)
    for cache in cluster.glob(f"nodes/*/scratch/{name}"):
        shutil.rmtree(cache)
    return seconds, lines


def compare(rtt_ms: float, compute: int, repeats: int) -> Row:
    if len(os.sched_getaffinity(0)) < AT_A_TIME:
        raise Failure(f"burst needs {AT_A_TIME} CPUs")
    runs: dict[str, list[tuple[float, list[str]]]] = {way: [] for way in WAYS}
    with three_nodes(rtt_ms, LINK_MBS) as (cluster, share):
        share.other_node = cluster.with_name("data")
        make_data(share.other_node)
        for way in WAYS * repeats:
            runs[way].append(run_burst(cluster, share, way, compute))
    results = {tuple(sorted(line.split(" ", 1)[1] for line in lines))
               for way in WAYS for _, lines in runs[way]}
    if len(results) != 1 or len(results.pop()) != JOBS:
        raise Failure("the jobs' results differ")
    seconds = {way: statistics.median(took for took, _ in runs[way]) for way in WAYS}
    placed = Counter(line.split()[0] for line in runs["submit"][-1][1])
    split = "+".join(f"{placed[host]}" for host in HOSTS)
    return Row("burst", f"submit {seconds['submit']:.1f} s ({split} jobs)  "
               f"pinned {seconds['pinned']:.1f} s  spread {seconds['spread']:.1f} s", seconds)
