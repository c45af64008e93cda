"""Paths that contain a name which hither knows, and yet are ordinary files."""
import ctypes
import os
import tempfile
from pathlib import Path

from scenario import DATA, is_served, map_file, open_served, run_scenario, target_of


def descriptor_path() -> None:
    fd = open_served()
    for path in "preproc/fdr.csv", "dev/fd_maps", "proc/scans/fd":
        assert not os.path.exists(path)
        assert is_served(fd)
    assert Path(os.readlink(f"/dev/./fd//{fd}")) == DATA.resolve()


def lmdb_lock_file() -> None:
    fd = open_served(Path("bdata.mdb"))
    Path("block.mdb").write_bytes(b"block")
    assert is_served(fd)


def name_of_a_copy() -> None:
    fd = open_served()
    with tempfile.TemporaryDirectory() as local:
        backup = Path(f"{local}{target_of(fd)}.old")
        backup.parent.mkdir(parents=True)
        backup.write_bytes(b"own")
        own = map_file(os.open(backup, os.O_RDONLY), 3)
        data = map_file(fd, 3)
        os.write(os.open(DATA, os.O_WRONLY), b"new")
        assert ctypes.string_at(data, 3) == b"new"
        assert ctypes.string_at(own, 3) == b"own"


if __name__ == "__main__":
    run_scenario(globals())
