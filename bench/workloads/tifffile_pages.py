"""tifffile projects one of two channels in each of 40 compressed stacks."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import generator

STACKS, PLANES, CHANNELS, SIDE = 40, 6, 2, 256


def make(root: Path) -> None:
    for number in range(STACKS):
        stack = generator(number).integers(0, 1024, (PLANES, CHANNELS, SIDE, SIDE), dtype="u2")
        import_module("tifffile").imwrite(root / f"site_{number:03}.tif", stack,
                                          photometric="minisblack", compression="zlib")


def run(root: Path) -> Iterator[bytes]:
    tifffile = import_module("tifffile")
    for path in sorted(root.glob("*.tif")):
        yield tifffile.imread(path, key=range(0, PLANES * CHANNELS, CHANNELS)).max(0).tobytes()
