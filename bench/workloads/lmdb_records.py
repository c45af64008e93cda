"""LMDB, opened for writing and with its lock file, serves 2,500 JPEGs at random."""
import random
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import jpeg, pixels

RECORDS = 2500


def make(root: Path) -> None:
    with import_module("lmdb").open(str(root / "train"), map_size=1 << 28) as environment:
        with environment.begin(write=True) as transaction:
            for number in range(RECORDS):
                transaction.put(b"%08d" % number, jpeg(number))


def run(root: Path) -> Iterator[bytes]:
    with import_module("lmdb").open(str(root / "train")) as environment:
        for number in random.Random(1).sample(range(RECORDS), RECORDS):
            with environment.begin() as transaction:
                yield pixels(transaction.get(b"%08d" % number))
