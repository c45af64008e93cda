"""Random programs for the interpreter.

Faults hide where several operations meet on one file. So each program keeps to a few files, by all
their names, and to a random part of the operations.
"""

import contextlib
import posixpath
import random
import re
from typing import Sequence

from other_node import CHANGES, WAYS
from trees import FILES, DIRECTORIES, HARD_LINKS, SYMLINKS

# A weight and a template. {a|b} is a choice, and {name} is filled in by the method of that name.
OPENING = [
    (8, "open {new} {at} {r|r|r|r|re|re|re|rb|rs|rc}"),
    (4, "fopen {new_stream} {path} {r|r|re|rm}"),
]
READING = [
    (5, "read {fd} {length}"),
    (4, "pread {fd} {length} {offset}"),
    (2, "{readv|preadv2} {fd} {length} {place}"),
    (5, "cat {at} {length} {0|offset}"),
    (2, "pipe {fd} {length} {place} {splice|sendfile}"),
    (4, "fread {stream} {length}"),
    (3, "{stat|lstat|statx} {at}"),
    (3, "fstat {fd} {fstat|fstatat|statx}"),
    (2, "list {listed} {readdir|readdir|seekdir|fdopendir|scandir|glob|getdents|in_pieces}"),
    (1, "{stat|lstat|readlink|realpath} {listed|unmade}"),
    (1, "cat {unmade} 100 0"),
]
OTHERS = [
    (1, "open {register} {at} {rn|rp|rcx|rd}"),
    (1, "edit {register} {at} {wcx|rt}"),
    (4, "edit {new_writer} {at} {w|+|+|+e|wa|+a|wt|wct|+c}"),
    (1, "fedit {new_stream} {path} {r+|w|a|a+|w+e|wx}"),
    (1, "open {new_directory} {directory} {rd|re|rp}"),
    (2, "close {closed}"),
    (0.3, "close_range {fd}"),
    (2, "{dup|dup|pass} {new} {fd}"),
    (1, "dupfd {new} {fd} {0|10|900} {e|-}"),
    (1, "dup2 {fd} {fd} {e|-}"),
    (1, "stdin {new} {fd}"),
    (1, "getfl {fd}"),
    (1, "setfl {fd} {a|b|-}"),
    (1, "setfd {fd} {e|-}"),
    (3, "lseek {fd} {0|offset|-100} {set|cur|end}"),
    (4, "{sendfile|copy_file_range} {writer} {fd} {length} {place}"),
    (8, "{write|writev} {writer} {length} {place}"),
    (1, "ftruncate {writer} {offset}"),
    (1, "fallocate {writer} {length} {offset}"),
    (1, "redirect {path} {t|-}"),
    (1, "system {path}"),
    (1, "popen {fd} {length}"),
    (1, "truncate {path} {offset}"),
    (1, "fdopen {fd_for_stream} {r|r|r+|a}"),
    (1, "freopen {stream} {path} {r|r|r+}"),
    (3, "{fgets|ungetc} {stream}"),
    (2, "fseek {stream} {0|offset|-100} {set|cur|end}"),
    (1, "fwrite {stream} {length}"),
    (4, "mmap {new_map} {fd} {length} {0|0|0|4096|131072} {s|s|p|pw}"),
    (2, "mmap {new_map} {writer} {length} {0|4096} sw"),
    (4, "load {map}"),
    (3, "store {map} {offset}"),
    (1, "mremap {map} {length}"),
    (1, "munmap {map}"),
    (1, "view {at} {length}"),
    (2, "rename {source} {target|fresh}"),
    (2, "renameat2 {source} {target|fresh} {exchange|noreplace}"),
    (2, "rename {directory} {target_directory}"),
    (2, "renameat2 {directory} {target_directory} {exchange|noreplace}"),
    (1, "link {at} {target|fresh|fresh} {follow|-}"),
    (1, "symlink {one|two|c|a|b/one|../two} {target|fresh|target_directory}"),
    (1, "{unlink|remove} {path}"),
    (1, "unlink {at}"),
    (1, "mkdir {target_directory}"),
    (2, "chdir {new_cwd}"),
    (1, "fchdir {directory_fd}"),
    (2, "readlink {at|#0|#1}"),
    (2, "realpath {path}"),
    (2, "walk {listed} {0|8} {1|2|16}"),
    (1, "edit {new_writer} {fresh} wct"),
    (1, "remove {directory}"),
    (1, "lutimes {at} {offset}"),
    (2, "same {fd} {at}"),
    (1, "access {at} {0|1|2|4}"),
    (1, "chmod {at} {mode}"),
    (1, "chmod {directory} {0|0300|0600|0755}"),
    (1, "fchmod {fd} {mode}"),
    (1, "utimes {at} {offset}"),
    (1, "futimens {fd} {offset}"),
    (1, "ofd_setlk {fd} {0|100} {0|50} {read|read|write|unlock}"),
    (2, "setlk {fd} {0|100} {0|50} {read|read|write|unlock}"),
    (2, "locked {fd}"),
    (2, "flock {fd} {read|write|unlock}"),
    (2, "drain {fd} {1000|4096|50000} {-|flock|fchmod|fork}"),
    (1, "crowd {fd} {at} {1000|50000} {-|flock|fchmod|fork}"),
    (1, "nap {1|5}"),
]
NOTIFICATIONS = [
    (6, "notified_by_{way} {name} {change}"),
    (1, "notified_by_{way} {fresh} create"),
]
PREFIXES = ["thread: ", "fork: ", "vfork: ", "spawn: ", "bare: "]

