"""safetensors' `load_file` restores a model of 100 MB from three shards."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import copied_weights, weights


def make(root: Path) -> None:
    safetensors = import_module("safetensors.torch")
    for shard in range(1, 4):
        safetensors.save_file(weights(shard, 8), root / f"model-{shard:05}-of-00003.safetensors")


def run(root: Path) -> Iterator[bytes]:
    safetensors = import_module("safetensors.torch")
    for path in sorted(root.glob("*.safetensors")):
        yield from copied_weights(safetensors.load_file(path))
