"""`torch.load(mmap=True)` restores a checkpoint of 100 MB."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import copied_weights, weights


def make(root: Path) -> None:
    import_module("torch").save(weights(1, 24), root / "model.pt")


def run(root: Path) -> Iterator[bytes]:
    yield from copied_weights(import_module("torch").load(root / "model.pt", mmap=True))
