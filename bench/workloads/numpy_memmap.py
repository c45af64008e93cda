"""`numpy.memmap` in its default mode, `r+`, serves random windows of 30 million tokens."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import generator

TOKENS, CONTEXT = 30_000_000, 1024


def make(root: Path) -> None:
    generator().integers(0, 50_000, TOKENS, dtype="u2").tofile(root / "train.bin")


def run(root: Path) -> Iterator[bytes]:
    numpy = import_module("numpy")
    tokens = numpy.memmap(root / "train.bin", dtype="u2")
    for starts in generator().integers(0, TOKENS - CONTEXT, (1000, 32)):
        yield numpy.stack([tokens[at:at + CONTEXT].astype("i8") for at in starts]).tobytes()
