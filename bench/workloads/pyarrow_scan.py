"""pyarrow scans a dataset of 24 Parquet files with a filter."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import write_parquet_events


def make(root: Path) -> None:
    write_parquet_events(root)


def run(root: Path) -> Iterator[bytes]:
    arrow = import_module("pyarrow.dataset")
    wanted = (arrow.field("month") > 3) & (arrow.field("kind") == "rain") & (arrow.field("x") < 0.5)
    dataset = arrow.dataset(root, partitioning="hive")
    table = dataset.to_table(columns=["time", "station", "count"], filter=wanted)
    for column in table.sort_by("time").columns:
        yield column.to_numpy().tobytes()
