"""scribbler.py FILE: one thread fills a private map while another keeps touching the file.

Prints how many of the stores were lost.
"""
import ctypes
import mmap
import os
import sys
import threading

with open(sys.argv[1], "rb") as file:
    view = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
address = ctypes.addressof(ctypes.c_char.from_buffer(view))
filler = threading.Thread(target=ctypes.memset, args=(address, 1, len(view)))
filler.start()
with open(sys.argv[1], "ab", buffering=0) as file:
    file.write(b"more")
os.stat(sys.argv[1])
filler.join()
print(len(view) - view[:].count(1))
