"""`samtools faidx` is called 50 times, for 40 regions of a reference genome each time."""
import subprocess
from pathlib import Path
from typing import Iterator

from workloads.common import bases, regions

CHROMOSOMES, LENGTH, LINE = 8, 6_000_000, 60


def make(root: Path) -> None:
    with open(root / "genome.fa", "wb") as file:
        for number in range(1, CHROMOSOMES + 1):
            sequence = bases(number, LENGTH)
            file.write(b">chr%d\n" % number)
            file.writelines(sequence[at:at + LINE] + b"\n" for at in range(0, LENGTH, LINE))
    subprocess.check_call(["samtools", "faidx", root / "genome.fa"])


def run(root: Path) -> Iterator[bytes]:
    wanted = regions(2000, CHROMOSOMES, LENGTH, 2000)
    for first in range(0, len(wanted), 40):
        yield subprocess.check_output(["samtools", "faidx", root / "genome.fa",
                                       *wanted[first:first + 40]])
