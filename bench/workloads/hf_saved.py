"""Hugging Face's `load_from_disk` opens 50,000 texts, and 5,000 are read at random."""
import random
from pathlib import Path
from typing import Iterator

from workloads.common import documents, hugging_face


def make(root: Path) -> None:
    dataset = hugging_face(root).Dataset.from_dict(documents(1, 50_000))
    dataset.save_to_disk(root / "corpus", num_shards=4)


def run(root: Path) -> Iterator[bytes]:
    """The order is drawn as a DataLoader's sampler draws it, outside of the dataset."""
    dataset = hugging_face(root).load_from_disk(str(root / "corpus"))
    for row in random.Random(1).sample(range(len(dataset)), 5000):
        yield repr(dataset[row]).encode()
