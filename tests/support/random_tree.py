"""Seeded random trees, and comparing two trees.

    random_tree.py make SEED DIR [--huge]    fill DIR; with --huge, one file is over 4 GiB
    random_tree.py same A B [--times=exact|seconds] [--read-only]

`same` compares names, kinds, bytes, link targets, modes and files' mtimes. With `--read-only`,
B has the modes of a tree in the cache, which keep only whether the owner may run a file.
"""
import argparse
import hashlib
import os
import random
import stat
import sys
from typing import Dict, Tuple

UNUSUAL_NAMES = [
    b"with space", b"new\nline", b"tab\there", b"caf\xc3\xa9", b"\xe6\x97\xa5\xe6\x9c\xac",
    b"latin\xe9", b"\xff\xfe", b"back\\slash", b"-rf", b".hidden", b"...", b"*", b"a'b\"c",
    b"$(x)", b"\x1b[2J", b"%s%n", b"{output}", b"trailing.", b" ", b"n" * 250, b"cafe\xcc\x81",
]
SIZES = [0, 0, 1, 100, 4096, 70_000, (1 << 20) - 1, 1 << 20, (2 << 20) + 1]
MODES = [0o644, 0o600, 0o755, 0o444, 0o664, 0o400]


def make_file(rng: random.Random, path: bytes) -> None:
    with open(path, "wb") as file:
        if rng.random() < 0.1:
            file.seek(rng.choice([5000, 3 << 20]))
        file.write(rng.randbytes(rng.choice(SIZES)))
        if rng.random() < 0.1:
            file.truncate(file.tell() + (1 << 20))
    os.chmod(path, rng.choice(MODES))
    if rng.random() < 0.5:
        time = rng.randrange(10**18, 17 * 10**17)
        os.utime(path, ns=(time, time))


def make_huge(rng: random.Random, path: bytes) -> None:
    block = rng.randbytes(1 << 20)
    with open(path, "wb") as file:
        for number in range(4100):
            file.write(b"%8d" % number + block[8:])


def make(rng: random.Random, top: bytes) -> None:
    os.makedirs(top, exist_ok=True)
    directories = [top]
    for number in range(rng.randrange(20, 60)):
        name = rng.choice(UNUSUAL_NAMES) if rng.random() < 0.5 else b"name%d" % number
        path, kind = os.path.join(rng.choice(directories), name), rng.random()
        if os.path.lexists(path):
            continue
        if kind < 0.25:
            os.mkdir(path, rng.choice([0o755, 0o700, 0o750]))
            directories.append(path)
        elif kind < 0.4:
            os.symlink(rng.choice([b"..", b"/nowhere", b"../name1", b"caf\xc3\xa9", b"a b"]), path)
        else:
            make_file(rng, path)


def digest(path: bytes) -> bytes:
    total = hashlib.md5()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            total.update(block)
    return total.digest()


def describe(top: bytes, times: str = "exact",
             read_only: bool = False) -> Dict[bytes, Tuple[object, ...]]:
    found: Dict[bytes, Tuple[object, ...]] = {}
    for directory, directories, files in os.walk(top):
        for path in (os.path.join(directory, name) for name in directories + files):
            st = os.lstat(path)
            mode = st.st_mode & (0o170100 if read_only else 0o177777)
            mtime = st.st_mtime_ns // (1 if times == "exact" else 10**9)
            found[path[len(top) + 1:]] = (
                ("link", os.readlink(path)) if stat.S_ISLNK(mode) else
                (oct(mode),) if stat.S_ISDIR(mode) else (oct(mode), mtime, digest(path)))
    return found


def compare(first: bytes, second: bytes, times: str, read_only: bool) -> None:
    a, b = describe(first, times, read_only), describe(second, times, read_only)
    differences = [f"{name!r}: {a.get(name)} against {b.get(name)}"
                   for name in sorted({*a, *b}) if a.get(name) != b.get(name)]
    if differences or not a:
        sys.exit("\n".join(differences) or f"{first!r} is empty")


def main() -> None:
    parser = argparse.ArgumentParser()
    actions = parser.add_subparsers(dest="action", required=True)
    maker = actions.add_parser("make")
    maker.add_argument("seed", type=int)
    maker.add_argument("directory", type=os.fsencode)
    maker.add_argument("--huge", action="store_true")
    comparer = actions.add_parser("same")
    comparer.add_argument("first", type=os.fsencode)
    comparer.add_argument("second", type=os.fsencode)
    comparer.add_argument("--times", choices=["exact", "seconds"], default="exact")
    comparer.add_argument("--read-only", action="store_true")
    given = parser.parse_args()
    if given.action == "same":
        compare(given.first, given.second, given.times, given.read_only)
        return
    make(random.Random(given.seed), given.directory)
    if given.huge:
        make_huge(random.Random(given.seed), given.directory + b"/huge")


if __name__ == "__main__":
    main()
