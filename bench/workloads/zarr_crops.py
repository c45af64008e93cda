"""zarr reads 100 random crops from a volume of 768 chunks."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import generator

SHAPE, CHUNK, CROP = (96, 512, 512), 32, 32


def make(root: Path) -> None:
    volume = import_module("zarr").create_array(root / "volume.zarr", shape=SHAPE,
                                                chunks=(CHUNK,) * 3, dtype="u2")
    volume[:] = generator().integers(0, 1024, SHAPE, dtype="u2")


def run(root: Path) -> Iterator[bytes]:
    volume = import_module("zarr").open(root / "volume.zarr")
    for z, y, x in generator().integers(0, [side - CROP for side in SHAPE], (100, 3)).tolist():
        yield volume[z:z + CROP, y:y + CROP, x:x + CROP].tobytes()
