"""mpi_writers.py DIR MEETING: an MPI job of four ranks. Each writes files in DIR, and after a
barrier prints how many it can read of all. Then one makes a file and keeps it open, and all write
into that. MEETING is an empty directory, in which the ranks wait for each other at the end."""

import ctypes
import os
import sys
import time
from pathlib import Path

WORLD: object
BYTE: object
if "OMPI_COMM_WORLD_RANK" in os.environ:
    MPI = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    WORLD = ctypes.byref(ctypes.c_char.in_dll(MPI, "ompi_mpi_comm_world"))
    BYTE = ctypes.byref(ctypes.c_char.in_dll(MPI, "ompi_mpi_byte"))
else:
    MPI = ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
    WORLD = ctypes.c_int(0x44000000)
    BYTE = ctypes.c_int(0x4C00010D)


def finalize(rank: int, meeting: Path) -> None:
    """MPICH 4.0 over TCP can deadlock in MPI_Finalize, with or without hither. A rank stops
    answering once its own messages are acknowledged, and a later rank then waits for it forever.
    So each rank sends to all others, and none begins to finalize while another is still in an MPI
    call. Then no rank is acknowledged by one that it has yet to answer."""
    MPI.MPI_Alltoall(bytes(4), 1, BYTE, ctypes.create_string_buffer(4), 1, BYTE, WORLD)
    (meeting / str(rank)).touch()
    while len(os.listdir(meeting)) < 4:
        time.sleep(0.01)
    assert MPI.MPI_Finalize() == 0


meeting = Path(sys.argv[2]).resolve()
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
finalize(rank, meeting)
