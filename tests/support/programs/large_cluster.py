"""Makes up a large Slurm cluster in a directory: large_cluster.py DIR SEEN_AS NODES

DIR/data   500 files
DIR/state  a manifest for each node. Node N holds N % 500 + 1 of those files, and has other data
           for the rest of its 500 entries. Their paths start with SEEN_AS.
DIR/bin    a sinfo that shows all nodes idle, and an sbatch that knows only --test-only. It names
           every other node, which makes a long line.
"""
import json
import sys
import time
from pathlib import Path

FILES, SIZE = 500, 1000


def name_of(number: int) -> str:
    return f"node{number:04}"


def file_of(number: int) -> str:
    return f"data/FoilHole_{number:08}_Data_fractions_patch_aligned_particles.mrcs"


def write_program(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def make(root: Path, seen_as: str, nodes: int) -> None:
    for directory in ("data", "state/nodes-v1", "bin"):
        (root / directory).mkdir(parents=True)
    for number in range(FILES):
        (root / file_of(number)).write_bytes(bytes(SIZE))
    for node in range(nodes):
        held = [[f"{seen_as}/{'' if number <= node % FILES else 'other-'}{file_of(number)}", SIZE]
                for number in range(FILES)]
        manifest = {"node": name_of(node), "time": int(time.time()), "held": held}
        (root / "state/nodes-v1" / name_of(node)).write_text(json.dumps(manifest))
    lines = "".join(f"{name_of(node)}|idle|0/64/0/64|main*|none\n" for node in range(nodes))
    write_program(root / "bin/sinfo", f"cat <<END\n{lines}END")
    some = ",".join(map(name_of, range(0, nodes, 2)))
    write_program(root / "bin/sbatch", f"""[ "$1" = --test-only ] || exit 1
echo "sbatch: Job 1 to start at $(date +%FT%T) using 1 processors on nodes {some}" \\
    "in partition main" >&2""")


if __name__ == "__main__":
    make(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
