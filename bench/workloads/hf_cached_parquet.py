"""`load_dataset("parquet")` reads 32,000 texts from its cache, which is on the storage."""
from importlib import import_module
from pathlib import Path
from typing import Any, Iterator

from workloads.common import documents, hugging_face, text_batches


def make(root: Path) -> None:
    (root / "data").mkdir()
    for shard in range(8):
        frame = import_module("pandas").DataFrame(documents(shard, 4000))
        frame.to_parquet(root / f"data/train-{shard:05}.parquet")


def prepare(root: Path) -> Any:
    """The cache is keyed by the paths of the files, so each mount needs its own."""
    return hugging_face(root).load_dataset("parquet", data_files=f"{root}/data/*.parquet")


def run(root: Path) -> Iterator[bytes]:
    yield from text_batches(prepare(root)["train"])
