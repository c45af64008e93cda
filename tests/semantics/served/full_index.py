"""Jobs that hold a file while the shared index forgets it: full_index.py SCENARIO, run in $MNT."""

import errno
import fcntl
import mmap
import os
import signal
import sqlite3
import subprocess
import sys

# Starting a child reverts all descriptors on copies. So one shell is started first, for all steps.
SHELL = subprocess.Popen(
    ["bash", "-c", 'while read -r line; do bash -ec "$line" >&2 </dev/null; echo $?; done'],
    stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def start(script: str) -> None:
    print(script, file=SHELL.stdin, flush=True)


def finish() -> None:
    assert SHELL.stdout and SHELL.stdout.readline() == "0\n"


def shell(script: str) -> None:
    start(script)
    finish()


def churn() -> None:
    """Has other files take every entry of the index."""
    shell("await fetch_others 300")


def assert_on_copy(fd: int) -> None:
    """Asks from outside, since the library would revert the descriptor for such a question."""
    shell(f"env -i readlink /proc/{os.getpid()}/fd/{fd} | grep -q /hither-v1/")


def maps() -> str:
    with open("/proc/self/maps") as listed:
        return listed.read()


def open_copy(name: str) -> int:
    shell(f"cat {name} >/dev/null; await is_cached {name}")
    os.close(os.open(name, os.O_RDONLY))
    fd = os.open(name, os.O_RDONLY)
    assert_on_copy(fd)
    return fd


def map_file(fd: int) -> mmap.mmap:
    return mmap.mmap(fd, 0, prot=mmap.PROT_READ)


def descriptor() -> None:
    fd = open_copy("descriptor")
    high = os.dup2(fd, 900, inheritable=False)
    before = os.fstat(fd)
    churn()
    assert_on_copy(high)
    shell("mkdir elsewhere; mv descriptor elsewhere/; printf new 1<>elsewhere/descriptor")
    assert os.pread(high, 3, 0) == os.pread(fd, 3, 0) == b"new"
    assert os.path.samestat(before, os.fstat(fd))


def written_first() -> None:
    fd = open_copy("written_first")
    shell("printf new 1<>written_first")
    churn()
    shell("mkdir away; mv written_first away/")
    assert os.pread(fd, 3, 0) == b"new"


def written_and_removed() -> None:
    fd = open_copy("written_and_removed")
    shell("printf new 1<>written_and_removed; rm written_and_removed")
    churn()
    try:
        assert os.pread(fd, 3, 0) == b"new"
    except OSError as error:
        assert error.errno == errno.ESTALE


def removed() -> None:
    fd = open_copy("removed")
    expected, before = os.pread(fd, 100, 0), os.fstat(fd)
    os.unlink(os.environ["BACKING"] + "/removed")
    churn()
    assert os.pread(fd, 100, 0) == expected
    assert os.path.samestat(before, os.fstat(fd))


def mapped() -> None:
    view = map_file(open_copy("mapped"))
    assert "/hither-v1/" in maps()
    shell(f"kill -STOP {os.getpid()}; await fetch_others 300; kill -CONT {os.getpid()}")
    assert "/hither-v1/" not in maps()
    shell("printf new 1<>mapped")
    assert view[:3] == b"new"


def polled() -> None:
    """It cannot be reached when its record goes, and makes no call afterwards."""
    view = map_file(open_copy("polled"))
    signal.alarm(120)
    start(f"kill -STOP {os.getpid()}; await fetch_others 300; kill -CONT {os.getpid()}; "
          f"await is_running {os.getpid()}; printf new 1<>polled")
    while view[:3] != b"new":
        pass
    finish()


def locks() -> None:
    os.mkdir("locked")
    for number in range(1500):
        with open(f"locked/{number}", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            fcntl.lockf(file, fcntl.LOCK_EX)
    with map_file(open_copy("inputs/1")):
        assert "/hither-v1/" in maps()
    shell("rm -r locked")


def many_maps() -> None:
    """The library sweeps its list of mapped files several times, and must keep the first."""
    shell("await fetch_others 400")
    with open("swept", "rb") as file:
        shell("await is_cached swept")
        view = map_file(file.fileno())
    for directory in "many", "more":
        for name in os.listdir(directory):
            with open(f"{directory}/{name}", "rb") as file:
                map_file(file.fileno()).close()
    assert maps().count("/hither-v1/") == 1
    shell("printf new 1<>swept")
    assert view[:3] == b"new"


def idle_original() -> None:
    fd = os.open("large", os.O_RDONLY)
    os.pread(fd, 1, 0)
    churn()
    while os.read(fd, 1 << 20):
        pass
    os.close(fd)
    shell("await is_cached large")


def transaction() -> None:
    with sqlite3.connect("rows.db", isolation_level=None) as database:
        for _ in range(20):
            database.execute("SELECT count(*) FROM rows").fetchall()
        shell("await is_cached rows.db")
        database.execute("BEGIN")
        assert database.execute("SELECT count(*) FROM rows").fetchall() == [(1,)]
        churn()
        database.execute("INSERT INTO rows VALUES (2)")
        database.execute("COMMIT")
        assert database.execute("SELECT count(*) FROM rows").fetchall() == [(2,)]


globals()[sys.argv[1]]()
