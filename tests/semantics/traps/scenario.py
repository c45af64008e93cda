"""What the scenarios in Python share. traps.bash says what a scenario is."""
import ctypes
import mmap
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable, Dict

DATA = Path("data")
THERE = Path(os.environ["THERE"])
SERVED = "SERVED" in os.environ

LIBC = ctypes.CDLL(None, use_errno=True)  # as a program has it, behind the wrappers
LIBC.mmap.restype = LIBC.fopen.restype = ctypes.c_void_p
UNSEEN_LIBC = ctypes.CDLL("libc.so.6")


def wait_until(condition: Callable[[], object]) -> None:
    """The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def target_of(fd: int) -> Path:
    """What the descriptor is really on. Asking does not make it revert to the original."""
    target = ctypes.create_string_buffer(4096)
    UNSEEN_LIBC.readlink(b"/proc/self/fd/%d" % fd, target, len(target) - 1)
    return Path(os.fsdecode(target.value))


def is_served(fd: int) -> bool:
    return not SERVED or "hither-v1" in target_of(fd).parts


def await_served(path: Path = DATA) -> None:
    """Under hither, reads the file until an open of it gives a copy."""
    def opens_on_copy() -> bool:
        with path.open("rb") as file:
            file.read()
            return is_served(file.fileno())

    wait_until(opens_on_copy)


def open_served(path: Path = DATA) -> int:
    await_served(path)
    fd = os.open(path, os.O_RDONLY)
    assert is_served(fd)
    return fd


def map_file(fd: int, length: int, flags: int = mmap.MAP_SHARED) -> int:
    """Returns the address. Unlike Python's own maps, this may reach past the end of the file."""
    address: int = LIBC.mmap(None, ctypes.c_size_t(length), mmap.PROT_READ, flags, fd,
                             ctypes.c_long(0))
    assert address != ctypes.c_void_p(-1).value
    return address


def counter(name: str) -> int:
    """As `counter` in storage.bash. NFS has only "lock": the calls that reached its client."""
    if name == "lock" and "NFS_A" in os.environ:
        ours = Path("/proc/self/mountstats").read_text().split(f" on {os.environ['NFS_A']} ")[1]
        return int(ours.split("events:")[1].split()[16])
    counters = os.getxattr(os.environ["MNT"], "user.slowfs.stats").decode()
    return int(dict(pair.split("=") for pair in counters.split())[name])


class Partner:
    """Another process, which answers each line with a line.

    Start it first: starting a process makes descriptors revert to the original, which would
    spoil the scenario.
    """

    def __init__(self, *command: str, outside: bool = False) -> None:
        environment = dict(os.environ)
        if outside:
            environment.pop("LD_PRELOAD", None)
        self.process = subprocess.Popen(command, env=environment, text=True, bufsize=1,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(self, line: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(line, file=self.process.stdin)
        answer: str = self.process.stdout.readline()
        assert answer, f"no answer to: {line}"
        return answer.strip()


class Shell(Partner):
    def __init__(self, outside: bool = False) -> None:
        super().__init__("sh", "-e", outside=outside)

    def run(self, script: str) -> None:
        self.ask(f"{script}; echo")


def run_scenario(scenarios: Dict[str, Any]) -> None:
    """Runs the scenario that the command line names."""
    scenarios[sys.argv[1]]()
