"""Seeded inputs, and the rest that several programs have in common."""
import io
import os
import random
import tarfile
from importlib import import_module
from pathlib import Path
from typing import Any, Iterator

# These directories lie beside a job's input. The first is removed between runs, and the second
# lasts for all runs of one comparison.
WRITTEN, PREPARED = "written", "prepared"

# DuckDB would otherwise download any extension that it misses.
DUCKDB_OFFLINE = {"autoinstall_known_extensions": False}


def generator(seed: int = 1) -> Any:
    return import_module("numpy").random.default_rng(seed)


def jpeg(seed: int) -> bytes:
    """A blurred picture of about 16 kB."""
    image = import_module("PIL.Image")
    coarse = image.fromarray(generator(seed).integers(0, 256, (40, 40, 3), dtype="u1"))
    file = io.BytesIO()
    coarse.resize((256, 256)).save(file, "JPEG")
    return file.getvalue()


def pixels(encoded: bytes) -> bytes:
    with import_module("PIL.Image").open(io.BytesIO(encoded)) as image:
        return bytes(image.tobytes())


def add_member(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))


def weights(seed: int, layers: int) -> dict[str, Any]:
    """A model's state, with 4 MB in each layer."""
    torch = import_module("torch")
    torch.manual_seed(seed)
    return {f"layers.{seed}.{layer}.{kind}": torch.randn(shape) for layer in range(layers)
            for kind, shape in (("weight", (1024, 1024)), ("bias", (1024,)))}


def copied_weights(state: dict[str, Any]) -> Iterator[bytes]:
    """Copies each tensor once, as `load_state_dict` does."""
    for name in sorted(state):
        yield state[name].clone().numpy().tobytes()


def events(part: int, rows: int) -> Any:
    """One part of a table of measurements, as a data frame in the order of time."""
    rng = generator(part)
    return import_module("pandas").DataFrame({
        "time": range(part * rows, (part + 1) * rows),
        "station": rng.integers(0, 200, rows),
        "kind": rng.choice(["rain", "snow", "wind", "hail", "sun"], rows),
        "count": rng.integers(0, 100_000, rows),
        "x": rng.random(rows).round(6),
        "y": rng.random(rows).round(6)})


def write_parquet_events(root: Path) -> None:
    """Two years in the layout of Hive, with a file of four row groups for each month."""
    for part in range(24):
        directory = root / f"year={2020 + part // 12}" / f"month={part % 12 + 1}"
        directory.mkdir(parents=True)
        events(part, 80_000).to_parquet(directory / "part-0.parquet", row_group_size=20_000)


def documents(seed: int, count: int) -> dict[str, list[Any]]:
    """The columns of a corpus of labelled texts, each of about 1 kB."""
    rng = random.Random(seed)
    words = [rng.randbytes(rng.randint(1, 5)).hex() for _ in range(5000)]
    return {"text": [" ".join(rng.choices(words, k=150)) for _ in range(count)],
            "label": [rng.randrange(10) for _ in range(count)]}


def hugging_face(root: Path) -> Any:
    """Imports `datasets` with its cache beside the data, as in a home on shared storage."""
    os.environ["HF_HOME"] = str(root / PREPARED)
    for name in ("HF_DATASETS_CACHE", "HF_HUB_CACHE", "HF_MODULES_CACHE"):
        os.environ.pop(name, None)
    return import_module("datasets")


def text_batches(dataset: Any) -> Iterator[bytes]:
    for batch in dataset.iter(batch_size=64):
        yield repr(batch).encode()


def bases(seed: int, length: int) -> bytes:
    return random.Random(seed).randbytes(length).translate(b"ACGT" * 64)


def regions(count: int, chromosomes: int, length: int, width: int) -> list[str]:
    rng = random.Random(1)
    starts = [rng.randrange(1, length - width) for _ in range(count)]
    return [f"chr{rng.randint(1, chromosomes)}:{start}-{start + width}" for start in starts]
