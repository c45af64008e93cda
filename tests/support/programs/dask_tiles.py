"""dask_tiles.py DIRECTORY: a Dask worker reads each file ten times, for a digest."""
import importlib
import sys
import zlib
from pathlib import Path


def digest(path: Path, seed: int) -> int:
    return zlib.crc32(path.read_bytes(), seed)


if __name__ == "__main__":
    distributed = importlib.import_module("distributed")
    with distributed.Client(n_workers=1, threads_per_worker=2, host="127.0.0.1",
                            dashboard_address=None) as client:
        paths = sorted(Path(sys.argv[1]).iterdir())
        print(sum(sum(client.gather(client.map(digest, paths, seed=seed))) for seed in range(10)))
