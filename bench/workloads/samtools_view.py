"""`samtools view` is called for each of 100 regions of an indexed BAM file."""
import random
import subprocess
from pathlib import Path
from typing import Iterator

from workloads.common import bases, regions

CHROMOSOMES, LENGTH, READS, READ = 4, 5_000_000, 100_000, 150  # READS is for each chromosome.
QUALITIES = bytes(range(58, 74)) * 16


def make(root: Path) -> None:
    rng = random.Random(1)
    lines = [b"@HD\tVN:1.6\tSO:coordinate\n"]
    lines += [b"@SQ\tSN:chr%d\tLN:%d\n" % (number + 1, LENGTH) for number in range(CHROMOSOMES)]
    for number in range(1, CHROMOSOMES + 1):
        reference = bases(number, LENGTH)
        for start in sorted(rng.sample(range(LENGTH - READ), READS)):
            lines.append(b"read%d\t0\tchr%d\t%d\t60\t%dM\t*\t0\t0\t%s\t%s\n" % (
                len(lines), number, start + 1, READ, reference[start:start + READ],
                rng.randbytes(READ).translate(QUALITIES)))
    subprocess.run(["samtools", "view", "--no-PG", "-o", root / "reads.bam", "-"],
                   input=b"".join(lines), check=True)
    subprocess.check_call(["samtools", "index", root / "reads.bam"])


def run(root: Path) -> Iterator[bytes]:
    for region in regions(100, CHROMOSOMES, LENGTH, 20_000):
        yield subprocess.check_output(["samtools", "view", root / "reads.bam", region])
