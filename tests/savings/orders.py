"""orders.py ORDER DIR [ARGUMENT...]: reads the files of a directory, and prints a checksum of what
it read, and how many bytes that was. `orders.py make` makes the directories."""

import ctypes
import mmap
import os
import random
import struct
import sys
import zlib
from pathlib import Path
from typing import BinaryIO

PARTICLE = 64 << 10
NODE = 4096
checksum = total = 0


def take(file: BinaryIO, offset: int, size: int) -> bytes:
    global checksum, total
    file.seek(offset)
    data = file.read(size)
    checksum, total = zlib.crc32(data, checksum), total + len(data)
    return data


def make() -> None:
    rng = random.Random(1)

    def write(path: str, data: bytes) -> None:
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_bytes(data)

    def write_stack(path: str, count: int, extra: int) -> None:
        write(path, struct.pack("ii", count, extra).ljust(1024 + extra, b"\1"))
        with open(path, "r+b", buffering=0) as file:
            for n in range(1, count + 1):  # the rest of each particle is a hole
                os.pwrite(file.fileno(), os.urandom(8), 1024 + extra + n * PARTICLE - 8)

    for n in range(60):
        write_stack(f"even/{n:02}.mrcs", 80, 0)
        write_stack(f"uneven/{n:02}.mrcs", rng.randint(40, 120), rng.randrange(40) * 1000)
    for n in range(800):
        write(f"small/{n:03}.jpg", os.urandom(rng.randint(10_000, 30_000)))
    for n in range(150):
        write(f"siblings/{n:03}.nc", os.urandom(NODE))
        os.truncate(f"siblings/{n:03}.nc", 3 << 20)

    chain = [0] + rng.sample(range(1, 16384), 600)
    write("linked/list.db", b"")
    with open("linked/list.db", "r+b") as file:
        file.truncate(16384 * NODE)
        for node, following in zip(chain, chain[1:]):
            os.pwrite(file.fileno(), struct.pack("i", following), node * NODE)
    write("table/rows.dat", os.urandom(1 << 20))
    os.truncate("table/rows.dat", 256 << 20)


def particles(paths: list[Path], *seeds: str) -> None:
    """As RELION does: an open, the header, one particle and a close, for each."""
    order = [(path, n) for path in paths for n in range(path.stat().st_size // PARTICLE)]
    for seed in seeds:
        for path, n in random.Random(seed).sample(order, 1500):
            with open(path, "rb", buffering=0) as file:
                count, extra = struct.unpack_from("ii", take(file, 0, 1024))
                assert n < count
                take(file, 1024 + extra + n * PARTICLE, PARTICLE)


def by_stack(paths: list[Path]) -> None:
    """As RELION does at its start: one open for each stack, but the header for each particle."""
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            for n in sorted(random.Random(path.name).sample(range(80), 20)):
                assert n < struct.unpack_from("i", take(file, 0, 1024))[0]
                take(file, 1024 + n * PARTICLE, PARTICLE)


def buffered(paths: list[Path]) -> None:
    """As numpy.fromfile does: a buffer of st_blksize, and then a stream on a duplicate."""
    global checksum, total
    libc, data = ctypes.CDLL(None), ctypes.create_string_buffer(PARTICLE)
    libc.fdopen.restype = ctypes.c_void_p
    order = [(path, n) for path in paths for n in range(path.stat().st_size // PARTICLE)]
    for path, n in random.Random(1).sample(order, 1500):
        with open(path, "rb") as file:
            take(file, 0, 1024)
            stream = ctypes.c_void_p(libc.fdopen(os.dup(file.fileno()), b"rb"))
            libc.fseek(stream, ctypes.c_long(1024 + n * PARTICLE), os.SEEK_SET)
            total += libc.fread(data, ctypes.c_size_t(1), ctypes.c_size_t(PARTICLE), stream)
            libc.fclose(stream)
            checksum = zlib.crc32(data.raw, checksum)


def mapped(paths: list[Path]) -> None:
    """As mrcfile.mmap does: a map of the whole stack for one particle."""
    global checksum, total
    order = [(path, n) for path in paths for n in range(path.stat().st_size // PARTICLE)]
    for path, n in random.Random(1).sample(order, 300):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
            view.madvise(mmap.MADV_RANDOM)
            checksum = zlib.crc32(view[n * PARTICLE:n * PARTICLE + NODE], checksum)
            total += NODE


def shuffled(paths: list[Path]) -> None:
    for path in random.Random(1).sample(paths, len(paths)):
        with open(path, "rb", buffering=0) as file:
            take(file, 0, -1)


def stride(paths: list[Path]) -> None:
    with open(paths[0], "rb", buffering=0) as file:
        for n in range(500):
            take(file, n * 500_000, NODE)


def places(paths: list[Path]) -> None:
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            for offset in 0, 1_400_000, 2_800_000:
                take(file, offset, 512)


def linked(paths: list[Path]) -> None:
    with open(paths[0], "rb", buffering=0) as file:
        node = 0
        while node := struct.unpack_from("i", take(file, node * NODE, NODE))[0]:
            pass


if sys.argv[1] == "make":
    make()
else:
    globals()[sys.argv[1]](sorted(Path(sys.argv[2]).iterdir()), *sys.argv[3:])
    print(checksum, total)
