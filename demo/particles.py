"""A cryo-EM refinement in miniature: one open, seek, read and close for each shuffled particle.

    particles.py make DIR    write the stacks of particles
    particles.py run DIR     go through them twice, and print a checksum of all that was read

It knows nothing of hither.
"""
import os
import random
import struct
import sys
import zlib
from pathlib import Path

STACKS = 60
PARTICLES_PER_STACK = 40
BOX = 128  # a particle is BOX x BOX pixels
PIXEL_BYTES = 4
HEADER_BYTES = 1024
PASSES = 2


def stack_path(directory: Path, stack: int) -> Path:
    return directory / f"stack_{stack:04}.mrcs"


def make(directory: Path) -> None:
    header = struct.pack("<3i", BOX, BOX, PARTICLES_PER_STACK).ljust(HEADER_BYTES, b"\0")
    for stack in range(STACKS):
        pixels = os.urandom(PARTICLES_PER_STACK * BOX * BOX * PIXEL_BYTES)
        stack_path(directory, stack).write_bytes(header + pixels)


def read_particle(path: Path, index: int) -> bytes:
    with path.open("rb") as file:
        width, height = struct.unpack_from("<2i", file.read(HEADER_BYTES))
        size = width * height * PIXEL_BYTES
        file.seek(HEADER_BYTES + index * size)
        return file.read(size)


def run(directory: Path) -> None:
    order = [(stack, index) for stack in range(STACKS) for index in range(PARTICLES_PER_STACK)]
    checksum = 0
    for seed in range(PASSES):
        random.Random(seed).shuffle(order)
        for stack, index in order:
            checksum = zlib.crc32(read_particle(stack_path(directory, stack), index), checksum)
    print(f"{checksum:08x}")


if __name__ == "__main__":
    actions = {"make": make, "run": run}
    if len(sys.argv) != 3 or sys.argv[1] not in actions:
        sys.exit(__doc__)
    actions[sys.argv[1]](Path(sys.argv[2]))
