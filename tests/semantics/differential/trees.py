"""The tree that every program starts from, and a supply of twins of it that are at rest."""

import hashlib
import os
import random
import shutil
import stat
import time
from collections import deque
from pathlib import Path

# The sizes lie around hither's own: it fetches blocks of 128 KiB, and up to two of them at once.
FILES = {
    "one": 1,
    "two": 300_000,
    "a/one": 5000,
    "a/two": 600_001,
    "a/c/one": 131_072,
    "a/c/two": 0,
    "b/one": 270_336,
    "b/two": 20_000,
}
DIRECTORIES = ["a", "a/c", "b"]
SYMLINKS = {"link": "a/two", "a/link": "../b/one", "way": "a/c", "b/link": "../link"}
HARD_LINKS = {"b/twin": "a/one", "twin": "two"}

REST = 2.1  # seconds, after which hither caches a file; one more if timestamps are whole seconds
LONG_AGO = 1_500_000_000  # as in the interpreter

CONTENTS = {
    name: random.Random(name).getrandbits(8 * size + 8).to_bytes(size + 1, "little")[:size]
    for name, size in FILES.items()
}


def make_tree(root: Path, hard_links: bool) -> None:
    for directory in DIRECTORIES:
        (root / directory).mkdir(parents=True)
    for number, (name, content) in enumerate(CONTENTS.items()):
        (root / name).write_bytes(content)
        os.utime(root / name, ns=(0, 10**18 + number * 1_000_000_007))
    for name, target in SYMLINKS.items():
        (root / name).symlink_to(target)
    for name, target in HARD_LINKS.items():
        if hard_links:
            os.link(root / target, root / name)
        else:
            shutil.copy2(root / target, root / name)


def await_removals(parent: Path) -> None:
    """NFS removes a file that was open only some time after its last close."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline and any(
            name.startswith(".nfs") for _, _, names in os.walk(parent) for name in names):
        time.sleep(0.05)


def describe_and_remove(parent: Path) -> list[str]:
    """Removes a directory, and returns a line for all that was in it."""
    lines = []
    first_names: dict[int, str] = {}

    def visit(path: Path) -> None:
        name, status = str(path.relative_to(parent)), path.lstat()
        line = f"at the end, {name} is {stat.filemode(status.st_mode)}"
        if path.is_symlink():
            line += " to " + os.readlink(path).replace(str(parent), "")
        elif path.is_dir():
            path.chmod(0o700)
            for entry in sorted(path.iterdir()):
                visit(entry)
        elif first_names.setdefault(status.st_ino, name) != name:
            line = f"at the end, {name} is a link of {first_names[status.st_ino]}"
        else:
            path.chmod(0o600)
            line += f" bytes {hashlib.sha1(path.read_bytes()).hexdigest()}"
            line += f" mtime {status.st_mtime_ns}" if status.st_mtime < LONG_AGO else ""
        lines.append(line)

    await_removals(parent)
    visit(parent)
    shutil.rmtree(parent)
    return lines


class TreeSupply:
    """Makes trees well ahead of their use, so that they come to rest while others are used.

    Each is PARENT/tree, which leaves a path that starts with ".." inside its own parent.
    """

    def __init__(self, directory: Path, hard_links: bool, stock: int) -> None:
        self.directory, self.hard_links, self.stock = directory, hard_links, stock
        self.made = 0
        self.waiting: deque[tuple[str, float]] = deque()

    def take(self) -> str:
        """The name of a parent whose tree is at rest."""
        while len(self.waiting) < self.stock:
            self.made += 1
            parent = self.directory / str(self.made)
            make_tree(parent / "tree", self.hard_links)
            whole_seconds = parent.stat().st_ctime_ns % 10**9 == 0
            self.waiting.append((parent.name, time.time() + REST + whole_seconds))
        name, at_rest = self.waiting.popleft()
        time.sleep(max(0, at_rest - time.time()))
        return name
