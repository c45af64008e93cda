"""One prefix before srun or mpirun, on a real three-node Slurm (as root).

  start   64 ranks on one node that read the same 8 MB, or nothing: plainly, and under hither run
  relion  relion_refine_mpi with a rank on each node: plainly, and under hither run and why
  report  the time from the end of a job on 1,000 nodes to the end of hither why, and its memory. A
          stand-in for srun records one real rank, and leaves copies of its notes for the others.
"""
import json
import os
import shutil
import statistics
import time
from pathlib import Path
from typing import Callable, Iterator

import relion
from commands import HITHER, Failure, Word, call, script, started
from rows import Row
from storage import Storage, model
from three_nodes import CLUSTER, three_nodes
from timing import Timing, from_cold, median_seconds
from workspace import DATA, inputs, scratch, settle

RANKS, NODES, FILE_BYTES = 64, 1000, 8_000_000

# The nodes have only a loopback device, and they share the machine's cores.
MPIRUN = ["mpirun.openmpi", "--bind-to", "none", "--mca", "oob_tcp_if_include", "lo",
          "--mca", "btl_tcp_if_include", "lo", "--mca", "mpi_yield_when_idle", "1", "-n", "3"]


def on_cluster(cluster: Path, share: Storage, directory: Path, *words: Word) -> tuple[str, Timing]:
    """Runs the command on the login node, with a cold client, empty caches and no notes."""
    name = f"{time.monotonic_ns()}"
    try:
        return from_cold(share, lambda: call(
            CLUSTER, "login", cluster, "env", "-C", directory,
            f"HITHER_CACHE={cluster}/scratch/{name}", f"HITHER_STATE={cluster}/shared/{name}",
            "sh", "-c", '"$@" 2>&1', "sh", *words))
    finally:
        for cache in (cluster / "scratch" / name, *cluster.glob(f"nodes/*/scratch/{name}")):
            shutil.rmtree(cache, ignore_errors=True)


def start(rtt_ms: float, repeats: int) -> Iterator[Row]:
    srun = ["srun", "-N1", f"-n{RANKS}", "--overcommit"]
    with three_nodes(rtt_ms) as (cluster, share):
        file = share.other_node / "ranks.bin"
        file.write_bytes(os.urandom(FILE_BYTES))
        settle()
        programs: dict[str, list[Word]] = {
            "idle": ["true"], "reading": ["cksum", share.root / file.name]}
        for name, program in programs.items():
            pairs = [[on_cluster(cluster, share, cluster, *prefix.split(), *srun, *program)[1]
                      for prefix in ("", "hither run --")] for _ in range(repeats)]
            plain, served = (median_seconds(way) for way in zip(*pairs))
            fetched = statistics.median(pair[1].served["read_bytes"] for pair in pairs) / FILE_BYTES
            yield Row(f"start {name}", f"plain {plain:.2f} s  hither {served:.2f} s  "
                      f"{served - plain:+.2f} s  read {fetched:.2f} of the file",
                      {"plain": plain, "hither": served, "fetched": fetched})
        file.unlink()


def refine(rtt_ms: float, repeats: int) -> Iterator[Row]:
    with three_nodes(rtt_ms) as (cluster, share):
        share.load("relion")
        output = cluster / "shared" / "out"

        def run(directory: Path, *prefix: Word) -> tuple[str, str, Timing]:
            shutil.rmtree(output, ignore_errors=True)
            call("install", "-d", "-m", "777", output)
            text, timing = on_cluster(cluster, share, directory, "salloc", "-Q", "-N3", *prefix,
                                      *MPIRUN, *relion.classify("relion_refine_mpi", output))
            return relion.classified(output), text, timing

        expected = run(inputs("relion"))[0]
        record = cluster / "shared" / "record.json"
        prefixes: dict[str, list[Word]] = {
            "local": [], "plain": [], "run": ["hither", "run", "--"],
            "frozen": ["hither", "run", "--frozen", share.root / "relion", "--"],
            "why": ["hither", "why", "--record", record, "--"]}
        samples: dict[str, list[Timing]] = {way: [] for way in prefixes}
        for way in list(prefixes) * repeats:
            root = DATA if way == "local" else share.root
            result, text, timing = run(root / "relion", *prefixes[way])
            if not relion.alike(result, expected):
                raise Failure(f"relion: the result of '{way}' is not the local run's")
            if "run" in prefixes[way] and "followed 3 ranks on 3 nodes" not in text:
                raise Failure(f"relion: not all ranks were served:\n{text[-600:]}")
            samples[way].append(timing)
        seconds = {way: median_seconds(timings) for way, timings in samples.items()}
        yield Row("relion", "  ".join(f"{way} {taken:.1f} s" for way, taken in seconds.items()),
                  seconds)
        verdict = json.loads(call(HITHER, "why", "--json", record))["verdict"]
        yield Row("relion why", verdict, {"verdict": verdict})


def report_once(share: Storage, state: Path, near: Path) -> tuple[float, int]:
    """The seconds after the job, and the bytes that the largest process had in memory."""
    job = [*script("jobs.py"), "run", "tiles", share.root / "tiles"]
    share.cold()
    with started("env", f"HITHER_STATE={state}", f"PATH={near}:{os.environ['PATH']}",
                 HITHER, "why", "--json", "--", "srun", str(NODES), *job) as process:
        assert process.stdout and process.stderr
        errors, output = process.stderr.read(), process.stdout.read()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        ended = time.time()
    if process.returncode or json.loads(errors)["ranks"]["nodes"] != NODES:
        raise Failure(f"report: not all nodes are in {errors}")
    return ended - float(output.split()[-1]), usage.ru_maxrss << 10


def report(rtt_ms: float, repeats: int) -> Iterator[Row]:
    with model(rtt_ms) as share, scratch() as near:
        share.load("tiles")
        python, flag, stand_in = script("stand_in_srun.py")
        (near / "srun").write_text(f'#!/bin/sh\nexec {python} {flag} {stand_in} "$@"\n')
        (near / "srun").chmod(0o755)
        for place, state in (("local", near / "state"), ("slow", share.root / "ranks-state")):
            samples = [report_once(share, state, near) for _ in range(repeats)]
            seconds, memory = (statistics.median(figures) for figures in zip(*samples))
            yield Row(f"report {place}", f"{seconds:.2f} s  {memory / 1e6:.0f} MB",
                      {"seconds": seconds, "bytes": memory})
        shutil.rmtree(share.other_node / "ranks-state", ignore_errors=True)


CASES: dict[str, Callable[[float, int], Iterator[Row]]] = {
    "start": start, "relion": refine, "report": report}
