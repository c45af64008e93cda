"""The other node: outside the run, it changes a file or its folder, and notifies the program.

interpreter/notifications.c is the program's side. The two meet in a local directory.
"""

import contextlib
import fcntl
import os
import signal
import socket
import threading
from pathlib import Path
from typing import IO

WAYS = ["pipe", "socket", "lock", "marker", "listing", "signal"]
CHANGES = ["rewrite", "backdate", "append", "shorten", "replace", "remove", "create",
           "move", "relink", "folder"]


def other_bytes(file: Path) -> bytes:
    return file.read_bytes().translate(bytes(range(1, 256)) + b"\0")


def change(file: Path, how: str) -> None:
    """`backdate` and `replace` keep the size and the mtime."""
    if how == "remove":
        file.unlink()
    elif how == "move":
        file.rename(file.with_name("new"))
    elif how == "relink":
        file.with_name("draft").symlink_to("two")
        file.with_name("draft").replace(file)
    elif how == "folder":
        file.with_name("d").mkdir()
    elif how in ("append", "create"):
        with file.open("ab" if how == "append" else "xb") as stream:
            stream.write(b"from another node\n")
    elif how == "shorten":
        os.truncate(file, file.stat().st_size // 2)
    else:
        was, content = file.stat(), other_bytes(file)
        written = file.with_name("draft") if how == "replace" else file
        with written.open("wb" if how == "replace" else "r+b") as stream:
            stream.write(content)
        if how != "rewrite":
            os.utime(written, ns=(was.st_atime_ns, was.st_mtime_ns))
        written.replace(file)


def toggle(marker: Path) -> None:
    if marker.exists():
        marker.unlink()
    else:
        os.mknod(marker)  # in one call, as the program may end as soon as it is there


def open_fifo(path: Path) -> IO[bytes]:
    """For reading and writing, so that nobody's open waits and no read meets an end."""
    os.mkfifo(path)
    return path.open("r+b", buffering=0)


class OtherNode:
    """What the programs have below `storage`, the other node has below `view`."""

    def __init__(self, directory: Path, storage: Path, view: Path) -> None:
        self.directory, self.storage, self.view = directory, storage, view
        self.requests, self.pipe = open_fifo(directory / "requests"), open_fifo(directory / "pipe")
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind("\0" + directory.name)
        self.listener.listen()
        self.lock = self.new_lock()
        threading.Thread(target=self.serve, daemon=True).start()

    def new_lock(self) -> IO[bytes]:
        """The next program to open the lock file finds it locked."""
        lock = (self.directory / "next").open("wb")
        fcntl.flock(lock, fcntl.LOCK_EX)
        (self.directory / "next").replace(self.directory / "lock")
        return lock

    def serve(self) -> None:
        for line in self.requests:
            way, how, pid, path = os.fsdecode(line).rstrip("\n").split(" ", 3)
            name = Path(path).relative_to(self.storage)
            with contextlib.suppress(OSError):  # the program may have moved the file away
                change(self.view / name, how)
            self.show_names(name.parts[0])
            self.notify(way, int(pid), self.view / name.parts[0])

    def show_names(self, parent: str) -> None:
        """Opens each directory as the programs have it. An NFS client would otherwise learn of
        names that have come or gone in its own time, also without hither."""
        for directory, _, _ in os.walk(self.view / parent):
            with contextlib.suppress(OSError):
                name = Path(directory).relative_to(self.view)
                os.close(os.open(self.storage / name, os.O_RDONLY))

    def notify(self, way: str, pid: int, parent: Path) -> None:
        if way == "pipe":
            self.pipe.write(b"!")
        elif way == "socket":
            with self.listener.accept()[0] as peer:
                peer.send(b"!")
        elif way == "lock":
            with self.lock:
                self.lock = self.new_lock()
        elif way == "signal":
            os.kill(pid, signal.SIGUSR1)
        else:
            toggle((self.directory if way == "marker" else parent) / "marker")
