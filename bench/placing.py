"""Bringing job and data together.

stage   `hither stage` beside the tuned parallel copy, from a cold client each
submit  twelve jobs over three data sets on a real three-node Slurm (as root), in shuffled orders:
        the bytes pulled from the storage and the time to the last job's end, with `hither submit`
        and with plain sbatch and `hither run`
"""
import random
import shutil
import statistics
import time
from pathlib import Path

import ways
from commands import HERE, HITHER, Word, call, private_hither
from rows import Row
from storage import Model, Storage
from three_nodes import CLUSTER, three_nodes
from timing import Timing, from_cold, in_brackets, median_seconds
from workspace import scratch

DATA_SETS = ("particles", "frames", "mapped")
JOBS_EACH = 4


def stage(share: Storage, job: str, repeats: int) -> Row:
    def fetch(way: str, near: Path) -> str:
        if way == "stage":
            return call(HITHER, "stage", share.root / job)
        (ways.many_streams if way == "streams" else ways.many_cps)(share.root / job, near)
        return ""

    share.load(job)
    samples: dict[str, list[Timing]] = {"stage": [], "streams": [], "cps": []}
    for way in list(samples) * repeats:
        with scratch() as near, private_hither(near):
            samples[way].append(from_cold(share, lambda: fetch(way, near))[1])
    pcopy = min(samples["streams"], samples["cps"], key=median_seconds)
    staged, copied = median_seconds(samples["stage"]), median_seconds(pcopy)
    return Row(job, f"stage {staged:.2f} s{in_brackets(samples['stage'])}  "
                    f"pcopy {copied:.2f} s{in_brackets(pcopy)}  {staged / copied:.2f}x",
               {"stage": staged, "pcopy": copied})


def run_batch(cluster: Path, share: Model, order: list[str], submits: bool) -> tuple[int, float]:
    """Each batch has empty caches and no notes."""
    name = f"{time.monotonic_ns()}"
    login: list[Word] = [CLUSTER, "login", cluster, "env", "-C", cluster / "shared",
                         f"HITHER_CACHE={cluster}/scratch/{name}",
                         f"HITHER_STATE={cluster}/shared/{name}"]
    share.cold()
    began = time.monotonic()
    for job in order:
        command = f"/usr/bin/python3 -B {cluster}/jobs.py run {job} {share.root / job}"
        if submits:
            call(*login, "hither", "submit", "--data", share.root / job, "--", *command.split())
        else:
            call(*login, "sbatch", f"--wrap=hither run -- {command}")
    while any(not line.startswith("hither-release")
              for line in call(*login, "squeue", "-h", "-o", "%j").splitlines()):
        time.sleep(0.2)
    seconds = time.monotonic() - began
    call(*login, "scancel", "--user=nobody")
    for cache in cluster.glob(f"nodes/*/scratch/{name}"):
        shutil.rmtree(cache)
    return share.served()["read_bytes"], seconds


def submit(rtt_ms: float, repeats: int) -> Row:
    with three_nodes(rtt_ms) as (cluster, share):
        call("cp", HERE / "jobs.py", cluster)
        for job in DATA_SETS:
            share.load(job)
        orders = [random.Random(seed).sample(DATA_SETS * JOBS_EACH, 3 * JOBS_EACH)
                  for seed in range(repeats)]
        pairs = [[run_batch(cluster, share, order, submits) for submits in (True, False)]
                 for order in orders]
    pulled, plain = (statistics.mean(pair[way][0] for pair in pairs) for way in (0, 1))
    took, plain_took = (statistics.mean(pair[way][1] for pair in pairs) for way in (0, 1))
    return Row("submit", f"{pulled / 1e6:.0f} MB in {took:.1f} s  sbatch {plain / 1e6:.0f} MB in "
               f"{plain_took:.1f} s  bytes {pulled / plain:.2f}x",
               {"bytes": pulled, "seconds": took, "sbatch_bytes": plain,
                "sbatch_seconds": plain_took})
