"""Random programs for --write-back. Most of their steps can be deferred, so that the others meet
files and directories that have not arrived."""

import posixpath

from generator import Generator

NEW_DIRECTORIES = ["d", "d/e", "d/e/f", "d/g"]
NEW_FILES = ["new", "a/new", "way/new", "d/one", "d/e/one", "d/e/two", "d/e/f/one", "d/g/one"]

# A template may hold several steps, and {again} is the register that was taken last.
DEFERRABLE = [
    (8, "edit {new_writer} {at} wct; write {again} {length} -1; close {released}"),
    (3, "edit {new_writer} {at} {wct|+ct|wcta|+cte}; write {again} {length} {place}"),
    (3, "edit {new_writer} {at} {wa|+|w|+a}; write {again} {length} {place}; close {released}"),
    (2, "fedit {new_stream} {path} {w|w+|a|r+}; fwrite {again} {length}; close {released}"),
    (2, "fedit {new_stream} {path} {w|w+e}; fwrite {again} {length}"),
    (3, "{write|writev} {writer} {length} {place}"),
    (1, "ftruncate {writer} {offset}"),
    (3, "close {closed}"),
    (4, "rename {source} {source}"),
    (2, "unlink {at}"),
    (2, "mkdir {new_directory_name}"),
    (4, "{stat|lstat|statx} {at|at|listed}"),
    (4, "cat {at} {length} 0"),
    (1, "open {new} {at} {r|re}"),
    (1, "fopen {new_stream} {path} r"),
    (1, "chmod {at} {0644|0600|0755|0400}"),
    (1, "utimes {at|listed} {offset}"),
    (1, "futimens {fd} {offset}"),
    (1, "same {fd} {at}"),
    (0.05, "nap {120|1200}"),
]


class WritingGenerator(Generator):
    def __init__(self, seed: int, excluded: str) -> None:
        super().__init__(seed, excluded, notified=False)
        self.names = self.names[:2] + self.random.sample(NEW_FILES, self.random.randint(2, 5)) * 2
        self.directories += NEW_DIRECTORIES
        self.latest = 0
        rest = sum(weight for weight, _ in self.templates)
        share = self.random.choice([0.1, 0.3, 1]) * sum(weight for weight, _ in DEFERRABLE) / rest
        self.templates = DEFERRABLE + [(weight * share, text) for weight, text in self.templates]

    def program(self, length: int) -> list[str]:
        """Starts by making the directories of its files, and gives each step of a template its
        prefix."""
        needed = {posixpath.dirname(name) for name in self.names}
        steps = [f"mkdir /{name}" for name in NEW_DIRECTORIES
                 if any(directory.startswith(name) for directory in needed)]
        for line in super().program(length):
            prefix, colon, rest = line.rpartition(": ")
            steps += [prefix + colon + step for step in rest.split("; ")]
        return steps

    def take(self, kind: str) -> int:
        self.latest = super().take(kind)
        return self.latest

    def again(self) -> int:
        return self.latest

    def released(self) -> int:
        self.taken.pop(self.latest)
        self.held.pop(self.latest, None)
        return self.latest

    def new_directory_name(self) -> str:
        return "/" + self.random.choice(NEW_DIRECTORIES)


def generate_writing(seed: int, excluded: str) -> list[str]:
    generator = WritingGenerator(seed, excluded)
    return generator.program(generator.random.choice([10, 25, 60]))
