"""h5py, with its default locking, reads 2,000 compressed chunks at random."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import generator

IMAGES, SIDE = 2000, 128


def make(root: Path) -> None:
    with import_module("h5py").File(root / "images.h5", "w") as file:
        images = generator().integers(0, 1024, (IMAGES, SIDE, SIDE), dtype="u2")
        file.create_dataset("images", data=images, chunks=(1, SIDE, SIDE), compression="gzip")


def run(root: Path) -> Iterator[bytes]:
    with import_module("h5py").File(root / "images.h5") as file:
        images = file["images"]
        for number in generator().permutation(IMAGES):
            yield images[number].tobytes()
