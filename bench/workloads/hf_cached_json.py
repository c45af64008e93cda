"""`load_dataset("json")` and `shuffle` read 16,000 texts from a cache on the storage."""
from importlib import import_module
from pathlib import Path
from typing import Any, Iterator

from workloads.common import documents, hugging_face, text_batches


def make(root: Path) -> None:
    (root / "data").mkdir()
    for shard in range(4):
        frame = import_module("pandas").DataFrame(documents(shard, 4000))
        frame.to_json(root / f"data/train-{shard:05}.jsonl", orient="records", lines=True)


def prepare(root: Path) -> Any:
    """The cache is keyed by the paths of the files, and holds the shuffled order too."""
    splits = hugging_face(root).load_dataset("json", data_files=f"{root}/data/*.jsonl")
    return splits["train"].shuffle(seed=1)


def run(root: Path) -> Iterator[bytes]:
    yield from text_batches(prepare(root))
