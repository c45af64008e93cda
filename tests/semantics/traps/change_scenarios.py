"""change_scenarios.py SCENARIO: a file changes, or loses its copy, while it is in use."""
import ctypes
import errno
import fcntl
import mmap
import os
import stat
import subprocess
import uuid
from pathlib import Path
from typing import Optional

from scenario import (DATA, LIBC, SERVED, THERE, UNSEEN_LIBC, Shell, await_served, map_file,
                      open_served, run_scenario, target_of, wait_until)


def open_at_end() -> int:
    fd = open_served()
    os.lseek(fd, 0, os.SEEK_END)
    assert os.read(fd, 100) == b""
    return fd


def follow_another_node() -> None:
    other = Shell(outside=True)
    fd = open_at_end()
    got = bytearray()

    def has_come() -> bool:
        got.extend(os.read(fd, 100))
        return got == b"more\n"

    other.run('echo more >>"$THERE/data"')
    wait_until(has_come)


def follow_own_run() -> None:
    other = Shell()
    fd = open_at_end()
    other.run("echo more >>data")
    assert os.read(fd, 100) == b"more\n"


def write_under_readers(name: str) -> None:
    fd = open_served()
    twin = os.dup(fd)
    size = os.fstat(fd).st_size
    shared, private = map_file(fd, size), map_file(fd, size, mmap.MAP_PRIVATE)
    orphan = map_file(closed := open_served(), size)
    os.close(closed)
    assert ctypes.string_at(shared, 3) == ctypes.string_at(private, 3) != b"NEW"

    os.write(os.open(name, os.O_WRONLY), b"NEW")
    assert os.pread(fd, 3, 0) == os.read(twin, 3) == b"NEW"
    assert [ctypes.string_at(at, 3) for at in (shared, private, orphan)] == [b"NEW"] * 3


def second_descriptor() -> None:
    write_under_readers("data")


def number_is_used_again() -> None:
    """Played on the local disk, which gives a removed file's number to the next, as servers do."""
    shell = Shell(outside=True)
    os.chdir(THERE)
    fd = open_served()
    start = os.pread(fd, 100, 0)
    shell.run(f"cd '{THERE}'; rm data; yes | head -c 1000000 >other")
    assert os.pread(fd, 100, 0) == start


def second_name() -> None:
    write_under_readers("shortcut")


def map_of_growing_file() -> None:
    other = Shell()
    fd = open_served()
    address = map_file(fd, 16 << 20)
    other.run("head -c 100000 /dev/zero >>data; printf END >>data")
    assert ctypes.string_at(address + os.fstat(fd).st_size - 3, 3) == b"END"


def stream_of_lost_file() -> None:
    """The promises allow ESTALE here, but not the old bytes."""
    other = Shell()
    await_served()
    stream = ctypes.c_void_p(LIBC.fopen(b"data", b"r"))
    other.run("printf NEW 1<>data; rm data")
    got = ctypes.create_string_buffer(3)
    if LIBC.fread(got, 1, 3, stream) == 3:
        assert got.raw == b"NEW"
    else:
        assert SERVED and ctypes.get_errno() == errno.ESTALE and LIBC.ferror(stream)


def heir_of_lost_file() -> None:
    other = Shell()
    fd = open_served()
    was = os.fstat(fd)
    other.run("rm data")
    shown = subprocess.check_output(["stat", "-c", "%d %i %f", "-"], stdin=fd, text=True)
    assert shown == f"{was.st_dev} {was.st_ino} {was.st_mode:x}\n"
    assert subprocess.call(["flock", "-n", "0"], stdin=fd) != 0


def rights_revoked() -> None:
    """The storage refuses to open the file, as it would after a chmod, and even to root."""
    original = DATA.read_bytes()
    other = Shell()
    fd = open_served()
    other.run(f'chmod 0 data; echo open {errno.EACCES} "*/data" >"$WORK/faults"')
    assert os.read(fd, 100) == original[:100]
    assert LIBC.flock(fd, fcntl.LOCK_SH) == -1 and ctypes.get_errno() == errno.ESTALE


def unseen_lock() -> None:
    fd = open_served()
    assert UNSEEN_LIBC.flock(fd, fcntl.LOCK_EX) == 0
    with open(THERE / DATA) as there, open(target_of(fd)) as copy:
        assert LIBC.flock(there.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB) == 0
        assert LIBC.flock(copy.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB) == -1


def attributes_within_timeout() -> None:
    """The client would go on giving the old size for a second."""
    await_served()
    size = DATA.stat().st_size
    os.truncate(THERE / DATA, size - 1)
    assert DATA.stat().st_size == size - 1


def lock_checks_the_file() -> None:
    other = Shell(outside=True)
    fd = open_served()
    other.run("printf NEW | flock data dd of=data conv=notrunc status=none")
    fcntl.flock(fd, fcntl.LOCK_SH)
    assert os.read(fd, 3) == b"NEW"


def take_inode(inode: int, directory: Path) -> Optional[Path]:
    """Makes files, by no call that gives a descriptor, until one has that inode."""
    for _ in range(100):
        file = directory / uuid.uuid4().hex
        os.mknod(file)
        if file.stat().st_ino == inode:
            return file
    return None  # another process got there first


def inode_of_evicted_copy() -> None:
    """The heir has the copy's inode, size and mode, and then also its descriptor and its name."""
    original = DATA.read_bytes()
    for _ in range(20):
        fd = open_served()
        copy = target_of(fd)
        was = copy.stat()
        UNSEEN_LIBC.close(fd)
        copy.unlink()
        if heir := take_inode(was.st_ino, copy.parent):
            break
    assert heir, "the inode was never used again"
    os.truncate(heir, was.st_size)
    heir.chmod(stat.S_IMODE(was.st_mode))

    assert UNSEEN_LIBC.open(bytes(heir), os.O_RDONLY) == fd
    assert os.fstat(fd).st_dev == was.st_dev
    assert os.read(fd, 100) == bytes(100)
    assert DATA.read_bytes() == original  # hither now knows that the copy is gone
    assert os.fstat(fd).st_dev == was.st_dev
    assert os.read(fd, 100) == bytes(100)
    heir.rename(copy)
    assert DATA.read_bytes() == original


def map_of_evicted_copy() -> None:
    """Goes on after its run has ended, since only then may the copy be evicted."""
    original = DATA.read_bytes()
    fd = open_served()
    copy = target_of(fd)
    address = map_file(fd, len(original))
    if os.fork() == 0:
        wait_until(lambda: not copy.exists())
        intact = ctypes.string_at(address, len(original)) == original
        Path(os.environ["WORK"], "intact" if intact else "damaged").touch()


run_scenario(globals())
