"""Python's `tarfile` streams 3,000 JPEGs from 12 shards in the layout of WebDataset."""
import random
import tarfile
from pathlib import Path
from typing import Iterator

from workloads.common import add_member, jpeg, pixels

SHARDS, PER_SHARD = 12, 250


def make(root: Path) -> None:
    for shard in range(SHARDS):
        with tarfile.open(root / f"train-{shard:06}.tar", "w") as archive:
            for number in range(shard * PER_SHARD, (shard + 1) * PER_SHARD):
                add_member(archive, f"{number:08}.jpg", jpeg(number))
                add_member(archive, f"{number:08}.cls", b"%d" % (number % 10))


def run(root: Path) -> Iterator[bytes]:
    for shard in random.Random(1).sample(range(SHARDS), SHARDS):
        with tarfile.open(root / f"train-{shard:06}.tar", "r|*") as archive:
            for member in archive:
                file = archive.extractfile(member)
                assert file
                yield pixels(file.read()) if member.name.endswith(".jpg") else file.read()
