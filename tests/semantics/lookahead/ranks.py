"""ranks.py DIR: an Open MPI job. Each rank reads particles in an order of its own, and after each
batch all add up their checksums."""

import ctypes
import random
import sys
import zlib

PARTICLE = 32 << 10
MPI = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
WORLD, LONG, SUM = (ctypes.byref(ctypes.c_char.in_dll(MPI, f"ompi_mpi_{name}"))
                    for name in ("comm_world", "long", "op_sum"))

rank, total = ctypes.c_int(), ctypes.c_long()
assert MPI.MPI_Init(None, None) == 0
MPI.MPI_Comm_rank(WORLD, ctypes.byref(rank))
rng = random.Random(rank.value)
for _ in range(10):
    checksum = total.value
    for _ in range(100):
        with open(f"{sys.argv[1]}/{rng.randrange(20)}.mrcs", "rb", buffering=0) as file:
            checksum = zlib.crc32(file.read(1024), checksum)
            file.seek(rng.randrange(256) * PARTICLE)
            checksum = zlib.crc32(file.read(PARTICLE), checksum)
    MPI.MPI_Allreduce(ctypes.byref(ctypes.c_long(checksum)), ctypes.byref(total), 1, LONG, SUM,
                      WORLD)
    if rank.value == 0:
        print(total.value)
assert MPI.MPI_Finalize() == 0