REGISTERS = range(6)
UNMADE = ["new", "a/new", "b/new", "way/new"]
SIZES = [0, 1, 100, 4095, 4096, 5000, 65536, 131071, 131072, 131073, 262144, 300000, 1048576]


def names_of(file: str) -> list[str]:
    """The ways to spell a file of the tree."""
    names = [file] + [name for name, target in HARD_LINKS.items() if target == file]
    for link, target in SYMLINKS.items():
        target = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
        if target in names:
            names.append(link)
        elif posixpath.dirname(file) == target:
            names.append(f"{link}/{posixpath.basename(file)}")
        elif target in DIRECTORIES and posixpath.dirname(file) == posixpath.dirname(target):
            names.append(f"{link}/../{posixpath.basename(file)}")
    return names


class Generator:
    """Keeps a rough idea of the program's state, so that most steps succeed."""

    def __init__(self, seed: int, excluded: str, notified: bool) -> None:
        self.random = random.Random(seed)
        # A changed file is not cached for a while, so a program that is notified needs more files.
        files = self.random.sample(list(FILES), self.random.randint(1, 3) + 3 * notified)
        self.names = [name for file in files for name in [file] + names_of(file)]
        self.directories = DIRECTORIES + ["way"]
        self.cwd = "."
        self.changes = [change for change in CHANGES if not re.match(excluded, change)]
        self.held: dict[int, str] = {}  # "reader", "writer", "stream", or "/" and a directory
        self.maps: list[int] = []
        self.taken: dict[int, str] = {}  # by the step that is being made
        share = self.random.choice([0.25, 0.4, 1])
        self.templates = OPENING + READING + [
            (weight / share**0.5, text) for weight, text in OTHERS
            if not re.match(excluded, text) and self.random.random() < share * weight**0.5
        ] + NOTIFICATIONS * notified

    def program(self, length: int) -> list[str]:
        steps = [self.step(OPENING), self.step(OPENING)]
        while len(steps) < length:
            chance, made = self.random.random(), len(steps)
            if chance < 0.1:
                prefix, held, cwd = self.random.choice(PREFIXES), dict(self.held), self.cwd
                steps += [prefix + self.step(self.templates)
                          for _ in range(self.random.randint(1, 5))]
                if prefix != "thread: ":
                    self.held, self.cwd = held, cwd
            else:
                steps.append("exec" if chance < 0.11 else self.step(self.templates))
            if any("notified_by" in step for step in steps[made:]):  # which closes all files
                self.held = {fd: kind for fd, kind in self.held.items() if kind[0] == "/"}
                steps.append(self.step(OPENING))
            if self.random.random() < 0.3:
                steps.append(self.step(READING))
        return steps + self.last_look()

    def last_look(self) -> list[str]:
        """Steps that bring to light whatever has gone stale. Those that could tell hither of a
        change that it has missed come last."""
        looks = ["pread {} 1048576 0", "lseek {} 0 cur", "fstat {} fstat", "locked {}"]
        return (
            [f"load {register}" for register in sorted(set(self.maps))]
            + [f"cat /{name} 1048576 0" for name in sorted(set(self.names))]
            + [f"{look} /{name}" for look in ("lstat", "readlink") for name in SYMLINKS]
            + [f"list /{name} readdir" for name in sorted(set(self.directories))]
            + ["walk /. 0 16"]
            + [look.format(fd) for look in looks for fd in sorted(self.held)]
        )

    def step(self, templates: Sequence[tuple[float, str]]) -> str:
        weights, texts = zip(*templates)
        while True:
            self.taken.clear()
            with contextlib.suppress(IndexError):  # nothing is held that the step could work on
                step = re.sub(r"\{(.*?)\}", self.fill, self.random.choices(texts, weights)[0])
                self.held.update(self.taken)
                return step

    def fill(self, field: re.Match[str]) -> str:
        choice: str = self.random.choice(field[1].split("|"))
        return str(getattr(self, choice)()) if hasattr(type(self), choice) else choice

    # Registers

    def register(self) -> int:
        return self.random.choice(REGISTERS)

    def closed(self) -> int:
        register = self.fd()
        self.held.pop(register, None)
        return register

    def holding(self, *kinds: str) -> int:
        fitting = [fd for fd, kind in self.held.items() if kind.startswith(kinds)]
        return self.random.choice(fitting) if self.random.random() < 0.98 else self.register()

    def take(self, kind: str) -> int:
        register = self.register()
        self.taken[register] = kind
        return register

    def fd(self) -> int:
        return self.holding("reader", "writer", "stream")

    def writer(self) -> int:
        return self.holding("writer")

    def stream(self) -> int:
        return self.holding("stream")

    def directory_fd(self) -> int:
        return self.holding("/")

    def fd_for_stream(self) -> int:
        register = self.fd()
        self.taken[register] = "stream"
        return register

    def new(self) -> int:
        return self.take("reader")

    def new_writer(self) -> int:
        return self.take("writer")

    def new_stream(self) -> int:
        return self.take("stream")

    def new_directory(self) -> int:
        return self.take("/")

    def new_map(self) -> int:
        self.maps.append(self.random.randrange(3))
        return self.maps[-1]

    def map(self) -> int:
        return self.random.choice(self.maps)

    # Paths. None climbs more than one directory, and no directory is moved by one that climbs, so
    # nothing outside the tree's parent can be reached.

    def spell(self, name: str, base: str = "") -> str:
        """From `base` if that is given, and otherwise from the root or the working directory."""
        start = base[2:] or self.cwd
        relative = name if start == "." else posixpath.relpath(name, start)
        if relative.startswith("../..") or (not base and self.random.random() < 0.4):
            return "/" + name
        return base[:2] + relative

    def path(self) -> str:
        chance = self.random.random()
        if chance < 0.03:
            return f"#{self.fd()}"
        spelled = self.spell(self.random.choice(self.names))
        if chance < 0.06:
            return spelled + self.random.choice(["/", "/.", "/one"])
        return spelled.replace("/", "/.//") if chance < 0.1 else spelled

    def name(self) -> str:
        return "/" + self.random.choice(self.names)

    def at(self) -> str:
        bases = [f"{fd}:{kind[1:]}" for fd, kind in self.held.items() if kind[0] == "/"]
        if bases and self.random.random() < 0.5:
            return self.spell(self.random.choice(self.names), self.random.choice(bases))
        return self.path()

    def source(self) -> str:
        return self.downward(self.at() if self.random.random() < 0.8 else self.other())

    def target(self) -> str:
        return self.downward(self.at() if self.random.random() < 0.3 else self.other())

    def other(self) -> str:
        self.names.append(self.random.choice(list(FILES)))
        return self.spell(self.names[-1])

    def fresh(self) -> str:
        self.names.append(self.random.choice(UNMADE))
        return "/" + self.names[-1]

    def unmade(self) -> str:
        return self.spell(self.random.choice(UNMADE + ["d", "d/one", "b/d/two"]))

    def listed(self) -> str:
        return "/" + self.random.choice(self.directories + ["."])

    def downward(self, path: str) -> str:
        return "/new" if ".." in path or path[0] == "#" else path

    def directory(self) -> str:
        directory = self.random.choice(self.directories)
        for register, kind in self.taken.items():
            self.taken[register] = kind + directory
        return "/" + directory

    def target_directory(self) -> str:
        directory = self.random.choice(DIRECTORIES + ["way", "d", "b/d"])
        self.directories.append(directory)
        self.names.append(f"{directory}/{self.random.choice(['one', 'two'])}")
        return "/" + directory

    def new_cwd(self) -> str:
        self.cwd = self.random.choice(DIRECTORIES + ["."])
        return "/" + self.cwd

    # Notifications

    def way(self) -> str:
        return self.random.choice(WAYS)

    def change(self) -> str:
        return self.random.choice(self.changes)

    # Numbers

    def length(self) -> int:
        return self.random.choice(SIZES + [self.random.randrange(400_000)] * 3)

    def offset(self) -> int:
        return self.random.choice(SIZES[:-1] + [0, self.random.randrange(600_000)] * 3)

    def place(self) -> int:
        return self.random.choice([-1, self.offset()])

    def mode(self) -> str:
        return self.random.choice(["0", "0200", "0400", "0644", "0755"])


def generate(seed: int, excluded: str, notified: bool) -> list[str]:
    """The program of a seed, without the templates that match `excluded`. If `notified` is true,
    another node changes its files and notifies it."""
    generator = Generator(seed, excluded, notified)
    return generator.program(generator.random.choice([15, 40, 80]))
