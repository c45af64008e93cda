"""mpi_writers.py DIR: an MPI job of four ranks. Each writes files, and after a barrier prints how
many it can read of all. Then one makes a file and keeps it open, and all write into that."""

import ctypes
import os
import sys

WORLD: object
if "OMPI_COMM_WORLD_RANK" in os.environ:
    MPI = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    WORLD = ctypes.byref(ctypes.c_char.in_dll(MPI, "ompi_mpi_comm_world"))
else:
    MPI = ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
    WORLD = ctypes.c_int(0x44000000)

os.chdir(sys.argv[1])
number = ctypes.c_int()
assert MPI.MPI_Init(None, None) == 0
MPI.MPI_Comm_rank(WORLD, ctypes.byref(number))
rank = number.value
MPI.MPI_Barrier(WORLD)

for n in range(5):
    with open(f"part.{rank}.{n}", "w") as file:
        file.write(f"{rank} {n}")
MPI.MPI_Barrier(WORLD)
found = 0
for other in range(4):
    for n in range(5):
        with open(f"part.{other}.{n}") as file:
            found += file.read() == f"{other} {n}"
os.write(1, f"{found}\n".encode())
MPI.MPI_Barrier(WORLD)

if rank == 0:
    together = os.open("together", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
MPI.MPI_Barrier(WORLD)
if rank != 0:
    together = os.open("together", os.O_WRONLY)
os.pwrite(together, str(rank).encode(), rank)
os.close(together)
assert MPI.MPI_Finalize() == 0
