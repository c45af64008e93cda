"""workers.py WAY FILE...: copies the files to stdout, each read by one of Python's workers."""
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import List


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def read_all(way: str, paths: List[str]) -> List[bytes]:
    if way == "subprocess":
        return [subprocess.check_output(["cat", path]) for path in paths]
    if way == "threads":
        with ThreadPoolExecutor(4) as threads:
            return list(threads.map(read, paths))
    with multiprocessing.get_context(way).Pool(4) as processes:
        return processes.map(read, paths)


if __name__ == "__main__":
    sys.stdout.buffer.write(b"".join(read_all(sys.argv[1], sys.argv[2:])))
