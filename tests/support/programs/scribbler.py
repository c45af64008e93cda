"""scribbler.py FILE: one thread fills a private map while another keeps touching the file.

Prints how many of the stores were lost.
"""
import ctypes
import mmap
import os
import sys
import threading

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
size = os.path.getsize(sys.argv[1])
with open(sys.argv[1], "rb") as file:
    address = libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE,
                        file.fileno(), 0)
filler = threading.Thread(target=ctypes.memset, args=(address, 1, size))
filler.start()
with open(sys.argv[1], "ab", buffering=0) as file:
    file.write(b"more")
os.stat(sys.argv[1])
filler.join()
print(size - ctypes.string_at(address, size).count(1))
