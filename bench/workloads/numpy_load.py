"""`numpy.load(mmap_mode="r")` serves shuffled batches from 30,000 embeddings."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import generator

ROWS, WIDTH = 30_000, 512


def make(root: Path) -> None:
    import_module("numpy").save(root / "embeddings.npy",
                                generator().standard_normal((ROWS, WIDTH), "f4"))


def run(root: Path) -> Iterator[bytes]:
    embeddings = import_module("numpy").load(root / "embeddings.npy", mmap_mode="r")
    for epoch in range(5):
        for batch in generator(epoch).permutation(ROWS).reshape(-1, 100):
            yield embeddings[batch].tobytes()
