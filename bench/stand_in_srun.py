"""stand_in_srun.py NODES COMMAND...: an srun for a simulated cluster, with one task on each node.

Only the first task runs. The notes that hither leaves for it are then copied for all others. The
last line of the output is the time at which all that was done.
"""
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main() -> None:
    count = int(sys.argv[1])
    task = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": str(count), "SLURMD_NODENAME": "n0",
            "SLURM_STEP_NODELIST": f"n[0-{count - 1}]"}
    subprocess.run(["sh", "-c", 'SLURM_TASK_PID=$$ exec "$@"', "sh", *sys.argv[2:]],
                   env={**os.environ, **task}, check=True)
    notes = Path(json.loads(os.environ["HITHER_PLAN"])["records"])
    first = next(notes.glob("body-*"))
    body = first.read_bytes()
    entry = json.loads(first.with_name(first.name.replace("body", "entry")).read_text())

    def copy(rank: int) -> None:
        (notes / f"body-{rank}").write_bytes(body)
        other = {**entry, "node": f"n{rank}", "ranks": [rank]}
        (notes / f"entry-{rank}").write_text(json.dumps(other))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(copy, range(1, count)))
    print(time.time())


if __name__ == "__main__":
    main()
