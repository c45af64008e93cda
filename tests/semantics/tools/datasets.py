"""Scientific data, through its usual libraries: datasets.py make|read FORMAT DIRECTORY

Reading takes rows in a shuffled order, and prints a checksum. `load` does that in forked workers.
"""
import importlib
import multiprocessing
import os
import random
import sys
import zlib
from typing import Any, Callable, List

ROWS, COLUMNS = 256, 2048
Reader = Callable[[int], bytes]

numpy: Any = importlib.import_module("numpy")


def make(kind: str, directory: str) -> None:
    rows = numpy.random.default_rng(1).integers(1 << 20, size=(ROWS, COLUMNS), dtype="u4")
    library: Any = importlib.import_module(kind)
    os.mkdir(directory)
    if kind == "h5py":
        with library.File(f"{directory}/rows.h5", "w") as file:
            file.create_dataset("rows", data=rows, chunks=(4, COLUMNS), fletcher32=True)
    elif kind == "zarr":
        library.array(rows, store=directory, chunks=(64, COLUMNS))
    elif kind == "lmdb":
        with library.open(directory) as store, store.begin(write=True) as transaction:
            for index, row in enumerate(rows):
                transaction.put(b"%d" % index, row.tobytes())
    else:
        rows.tofile(f"{directory}/rows.raw")


def open_rows(kind: str, directory: str) -> Reader:
    library: Any = importlib.import_module(kind.split("-")[0])
    if kind.startswith("lmdb"):
        transaction = library.open(directory, readonly=True, lock=kind == "lmdb-locked").begin()
        return lambda index: bytes(transaction.get(b"%d" % index))
    if kind == "h5py":
        rows = library.File(f"{directory}/rows.h5", "r")["rows"]
    elif kind == "zarr":
        rows = library.open(directory, mode="r")
    else:
        rows = numpy.memmap(f"{directory}/rows.raw", "u4", "r", shape=(ROWS, COLUMNS))
    return lambda index: bytes(rows[index].tobytes())


def shuffled(seed: int) -> List[int]:
    return random.Random(seed).sample(range(ROWS), ROWS)


inherited: List[Reader] = []


def load_row(index: int) -> int:
    return zlib.crc32(inherited[0](index))


def load(reader: Reader) -> None:
    """As PyTorch does it: the data set is opened once, and each epoch forks new workers."""
    inherited.append(reader)
    for epoch in range(2):
        with multiprocessing.get_context("fork").Pool(3) as workers:
            print(load_row(epoch), workers.map(load_row, shuffled(epoch), chunksize=8))


def main(verb: str, kind: str, directory: str) -> None:
    if verb == "make":
        make(kind, directory)
    elif verb == "load":
        load(open_rows(kind, directory))
    else:
        print(zlib.crc32(b"".join(map(open_rows(kind, directory), shuffled(0)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
