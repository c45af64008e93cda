"""`bcftools query` is called for each of 60 regions of a compressed and indexed VCF file."""
import random
import subprocess
from pathlib import Path
from typing import Iterator

from workloads.common import regions

CHROMOSOMES, LENGTH, VARIANTS, SAMPLES = 4, 5_000_000, 25_000, 100


def make(root: Path) -> None:
    rng = random.Random(1)
    calls = [f"{genotype}:{depth}" for genotype in ("0/0", "0/1", "1/1") for depth in range(60)]
    lines = ["##fileformat=VCFv4.2",
             '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
             '##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">',
             *(f"##contig=<ID=chr{number + 1},length={LENGTH}>" for number in range(CHROMOSOMES)),
             "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT",
                        *(f"sample{number}" for number in range(SAMPLES))])]
    for number in range(1, CHROMOSOMES + 1):
        for place in sorted(rng.sample(range(1, LENGTH), VARIANTS)):
            lines.append("\t".join([f"chr{number}", str(place), ".", *rng.sample("ACGT", 2), "50",
                                    "PASS", ".", "GT:DP", *rng.choices(calls, k=SAMPLES)]))
    subprocess.run(["bcftools", "view", "--no-version", "-Oz", "-o", root / "cohort.vcf.gz"],
                   input="\n".join(lines) + "\n", text=True, check=True)
    subprocess.check_call(["bcftools", "index", "--tbi", root / "cohort.vcf.gz"])


def run(root: Path) -> Iterator[bytes]:
    for region in regions(60, CHROMOSOMES, LENGTH, 50_000):
        yield subprocess.check_output(["bcftools", "query", "-r", region, "-f", r"%POS[ %GT]\n",
                                       root / "cohort.vcf.gz"])
