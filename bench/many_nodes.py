"""hither where and hither submit --dry-run on a made-up cluster of 1,000 nodes, each of which has
left a manifest of 500 entries: their seconds and their peak memory. The state directory is on local
disk, and then on slowfs with a cold client. Slurm's commands are stand-ins that answer at once.
"""
import os
import statistics
import sys
import time
from pathlib import Path

from commands import HERE, HITHER, Failure, Word, call, started
from rows import Row
from storage import Model, unmount
from workspace import scratch

NODES = 1000
MAKER = HERE.parent / "tests" / "support" / "programs" / "large_cluster.py"
BEST = "0499"  # a node that holds all of the data


def cost(*words: Word) -> tuple[float, int]:
    """The seconds and the peak bytes of a command, whose short output must name the best node."""
    start = time.monotonic()
    with started(*words) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output, errors = process.communicate()
    if process.returncode or BEST not in output:
        raise Failure(f"the answer does not name node {BEST}:\n{output}{errors}")
    return seconds, usage.ru_maxrss * 1024


def measure(rtt_ms: float, repeats: int) -> Row:
    figures: dict[str, object] = {}
    parts = []
    with scratch() as root:
        call(sys.executable, "-B", MAKER, root, root, str(NODES))
        (root / "mnt").mkdir()
        share = Model(root / "mnt", rtt_ms)
        share.other_node = root / "state"
        hither: list[Word] = ["env", f"PATH={root}/bin:{os.environ['PATH']}", HITHER]
        commands: dict[str, list[Word]] = {
            "where": [root / "data"],
            "submit": ["--dry-run", "--data", root / "data", "--", "true"]}
        states: dict[str, Path] = {"local": share.other_node, "slow": share.root}
        try:
            for command, words in commands.items():
                for place, state in states.items():
                    costs = []
                    for _ in range(repeats):
                        share.cold()
                        costs.append(cost(*hither, command, "--state", state, *words))
                    seconds = statistics.median(seconds for seconds, _ in costs)
                    peak = max(peak for _, peak in costs)
                    figures |= {f"{command}_{place}": seconds, f"{command}_{place}_bytes": peak}
                    parts.append(f"{command} {place} {seconds:.2f} ({peak / 1e6:.0f} MB)")
        finally:
            unmount(share.root)
    return Row("many_nodes", "  ".join(parts), figures)
