#!/usr/bin/python3
"""Runs random programs of file operations plainly and under hither, and compares what they see.

A program that shows a difference is shrunk, and printed with the command that replays it.

  generator.py   makes the programs, and writing_generator.py those for --write-back
  interpreter/   runs them, and prints each step's result and errno
  other_node.py  changes their files from outside, and notifies them
  trees.py       makes the files that they work on, and describes what they leave
  runner.py      puts these together, with or without hither
"""

import argparse
import os
import re
import shlex
import sys
from itertools import zip_longest
from pathlib import Path
from typing import Callable, Optional

from runner import CACHES, STORAGES, Runner, Setting, set_up
from generator import generate
from writing_generator import generate_writing

RECHECKS = ["default", "never", "default", "1m", "default", "never", "0"]
EXCLUDED = {
    "local": "$^",
    # slowfs keeps a file's names apart, and lets go of a closed descriptor's locks in its own time.
    "slowfs": "link|ofd_setlk|flock",
    # Its client also keeps the old pages of a file whose size and mtime are as they were.
    "uncached": "link|ofd_setlk|flock|backdate|replace",
    # On NFS, what the client happens to hold decides how renameat2 fails, and whether O_TRUNC works
    # without write access.
    "nfs": r"renameat2|edit .*\brt\b",
}
ATTEMPTS = 2  # to show a difference again, which may hang on a race with the helper


def both_say_removed(one: str, other: str) -> bool:
    """libfuse gives the attributes of a removed file only to a read or a seek. So on slowfs, fstat
    fails unless one of those, through any descriptor, has just left them with the kernel."""
    step, _, result = one.partition(" = ")
    answer = {"fstat": "0 mode .* links 0 .*", "same": r"0|-1 \(No such file or directory\)"}
    form = answer.get(step.split(" ")[0])
    return bool(form and result == "-1 (Stale file handle)"
                and re.fullmatch(f"{re.escape(step)} = ({form})", other))


def difference(plain: list[str], cached: list[str], storage: str) -> Optional[str]:
    for expected, got in zip_longest(plain, cached, fillvalue="nothing"):
        if expected != got and not (storage == "slowfs" and (
                both_say_removed(expected, got) or both_say_removed(got, expected))):
            return f"  plainly:      {expected}\n  under hither: {got}"
    return None


def shrink(program: list[str], fails: Callable[[list[str]], bool]) -> list[str]:
    """Drops ever shorter stretches of steps, and then prefixes, for as long as the rest fails."""
    stretch, before = len(program), 0
    while stretch > 1 or len(program) != before:
        stretch, before = (min(stretch, len(program)) + 1) // 2, len(program)
        for end in range(len(program), 0, -stretch):
            rest = program[:max(0, end - stretch)] + program[end:]
            if rest and fails(rest):
                program = rest
    for at, step in enumerate(program):
        simpler = program[:at] + [step.split(": ")[-1]] + program[at + 1:]
        if simpler != program and fails(simpler):
            program = simpler
    return program


def report(runner: Runner, options: argparse.Namespace, program: list[str], setting: Setting,
           found: str) -> None:
    print(f"seed {setting.seed} differs with a {setting.cache} cache:\n{found}", flush=True)

    def fails(steps: list[str]) -> bool:
        nonlocal found
        shown = difference(runner.plainly(steps), runner.under_hither(steps, setting),
                           options.storage)
        found = shown or found
        return shown is not None

    if not options.program and any(fails(program) for _ in range(ATTEMPTS)):
        program = shrink(program, fails)
        print(f"shrunk to {len(program)} steps:", *program, sep="\n  ")
        print(f"which give:\n{found}")
    command = [os.path.abspath(__file__), "--build", str(options.build)]
    command += ["--hither", str(options.hither)] if options.hither else []
    command += ["--storage", options.storage, "--seed", str(setting.seed), "--cache", setting.cache]
    command += ["--recheck", setting.recheck]
    command += ["--write-back"] if options.write_back else []
    command += ["--scouts", str(options.scouts)] if options.scouts else []
    print("replay:", shlex.join(command + ["--program", "; ".join(program)]), flush=True)


def agrees(runner: Runner, options: argparse.Namespace, seed: int) -> bool:
    if options.program:
        program = [step.strip() for step in options.program.split(";")]
    elif options.write_back:
        program = generate_writing(seed, EXCLUDED[options.storage])
    else:
        program = generate(seed, EXCLUDED[options.storage], options.notified)
    plain = runner.plainly(program)
    recheck = options.recheck or ("default" if options.notified else RECHECKS[seed % len(RECHECKS)])
    for cache in options.cache or CACHES:
        setting = Setting(cache, recheck, seed)
        found = difference(plain, runner.under_hither(program, setting), options.storage)
        if found:
            report(runner, options, program, setting, found)
            return False
    return True


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=lambda text: Path(text).resolve(),
                        default=os.environ.get("BUILD_DIR", "build"),
                        help="where the tests are built")
    parser.add_argument("--hither", type=lambda text: Path(text).resolve(),
                        help="another command than the build's own")
    parser.add_argument("--storage", choices=STORAGES, default="local",
                        help="local is a directory given to --path; uncached is slowfs with a "
                             "client that keeps no names; nfs is for kernelnfs's guest")
    parser.add_argument("--notified", action="store_true",
                        help="another node changes the files, and notifies the programs")
    parser.add_argument("--write-back", action="store_true",
                        help="programs that mostly write, with that option for their tree")
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument("--count", type=int, default=1, help="how many seeds")
    parser.add_argument("--cache", choices=CACHES, action="append", help="by default, all")
    parser.add_argument("--recheck", help="for hither; by default it goes by the seed")
    parser.add_argument("--index", type=int, default=0, metavar="FILES",
                        help="a shared index for so few files that it keeps forgetting them")
    parser.add_argument("--scouts", type=lambda text: Path(text).resolve(), metavar="LOG",
                        help="a scout at every chance, too small a cache, and this debug log")
    parser.add_argument("--program", help="steps separated by semicolons, in place of the seed's")
    parser.add_argument("--keep-going", action="store_true", help="past seeds that differ")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    instrumented = options.build / "instrumented"  # which only a sanitizer build has
    tree = instrumented if instrumented.exists() else options.build
    hither = options.hither or tree / "bin/hither"
    stock = 4 if options.program else min(80, 4 * options.count)
    failures = 0
    with set_up(options.build, hither, options.storage, stock) as runner:
        runner.index_capacity = options.index
        runner.scout_log = options.scouts
        runner.writes_back = options.write_back
        for seed in range(options.seed, options.seed + options.count):
            failures += not agrees(runner, options, seed)
            if failures and not options.keep_going:
                return 1
        for cache in options.cache or CACHES:
            print(f"{cache}: {runner.percent_cached(cache)}% of {runner.bytes_read[cache]} bytes "
                  "came from the cache")
        if options.write_back:
            print(f"written back: {runner.files_written_back} files")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
