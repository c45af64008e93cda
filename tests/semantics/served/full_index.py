"""Jobs that hold a file while the shared index forgets it: full_index.py SCENARIO, run in $MNT."""

import mmap
import os
import sqlite3
import sys


def churn() -> None:
    """Has other files take every entry of the index. Unlike a fork, a spawn reverts nothing."""
    shell("await fetch_others 300")


def shell(script: str) -> None:
    child = os.posix_spawnp("bash", ["bash", "-ec", script], os.environ)
    assert os.waitpid(child, 0)[1] == 0


def maps() -> str:
    with open("/proc/self/maps") as listed:
        return listed.read()


def open_copy(name: str) -> int:
    shell(f"cat {name} >/dev/null; await is_cached {name}")
    os.close(os.open(name, os.O_RDONLY))
    return os.open(name, os.O_RDONLY)


def map_file(fd: int) -> mmap.mmap:
    return mmap.mmap(fd, 0, prot=mmap.PROT_READ)


def descriptor() -> None:
    fd = open_copy("descriptor")
    high = os.dup2(fd, 900, inheritable=False)
    before = os.fstat(fd)
    churn()
    shell("mkdir elsewhere; mv descriptor elsewhere/; printf new 1<>elsewhere/descriptor")
    assert os.pread(high, 3, 0) == os.pread(fd, 3, 0) == b"new"
    assert os.path.samestat(before, os.fstat(fd))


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
    churn()
    assert "/hither-v1/" not in maps()
    shell("printf new 1<>mapped")
    assert view[:3] == b"new"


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
