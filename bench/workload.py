"""Runs one of the real programs in workloads/.

    workload.py make NAME DIR       write its input under DIR
    workload.py prepare NAME DIR    fill the cache that it keeps beside its data, if it keeps one
    workload.py run NAME DIR        run it on DIR and print a digest of what it read or computed

Each module there has `make(root)`, `run(root)` and perhaps `prepare(root)`, and the first line of
its docstring describes it in the help and in the table. `run` yields what goes into the digest,
which must depend on the input alone. As in jobs.py, a job imports its libraries itself and by name.
"""
import os
import sys
import zlib
from importlib import import_module
from pathlib import Path

MODULES = {
    "imagefolder": "torch_imagefolder",
    "torch_mmap": "torch_checkpoint",
    "safetensors": "safetensors_shards",
    "hf_disk": "hf_saved",
    "hf_parquet": "hf_cached_parquet",
    "hf_json": "hf_cached_json",
    "webdataset": "tar_shards",
    "download": "unpack_and_train",
    "lmdb": "lmdb_records",
    "pyarrow": "pyarrow_scan",
    "pandas": "pandas_csv",
    "duckdb": "duckdb_file",
    "duckdb_pq": "duckdb_parquet",
    "sqlite_wal": "sqlite_lookups",
    "sqlite_rows": "sqlite_connections",
    "npy_mmap": "numpy_load",
    "memmap_rw": "numpy_memmap",
    "h5py": "h5py_chunks",
    "xarray": "xarray_netcdf",
    "zarr": "zarr_crops",
    "fits": "astropy_cutouts",
    "tifffile": "tifffile_pages",
    "rasterio": "rasterio_windows",
    "samtools": "samtools_view",
    "faidx": "samtools_faidx",
    "bcftools": "bcftools_query",
    "r": "r_tables",
    "ffmpeg": "ffmpeg_clips",
}
WORKLOADS = {name: import_module(f"workloads.{module}") for name, module in MODULES.items()}

# No program may ask the network for anything.
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1",
           "PROJ_NETWORK": "OFF"}


def summary(name: str) -> str:
    return (WORKLOADS[name].__doc__ or "").partition("\n")[0]


def catalogue() -> str:
    return "\n".join(f"  {name:13}{summary(name)}" for name in WORKLOADS)


def main(action: str, name: str, root: Path) -> None:
    os.environ.update(OFFLINE)
    workload = WORKLOADS[name]
    if action == "make":
        root.mkdir(parents=True, exist_ok=True)
        workload.make(root)
    elif action == "run":
        digest = size = 0
        for piece in workload.run(root):
            digest, size = zlib.crc32(piece, digest), size + len(piece)
        if not size:
            sys.exit(f"{name} found nothing to read in {root}")
        print(f"{digest:08x}")
    elif hasattr(workload, "prepare"):
        workload.prepare(root)


if __name__ == "__main__":
    if (len(sys.argv) != 4 or sys.argv[1] not in ("make", "prepare", "run")
            or sys.argv[2] not in WORKLOADS):
        sys.exit(f"{__doc__}\nNAME is one of:\n{catalogue()}")
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]).absolute())
