"""The figures of `hither probe` beside those of fio, on one large file, from a cold client each."""
import json
import statistics
from typing import Any, NamedTuple

from commands import HITHER, call
from rows import Row
from storage import Storage

JOB = "stream"


class Figure(NamedTuple):
    key: str  # in the probe's JSON
    pattern: str
    size: str
    readers: str  # the key that says how many, or "" for one


FIGURES = (
    Figure("random_read_ms", "randread", "4k", ""),
    Figure("parallel_random_reads_per_second", "randread", "4k", "random_read_concurrency"),
    Figure("stream_bytes_per_second", "read", "1M", ""),
    Figure("parallel_bytes_per_second", "read", "1M", "concurrency"),
    Figure("write_bytes_per_second", "write", "1M", ""),
)


def by_fio(share: Storage, figure: Figure, readers: int) -> float:
    directory = share.root / JOB
    file = directory / "written" if figure.pattern == "write" else next(directory.iterdir())
    options = {
        "read": ["--readonly", "--time_based", "--ramp_time=1",
                 f"--offset_increment={100 // readers}%"],
        "randread": ["--readonly", "--time_based", "--ramp_time=300ms", "--norandommap",
                     "--randrepeat=0"],
        "write": ["--size=256M", "--end_fsync=1", "--unlink=1", "--fallocate=none",
                  "--create_on_open=1"],
    }[figure.pattern]
    share.cold()
    text = call("fio", "--name=figure", f"--filename={file}", f"--rw={figure.pattern}",
                f"--bs={figure.size}", f"--numjobs={readers}", "--thread", "--direct=1",
                "--invalidate=0", "--runtime=1", "--group_reporting", "--output-format=json",
                *options)
    side = "write" if figure.pattern == "write" else "read"
    result: dict[str, Any] = json.loads(text[text.index("{"):])["jobs"][0][side]
    if figure.key.endswith("_ms"):
        return float(result["clat_ns"]["percentile"]["50.000000"]) / 1e6
    return float(result["bw_bytes" if "bytes" in figure.key else "iops"])


def compare(share: Storage, name: str, repeats: int) -> list[Row]:
    share.load(JOB)
    pairs: dict[str, list[tuple[float, float]]] = {figure.key: [] for figure in FIGURES}
    for _ in range(repeats):
        share.cold()
        probed = json.loads(call(HITHER, "probe", "--json", share.root / JOB))["paths"][0]
        for figure in FIGURES:
            readers = probed[figure.readers] if figure.readers else 1
            pairs[figure.key].append((probed[figure.key], by_fio(share, figure, readers)))
    rows = []
    for key, samples in pairs.items():
        probe, fio = (statistics.median(side) for side in zip(*samples))
        rows.append(Row(name, f"{key:33} probe {probe:10.4g}  fio {fio:10.4g}  {probe / fio:.2f}x",
                        {"figure": key, "probe": float(probe), "fio": float(fio)}))
    return rows
